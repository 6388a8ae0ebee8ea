//! A shipping job: windows of a logstore become objects in a bucket, and then get their markers.

use std::sync::Arc;
use std::time::Duration;

use logferry_dataflow::{
    CheckKeys, Compress, CutRule, CutWindows, Encode, JobConfig, JobEnv, JobProgress, JobScope,
    JobStream, NEXT_ATTEMPT, Prepare, Publish, ReadShards, ReplanRule, RetryPolicy, TaskPolicy,
    Upload,
};
use logferry_home::{HomeError, Job, Logstore, SpecVersion};
use logferry_partition::PartitionTime;
use logferry_spec::{ShipSpec, choose_filter_boundary, infer_columns, ship_plan};
use logferry_table::{ShipTable, TableSettings, check_not_restored};
use timely::dataflow::operators::{Concat, ConnectLoop, Feedback};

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
        let (attempts, held) =
            windows.attempts.check_keys(env, ship_plan, check_not_restored, open_max(env));
        let results = attempts.encode(env, ship_plan).compress().upload(env);
        results.concat(held).connect_loop(results_handle);
        windows.committed.publish(env, config, control, table(env, selection))
    }

    /// Markers and compactions fall due by the clock, with no new record.
    fn can_suspend(&self, job: &Job) -> bool {
        ShipSpec::at(job, job.version()).is_ok_and(|spec| !ShipTable::is_needed(job, &spec))
    }

    fn configure(
        &self,
        env: &JobEnv,
        job: &Arc<Job>,
        source: &Arc<Logstore>,
    ) -> Result<JobConfig, HomeError> {
        let spec = ShipSpec::at(job, job.version())?;
        let open_max = open_max(env);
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
                replan: replan_rule(job, &spec),
            },
            awaits_parents: false,
            prepare: match spec.filter.awaits_boundary() {
                true => Some(choose_filter_boundary as Prepare),
                false => spec.awaits_inference().then_some(infer_columns as Prepare),
            },
            trigger_log: None,
            // The journals are the record of what is in the bucket.
            journal_entries: None,
            publishes: ShipTable::is_needed(job, &spec),
        })
    }
}

/// Twice the workers keeps each busy while the oldest window is still uploading.
fn open_max(env: &JobEnv) -> usize {
    (2 * env.peers).max(4)
}

fn replan_rule(job: &Job, present: &ShipSpec) -> ReplanRule {
    let mut rule = ReplanRule { allowed_before: job.replan_to, ..ReplanRule::default() };
    for version in (0..=job.version().0).map(SpecVersion) {
        let Ok(spec) = ShipSpec::at(job, version) else { break };
        rule.same_keys.extend(spec.has_same_keys(present).then_some(version));
        rule.other_bucket.extend((spec.bucket.url != present.bucket.url).then_some(version));
        rule.endpoints.push(spec.bucket_given(present).endpoint_id());
    }
    rule
}

fn table(env: &JobEnv, selection: &Arc<Selection>) -> Box<ShipTable> {
    let (selection, is_drain) = (selection.clone(), env.process.drain.is_some());
    let settings = TableSettings {
        is_drain,
        is_followed: Box::new(move |job: &Job| !is_drain && selection.contains(job.id)),
        // Windows have half of the memory and uploads a quarter, so shipping never waits for this.
        memory_bytes: env.process.memory_bytes / 8,
        compaction_turn: env.process.compaction_turn.clone(),
    };
    Box::new(ShipTable::new(env.process.home.clone(), env.name.clone(), settings))
}
