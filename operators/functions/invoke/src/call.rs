//! The request and the result of one attempt at a task.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use logferry_record::{Cursor, RuleCounts, ShardId, Timestamp};

use crate::spill::SpillBuffer;

/// One attempt at one task.
#[derive(Clone, Debug)]
pub struct Call {
    /// The job, as the event and dead letters name it.
    pub job: String,
    /// The source's project.
    pub project: String,
    /// The source's name within its project.
    pub logstore: String,
    /// The source shard.
    pub shard: ShardId,
    /// The task's range.
    pub cursors: Range<Cursor>,
    /// The same for each attempt at the task.
    pub task_id: String,
    /// The range's first receive time, which output without `__time__` takes.
    pub first_time: Timestamp,
    /// Its last, which is the event's `cursorTime`.
    pub last_time: Timestamp,
    /// For all stages together. Each call on a part of the range has as much again.
    pub timeout: Duration,
    /// False if there is no target: output is then discarded unparsed.
    pub keeps_output: bool,
    /// If set, up to this many failing records become dead letters instead of failing the attempt.
    pub dead_letters_max: Option<usize>,
    /// The directory for temporary files.
    pub scratch: PathBuf,
}

/// The records of a successful attempt, in input order.
#[derive(Debug)]
pub struct CallOutput {
    /// For the target.
    pub output: SpillBuffer,
    /// For the dead-letter logstore.
    pub dead_letters: SpillBuffer,
    /// What the rules of `mask` and `fields` found.
    pub rules: RuleCounts,
}

/// How an attempt ended.
#[derive(Debug)]
pub struct CallResult {
    /// A failure is one line, with the cause and the fix.
    pub result: Result<CallOutput, String>,
    /// The start and end of what the function logged, without the values of variables.
    pub log: String,
}
