//! The stored definition of an ETL job.

use std::time::Duration;

use logferry_home::{Name, StartAt};
use logferry_invoke::FunctionSpec;
use serde::{Deserialize, Serialize};

/// What happens to a window after its last retry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnFailure {
    /// The shard waits, and tries again each interval.
    #[default]
    Hold,
    /// The records that fail go to a dead-letter logstore.
    DeadLetter {
        /// Where they go.
        logstore: Name,
        /// With more than this many in one task, the shard holds.
        max: usize,
    },
}

/// An ETL job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EtlSpec {
    /// What it reads.
    pub logstore: Name,
    /// Where it starts reading.
    pub start_at: StartAt,
    /// Where returned records go.
    pub target: Option<Name>,
    /// The field whose hash picks their shard there.
    pub key_field: Option<String>,
    /// What it calls.
    pub function: FunctionSpec,
    /// The most raw bytes in a call, unless one batch is larger.
    pub size: u64,
    /// How long a window stays open after its first batch was received.
    pub interval: Duration,
    /// How long a call may take.
    pub timeout: Duration,
    /// How many times a failed call is retried.
    pub max_retries: u32,
    /// What happens after the last retry.
    pub on_failure: OnFailure,
    /// How many of one shard's windows may be in the function at once.
    pub concurrency: Option<usize>,
    /// A logstore that gets a record for each task and each failed attempt.
    pub log_logstore: Option<Name>,
}

impl EtlSpec {
    /// The dead-letter logstore, if it has one.
    pub fn dead_letter(&self) -> Option<&Name> {
        match &self.on_failure {
            OnFailure::Hold => None,
            OnFailure::DeadLetter { logstore, .. } => Some(logstore),
        }
    }
}
