//! How many of an ETL job's dead letters wait for a replay.

use std::ops::Range;

use logferry_home::{Bookmark, Home, HomeError, Job, Logstore};
use logferry_record::ShardId;
use logferry_spec::EtlSpec;

/// A logstore may hold the letters of several jobs, which only reading tells apart. Beyond this many
/// stored bytes in a shard every record counts, so that the count is quick and never too low.
const READ_BYTES_MAX: u64 = 1 << 20;

/// Where the letters that `job` has yet to replay begin in one shard of `logstore`.
pub fn replayed_to(
    home: &Home,
    job: &Job,
    logstore: &Logstore,
    shard: ShardId,
) -> Result<Bookmark, HomeError> {
    let done_to = home.journal(&job.replay_folder(logstore.id, shard)).refresh()?.done_to();
    Ok(done_to.unwrap_or_default().max(home.output_start(job, logstore, shard)?))
}

/// The letters of `job` that are neither replayed nor expired, if it sets any aside.
pub fn count_waiting(home: &Home, job: &Job) -> Result<Option<u64>, HomeError> {
    count(home, job, |logstore, shard| {
        Ok(replayed_to(home, job, logstore, shard)?..home.shard(logstore, shard)?.tail()?.end)
    })
}

/// The unexpired letters of earlier jobs that had the name of `job`.
pub fn count_earlier(home: &Home, job: &Job) -> Result<u64, HomeError> {
    count(home, job, |logstore, shard| {
        Ok(logstore.shard(shard)?.floor..home.output_start(job, logstore, shard)?)
    })
    .map(Option::unwrap_or_default)
}

fn count(
    home: &Home,
    job: &Job,
    range_in: impl Fn(&Logstore, ShardId) -> Result<Range<Bookmark>, HomeError>,
) -> Result<Option<u64>, HomeError> {
    let (catalog, name, mut letters) = (home.catalog(), job.name.to_string(), 0);
    let spec = EtlSpec::at(job, job.version()).ok();
    let Some(logstore) = spec.as_ref().and_then(EtlSpec::dead_letter) else { return Ok(None) };
    let logstore = catalog.logstore(logstore)?;
    for info in &logstore.shards {
        let Range { start, end } = range_in(logstore, info.id)?;
        for read in home.shard(logstore, info.id)?.batches(start, end.cursor) {
            let (header, batch) = read?;
            if header.begin.stored_bytes.saturating_sub(start.stored_bytes) >= READ_BYTES_MAX {
                letters += end.records - header.begin.records;
                break;
            }
            let own = logferry_invoke::original_records(&batch, &name)
                .map_err(|error| HomeError::Damaged(error.to_string()))?;
            letters += own.iter().map(|batch| u64::from(batch.size.records)).sum::<u64>();
        }
    }
    Ok(Some(letters))
}
