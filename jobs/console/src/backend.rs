//! The work that needs a dataflow. The command line supplies it, so that the console does not
//! depend on timely.

use std::sync::Arc;
use std::time::Duration;

use logferry_home::{HomeError, Job};
use serde::Serialize;
use serde_json::Value;

/// Computes statistics and runs replays for the console. Its calls may block.
pub trait Backend: Send + Sync {
    /// The job's statistics over its latest `minutes`, as `logferry stats --json` prints them.
    /// `lag` is the age of its oldest unfinished record.
    fn statistics(&self, job: &Arc<Job>, minutes: u32, lag: Duration) -> Result<Value, HomeError>;

    /// Checks that the job's dead letters can be replayed, and returns the call that does it.
    fn prepare_replay(&self, job: Arc<Job>) -> Result<Replay, HomeError>;
}

/// Runs one replay to its end.
pub type Replay = Box<dyn FnOnce() -> ReplayResult + Send>;

/// How a replay ended.
#[derive(Clone, Serialize)]
pub struct ReplayResult {
    /// The job's entry in what `logferry replay --json` prints.
    pub summary: Value,
    /// Why it could not run.
    pub error: Option<String>,
}
