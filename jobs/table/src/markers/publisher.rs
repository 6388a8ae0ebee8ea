//! One round of marking: learn of new objects from the journals, and write the markers that are
//! due.

use std::collections::BTreeSet;
use std::time::Duration;

use logferry_home::{Home, HomeError, Job, Ledger, TaskError};
use logferry_objects::{Published, Watermark};
use logferry_partition::PartitionTime;
use logferry_record::Timestamp;
use logferry_spec::ShipSpec;

use super::barrier::Barrier;
use super::marker::MarkerWriter;
use super::periods::{PeriodEvent, Periods, Unmarked, list_new_objects};
use crate::compact::BackgroundCompaction;
use crate::error::TableError;
use crate::ledger::ObjectLedger;
use crate::ship_job::{ShipJob, url_of};

/// A running job says what its markers wait for once they have waited this long.
const WARN_AFTER: Duration = Duration::from_secs(900);

/// Writes one job's markers. What it keeps between calls only saves time.
pub(crate) struct Markers {
    is_drain: bool,
    /// Whether this process or its cluster keeps an ingest job running.
    is_followed: Box<dyn Fn(&Job) -> bool + Send>,
    /// When the run began.
    began: Timestamp,
    periods: Option<Ledger<Periods>>,
    barrier: Barrier,
}

impl Markers {
    /// The markers of a job in a run that `began` then.
    pub fn new(
        began: Timestamp,
        is_drain: bool,
        is_followed: Box<dyn Fn(&Job) -> bool + Send>,
    ) -> Self {
        Self { began, is_drain, is_followed, periods: None, barrier: Barrier::default() }
    }

    /// Writes the markers that are due. A period first goes through any `compaction`, unless it has
    /// been marked before.
    pub fn publish(
        &mut self,
        ledger: &mut ObjectLedger,
        watermark: Watermark,
        compaction: Option<&mut BackgroundCompaction>,
    ) -> Result<Published, TaskError> {
        let (home, name) = (&ledger.ship_job.home.clone(), &ledger.ship_job.job().name);
        let is_drain = self.is_drain;
        let catalog = home.refresh()?;
        let job = catalog.job(name)?;
        let spec = ShipSpec::at(job, job.version())?;
        let source = catalog.logstore(&spec.logstore)?;
        let periods = self.periods.get_or_insert_with(|| Periods::of(home, job));
        periods.refresh()?;
        list_new_objects(home, job, periods, &mut ledger.amendments)?;

        let now = home.now();
        let is_by_event = spec.layout.partition_time == PartitionTime::Event;
        let grace = if is_by_event { spec.grace } else { Duration::ZERO };
        // A period that the job's end cuts short is never complete.
        let due_of = |period: &Unmarked| {
            Some(period.end + grace).filter(|&due| spec.end_at.is_none_or(|end| due <= end))
        };
        let dues = |periods: &Ledger<Periods>| {
            Vec::from_iter(periods.state().unmarked.values().filter_map(due_of))
        };
        let (past, future): (Vec<_>, Vec<_>) =
            dues(periods).into_iter().partition(|&due| due + spec.delay <= now);
        let mut published = Published {
            next_time: future.into_iter().min().map(|due| due + spec.delay),
            ..Published::default()
        };
        let Some(&latest) = past.iter().max() else { return Ok(published) };

        // An idle shard's watermark advances only when an empty entry records a later time.
        for shard in source.writable() {
            home.shard(source, shard.id)?.promise(latest)?;
        }
        // A backfill's events are already past their grace period when they arrive. So that it is
        // not marked when half shipped, a new period also waits for everything that had arrived
        // when its first object was listed. A drain waits only for what had arrived at its start,
        // and a marker that exists already is updated without waiting.
        let taken_to = if is_drain { self.began } else { Timestamp::MAX };
        let barrier_time = |period: &Unmarked| {
            let due = due_of(period).filter(|&due| due <= latest && is_by_event)?;
            Some(due.max(period.opened?.min(taken_to) - spec.delay))
        };
        let frontier = latest.min(match watermark {
            Watermark::Running { epoch, time } if epoch == source.epoch() => time,
            // A time from before a reset says nothing of the shards that take writes now.
            Watermark::Running { .. } => Timestamp::from_nanos(i64::MIN),
            // The shards have stopped reading, so only the journals reflect the entries above.
            Watermark::Ended => journaled_frontier(home, job, &spec)?,
        });
        let upstream = match periods.state().unmarked.values().filter_map(barrier_time).max() {
            Some(wanted) => self.barrier.advance(home, &self.is_followed, job, wanted)?,
            // A period that is listed only from here on has had no barrier.
            None => Timestamp::from_nanos(i64::MIN),
        };
        let is_complete = |period: &Unmarked| {
            due_of(period).is_some_and(|due| due <= frontier)
                && barrier_time(period) <= Some(upstream)
        };
        // Objects that were committed while the frontier was being found belong in the markers.
        list_new_objects(home, job, periods, &mut ledger.amendments)?;
        let (mut uncompacted, mut refusal) = (BTreeSet::new(), None);
        if let Some(compaction) = compaction {
            let mut first = BTreeSet::new();
            for period in periods.state().unmarked.values() {
                if period.opened.is_some() && is_complete(period) {
                    first.insert(directory_url(&ledger.ship_job, period)?);
                }
            }
            let finished = match compaction.finish(ledger, first.clone()) {
                // Readers need their markers, even if these must list small objects.
                Err(error @ TableError::Blocked(_)) => {
                    refusal = Some(error.into());
                    first
                }
                finished => finished?,
            };
            list_new_objects(home, job, periods, &mut ledger.amendments)?;
            for (listing, period) in &periods.state().unmarked {
                if period.opened.is_some()
                    && is_complete(period)
                    && !finished.contains(&directory_url(&ledger.ship_job, period)?)
                {
                    uncompacted.insert(listing.clone());
                }
            }
            published.has_more = !uncompacted.is_empty();
        }

        let complete = periods.state().unmarked.iter();
        let complete =
            complete.filter(|(name, it)| is_complete(it) && !uncompacted.contains(*name));
        // The listings may name a version that is newer than the one this pass began with.
        let (job, mut marked) = (home.catalog().job(name)?.clone(), Vec::new());
        let amendments = &mut ledger.amendments;
        let mut writer = MarkerWriter { home, job: &job, amendments, overwrites: false };
        for (listing, period) in complete {
            match writer.try_write(period.version, &period.directory, period.end)? {
                None => marked.push(listing.clone()),
                Some(error) => refusal = refusal.or(Some(error)),
            }
        }
        published.markers = marked.len() as u64;
        // If another process has changed `periods` meanwhile, these stay due and are written again.
        let has_lost_race = !marked.is_empty() && !periods.append(PeriodEvent::Marked(marked))?;
        periods.trim(periods.next()).ok();
        refusal.map_or(Ok(()), Err)?;

        let waiting = dues(periods).into_iter().filter(|&due| due <= latest);
        published.next_watermark = waiting.filter(|&due| due > frontier).min();
        let is_blocked =
            periods.state().unmarked.values().any(|period| barrier_time(period) > Some(upstream));
        if has_lost_race || is_blocked {
            published.next_time = Some(now);
        }
        let blocked_at = self.barrier.blocked_at().filter(|(_, wanted)| {
            is_blocked && (is_drain || now.since(*wanted) > WARN_AFTER + spec.delay)
        });
        published.notice = blocked_at.map(|(job, _)| {
            format!("markers wait for job {job} to catch up; `logferry status {job}` shows its lag")
        });
        Ok(published)
    }
}

fn directory_url(ship_job: &ShipJob, period: &Unmarked) -> Result<String, TableError> {
    Ok(url_of(&*ship_job.spec(period.version)?, &format!("{}/", period.directory)))
}

/// The receive time before which everything is committed, by what is durable.
pub(crate) fn journaled_frontier(
    home: &Home,
    job: &Job,
    spec: &ShipSpec,
) -> Result<Timestamp, HomeError> {
    let source = home.refresh()?.logstore(&spec.logstore)?.clone();
    let mut frontier = Timestamp::MAX;
    for shard in &source.shards {
        let backlog = home.backlog(job, &source, shard.id)?;
        let has_successors = backlog.tail.sealed && !shard.children.is_empty();
        let next = if has_successors { Timestamp::MAX } else { backlog.tail.time };
        frontier = frontier.min(backlog.oldest.unwrap_or(next));
    }
    Ok(frontier)
}
