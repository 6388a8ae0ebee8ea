//! Every file-system call of the directory back end, behind one trait so that faults can be injected.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::Path;
use std::time::SystemTime;

use crate::contract::{DiskSpace, StoreError};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    /// As `Write`, and makes the file if it is absent.
    Create,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sharing {
    Shared,
    Exclusive,
}

pub(crate) struct Status {
    pub bytes: u64,
    pub is_folder: bool,
    pub modified: SystemTime,
}

pub(crate) trait Disk: Send + Sync {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>>;
    fn status(&self, path: &Path) -> io::Result<Status>;
    fn names(&self, folder: &Path) -> io::Result<Vec<String>>;
    /// Makes a folder and those above it, for their owner alone.
    fn create_folders(&self, folder: &Path) -> io::Result<()>;
    fn sync_folder(&self, folder: &Path) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    fn remove_empty_folder(&self, folder: &Path) -> io::Result<()>;
    fn remove_tree(&self, folder: &Path) -> io::Result<()>;
    /// The size of the file system that holds `path`, if it states one.
    fn space(&self, path: &Path) -> io::Result<Option<DiskSpace>>;
}

/// An open file. Dropping it gives up its lock.
pub(crate) trait DiskFile {
    fn bytes(&self) -> io::Result<u64>;
    /// Fills `buffer`, or as much of it as the file has, and says how much that was.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize>;
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn truncate(&self, bytes: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Whether the lock was free.
    fn try_lock(&mut self, sharing: Sharing) -> io::Result<bool>;
}

/// Turns the errors of file-system calls into messages with a path and a fix.
pub(crate) trait IoContext<T>: Sized {
    fn context(self, action: &str, path: &Path) -> Result<T, StoreError>;
    /// As `context`, with `None` for a path that does not exist.
    fn if_present(self, action: &str, path: &Path) -> Result<Option<T>, StoreError>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn context(self, action: &str, path: &Path) -> Result<T, StoreError> {
        self.map_err(|error| {
            let fix = match error.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                    "; free some space on that disk"
                }
                ErrorKind::PermissionDenied => "; run logferry as the user who owns the home",
                _ => "",
            };
            StoreError::Unavailable(format!("cannot {action} {}: {error}{fix}", path.display()))
        })
    }

    fn if_present(self, action: &str, path: &Path) -> Result<Option<T>, StoreError> {
        match self {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            other => other.context(action, path).map(Some),
        }
    }
}

/// Writes forward from an offset.
pub(crate) struct Writer<'a> {
    file: &'a dyn DiskFile,
    offset: u64,
}

impl<'a> Writer<'a> {
    /// Gathers small pieces into one call. Large ones go to the file without a copy.
    pub fn buffered(file: &'a dyn DiskFile, offset: u64) -> io::BufWriter<Self> {
        io::BufWriter::with_capacity(32 << 10, Self { file, offset })
    }
}

impl io::Write for Writer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_at(self.offset, bytes)?;
        self.offset += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The operating system's files.
pub(crate) struct SystemDisk;

impl Disk for SystemDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let file = OpenOptions::new()
            .read(true)
            .write(access != Access::Read)
            .create(access == Access::Create)
            .open(path)?;
        let locked = false;
        Ok(Box::new(SystemFile { file, locked }))
    }

    fn status(&self, path: &Path) -> io::Result<Status> {
        let metadata = fs::metadata(path)?;
        Ok(Status {
            bytes: metadata.len(),
            is_folder: metadata.is_dir(),
            modified: metadata.modified()?,
        })
    }

    fn names(&self, folder: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(folder)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn create_folders(&self, folder: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        File::open(folder)?.sync_all()
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_empty_folder(&self, folder: &Path) -> io::Result<()> {
        fs::remove_dir(folder)
    }

    fn remove_tree(&self, folder: &Path) -> io::Result<()> {
        fs::remove_dir_all(folder)
    }

    #[allow(clippy::unnecessary_cast, reason = "these types are narrower on some systems")]
    fn space(&self, path: &Path) -> io::Result<Option<DiskSpace>> {
        let disk = nix::sys::statvfs::statvfs(path)?;
        let bytes = |blocks| (blocks as u64).saturating_mul(disk.fragment_size() as u64);
        let (free_bytes, total_bytes) = (bytes(disk.blocks_available()), bytes(disk.blocks()));
        Ok((total_bytes > 0).then_some(DiskSpace { free_bytes, total_bytes }))
    }
}

struct SystemFile {
    file: File,
    locked: bool,
}

impl DiskFile for SystemFile {
    fn bytes(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.file.read_at(&mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(read) => filled += read,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, offset)
    }

    fn truncate(&self, bytes: u64) -> io::Result<()> {
        self.file.set_len(bytes)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    fn try_lock(&mut self, sharing: Sharing) -> io::Result<bool> {
        let attempt = match sharing {
            Sharing::Shared => self.file.try_lock_shared(),
            Sharing::Exclusive => self.file.try_lock(),
        };
        self.locked = match attempt {
            Ok(()) => true,
            Err(TryLockError::WouldBlock) => false,
            Err(TryLockError::Error(error)) => return Err(error),
        };
        Ok(self.locked)
    }
}

impl Drop for SystemFile {
    fn drop(&mut self) {
        // Closing is not enough: a child that is being started shares the descriptor for a moment.
        if self.locked {
            let _ = self.file.unlock();
        }
    }
}
