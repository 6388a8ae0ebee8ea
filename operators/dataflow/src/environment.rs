//! What the operators of a job are given when they are built. None of it changes afterwards.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use logferry_home::{Bookmark, Catalog, Home, Id, Job, Logstore, Name, ShardInfo, TaskError};
use logferry_record::ShardId;
use logferry_runtime::{Executor, MemoryPermits, Retry};

use crate::metrics::Metrics;
use crate::read::ShardWatcher;

/// What all jobs in a process use.
pub struct Process {
    /// The home, which also has the clock.
    pub home: Home,
    /// Runs blocking calls, uploads and timers.
    pub executor: Arc<dyn Executor>,
    /// Polls idle shards.
    pub watcher: Arc<ShardWatcher>,
    /// Which process of its cluster this is.
    pub index: usize,
    /// Its number of workers.
    pub workers: usize,
    /// Its memory budget.
    pub memory_bytes: usize,
    /// Held by the job that is compacting, since they all share one allowance of memory.
    pub compaction_turn: Arc<Mutex<()>>,
    /// If it drains, how long it retries a failing bucket or home before it gives up.
    pub drain: Option<Duration>,
    /// What its jobs have done.
    pub metrics: Metrics,
}

impl Process {
    pub(crate) fn instant(&self) -> Instant {
        self.home.clock().instant()
    }

    /// Whether this is a drain, and should stop retrying.
    pub(crate) fn gives_up(&self, retry: &Retry<TaskError>) -> bool {
        self.drain.is_some_and(|limit| is_exhausted(retry, limit, self.instant()))
    }
}

/// Whether retrying is pointless, or has gone on for `limit`.
pub(crate) fn is_exhausted(retry: &Retry<TaskError>, limit: Duration, now: Instant) -> bool {
    retry.error().is_some_and(|error| error.kind.is_permanent()) || retry.has_failed_for(limit, now)
}

/// An ETL job's run over its dead letters, in place of its source.
#[derive(Clone, Debug)]
pub struct Replay {
    /// The dead-letter logstore.
    pub logstore: Id,
    /// Where the letters begin and end in each shard. Those that fail again are appended later.
    pub ranges: BTreeMap<ShardId, Range<Bookmark>>,
    /// Whether they are the letters of earlier jobs with the same name.
    pub is_earlier: bool,
}

/// One job on one worker.
#[derive(Clone)]
pub struct JobEnv {
    /// The process.
    pub process: Arc<Process>,
    /// The job's id.
    pub id: Id,
    /// The job's name.
    pub name: Name,
    /// What it replays, if it does not read its source.
    pub replay: Option<Arc<Replay>>,
    /// The worker's memory.
    pub permits: MemoryPermits,
    /// The worker's index in the cluster.
    pub worker: usize,
    /// The number of workers in the cluster.
    pub peers: usize,
}

impl JobEnv {
    /// The job in `catalog`, unless it has been deleted.
    pub fn job<'a>(&self, catalog: &'a Catalog) -> Option<&'a Arc<Job>> {
        catalog.jobs.get(&self.name).filter(|job| job.id == self.id)
    }

    /// The logstore that the job reads in this run.
    pub fn source<'a>(&self, catalog: &'a Catalog) -> Option<&'a Arc<Logstore>> {
        let id = self.replay.as_ref().map(|replay| replay.logstore).or(self.job(catalog)?.source);
        catalog.logstore_by_id(id?).ok()
    }

    pub(crate) fn home(&self) -> &Home {
        &self.process.home
    }

    /// Where the journal and staged output for `shard` are kept.
    pub(crate) fn folder(&self, job: &Job, shard: ShardId) -> String {
        match &self.replay {
            None => job.shard_folder(shard),
            Some(replay) if replay.is_earlier => {
                job.replay_folder(replay.logstore, shard) + "-earlier"
            }
            Some(replay) => job.replay_folder(replay.logstore, shard),
        }
    }

    /// Whether this worker cuts and commits `shard`. A capability cannot be made from nothing, so a
    /// child stays on its first parent's worker and inherits one.
    pub(crate) fn owns<'a>(&self, source: &'a Logstore, mut shard: &'a ShardInfo) -> bool {
        while let Some(parent) = shard.parents.first() {
            shard = &source.shards[parent.0 as usize];
        }
        self.worker_for(u64::from(shard.id.0)) == self.worker
    }

    /// The worker for the job's `n`th shard or task. Jobs start at different workers.
    pub(crate) fn worker_for(&self, n: u64) -> usize {
        ((self.id.number() + n) % self.peers as u64) as usize
    }
}
