//! What one run knows of one file: how long it has been unchanged, and whether it has to be read.
//! None of this is journaled.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use logferry_home::Id;
use logferry_record::Timestamp;
use logferry_runtime::{Clock, Retry};

use super::registry::{DAY, KnownFile, Registry};
use crate::listing::file::{ListedFile, Location, Stat, has_moved};

const QUIET_AFTER: Duration = Duration::from_secs(3);
pub(super) const SETTLED_AFTER: Duration = Duration::from_secs(60);
/// A file that has been undecided for this long no longer holds the job's watermark back.
const UNDECIDED_MAX: Duration = Duration::from_secs(30);

/// How sure it is that a file's writer has finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stability {
    /// Its last record may be unfinished, and is held back.
    Active,
    /// Its last record is stored, unless that looks like half a line.
    Quiet,
    /// Whatever is there is stored.
    Settled,
}

/// How a round ended for one file.
#[derive(Debug)]
pub(super) enum FileOutcome {
    /// There is nothing to do until it changes.
    Done,
    /// It was read as far as its stability allows.
    Partial { stability: Stability, has_advanced: bool },
    /// It has had its share of the round, and the next one goes on with it.
    Unfinished,
    /// It cannot be identified yet, or it changed during the round.
    Wait,
    /// The job is not to read it.
    Ignored,
    /// Its content is bad, so only a change helps.
    Rejected(String),
    /// It could not be opened or fetched, and a retry may work.
    Unreadable(String),
}

impl FileOutcome {
    pub fn of_error(file: &ListedFile, error: &std::io::Error) -> Self {
        if has_moved(error) { Self::Wait } else { Self::Unreadable(file.failure(error)) }
    }
}

#[derive(Clone)]
pub(super) struct WatchedFile {
    pub listed: ListedFile,
    /// Whether the job's paths have matched it. If not, it can only continue a known file.
    pub is_matched: bool,
    /// False if only an open handle leads to it.
    pub is_listed: bool,
    /// If it was rotated and compressed between two scans, the name of its archive.
    pub rotated_name: Option<String>,
    pub is_announced: bool,
    /// Whether this run has seen its size change.
    pub has_grown: bool,
    /// The registry entry that it was last seen to have.
    pub content: Option<Id>,
    /// How much of it the latest read has stored, before decompression.
    pub bytes_stored: u64,
    /// Since when it has had bytes that no read has reached.
    pub unread_since: Timestamp,
    /// The stability with which this version was last read.
    pub read_in: Option<Stability>,
    /// All that it held at this time is delivered.
    pub delivered_as_of: Timestamp,
    /// What that becomes once its held-back record is stored.
    read_as_of: Timestamp,
    observed_at: Timestamp,
    clock: Arc<dyn Clock>,
    /// When it was last seen to change; `None` if nobody will write to it.
    changed_at: Option<Instant>,
    /// Since when it has been waiting to be read.
    due_since: Instant,
    retry: Retry<()>,
}

impl WatchedFile {
    /// A file that was not there at `absent_at`, and is there `now`.
    pub fn new(
        listed: ListedFile,
        may_grow: bool,
        absent_at: Timestamp,
        now: Timestamp,
        clock: &Arc<dyn Clock>,
    ) -> Self {
        let is_settled = !may_grow || now.since(listed.stat.touched) >= SETTLED_AFTER;
        Self {
            is_matched: true,
            is_listed: true,
            rotated_name: None,
            is_announced: false,
            has_grown: false,
            content: None,
            bytes_stored: 0,
            unread_since: now.min(listed.stat.touched),
            read_in: None,
            delivered_as_of: absent_at,
            read_as_of: absent_at,
            observed_at: now,
            clock: clock.clone(),
            changed_at: (!is_settled).then(|| clock.instant()),
            due_since: clock.instant(),
            retry: Retry::default(),
            listed,
        }
    }

    /// Takes in a `stat` made at `now`, and says whether the file has changed.
    pub fn observe(&mut self, stat: Stat, may_grow: bool, now: Timestamp) -> bool {
        let has_changed = stat.version != self.listed.stat.version;
        if has_changed {
            let instant = self.clock.instant();
            if let Some(stability) = self.read_in.take() {
                (self.read_as_of, self.unread_since) = (self.observed_at, now);
                self.bytes_stored = 0;
                if stability == Stability::Settled {
                    (self.delivered_as_of, self.due_since) = (self.observed_at, instant);
                }
            }
            self.has_grown |= may_grow && stat.size != self.listed.stat.size;
            self.changed_at = may_grow.then_some(instant);
            self.retry.retry_at(instant);
        }
        (self.listed.stat, self.observed_at) = (stat, now);
        has_changed
    }

    /// How long it has been unchanged.
    pub fn silence(&self) -> Duration {
        self.changed_at.map_or(Duration::MAX, |at| self.clock.elapsed(at))
    }

    /// Whether it has been written or read within a day. The wall clock alone could have jumped.
    pub fn is_recent(&self, now: Timestamp) -> bool {
        self.clock.elapsed(self.due_since) < DAY || now.since(self.listed.stat.modified) < DAY
    }

    pub fn stability(&self) -> Stability {
        match self.silence() {
            silence if silence >= SETTLED_AFTER => Stability::Settled,
            silence if silence >= QUIET_AFTER => Stability::Quiet,
            _ => Stability::Active,
        }
    }

    /// Whether it is being written, and has been kept waiting for less than `limit`.
    pub fn can_wait(&self, limit: Duration) -> bool {
        self.stability() == Stability::Active && self.clock.elapsed(self.due_since) < limit
    }

    pub fn is_done(&self) -> bool {
        self.read_in == Some(Stability::Settled)
    }

    pub fn is_due(&self) -> bool {
        self.read_in < Some(self.stability())
            && self.retry.remaining(self.clock.instant()).is_none()
    }

    pub fn was_read(&mut self, stability: Stability, has_advanced: bool) {
        (self.read_in, self.due_since) = (Some(stability), self.clock.instant());
        self.retry.succeed();
        if has_advanced {
            self.delivered_as_of = self.read_as_of;
        }
    }

    /// Tries the file again after a backoff, or as soon as it changes.
    pub fn postpone(&mut self) {
        let now = self.clock.instant();
        self.retry.fail((), now, now);
    }

    /// Whether it has been postponed again and again for long.
    pub fn is_stuck(&self) -> bool {
        self.retry.has_failed_for(UNDECIDED_MAX, self.clock.instant())
    }

    /// About how much of it is not stored, before decompression.
    pub fn unread_bytes(&self, registry: &Registry) -> u64 {
        let Stat { file_id, size, .. } = self.listed.stat;
        match registry.last_in(file_id).map(|(_, known)| known) {
            // The decompressor reads ahead, and can reach the end before the last lines are stored.
            Some(known) if known.is_archive => {
                size.saturating_sub(self.bytes_stored).max(u64::from(!known.is_complete))
            }
            // A read goes past the listed size if the file grows meanwhile.
            Some(known) if known.place.offset <= size || self.bytes_stored > 0 => {
                size.saturating_sub(known.place.offset)
            }
            _ => size,
        }
    }

    pub fn handle(&self) -> Option<&File> {
        if let Location::Open(_, file) = &self.listed.location { Some(file) } else { None }
    }

    pub fn is_deleted(&self) -> bool {
        let is_unlinked = |file: &File| file.metadata().is_ok_and(|it| it.nlink() == 0);
        !self.is_listed && self.handle().is_some_and(is_unlinked)
    }

    /// The entry `known`, moved to this file.
    pub fn holding(&self, known: &KnownFile) -> KnownFile {
        KnownFile {
            path: self.listed.name.clone(),
            file_id: Some(self.listed.stat.file_id),
            modified: self.listed.stat.modified,
            version: self.listed.stat.final_version(self.observed_at),
            is_unmatched: !self.is_matched,
            gone_since: None,
            ..known.clone()
        }
    }
}
