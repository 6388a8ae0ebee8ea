//! When a running job cleans up after replaces: its own, a command's, or a killed process's.
//!
//! It looks for leftovers in a partition soon after each replace there, which is when a slower
//! process is likely to repeat an upload. It lists the whole table at its start, at the end of a
//! drain, and every hour.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use logferry_home::{Id, SpecVersion};
use logferry_sequence::Position;

use super::{SHORT_PATIENCE, partition_of};
use crate::error::TableError;
use crate::ledger::{Entry, ObjectLedger};

/// How often the ledger is read while nothing is shipped.
const POLL: Duration = Duration::from_secs(60);
/// How long a running job lets another process's plan stand, beside the time for its uploads.
const PATIENCE: Duration = Duration::from_secs(60);
const PARTITION_LISTINGS: [Duration; 2] = [Duration::from_secs(60), Duration::from_secs(600)];
const TABLE_LISTING: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(crate) struct Cleaner {
    /// How far the ledger's replaces are in `partitions`, once the job has recovered.
    read_to: Option<Position>,
    /// Another process's plan, and when it was first seen.
    rival: Option<(Id, Instant)>,
    /// When to list the keys with each prefix.
    partitions: BTreeMap<Instant, BTreeSet<(SpecVersion, String)>>,
    /// When the whole table was last listed, and whether the job had ended by then.
    listed: Option<(Instant, bool)>,
    /// Why an object cannot be deleted, and since when. Listing at every retry would cost too much.
    blocked: Option<(Instant, TableError)>,
}

impl Cleaner {
    /// Does what is due, and returns how soon it should be called again.
    pub fn run(
        &mut self,
        ledger: &mut ObjectLedger,
        has_ended: bool,
    ) -> Result<Duration, TableError> {
        if self.read_to.is_none() {
            ledger.recover()?;
            self.read_to = Some(ledger.amendments.next());
        }
        ledger.settle()?;
        let now = ledger.ship_job.home.clock().instant();
        let is_waiting = self.end_stale_plan(ledger, has_ended, now)?;
        self.schedule(ledger, now)?;
        if is_waiting && has_ended {
            return Ok(Duration::ZERO);
        }
        if let Some((_, error)) = self.blocked.as_ref().filter(|(since, _)| now < *since + POLL) {
            return Err(error.clone());
        }
        self.remove_leftovers(ledger, has_ended, now).inspect_err(|error| {
            self.blocked = matches!(error, TableError::Blocked(_)).then(|| (now, error.clone()));
        })?;
        let next = self.partitions.keys().next().map(|&due| due - now);
        Ok(next.unwrap_or(POLL).min(if is_waiting { SHORT_PATIENCE } else { POLL }))
    }

    fn remove_leftovers(
        &mut self,
        ledger: &mut ObjectLedger,
        has_ended: bool,
        now: Instant,
    ) -> Result<(), TableError> {
        let is_recent = |(at, had_ended)| now < at + TABLE_LISTING && had_ended == has_ended;
        if !self.listed.is_some_and(is_recent) {
            for (version, root) in ledger.places_with_plans()? {
                clean(ledger, version, &root)?;
            }
            self.listed = Some((now, has_ended));
        }
        while let Some(mut due) = self.partitions.first_entry().filter(|it| *it.key() <= now) {
            while let Some((version, prefix)) = due.get().first() {
                clean(ledger, *version, prefix)?;
                due.get_mut().pop_first();
            }
            due.remove();
        }
        Ok(())
    }

    /// True if another process's plan is still open.
    fn end_stale_plan(
        &mut self,
        ledger: &mut ObjectLedger,
        has_ended: bool,
        now: Instant,
    ) -> Result<bool, TableError> {
        let Some(plan) = &ledger.amendments.status().plan else { return Ok(false) };
        self.rival.take_if(|(attempt, _)| *attempt != plan.attempt);
        let (attempt, since) = *self.rival.get_or_insert((plan.attempt, now));
        let allowance = plan.allowance(if has_ended { SHORT_PATIENCE } else { PATIENCE });
        if ledger.own_attempt != Some(attempt) && now < since + allowance {
            return Ok(true);
        }
        ledger.abandon(attempt).map(|()| false)
    }

    fn schedule(&mut self, ledger: &ObjectLedger, now: Instant) -> Result<(), TableError> {
        let (job, end) = (ledger.ship_job.job().id, ledger.amendments.next());
        let mut prefixes = BTreeSet::new();
        ledger.amendments.visit(self.read_to.unwrap_or(end)..end, |_, entry| {
            let keys = match entry {
                Entry::Abandon(plan) => plan.outputs,
                Entry::Replace(replace) => {
                    let first =
                        replace.groups.into_iter().filter_map(|it| it.old.into_iter().next());
                    first.map(|old| (old.version, old.key)).collect()
                }
                _ => Vec::new(),
            };
            for (version, key) in keys {
                prefixes.extend(partition_of(job, &key).map(|it| (version, format!("{it}_"))));
            }
            Ok::<_, TableError>(())
        })?;
        self.read_to = Some(end);
        for delay in PARTITION_LISTINGS.into_iter().filter(|_| !prefixes.is_empty()) {
            self.partitions.entry(now + delay).or_default().extend(prefixes.clone());
        }
        Ok(())
    }
}

fn clean(ledger: &mut ObjectLedger, version: SpecVersion, prefix: &str) -> Result<(), TableError> {
    let (job, result) = (ledger.ship_job.job(), ledger.remove_leftovers_under(version, prefix));
    let bucket = |version| ledger.ship_job.spec(version).map(|spec| spec.bucket.url.clone());
    match result {
        Ok(removed) => {
            for url in removed {
                tracing::info!(job = %job.name, "deleted {url}, which is not in the table");
            }
        }
        // An earlier bucket may be gone for good. It is tried again with the next hour's listing.
        Err(TableError::Failed(error)) if bucket(version)? != bucket(job.version())? => {
            tracing::warn!(job = %job.name, "cannot look for replaced objects: {error}");
        }
        Err(error) => return Err(error),
    }
    Ok(())
}
