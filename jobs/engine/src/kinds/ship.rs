//! A shipping job: windows of a logstore become objects in a bucket, and then get their markers.

use std::sync::Arc;
use std::time::Duration;

use logferry_dataflow::{
    Compress, CutRule, CutWindows, Encode, JobConfig, JobEnv, JobProgress, JobScope, JobStream,
    NEXT_ATTEMPT, Prepare, Publish, ReadShards, RetryPolicy, TaskPolicy, Upload,
};
use logferry_home::{HomeError, Job, Logstore, SpecVersion};
use logferry_partition::PartitionTime;
use logferry_spec::{ShipSpec, infer_columns, ship_plan};
use logferry_table::Markers;
use timely::dataflow::operators::{ConnectLoop, Feedback};

use super::{Inputs, JobKind};
use crate::jobs::Selection;

pub(super) struct ShipKind;

impl JobKind for ShipKind {
    fn build<'scope>(
        &self,
        scope: JobScope<'scope>,
        inputs: Inputs<'_, 'scope>,
    ) -> JobStream<'scope, JobProgress> {
        let Inputs { env, selection, config, control } = inputs;
        let (credit_handle, credit) = scope.feedback(NEXT_ATTEMPT);
        let (results_handle, results) = scope.feedback(NEXT_ATTEMPT);

        let headers = scope.read_shards(env, credit);
        let windows = headers.cut_windows(env, config.clone(), control.clone(), results);
        windows.credit.connect_loop(credit_handle);
        windows.attempts.encode(env, ship_plan).compress().upload(env).connect_loop(results_handle);
        windows.committed.publish(env, config, control, markers(env, selection))
    }

    fn configure(
        &self,
        env: &JobEnv,
        job: &Arc<Job>,
        source: &Arc<Logstore>,
    ) -> Result<JobConfig, HomeError> {
        let spec = ShipSpec::at(job, job.version())?;
        let earlier = |is_wanted: &dyn Fn(SpecVersion, &ShipSpec) -> bool| {
            let versions = (0..job.version().0).map(SpecVersion);
            versions
                .filter(|&it| ShipSpec::at(job, it).is_ok_and(|was| is_wanted(it, &was)))
                .collect()
        };
        // Twice the workers keeps each busy while the oldest window is still uploading.
        let open_max = (2 * env.peers).max(4);
        let cuts_at_boundaries = spec.layout.partition_time == PartitionTime::Receive;
        Ok(JobConfig {
            job: job.clone(),
            source: source.clone(),
            rule: CutRule {
                size: spec.size,
                interval: spec.interval,
                delay: spec.delay,
                start_time: job.start_time,
                end_time: job.end_time,
                layout: spec.compile_layout().ok().filter(|_| cuts_at_boundaries),
            },
            policy: TaskPolicy {
                version: job.version(),
                open_max,
                running_max: open_max,
                retry: RetryPolicy::Until(env.process.drain.unwrap_or(Duration::MAX)),
                replaces: earlier(&|version, was| {
                    version < job.replan_to || was.has_same_keys(&spec)
                }),
                other_bucket: earlier(&|_, was| was.bucket.url != spec.bucket.url),
            },
            awaits_parents: false,
            prepare: spec.awaits_inference().then_some(infer_columns as Prepare),
            trigger_log: None,
            // The journals are the record of what is in the bucket.
            journal_entries: None,
            publishes: spec.markers,
        })
    }
}

fn markers(env: &JobEnv, selection: &Arc<Selection>) -> Box<Markers> {
    let (selection, is_drain) = (selection.clone(), env.process.drain.is_some());
    let is_followed = Box::new(move |job: &Job| !is_drain && selection.contains(job.id));
    Box::new(Markers::new(env.process.home.clone(), env.name.clone(), is_drain, is_followed))
}
