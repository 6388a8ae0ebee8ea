//! What the logstores still hold of the records that a rewrite is about. A rewrite never changes a
//! logstore, so a record stays there until it expires, and is shipped if the job has yet to reach it.

use std::collections::BTreeSet;
use std::time::Duration;

use logferry_home::{Bookmark, Catalog, Home, HomeError, Id, Logstore, Name};
use logferry_objects::RowChange;
use logferry_query::{Filter, Query};
use logferry_record::{Cursor, ShardId, Timestamp};
use logferry_spec::{EtlSpec, ShipSpec, Spec};
use serde::Serialize;

use super::request::RewriteRequest;
use crate::error::TableError;
use crate::ship_job::ShipJob;

/// A count that only informs is given up after this long, so that a large logstore does not hold up
/// the command.
const COUNTING_TIME_MAX: Duration = Duration::from_secs(20);

/// One logstore on the way of a job's records.
#[derive(Serialize)]
pub struct LogstoreCopy {
    /// Its name.
    pub logstore: Name,
    /// Whether it takes an ETL job's dead letters.
    pub dead_letters: bool,
    /// Its records that match the query.
    pub matches: u64,
    /// False if it is too large to count here, or could not be read. There may then be more.
    pub counted_all: bool,
    /// Those of them that the job had not shipped, if it reads this logstore.
    pub not_shipped: u64,
    /// How long it keeps records. `None` is for ever.
    pub ttl_seconds: Option<u64>,
    /// When the last match can expire.
    pub until: Option<String>,
}

/// Where a job stands in each shard.
pub(super) struct Unshipped(Vec<ShardState>);

struct ShardState {
    shard: ShardId,
    done_to: Bookmark,
    /// Windows before this may have objects in the bucket.
    cut_to: Bookmark,
    end: Cursor,
}

pub(super) struct UnshippedMatches {
    pub in_unfinished_windows: u64,
    pub not_yet_cut: u64,
}

impl Unshipped {
    /// Waits for the windows that are unfinished now, for as long as `request` allows.
    pub fn after_waiting(
        ship_job: &ShipJob,
        request: &RewriteRequest<'_>,
    ) -> Result<Self, TableError> {
        let (home, job, source) = (&ship_job.home, ship_job.job(), ship_job.source()?);
        let mut shards = Vec::new();
        if matches!(request.change, RowChange::Columns) {
            return Ok(Self(shards));
        }
        for shard in source.shards.iter().map(|shard| shard.id) {
            let backlog = home.backlog(&job, &source, shard)?;
            let cut_to = backlog.progress.open.back().map_or(backlog.done_to, |task| task.cut.end);
            shards.push(ShardState {
                shard,
                done_to: backlog.done_to,
                cut_to,
                end: backlog.end.cursor,
            });
        }
        for state in &mut shards {
            while state.done_to.cursor < state.cut_to.cursor && (request.wait)() {
                state.done_to = home.backlog(&job, &source, state.shard)?.done_to;
            }
        }
        Ok(Self(shards))
    }

    pub fn count_matches(
        &self,
        ship_job: &ShipJob,
        query: &Query,
    ) -> Result<UnshippedMatches, TableError> {
        let (home, source, filter) = (&ship_job.home, ship_job.source()?, Filter::new(query));
        let (mut unfinished, mut later) = (Count::default(), Count::default());
        let deadline = home.now() + COUNTING_TIME_MAX;
        for &ShardState { shard, done_to, cut_to, end } in &self.0 {
            unfinished.add(
                home,
                (&source, shard),
                (done_to, cut_to.cursor),
                &filter,
                Timestamp::MAX,
            )?;
            // What cannot be read here cannot be shipped either.
            later.add(home, (&source, shard), (done_to.max(cut_to), end), &filter, deadline).ok();
        }
        Ok(UnshippedMatches {
            in_unfinished_windows: unfinished.matches,
            not_yet_cut: later.matches,
        })
    }
}

#[derive(Default)]
struct Count {
    matches: u64,
    /// When the last match was received.
    latest: Option<Timestamp>,
    is_cut_short: bool,
}

impl Count {
    fn add(
        &mut self,
        home: &Home,
        (logstore, shard): (&Logstore, ShardId),
        (from, end): (Bookmark, Cursor),
        filter: &Filter,
        deadline: Timestamp,
    ) -> Result<(), HomeError> {
        let from = from.max(logstore.shard(shard)?.floor);
        for read in home.shard(logstore, shard)?.batches(from, end) {
            if home.now() > deadline {
                self.is_cut_short = true;
                break;
            }
            let (header, batch) = read?;
            let batch = batch.decode_columns(&|key, alphabet| filter.needs_column(key, alphabet));
            let batch = batch.map_err(|error| HomeError::Damaged(error.to_string()))?;
            let matches: u64 = filter.rows(&batch).into_iter().map(u64::from).sum();
            if matches > 0 {
                self.matches += matches;
                self.latest =
                    self.latest.max(Some(logstore.clock_of(shard).corrected(header.time)));
            }
        }
        Ok(())
    }
}

/// The job's logstore and those that ETL jobs connect with it, and the other jobs that ship them.
pub(super) fn copies(
    ship_job: &ShipJob,
    query: &Query,
    unshipped: &UnshippedMatches,
) -> Result<(Vec<LogstoreCopy>, Vec<Name>), TableError> {
    let (home, own, filter) = (&ship_job.home, ship_job.source()?.id, Filter::new(query));
    let (catalog, deadline) = (home.catalog(), home.now() + COUNTING_TIME_MAX);
    let (connected, mut dead_letters, mut other_jobs) =
        (connected(&catalog, own), BTreeSet::new(), Vec::new());
    for job in
        catalog.jobs.values().filter(|job| job.source.is_some_and(|id| connected.contains(&id)))
    {
        let spec = Spec::of(job)?;
        dead_letters.extend(spec.downcast::<EtlSpec>().and_then(EtlSpec::dead_letter).cloned());
        if spec.downcast::<ShipSpec>().is_some() && job.id != ship_job.job().id {
            other_jobs.push(job.name.clone());
        }
    }
    let logstores = connected.iter().filter_map(|&id| catalog.logstore_by_id(id).ok());
    let copies = logstores.map(|logstore| {
        let mut count = Count::default();
        for shard in &logstore.shards {
            let end =
                home.shard(logstore, shard.id).and_then(|it| it.tail()).map(|tail| tail.end.cursor);
            let counted = end.and_then(|end| {
                count.add(home, (logstore, shard.id), (shard.floor, end), &filter, deadline)
            });
            count.is_cut_short |= counted.is_err();
        }
        let latest = if count.is_cut_short { Some(home.now()) } else { count.latest };
        let not_shipped = unshipped.in_unfinished_windows + unshipped.not_yet_cut;
        LogstoreCopy {
            logstore: logstore.name.clone(),
            dead_letters: dead_letters.contains(&logstore.name),
            matches: count.matches,
            counted_all: !count.is_cut_short,
            not_shipped: if logstore.id == own { not_shipped } else { 0 },
            ttl_seconds: logstore.ttl.map(|ttl| ttl.as_secs()),
            until: latest.zip(logstore.ttl).map(|(latest, ttl)| (latest + ttl).to_string()),
        }
    });
    Ok((copies.collect(), other_jobs))
}

/// `first`, and every logstore that records can come from or go to, nearest first.
fn connected(catalog: &Catalog, first: Id) -> Vec<Id> {
    let (mut found, mut next) = (vec![first], 0);
    while let Some(&id) = found.get(next) {
        for job in catalog.jobs.values() {
            let ends = Vec::from_iter(job.source.iter().chain(&job.outputs).copied());
            for end in ends.iter().filter(|_| ends.contains(&id)) {
                found.extend((!found.contains(end)).then_some(*end));
            }
        }
        next += 1;
    }
    found
}
