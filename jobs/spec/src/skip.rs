//! `job skip`, for every kind of job.

use std::fmt;

use logferry_home::{Gap, Home, HomeError, Name};
use logferry_record::ShardId;
use logferry_sources::kafka::{self, SkippedOffsets};

/// Records that a job goes on without.
#[derive(Clone, Debug)]
pub enum Skipped {
    /// In a shard of its logstore.
    Shard(Gap),
    /// In a Kafka partition.
    Partition(SkippedOffsets),
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shard(gap) => gap.fmt(f),
            Self::Partition(gap) => gap.fmt(f),
        }
    }
}

/// Moves the job `name` past the gaps that hold it, in one shard or everywhere, and returns them.
pub fn skip_gaps(
    home: &Home,
    name: &Name,
    only: Option<ShardId>,
) -> Result<Vec<Skipped>, HomeError> {
    let job = home.refresh()?.job(name)?.clone();
    if !kafka::is_source_of(&job) {
        return Ok(home.skip_gaps(name, only)?.into_iter().map(Skipped::Shard).collect());
    }
    if only.is_some() {
        let message = format!("job {name} reads Kafka, which has no shards; leave out --shard");
        return Err(HomeError::Refused(message));
    }
    Ok(kafka::skip_gaps(home, &job)?.into_iter().map(Skipped::Partition).collect())
}
