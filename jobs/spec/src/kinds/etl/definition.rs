//! The stored definition of an ETL job.

use std::collections::BTreeMap;
use std::time::Duration;

use logferry_home::{Job, Name, SpecVersion, StartAt};
use logferry_invoke::{FunctionSpec, Stage, Tenant};
use logferry_query::FilterSpec;
use logferry_record::Timestamp;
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
    /// Which records it takes.
    #[serde(default, skip_serializing_if = "FilterSpec::is_unset")]
    pub filter: FilterSpec,
    /// Where it starts reading.
    pub start_at: StartAt,
    /// It takes only records received before this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end_at: Option<Timestamp>,
    /// Where returned records go.
    pub target: Option<Name>,
    /// The field whose hash picks their shard there.
    pub key_field: Option<String>,
    /// What it calls.
    pub function: FunctionSpec,
    /// The `[[function]]` that a stage follows, by its index, if the job came through the API.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub function_names: BTreeMap<usize, String>,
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
    /// Whose limits this `version` of `job` runs under, unless it is known to be the operator's.
    pub fn tenant(&self, job: &Job, version: SpecVersion) -> Option<Tenant> {
        // Only the latest version's origin is stored, but the API cannot name files or variables.
        let uses_host = |it: &Stage| matches!(it, Stage::InProcess(step) if step.uses_host());
        let is_from_file =
            job.file.is_some() && !job.edited_through_api && version == job.version();
        let is_trusted = is_from_file || self.function.stages.iter().any(uses_host);
        (!is_trusted).then(|| tenant_of(&self.logstore))
    }

    /// The dead-letter logstore, if it has one.
    pub fn dead_letter(&self) -> Option<&Name> {
        match &self.on_failure {
            OnFailure::Hold => None,
            OnFailure::DeadLetter { logstore, .. } => Some(logstore),
        }
    }
}

/// The tenant of a job from the API that reads `logstore`.
pub(super) fn tenant_of(logstore: &Name) -> Tenant {
    Tenant { project: logstore.project().to_owned(), logstore: logstore.name().to_owned() }
}
