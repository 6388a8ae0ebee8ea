//! The ingest operator. One worker of the cluster, or one of each process, runs the job's source, one
//! background step at a time, and holds a capability for as long as more input may come.
//!
//! Workers can see different versions of the job, so only the first one decides where it runs. It
//! sends a token to each of those workers, which keeps the token's capability. The first worker also
//! merges their reports, so that one's success cannot hide another's failure.
//!
//! ```ignore
//! let progress = scope.ingest(env, placement, control, open);
//! ```

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use logferry_home::Job;
use logferry_record::Timestamp;
use logferry_sources::{IngestEvent, IngestRun, Share, Step, merge_errors};
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::Operator;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::vec::ToStream;
use timely::progress::operate::FrontierInterest;

use crate::broadcast::broadcast;
use crate::config::Control;
use crate::environment::{JobEnv, Process};
use crate::mailbox::{Mailbox, MailboxSender};
use crate::messages::{JobEvent, JobProgress, Outcome, Report};
use crate::time::{JobScope, JobStream, UNCONNECTED};
use crate::watermark::TrackWatermark;

/// Makes the run for one version of a job. It is called in the background.
pub type OpenIngest = fn(&Process, &Arc<Job>, Share) -> Result<Box<dyn IngestRun>, String>;

/// Where in a cluster a source runs.
#[derive(Clone, Copy, Debug)]
pub enum Placement {
    /// In the process with this index.
    Process(usize),
    /// In every process, each of which reads a share of the input.
    Spread,
}

/// Adds [`Self::ingest`] to a scope.
pub trait Ingest<'scope> {
    /// Runs the job by the `placement` that the first worker gives. An edit that arrives on
    /// `control` starts a new run.
    fn ingest(
        self,
        env: &JobEnv,
        placement: Placement,
        control: JobStream<'scope, Control>,
        open: OpenIngest,
    ) -> JobStream<'scope, JobProgress>;
}

impl<'scope> Ingest<'scope> for JobScope<'scope> {
    fn ingest(
        self,
        env: &JobEnv,
        placement: Placement,
        control: JobStream<'scope, Control>,
        open: OpenIngest,
    ) -> JobStream<'scope, JobProgress> {
        let (workers, count) = (env.process.workers, (env.peers / env.process.workers).max(1));
        let tokens: Vec<(usize, Share)> = match placement {
            _ if env.worker != 0 => Vec::new(),
            Placement::Process(index) => vec![(index % env.peers * workers, Share::default())],
            Placement::Spread => {
                (0..count).map(|index| (index * workers, Share { index, count })).collect()
            }
        };
        let mut builder = OperatorBuilder::new("Ingest".to_owned(), self);
        let (mut output, reports) = builder.new_output::<Vec<(usize, Report)>>();
        let mut token = builder.new_input(
            tokens.to_stream(self),
            Exchange::new(|&(owner, _): &(usize, Share)| owner as u64),
        );
        let mut control = builder.new_input_connection(control, Pipeline, UNCONNECTED);
        (0..2).for_each(|input| builder.set_notify_for(input, FrontierInterest::Never));

        let mut runs = Runs {
            process: env.process.clone(),
            open,
            mailbox: Mailbox::new(&env.process, self, &builder.operator_info()),
            job: env.job(&env.home().catalog()).cloned(),
            share: Share::default(),
            current: None,
            step_lock: Arc::default(),
        };
        builder.build(|_| {
            let mut capability = None;
            move |_| {
                token.for_each(|time, tokens| {
                    capability = time.retain_least(0);
                    tokens.drain(..).for_each(|(_, share)| runs.share = share);
                });
                control.for_each(|_, messages| messages.drain(..).for_each(|it| runs.control(it)));
                let Some(held) = &capability else { return };
                let events = runs.poll();
                let has_ended = matches!(events.last(), Some(JobEvent::Ended { .. }));
                if !events.is_empty() {
                    let reports = events
                        .into_iter()
                        .map(|event| (runs.share.index, Report { shard: None, event }));
                    output.activate().give(held, &mut reports.collect());
                }
                capability.take_if(|_| has_ended);
            }
        });
        merge_shares(reports, env.worker == 0).watermark(env)
    }
}

/// Makes each error stand for all shares, and each outcome the worst so far.
fn merge_shares(reports: JobStream<'_, (usize, Report)>, is_first: bool) -> JobStream<'_, Report> {
    let (mut errors, mut failures) = (BTreeMap::<usize, Option<String>>::new(), Vec::new());
    let mut has_stopped = false;
    let mut merge = move |(share, mut report): (usize, Report)| {
        match &mut report.event {
            JobEvent::Error(error) => {
                errors.insert(share, error.take());
                *error = merge_errors(errors.values().flatten());
            }
            JobEvent::Ended { outcome, .. } => {
                has_stopped |= *outcome == Outcome::Stopped;
                if let Outcome::GaveUp(error) = outcome {
                    failures.push(error.clone());
                }
                let otherwise = if has_stopped { Outcome::Stopped } else { Outcome::Finished };
                *outcome = merge_errors(&failures).map_or(otherwise, Outcome::GaveUp);
            }
            _ => {}
        }
        report
    };
    reports.unary::<CapacityContainerBuilder<Vec<Report>>, _, _, _>(
        broadcast(),
        "MergeShares",
        |_, _| {
            move |input, output| {
                input.for_each(|time, reports| {
                    let merged = reports.drain(..).filter(|_| is_first).map(&mut merge);
                    output.session(&time).give_iterator(merged);
                });
            }
        },
    )
}

/// The runs of one job: one for each version, one after another.
struct Runs {
    process: Arc<Process>,
    open: OpenIngest,
    mailbox: Mailbox<Message>,
    /// The latest version of the job, until it is deleted.
    job: Option<Arc<Job>>,
    share: Share,
    /// Keeps that version's run going, once it has been started.
    current: Option<Arc<()>>,
    /// Held during a step, so that a new run begins after the last step of the one before.
    step_lock: Arc<Mutex<()>>,
}

enum Message {
    Event(JobEvent),
    /// A run has ended. It counts only if it is still the current one.
    Ended(Weak<()>, Outcome),
}

impl Runs {
    fn control(&mut self, message: Control) {
        let job = match message {
            Control::Edit(job) => Some(job),
            Control::Delete => None,
            Control::Update(_) | Control::Drain => return,
        };
        if job != self.job {
            (self.job, self.current) = (job, None);
        }
    }

    /// Starts the latest version's run if need be, and returns what has happened since last time.
    fn poll(&mut self) -> Vec<JobEvent> {
        if self.current.is_none() {
            let task = Task {
                process: self.process.clone(),
                open: self.open,
                job: self.job.clone(),
                share: self.share,
                run: None,
                is_current: Arc::downgrade(self.current.insert(Arc::default())),
                step_lock: self.step_lock.clone(),
                sender: self.mailbox.sender(),
            };
            task.schedule(Duration::ZERO);
        }
        let mut events = Vec::new();
        while let Some(message) = self.mailbox.receive() {
            match message {
                Message::Event(event) => events.push(event),
                Message::Ended(run, _) if run.strong_count() == 0 => {}
                // A job that follows its input waits for an edit, unless it has been deleted.
                Message::Ended(_, outcome)
                    if self.process.drain.is_none() && self.job.is_some() =>
                {
                    let error = if let Outcome::GaveUp(it) = outcome { Some(it) } else { None };
                    events.push(JobEvent::Error(error));
                }
                Message::Ended(_, outcome) => {
                    events.push(JobEvent::Ended { outcome, reached: Timestamp::default() });
                    break;
                }
            }
        }
        events
    }
}

/// One version's run, which schedules its own steps on the executor. A step that finds nothing
/// does not wake the worker, whose every wake-up costs time for each of its dataflows.
struct Task {
    process: Arc<Process>,
    open: OpenIngest,
    job: Option<Arc<Job>>,
    share: Share,
    run: Option<Box<dyn IngestRun>>,
    is_current: Weak<()>,
    step_lock: Arc<Mutex<()>>,
    sender: MailboxSender<Message>,
}

impl Task {
    fn schedule(self, pause: Duration) {
        let executor = self.process.executor.clone();
        if pause.is_zero() {
            executor.spawn_blocking(Box::new(|| self.step()));
        } else {
            executor.call_after(pause, Box::new(|| self.schedule(Duration::ZERO)));
        }
    }

    fn step(mut self) {
        let step_lock = self.step_lock.clone();
        let guard = step_lock.lock().unwrap_or_else(PoisonError::into_inner);
        if self.is_current.strong_count() == 0 {
            return;
        }
        let outcome = match self.open_and_step() {
            Ok(Step::After(pause)) => {
                drop(guard);
                return self.schedule(pause);
            }
            Ok(Step::Finished) => Outcome::Finished,
            Ok(Step::Stopped) => Outcome::Stopped,
            Ok(Step::Failed(error)) | Err(error) => Outcome::GaveUp(error),
        };
        // The process may exit on this message, and a source's threads must have ended by then.
        self.run = None;
        self.sender.send(Message::Ended(self.is_current, outcome));
    }

    fn open_and_step(&mut self) -> Result<Step, String> {
        let run = match (&mut self.run, &self.job) {
            (Some(run), _) => run,
            (run, Some(job)) if !job.stopped => {
                run.insert((self.open)(&self.process, job, self.share)?)
            }
            _ => return Ok(Step::Stopped),
        };
        Ok(run.step(&|event| self.sender.send(Message::Event(job_event(event)))))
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
