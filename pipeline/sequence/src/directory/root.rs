//! The home directory itself: its format file, its creation at the first write, and files that
//! appear in it whole or not at all.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;

use super::disk::{Access, Disk, IoContext, SystemDisk, Writer};
use crate::checks;
use crate::contract::{Body, Format, StoreError, Version};
use crate::format::{self, FORMAT_FILE, UNFINISHED_BACKUP};

/// Holds files that are being written and folders that are being removed.
const PARTIAL: &str = "partial";
/// Anything there that is this old was left by a crash.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// A segment of this size takes no further entry.
    pub segment_bytes: u32,
    pub segment_entries: u64,
    pub lock_deadline: Duration,
}

impl Limits {
    pub const STANDARD: Self = Self {
        segment_bytes: 64 << 20,
        segment_entries: 16_384,
        lock_deadline: Duration::from_secs(30),
    };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Durability {
    Synced,
    Unsynced,
}

pub(super) struct Root {
    pub disk: Box<dyn Disk>,
    pub path: PathBuf,
    pub limits: Limits,
    prepared: AtomicBool,
}

impl Root {
    /// Checks the version and changes nothing.
    pub fn open(disk: Box<dyn Disk>, path: PathBuf, limits: Limits) -> Result<Self, StoreError> {
        let status = disk.status(&path).if_present("open the home", &path)?;
        if status.is_some_and(|status| !status.is_folder) {
            let path = path.display();
            return Err(StoreError::Unusable(format!(
                "the home {path} is a file, not a directory"
            )));
        }
        let home = Self { disk, path, limits, prepared: AtomicBool::new(false) };
        home.read_format()?;
        Ok(home)
    }

    /// Marks a missing or empty directory as an unfinished backup.
    pub fn claim_for_backup(path: PathBuf) -> Result<Self, StoreError> {
        let (disk, prepared) = (Box::new(SystemDisk), AtomicBool::new(true));
        let home = Self { disk, path, limits: Limits::STANDARD, prepared };
        let (path, format_file) = (&home.path, home.path.join(FORMAT_FILE));
        let names = home.disk.names(path).if_present("list", path)?.unwrap_or_default();
        if names.iter().any(|name| name != "lost+found") {
            return Err(checks::occupied(&path.display()));
        }
        home.create()?;
        let mut file = match File::create_new(&format_file) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                return Err(checks::occupied(&path.display()));
            }
            created => created.context("create", &format_file)?,
        };
        let written = file.write_all(UNFINISHED_BACKUP.as_bytes()).and_then(|()| file.sync_all());
        written.context("write", &format_file)?;
        home.sync_folder(path)?;
        Ok(home)
    }

    pub fn read_format(&self) -> Result<Option<Format>, StoreError> {
        let content = self.read(&self.path.join(FORMAT_FILE))?;
        content.map(|content| format::decode(&content, &self.path.display())).transpose()
    }

    /// Durably makes the directory, and those above it.
    fn create(&self) -> Result<(), StoreError> {
        self.create_folders(&self.path)?;
        self.path.ancestors().skip(1).try_for_each(|above| match self.disk.sync_folder(above) {
            Err(error) if is_not_ours(&error) => Ok(()),
            synced => synced.context("sync", above),
        })
    }

    /// Makes the home if it is not there. Comes before every write.
    pub fn prepare(&self) -> Result<(), StoreError> {
        if self.prepared.load(Ordering::Acquire) {
            return Ok(());
        }
        if self.read_format()?.is_none() {
            self.create()?;
            let content = vec![format::encode(Version::CURRENT)];
            self.put(&self.path.join(FORMAT_FILE), &content, Durability::Synced)?;
        }
        self.sweep_partial();
        self.prepared.store(true, Ordering::Release);
        Ok(())
    }

    /// Removes what crashes left behind. After a failure, the next start tries again.
    fn sweep_partial(&self) {
        let folder = self.path.join(PARTIAL);
        for name in self.disk.names(&folder).unwrap_or_default() {
            let path = folder.join(name);
            if let Ok(status) = self.disk.status(&path)
                && status.modified + ABANDONED_AFTER < checks::system_time()
            {
                let _ = match status.is_folder {
                    true => self.disk.remove_tree(&path),
                    false => self.disk.remove_file(&path),
                };
            }
        }
    }

    fn partial_path(&self) -> Result<PathBuf, StoreError> {
        let folder = self.path.join(PARTIAL);
        self.create_folders(&folder)?;
        Ok(folder.join(format!("{:032x}", checks::nonce()?)))
    }

    pub fn create_folders(&self, folder: &Path) -> Result<(), StoreError> {
        (self.disk.create_folders(folder)).context("create", folder)
    }

    pub fn sync_folder(&self, folder: &Path) -> Result<(), StoreError> {
        self.disk.sync_folder(folder).context("sync", folder)
    }

    /// Syncs every folder from `folder` up to the home: whoever made one may have died before that.
    pub fn sync_path_to(&self, folder: &Path) -> Result<(), StoreError> {
        (folder.ancestors())
            .take_while(|folder| folder.starts_with(&self.path))
            .try_for_each(|folder| self.sync_folder(folder))
    }

    /// The whole of a small file.
    pub fn read(&self, path: &Path) -> Result<Option<Bytes>, StoreError> {
        let read = self.disk.open(path, Access::Read).and_then(|file| {
            let mut content = vec![0; file.bytes()? as usize];
            let filled = file.read_at(0, &mut content)?;
            content.truncate(filled);
            Ok(content.into())
        });
        read.if_present("read", path)
    }

    /// Makes or replaces the file at `path` in one step.
    pub fn put(
        &self,
        path: &Path,
        content: &dyn Body,
        durability: Durability,
    ) -> Result<(), StoreError> {
        let folder = path.parent().unwrap_or(&self.path);
        let partial = self.partial_path()?;
        let write = || {
            let file = (self.disk.open(&partial, Access::Create)).context("write", path)?;
            let mut writer = Writer::buffered(&*file, 0);
            checks::each_chunk(content, |chunk| writer.write_all(&chunk).context("write", path))?;
            writer.flush().context("write", path)?;
            if durability == Durability::Synced {
                file.sync().context("sync", path)?;
            }
            (self.move_into(folder, &partial, path)).context("write", path)
        };
        write().inspect_err(|_| drop(self.disk.remove_file(&partial)))?;
        match durability {
            Durability::Synced => self.sync_path_to(folder),
            Durability::Unsynced => Ok(()),
        }
    }

    fn move_into(&self, folder: &Path, from: &Path, to: &Path) -> io::Result<()> {
        // Removing a folder's last file removes the folder, which can happen between these steps.
        for _ in 0..16 {
            match self.disk.rename(from, to) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                moved => return moved,
            }
            match self.disk.create_folders(folder) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists) => {}
                created => created?,
            }
        }
        self.disk.rename(from, to)
    }

    /// Removes a folder in one step, so that nobody finds half of a sequence.
    pub fn remove_folder(&self, folder: &Path) -> Result<(), StoreError> {
        let status = self.disk.status(folder).if_present("remove", folder)?;
        if !status.is_some_and(|status| status.is_folder) {
            return Ok(());
        }
        self.prepare()?;
        let partial = self.partial_path()?;
        let moved = self.disk.rename(folder, &partial);
        if moved.if_present("remove", folder)?.is_some() {
            let above = folder.parent().unwrap_or(&self.path);
            self.disk.sync_folder(above).if_present("sync", above)?;
            (self.disk.remove_tree(&partial)).if_present("remove", &partial)?;
        }
        Ok(())
    }
}

/// A folder that is closed to this user, or takes no writes, is not one that was just made.
fn is_not_ours(error: &io::Error) -> bool {
    use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | InvalidInput | Unsupported)
}
