//! A finished object, in memory or in a file, and the size and checksum that identify it.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::sync::Arc;

use bytes::Bytes;
use object_store::PutPayload;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::blocking::blocking;
use crate::error::Cause;
use crate::memory::{BLOCK_BYTES, Block};

const READ_BUFFER_BYTES: usize = 256 << 10;

/// What identifies an object's bytes.
#[derive(Serialize, Deserialize, Clone, Copy, PartialEq, Eq, Debug)]
pub struct Stored {
    /// The object's size.
    pub bytes: u64,
    /// XXH3-64 of the whole object.
    pub checksum: u64,
}

/// Computes a [`Stored`] from an object's chunks.
#[derive(Default)]
pub(crate) struct Checksummer(u64, Box<Xxh3Default>);

impl Checksummer {
    pub fn add(&mut self, chunk: &[u8]) {
        self.0 += chunk.len() as u64;
        self.1.update(chunk);
    }

    pub fn finish(&self) -> Stored {
        Stored { bytes: self.0, checksum: self.1.digest() }
    }

    /// Checksums a file from its position to its end.
    pub fn of_file(mut file: &File) -> io::Result<Stored> {
        let (mut checksummer, mut buffer) = (Self::default(), vec![0; READ_BUFFER_BYTES]);
        loop {
            match file.read(&mut buffer)? {
                0 => return Ok(checksummer.finish()),
                count => checksummer.add(&buffer[..count]),
            }
        }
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
    pub async fn read(&self, offset: u64, length: u64) -> Result<PutPayload, Cause> {
        let end = self.stored.bytes.min(offset + length);
        let file = match &self.body {
            Body::Memory(bytes) => return Ok(bytes.slice(offset as usize..end as usize).into()),
            Body::File(file) => file.clone(),
        };
        blocking(move || {
            let starts = (offset..end).step_by(BLOCK_BYTES);
            let blocks =
                starts.map(|at| Block::read(&file, at, BLOCK_BYTES.min((end - at) as usize)));
            let payload: io::Result<_> = blocks.collect();
            payload
                .map_err(|error| Cause::new(format!("cannot read an object's spool file: {error}")))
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
