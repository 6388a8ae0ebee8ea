//! Buffers an object's bytes until it is published.
//!
//! A small object stays in memory while there is room. Any other goes to a file with no name, so
//! that neither dropping the spool nor killing the process leaves anything behind.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use crate::blocking::blocking;
use crate::content::{Body, Checksummer, Content};
use crate::directory::Directory;
use crate::error::{BucketError, Cause};
use crate::memory::SpoolBuffer;

const MEMORY_BYTES_MAX: usize = 256 << 10;

/// Where one bucket's spools spill to.
#[derive(Clone)]
pub(crate) struct SpillTarget {
    /// The bucket's URL, for errors.
    pub url: Arc<str>,
    pub scratch: Arc<Path>,
    /// The bucket, if it is a directory. A file on its file system is published without a copy.
    pub directory: Option<Arc<Directory>>,
}

impl SpillTarget {
    pub fn create_file(&self) -> io::Result<File> {
        if let Some(Ok(file)) = self.directory.as_ref().map(|it| it.unnamed_file()) {
            return Ok(file);
        }
        fs::create_dir_all(&self.scratch)?;
        tempfile::tempfile_in(&self.scratch)
    }

    pub fn cause(&self, error: &io::Error) -> Cause {
        let place = match self.directory {
            Some(_) => format!("{} or {}", self.url, self.scratch.display()).into(),
            None => self.scratch.to_path_buf(),
        };
        Cause::io("buffer an object under", &place, error)
    }

    fn error(&self, error: &io::Error) -> BucketError {
        self.cause(error).at(&self.url)
    }
}

/// An object being written. A write that fails adds nothing to it.
pub struct Spool {
    target: SpillTarget,
    /// The bytes that come after those in `spill`.
    tail: SpoolBuffer,
    spill: Option<Spill>,
}

/// Only written at offsets, so the file's own position stays at the start.
struct Spill {
    file: File,
    bytes: u64,
    /// Gone once the start has been overwritten.
    checksummer: Option<Checksummer>,
}

impl Spill {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, self.bytes)?;
        self.bytes += bytes.len() as u64;
        if let Some(checksummer) = &mut self.checksummer {
            checksummer.add(bytes);
        }
        Ok(())
    }
}

impl Spool {
    pub(crate) fn new(target: SpillTarget) -> Self {
        Self { target, tail: SpoolBuffer::default(), spill: None }
    }

    /// Appends to the object.
    pub fn write(&mut self, bytes: &[u8]) -> Result<(), BucketError> {
        if self.tail.len() + bytes.len() <= MEMORY_BYTES_MAX && self.tail.try_extend(bytes) {
            return Ok(());
        }
        let written = self.flush().and_then(|spill| spill.append(bytes));
        written.map_err(|error| self.target.error(&error))
    }

    /// Replaces the first bytes written, for a header that is known only at the end.
    pub fn overwrite_start(&mut self, bytes: &[u8]) -> Result<(), BucketError> {
        let spilled = self.spill.as_ref().map_or(0, |spill| spill.bytes);
        if bytes.len() as u64 > spilled + self.tail.len() as u64 {
            return Err(Cause::new("a header is longer than its object").at(&self.target.url));
        }
        if spilled == 0 {
            self.tail.overwrite_start(bytes);
            return Ok(());
        }
        let written = self.flush().and_then(|spill| {
            spill.checksummer = None;
            spill.file.write_all_at(bytes, 0)
        });
        written.map_err(|error| self.target.error(&error))
    }

    /// The checksum of what has been written, unless its start has been overwritten in a file.
    pub fn checksum(&self) -> Option<u64> {
        let spilled = self.spill.as_ref().map(|spill| spill.checksummer.clone());
        let mut checksummer = spilled.unwrap_or_else(|| Some(Checksummer::default()))?;
        checksummer.add(self.tail.as_ref());
        Some(checksummer.finish().checksum)
    }

    fn flush(&mut self) -> io::Result<&mut Spill> {
        let spill = match self.spill.take() {
            Some(spill) => spill,
            None => Spill {
                file: self.target.create_file()?,
                bytes: 0,
                checksummer: Some(Checksummer::default()),
            },
        };
        let spill = self.spill.insert(spill);
        spill.append(self.tail.as_ref())?;
        self.tail.clear();
        Ok(spill)
    }

    pub(crate) async fn finish(mut self) -> Result<Content, Cause> {
        let Some(mut spill) = self.spill.take() else {
            return Ok(Bytes::from_owner(self.tail).into());
        };
        blocking(move || {
            let finish = || {
                spill.append(self.tail.as_ref())?;
                // A failed write may have left bytes past the end.
                spill.file.set_len(spill.bytes)?;
                let stored = match spill.checksummer {
                    Some(checksummer) => checksummer.finish(),
                    None => Checksummer::of_file(&spill.file)?,
                };
                Ok(Content { stored, body: Body::File(Arc::new(spill.file)) })
            };
            finish().map_err(|error| self.target.cause(&error))
        })
        .await
    }
}
