//! The offsets of a sequence's entries, read on demand and cached.
//!
//! Only entries that are known to be durable are indexed: marked ones, and those that a later segment
//! follows. Whatever else lies at the end is either an append in progress, which is ignored, or
//! what a crash left, which is recovered under the sequence's lock.

use std::path::PathBuf;
use std::sync::Arc;

use super::disk::{Access, IoContext};
use super::lock::Lock;
use super::root::{Limits, Root};
use super::segment::{self, FrameRead, Segment};
use crate::contract::{Position, StoreError};

/// The most segments whose offsets are kept, at up to 64 KiB each.
const SCANS_MAX: usize = 8;
/// The offsets of an older segment are dropped after this many look-ups elsewhere.
const SCAN_IDLE_LOOKUPS: u64 = 1024;

/// Why a look-up has to be made again, or cannot be.
pub(super) enum LookupError {
    /// The list of segments is out of date.
    Stale,
    /// A crash left something at the end, and the caller does not hold the lock.
    NeedsRecovery,
    Failed(StoreError),
}

impl From<StoreError> for LookupError {
    fn from(error: StoreError) -> Self {
        Self::Failed(error)
    }
}

pub(super) enum Location {
    /// The offsets of one or more consecutive entries, in the segment that starts at `first`.
    Run {
        first: Position,
        offsets: Vec<u32>,
    },
    End(AppendPoint),
}

/// Where the next entry would go.
#[derive(Clone, Copy, Default)]
pub(super) struct AppendPoint {
    /// The first position of the newest segment.
    pub first: Position,
    pub next: Position,
    pub offset: u64,
}

/// The frames of one segment, as far as it has been read.
#[derive(Default)]
struct Scan {
    first: Position,
    offsets: Vec<u32>,
    end: u64,
    last_lookup: u64,
}

impl Scan {
    fn next(&self) -> Position {
        self.first + self.offsets.len() as u64
    }

    fn push(&mut self, segment: &Segment, end: u64) -> Result<(), StoreError> {
        let offset = u32::try_from(self.end)
            .map_err(|_| segment.damaged(self.next(), "lies beyond the size of any segment"))?;
        self.offsets.push(offset);
        self.end = end;
        Ok(())
    }

    /// Steps over damage to the next mark, if there is one. The entries on the way keep their
    /// positions, and reading one of them reports it.
    fn skip_damage(&mut self, segment: &mut Segment) -> Result<bool, StoreError> {
        let possible = self.next()..self.first.saturating_add(Limits::STANDARD.segment_entries);
        let Some((position, end)) = segment.next_mark(self.end, possible)? else {
            return Ok(false);
        };
        while self.next() < position {
            self.push(segment, self.end)?;
        }
        self.push(segment, end)?;
        Ok(true)
    }

    /// Reads on in a segment that a later one follows, where all before `until` must be present.
    fn extend_sealed(&mut self, segment: &mut Segment, until: Position) -> Result<(), StoreError> {
        while self.next() < until {
            match segment.frame(self.next(), self.end)? {
                FrameRead::Whole(frame) => self.push(segment, frame.end())?,
                FrameRead::Invalid if self.skip_damage(segment)? => {}
                FrameRead::Invalid => {
                    return Err(segment.damaged(self.next(), "has a damaged header"));
                }
                FrameRead::Short => {
                    return Err(segment.damaged(self.next(), "is missing or cut short"));
                }
            }
        }
        Ok(())
    }

    /// Reads on over marked frames. Says whether what stopped it could be an append in progress.
    fn extend_marked(
        &mut self,
        segment: &mut Segment,
        until: Position,
    ) -> Result<bool, StoreError> {
        while self.next() < until {
            match segment.frame(self.next(), self.end)? {
                FrameRead::Whole(frame) if segment.is_marked(&frame)? => {
                    self.push(segment, frame.end())?;
                }
                FrameRead::Whole(frame) => return Ok(frame.end() == segment.bytes),
                FrameRead::Short => return Ok(true),
                FrameRead::Invalid => break,
            }
        }
        Ok(false)
    }

    /// Decides about the unmarked bytes that come next: an entry, damage, or a torn tail.
    fn recover(&mut self, segment: &mut Segment, _: &Lock) -> Result<(), StoreError> {
        match segment.frame(self.next(), self.end)? {
            FrameRead::Whole(frame) if segment.is_intact(&frame)? => {
                segment.resync(&frame)?;
                self.push(segment, frame.end())
            }
            FrameRead::Whole(_) | FrameRead::Invalid if self.skip_damage(segment)? => Ok(()),
            _ => segment.truncate(self.end),
        }
    }
}

pub(super) struct Index {
    home: Arc<Root>,
    folder: PathBuf,
    /// The first position of each segment, in order. Empty until the folder is listed.
    segments: Vec<Position>,
    /// The one in use comes last.
    scans: Vec<Scan>,
    lookups: u64,
}

impl Index {
    pub fn new(home: Arc<Root>, folder: PathBuf) -> Self {
        Self { home, folder, segments: Vec::new(), scans: Vec::new(), lookups: 0 }
    }

    /// Lists the folder again, and gives the first position of each segment.
    pub fn refresh(&mut self) -> Result<&[Position], StoreError> {
        // A listing is no snapshot: beside a roll or a trim it can have gaps. Two that agree do not.
        let mut previous = None;
        self.segments = loop {
            let names = self.home.disk.names(&self.folder);
            let Some(names) = names.if_present("list", &self.folder)? else {
                break Vec::new();
            };
            let names = names.iter().map(String::as_str);
            let mut listed: Vec<_> = names.filter_map(segment::first_position).collect();
            listed.sort_unstable();
            if previous.as_ref() == Some(&listed) {
                break listed;
            }
            previous = Some(listed);
        };
        (self.scans).retain(|scan| self.segments.binary_search(&scan.first).is_ok());
        Ok(&self.segments)
    }

    pub fn floor(&mut self) -> Result<Position, StoreError> {
        match self.segments.first() {
            Some(&first) if self.segment_bytes(first)?.is_some() => Ok(first),
            _ => Ok(self.refresh()?.first().copied().unwrap_or(0)),
        }
    }

    /// Finds `from`, and as many as `limit` entries with it.
    pub fn find(
        &mut self,
        from: Position,
        limit: usize,
        lock: Option<&Lock>,
    ) -> Result<Location, LookupError> {
        if self.segments.is_empty() {
            self.refresh()?;
        }
        let until = from.saturating_add(limit as u64);
        loop {
            if self.segments.is_empty() {
                return Ok(Location::End(AppendPoint::default()));
            }
            let after = self.segments.partition_point(|&first| first <= from);
            let Some(&first) = self.segments[..after].last() else {
                let floor = self.floor()?;
                return Err(StoreError::Trimmed { floor }.into());
            };
            let scan = self.scan(first);
            if from < scan.next() {
                let known = &scan.offsets[(from - first) as usize..];
                let offsets = known[..limit.min(known.len())].to_vec();
                return Ok(Location::Run { first, offsets });
            }
            if let Some(&following) = self.segments.get(after) {
                let mut segment = self.open(first, Access::Read)?;
                (self.scan(first)).extend_sealed(&mut segment, until.min(following))?;
            } else if let Some(tail) = self.follow(first, until, lock)? {
                return Ok(Location::End(tail));
            }
        }
    }

    /// Reads further in the newest segment. Returns the end of the sequence if there was nothing new.
    fn follow(
        &mut self,
        first: Position,
        until: Position,
        lock: Option<&Lock>,
    ) -> Result<Option<AppendPoint>, LookupError> {
        let scan = self.scan(first);
        let (next, offset) = (scan.next(), scan.end);
        let tail = AppendPoint { first, next, offset };
        // These two `stat` calls are all that an idle poll costs. Trimming goes from old to new, so in this
        // order a successor that has come and gone again shows as a missing current segment.
        if next > first && self.segment_bytes(next)?.is_some() {
            self.segments.push(next);
            return Ok(None);
        }
        if self.segment_bytes(first)?.ok_or(LookupError::Stale)? == offset {
            return Ok(Some(tail));
        }

        let mut segment = self.open(first, Access::Read)?;
        if segment.bytes < offset {
            return Err(segment.damaged(next - 1, "is cut short").into());
        }
        self.scan(first).extend_marked(&mut segment, until)?;
        if self.scan(first).next() > next {
            return Ok(None);
        }

        if let Some(lock) = lock {
            // Never truncate a segment that another one follows.
            if self.refresh()?.last() == Some(&first) {
                let mut segment = self.open(first, Access::Write)?;
                self.scan(first).recover(&mut segment, lock)?;
            }
            return Ok(None);
        }
        // Test for a writer first: only a later read is sure to see the marks of earlier frames.
        let being_written = segment.has_writer()?;
        let mut segment = self.open(first, Access::Read)?;
        let scan = self.scan(first);
        let in_progress = scan.extend_marked(&mut segment, until)?;
        if scan.next() > next || segment.bytes == offset {
            Ok(None)
        } else if being_written && in_progress {
            Ok(Some(tail))
        } else {
            Err(LookupError::NeedsRecovery)
        }
    }

    /// The cached scan of the segment that starts at `first`. Evicts the least recently used.
    fn scan(&mut self, first: Position) -> &mut Scan {
        self.lookups += 1;
        let mut scan = match self.scans.iter().position(|scan| scan.first == first) {
            Some(known) => self.scans.remove(known),
            None => Scan { first, ..Scan::default() },
        };
        scan.last_lookup = self.lookups;
        let newest = self.segments.last();
        if let Some(stalest) = (self.scans.iter()).position(|scan| Some(&scan.first) != newest)
            && (self.scans.len() >= SCANS_MAX
                || self.lookups - self.scans[stalest].last_lookup > SCAN_IDLE_LOOKUPS)
        {
            self.scans.remove(stalest);
        }
        self.scans.push_mut(scan)
    }

    fn segment_bytes(&self, first: Position) -> Result<Option<u64>, StoreError> {
        let path = segment::path(&self.folder, first);
        let status = self.home.disk.status(&path).if_present("read", &path)?;
        Ok(status.map(|status| status.bytes))
    }

    fn open(&self, first: Position, access: Access) -> Result<Segment, LookupError> {
        let path = segment::path(&self.folder, first);
        Segment::open(&*self.home.disk, path, access)?.ok_or(LookupError::Stale)
    }
}
