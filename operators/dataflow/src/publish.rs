//! The publish operator. On one worker, it brings a job's [`Table`] up to date with the job's
//! watermark: after commits, when the watermark or the clock passes what the table waits for, and a
//! last time when the job has ended. A drain publishes only at its end.
//!
//! ```ignore
//! let progress = windows.committed.publish(env, config, control, Box::new(markers));
//! ```

use std::sync::Arc;
use std::time::{Duration, Instant};

use logferry_home::{SpecVersion, TaskError};
use logferry_objects::{Published, Table, Watermark};
use logferry_record::Timestamp;
use logferry_runtime::Retry;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use crate::config::{Control, JobConfig};
use crate::environment::{JobEnv, Process};
use crate::mailbox::Mailbox;
use crate::messages::{JobEvent, JobProgress, Outcome, Report};
use crate::time::{JobStream, UNCONNECTED, advance};
use crate::watermark::TrackWatermark;

/// The shortest pause after a successful call, so that frequent commits are published together.
const SPACING: Duration = Duration::from_secs(1);

/// Adds [`Self::publish`] to the stream of a job's commits.
pub trait Publish<'scope> {
    /// Publishes `table` while the job's latest configuration, at first `config`, asks for it.
    fn publish(
        self,
        env: &JobEnv,
        config: Option<Arc<JobConfig>>,
        control: JobStream<'scope, Control>,
        table: Box<dyn Table>,
    ) -> Self;
}

impl<'scope> Publish<'scope> for JobStream<'scope, JobProgress> {
    fn publish(
        self,
        env: &JobEnv,
        config: Option<Arc<JobConfig>>,
        control: JobStream<'scope, Control>,
        table: Box<dyn Table>,
    ) -> Self {
        let scope = self.scope();
        let mut builder = OperatorBuilder::new("Publish".to_owned(), scope);
        let (mut output, reports) = builder.new_output::<Vec<Report>>();
        let mut progress = builder.new_input(self, Pipeline);
        let mut control = builder.new_input_connection(control, Pipeline, UNCONNECTED);
        let mut publisher = Publisher {
            process: env.process.clone(),
            mailbox: Mailbox::new(&env.process, scope, &builder.operator_info()),
            config,
            table: Some(table),
            watermark: Watermark::Running { epoch: 0, time: Timestamp::from_nanos(i64::MIN) },
            has_commits: true,
            version: None,
            last: Published::default(),
            not_before: env.process.instant(),
            retry: Retry::default(),
        };
        let is_ours = env.worker == env.worker_for(0);
        builder.build(move |mut capabilities| {
            let mut capability = capabilities.pop().filter(|_| is_ours);
            move |frontiers| {
                control.for_each(|_, messages| {
                    messages.drain(..).for_each(|it| publisher.control(it))
                });
                progress.for_each(|_, messages| {
                    messages.drain(..).for_each(|it| publisher.progress(&it))
                });
                let Some(held) = &mut capability else { return };
                if let Some(&frontier) = frontiers[0].frontier().first() {
                    advance(held, frontier);
                    if let Watermark::Running { epoch, time } = &mut publisher.watermark {
                        (*epoch, *time) = (frontier.epoch, frontier.received);
                    }
                }
                let mut events = Vec::new();
                let outcome = publisher.step(&mut events);
                let has_ended = outcome.is_some();
                let reached = held.time().received;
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

/// A finished call of [`Table::publish`].
struct Reply {
    table: Box<dyn Table>,
    watermark: Watermark,
    result: Result<Published, TaskError>,
}

struct Publisher {
    process: Arc<Process>,
    mailbox: Mailbox<Reply>,
    config: Option<Arc<JobConfig>>,
    /// Absent while a call is under way.
    table: Option<Box<dyn Table>>,
    watermark: Watermark,
    /// Whether the journals may hold objects that the last call did not see.
    has_commits: bool,
    /// The job's version when the last call began.
    version: Option<SpecVersion>,
    last: Published,
    not_before: Instant,
    retry: Retry<TaskError>,
}

impl Publisher {
    fn control(&mut self, message: Control) {
        match message {
            Control::Update(config) => self.config = Some(config),
            Control::Delete => self.config = None,
            Control::Edit(_) | Control::Drain => {}
        }
    }

    fn progress(&mut self, message: &JobProgress) {
        match message {
            JobProgress::Committed => self.has_commits = true,
            JobProgress::Ended => self.watermark = Watermark::Ended,
            JobProgress::ShardEndedEarly(..) => {}
        }
    }

    /// Starts a call if one is due. Returns the outcome once there is nothing more to do.
    fn step(&mut self, events: &mut Vec<JobEvent>) -> Option<Outcome> {
        if let Some(outcome) = self.mailbox.receive().and_then(|reply| self.record(reply, events)) {
            return Some(outcome);
        }
        self.table.as_ref()?;
        let Some(config) = self.config.as_ref().filter(|it| it.publishes && !it.job.stopped) else {
            events.extend(self.retry.succeed().then_some(JobEvent::Error(None)));
            return (self.watermark == Watermark::Ended).then_some(Outcome::Finished);
        };
        let (now, instant, version) =
            (self.process.home.now(), self.process.instant(), config.job.version());
        let is_due = match self.watermark {
            Watermark::Ended => true,
            Watermark::Running { .. } if self.process.drain.is_some() => return None,
            Watermark::Running { time, .. } => {
                self.has_commits
                    || self.last.has_more
                    || self.version != Some(version)
                    || self.last.next_watermark.is_some_and(|next| next <= time)
                    || self.last.next_time.is_some_and(|next| next <= now)
            }
        };
        let pause = self
            .retry
            .remaining(instant)
            .unwrap_or(self.not_before.saturating_duration_since(instant));
        if !is_due {
            self.last.next_time.inspect(|&next| self.mailbox.wake_at(next));
        } else if !pause.is_zero() {
            self.mailbox.wake_within(pause);
        } else {
            (self.has_commits, self.version) = (false, Some(version));
            let (mut table, watermark) = (self.table.take()?, self.watermark);
            self.mailbox.spawn_blocking(move || Reply {
                result: table.publish(watermark),
                table,
                watermark,
            });
        }
        None
    }

    fn record(&mut self, reply: Reply, events: &mut Vec<JobEvent>) -> Option<Outcome> {
        let now = self.process.instant();
        self.table = Some(reply.table);
        match reply.result {
            Ok(mut published) => {
                events.extend(published.notice.take().map(JobEvent::Notice));
                events.extend(self.retry.succeed().then_some(JobEvent::Error(None)));
                events
                    .extend((published.markers > 0).then_some(JobEvent::Marked(published.markers)));
                // A drain that has more to do goes on almost at once.
                let has_ended = reply.watermark == Watermark::Ended;
                self.not_before = now + if has_ended { SPACING / 10 } else { SPACING };
                self.last = published;
                (has_ended && !self.last.has_more).then_some(Outcome::Finished)
            }
            Err(error) => {
                let message = error.to_string();
                self.retry.fail(error, now, now);
                self.has_commits = true;
                events.push(JobEvent::Error(Some(message.clone())));
                self.process.gives_up(&self.retry).then_some(Outcome::GaveUp(message))
            }
        }
    }
}
