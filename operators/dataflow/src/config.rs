//! A job's definition as plain settings, and the messages that bring changes to its operators.

use std::sync::Arc;
use std::time::Duration;

use logferry_bucket::EndpointId;
use logferry_home::{Home, HomeError, Job, Logstore, Name, SpecVersion};
use logferry_partition::Layout;
use logferry_record::Timestamp;

/// A message from outside the dataflow. Each worker sends its own.
#[derive(Clone)]
pub enum Control {
    /// The job or its source has changed: an edit, a stop, a split or a merge.
    Update(Arc<JobConfig>),
    /// A job that reads no logstore has changed: an edit or a stop.
    Edit(Arc<Job>),
    /// The job has been deleted.
    Delete,
    /// The job's input is complete. It is to finish what is there, and end.
    Drain,
}

/// Edits a job in the catalog so that windows can be cut, and returns what to tell the user.
pub type Prepare = fn(&Home, &Name) -> Result<Option<String>, HomeError>;

/// A job that reads a logstore, as of one revision of the catalog.
pub struct JobConfig {
    /// The job.
    pub job: Arc<Job>,
    /// The logstore that it reads.
    pub source: Arc<Logstore>,
    /// When to cut.
    pub rule: CutRule,
    /// How to run the tasks.
    pub policy: TaskPolicy,
    /// Whether a shard waits until its parents are finished, to keep each key's records in order.
    pub awaits_parents: bool,
    /// A step that is still needed before the first cut. It runs once a whole window has arrived.
    pub prepare: Option<Prepare>,
    /// A logstore that gets a record for each finished task and each failed attempt.
    pub trigger_log: Option<Name>,
    /// How many entries a journal keeps, unless it keeps all.
    pub journal_entries: Option<u64>,
    /// Whether the job's table is to be published.
    pub publishes: bool,
}

/// When to cut a window.
#[derive(Clone)]
pub struct CutRule {
    /// The most raw bytes in a window, unless one batch is larger.
    pub size: u64,
    /// How long after its first batch a window takes more.
    pub interval: Duration,
    /// Younger batches are left alone.
    pub delay: Duration,
    /// Batches received before this are skipped.
    pub start_time: Option<Timestamp>,
    /// Batches received from this on are left alone.
    pub end_time: Option<Timestamp>,
    /// A layout at whose partition boundaries windows also end.
    pub layout: Option<Layout>,
}

/// How a job wants its tasks run.
#[derive(Clone, Debug)]
pub struct TaskPolicy {
    /// The job's definition now.
    pub version: SpecVersion,
    /// The most unfinished tasks in a shard.
    pub open_max: usize,
    /// The most attempts at once in a shard.
    pub running_max: usize,
    /// What follows a failure.
    pub retry: RetryPolicy,
    /// When a failing task moves to the present version.
    pub replan: ReplanRule,
}

/// How earlier versions of a job relate to the present one.
#[derive(Clone, Debug, Default)]
pub struct ReplanRule {
    /// Failing tasks of versions before this may move even if they might have written something.
    pub allowed_before: SpecVersion,
    /// Earlier versions that give a window the same keys as the present one.
    pub same_keys: Vec<SpecVersion>,
    /// Earlier versions that name another bucket than the present one.
    pub other_bucket: Vec<SpecVersion>,
    /// For each version, the store that this process would upload to.
    pub endpoints: Vec<Option<EndpointId>>,
}

impl ReplanRule {
    pub(crate) fn endpoint(&self, version: SpecVersion) -> Option<EndpointId> {
        *self.endpoints.get(version.0 as usize)?
    }
}

/// What follows a failed attempt.
#[derive(Clone, Copy, Debug)]
pub enum RetryPolicy {
    /// Another attempt, with backoff, for as long as it takes. A drain gives up after this long.
    Until(Duration),
    /// A round of retries with backoff, then a pause. A drain gives up after one round.
    Rounds {
        /// Attempts in a round after the first.
        retries: u32,
        /// The time between rounds.
        pause: Duration,
        /// Whether a round's last attempt sets failing records aside.
        isolates: bool,
    },
}
