//! An ingest job: a source's records go into a logstore.

use std::sync::Arc;

use logferry_dataflow::{Ingest, JobProgress, JobScope, JobStream, Placement, Process};
use logferry_home::Job;
use logferry_sources::{Driver, FileSource, IngestRun, IngestSettings, IngestSpec, Share, kafka};
use logferry_spec::{Spec, kafka_options};

use super::{Inputs, JobKind};

pub(super) struct IngestKind;

impl JobKind for IngestKind {
    fn build<'scope>(
        &self,
        scope: JobScope<'scope>,
        Inputs { env, control, .. }: Inputs<'_, 'scope>,
    ) -> JobStream<'scope, JobProgress> {
        let spec = env.job(&env.process.home.catalog()).and_then(|job| spec_of(job).ok());
        let placement = match spec {
            Some(IngestSpec { kafka: Some(_), .. }) => Placement::Spread,
            other => Placement::Process(other.map_or(0, |spec| spec.process)),
        };
        scope.ingest(env, placement, control, open)
    }
}

fn spec_of(job: &Job) -> Result<IngestSpec, String> {
    let spec = Spec::of(job).map_err(|error| error.to_string())?;
    spec.downcast().cloned().ok_or_else(|| format!("job {} is not an ingest job", job.name))
}

fn open(process: &Process, job: &Arc<Job>, share: Share) -> Result<Box<dyn IngestRun>, String> {
    let (home, spec) = (&process.home, spec_of(job)?);
    let settings = IngestSettings {
        drain: process.drain,
        threads: process.workers,
        memory_bytes: process.memory_bytes / 4,
    };
    if spec.kafka.is_some() {
        let options = kafka_options(&spec).map_err(|error| error.to_string())?;
        return kafka::open(home, job, &spec, options, settings, share);
    }
    let key_field = spec.options.key_field.clone();
    let source = FileSource::new(home, spec, settings).map_err(|error| error.to_string())?;
    Ok(Box::new(Driver::new(home, job.clone(), source, key_field, settings)))
}
