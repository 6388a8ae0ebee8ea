//! One entry in a segment file: header, head, parity, body, the body's checksum, and a mark.
//!
//! The mark is written as zeros and filled in after the fsync. So a valid mark proves that its frame
//! and all before it are on the disk, and a bad checksum before one is damage, not a torn tail.

use std::io::Write;
use std::path::Path;

use bytes::BufMut;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::disk::{DiskFile, IoContext, Writer};
use crate::checks;
use crate::checksum::CHECKSUM_BYTES;
use crate::contract::{Body, Position, StoreError};
use crate::header::{HEADER_BYTES, Header};

pub(super) const MARK_MAGIC: &[u8; 4] = b"LFOK";
pub(crate) const MARK_BYTES: usize = 20;

/// A header, and where in its file it lies.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub offset: u64,
    pub header: Header,
}

impl Frame {
    pub fn head_offset(&self) -> u64 {
        self.offset + HEADER_BYTES as u64
    }

    pub fn body_offset(&self) -> u64 {
        self.head_offset() + self.header.stored_head_bytes()
    }

    pub fn checksum_offset(&self) -> u64 {
        self.body_offset() + self.header.body_bytes
    }

    pub fn mark_offset(&self) -> u64 {
        self.checksum_offset() + CHECKSUM_BYTES as u64
    }

    pub fn end(&self) -> u64 {
        self.mark_offset() + MARK_BYTES as u64
    }

    /// Writes the frame with a blank mark, which holds the space so that marking needs none.
    pub fn write(
        &self,
        file: &dyn DiskFile,
        path: &Path,
        head: &[u8],
        body: &dyn Body,
    ) -> Result<(), StoreError> {
        let mut writer = Writer::buffered(file, self.offset);
        let mut write = |bytes: &[u8]| writer.write_all(bytes).context("write", path);
        write(&self.header.encode(head))?;
        let mut checksum = Xxh3Default::new();
        checks::each_chunk(body, |chunk| {
            checksum.update(&chunk);
            write(&chunk)
        })?;
        write(&checksum.digest().to_le_bytes())?;
        write(&[0; MARK_BYTES])?;
        writer.flush().context("write", path)
    }

    /// Only for a frame that has been synced.
    pub fn write_mark(&self, file: &dyn DiskFile, path: &Path) -> Result<(), StoreError> {
        let offset = self.mark_offset();
        (file.write_at(offset, &mark(self.header.position, offset))).context("write", path)
    }
}

/// The checksum covers the mark's own offset, so a copy of one inside a body is not valid.
pub(super) fn mark(position: Position, offset: u64) -> [u8; MARK_BYTES] {
    let covered = u128::from(offset) << 64 | u128::from(position);
    let mut mark = [0; MARK_BYTES];
    let mut fields = &mut mark[..];
    fields.put_slice(MARK_MAGIC);
    fields.put_u64_le(position);
    fields.put_u64_le(xxh3_64(&covered.to_le_bytes()));
    mark
}

/// The position of the marked entry, if `bytes`, found at `offset`, start with a valid mark.
pub(super) fn marked_position(bytes: &[u8], offset: u64) -> Option<Position> {
    let position = Position::from_le_bytes(*bytes.strip_prefix(MARK_MAGIC)?.first_chunk()?);
    (bytes.starts_with(&mark(position, offset))).then_some(position)
}
