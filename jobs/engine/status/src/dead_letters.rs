//! How many of an ETL job's dead letters wait for a replay.

use std::ops::Range;

use logferry_home::{Bookmark, Home, HomeError, Job, Logstore, Name, SpecVersion};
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

/// The logstores in which `job` has ever set records aside, the latest first.
pub fn logstores_of(job: &Job) -> Vec<Name> {
    let mut names = Vec::new();
    for version in (0..=job.version().0).rev() {
        names.extend(logstore_at(job, SpecVersion(version)).filter(|it| !names.contains(it)));
    }
    names
}

fn logstore_at(job: &Job, version: SpecVersion) -> Option<Name> {
    EtlSpec::at(job, version).ok()?.dead_letter().cloned()
}

/// The letters of `job` that are neither replayed nor expired, if it sets any aside.
pub fn count_waiting(home: &Home, job: &Job) -> Result<Option<u64>, HomeError> {
    logstore_at(job, job.version()).map(|name| count_waiting_in(home, job, &name)).transpose()
}

/// A logstore that `job` no longer uses for its letters, and how many still wait in it.
pub(crate) fn left_behind(home: &Home, job: &Job) -> Result<Option<(Name, u64)>, HomeError> {
    let (present, catalog) = (logstore_at(job, job.version()), home.catalog());
    for name in logstores_of(job).into_iter().filter(|name| Some(name) != present.as_ref()) {
        // Another job that reads the logstore has taken its letters over.
        let id = catalog.logstore(&name)?.id;
        let is_read = catalog.jobs.values().any(|other| other.source == Some(id));
        if !is_read && let waiting @ 1.. = count_waiting_in(home, job, &name)? {
            return Ok(Some((name, waiting)));
        }
    }
    Ok(None)
}

fn count_waiting_in(home: &Home, job: &Job, name: &Name) -> Result<u64, HomeError> {
    count(home, job, name, |logstore, shard| {
        Ok(replayed_to(home, job, logstore, shard)?..home.shard(logstore, shard)?.tail()?.end)
    })
}

/// The unexpired letters of earlier jobs that had the name of `job`.
pub fn count_earlier(home: &Home, job: &Job) -> Result<u64, HomeError> {
    let Some(name) = logstore_at(job, job.version()) else { return Ok(0) };
    count(home, job, &name, |logstore, shard| {
        Ok(logstore.shard(shard)?.floor..home.output_start(job, logstore, shard)?)
    })
}

fn count(
    home: &Home,
    job: &Job,
    logstore: &Name,
    range_in: impl Fn(&Logstore, ShardId) -> Result<Range<Bookmark>, HomeError>,
) -> Result<u64, HomeError> {
    let (catalog, name, mut letters) = (home.catalog(), job.name.to_string(), 0);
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
    Ok(letters)
}
