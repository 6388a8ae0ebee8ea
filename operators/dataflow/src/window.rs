//! The window operator. It is the one owner of its worker's shards: it cuts them into windows,
//! journals each cut, sends an attempt for each cut that is durable, retries, and commits the
//! results in order.
//!
//! Each shard has its own capabilities, which stay at the receive time of its oldest unfinished
//! window. The decisions are made by [`shard::ShardState`]; this file only moves messages and
//! capabilities.
//!
//! ```ignore
//! let (results_handle, results) = scope.feedback(NEXT_ATTEMPT);
//! let windows = scope.read_shards(env, credit).cut_windows(env, config, control, results);
//! windows.attempts.invoke(env, etl_plan).connect_loop(results_handle);
//! ```

mod cutter;
#[cfg(test)]
mod edit_tests;
mod replan;
mod schedule;
mod shard;
mod storage;
mod tasks;
#[cfg(test)]
mod tests;
mod trigger_log;

use std::collections::BTreeMap;
use std::sync::Arc;

use logferry_home::ShardInfo;
use logferry_record::{ShardId, Timestamp};
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::channels::pushers::Output;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::{ConnectLoop, Feedback};
use timely::progress::operate::FrontierInterest;

use self::shard::{Actions, JobState, ShardState};
use self::storage::{Reply, ShardStorage};
use crate::config::{Control, JobConfig};
use crate::environment::JobEnv;
use crate::mailbox::Mailbox;
use crate::messages::{Attempt, AttemptResult, JobEvent, JobProgress, Outcome, Report};
use crate::read::{Credit, ShardRead};
use crate::time::{Capability, JobStream, NEXT_ATTEMPT, Time, UNCONNECTED, advance};
use crate::watermark::TrackWatermark;

/// The streams that leave the window operator.
pub struct Windows<'scope> {
    /// For the feedback edge to `read_shards`.
    pub credit: JobStream<'scope, Credit>,
    /// Each is sent at the receive time of its window's first batch.
    pub attempts: JobStream<'scope, Attempt>,
    /// Once its frontier has passed a time, everything received before that time is committed.
    pub committed: JobStream<'scope, JobProgress>,
}

/// Adds [`Self::cut_windows`] to a stream of batch headers.
pub trait CutWindows<'scope> {
    /// Cuts and commits the shards of a job, which starts out as `config` unless it has been deleted.
    /// `results` must answer each attempt once.
    fn cut_windows(
        self,
        env: &JobEnv,
        config: Option<Arc<JobConfig>>,
        control: JobStream<'scope, Control>,
        results: JobStream<'scope, AttemptResult>,
    ) -> Windows<'scope>;
}

impl<'scope> CutWindows<'scope> for JobStream<'scope, ShardRead> {
    fn cut_windows(
        self,
        env: &JobEnv,
        config: Option<Arc<JobConfig>>,
        control: JobStream<'scope, Control>,
        results: JobStream<'scope, AttemptResult>,
    ) -> Windows<'scope> {
        let scope = self.scope();
        // A shard that waits for a parent on another worker hears here if that parent ends early.
        let (progress_handle, progress) = scope.feedback::<Vec<JobProgress>>(NEXT_ATTEMPT);
        let mut builder = OperatorBuilder::new("CutWindows".to_owned(), scope);
        let (credit_output, credit) = builder.new_output();
        let (attempts_output, attempts) = builder.new_output();
        let (reports_output, reports) = builder.new_output();
        let mut outputs =
            Outputs { credit: credit_output, attempts: attempts_output, reports: reports_output };

        let to_owner = Exchange::new(|result: &AttemptResult| result.attempt.owner as u64);
        let mut reads = builder.new_input(self, Pipeline);
        let mut results = builder.new_input(results, to_owner);
        let mut control = builder.new_input_connection(control, Pipeline, UNCONNECTED);
        let mut progress = builder.new_input_connection(progress, Pipeline, UNCONNECTED);
        (0..4).for_each(|input| builder.set_notify_for(input, FrontierInterest::Never));

        let mailbox = Mailbox::new(&env.process, scope, &builder.operator_info());
        builder.build(|capabilities| {
            let mut shards = Shards::new(env, config, mailbox, capabilities);
            move |_| {
                control
                    .for_each(|_, messages| messages.drain(..).for_each(|it| shards.control(it)));
                progress
                    .for_each(|_, messages| messages.drain(..).for_each(|it| shards.progress(it)));
                reads.for_each(|_, messages| messages.drain(..).for_each(|it| shards.read(it)));
                results.for_each(|_, messages| messages.drain(..).for_each(|it| shards.result(it)));
                shards.step(&mut outputs);
            }
        });

        let committed = reports.watermark(env);
        committed.clone().connect_loop(progress_handle);
        Windows { credit, attempts, committed }
    }
}

struct Outputs {
    credit: Output<Time, Vec<Credit>>,
    attempts: Output<Time, Vec<Attempt>>,
    reports: Output<Time, Vec<Report>>,
}

/// A shard's capability for each output. They are always at the same time.
#[derive(Clone)]
struct Capabilities {
    credit: Capability,
    attempts: Capability,
    reports: Capability,
}

/// The shards that one worker owns and that have not ended.
struct Shards {
    env: JobEnv,
    /// Absent once the job has been deleted.
    config: Option<Arc<JobConfig>>,
    is_draining: bool,
    /// Over all workers.
    ended_early: BTreeMap<ShardId, Outcome>,
    live: BTreeMap<ShardId, (Box<ShardState>, Capabilities)>,
    mailbox: Mailbox<(ShardId, Reply)>,
}

impl Shards {
    fn new(
        env: &JobEnv,
        config: Option<Arc<JobConfig>>,
        mailbox: Mailbox<(ShardId, Reply)>,
        capabilities: Vec<Capability>,
    ) -> Self {
        let [credit, attempts, reports] = capabilities.try_into().expect("there are three outputs");
        let (capabilities, mut live) =
            (Capabilities { credit, attempts, reports }, BTreeMap::new());
        if let Some(JobConfig { source, .. }) = config.as_deref() {
            for shard in source.shards.iter().filter(|shard| env.owns(source, shard)) {
                live.insert(
                    shard.id,
                    (ShardState::new(shard.id).into(), capabilities.for_shard(shard)),
                );
            }
        }
        Self {
            env: env.clone(),
            config,
            is_draining: false,
            ended_early: BTreeMap::new(),
            live,
            mailbox,
        }
    }

    fn control(&mut self, message: Control) {
        match message {
            Control::Update(config) => {
                let Some(old) = self.config.replace(config.clone()) else { return };
                config.source.shards[old.source.shards.len()..]
                    .iter()
                    .for_each(|it| self.add_child(it));
                let now = self.env.process.instant();
                for (state, _) in self.live.values_mut() {
                    state.on_update(&old.job, &config.job, now);
                }
            }
            Control::Delete => self.config = None,
            Control::Edit(_) => {}
            Control::Drain => self.is_draining = true,
        }
    }

    /// A child inherits its first parent's capabilities. If that parent has ended early, the time
    /// that it reached holds back the watermark for the child too.
    fn add_child(&mut self, child: &ShardInfo) {
        if let Some((_, inherited)) = child.parents.first().and_then(|parent| self.live.get(parent))
        {
            self.live
                .insert(child.id, (ShardState::new(child.id).into(), inherited.for_shard(child)));
        }
    }

    fn progress(&mut self, message: JobProgress) {
        if let JobProgress::ShardEndedEarly(shard, outcome) = message {
            self.ended_early.insert(shard, outcome);
        }
    }

    fn read(&mut self, ShardRead { shard, request, item }: ShardRead) {
        if let Some((state, _)) = self.live.get_mut(&shard) {
            state.on_read(&self.env, request, item);
        }
    }

    fn result(&mut self, result: AttemptResult) {
        if let (Some((state, _)), Some(config)) =
            (self.live.get_mut(&result.attempt.shard), &self.config)
        {
            state.on_result(&self.env, &config.policy, result);
        }
    }

    fn step(&mut self, outputs: &mut Outputs) {
        let Self { env, config, is_draining, ended_early, live, mailbox } = self;
        while let Some((shard, reply)) = mailbox.receive() {
            if let Some((state, _)) = live.get_mut(&shard) {
                state.on_reply(env, reply);
            }
        }
        live.retain(|&shard, (state, capabilities)| {
            let actions = match config {
                Some(config) => {
                    state.step(&JobState { env, config, is_draining: *is_draining, ended_early })
                }
                None => state.on_delete(),
            };
            let Actions { credit, attempts, mut events, call, wake_within, wake_at, ending } =
                actions;
            if let (Some(call), Some(config)) = (call, &config) {
                let storage = ShardStorage::new(env, config, shard);
                mailbox.spawn_blocking(move || (shard, storage.run(call)));
            }
            wake_within.inspect(|&delay| mailbox.wake_within(delay));
            wake_at.inspect(|&time| mailbox.wake_at(time));

            if let Some(time) = state.low_watermark() {
                capabilities.advance(capabilities.reports.time().at(time));
            }
            let has_ended = ending.is_some();
            events.extend(ending.map(|(outcome, is_complete)| JobEvent::Ended {
                outcome,
                reached: if is_complete {
                    Timestamp::MAX
                } else {
                    capabilities.reports.time().received
                },
            }));
            outputs.send(shard, capabilities, credit, attempts, events);
            !has_ended
        });
    }
}

impl Capabilities {
    /// A copy for `shard`, which may begin a later epoch.
    fn for_shard(&self, shard: &ShardInfo) -> Self {
        let mut copy = self.clone();
        copy.advance(Time::start_of(shard.epoch));
        copy
    }

    fn advance(&mut self, time: Time) {
        for capability in [&mut self.credit, &mut self.attempts, &mut self.reports] {
            advance(capability, time);
        }
    }
}

impl Outputs {
    fn send(
        &mut self,
        shard: ShardId,
        capabilities: &Capabilities,
        credit: Option<Credit>,
        attempts: Vec<Attempt>,
        events: Vec<JobEvent>,
    ) {
        if let Some(credit) = credit {
            self.credit.activate().give(&capabilities.credit, &mut vec![credit]);
        }
        for attempt in attempts {
            let mut capability = capabilities.attempts.clone();
            let time = capability.time().at(attempt.cut.first_time);
            advance(&mut capability, Time { attempt: attempt.number - 1, ..time });
            self.attempts.activate().give(&capability, &mut vec![attempt]);
        }
        if !events.is_empty() {
            let reports = events.into_iter().map(|event| Report { shard: Some(shard), event });
            self.reports.activate().give(&capabilities.reports, &mut reports.collect());
        }
    }
}
