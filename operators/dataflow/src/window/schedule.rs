//! Which tasks of a shard to attempt, and what to journal next.
//!
//! No attempt starts before its cut is durable, and tasks are done in the order they were cut.
//! What to journal is worked out afresh from the journal as last seen, so after a lost race or an
//! append of unknown outcome it is enough to read the journal again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use logferry_home::journal::{
    Cut, Done, Event, FailedAttempt, KeyFormat, OpenTask, Progress, StagedResult,
};
use logferry_home::{ErrorKind, Home, SpecVersion, TaskError};
use logferry_record::{ShardId, Timestamp};
use logferry_runtime::{Retry, backoff};

use super::cutter::Window;
use super::replan;
use crate::config::{RetryPolicy, TaskPolicy};
use crate::environment::is_exhausted;
use crate::messages::{Attempt, AttemptOutput, AttemptResult};

/// A task's failed attempts beyond these are shown by `status` but not journaled.
const FAILURES_JOURNALED_MAX: u32 = 20;

/// One reading of both clocks: the wall clock for what is stored, the monotonic one for retries.
#[derive(Clone, Copy)]
pub(super) struct Now {
    pub wall: Timestamp,
    pub instant: Instant,
}

impl Now {
    pub fn of(home: &Home) -> Self {
        Self { wall: home.now(), instant: home.clock().instant() }
    }
}

/// What this process knows of an open task beyond the journal.
#[derive(Default)]
struct TaskState {
    /// When the attempt that is under way was sent.
    running_since: Option<Instant>,
    attempts: u32,
    /// The version that the latest attempt was made under.
    version: SpecVersion,
    /// The job's own version when that attempt began.
    job_version: SpecVersion,
    /// What a successful attempt made, until it is journaled.
    output: Option<AttemptOutput>,
    retry: Retry<TaskError>,
    unjournaled: Vec<Arc<FailedAttempt>>,
}

/// The tasks of one shard.
pub(super) struct Schedule {
    progress: Progress,
    /// Cuts that are not durable yet.
    proposed: Vec<Cut>,
    tasks: BTreeMap<u64, TaskState>,
    /// Tasks before this were cut by another run, which may have attempted them.
    inherited_to: u64,
}

impl Schedule {
    /// A schedule that goes on from a journal.
    pub fn new(progress: Progress) -> Self {
        let inherited_to = progress.next_task;
        Self { progress, proposed: Vec::new(), tasks: BTreeMap::new(), inherited_to }
    }

    /// The journal as last seen.
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// Takes in the journal's latest state. False if it holds cuts that this schedule did not
    /// propose, or a fence against those that it did; its own proposals are then dropped.
    pub fn adopt(&mut self, progress: Progress) -> bool {
        // The new cuts are as good as ours if as many of our proposals end at the same place.
        let newly_cut = (progress.next_task - self.progress.next_task) as usize;
        let is_ours = newly_cut == 0
            || self.proposed.get(newly_cut - 1).is_some_and(|cut| Some(cut.end) == progress.cut_to);
        let is_ours =
            is_ours && self.proposed[newly_cut..].iter().all(|it| it.version >= progress.cuts_from);
        if is_ours {
            self.proposed.drain(..newly_cut);
        } else {
            self.proposed.clear();
            self.inherited_to = progress.next_task;
        }
        // A running attempt is remembered until it reports, even if its task is finished.
        self.tasks.retain(|&task, state| {
            state.running_since.is_some() || task >= progress.first_unfinished()
        });
        for open in &progress.open {
            let Some(state) = self.tasks.get_mut(&open.cut.task) else { continue };
            state.unjournaled.retain(|failure| failure.attempt > journaled_attempts(open));
            // A task that has moved to another version starts afresh.
            if state.version != open.cut.version && state.running_since.is_none() {
                *state = TaskState { attempts: state.attempts, ..TaskState::default() };
            }
        }
        self.progress = progress;
        is_ours
    }

    /// Whether another window can be taken. None is while a task fails, so that few are tied to a
    /// definition that may turn out to be wrong.
    pub fn has_room(&self, policy: &TaskPolicy) -> bool {
        self.progress.open.len() + self.proposed.len() < policy.open_max && self.failing().is_none()
    }

    /// Whether the journal takes cuts only under a later version than this process has seen.
    pub fn is_fenced(&self, policy: &TaskPolicy) -> bool {
        policy.version < self.progress.cuts_from
    }

    /// Whether every window that was taken is finished.
    pub fn is_empty(&self) -> bool {
        self.first_time().is_none()
    }

    /// Plans a task for `window`, which must begin where the last one ended.
    pub fn propose(&mut self, window: Window, policy: &TaskPolicy) {
        let (Window { begin, end, first_time, last_time }, version) = (window, policy.version);
        let task = self.progress.next_task + self.proposed.len() as u64;
        let (key_format, endpoint) = (KeyFormat::Range, policy.replan.endpoint(version));
        self.proposed.push(Cut {
            task,
            begin,
            end,
            first_time,
            last_time,
            version,
            key_format,
            endpoint,
        });
    }

    /// Forgets the cuts that are not durable. No append may be under way.
    pub fn drop_proposals(&mut self) {
        self.proposed.clear();
    }

    /// Whether a task that has failed is to move to the job's present version.
    fn should_replan(&self, open: &OpenTask, policy: &TaskPolicy) -> bool {
        let state = self.tasks.get(&open.cut.task);
        // Since a failure from before the edit, the bucket may have appeared and another process
        // may have written to it. The next attempt shows whether it is still missing.
        let is_outdated = self.failure_of(open) == Some(ErrorKind::NoBucket)
            && state.is_some_and(|state| state.job_version != policy.version);
        open.result.is_none()
            && !is_outdated
            && state.is_none_or(|state| state.running_since.is_none() && state.output.is_none())
            && replan::may_move(open, self.failure_of(open), policy)
    }

    fn failure_of(&self, open: &OpenTask) -> Option<ErrorKind> {
        Some(self.tasks.get(&open.cut.task)?.retry.error()?.kind)
    }

    /// Whether `task` stays with its version until the user moves it, and moving it might help.
    pub fn awaits_replan(&self, task: u64, policy: &TaskPolicy) -> bool {
        self.progress.open.iter().filter(|open| open.cut.task == task).any(|open| {
            let failure = self.failure_of(open);
            open.cut.version >= policy.replan.allowed_before
                && replan::would_help(open, failure, policy)
                && !replan::may_move(open, failure, policy)
        })
    }

    /// The attempts to make now. While a task fails, only the oldest is tried.
    pub fn start_attempts(
        &mut self,
        shard: ShardId,
        owner: usize,
        policy: &TaskPolicy,
        now: Instant,
    ) -> Vec<Attempt> {
        let mut slots = if self.failing().is_some() { 1 } else { policy.running_max };
        let mut attempts = Vec::new();
        for open in self.progress.open.iter().filter(|open| open.result.is_none()) {
            let awaits_journal =
                self.should_replan(open, policy) || replan::needs_redirect(open, policy);
            let state = self.tasks.entry(open.cut.task).or_default();
            if state.output.is_some() {
                continue;
            }
            // A task keeps its slot while it runs or backs off, so later ones cannot overtake it.
            let Some(left) = slots.checked_sub(1) else { break };
            slots = left;
            if state.running_since.is_some()
                || awaits_journal
                || state.retry.remaining(now).is_some()
            {
                continue;
            }
            state.attempts = state.attempts.max(journaled_attempts(open)) + 1;
            (state.running_since, state.version) = (Some(now), open.cut.version);
            state.job_version = policy.version;
            attempts.push(Attempt {
                shard,
                owner,
                cut: open.cut,
                number: state.attempts,
                is_retry: state.attempts > 1 || open.cut.task < self.inherited_to,
                isolates: matches!(policy.retry, RetryPolicy::Rounds { retries, isolates: true, .. }
                    if state.retry.count() % (retries + 1) == retries),
            });
        }
        attempts
    }

    /// Takes in how an attempt ended.
    pub fn record_result(&mut self, result: AttemptResult, policy: &TaskPolicy, now: Now) {
        let AttemptResult { attempt: Attempt { cut, number, .. }, started, result } = result;
        // Another process may have finished or replanned the task meanwhile.
        let Some(open) = self.progress.open.iter().find(|open| open.cut == cut) else {
            self.tasks.remove(&cut.task);
            return;
        };
        let state = self.tasks.entry(cut.task).or_default();
        let sent = state.running_since.take().unwrap_or(now.instant);
        match result {
            Ok(mut made) => {
                (made.output.started, made.output.attempt) = (started, number);
                state.output = Some(made);
                state.retry.succeed();
            }
            Err(error) => {
                let is_new_version = open.last_failure.as_ref().is_some_and(|it| it.cut != cut);
                let failures = open.failures + state.unjournaled.len() as u32;
                // That append will find that the journal has moved on, and read it again.
                let is_superseded = error.kind == ErrorKind::Superseded;
                if is_new_version || is_superseded || failures < FAILURES_JOURNALED_MAX {
                    state.unjournaled.push(Arc::new(FailedAttempt {
                        cut,
                        attempt: number,
                        started,
                        finished: now.wall,
                        error: error.message.clone(),
                        log: error.log.clone(),
                    }));
                }
                state.retry.fail(error, sent, now.instant);
                if let RetryPolicy::Rounds { retries, pause, .. } = policy.retry {
                    let in_round = state.retry.count() % (retries + 1);
                    let pause = if in_round == 0 { pause } else { backoff(in_round) };
                    state.retry.retry_at(now.instant + pause);
                }
            }
        }
    }

    /// What to journal next. Output for a bucket is in place when its attempt succeeds, so its task
    /// is `Done` as soon as it is the oldest. Output for logstores first needs a `Result` entry,
    /// which picks the attempt to deliver.
    pub fn events(&self, policy: &TaskPolicy, now: Timestamp) -> Vec<Event> {
        let (mut events, mut is_oldest) = (Vec::new(), true);
        for open in &self.progress.open {
            let (cut, state) = (open.cut, self.tasks.get(&open.cut.task));
            let failures = state.iter().flat_map(|state| &state.unjournaled);
            events.extend(failures.cloned().map(Event::Failed));
            let finished = match (&open.result, state.and_then(|state| state.output.as_ref())) {
                (Some(result), _) => Some(&result.output),
                (None, Some(AttemptOutput { output, staged: None })) => Some(output),
                (None, Some(AttemptOutput { output, staged: Some(staged) })) => {
                    let result = StagedResult { output: output.clone(), staged: staged.clone() };
                    events.push(Event::Result(cut.task, result.into()));
                    None
                }
                (None, None) => None,
            };
            match finished.filter(|_| is_oldest).cloned() {
                Some(output) => {
                    events.push(Event::Done(Done { cut, output, finished: now }.into()))
                }
                None => is_oldest = false,
            }
            if self.should_replan(open, policy) {
                events.push(Event::Replan(cut.task, policy.version));
            } else if finished.is_none() && replan::needs_redirect(open, policy) {
                events.push(Event::Redirect(cut.task));
            }
        }
        events.extend(self.proposed.iter().copied().map(Event::Cut));
        events
    }

    /// The oldest task that is failing, and how.
    pub fn failing(&self) -> Option<(&Cut, &Retry<TaskError>)> {
        let waiting = self.progress.open.iter().filter(|open| open.result.is_none());
        let mut retries =
            waiting.filter_map(|open| Some((&open.cut, &self.tasks.get(&open.cut.task)?.retry)));
        retries.find(|(_, retry)| retry.error().is_some())
    }

    /// Whether a drain should give up on this shard. It does not while an edit may yet help.
    pub fn should_give_up(&self, policy: &TaskPolicy, now: Instant) -> bool {
        let Some((cut, retry)) = self.failing() else { return false };
        let has_no_retries = match policy.retry {
            RetryPolicy::Until(limit) => is_exhausted(retry, limit, now),
            RetryPolicy::Rounds { retries, .. } => retry.count() > retries,
        };
        // A task that may move does so once its failure is in the journal.
        let will_move = |open: &OpenTask| {
            let failed = OpenTask { failures: 1, ..open.clone() };
            open.cut == *cut && replan::may_move(&failed, self.failure_of(open), policy)
        };
        has_no_retries
            && retry.error().is_some_and(|error| error.kind != ErrorKind::Superseded)
            && !self
                .progress
                .open
                .iter()
                .any(|open| will_move(open) || self.should_replan(open, policy))
    }

    /// How long it is until the next retry.
    pub fn next_retry(&self, now: Instant) -> Option<Duration> {
        self.tasks.values().filter_map(|state| state.retry.remaining(now)).min()
    }

    /// Lets failing tasks be tried again at once.
    pub fn retry_now(&mut self, now: Instant) {
        self.tasks.values_mut().for_each(|state| state.retry.retry_at(now));
    }

    /// Whether any attempt has yet to report.
    pub fn is_running(&self) -> bool {
        self.tasks.values().any(|state| state.running_since.is_some())
    }

    /// When the oldest unfinished task's first batch was received.
    pub fn first_time(&self) -> Option<Timestamp> {
        let oldest = self.progress.open.front().map(|open| &open.cut);
        oldest.or(self.proposed.first()).map(|cut| cut.first_time)
    }
}

/// The number of the latest failed attempt in the journal.
fn journaled_attempts(open: &OpenTask) -> u32 {
    open.last_failure.as_ref().map_or(0, |failure| failure.attempt)
}
