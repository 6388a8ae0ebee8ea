//! A query, and its report as `stats --json` and the console get it.

use std::sync::Arc;
use std::time::Duration;

use logferry_home::{Job, Name};
use logferry_record::{ShardId, Timestamp};
use serde::{Serialize, Serializer};

/// How many minutes are kept.
pub const MINUTES_MAX: u32 = 24 * 60;

/// Which figures are wanted.
#[derive(Clone, Debug)]
pub struct StatsQuery {
    /// Of this job.
    pub job: Arc<Job>,
    /// Only of this shard.
    pub shard: Option<ShardId>,
    /// How many of the latest minutes to list.
    pub minutes: u32,
    /// The age of the oldest record that is not finished now. No journal has it yet.
    pub lag: Duration,
}

/// A job's figures at one moment.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    /// The job.
    pub job: Name,
    /// The moment.
    #[serde(serialize_with = "rfc_3339")]
    pub time: Timestamp,
    /// Over the shards that were asked for.
    #[serde(flatten)]
    pub windows: Windows,
    /// Each of those shards.
    pub shards: Vec<ShardReport>,
    /// Oldest first and with no gaps, from no earlier than the job's creation to the present one.
    pub minutes: Vec<Minute>,
}

/// Totals that look back from the present.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Windows {
    /// It moves in steps of ten seconds.
    pub last_5_minutes: Totals,
    /// It moves in steps of a minute.
    pub last_hour: Totals,
    /// It moves in steps of a minute.
    pub last_day: Totals,
}

/// One shard's share.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct ShardReport {
    /// The shard.
    pub shard: ShardId,
    /// Its totals.
    #[serde(flatten)]
    pub windows: Windows,
}

/// One minute of the clock.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Minute {
    /// When it began.
    #[serde(serialize_with = "rfc_3339")]
    pub minute: Timestamp,
    /// The greatest age that an unfinished record reached in it.
    pub lag_seconds: u64,
    /// Of the attempts that ended in it.
    #[serde(flatten)]
    pub totals: Totals,
}

/// Sums over the attempts that ended in some period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Totals {
    /// Finished tasks.
    pub tasks: u64,
    /// Records in their ranges.
    pub records_in: u64,
    /// Raw bytes in their ranges.
    pub bytes_in: u64,
    /// Records written.
    pub records_out: u64,
    /// Bytes of objects, or raw bytes in the target.
    pub bytes_out: u64,
    /// Objects written.
    pub objects: u64,
    /// Records set aside.
    pub dead_letters: u64,
    /// Failed attempts that were journaled.
    pub failures: u64,
    /// The attempts that the finished tasks needed beyond their first.
    pub retries: u64,
    /// How long their successful attempts took, if there are any.
    pub duration_ms: Option<Durations>,
}

/// Percentiles by nearest rank. Each is exact below 32, and otherwise within one part in 32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Durations {
    pub p50: u64,
    pub p90: u64,
    pub p99: u64,
    pub max: u64,
}

fn rfc_3339<S: Serializer>(time: &Timestamp, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(time)
}
