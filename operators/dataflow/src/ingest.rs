//! The ingest operator. One worker of the cluster runs the job's source, one background step at a
//! time, and holds a capability for as long as more input may come.
//!
//! Workers can see different versions of the job, so only the first one decides where it runs. It
//! sends a token to that worker, which keeps the token's capability.
//!
//! ```ignore
//! let progress = scope.ingest(env, process, control, open);
//! ```

use std::sync::Arc;
use std::time::Instant;

use logferry_home::Job;
use logferry_record::Timestamp;
use logferry_sources::{IngestEvent, IngestRun, Step};
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::vec::ToStream;
use timely::progress::operate::FrontierInterest;

use crate::config::Control;
use crate::environment::{JobEnv, Process};
use crate::mailbox::Mailbox;
use crate::messages::{JobEvent, JobProgress, Outcome, Report};
use crate::time::{JobScope, JobStream, UNCONNECTED};
use crate::watermark::TrackWatermark;

/// Makes the run for one version of a job. It is called in the background.
pub type OpenIngest = fn(&Process, &Arc<Job>) -> Result<Box<dyn IngestRun>, String>;

/// Adds [`Self::ingest`] to a scope.
pub trait Ingest<'scope> {
    /// Runs the job in the cluster's process with the index `process`, as the first worker gives
    /// it. An edit that arrives on `control` starts a new run.
    fn ingest(
        self,
        env: &JobEnv,
        process: usize,
        control: JobStream<'scope, Control>,
        open: OpenIngest,
    ) -> JobStream<'scope, JobProgress>;
}

impl<'scope> Ingest<'scope> for JobScope<'scope> {
    fn ingest(
        self,
        env: &JobEnv,
        process: usize,
        control: JobStream<'scope, Control>,
        open: OpenIngest,
    ) -> JobStream<'scope, JobProgress> {
        let owner = (process % env.peers * env.process.workers) as u64;
        let token = (env.worker == 0).then_some(owner).to_stream(self);
        let mut builder = OperatorBuilder::new("Ingest".to_owned(), self);
        let (mut output, reports) = builder.new_output::<Vec<Report>>();
        let mut token = builder.new_input(token, Exchange::new(|owner: &u64| *owner));
        let mut control = builder.new_input_connection(control, Pipeline, UNCONNECTED);
        (0..2).for_each(|input| builder.set_notify_for(input, FrontierInterest::Never));

        let mut runs = Runs {
            process: env.process.clone(),
            open,
            mailbox: Mailbox::new(&env.process, self, &builder.operator_info()),
            job: env.job(&env.home().catalog()).cloned(),
            state: RunState::Closed,
        };
        builder.build(|_| {
            let mut capability = None;
            move |_| {
                token.for_each(|time, _| capability = time.retain_least(0));
                control.for_each(|_, messages| messages.drain(..).for_each(|it| runs.control(it)));
                let Some(held) = &capability else { return };
                let mut events = Vec::new();
                let outcome = runs.step(&mut events);
                let has_ended = outcome.is_some();
                let reached = Timestamp::default();
                events.extend(outcome.map(|outcome| JobEvent::Ended { outcome, reached }));
                if !events.is_empty() {
                    let reports = events.into_iter().map(|event| Report { shard: None, event });
                    output.activate().give(held, &mut reports.collect());
                }
                capability.take_if(|_| has_ended);
            }
        });
        reports.watermark(env)
    }
}

/// The runs of one job, one after another.
struct Runs {
    process: Arc<Process>,
    open: OpenIngest,
    mailbox: Mailbox<Message>,
    /// The latest version of the job, until it is deleted.
    job: Option<Arc<Job>>,
    state: RunState,
}

enum RunState {
    /// The latest version of the job has no run yet.
    Closed,
    /// A step is in the background. `is_outdated` if the job has changed since it began.
    Stepping { is_outdated: bool },
    /// The next step is due at this time.
    Waiting(Box<dyn IngestRun>, Instant),
    /// Nothing happens until the job is edited.
    Suspended,
}

enum Message {
    Event(IngestEvent),
    /// A step has ended, unless the run could not be opened.
    Stepped(Result<(Box<dyn IngestRun>, Step), String>),
}

impl Runs {
    fn control(&mut self, message: Control) {
        let job = match message {
            Control::Edit(job) => Some(job),
            Control::Delete => None,
            Control::Update(_) | Control::Drain => return,
        };
        if job != self.job {
            self.job = job;
            self.state = match self.state {
                RunState::Stepping { .. } => RunState::Stepping { is_outdated: true },
                _ => RunState::Closed,
            };
        }
    }

    /// Takes in the result of a step, and starts the next if it is due. Some if the job has ended.
    fn step(&mut self, events: &mut Vec<JobEvent>) -> Option<Outcome> {
        let is_draining = self.process.drain.is_some();
        while let Some(message) = self.mailbox.receive() {
            let is_outdated = matches!(self.state, RunState::Stepping { is_outdated: true });
            match message {
                Message::Event(event) => events.push(job_event(event)),
                Message::Stepped(_) if is_outdated => self.state = RunState::Closed,
                Message::Stepped(Ok((run, Step::After(pause)))) => {
                    self.state = RunState::Waiting(run, self.process.instant() + pause);
                }
                Message::Stepped(Ok((_, Step::Finished))) => return Some(Outcome::Finished),
                Message::Stepped(Ok((_, Step::Deleted))) => return Some(Outcome::Stopped),
                Message::Stepped(Ok((_, Step::Failed(error))) | Err(error)) => {
                    if is_draining {
                        return Some(Outcome::GaveUp(error));
                    }
                    events.push(JobEvent::Error(Some(error)));
                    self.state = RunState::Suspended;
                }
            }
        }
        let now = self.process.instant();
        match (std::mem::replace(&mut self.state, RunState::Suspended), self.job.clone()) {
            (RunState::Closed, Some(job)) if !job.stopped => {
                let (open, process) = (self.open, self.process.clone());
                self.spawn_step(move || open(&process, &job));
            }
            (RunState::Closed, Some(_)) if !is_draining => events.push(JobEvent::Error(None)),
            (RunState::Closed, _) => return Some(Outcome::Stopped),
            (RunState::Waiting(run, due), _) if due <= now => self.spawn_step(move || Ok(run)),
            (RunState::Waiting(run, due), _) => {
                self.mailbox.wake_within(due - now);
                self.state = RunState::Waiting(run, due);
            }
            (state, _) => self.state = state,
        }
        None
    }

    fn spawn_step(
        &mut self,
        run: impl FnOnce() -> Result<Box<dyn IngestRun>, String> + Send + 'static,
    ) {
        self.state = RunState::Stepping { is_outdated: false };
        let sender = self.mailbox.sender();
        self.mailbox.spawn_blocking(move || {
            Message::Stepped(run().map(|mut run| {
                let step = run.step(&|event| sender.send(Message::Event(event)));
                (run, step)
            }))
        });
    }
}

fn job_event(event: IngestEvent) -> JobEvent {
    match event {
        IngestEvent::Planned { bytes, .. } => JobEvent::Planned(bytes),
        IngestEvent::Read { bytes } => JobEvent::Read(bytes),
        IngestEvent::Stored(counts) => JobEvent::Ingested(counts),
        IngestEvent::Notice(text) => JobEvent::Notice(text),
        IngestEvent::Error(error) => JobEvent::Error(error),
    }
}
