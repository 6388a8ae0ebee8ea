//! What an attempt is asked, what it answers, and what its stages share on the way.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use logferry_record::{BatchError, Cursor, ShardId, Timestamp};

use crate::SpillBuffer;
use crate::children::Shutdown;
use crate::log::{Log, Secrets};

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

/// What a successful attempt made, each in input order.
#[derive(Debug)]
pub struct Outcome {
    /// For the target.
    pub output: SpillBuffer,
    /// For the dead-letter logstore.
    pub dead_letters: SpillBuffer,
}

/// How an attempt ended.
#[derive(Debug)]
pub struct Finished {
    /// A failure is one line, with the cause and the fix.
    pub result: Result<Outcome, String>,
    /// The start and end of what the function logged, without the values of variables.
    pub log: String,
}

/// Why some records did not get through.
#[derive(Debug)]
pub(crate) enum Fault {
    /// The function failed on them, so fewer might pass.
    Function(String),
    /// They are not the cause.
    Other(String),
}

impl Fault {
    pub fn unreadable(cause: impl std::fmt::Display) -> Self {
        Self::Other(format!("cannot read the function's input: {cause}"))
    }
}

impl From<BatchError> for Fault {
    fn from(error: BatchError) -> Self {
        Self::unreadable(error)
    }
}

/// An attempt under way.
pub(crate) struct Attempt {
    pub call: Call,
    pub log: Log,
    pub shutdown: Shutdown,
    /// What the stages have taken of the timeout. Waiting for a turn does not count.
    pub spent: Duration,
}

impl Attempt {
    pub fn new(call: Call, secrets: Secrets) -> Self {
        Self { call, log: Log::new(secrets), shutdown: Shutdown::watch(), spent: Duration::ZERO }
    }

    pub fn pile(&self) -> SpillBuffer {
        SpillBuffer::new(Some(&self.call.scratch))
    }

    /// A pile for a stage's output. The last stage's is dropped if there is no target.
    pub fn output(&self, is_last: bool) -> SpillBuffer {
        SpillBuffer::new((self.call.keeps_output || !is_last).then_some(&self.call.scratch))
    }

    pub fn timed_out(&self, who: &str) -> Fault {
        let timeout = self.call.timeout;
        Fault::Function(format!("{who} timed out after {timeout:?}; raise timeout or lower size"))
    }

    pub fn finish(self, result: Result<Outcome, Fault>) -> Finished {
        let result = result.map_err(|(Fault::Function(message) | Fault::Other(message))| {
            message.replace(char::is_control, " ")
        });
        Finished { result, log: self.log.text() }
    }
}
