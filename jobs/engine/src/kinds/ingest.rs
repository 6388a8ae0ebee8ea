//! An ingest job: files go into a logstore.

use std::sync::Arc;
use std::time::Duration;

use logferry_dataflow::{
    Ingest as _, JobEvent, JobProgress, JobScope, JobStream, Outcome, Process,
};
use logferry_home::{Id, Name};
use logferry_sources::{Ingest, News};
use logferry_spec::Spec;

use super::{Inputs, JobKind};

const RESTART_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct IngestKind;

impl JobKind for IngestKind {
    fn build<'scope>(
        &self,
        scope: JobScope<'scope>,
        inputs: Inputs<'_, 'scope>,
    ) -> JobStream<'scope, JobProgress> {
        let env = inputs.env;
        let (process, id, name) = (env.process.clone(), env.id, env.name.clone());
        let index = match env.job(&process.home.catalog()).map(|job| Spec::of(job)) {
            Some(Ok(Spec::Ingest(spec))) => spec.process,
            _ => 0,
        };
        scope.ingest(env, index, move |report| run(&process, id, &name, report))
    }
}

fn run(process: &Process, id: Id, name: &Name, report: &(dyn Fn(JobEvent) + Sync)) -> Outcome {
    let latest = || process.home.catalog().jobs.get(name).filter(|job| job.id == id).cloned();
    let tell = |news| {
        report(match news {
            News::Planned { bytes, .. } => JobEvent::Planned(bytes),
            News::Read { bytes } => JobEvent::Read(bytes),
            News::Stored(counts) => JobEvent::Ingested(counts),
            News::Notice(text) => JobEvent::Notice(text),
            News::Trouble(error) => JobEvent::Error(error),
        });
    };
    while let Some(job) = latest().filter(|job| !job.stopped || process.drain.is_none()) {
        let has_changed = || latest().is_none_or(|now| !Arc::ptr_eq(&now, &job) && now != job);
        let result = match Spec::of(&job) {
            _ if job.stopped => Ok(()),
            Ok(Spec::Ingest(spec)) => Ingest {
                home: process.home.clone(),
                job: job.clone(),
                spec: *spec,
                follow: process.drain.is_none(),
                threads: process.workers,
                memory_bytes: process.memory_bytes / 4,
                patience: process.drain.unwrap_or_default(),
            }
            .run(&has_changed, &tell),
            Ok(_) => Err("it is not an ingest job".to_owned()),
            Err(error) => Err(error.to_string()),
        };
        match result {
            Ok(()) if process.drain.is_some() && !has_changed() => return Outcome::Finished,
            Err(error) if process.drain.is_some() => return Outcome::GaveUp(error),
            Err(error) => report(JobEvent::Error(Some(error))),
            Ok(()) => {}
        }
        std::thread::sleep(RESTART_PAUSE);
    }
    Outcome::Stopped
}
