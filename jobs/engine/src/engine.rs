//! One process's share of running a set of jobs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use logferry_cluster::{ClusterError, Topology};
use logferry_dataflow::{Metrics, Process, ShardWatcher};
use logferry_home::{Home, HomeError, Job};
use logferry_runtime::{Executor, SystemExecutor};
use logferry_spec::Spec;

use crate::housekeeping::Housekeeping;
use crate::jobs::{Jobs, Selection};
use crate::runner::Runner;
use crate::summary::{JobSummary, Summary};

/// How often a worker with nothing to do looks whether the catalog has changed.
const IDLE_WAKE: Duration = Duration::from_millis(250);

/// What to run, and with what.
pub struct Launch {
    /// The home.
    pub home: Home,
    /// The jobs.
    pub jobs: Jobs,
    /// This process's workers and its peers.
    pub topology: Topology,
    /// This process's memory budget.
    pub memory_bytes: usize,
    /// To drain: how long to retry a failing bucket or home.
    pub drain: Option<Duration>,
}

/// A process that runs jobs.
pub struct Engine {
    process: Arc<Process>,
    selection: Arc<Selection>,
    topology: Topology,
    housekeeping: Arc<Housekeeping>,
    began: Instant,
}

impl Engine {
    /// An engine that has yet to be run.
    pub fn new(launch: Launch) -> Result<Self, HomeError> {
        let Launch { home, jobs, topology, memory_bytes, drain } = launch;
        let (selection, began) = (Selection::new(&home, jobs)?, home.clock().instant());
        logferry_bucket::limit_upload_memory(memory_bytes / 4);
        let executor: Arc<dyn Executor> = Arc::new(SystemExecutor);
        let process = Arc::new(Process {
            watcher: ShardWatcher::new(&home, executor.clone()),
            home,
            executor,
            index: topology.process,
            workers: topology.workers,
            memory_bytes,
            compaction_turn: Arc::default(),
            drain,
            metrics: Metrics::default(),
        });
        let housekeeping = Housekeeping::new(&process, &selection).into();
        Ok(Self { process, selection, topology, housekeeping, began })
    }

    /// Runs until the jobs have drained or been deleted. `on_fatal` is called if a peer is lost.
    pub fn run(&self, on_fatal: impl Fn(&str) + Send + Sync + 'static) -> Result<(), ClusterError> {
        self.housekeeping.start();
        let (process, selection) = (self.process.clone(), self.selection.clone());
        logferry_cluster::execute(&self.topology, on_fatal, move |worker| {
            let mut runner = Runner::new(worker, process.clone(), selection.clone());
            while runner.update(worker) {
                worker.step_or_park(Some(IDLE_WAKE));
            }
        })?;
        self.housekeeping.expire(true);
        Ok(())
    }

    /// Runs `jobs` from now on, in place of those that were listed. Call it in the first process,
    /// which tells the others. It does nothing to an engine that runs all jobs.
    pub fn replace_jobs(&self, jobs: Vec<Arc<Job>>) {
        self.selection.replace(jobs);
    }

    /// Stops running functions, and tells `status` that this process has gone. The process is to
    /// exit after this.
    pub fn leave(&self) {
        logferry_invoke::stop_children();
        self.housekeeping.withdraw();
    }

    /// What the jobs have done since the start.
    pub fn summary(&self) -> Summary {
        let Process { home, metrics, .. } = &*self.process;
        let summarise = |job: &Arc<Job>| {
            let spec = Spec::of(job).ok()?;
            Some(metrics.with(job.id, |metrics| JobSummary::new(job, &spec, metrics)))
        };
        Summary {
            seconds: home.clock().elapsed(self.began).as_secs_f64(),
            jobs: self.selection.jobs(&home.catalog()).iter().filter_map(summarise).collect(),
        }
    }
}
