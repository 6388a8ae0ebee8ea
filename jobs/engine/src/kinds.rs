//! The kinds of job. Each has a module with its dataflow and the settings that it gives the
//! operators, and a line in [`named`].

mod etl;
mod ingest;
mod ship;

use std::sync::Arc;

use logferry_dataflow::{Control, JobConfig, JobEnv, JobProgress, JobScope, JobStream};
use logferry_home::{HomeError, Job, Logstore};

use crate::jobs::Selection;

/// The kind with this name in a job file.
pub(crate) fn named(name: &str) -> &'static dyn JobKind {
    match name {
        "ingest" => &ingest::IngestKind,
        "etl" => &etl::EtlKind,
        "ship" => &ship::ShipKind,
        other => unreachable!("a definition of kind {other} was read, so it has a dataflow"),
    }
}

/// What a job's dataflow is built from.
pub(crate) struct Inputs<'a, 'scope> {
    pub env: &'a JobEnv,
    pub selection: &'a Arc<Selection>,
    /// The job's settings at the start, if it still exists and reads a logstore.
    pub config: Option<Arc<JobConfig>>,
    /// Later changes.
    pub control: JobStream<'scope, Control>,
}

pub(crate) trait JobKind {
    /// Builds the job's dataflow. Its shape may not depend on the job's definition, which workers
    /// can see in different versions.
    fn build<'scope>(
        &self,
        scope: JobScope<'scope>,
        inputs: Inputs<'_, 'scope>,
    ) -> JobStream<'scope, JobProgress>;

    /// Whether `job` needs no dataflow while it has finished all that its source holds.
    fn can_suspend(&self, _job: &Job) -> bool {
        false
    }

    /// The settings for reading `source`, if this kind reads a logstore.
    fn configure(
        &self,
        _: &JobEnv,
        job: &Arc<Job>,
        _source: &Arc<Logstore>,
    ) -> Result<JobConfig, HomeError> {
        Err(HomeError::Refused(format!("job {} reads no logstore", job.name)))
    }
}
