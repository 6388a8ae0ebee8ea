//! What one run knows of one file: how long it has been still, and what is still owed on it.
//! None of this is stored, and none of it decides whether a line is new.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use logferry_record::Timestamp;

use super::registry::Known;
use crate::source::{Location, Source, Stat};

const QUIET_AFTER: Duration = Duration::from_secs(3);
const SETTLED_AFTER: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// After this many waits in a row, the file is looked at seldom and holds nothing back.
const WAITS_MAX: u32 = 30;
const LONG_PAUSE: Duration = Duration::from_secs(15);

/// How sure it is that a file's writer has finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Calm {
    /// Its last record may be unfinished, and is held back.
    Active,
    /// Its last record is stored, unless that looks like half a line.
    Quiet,
    /// Whatever is there is stored.
    Settled,
}

/// How a look at a file ended.
#[derive(Debug)]
pub(super) enum Outcome {
    /// Nothing is owed until it changes.
    Done,
    /// It was read as far as this much calm allows.
    Partly { calm: Calm, has_advanced: bool },
    /// It cannot be decided yet, or it changed under the look.
    Wait,
    /// It is none of this job's business.
    Dismissed,
    /// Its content is at fault, so only a change helps.
    Rejected(String),
    /// It could not be fetched, and another try may work.
    Unreadable(String),
}

impl Outcome {
    pub fn of_error(source: &Source, error: &std::io::Error) -> Self {
        if crate::source::has_moved(error) {
            Self::Wait
        } else {
            Self::Unreadable(source.failure(error))
        }
    }
}

pub(super) struct Watched {
    pub source: Source,
    /// Whether the job's paths have matched it. If not, it can only carry on a known file.
    pub is_matched: bool,
    /// False if only an open handle leads to it.
    pub is_listed: bool,
    pub is_announced: bool,
    /// When it was last seen to change; `None` if nobody will write to it.
    changed_at: Option<Instant>,
    /// Since when it has been waiting to be read.
    due_since: Instant,
    /// The calm in which this version was last read.
    pub read_in: Option<Calm>,
    retry_at: Option<Instant>,
    waits: u32,
    /// All that it held at this time is delivered.
    delivered_as_of: Timestamp,
    /// What that becomes once its held-back record is stored.
    read_as_of: Timestamp,
    looked_at: Timestamp,
}

impl Watched {
    /// A file that was not there at `absent_at`, and is there `now`.
    pub fn new(source: Source, may_grow: bool, absent_at: Timestamp, now: Timestamp) -> Self {
        let is_settled = !may_grow || now.since(source.stat.touched) >= SETTLED_AFTER;
        Self {
            source,
            is_matched: true,
            is_listed: true,
            is_announced: false,
            changed_at: (!is_settled).then(Instant::now),
            due_since: Instant::now(),
            read_in: None,
            retry_at: None,
            waits: 0,
            delivered_as_of: absent_at,
            read_as_of: absent_at,
            looked_at: now,
        }
    }

    /// Takes in a look made at `now`, and says whether the file has changed.
    pub fn observe(&mut self, stat: Stat, may_grow: bool, now: Timestamp) -> bool {
        let has_changed = stat.version != self.source.stat.version;
        if has_changed {
            match self.read_in.take() {
                Some(Calm::Settled) => {
                    (self.delivered_as_of, self.read_as_of) = (self.looked_at, self.looked_at);
                    self.due_since = Instant::now();
                }
                Some(_) => self.read_as_of = self.looked_at,
                None => {}
            }
            (self.changed_at, self.retry_at) = (may_grow.then(Instant::now), None);
        }
        (self.source.stat, self.looked_at) = (stat, now);
        has_changed
    }

    pub fn silence(&self) -> Duration {
        self.changed_at.map_or(Duration::MAX, |at| at.elapsed())
    }

    pub fn calm(&self) -> Calm {
        match self.silence() {
            silence if silence >= SETTLED_AFTER => Calm::Settled,
            silence if silence >= QUIET_AFTER => Calm::Quiet,
            _ => Calm::Active,
        }
    }

    /// Whether it is being written, and has been kept waiting for less than `limit`.
    pub fn can_wait(&self, limit: Duration) -> bool {
        self.calm() == Calm::Active && self.due_since.elapsed() < limit
    }

    pub fn is_done(&self) -> bool {
        self.read_in == Some(Calm::Settled)
    }

    pub fn is_due(&self) -> bool {
        self.read_in < Some(self.calm()) && self.retry_at.is_none_or(|at| at <= Instant::now())
    }

    pub fn was_read(&mut self, calm: Calm, has_advanced: bool) {
        (self.read_in, self.retry_at, self.waits) = (Some(calm), None, 0);
        self.due_since = Instant::now();
        if has_advanced {
            self.delivered_as_of = self.read_as_of;
        }
    }

    pub fn put_off(&mut self) {
        self.waits = self.waits.saturating_add(1);
        let pause =
            if self.waits > WAITS_MAX { LONG_PAUSE } else { FIRST_PAUSE * self.waits.min(5) };
        self.retry_at = Some(Instant::now() + pause);
    }

    /// The time that it keeps the job from being caught up beyond.
    pub fn holds_back_to(&self) -> Option<Timestamp> {
        (self.waits <= WAITS_MAX).then_some(self.delivered_as_of)
    }

    pub fn handle(&self) -> Option<&File> {
        if let Location::Held(_, file) = &self.source.location { Some(file) } else { None }
    }

    pub fn is_deleted(&self) -> bool {
        let is_unlinked = |file: &File| file.metadata().is_ok_and(|it| it.nlink() == 0);
        !self.is_listed && self.handle().is_some_and(is_unlinked)
    }

    /// `known`, as this file holds it.
    pub fn holding(&self, known: &Known) -> Known {
        Known {
            path: self.source.name.clone(),
            slot: Some(self.source.stat.slot),
            modified: self.source.stat.modified,
            version: self.source.stat.final_version(),
            is_stray: !self.is_matched,
            gone_since: None,
            ..known.clone()
        }
    }
}
