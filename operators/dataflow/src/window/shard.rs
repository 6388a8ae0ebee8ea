//! Everything that one job knows of one shard, as a state machine. It takes in headers, results and
//! replies from storage, and says what to read, attempt, journal and report next. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use logferry_home::journal::{Journal, Totals};
use logferry_home::{BatchHeader, Bookmark, Gap, HomeError, Job, Name, TaskError};
use logferry_record::{ShardId, Timestamp};
use logferry_runtime::Retry;

use super::cutter::Limits;
use super::schedule::Now;
use super::storage::{Answer, Call, Reply};
use super::tasks::Tasks;
use crate::config::{JobConfig, TaskPolicy};
use crate::environment::JobEnv;
use crate::messages::{Attempt, AttemptResult, JobEvent, Outcome};
use crate::prefetch::read_error;
use crate::read::{Credit, ReadItem, ReadRequest};

/// A call that found nothing changed is repeated after a pause, which doubles between these.
const POLL_MIN: Duration = Duration::from_millis(25);
const POLL_MAX: Duration = Duration::from_secs(1);

/// What a shard needs to know of its job.
pub(super) struct JobState<'a> {
    pub env: &'a JobEnv,
    pub config: &'a JobConfig,
    pub is_draining: bool,
    pub ended_early: &'a BTreeMap<ShardId, Outcome>,
}

/// What the operator is to do for a shard.
#[derive(Default)]
pub(super) struct Actions {
    pub credit: Option<Credit>,
    pub attempts: Vec<Attempt>,
    pub events: Vec<JobEvent>,
    pub call: Option<Call>,
    /// When to step again, by the monotonic clock and by the wall clock.
    pub wake_within: Option<Duration>,
    pub wake_at: Option<Timestamp>,
    /// Why the shard has ended, and whether it is complete: sealed, finished, and succeeded by
    /// children that this job knows of.
    pub ending: Option<(Outcome, bool)>,
}

impl Actions {
    /// True if there is nothing to wait for. Otherwise the shard is stepped again after `delay`.
    fn is_due(&mut self, delay: Option<Duration>) -> bool {
        self.wake_within = self.wake_within.into_iter().chain(delay).min();
        delay.is_none()
    }
}

/// Whether retention has removed the records that would be read next.
#[derive(Clone, Copy, PartialEq)]
enum Expiry {
    None,
    /// It has, and storage has yet to say whether they were this job's to take.
    Unexplained,
    /// It has, and they came after the job's end time.
    PastEnd,
}

pub(super) struct ShardState {
    id: ShardId,
    /// Absent until the journal has been read.
    tasks: Option<Tasks>,
    /// Absent also while an append is under way.
    journal: Option<Box<Journal>>,
    /// The journal is to be read again before anything more is cut or appended.
    is_stale: bool,
    are_parents_finished: bool,
    /// Whether this process has made sure that the shard is sealed.
    has_sealed: bool,
    expiry: Expiry,

    /// When the storage call that is under way began.
    call_started: Option<Instant>,
    /// Whether the job or its source has changed since then.
    is_call_outdated: bool,
    call_retry: Retry<TaskError>,
    /// The latest pause between calls that poll, and when it ends.
    poll: Option<(Duration, Instant)>,

    /// The credit that the reader holds, and the headers that it has sent against it so far.
    request: Option<ReadRequest>,
    requests: u64,
    page: Vec<BatchHeader>,
    read_retry: Retry<TaskError>,

    events: Vec<JobEvent>,
    reported_error: Option<String>,
}

impl ShardState {
    pub fn new(id: ShardId) -> Self {
        Self {
            id,
            tasks: None,
            journal: None,
            is_stale: false,
            are_parents_finished: false,
            has_sealed: false,
            expiry: Expiry::None,
            call_started: None,
            is_call_outdated: false,
            call_retry: Retry::default(),
            poll: None,
            request: None,
            requests: 0,
            page: Vec::new(),
            read_retry: Retry::default(),
            events: Vec::new(),
            reported_error: None,
        }
    }

    /// Everything received before this is committed. It is unknown until the journal has been read,
    /// and while that is stale, since the cutter may have skipped another process's open tasks.
    pub fn low_watermark(&self) -> Option<Timestamp> {
        self.tasks.as_ref().filter(|_| !self.is_stale).map(Tasks::low_watermark)
    }

    /// Forgets what storage said of the job as it was, and of a call that is still under way.
    pub fn on_update(&mut self, old: &Job, new: &Job, now: Instant) {
        self.is_call_outdated = self.call_started.is_some();
        if self.expiry == Expiry::PastEnd {
            self.expiry = Expiry::Unexplained;
        }
        // A later end gives the parents more to do.
        self.are_parents_finished &= old.end_time == new.end_time;
        if old != new {
            // An edit may have fixed whatever fails.
            self.tasks.iter_mut().for_each(|tasks| tasks.schedule.retry_now(now));
            self.call_retry.retry_at(now);
            self.read_retry.retry_at(now);
        }
    }

    pub fn on_read(&mut self, env: &JobEnv, number: u64, item: ReadItem) {
        let request = self.request.as_ref().filter(|request| request.number == number);
        let (Some(&ReadRequest { from, .. }), Some(tasks)) = (request, &mut self.tasks) else {
            return;
        };
        let end = match item {
            ReadItem::Header(header) => return self.page.push(header),
            ReadItem::End(end) => end,
        };
        self.request = None;
        match end {
            Ok(end) => {
                self.read_retry.succeed();
                tasks.cutter.add_page(from, std::mem::take(&mut self.page), end);
            }
            Err(HomeError::Expired(_)) if env.replay.is_none() => self.expiry = Expiry::Unexplained,
            Err(error) => {
                let now = env.process.instant();
                self.read_retry.fail(read_error(error, &env.name, env.replay.is_some()), now, now);
            }
        }
    }

    pub fn on_result(&mut self, env: &JobEnv, policy: &TaskPolicy, result: AttemptResult) {
        // Not every failure is journaled, so only a read shows if another process has done the task.
        self.is_stale |= result.result.is_err();
        if let Some(tasks) = &mut self.tasks {
            tasks.schedule.record_result(result, policy, Now::of(env.home()));
        }
    }

    pub fn on_reply(&mut self, env: &JobEnv, Reply { journal, result }: Reply) {
        let now = env.process.instant();
        let started = self.call_started.take().expect("a call was under way");
        let is_outdated = std::mem::take(&mut self.is_call_outdated);
        if let Some(journal) = journal {
            // After a failed append it is unknown whether the entry is there.
            self.is_stale = result.is_err();
            if let Some(tasks) = &mut self.tasks {
                // The table must also learn of tasks that another process or a lost reply finished.
                if journal.state().first_unfinished() > tasks.schedule.progress().first_unfinished()
                {
                    self.events.push(JobEvent::Committed(Totals::default()));
                }
                tasks.adopt(journal.state().clone());
            }
            self.journal = Some(journal);
        }
        let answer = match result {
            Ok(answer) => answer,
            Err(error @ HomeError::Expired(_)) if self.expiry == Expiry::Unexplained => {
                return self.call_retry.fail(read_error(error, &env.name, false), started, now);
            }
            Err(HomeError::Damaged(message)) => {
                let error = TaskError::permanent(format!("{message}; run `logferry doctor`"));
                return self.call_retry.fail(error, started, now);
            }
            Err(error) => return self.call_retry.fail(error.into(), started, now),
        };
        self.call_retry.succeed();
        match (answer, &mut self.tasks) {
            (Answer::Opened(start), tasks) => {
                *tasks = self.journal.as_ref().map(|it| Tasks::new(it.state().clone(), start));
            }
            (Answer::Appended(totals), Some(tasks)) if totals != Totals::default() => {
                // What is done before a drain's end is known is not among the bytes planned then.
                if tasks.cutter.drain_end().is_none() {
                    self.events.push(JobEvent::Planned(totals.bytes_in));
                }
                self.events.push(JobEvent::Committed(totals));
            }
            (Answer::DrainEnd(tail), Some(tasks)) => {
                let bytes = tail.end.raw_bytes.saturating_sub(tasks.done_to().raw_bytes);
                self.events.push(JobEvent::Planned(bytes));
                tasks.cutter.drain_to(tail);
            }
            // Either would last, so it is asked again of the job as it is now.
            (Answer::ParentsFinished(true) | Answer::Resume { has_ended: true, .. }, _)
                if is_outdated => {}
            (Answer::ParentsFinished(true), _) => {
                (self.are_parents_finished, self.poll) = (true, None)
            }
            (Answer::ParentsFinished(false), _) => self.pause_polls(now),
            (Answer::Sealed, _) => self.has_sealed = true,
            (Answer::CatalogChanged(notice), _) => {
                self.events.extend(notice.map(JobEvent::Notice));
                self.pause_polls(now);
            }
            (Answer::Resume { from, has_ended }, Some(tasks)) => {
                self.is_stale = true;
                self.expiry = if has_ended { Expiry::PastEnd } else { Expiry::None };
                tasks.skip_to(from);
                self.pause_polls(now);
            }
            _ => {}
        }
    }

    fn pause_polls(&mut self, now: Instant) {
        let pause = self.poll.map_or(POLL_MIN, |(last, _)| POLL_MAX.min(2 * last));
        self.poll = Some((pause, now + pause));
    }

    pub fn on_delete(&mut self) -> Actions {
        let mut actions = Actions { ending: Some((Outcome::Stopped, false)), ..Actions::default() };
        self.report(None, &mut actions);
        self.withdraw_credit(&mut actions);
        actions
    }

    /// Decides what is due.
    pub fn step(&mut self, job: &JobState) -> Actions {
        let (now, mut actions) = (Now::of(job.env.home()), Actions::default());
        let ending = self.halt(job, now);
        if ending.is_none() {
            self.advance(job, now, &mut actions);
        } else {
            self.withdraw_credit(&mut actions);
            if job.env.process.drain.is_some() && self.is_settled(job, now) {
                actions.ending = ending.map(|outcome| (outcome, false));
            } else {
                self.call(job, now, None, &mut actions);
            }
        }
        let error = match &actions.ending {
            None => self.error(job, now),
            Some((Outcome::GaveUp(error), _)) => Some(error.clone()),
            Some(_) => None,
        };
        self.report(error, &mut actions);
        actions
    }

    /// Why the shard is to start no more work, if it is not.
    fn halt(&self, job: &JobState, now: Now) -> Option<Outcome> {
        let JobState { env, config, .. } = job;
        let tasks_give_up = |Tasks { cutter, schedule, .. }: &Tasks| {
            schedule.should_give_up(&config.policy, now.instant)
                || schedule.is_empty() && cutter.is_held_by_clock(self.limits(job, now))
        };
        let gives_up = env.process.gives_up(&self.call_retry)
            || env.process.gives_up(&self.read_retry)
            || env.process.drain.is_some() && self.tasks.as_ref().is_some_and(tasks_give_up);
        if gives_up {
            self.error(job, now).map(Outcome::GaveUp)
        } else if config.job.stopped && env.replay.is_none() {
            Some(Outcome::Stopped)
        } else if self.awaits_parents(job) {
            self.ancestor_ended_early(job).map(|(parent, outcome)| match outcome {
                // That shard was still writable in this drain, so all of this one came later.
                Outcome::Finished => Outcome::Finished,
                _ => Outcome::GaveUp(format!("it waits for its parent, shard {parent}")),
            })
        } else {
            None
        }
    }

    fn limits<'a>(&self, JobState { config, .. }: &JobState<'a>, now: Now) -> Limits<'a> {
        Limits { rule: &config.rule, clock: config.source.clock_of(self.id), now: now.wall }
    }

    fn awaits_parents(&self, JobState { config, .. }: &JobState) -> bool {
        let is_child = || !config.source.shards[self.id.0 as usize].parents.is_empty();
        config.awaits_parents && !self.are_parents_finished && is_child()
    }

    fn ancestor_ended_early<'a>(&self, job: &JobState<'a>) -> Option<(ShardId, &'a Outcome)> {
        let parents = |shard: ShardId| &job.config.source.shards[shard.0 as usize].parents;
        let mut ancestors = BTreeSet::from_iter(parents(self.id));
        while let Some(&ancestor) = ancestors.pop_last().filter(|_| !job.ended_early.is_empty()) {
            if let Some(outcome) = job.ended_early.get(&ancestor) {
                return Some((ancestor, outcome));
            }
            ancestors.extend(parents(ancestor));
        }
        None
    }

    /// Whether nothing is under way, and nothing that could be journaled is left.
    fn is_settled(&self, job: &JobState, now: Now) -> bool {
        self.call_started.is_none()
            && self.tasks.as_ref().is_none_or(|Tasks { schedule, .. }| {
                let is_failing = self.is_stale && self.call_retry.error().is_some();
                !schedule.is_running()
                    && (is_failing || schedule.events(&job.config.policy, now.wall).is_empty())
            })
    }

    /// Cuts, attempts and reads what is due, and ends the shard if nothing is left.
    fn advance(&mut self, job: &JobState, now: Now, actions: &mut Actions) {
        let (JobConfig { policy, source, prepare, .. }, limits) =
            (job.config, self.limits(job, now));
        let awaits_parents = self.awaits_parents(job);
        let Some(tasks) = &mut self.tasks else {
            return self.call(job, now, Some(Call::OpenJournal), actions);
        };
        if job.is_draining && tasks.cutter.drain_end().is_none() {
            return self.call(job, now, Some(Call::FindDrainEnd), actions);
        } else if awaits_parents {
            return self.poll_call(job, now, Call::CheckParents, actions);
        }

        if self.expiry == Expiry::None
            && job.env.replay.is_none()
            && has_expired(job.config, self.id, tasks.cutter.uncut_from())
        {
            self.expiry = Expiry::Unexplained;
        }
        let is_unprepared = !self.is_stale
            && self.expiry == Expiry::None
            && tasks.cut(limits, policy, prepare.is_none());
        actions.attempts =
            tasks.schedule.start_attempts(self.id, job.env.worker, policy, now.instant);
        actions.is_due(tasks.schedule.next_retry(now.instant));
        actions.wake_at = tasks.cutter.deadline(limits).filter(|&deadline| deadline > now.wall);

        let has_children = !source.shards[self.id.0 as usize].children.is_empty();
        let (is_sealed, is_exhausted) = (tasks.cutter.is_sealed(), tasks.cutter.is_exhausted());
        let is_past_end = self.expiry == Expiry::PastEnd && job.is_draining;
        let withheld = if is_past_end { Some(0) } else { tasks.cutter.withheld_at_end(limits) };
        let withheld = withheld.filter(|_| tasks.schedule.is_empty() && !self.is_stale);
        if tasks.cutter.time_ahead(limits).is_some() {
            // The error goes away by itself if the clock catches up.
            actions.wake_at = Some(actions.wake_at.unwrap_or(Timestamp::MAX));
        }
        if let Some(prepare) = prepare.filter(|_| is_unprepared) {
            self.poll_call(job, now, Call::Prepare(prepare), actions);
        } else if self.expiry == Expiry::Unexplained {
            self.poll_call(job, now, Call::Resume, actions);
        } else if is_sealed && !has_children {
            // The children must have their capabilities before this shard drops its own.
            self.poll_call(job, now, Call::FindChildren, actions);
        } else if let Some(withheld) = withheld.filter(|_| self.is_settled(job, now)) {
            let outcome =
                if withheld == 0 { Outcome::Finished } else { Outcome::Withheld(withheld) };
            actions.ending = Some((outcome, is_exhausted));
            return self.withdraw_credit(actions);
        } else {
            let needs_seal = has_children && !is_sealed && !self.has_sealed;
            self.call(job, now, needs_seal.then_some(Call::Seal), actions);
        }
        self.grant_credit(job, now, actions);
    }

    /// As [`Self::call`], for a call that waits for something to change.
    fn poll_call(&mut self, job: &JobState, now: Now, call: Call, actions: &mut Actions) {
        let pause = self.poll.and_then(|(_, end)| end.checked_duration_since(now.instant));
        let is_due = actions.is_due(pause.filter(|pause| !pause.is_zero()));
        self.call(job, now, is_due.then_some(call), actions);
    }

    /// Starts an append if there is anything to journal, and otherwise the `wanted` call.
    fn call(&mut self, job: &JobState, now: Now, wanted: Option<Call>, actions: &mut Actions) {
        if self.call_started.is_some() {
            return;
        }
        let events =
            self.tasks.iter().flat_map(|it| it.schedule.events(&job.config.policy, now.wall));
        let (events, is_stale) = (Vec::from_iter(events), self.is_stale);
        let appends = is_stale || !events.is_empty();
        if !appends && wanted.is_none() {
            self.call_retry.succeed();
        } else if actions.is_due(self.call_retry.remaining(now.instant)) {
            let journal = self.journal.take_if(|_| appends);
            actions.call =
                journal.map(|journal| Call::Append { journal, events, is_stale }).or(wanted);
            self.call_started = Some(now.instant);
        }
    }

    /// Lets the reader read a page if the cutter has use for one.
    fn grant_credit(&mut self, job: &JobState, now: Now, actions: &mut Actions) {
        let Some(Tasks { cutter, .. }) = &self.tasks else { return };
        let is_paused = self.expiry != Expiry::None || job.env.replay.is_some() && !job.is_draining;
        let Some(from) = cutter.next_read().filter(|_| !is_paused) else {
            self.read_retry.succeed();
            return self.withdraw_credit(actions);
        };
        // Only a read that begins after a window's closing time can close it, and a drain's end
        // shows that there is more to read.
        let waits = cutter.is_caught_up()
            && !cutter.awaits_read(now.wall)
            && cutter.drain_end().is_none()
            && self.read_retry.error().is_none();
        let is_granted =
            self.request.as_ref().is_some_and(|it| it.from == from && (waits || !it.waits));
        if is_granted || !actions.is_due(self.read_retry.remaining(now.instant)) {
            return;
        }
        let JobConfig { job: stored, source, .. } = job.config;
        let gaps = stored.gaps_in(source, self.id);
        self.requests += 1;
        self.page.clear();
        self.request = Some(ReadRequest {
            number: self.requests,
            logstore: source.id,
            handle: job.env.home().shard(source, self.id).expect("the shard is in its logstore"),
            from,
            gaps,
            time: cutter.read_time(),
            is_caught_up: cutter.is_caught_up(),
            waits,
        });
        actions.credit = Some(Credit { shard: self.id, request: self.request.clone() });
    }

    fn withdraw_credit(&mut self, actions: &mut Actions) {
        if self.request.take().is_some() {
            actions.credit = Some(Credit { shard: self.id, request: None });
        }
    }

    /// What keeps the shard from going on.
    fn error(&self, job: &JobState, now: Now) -> Option<String> {
        let JobState { env, config, .. } = job;
        if let Some(error) = self.call_retry.error().or(self.read_retry.error()) {
            return Some(error.message.clone());
        }
        let Tasks { cutter, schedule, .. } = self.tasks.as_ref()?;
        let Some((cut, retry)) = schedule.failing() else {
            return Some(clock_ahead(
                &config.source.name,
                cutter.time_ahead(self.limits(job, now))?,
            ));
        };
        let mut message = retry.error()?.message.clone();
        if schedule.awaits_replan(cut.task, &config.policy) {
            message += &format!(
                " (this window was planned before the job was edited; to ship it with the new \
                 settings, run `logferry job replan {}`)",
                env.name
            );
        }
        Some(message)
    }

    /// Hands over the events since the last step, and `error` if it has changed.
    fn report(&mut self, error: Option<String>, actions: &mut Actions) {
        actions.events = std::mem::take(&mut self.events);
        if error != self.reported_error {
            self.reported_error.clone_from(&error);
            actions.events.push(JobEvent::Error(error));
        }
    }
}

/// Whether records from `from` on have expired, other than in gaps that the job may skip. They may
/// still be on the disk, but they are not to come back.
fn has_expired(JobConfig { job, source, .. }: &JobConfig, shard: ShardId, from: Bookmark) -> bool {
    let floor = source.shards[shard.0 as usize].floor;
    from.records < floor.records
        && Gap::records_between(&job.gaps_in(source, shard), from, floor)
            < floor.records - from.records
}

/// What a job says while the time of its logstore `name` stands at `time`, in the future.
fn clock_ahead(name: &Name, time: Timestamp) -> String {
    format!(
        "the receive time of logstore {name} is {time}, ahead of the clock, so windows do not close \
         on time; if this clock is right, run `logferry logstore reset-time {name}`"
    )
}
