//! What operators send to other workers. None of it holds records.

use logferry_home::journal::{Cut, Output, Totals};
use logferry_home::{Staged, TaskError};
use logferry_parse::Counts;
use logferry_record::{ShardId, Timestamp};
use serde::{Deserialize, Serialize};

/// One attempt at a task, sent to whichever worker is to make it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub(crate) shard: ShardId,
    /// The worker that owns the shard, and gets the result.
    pub(crate) owner: usize,
    /// The task, which is durable by now.
    pub(crate) cut: Cut,
    /// Which attempt this is, from one.
    pub(crate) number: u32,
    /// Whether an earlier attempt may have left something behind.
    pub(crate) is_retry: bool,
    /// Whether failing records are to be set aside.
    pub(crate) isolates: bool,
}

/// What a successful attempt made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct AttemptOutput {
    /// Its counts and objects.
    pub output: Output,
    /// Output that has yet to be delivered to logstores.
    pub staged: Option<Staged>,
}

/// How an attempt ended, sent back to the worker that owns its shard.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttemptResult {
    pub(crate) attempt: Attempt,
    pub(crate) started: Timestamp,
    #[serde(with = "as_json")]
    pub(crate) result: Result<AttemptOutput, TaskError>,
}

/// Why work on a shard, on an ingest job or on a table has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// Everything that was there is done.
    Finished,
    /// Everything is done but for this many records, which are younger than `delay`.
    Withheld(u64),
    /// The job is stopped, or was deleted.
    Stopped,
    /// A drain stopped retrying after this error. Nothing is lost.
    GaveUp(String),
}

/// Something that has happened in a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum JobEvent {
    /// This many more bytes are known to need processing.
    Planned(u64),
    /// Tasks or failed attempts are in the journal. The totals count those of this process.
    Committed(Totals),
    /// Lines are durably stored.
    Ingested(Counts),
    /// This many bytes of input have been read.
    Read(u64),
    /// This many markers have been written.
    Marked(u64),
    /// Something to log once.
    Notice(String),
    /// What is wrong now, or that nothing is any more.
    Error(Option<String>),
    /// Work has ended here.
    Ended {
        /// Why.
        outcome: Outcome,
        /// Everything received before this is committed. It is [`Timestamp::MAX`] for a sealed
        /// shard that is finished, since its children answer for all later times.
        reached: Timestamp,
    },
}

/// An event and where it happened. Every worker gets it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub(crate) shard: Option<ShardId>,
    #[serde(with = "as_json")]
    pub(crate) event: JobEvent,
}

/// What a job's watermark operator passes on, beside its frontier. Each worker gets all of it.
#[derive(Clone, Debug, PartialEq)]
pub enum JobProgress {
    /// Tasks have been committed.
    Committed,
    /// A shard has ended before it was sealed and finished, so its children will not be read.
    ShardEndedEarly(ShardId, Outcome),
    /// Everything upstream has ended, on every worker. This is the last message.
    Ended,
}

/// Between processes timely uses bincode, which cannot read back the stored types' optional and
/// flattened fields. Between threads nothing is serialised.
mod as_json {
    use serde::de::DeserializeOwned;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(value: &impl Serialize, out: S) -> Result<S::Ok, S::Error> {
        serde_json::to_string(value).map_err(serde::ser::Error::custom)?.serialize(out)
    }

    pub fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(
        from: D,
    ) -> Result<T, D::Error> {
        serde_json::from_str(&String::deserialize(from)?).map_err(serde::de::Error::custom)
    }
}
