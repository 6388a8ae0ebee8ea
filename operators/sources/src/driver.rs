//! Stores what a source reads, exactly once, as a machine of short steps. A step never sleeps: it
//! says when the next one is due.
//!
//! A batch is journaled only on top of the position that it was read from. If the journal has moved
//! on, the source is rewound, so a second process on the same job wastes work and nothing else.
//! Processes that read different shares of the input keep their batches, and take turns to journal.

use std::sync::Arc;
use std::time::{Duration, Instant};

use logferry_home::{Catalog, Home, HomeError, Job, Logstore, Missing};
use logferry_runtime::{Retry, backoff};

use crate::events::{IngestEvent, ProgressReporter};
use crate::journal::{Journal, StagedBatch};
use crate::routing::{ShardRouter, ranges_of};
use crate::source::{IngestSettings, Poll, Position, Source, SourceBatch, SourceStatus};
use crate::status;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A job that has had no input for this long polls less often in a home with many jobs, which
/// keeps the cost of all idle jobs together constant.
const IDLE_AFTER: Duration = Duration::from_secs(10);
const IDLE_INTERVAL_PER_JOB: Duration = Duration::from_millis(5);
const POLLS_PER_STATUS: u32 = 10;
const FULL_RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// After the home has failed for this long, the source gives back its threads and its memory.
const READ_AHEAD_KEPT_FOR: Duration = Duration::from_secs(60);

/// What follows a step.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Another step, after this long.
    After(Duration),
    /// A drain has stored all that was there.
    Finished,
    /// A drain has ended, with a line for each input that failed or had lines refused.
    Failed(String),
    /// The job has been stopped or deleted.
    Stopped,
}

/// One run of one version of an ingest job, whatever its source.
pub trait IngestRun: Send {
    /// Stores at most one batch. This blocks on I/O.
    fn step(&mut self, report: &dyn Fn(IngestEvent)) -> Step;
}

type ChangeOf<S> = <<S as Source>::Position as Position>::Change;

/// A batch that the source has supplied and the journal does not have yet.
enum Uncommitted<Change> {
    Read(SourceBatch<Change>),
    /// Kept through failures, so that a retry does not stage another blob.
    Staged(SourceBatch<Change>, StagedBatch<Change>),
}

impl<Change> Uncommitted<Change> {
    fn into_batch(self) -> SourceBatch<Change> {
        let (Self::Read(batch) | Self::Staged(batch, _)) = self;
        batch
    }
}

/// The [`IngestRun`] for a [`Source`].
pub struct Driver<S: Source> {
    home: Home,
    job: Arc<Job>,
    drain: Option<Duration>,
    source: S,
    journal: Journal<S::Position>,
    router: ShardRouter,
    reporter: ProgressReporter,
    uncommitted: Option<Uncommitted<ChangeOf<S>>>,
    retry: Retry<()>,
    /// While the logstore is full: how many of its bytes had expired at the last try.
    expired_when_full: Option<u64>,
    has_started: bool,
    has_been_idle: bool,
    /// Whether the journal may have entries that this run has not seen, or an undelivered batch.
    needs_recovery: bool,
    last_input: Instant,
    last_status: Option<Instant>,
}

impl<S: Source> IngestRun for Driver<S> {
    fn step(&mut self, report: &dyn Fn(IngestEvent)) -> Step {
        let started = self.now();
        let step = match self.try_step(started) {
            Ok(step) => step,
            Err(_) if self.is_deleted(&self.home.catalog()) => Step::Stopped,
            Err(error) => self.on_home_error(&error, started),
        };
        if !matches!(step, Step::After(_)) {
            self.reporter.finish_reading();
        }
        self.reporter.flush(report);
        step
    }
}

impl<S: Source> Driver<S> {
    /// A run of `job` that has touched nothing yet. Records go to the shard of their `key_field`.
    pub fn new(
        home: &Home,
        job: Arc<Job>,
        source: S,
        key_field: Option<String>,
        settings: IngestSettings,
    ) -> Self {
        Self {
            home: home.clone(),
            journal: Journal::new(home, &job),
            job,
            drain: settings.drain,
            source,
            router: ShardRouter::new(key_field),
            reporter: ProgressReporter::new(home.clock().clone()),
            uncommitted: None,
            retry: Retry::default(),
            expired_when_full: None,
            has_started: false,
            has_been_idle: false,
            needs_recovery: true,
            last_input: home.clock().instant(),
            last_status: None,
        }
    }

    fn now(&self) -> Instant {
        self.home.clock().instant()
    }

    fn is_deleted(&self, catalog: &Catalog) -> bool {
        catalog.jobs.get(&self.job.name).is_none_or(|job| job.id != self.job.id)
    }

    /// Fails for a deleted job, whose folder any write would bring back.
    fn logstore(&self, catalog: &Catalog) -> Result<Arc<Logstore>, HomeError> {
        let id = self.job.outputs.first().filter(|_| !self.is_deleted(catalog));
        let message = || format!("job {} has no logstore", self.job.name);
        let missing = || HomeError::NotFound(message(), Missing::Other);
        catalog.logstore_by_id(*id.ok_or_else(missing)?).cloned()
    }

    fn try_step(&mut self, started: Instant) -> Result<Step, HomeError> {
        let logstore = self.logstore(&self.home.catalog())?;
        if !self.has_started {
            // An earlier drain's `caught_up` does not hold for input that has come since.
            self.publish(SourceStatus::default(), None)?;
            self.has_started = true;
        }
        if self.needs_recovery || self.is_status_due() {
            self.recover()?;
        }
        if self.expired_when_full.is_some() {
            // Spares the source a read whose batch would only be dropped again.
            self.home.check_room(&logstore)?;
            self.expired_when_full = None;
        }
        if self.uncommitted.is_none() {
            let ranges = ranges_of(&logstore);
            match self.source.poll(self.journal.position(), &ranges, &mut self.reporter) {
                Poll::Batch(batch) => self.uncommitted = Some(Uncommitted::Read(batch)),
                Poll::Pending => return self.pause(Duration::ZERO),
                Poll::Idle => return self.on_idle(),
                Poll::Stalled { error, limit } => return self.on_stall(error, limit, started),
                Poll::End(result) => return self.end(result),
            }
        }
        if self.source.share().count > 1 {
            // The others have probably journaled during the read, and staging would be in vain.
            self.recover()?;
        }
        self.commit()?;
        self.report_error();
        self.pause(Duration::ZERO)
    }

    /// Reads the journal to its end, and delivers the batch that it may have open.
    fn recover(&mut self) -> Result<(), HomeError> {
        self.needs_recovery = true;
        while self.needs_recovery {
            if self.journal.refresh()? {
                if !self.source.can_go_on_from(self.journal.position()) {
                    self.rewind();
                }
                // A blob is staged for one place in the journal.
                self.uncommitted =
                    self.uncommitted.take().map(|it| Uncommitted::Read(it.into_batch()));
                self.retry.succeed();
            }
            self.needs_recovery = !self.journal.deliver(&mut self.reporter)?;
        }
        Ok(())
    }

    fn rewind(&mut self) {
        self.uncommitted = None;
        self.source.rewind();
        self.reporter.finish_reading();
    }

    /// Stages, journals and delivers the uncommitted batch.
    fn commit(&mut self) -> Result<(), HomeError> {
        if let Some(Uncommitted::Read(batch)) = &self.uncommitted {
            let logstore = self.logstore(&*self.home.refresh()?)?;
            if !batch.batches.is_empty() {
                self.home.check_room(&logstore)?;
            }
            let routed = self.router.route(&self.home, &logstore, &batch.ranges, &batch.batches)?;
            let staged = self.journal.stage(batch, &routed)?;
            self.uncommitted =
                self.uncommitted.take().map(|it| Uncommitted::Staged(it.into_batch(), staged));
        }
        let Some(Uncommitted::Staged(_, staged)) = &self.uncommitted else { return Ok(()) };
        if self.journal.append(staged, &mut self.reporter)? {
            if staged.has_records() {
                self.retry.succeed();
                self.last_input = self.now();
            }
            self.uncommitted = None;
            self.source.acknowledge(&mut self.reporter);
            if self.journal.deliver(&mut self.reporter)? {
                return Ok(());
            }
        }
        self.recover()
    }

    fn on_idle(&mut self) -> Result<Step, HomeError> {
        self.retry.succeed();
        self.report_error();
        if !std::mem::replace(&mut self.has_been_idle, true) {
            self.last_status = None;
        }
        self.pause(self.poll_interval())
    }

    fn on_stall(
        &mut self,
        error: String,
        limit: Duration,
        started: Instant,
    ) -> Result<Step, HomeError> {
        let now = self.now();
        self.retry.fail((), started, now);
        if self.retry.has_failed_for(limit, now) {
            return self.end(Err(error));
        }
        self.report_error();
        self.pause(self.retry.remaining(now).unwrap_or_default())
    }

    fn end(&mut self, result: Result<(), String>) -> Result<Step, HomeError> {
        self.report_error();
        self.publish_status()?;
        Ok(self.after_gaps(result.err()).map_or(Step::Finished, Step::Failed))
    }

    fn report_error(&mut self) {
        self.reporter.error(self.after_gaps(self.source.error()));
    }

    /// The gaps that hold the job, and then `error`.
    fn after_gaps(&self, error: Option<String>) -> Option<String> {
        let gaps = status::describe_gaps(&self.job, self.journal.position());
        gaps.into_iter().chain(error).reduce(|gaps, error| format!("{gaps}\n{error}"))
    }

    fn on_home_error(&mut self, error: &HomeError, started: Instant) -> Step {
        let now = self.now();
        self.needs_recovery = true;
        let is_full = matches!(error, HomeError::Full(_));
        if is_full && self.has_room_been_made() {
            self.retry.succeed();
        }
        self.retry.fail((), started, now);
        if is_full {
            self.retry.retry_at(now + backoff(self.retry.count()).min(FULL_RETRY_INTERVAL));
        }
        self.reporter.error(Some(error.to_string()));
        if self.retry.has_failed_for(READ_AHEAD_KEPT_FOR, now)
            && !matches!(self.uncommitted, Some(Uncommitted::Staged(..)))
        {
            self.rewind();
        }
        if self.is_status_due() {
            // The error that is already being reported is the more useful one.
            self.publish_status().ok();
        }
        let is_transient = is_full || matches!(error, HomeError::Unavailable(_));
        match self.drain {
            Some(limit) if !is_transient || self.retry.has_failed_for(limit, now) => {
                Step::Failed(error.to_string())
            }
            _ => Step::After(self.retry.remaining(now).unwrap_or_default()),
        }
    }

    /// Whether records have expired from the full logstore since the last call. That is progress,
    /// even if it is not enough yet or another writer has taken the room.
    fn has_room_been_made(&mut self) -> bool {
        let Ok(logstore) = self.logstore(&self.home.catalog()) else { return false };
        let expired = logstore.shards.iter().map(|shard| shard.floor.stored_bytes).sum();
        self.expired_when_full.replace(expired).is_some_and(|before| before < expired)
    }

    /// Ends a step that has not failed.
    fn pause(&mut self, pause: Duration) -> Result<Step, HomeError> {
        if self.is_status_due() {
            self.publish_status()?;
        }
        Ok(Step::After(pause))
    }

    fn poll_interval(&self) -> Duration {
        let is_idle = self.home.clock().elapsed(self.last_input) >= IDLE_AFTER;
        let jobs = if is_idle { self.home.catalog().jobs.len() } else { 0 };
        POLL_INTERVAL.max(IDLE_INTERVAL_PER_JOB * jobs as u32)
    }

    fn is_status_due(&self) -> bool {
        let interval = self.poll_interval() * POLLS_PER_STATUS;
        self.last_status.is_none_or(|at| self.home.clock().elapsed(at) >= interval)
    }

    fn publish_status(&mut self) -> Result<(), HomeError> {
        let measured = self.source.status(self.journal.position());
        self.publish(measured, self.source.error())?;
        self.last_status = Some(self.now());
        Ok(())
    }

    fn publish(&self, measured: SourceStatus, error: Option<String>) -> Result<(), HomeError> {
        status::publish(&self.home, &self.job, &self.journal, self.source.share(), measured, error)
    }
}
