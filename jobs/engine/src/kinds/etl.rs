//! An ETL job: ranges of a logstore go through a function, and its output into other logstores.

use std::sync::Arc;
use std::time::Duration;

use logferry_dataflow::{
    CutRule, CutWindows, EtlPlan, Invoke, JobConfig, JobEnv, JobProgress, JobScope, JobStream,
    NEXT_ATTEMPT, Prepare, ReadShards, ReplanRule, RetryPolicy, TaskPolicy,
};
use logferry_home::{Home, HomeError, Job, Logstore, SpecVersion, TaskError};
use logferry_invoke::{Function, Stage};
use logferry_query::JobFilter;
use logferry_spec::{EtlSpec, OnFailure, choose_filter_boundary};
use timely::dataflow::operators::{ConnectLoop, Feedback};

use super::{Inputs, JobKind};

const JOURNAL_ENTRIES_KEPT: u64 = 10_000;

pub(super) struct EtlKind;

impl JobKind for EtlKind {
    fn build<'scope>(
        &self,
        scope: JobScope<'scope>,
        inputs: Inputs<'_, 'scope>,
    ) -> JobStream<'scope, JobProgress> {
        let Inputs { env, config, control, .. } = inputs;
        let (credit_handle, credit) = scope.feedback(NEXT_ATTEMPT);
        let (results_handle, results) = scope.feedback(NEXT_ATTEMPT);

        let windows = scope.read_shards(env, credit).cut_windows(env, config, control, results);
        windows.credit.connect_loop(credit_handle);
        windows.attempts.invoke(env, etl_plan).connect_loop(results_handle);
        windows.committed
    }

    fn can_suspend(&self, _: &Job) -> bool {
        true
    }

    fn configure(
        &self,
        env: &JobEnv,
        job: &Arc<Job>,
        source: &Arc<Logstore>,
    ) -> Result<JobConfig, HomeError> {
        let (spec, is_replay) = (EtlSpec::at(job, job.version())?, env.replay.is_some());
        // A function in the process has no state and no effects, so its order cannot be observed.
        let is_pure = spec.function.stages.iter().all(|it| matches!(it, Stage::InProcess(_)));
        let running_max = spec.concurrency.unwrap_or(if is_pure { env.peers } else { 1 });
        let isolates = spec.dead_letter().is_some();
        let retries = if is_pure && isolates { 0 } else { spec.max_retries };
        Ok(JobConfig {
            job: job.clone(),
            source: source.clone(),
            rule: CutRule {
                size: spec.size,
                interval: spec.interval,
                delay: Duration::ZERO,
                start_time: job.start_time.filter(|_| !is_replay),
                end_time: job.end_time.filter(|_| !is_replay),
                layout: None,
            },
            policy: TaskPolicy {
                version: job.version(),
                open_max: 2 * running_max + 1,
                running_max,
                retry: RetryPolicy::Rounds { retries, pause: spec.interval, isolates },
                // Nothing is delivered before a result is journaled, so any failing task may move.
                replan: ReplanRule { allowed_before: job.version(), ..ReplanRule::default() },
            },
            awaits_parents: !is_replay,
            prepare: (spec.filter.awaits_boundary() && !is_replay)
                .then_some(choose_filter_boundary as Prepare),
            trigger_log: spec.log_logstore,
            journal_entries: Some(JOURNAL_ENTRIES_KEPT),
            publishes: false,
        })
    }
}

fn etl_plan(_: &Home, job: &Job, version: SpecVersion) -> Result<EtlPlan, TaskError> {
    let spec = EtlSpec::at(job, version)?;
    Ok(EtlPlan {
        function: Function::new(&spec.function, spec.tenant(job, version).as_ref())
            .map_err(TaskError::permanent)?,
        filter: JobFilter::new(&spec.filter).into(),
        timeout: spec.timeout,
        target: spec.target,
        key_field: spec.key_field,
        dead_letters: match spec.on_failure {
            OnFailure::Hold => None,
            OnFailure::DeadLetter { logstore, max } => Some((logstore, max)),
        },
    })
}
