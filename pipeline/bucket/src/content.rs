//! A finished object, in memory or in a file, and the size and checksum that identify it.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use aws_lc_rs::digest;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::blocking::blocking;
use crate::error::Cause;

const READ_BUFFER_BYTES: usize = 256 << 10;
/// How much of a spool file a request holds in memory.
const BLOCK_BYTES: u64 = 128 << 10;

/// What identifies an object's bytes.
#[derive(Serialize, Deserialize, Clone, Copy, PartialEq, Eq, Debug)]
pub struct Stored {
    /// The object's size.
    pub bytes: u64,
    /// XXH3-64 of the whole object.
    pub checksum: u64,
}

/// Computes a [`Stored`] from an object's chunks.
#[derive(Clone, Default)]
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

#[derive(Clone)]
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
    pub fn section(&self, offset: u64, length: u64) -> Section {
        Section { body: self.body.clone(), range: offset..self.stored.bytes.min(offset + length) }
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

/// A range of an object, as the body of a request. It is read as it is sent.
pub(crate) struct Section {
    body: Body,
    range: Range<u64>,
}

/// The checksums that a request carries.
pub(crate) struct Digests {
    pub sha256: digest::Digest,
    pub md5: [u8; 16],
}

impl From<String> for Section {
    fn from(text: String) -> Self {
        Self { range: 0..text.len() as u64, body: Body::Memory(text.into()) }
    }
}

impl Default for Section {
    fn default() -> Self {
        String::new().into()
    }
}

impl Section {
    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Whether sending it takes buffers of its own.
    pub fn is_streamed(&self) -> bool {
        matches!(self.body, Body::File(_))
    }

    pub async fn digests(&self) -> Result<Digests, Cause> {
        let (mut sha256, mut md5) = (digest::Context::new(&digest::SHA256), Md5::new());
        let finish = |sha256: digest::Context, md5: Md5| Digests {
            sha256: sha256.finish(),
            md5: md5.finalize().into(),
        };
        let (file, range) = match (&self.body, self.range.clone()) {
            (Body::File(file), range) => (file.clone(), range),
            (Body::Memory(bytes), Range { start, end }) => {
                let bytes = &bytes[start as usize..end as usize];
                sha256.update(bytes);
                md5.update(bytes);
                return Ok(finish(sha256, md5));
            }
        };
        let mut buffer = vec![0; BLOCK_BYTES as usize];
        blocking(move || {
            for Range { start, end } in blocks(range) {
                let block = &mut buffer[..(end - start) as usize];
                read_block(&file, start, block)?;
                sha256.update(block);
                md5.update(block);
            }
            Ok(finish(sha256, md5))
        })
        .await
    }

    pub fn chunks(&self) -> BoxStream<'static, Result<Bytes, Cause>> {
        let body = self.body.clone();
        let read = move |Range { start, end }: Range<u64>| {
            let body = body.clone();
            async move {
                match body {
                    Body::Memory(bytes) => Ok(bytes.slice(start as usize..end as usize)),
                    Body::File(file) => {
                        // Allocated here, or malloc would keep blocks in each blocking thread's arena.
                        let mut block = vec![0; (end - start) as usize];
                        blocking(move || {
                            read_block(&file, start, &mut block).map(|()| block.into())
                        })
                        .await
                    }
                }
            }
        };
        stream::iter(blocks(self.range.clone())).then(read).boxed()
    }
}

fn blocks(Range { start, end }: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    (start..end).step_by(BLOCK_BYTES as usize).map(move |at| at..end.min(at + BLOCK_BYTES))
}

fn read_block(file: &File, offset: u64, block: &mut [u8]) -> Result<(), Cause> {
    let read = file.read_exact_at(block, offset);
    read.map_err(|error| Cause::new(format!("cannot read an object's spool file: {error}")))
}
