//! A directory as a bucket.
//!
//! An object is synced before it gets its name, and its name, with every directory above it, is
//! synced before it counts as published. See [`atomic_write`] for why readers never see a partial
//! file.

pub(crate) mod atomic_write;

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use tokio::sync::Semaphore;

use crate::blocking::blocking;
use crate::content::{Checksummer, Content, Stored};
use crate::error::Cause;

/// Enough for the file system to batch syncs; few enough that a hung mount leaves threads for
/// other buckets.
const THREADS_MAX: usize = 16;
const REMEMBERED_DIRECTORIES_MAX: usize = 4096;
const RACE_RETRIES_MAX: usize = 50;

pub(crate) struct Directory {
    root: PathBuf,
    threads: Arc<Semaphore>,
    /// Directories whose names are known to be on disk. That one exists does not show this:
    /// another thread, or a killed process, may have made it and not yet synced its parent.
    synced: Mutex<HashSet<PathBuf>>,
}

impl Directory {
    pub fn new(root: PathBuf) -> Self {
        Self { root, threads: Arc::new(Semaphore::new(THREADS_MAX)), synced: Mutex::default() }
    }

    /// Runs one of the blocking methods below on a key or prefix.
    pub async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        key: &str,
        work: impl FnOnce(&Self, &str) -> Result<T, Cause> + Send + 'static,
    ) -> Result<T, Cause> {
        let thread = self.threads.clone().acquire_owned().await;
        let (directory, key) = (self.clone(), key.to_owned());
        blocking(move || {
            let _thread = thread;
            work(&directory, &key)
        })
        .await
    }

    /// A file that can later be linked into this bucket without a copy.
    pub fn unnamed_file(&self) -> io::Result<File> {
        atomic_write::unnamed_file(nearest_existing(&self.root))
    }

    pub fn store(&self, key: &str, content: &Content) -> Result<(), Cause> {
        if key.split('/').any(|segment| segment == atomic_write::STAGING) {
            return Err(Cause::new(format!("the name {} is reserved", atomic_write::STAGING)));
        }
        let path = self.root.join(key);
        let parent = path.parent().unwrap_or(&self.root);
        let mut retries = 0..RACE_RETRIES_MAX;
        loop {
            let (verb, place, error) = match self.create_directory(parent) {
                Err(error) => ("create", parent, error),
                Ok(()) => match atomic_write::place(content, parent, &path)
                    .and_then(|()| sync_directory(parent))
                {
                    Err(error) => ("write", &*path, error),
                    Ok(()) => return Ok(()),
                },
            };
            // A deletion can remove a directory while it is empty, even just after it was found.
            let is_race = matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists);
            if !is_race || retries.next().is_none() {
                return Err(Cause::io(verb, place, &error));
            }
        }
    }

    fn synced(&self) -> MutexGuard<'_, HashSet<PathBuf>> {
        self.synced.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        let Some(parent) = path.parent() else { return Ok(()) };
        let existed = path.is_dir();
        if existed && self.synced().contains(path) {
            return Ok(());
        }
        self.create_directory(parent)?;
        if !existed {
            fs::create_dir_all(path)?;
        }
        // Above the bucket there may be directories that this user cannot open or sync.
        let ours = !existed || parent.starts_with(&self.root);
        sync_directory(parent).or_else(|error| if ours { Err(error) } else { Ok(()) })?;
        let mut synced = self.synced();
        if synced.len() >= REMEMBERED_DIRECTORIES_MAX {
            synced.clear();
        }
        synced.insert(path.to_owned());
        Ok(())
    }

    pub fn get(&self, key: &str) -> Result<Option<Bytes>, Cause> {
        let path = self.root.join(key);
        if_present(&path, fs::read(&path).map(Bytes::from))
    }

    pub fn read_end(&self, key: &str, length: u64) -> Result<Option<(u64, Bytes)>, Cause> {
        let path = self.root.join(key);
        let read = |file: File| {
            let size = file.metadata()?.len();
            let mut end = vec![0; size.min(length) as usize];
            file.read_exact_at(&mut end, size.saturating_sub(length))?;
            Ok((size, end.into()))
        };
        if_present(&path, File::open(&path).and_then(read))
    }

    pub fn open(&self, key: &str) -> Result<Option<(Stored, File)>, Cause> {
        let path = self.root.join(key);
        if_present(
            &path,
            File::open(&path).and_then(|file| Ok((Checksummer::of_file(&file)?, file))),
        )
    }

    pub fn inspect(&self, key: &str) -> Result<Option<Stored>, Cause> {
        Ok(self.open(key)?.map(|(stored, _)| stored))
    }

    pub fn list(&self, prefix: &str) -> Result<Vec<String>, Cause> {
        self.walk(prefix).map(|found| found.keys)
    }

    /// Also removes the directories that this empties, since their names can hold fields' values.
    pub fn delete(&self, keys: &[String]) -> Result<(), Cause> {
        let mut directories = BTreeSet::new();
        for path in keys.iter().map(|key| self.root.join(key)) {
            match fs::remove_file(&path) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    return Err(Cause::io("delete", &path, &error));
                }
                _ => directories.extend(path.parent().map(Path::to_owned)),
            }
        }
        for mut directory in directories {
            while directory != self.root && fs::remove_dir(&directory).is_ok() {
                directory.pop();
            }
            if_present(&directory, sync_directory(&directory))?;
        }
        Ok(())
    }

    pub fn probe(&self, key: &str) -> Result<(), Cause> {
        let path = self.root.join(key);
        let directory = nearest_existing(&path);
        tempfile::tempfile_in(directory)
            .and_then(|mut file| file.write_all(b"probe"))
            .map_err(|error| Cause::io("write in", directory, &error))
    }

    pub fn sweep(&self, key_prefix: &str) -> Result<(), Cause> {
        let path = self.root.join(key_prefix);
        let directories = match path.parent() {
            // The usual call names one object, and must not cost a listing of its neighbours.
            Some(parent) if path.is_file() => vec![parent.to_owned()],
            _ => self.walk(key_prefix)?.directories,
        };
        directories.iter().try_for_each(|directory| {
            atomic_write::sweep(directory).map_err(|error| Cause::io("sweep", directory, &error))
        })
    }

    fn walk(&self, prefix: &str) -> Result<Listing, Cause> {
        let mut found = Listing::default();
        let mut pending = vec![prefix[..prefix.rfind('/').map_or(0, |slash| slash + 1)].to_owned()];
        while let Some(above) = pending.pop() {
            let directory = self.root.join(&above);
            let Some(entries) = if_present(&directory, fs::read_dir(&directory))? else { continue };
            for entry in entries {
                let entry = entry.map_err(|error| Cause::io("list", &directory, &error))?;
                let key = format!("{above}{}", entry.file_name().to_string_lossy());
                if !key.starts_with(prefix) || entry.file_name() == atomic_write::STAGING {
                    continue;
                }
                // Follows links, as writing does.
                match if_present(&entry.path(), fs::metadata(entry.path()))? {
                    Some(metadata) if metadata.is_dir() => pending.push(key + "/"),
                    Some(_) => found.keys.push(key),
                    None => {}
                }
            }
            found.directories.push(directory);
        }
        Ok(found)
    }
}

#[derive(Default)]
struct Listing {
    keys: Vec<String>,
    directories: Vec<PathBuf>,
}

fn nearest_existing(path: &Path) -> &Path {
    path.ancestors().find(|path| path.symlink_metadata().is_ok()).unwrap_or(path)
}

fn sync_directory(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn if_present<T>(path: &Path, read: io::Result<T>) -> Result<Option<T>, Cause> {
    use ErrorKind::{IsADirectory, NotADirectory, NotFound};
    match read {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | IsADirectory) => Ok(None),
        Err(error) => Err(Cause::io("read", path, &error)),
    }
}
