//! What an ingest job reads from. A source supplies batches, each with the change that it makes to
//! the source's position. The driver journals the two together, which makes ingest exactly once.

use std::time::Duration;

use logferry_parse::Counts;
use logferry_record::{HashRange, StoredBatch, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::events::ProgressReporter;

/// How a process runs an ingest job.
#[derive(Clone, Copy, Debug)]
pub struct IngestSettings {
    /// To store what is there now and end: how long to retry a failure. `None` follows the input.
    pub drain: Option<Duration>,
    /// How many threads parse.
    pub threads: usize,
    /// About how much memory reading may use.
    pub memory_bytes: usize,
}

/// Which part of a source's input one process of a cluster reads.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    /// This part, from zero.
    pub index: usize,
    /// How many parts there are.
    pub count: usize,
}

/// All of the input.
impl Default for Share {
    fn default() -> Self {
        Self { index: 0, count: 1 }
    }
}

/// How far a source's input is stored. It is the fold of the changes in the job's journal, so both
/// serde forms are permanent, and a job cannot move to another kind of source.
pub trait Position: Default + Serialize + DeserializeOwned + Send {
    /// One journaled step forward.
    type Change: Clone + Serialize + DeserializeOwned + Send;

    /// Applies the changes that were journaled `at` a time. `previous` is the time of the last call.
    fn apply(&mut self, changes: Vec<Self::Change>, at: Timestamp, previous: Option<Timestamp>);

    /// How many inputs, such as files, it covers.
    fn inputs(&self) -> u64;

    /// The input that is gone, and holds the job until `job skip`, in words.
    fn gaps(&self) -> Vec<String> {
        Vec::new()
    }

    /// How many records have been skipped on request.
    fn skipped(&self) -> u64 {
        0
    }
}

/// Records, and the changes to the position that account for them. Either part may be empty.
pub struct SourceBatch<Change> {
    /// What the position becomes once the records are stored.
    pub changes: Vec<Change>,
    /// The records in order. A keyed batch has the index of its range in `ranges`.
    pub batches: Vec<(Option<usize>, StoredBatch)>,
    /// The shards' ranges when the records were read.
    pub ranges: Vec<HashRange>,
    /// What became of the lines.
    pub counts: Counts,
    /// The size of the input, before decompression.
    pub input_bytes: u64,
}

impl<Change> SourceBatch<Change> {
    /// A batch with no records.
    pub fn of_changes(changes: Vec<Change>) -> Self {
        let (batches, ranges, counts) = Default::default();
        Self { changes, batches, ranges, counts, input_bytes: 0 }
    }
}

/// The result of [`Source::poll`].
pub enum Poll<Change> {
    /// Something to store.
    Batch(SourceBatch<Change>),
    /// A read is under way. Poll again at once.
    Pending,
    /// Only when following: there is nothing to read now.
    Idle,
    /// Only in a drain: some input cannot be read yet.
    Stalled {
        /// What the drain fails with, if this lasts.
        error: String,
        /// How long it may last.
        limit: Duration,
    },
    /// Only in a drain: everything has been read, apart from what the error names.
    End(Result<(), String>),
}

/// How a source stands against its input.
#[derive(Clone, Debug, Default)]
pub struct SourceStatus {
    /// All input that existed at this time is in acknowledged batches. It is [`Timestamp::MAX`]
    /// at the end of a drain that could read everything.
    pub caught_up: Option<Timestamp>,
    /// The size of the input that has been seen and is not stored yet.
    pub unread_bytes: u64,
    /// The same in records, where they can be counted without being read.
    pub unread_records: u64,
    /// Since when the oldest of that has been there.
    pub unread_since: Option<Timestamp>,
    /// A message, if the job's settings match no input at present.
    pub no_match: Option<String>,
}

/// An input of an ingest job. Each call does a bounded amount of work, and an idle source owns no
/// thread but those of a client library. Threads must use neither the home nor its clock.
pub trait Source: Send {
    /// What the journal keeps for it.
    type Position: Position;

    /// Reads on from `position`, sorting keyed records into the shards' `ranges`. After a batch,
    /// the driver calls [`Self::acknowledge`] or [`Self::rewind`] before it polls again.
    fn poll(
        &mut self,
        position: &Self::Position,
        ranges: &[HashRange],
        reporter: &mut ProgressReporter,
    ) -> Poll<<Self::Position as Position>::Change>;

    /// The last batch is journaled, and so is part of the position.
    fn acknowledge(&mut self, reporter: &mut ProgressReporter);

    /// Drops all that was read and not acknowledged. Another process may have moved the position.
    fn rewind(&mut self);

    /// Whether all that was read still follows from `position`, to which another process has added.
    /// If so, the source is not rewound.
    fn can_go_on_from(&self, _position: &Self::Position) -> bool {
        false
    }

    /// The part of the input that it reads, if other processes read the rest.
    fn share(&self) -> Share {
        Share::default()
    }

    /// What is wrong with the input now, a line for each cause.
    fn error(&self) -> Option<String>;

    /// Measures the backlog. The driver also calls this while it cannot store and does not poll.
    fn status(&mut self, position: &Self::Position) -> SourceStatus;
}
