//! Waiting for the jobs upstream of a shipping job. An event can still be in a file or in another
//! logstore long after its event time, so a barrier passes along the chain of jobs. The first jobs
//! must finish what had arrived by the barrier's time. Each later job must then finish what its
//! source held when the barrier reached it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use logferry_home::{Catalog, Home, HomeError, Id, Job, Name};
use logferry_record::{Cursor, ShardId, Timestamp};

#[derive(Default)]
pub(super) struct Barrier {
    /// Whatever had entered the chain by this time has come out of it.
    passed: Timestamp,
    /// The same time for the barrier that is under way.
    wanted: Timestamp,
    /// The jobs that the barrier has yet to pass, upstream first.
    remaining: VecDeque<Arc<Job>>,
    /// Where the shards of the first one's source ended when the barrier reached it.
    ends: Option<BTreeMap<ShardId, Cursor>>,
}

impl Barrier {
    /// Moves the barrier on, or starts one if none has covered `wanted`. Returns the time up to
    /// which everything upstream of `job`, and then `job` itself, has caught up.
    pub fn advance(
        &mut self,
        home: &Home,
        is_followed: &dyn Fn(&Job) -> bool,
        job: &Arc<Job>,
        wanted: Timestamp,
    ) -> Result<Timestamp, HomeError> {
        let catalog = home.refresh()?;
        if self.remaining.is_empty() && self.passed < wanted {
            let mut chain = Vec::new();
            add_with_upstream(&catalog, job, &mut Vec::new(), &mut chain);
            (self.wanted, self.remaining) = (wanted, chain.into());
        }
        while let Some(next) = self.remaining.front().cloned() {
            let latest = catalog.jobs.get(&next.name).filter(|latest| latest.id == next.id);
            if let Some(latest) = latest
                && !self.has_caught_up(home, is_followed, &catalog, latest)?
            {
                return Ok(self.passed);
            }
            self.remaining.pop_front();
            self.ends = None;
        }
        self.passed = self.wanted;
        Ok(self.passed)
    }

    /// The job at which the barrier stands, and the time that it must catch up with.
    pub fn blocked_at(&self) -> Option<(&Name, Timestamp)> {
        self.remaining.front().map(|job| (&job.name, self.wanted))
    }

    fn has_caught_up(
        &mut self,
        home: &Home,
        is_followed: &dyn Fn(&Job) -> bool,
        catalog: &Catalog,
        job: &Job,
    ) -> Result<bool, HomeError> {
        let Some(source) = job.source else {
            let caught_up = logferry_sources::status(home, job)?.caught_up;
            // A finished drain counts as caught up only until the job runs again, which is
            // imminent.
            let is_outdated = caught_up == Some(Timestamp::MAX) && !job.stopped && is_followed(job);
            return Ok(caught_up >= Some(self.wanted) && !is_outdated);
        };
        let is_first = !catalog.jobs.values().any(|other| other.outputs.contains(&source));
        let source = catalog.logstore_by_id(source)?;
        // The first call records where each shard ends. Later calls look only at those still
        // behind.
        let mut behind = BTreeMap::new();
        for shard in source.shards.iter().map(|shard| shard.id) {
            let Some(end) =
                self.ends.as_ref().map_or(Some(None), |ends| ends.get(&shard).copied().map(Some))
            else {
                continue;
            };
            let backlog = home.backlog(job, source, shard)?;
            let end = end.unwrap_or(backlog.end.cursor);
            // Writers that never pause would otherwise keep a drain from ever marking.
            let is_later = is_first && backlog.oldest >= Some(self.wanted);
            behind.extend((backlog.done_to.cursor < end && !is_later).then_some((shard, end)));
        }
        Ok(self.ends.insert(behind).is_empty())
    }
}

/// Adds `job` after every job that feeds it.
fn add_with_upstream(
    catalog: &Catalog,
    job: &Arc<Job>,
    seen: &mut Vec<Id>,
    chain: &mut Vec<Arc<Job>>,
) {
    if seen.contains(&job.id) {
        return;
    }
    seen.push(job.id);
    let feeds =
        |other: &&Arc<Job>| job.source.is_some_and(|source| other.outputs.contains(&source));
    for upstream in catalog.jobs.values().filter(feeds) {
        add_with_upstream(catalog, upstream, seen, chain);
    }
    chain.push(job.clone());
}
