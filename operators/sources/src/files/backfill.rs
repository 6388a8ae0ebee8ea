//! Keeps live files flowing while a following job works through a backlog.
//!
//! The backlog's reads are set apart from the rounds, which go on for the other files, and the two
//! take turns. Those reads were planned from an earlier listing, so they are dropped and planned
//! again as soon as one of their files changes.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::names::log_of;
use super::plan::PlannedRead;
use super::reading::ActiveReads;
use super::registry::DAY;
use super::watcher::Watcher;

/// A backlog with fewer bytes and fewer files than this is read in an ordinary round.
const BACKLOG_MIN: Amount = Amount { bytes: 16 << 20, files: 256 };
/// This much of the newest files counts as live, though they have not been seen to grow.
const NEWEST_MAX: Amount = Amount { bytes: 8 << 20, files: 256 };
/// The backlog's turn lasts this long, or as long as the round before it.
const TURN_MIN: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Default)]
struct Amount {
    bytes: u64,
    files: usize,
}

impl Amount {
    fn with(self, read: &PlannedRead, watcher: &Watcher) -> Self {
        let bytes = read.known.bytes_to_read(watcher.files[&read.file_id].listed.stat.size);
        Self { bytes: self.bytes + bytes, files: self.files + 1 }
    }

    fn is_below(self, limit: Self) -> bool {
        self.bytes < limit.bytes && self.files < limit.files
    }
}

/// The reads of a backlog, and whose turn it is.
pub(super) struct Backfill {
    pub reads: ActiveReads,
    /// When its turn ends; in a round, when that began.
    turn_ends: Instant,
}

impl Backfill {
    pub fn new(reads: ActiveReads, now: Instant) -> Self {
        Self { reads, turn_ends: now }
    }

    /// Whether it is the backlog's turn. If not, a round is taken to begin.
    pub fn has_turn(&mut self, now: Instant) -> bool {
        self.turn_ends = self.turn_ends.max(now);
        now < self.turn_ends
    }

    pub fn start_turn(&mut self, now: Instant) {
        self.turn_ends = now + TURN_MIN.max(now.saturating_duration_since(self.turn_ends));
    }
}

/// Takes the backlog out of `reads`, which are oldest first. With `keeps_logs_whole`, a live file
/// keeps its rotated files with it.
pub(super) fn take_backlog(
    reads: &mut Vec<PlannedRead>,
    watcher: &Watcher,
    keeps_logs_whole: bool,
    has_backfill: bool,
) -> Vec<PlannedRead> {
    let (now, mut newest) = (watcher.clock.now(), Amount::default());
    let key = |read: &PlannedRead| {
        let name = &*watcher.files[&read.file_id].listed.name;
        if keeps_logs_whole { log_of(name) } else { name }
    };
    let mut live = HashSet::new();
    for read in reads.iter().rev() {
        let (file, with_this) = (&watcher.files[&read.file_id], newest.with(read, watcher));
        if file.has_grown || !file.is_listed {
            live.insert(key(read));
        } else if with_this.is_below(NEWEST_MAX) && now.since(file.listed.stat.modified) < DAY {
            live.insert(key(read));
            newest = with_this;
        }
    }
    let backlog = reads.iter().filter(|read| !live.contains(key(read)));
    let backlog = backlog.fold(Amount::default(), |sum, read| sum.with(read, watcher));
    if !has_backfill && backlog.is_below(BACKLOG_MIN) {
        return Vec::new();
    }
    reads.extract_if(.., |read| !live.contains(key(read))).collect()
}

/// Whether the backlog's reads no longer fit the listing.
pub(super) fn is_outdated(watcher: &Watcher, keeps_logs_whole: bool) -> bool {
    let due = watcher.due().filter(|_| keeps_logs_whole);
    let due_logs: HashSet<_> = due.map(|file| log_of(&file.listed.name)).collect();
    watcher.deferred.iter().any(|(file_id, version)| {
        watcher.files.get(file_id).is_none_or(|file| {
            file.listed.stat.version != *version
                || !file.is_listed
                || (!due_logs.is_empty() && due_logs.contains(log_of(&file.listed.name)))
        })
    })
}
