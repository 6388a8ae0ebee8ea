//! Where an object's bytes collect until it is published.
//!
//! A small object stays in memory. A larger one goes to a file with no name, so that neither
//! dropping the spool nor killing the process leaves anything behind.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::Bucket;
use crate::error::{BucketError, Fault};

const MEMORY_BYTES_MAX: usize = 256 << 10;

/// What identifies an object's bytes.
#[derive(Serialize, Deserialize, Clone, Copy, PartialEq, Eq, Debug)]
pub struct Stored {
    /// The object's size.
    pub bytes: u64,
    /// XXH3-64 of the whole object.
    pub checksum: u64,
}

/// Works out a [`Stored`] from an object's pieces.
#[derive(Default)]
pub(crate) struct Tally(u64, Box<Xxh3Default>);

impl Tally {
    pub fn add(&mut self, piece: &[u8]) {
        self.0 += piece.len() as u64;
        self.1.update(piece);
    }

    pub fn finish(&self) -> Stored {
        Stored { bytes: self.0, checksum: self.1.digest() }
    }

    /// Tallies a file from its position to its end.
    pub fn of_file(mut file: &File) -> io::Result<Stored> {
        let (mut tally, mut buffer) = (Self::default(), vec![0; MEMORY_BYTES_MAX]);
        loop {
            match file.read(&mut buffer)? {
                0 => return Ok(tally.finish()),
                count => tally.add(&buffer[..count]),
            }
        }
    }
}

/// An object being written. A write that fails adds nothing to it.
pub struct Spool {
    bucket: Bucket,
    /// The bytes that come after those in `spill`.
    tail: Vec<u8>,
    spill: Option<Spill>,
}

/// Only written at offsets, so the file's own position stays at the start.
struct Spill {
    file: File,
    bytes: u64,
    /// Gone once the start has been overwritten.
    tally: Option<Tally>,
}

impl Spill {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, self.bytes)?;
        self.bytes += bytes.len() as u64;
        if let Some(tally) = &mut self.tally {
            tally.add(bytes);
        }
        Ok(())
    }
}

impl Spool {
    pub(crate) fn new(bucket: Bucket) -> Self {
        Self { bucket, tail: Vec::new(), spill: None }
    }

    /// Appends to the object.
    pub fn write(&mut self, bytes: &[u8]) -> Result<(), BucketError> {
        if self.tail.len() + bytes.len() <= MEMORY_BYTES_MAX {
            self.tail.extend_from_slice(bytes);
            return Ok(());
        }
        let written = self.flush().and_then(|spill| spill.append(bytes));
        written.map_err(|error| self.bucket.spool_error(&error))
    }

    /// Replaces the first bytes written, for a header that is known only at the end.
    pub fn overwrite_start(&mut self, bytes: &[u8]) -> Result<(), BucketError> {
        let spilled = self.spill.as_ref().map_or(0, |spill| spill.bytes);
        if bytes.len() as u64 > spilled + self.tail.len() as u64 {
            return Err(self.bucket.blame(Fault::new("a header is longer than its object")));
        }
        if spilled == 0 {
            self.tail[..bytes.len()].copy_from_slice(bytes);
            return Ok(());
        }
        let written = self.flush().and_then(|spill| {
            spill.tally = None;
            spill.file.write_all_at(bytes, 0)
        });
        written.map_err(|error| self.bucket.spool_error(&error))
    }

    fn flush(&mut self) -> io::Result<&mut Spill> {
        let spill = match self.spill.take() {
            Some(spill) => spill,
            None => {
                Spill { file: self.bucket.spool_file()?, bytes: 0, tally: Some(Tally::default()) }
            }
        };
        let spill = self.spill.insert(spill);
        spill.append(&self.tail)?;
        self.tail.clear();
        Ok(spill)
    }

    pub(crate) async fn seal(mut self) -> Result<Content, Fault> {
        let Some(mut spill) = self.spill.take() else {
            return Ok(Bytes::from(self.tail).into());
        };
        crate::blocking(move || {
            let finish = || {
                spill.append(&self.tail)?;
                // A failed write may have left bytes past the end.
                spill.file.set_len(spill.bytes)?;
                let stored = match spill.tally {
                    Some(tally) => tally.finish(),
                    None => Tally::of_file(&spill.file)?,
                };
                Ok(Content { stored, body: Body::File(Arc::new(spill.file)) })
            };
            finish().map_err(|error| self.bucket.spool_fault(&error))
        })
        .await
    }
}

/// A finished object.
pub(crate) struct Content {
    pub stored: Stored,
    pub body: Body,
}

pub(crate) enum Body {
    Memory(Bytes),
    File(Arc<File>),
}

impl From<Bytes> for Content {
    fn from(bytes: Bytes) -> Self {
        let stored = Stored { bytes: bytes.len() as u64, checksum: xxh3_64(&bytes) };
        Self { stored, body: Body::Memory(bytes) }
    }
}

impl Content {
    /// Up to `length` bytes from `offset`.
    pub async fn read(&self, offset: u64, length: u64) -> Result<Bytes, Fault> {
        let length = length.min(self.stored.bytes - offset) as usize;
        let file = match &self.body {
            Body::Memory(bytes) => return Ok(bytes.slice(offset as usize..).slice(..length)),
            Body::File(file) => file.clone(),
        };
        // Allocated here: malloc would keep a freed part for each of the many blocking threads.
        let mut buffer = vec![0; length];
        crate::blocking(move || match file.read_exact_at(&mut buffer, offset) {
            Ok(()) => Ok(buffer.into()),
            Err(error) => Err(Fault::new(format!("cannot read an object's spool file: {error}"))),
        })
        .await
    }

    /// Writes the whole object to another file.
    pub fn copy_to(&self, mut target: &File) -> io::Result<()> {
        match &self.body {
            Body::Memory(bytes) => target.write_all(bytes),
            Body::File(file) => {
                let mut file: &File = file;
                file.rewind()?;
                io::copy(&mut file, &mut target).map(drop)
            }
        }
    }
}
