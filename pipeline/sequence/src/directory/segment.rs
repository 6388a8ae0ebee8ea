//! Reading one open segment file, recovering its end, and correcting its frames.

use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use xxhash_rust::xxh3::Xxh3Default;

use super::disk::{Access, Disk, DiskFile, IoContext, Sharing};
use super::frame::{Frame, MARK_BYTES, MARK_MAGIC, mark, marked_position};
use crate::checks;
use crate::checksum::CHECKSUM_BYTES;
use crate::contract::{Entry, Flaw, FlawKind, Position, StoreError};
use crate::header::{HEADER_BYTES, Header};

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

/// The result of reading where a frame should start.
pub(super) enum FrameRead {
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
            bytes: file.bytes().context("read", &path)?,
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
            read.context("read", &self.path)?;
        }
        let rest = &self.window[(offset - self.window_offset) as usize..];
        Ok(&rest[..bytes.min(rest.len())])
    }

    pub fn frame(&mut self, position: Position, offset: u64) -> Result<FrameRead, StoreError> {
        let Some(&bytes) = self.read(offset, HEADER_BYTES)?.first_chunk::<HEADER_BYTES>() else {
            return Ok(FrameRead::Short);
        };
        let header = Header::decode(&bytes, position, &self.path.display())?;
        Ok(match header.map(|header| Frame { offset, header }) {
            Some(frame) if frame.end() <= self.bytes => FrameRead::Whole(frame),
            Some(_) => FrameRead::Short,
            None => FrameRead::Invalid,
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
        Ok(!free.context("lock", &self.path)?)
    }

    pub fn damaged(&self, position: Position, problem: &str) -> StoreError {
        checks::damaged(position, &self.path.display(), problem)
    }

    /// The frame of an entry that is known to have been stored.
    fn stored_frame(&mut self, position: Position, offset: u64) -> Result<Frame, StoreError> {
        match self.frame(position, offset)? {
            FrameRead::Whole(frame) => Ok(frame),
            FrameRead::Short => Err(self.damaged(position, "is cut short")),
            FrameRead::Invalid => Err(self.damaged(position, "has a damaged header")),
        }
    }

    /// An entry whose head is damaged is unreadable as a whole, as it is in an object store.
    fn frame_and_head(
        &mut self,
        position: Position,
        offset: u64,
    ) -> Result<(Frame, Vec<u8>), StoreError> {
        let frame = self.stored_frame(position, offset)?;
        let head = frame.header.decode_head(self.stored_head(&frame)?);
        Ok((frame, head.ok_or_else(|| self.damaged(position, "does not match its checksum"))?))
    }

    pub fn entry(&mut self, position: Position, offset: u64) -> Result<Entry, StoreError> {
        let (frame, head) = self.frame_and_head(position, offset)?;
        Ok(Entry { position, head: head.into(), body_bytes: frame.header.body_bytes })
    }

    fn stored_head(&mut self, frame: &Frame) -> Result<&[u8], StoreError> {
        self.read(frame.head_offset(), frame.header.stored_head_bytes() as usize)
    }

    pub fn body(
        &mut self,
        position: Position,
        offset: u64,
        range: &Range<u64>,
    ) -> Result<Bytes, StoreError> {
        let (frame, _) = self.frame_and_head(position, offset)?;
        let place = self.path.display();
        checks::range(range, frame.header.body_bytes, Some(position), &place)?;
        let mut body = vec![0; (range.end - range.start) as usize];
        let read = (self.file).read_at(frame.body_offset() + range.start, &mut body);
        if read.context("read", &self.path)? < body.len() {
            return Err(self.damaged(position, "is cut short"));
        }
        Ok(body.into())
    }

    /// Whether the head can be read, and the body matches its checksum.
    pub fn is_intact(&mut self, frame: &Frame) -> Result<bool, StoreError> {
        if frame.header.decode_head(self.stored_head(frame)?).is_none() {
            return Ok(false);
        }
        let checksum = self.body_checksum(frame)?;
        Ok(self.read(frame.checksum_offset(), CHECKSUM_BYTES)? == checksum)
    }

    fn body_checksum(&mut self, frame: &Frame) -> Result<[u8; CHECKSUM_BYTES], StoreError> {
        let mut checksum = Xxh3Default::new();
        for (offset, bytes) in pieces(frame.body_offset()..frame.checksum_offset()) {
            checksum.update(self.read(offset, bytes)?);
        }
        Ok(checksum.digest().to_le_bytes())
    }

    /// Compares a frame with what it should be, and with `repair` makes it so.
    pub fn scrub(
        &mut self,
        position: Position,
        offset: u64,
        repair: bool,
    ) -> Result<Vec<Flaw>, StoreError> {
        let frame = self.stored_frame(position, offset)?;
        let stored = self.stored_head(&frame)?;
        let decoded = frame.header.decode_head(stored);
        let head_kind = if decoded.is_some() { FlawKind::Tolerated } else { FlawKind::Correctable };
        let Some(head) = decoded.or_else(|| frame.header.search_head(stored)) else {
            return Err(self.damaged(position, "does not match its checksum"));
        };
        let (checksum, mark) = (self.body_checksum(&frame)?, mark(position, frame.mark_offset()));
        let parts = [
            (offset, &frame.header.encode(&head)[..], head_kind, "has a damaged head"),
            (frame.checksum_offset(), &checksum, FlawKind::BodyChecksum, "fails its body checksum"),
            (frame.mark_offset(), &mark, FlawKind::Tolerated, "has a damaged commit mark"),
        ];
        let mut flaws = Vec::new();
        for (offset, expected, kind, problem) in parts {
            // A power cut may leave a blank mark at the end of a closed segment.
            let found = self.read(offset, expected.len())?;
            if found != expected && found != [0; MARK_BYTES] {
                flaws.push(Flaw::in_entry(position, &self.path.display(), kind, problem));
                if repair {
                    self.overwrite(offset, expected)?;
                }
            }
        }
        Ok(flaws)
    }

    /// Sets the byte at `body_offset` in the frame at `offset`, and the body's checksum with it.
    pub fn patch_body(
        &mut self,
        position: Position,
        offset: u64,
        body_offset: u64,
        byte: u8,
    ) -> Result<(), StoreError> {
        let frame = self.stored_frame(position, offset)?;
        let range = body_offset..body_offset + 1;
        checks::range(&range, frame.header.body_bytes, Some(position), &self.path.display())?;
        self.overwrite(frame.body_offset() + body_offset, &[byte])?;
        let checksum = self.body_checksum(&frame)?;
        self.overwrite(frame.checksum_offset(), &checksum)
    }

    fn overwrite(&mut self, offset: u64, bytes: &[u8]) -> Result<(), StoreError> {
        self.window.clear();
        self.file.write_at(offset, bytes).context("write", &self.path)?;
        self.file.sync().context("sync", &self.path)
    }

    /// Copies the frames at `offsets`, which start with entry `first` and end the segment, to the
    /// empty file `target`. Their marks are written anew, since a mark covers its own offset.
    pub fn copy_frames(
        &mut self,
        first: Position,
        offsets: &[u32],
        target: &dyn DiskFile,
        path: &Path,
    ) -> Result<(), StoreError> {
        let start = u64::from(offsets[0]);
        for (offset, bytes) in pieces(start..self.bytes) {
            target.write_at(offset - start, self.read(offset, bytes)?).context("write", path)?;
        }
        let ends = offsets[1..].iter().map(|&offset| u64::from(offset)).chain([self.bytes]);
        for (position, end) in (first..).zip(ends) {
            let offset = end.saturating_sub(MARK_BYTES as u64).max(start);
            if marked_position(self.read(offset, MARK_BYTES)?, offset) == Some(position) {
                let offset = offset - start;
                target.write_at(offset, &mark(position, offset)).context("write", path)?;
            }
        }
        target.sync().context("sync", path)
    }

    /// Makes an intact frame durable and marks it. Needs the sequence's lock.
    pub fn resync(&mut self, frame: &Frame) -> Result<(), StoreError> {
        // If its writer's fsync failed, the system calls these pages clean though they never reached
        // the disk, and another fsync would skip them. Writing them again makes them dirty.
        for (offset, bytes) in pieces(frame.offset..frame.mark_offset()) {
            let piece = self.read(offset, bytes)?.to_vec();
            (self.file.write_at(offset, &piece)).context("write", &self.path)?;
        }
        self.file.sync().context("sync", &self.path)?;
        frame.write_mark(&*self.file, &self.path)
    }

    /// Removes a torn tail. Needs the sequence's lock.
    pub fn truncate(&mut self, offset: u64) -> Result<(), StoreError> {
        self.file.truncate(offset).context("trim", &self.path)
    }
}

fn pieces(range: Range<u64>) -> impl Iterator<Item = (u64, usize)> {
    let end = range.end;
    (range.step_by(PIECE_BYTES)).map(move |at| (at, PIECE_BYTES.min((end - at) as usize)))
}
