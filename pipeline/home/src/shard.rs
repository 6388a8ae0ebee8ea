//! A shard: batches in the order received, each with a cursor and a time that never goes back.
//!
//! Every entry says where the shard stood before it, so a reader can start at any entry, and can
//! find a cursor or a time by bisection.

mod event_times;
mod maintenance;
mod read;
mod write;

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use logferry_record::{Cursor, Timestamp};
use logferry_runtime::Clock;
use logferry_sequence::{Position, Sequence};
use serde::{Deserialize, Serialize};

pub use read::{BatchHeader, Batches, Page};
pub(crate) use write::Receipt;

use self::event_times::EventBound;
use crate::activity::ActivityWriter;
use crate::home::lock;
use crate::{BatchHead, Gap, HomeError, Ledger, Logstore, ShardInfo, State};

/// Expired producer sequences are looked for this often, by the clocks of the shard's writers.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// A sequence also outlives this many sweeps, so that a clock which leaps ahead cannot expire it.
const SWEEPS_KEPT: u8 = 59;

/// A place between two batches, with the totals of all that came before it. The difference of
/// two bookmarks is therefore the size of what lies between them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Bookmark {
    /// The next batch's cursor.
    pub cursor: Cursor,
    /// The entry at which to look for it.
    pub position: Position,
    /// Records before it.
    pub records: u64,
    /// Raw bytes before it.
    pub raw_bytes: u64,
    /// Stored bytes before it.
    pub stored_bytes: u64,
}

impl Bookmark {
    fn after(self, batch: &BatchHead) -> Self {
        Self {
            cursor: self.cursor.after(batch.size.groups),
            position: self.position,
            records: self.records + u64::from(batch.size.records),
            raw_bytes: self.raw_bytes + batch.size.raw_bytes,
            stored_bytes: self.stored_bytes + batch.stored_bytes,
        }
    }
}

/// Makes an append happen once. A shard ignores an append if it has taken one with the same key
/// and this number or a higher one, so a producer must finish each number before the next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProducerSequence {
    /// Who appends.
    pub key: String,
    /// Which of its appends this is.
    pub number: u64,
    /// How long the shard has to remember it; otherwise for ever.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
}

/// Where a shard ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ShardTail {
    /// The place of the next batch.
    pub end: Bookmark,
    /// No later batch is received before this.
    pub time: Timestamp,
    /// Whether it has been split or merged, and so takes no more.
    pub sealed: bool,
}

/// One group commit. With no batches it is a promise about time, or a seal.
#[derive(Debug, Serialize, Deserialize)]
struct ShardEntry {
    begin: Bookmark,
    time: Timestamp,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    batches: Vec<BatchHead>,
    /// The writer's clock, if the shard's time was well ahead of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    clock: Option<Timestamp>,
    #[serde(rename = "stamps", default, skip_serializing_if = "Vec::is_empty")]
    sequences: Vec<ProducerSequence>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    seals: bool,
    /// Of the batches before this entry. Release 0.1.0 and repairs write none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    events: Option<EventBound>,
}

impl ShardEntry {
    fn tail(&self) -> ShardTail {
        let end = self.batches.iter().fold(self.begin, Bookmark::after);
        let end = Bookmark { position: self.begin.position + 1, ..end };
        ShardTail { end, time: self.time, sealed: self.seals }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct ShardState {
    tail: ShardTail,
    #[serde(rename = "stamps")]
    producers: BTreeMap<String, Producer>,
    #[serde(default)]
    last_sweep: Timestamp,
    /// For the next entry. It follows from the last one, so snapshots need not hold it.
    #[serde(skip)]
    events: Option<EventBound>,
}

/// A producer's highest number, when it may be forgotten, and how many sweeps it has outlived.
#[derive(Serialize, Deserialize)]
struct Producer(u64, Option<Timestamp>, #[serde(default)] u8);

impl ShardState {
    fn has_taken(&self, sequence: &ProducerSequence) -> bool {
        self.producers
            .get(&sequence.key)
            .is_some_and(|Producer(number, ..)| *number >= sequence.number)
    }
}

impl State for ShardState {
    type Event = ShardEntry;

    fn apply(&mut self, _: Position, entry: ShardEntry) {
        self.tail = entry.tail();
        self.events = entry.events_after();
        let now = entry.clock.unwrap_or(entry.time);
        if now >= self.last_sweep + SWEEP_INTERVAL {
            self.producers.retain(|_, Producer(_, expires, sweeps)| {
                *sweeps = sweeps.saturating_add(1);
                *sweeps <= SWEEPS_KEPT || expires.is_none_or(|at| at > now)
            });
            self.last_sweep = now;
        }
        // After a clock that was ahead, sweeps go on by the next writer's.
        self.last_sweep = self.last_sweep.min(now);
        let sequences = entry.sequences.into_iter();
        self.producers.extend(sequences.map(|it| (it.key, Producer(it.number, it.expires, 0))));
    }
}

/// One shard of one logstore.
pub struct Shard {
    /// How messages name it.
    label: String,
    sequence: Arc<dyn Sequence>,
    parents: Vec<Arc<Shard>>,
    /// False for the first shards after a reset of the time.
    inherits_time: bool,
    /// The damage that readers leave out, as far as the catalog has been seen.
    lost: Mutex<Vec<Gap>>,
    clock: Arc<dyn Clock>,
    activity: Option<Arc<ActivityWriter>>,
    ledger: Mutex<Ledger<ShardState>>,
    queue: Mutex<write::Queue>,
    /// Signalled when a writer has answered what was in the queue.
    written: Condvar,
}

impl Shard {
    pub(crate) fn new(
        logstore: &Logstore,
        info: &ShardInfo,
        sequence: Arc<dyn Sequence>,
        parents: Vec<Arc<Shard>>,
        clock: Arc<dyn Clock>,
        activity: Option<Arc<ActivityWriter>>,
    ) -> Self {
        let ledger = Mutex::new(Ledger::new(sequence.clone()));
        Self {
            label: format!("logstore {}, shard {}", logstore.name, info.id),
            inherits_time: info
                .parents
                .iter()
                .all(|it| logstore.shards[it.0 as usize].epoch == info.epoch),
            lost: Mutex::new(info.lost.clone()),
            sequence,
            parents,
            clock,
            activity,
            ledger,
            queue: Mutex::default(),
            written: Condvar::new(),
        }
    }

    /// Losses are only ever added, so the longer list is the later one.
    pub(crate) fn learn_of_losses(&self, lost: &[Gap]) {
        if !lost.is_empty() && lock(&self.lost).len() < lost.len() {
            *lock(&self.lost) = lost.to_vec();
        }
    }

    /// Where it ends now.
    pub fn tail(&self) -> Result<ShardTail, HomeError> {
        let tail = lock(&self.ledger).refresh().map(|state| state.tail);
        tail.map_err(|error| error.at(&self.label))
    }

    fn error_at(&self, cursor: Cursor, error: HomeError) -> HomeError {
        error.at(format_args!("{}, cursor {cursor}", self.label))
    }
}
