//! Reading one open segment file, and fixing its end.

use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use xxhash_rust::xxh3::Xxh3Default;

use super::disk::{Access, Disk, DiskFile, Explain, Sharing};
use super::frame::{Frame, MARK_BYTES, MARK_MAGIC, marked_position};
use crate::header::{CHECKSUM_BYTES, HEADER_BYTES, Header};
use crate::{Entry, Position, StoreError, checks};

const EXTENSION: &str = ".segment";
/// One read serves many small frames, and wastes little on a large one.
const READ_AHEAD_BYTES: usize = 8 << 10;
const PIECE_BYTES: usize = 1 << 20;

/// The file whose first entry is `first`.
pub(super) fn path(folder: &Path, first: Position) -> PathBuf {
    folder.join(format!("{first:020}{EXTENSION}"))
}

pub(super) fn first_position(file_name: &str) -> Option<Position> {
    let digits = file_name.strip_suffix(EXTENSION)?;
    digits.parse().ok().filter(|_| digits.len() == 20)
}

/// What lies where a frame should start.
pub(super) enum Found {
    /// A valid header, and as many bytes as it announces.
    Whole(Frame),
    /// The file ends before the frame does.
    Short,
    /// Not the header of the expected entry.
    Invalid,
}

pub(super) struct Segment {
    file: Box<dyn DiskFile>,
    pub path: PathBuf,
    /// The length when it was opened.
    pub bytes: u64,
    window: Vec<u8>,
    window_offset: u64,
}

impl Segment {
    pub fn open(
        disk: &dyn Disk,
        path: PathBuf,
        access: Access,
    ) -> Result<Option<Self>, StoreError> {
        let Some(file) = disk.open(&path, access).if_present("open", &path)? else {
            return Ok(None);
        };
        Ok(Some(Self {
            bytes: file.bytes().or_explain("read", &path)?,
            file,
            path,
            window: Vec::new(),
            window_offset: 0,
        }))
    }

    /// The `bytes` at `offset`, or fewer at the end of the file.
    fn read(&mut self, offset: u64, bytes: usize) -> Result<&[u8], StoreError> {
        let window_end = self.window_offset + self.window.len() as u64;
        if offset < self.window_offset || offset + bytes as u64 > window_end {
            let available = self.bytes.saturating_sub(offset) as usize;
            (self.window).resize(bytes.max(READ_AHEAD_BYTES).min(available), 0);
            let read = self.file.read_at(offset, &mut self.window);
            self.window.truncate(*read.as_ref().unwrap_or(&0));
            self.window_offset = offset;
            read.or_explain("read", &self.path)?;
        }
        let rest = &self.window[(offset - self.window_offset) as usize..];
        Ok(&rest[..bytes.min(rest.len())])
    }

    pub fn frame(&mut self, position: Position, offset: u64) -> Result<Found, StoreError> {
        let Some(&bytes) = self.read(offset, HEADER_BYTES)?.first_chunk::<HEADER_BYTES>() else {
            return Ok(Found::Short);
        };
        let header = Header::decode(&bytes, position, &self.path.display())?;
        Ok(match header.map(|header| Frame { offset, header }) {
            Some(frame) if frame.end() <= self.bytes => Found::Whole(frame),
            Some(_) => Found::Short,
            None => Found::Invalid,
        })
    }

    pub fn is_marked(&mut self, frame: &Frame) -> Result<bool, StoreError> {
        let offset = frame.mark_offset();
        let marked = marked_position(self.read(offset, MARK_BYTES)?, offset);
        Ok(marked == Some(frame.header.position))
    }

    /// The first valid mark after `offset` for one of `positions`: its position, and where it ends.
    pub fn next_mark(
        &mut self,
        offset: u64,
        positions: Range<Position>,
    ) -> Result<Option<(Position, u64)>, StoreError> {
        for start in (offset..self.bytes).step_by(PIECE_BYTES) {
            let piece = self.read(start, PIECE_BYTES + MARK_BYTES)?;
            for within in memchr::memmem::find_iter(piece, MARK_MAGIC) {
                let offset = start + within as u64;
                if let Some(position) = marked_position(&piece[within..], offset)
                    && positions.contains(&position)
                {
                    return Ok(Some((position, offset + MARK_BYTES as u64)));
                }
            }
        }
        Ok(None)
    }

    /// Whether a writer is appending to this file. Such a writer has marked every earlier frame.
    pub fn has_writer(mut self) -> Result<bool, StoreError> {
        let free = self.file.try_lock(Sharing::Shared);
        Ok(!free.or_explain("lock", &self.path)?)
    }

    pub fn damaged(&self, position: Position, fault: &str) -> StoreError {
        checks::damaged(position, &self.path.display(), fault)
    }

    /// The frame of an entry that is known to have been stored.
    fn stored_frame(&mut self, position: Position, offset: u64) -> Result<Frame, StoreError> {
        match self.frame(position, offset)? {
            Found::Whole(frame) => Ok(frame),
            Found::Short => Err(self.damaged(position, "is cut short")),
            Found::Invalid => Err(self.damaged(position, "has a damaged header")),
        }
    }

    pub fn entry(&mut self, position: Position, offset: u64) -> Result<Entry, StoreError> {
        let frame = self.stored_frame(position, offset)?;
        let head = self.read(frame.head_offset(), frame.header.head_bytes as usize)?;
        if !frame.header.matches_head(head) {
            return Err(self.damaged(position, "does not match its checksum"));
        }
        Ok(Entry {
            position,
            head: Bytes::copy_from_slice(head),
            body_bytes: frame.header.body_bytes,
        })
    }

    pub fn body(
        &mut self,
        position: Position,
        offset: u64,
        range: &Range<u64>,
    ) -> Result<Bytes, StoreError> {
        let frame = self.stored_frame(position, offset)?;
        let place = self.path.display();
        checks::range(range, frame.header.body_bytes, Some(position), &place)?;
        let mut body = vec![0; (range.end - range.start) as usize];
        let read = (self.file).read_at(frame.body_offset() + range.start, &mut body);
        if read.or_explain("read", &self.path)? < body.len() {
            return Err(self.damaged(position, "is cut short"));
        }
        Ok(body.into())
    }

    /// Whether the head and the body match their checksums.
    pub fn is_intact(&mut self, frame: &Frame) -> Result<bool, StoreError> {
        let head = self.read(frame.head_offset(), frame.header.head_bytes as usize)?;
        if !frame.header.matches_head(head) {
            return Ok(false);
        }
        let mut checksum = Xxh3Default::new();
        for (offset, bytes) in pieces(frame.body_offset()..frame.checksum_offset()) {
            checksum.update(self.read(offset, bytes)?);
        }
        Ok(self.read(frame.checksum_offset(), CHECKSUM_BYTES)? == checksum.digest().to_le_bytes())
    }

    /// Makes an intact frame durable and marks it. Needs the sequence's lock.
    pub fn adopt(&mut self, frame: &Frame) -> Result<(), StoreError> {
        // If its writer's fsync failed, the system calls these pages clean though they never reached
        // the disk, and another fsync would skip them. Writing them again makes them dirty.
        for (offset, bytes) in pieces(frame.offset..frame.mark_offset()) {
            let piece = self.read(offset, bytes)?.to_vec();
            (self.file.write_at(offset, &piece)).or_explain("write", &self.path)?;
        }
        self.file.sync().or_explain("sync", &self.path)?;
        frame.write_mark(&*self.file, &self.path)
    }

    /// Removes a torn tail. Needs the sequence's lock.
    pub fn cut(&mut self, offset: u64) -> Result<(), StoreError> {
        self.file.truncate(offset).or_explain("trim", &self.path)
    }
}

fn pieces(range: Range<u64>) -> impl Iterator<Item = (u64, usize)> {
    let end = range.end;
    (range.step_by(PIECE_BYTES)).map(move |at| (at, PIECE_BYTES.min((end - at) as usize)))
}
