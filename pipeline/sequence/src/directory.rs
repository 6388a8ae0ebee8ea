//! A home in a local directory, shared by any number of processes on one machine.
//!
//! A sequence is a folder of append-only segment files. `frame` has the bytes, `segment` reads one
//! file, `index` finds entries and recovers the tail, and `sequence` appends and trims. No file
//! stays open between calls.

pub(crate) mod disk;
pub(crate) mod frame;
mod index;
mod lock;
mod maintenance;
mod root;
mod segment;
mod sequence;
// Not behind a feature, since the tests would then rebuild every crate that depends on this one.
pub(crate) mod simulated;

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;

use self::disk::{Access, Disk, IoContext, SystemDisk};
pub(crate) use self::root::Limits;
use self::root::{Durability, Root};
use self::sequence::DirectorySequence;
use crate::checks::{self, FILES, InvalidName, SEQUENCES};
use crate::contract::{Body, Maintenance, Sequence, Store, StoreError};

const SCRATCH: &str = "tmp";

/// Opens the home in the directory `path`. Nothing is created until the first write.
pub fn open_directory(path: &Path) -> Result<Arc<dyn Store>, StoreError> {
    let root = absolute(path)?;
    let scratch = root.join(SCRATCH);
    open_on(Box::new(SystemDisk), root, scratch, Limits::STANDARD)
}

/// Reserves the missing or empty directory `path` for a backup. It cannot be opened as a home
/// until [`Maintenance::set_format`] is called.
pub fn create_backup_directory(path: &Path) -> Result<Arc<dyn Store>, StoreError> {
    let home = Arc::new(Root::claim_for_backup(absolute(path)?)?);
    Ok(Arc::new(DirectoryStore { scratch: home.path.join(SCRATCH), home }))
}

fn absolute(path: &Path) -> Result<PathBuf, StoreError> {
    std::path::absolute(path)
        .map_err(|error| StoreError::Unusable(format!("{path:?} cannot be a home: {error}")))
}

pub(crate) fn open_on(
    disk: Box<dyn Disk>,
    root: PathBuf,
    scratch: PathBuf,
    limits: Limits,
) -> Result<Arc<dyn Store>, StoreError> {
    let home = Arc::new(Root::open(disk, root, limits)?);
    Ok(Arc::new(DirectoryStore { home, scratch }))
}

struct DirectoryStore {
    home: Arc<Root>,
    scratch: PathBuf,
}

impl DirectoryStore {
    fn file(&self, name: &str) -> Result<PathBuf, StoreError> {
        Ok(self.home.path.join(FILES).join(checks::name(name)?))
    }

    fn put(&self, name: &str, body: &dyn Body, durability: Durability) -> Result<(), StoreError> {
        let path = self.file(name)?;
        self.home.prepare()?;
        self.home.put(&path, body, durability)
    }
}

impl fmt::Display for DirectoryStore {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.home.path.display().fmt(formatter)
    }
}

impl Store for DirectoryStore {
    fn sequence(&self, name: &str) -> Arc<dyn Sequence> {
        match checks::name(name) {
            Ok(name) => {
                let folder = self.home.path.join(SEQUENCES).join(name);
                Arc::new(DirectorySequence::new(self.home.clone(), folder))
            }
            Err(error) => Arc::new(InvalidName(error)),
        }
    }

    fn put_blob(&self, name: &str, body: &dyn Body) -> Result<(), StoreError> {
        self.put(name, body, Durability::Synced)
    }

    fn blob(&self, name: &str, range: Range<u64>) -> Result<Bytes, StoreError> {
        let path = self.file(name)?;
        let file = (self.home.disk.open(&path, Access::Read))
            .if_present("open", &path)?
            .ok_or_else(|| StoreError::Missing(path.display().to_string()))?;
        let fits = |bytes| checks::range(&range, bytes, None, &path.display());
        fits(file.bytes().context("read", &path)?)?;
        let mut content = vec![0; (range.end - range.start) as usize];
        let filled = (file.read_at(range.start, &mut content)).context("read", &path)?;
        fits(range.start + filled as u64)?;
        Ok(content.into())
    }

    fn put_note(&self, name: &str, content: Bytes) -> Result<(), StoreError> {
        self.put(name, &vec![content], Durability::Unsynced)
    }

    fn note(&self, name: &str) -> Result<Option<Bytes>, StoreError> {
        self.home.read(&self.file(name)?)
    }

    fn list(&self, folder: &str) -> Result<Vec<(String, SystemTime)>, StoreError> {
        let disk = &self.home.disk;
        let folder = checks::folder(folder)?;
        let mut files = Vec::new();
        let mut unvisited = vec![folder.to_owned()];
        while let Some(name) = unvisited.pop() {
            // A name that no caller could have chosen belongs to some other program.
            let Ok(path) = self.file(&name) else { continue };
            match disk.status(&path).if_present("list", &path)? {
                Some(status) if status.is_folder => {
                    let inside = disk.names(&path).if_present("list", &path)?;
                    let inside = inside.into_iter().flatten();
                    unvisited.extend(inside.map(|child| format!("{name}/{child}")));
                }
                Some(status) if name != folder => files.push((name, status.modified)),
                _ => {}
            }
        }
        files.sort();
        Ok(files)
    }

    fn remove(&self, name: &str) -> Result<(), StoreError> {
        let (path, disk) = (self.file(name)?, &self.home.disk);
        disk.remove_file(&path).if_present("remove", &path)?;
        // As in an object store, a folder lasts only as long as something is in it.
        for emptied in path.ancestors().skip(1).take(name.matches('/').count()) {
            if disk.remove_empty_folder(emptied).is_err() {
                break;
            }
        }
        Ok(())
    }

    fn remove_folder(&self, folder: &str) -> Result<(), StoreError> {
        let folder = checks::folder(folder)?;
        [SEQUENCES, FILES]
            .into_iter()
            .try_for_each(|top| (self.home).remove_folder(&self.home.path.join(top).join(folder)))
    }

    fn scratch(&self) -> &Path {
        // A failure shows, with its cause, when the caller makes a file there.
        if self.scratch.starts_with(&self.home.path) && self.home.prepare().is_ok() {
            let _ = self.home.create_folders(&self.scratch);
        }
        &self.scratch
    }

    fn idle_poll(&self) -> Duration {
        Duration::from_millis(100)
    }

    fn maintenance(&self) -> Option<&dyn Maintenance> {
        Some(&self.home)
    }
}
