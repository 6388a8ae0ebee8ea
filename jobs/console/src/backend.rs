//! The work that needs a dataflow or a bucket. The command line supplies it, so that the console
//! does not depend on timely.

use std::sync::Arc;
use std::time::Duration;

use logferry_home::{HomeError, Job, Name};
use serde::Deserialize;
use serde_json::Value;

/// Computes statistics, and runs replays and audits, for the console. Its calls may block.
pub trait Backend: Send + Sync {
    /// The job's statistics over its latest `minutes`, as `logferry stats --json` prints them.
    /// `lag` is the age of its oldest unfinished record.
    fn statistics(&self, job: &Arc<Job>, minutes: u32, lag: Duration) -> Result<Value, HomeError>;

    /// The size of a shipping job's table by its ledger, and up to `limit` of its latest objects.
    fn contents(&self, job: &Job, limit: usize) -> Result<Value, HomeError>;

    /// Checks that the job's dead letters can be replayed. The work gives the job's entry in what
    /// `logferry replay --json` prints.
    fn prepare_replay(&self, job: Arc<Job>) -> Result<Work, HomeError>;

    /// The work gives what `logferry verify --json` prints.
    fn prepare_verify(&self, job: Name, mode: VerifyMode) -> Work;
}

/// Runs to its end, and gives its result or the reason why it could not run.
pub type Work = Box<dyn FnOnce() -> Result<Value, String> + Send>;

/// What an audit of a bucket does about faults.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VerifyMode {
    /// Nothing.
    Check,
    /// As `verify --repair`.
    Repair,
    /// As `verify --adopt`.
    Adopt,
}
