//! Working out one job's status from its journals, its logstore and the processes' heartbeats.

use std::time::Duration;

use logferry_home::journal::Totals;
use logferry_home::{Backlog, Heartbeat, Home, HomeError, Job, Logstore, ShardInfo};
use logferry_record::{Cursor, ShardId, Timestamp};
use logferry_spec::{Spec, WindowTiming};

use crate::dead_letters::{count_waiting, left_behind};
use crate::health::{Problem, ProblemKind};
use crate::history::{self, Query};
use crate::status::{HomeState, JobStatus, Lag, ShardStatus, State};

/// How long a running process may take to start a new job and say so.
const START_ALLOWANCE: Duration = Duration::from_secs(5);
/// An ingest job counts as working for this long after it has stored a record.
const WORKING_AFTER_STORING: Duration = Duration::from_secs(5);

/// How long after its last record an ingest job may be without files.
const NO_INPUT_ALLOWANCE: Duration = Duration::from_secs(3600);
/// How long an ingest job waits for an unfinished line or archive.
const INGEST_WAIT: Duration = Duration::from_secs(90);

pub(crate) struct Survey<'a> {
    home: &'a Home,
    job: &'a Job,
    spec: Spec,
    home_state: &'a HomeState,
    /// Those that run this job.
    processes: Vec<&'a Heartbeat>,
    now: Timestamp,
}

impl<'a> Survey<'a> {
    pub fn new(home: &'a Home, job: &'a Job, all: &'a HomeState) -> Result<Self, HomeError> {
        let processes =
            all.running.iter().filter(|process| process.jobs.contains(&job.id)).collect();
        Ok(Self { home, job, spec: Spec::of(job)?, home_state: all, processes, now: home.now() })
    }

    pub fn status(&self) -> Result<JobStatus, HomeError> {
        let ((from, to), last_error) = (self.spec.ends(), self.reported_error(None));
        let awaited = if self.spec.reads_kafka() { "messages" } else { "lines" };
        let watching = || (State::Idle, format!("watching for new {awaited}"));
        let (state, reason) = self.halted(last_error.as_ref()).unwrap_or_else(watching);
        let mut status = JobStatus {
            job: self.job.name.clone(),
            kind: self.spec.kind(),
            state,
            reason,
            needs_attention: false,
            problems: Vec::new(),
            warnings: Vec::new(),
            from,
            to,
            file: self.job.file.clone(),
            processes: self.processes.iter().map(|p| format!("{}:{}", p.host, p.pid)).collect(),
            lag: Lag::default(),
            holds_back_expiry: false,
            last_error,
            last_success: None,
            totals: Totals::default(),
            input: None,
            dead_letters_waiting: None,
            shards: Vec::new(),
        };
        let surveyed = match self.job.source {
            Some(source) => {
                self.add_shards(self.home.catalog().logstore_by_id(source)?, &mut status)
            }
            None => self.add_input(&mut status),
        };
        // Damage in one job must not hide how the others are doing.
        if let Err(error) = surveyed {
            (status.state, status.reason) = (State::Failing, unreadable(&error));
            status.last_error = Some(status.reason.clone());
        }
        status.totals.rules.0.retain(|count| self.spec.has_rule(&count.rule));
        status.warnings.extend(status.totals.rules.warnings());
        self.conclude(&mut status);
        Ok(status)
    }

    /// Adds the problems that follow from the state, and lets the gravest give the reason.
    fn conclude(&self, status: &mut JobStatus) {
        let is_drained = self.home_state.drained.contains(&self.job.id)
            && status.lag.bytes == 0
            && status.lag.records == 0;
        let is_starting = !self.home_state.running.is_empty()
            && self.now.since(self.job.created) < START_ALLOWANCE;
        let is_explained = status.problems.iter().any(|problem| problem.message == status.reason);
        status.problems.extend(match status.state {
            State::Failing if !is_explained => {
                Some(Problem::new(ProblemKind::Failing, &status.reason))
            }
            State::NotRunning if !is_drained && !is_starting => {
                Some(Problem::new(ProblemKind::NotRunning, &status.reason))
            }
            State::Working | State::Waiting => {
                let planned =
                    self.spec.timing().map_or(INGEST_WAIT, |it| 2 * it.interval + it.delay);
                Problem::behind(Duration::from_secs(status.lag.seconds), planned)
            }
            _ => None,
        });
        status
            .problems
            .extend(self.home_state.full.iter().map(|it| Problem::new(ProblemKind::HomeFull, it)));
        status.problems.sort_by_key(|problem| problem.kind);
        status.problems.dedup_by_key(|problem| problem.kind);
        status.needs_attention = !status.problems.is_empty();
        if let Some(gravest) = status.problems.first().filter(|_| status.state != State::Stopped) {
            status.reason.clone_from(&gravest.message);
        }
    }

    /// What a running process says is wrong in `shard`, or with the whole job.
    fn reported_error(&self, shard: Option<ShardId>) -> Option<String> {
        let mut errors = self.processes.iter().flat_map(|process| &process.errors);
        errors.find(|it| (it.job, it.shard) == (self.job.id, shard)).map(|it| it.error.clone())
    }

    /// The state that holds whatever there is to do.
    fn halted(&self, error: Option<&String>) -> Option<(State, String)> {
        let name = &self.job.name;
        let start = self.job.file.as_ref().map_or("serve".to_owned(), |file| format!("run {file}"));
        match error {
            _ if self.job.stopped => {
                Some((State::Stopped, format!("`logferry job start {name}` resumes it")))
            }
            Some(error) if self.processes.is_empty() => {
                Some((State::Failing, format!("{error} (and no process runs it)")))
            }
            Some(error) => Some((State::Failing, error.clone())),
            None if self.processes.is_empty() => {
                Some((State::NotRunning, format!("no process runs it; start `logferry {start}`")))
            }
            None => None,
        }
    }

    fn add_input(&self, status: &mut JobStatus) -> Result<(), HomeError> {
        let ingest = logferry_sources::status(self.home, self.job)?;
        (status.totals.records_in, status.totals.records_out) =
            (ingest.counts.lines, ingest.counts.records);
        (status.input, status.last_success) = (Some(ingest.counts), ingest.last_stored);
        status.totals.bytes_in = ingest.bytes_read;
        status.totals.skipped = ingest.skipped;
        (status.lag.records, status.lag.bytes) = (ingest.unread_records, ingest.unread_bytes);
        status.lag.seconds = ingest.unread_since.map_or(0, |since| self.now.since(since).as_secs());
        // A spool folder that is empty for a while is no fault, once the job has had files.
        let is_spool = ingest.files > 0
            && ingest.last_stored.is_some_and(|at| self.now.since(at) < NO_INPUT_ALLOWANCE);
        if let Some(message) = ingest.no_match.filter(|_| !is_spool && !self.job.stopped) {
            status
                .problems
                .push(Problem::new(ProblemKind::NoInput, format!("{message}; check `paths`")));
            status.state = status.state.min(State::Waiting);
        }
        if let Some(error) =
            ingest.input_error.filter(|_| status.state != State::Failing && !self.job.stopped)
        {
            (status.state, status.reason) = (State::Failing, error.clone());
            status.last_error = Some(error);
        }
        if let Some(gaps) = ingest.gaps {
            status.problems.push(Problem::new(ProblemKind::Expired, &gaps));
            if !self.job.stopped {
                status.last_error.get_or_insert_with(|| gaps.clone());
                (status.state, status.reason) = (State::Failing, gaps);
            }
        }
        let has_just_stored =
            ingest.last_stored.is_some_and(|at| self.now.since(at) < WORKING_AFTER_STORING);
        if status.state == State::Idle && (has_just_stored || status.lag.records > 0) {
            let input = if self.spec.reads_kafka() { "Kafka" } else { "files" };
            (status.state, status.reason) = (State::Working, format!("reading {input}"));
        } else if status.state == State::Idle && status.lag.bytes > 0 {
            (status.state, status.reason) =
                (State::Waiting, "waiting for a line or an archive to be completed".to_owned());
        }
        Ok(())
    }

    fn add_shards(&self, source: &Logstore, status: &mut JobStatus) -> Result<(), HomeError> {
        let (mut has_records, mut has_any_before_end) = (false, false);
        for info in &source.shards {
            let shard = match self.home.backlog(self.job, source, info.id) {
                Ok(backlog) => {
                    status.totals.add(&backlog.progress.totals);
                    status.last_success = status.last_success.max(backlog.progress.last_done);
                    has_records |= backlog.tail.end.records > info.floor.records;
                    has_any_before_end |=
                        backlog.progress.next_task > 0 || backlog.end.records > info.floor.records;
                    let problem = self.problem_in(source, info.id, &backlog);
                    let shard =
                        self.shard(source, info, &backlog, problem.as_ref(), &status.shards);
                    status.problems.extend(problem);
                    shard
                }
                // One damaged shard must not hide how the others are doing.
                Err(error) => ShardStatus {
                    shard: info.id,
                    state: State::Failing,
                    reason: unreadable(&error),
                    cursor: Cursor::default(),
                    end_cursor: Cursor::default(),
                    lag: Lag::default(),
                    last_error: Some(unreadable(&error)),
                },
            };
            status.lag.records += shard.lag.records;
            status.lag.bytes += shard.lag.bytes;
            status.lag.seconds = status.lag.seconds.max(shard.lag.seconds);
            status.last_error = status.last_error.take().or_else(|| shard.last_error.clone());
            status.shards.push(shard);
        }
        let worst = status.shards.iter().min_by_key(|shard| shard.state);
        if let Some(worst) = worst.filter(|_| status.state != State::Failing) {
            (status.state, status.reason) = (worst.state, worst.reason.clone());
        }
        let is_overdue =
            |ttl: Duration| status.lag.records > 0 && status.lag.seconds >= ttl.as_secs();
        status.holds_back_expiry =
            source.ttl.is_some_and(|ttl| is_overdue(ttl) || self.job.stopped);
        if status.state == State::Finished && has_records && !has_any_before_end {
            status.problems.push(Problem::nothing_in_range(&source.name));
        }
        self.add_uncommitted_rows(status)?;
        self.add_dead_letters(status)
    }

    /// Rows that are in the bucket reach the readers of an Iceberg table only with a commit.
    fn add_uncommitted_rows(&self, status: &mut JobStatus) -> Result<(), HomeError> {
        let waiting = logferry_table::uncommitted_rows(self.home, self.job);
        let waiting = waiting.map_err(|error| HomeError::Unavailable(error.to_string()))?;
        let Some((rows, oldest)) = waiting else { return Ok(()) };
        status.lag.records += rows;
        status.lag.seconds = status.lag.seconds.max(self.now.since(oldest).as_secs());
        if matches!(status.state, State::Idle | State::Finished) {
            let waits = || (State::Waiting, "waiting for the next commit to its table".to_owned());
            (status.state, status.reason) = self.halted(None).unwrap_or_else(waits);
        }
        Ok(())
    }

    fn add_dead_letters(&self, status: &mut JobStatus) -> Result<(), HomeError> {
        status.dead_letters_waiting = count_waiting(self.home, self.job)?;
        let Some(waiting @ 1..) = status.dead_letters_waiting else {
            let left = left_behind(self.home, self.job)?;
            status
                .problems
                .extend(left.map(|(it, count)| Problem::letters_left_behind(&it, count)));
            return Ok(());
        };
        let mut problem = Problem::dead_letters(&self.job.name, waiting);
        let latest = history::tasks(self.home, self.job, &Query { limit: 1, ..Query::default() })?;
        let delivers_nothing = latest.iter().any(|task| {
            task.dead_letters > 0 && task.dead_letters + task.filtered == task.records_in
        });
        if delivers_nothing && status.state > State::Stopped {
            problem.message =
                format!("every record of its latest task failed, and {}", problem.message);
            (status.state, status.reason) = (State::Failing, problem.message.clone());
        }
        status.problems.push(problem);
        Ok(())
    }

    /// What keeps the job from going on in a shard, whether or not a process has met it yet.
    fn problem_in(&self, source: &Logstore, shard: ShardId, backlog: &Backlog) -> Option<Problem> {
        let Backlog { expired, tail, .. } = backlog;
        let is_ahead =
            !backlog.has_reached_end && source.clock_of(shard).is_ahead(tail.time, self.now);
        match expired {
            Some(gap) => Some(Problem::expired(&self.job.name, &source.name, gap)),
            None => is_ahead.then(|| Problem::clock_ahead(&source.name, tail.time)),
        }
    }

    fn shard(
        &self,
        source: &Logstore,
        info: &ShardInfo,
        backlog: &Backlog,
        problem: Option<&Problem>,
        earlier: &[ShardStatus],
    ) -> ShardStatus {
        let Backlog { progress, done_to, end, oldest, tail, .. } = backlog;
        let oldest = oldest.map(|time| source.clock_of(info.id).corrected(time));
        let failing = progress.open.iter().filter(|open| open.result.is_none());
        let journaled = failing.filter_map(|open| open.last_failure.as_ref()).next();
        let last_error = (problem.map(|problem| problem.message.clone()))
            .or_else(|| self.reported_error(Some(info.id)))
            .or_else(|| Some(journaled?.error.clone()));
        let has_ended = self.job.end_time.is_some_and(|end| end <= self.now);
        let is_ordered = self.spec.waits_for_parent_shards();
        let parent =
            info.parents.iter().find(|id| is_ordered && earlier[id.0 as usize].lag.records > 0);

        let (state, reason) =
            match (self.halted(last_error.as_ref()), oldest, progress.open.front(), parent) {
                _ if let Some(problem) = problem.filter(|_| !self.job.stopped) => {
                    (State::Failing, problem.message.clone())
                }
                (_, None, ..) if tail.sealed => {
                    (State::Finished, "it is read-only, and all of it is done".to_owned())
                }
                (_, None, ..) if has_ended => (State::Finished, "it has reached end_at".to_owned()),
                (Some(halted), ..) => halted,
                (_, _, Some(open), _) => (
                    State::Working,
                    format!("cursors {} to {}", open.cut.begin.cursor, open.cut.end.cursor),
                ),
                (_, None, ..) => (State::Idle, "no new data".to_owned()),
                (.., Some(parent)) => {
                    (State::Waiting, format!("waiting for its parent, shard {parent}"))
                }
                (_, Some(oldest), ..) => (State::Waiting, self.wait_of(oldest)),
            };
        let lag = Lag {
            records: end.records - done_to.records,
            bytes: end.raw_bytes - done_to.raw_bytes,
            seconds: oldest.map_or(0, |oldest| self.now.since(oldest).as_secs()),
        };
        ShardStatus {
            shard: info.id,
            state,
            reason,
            cursor: done_to.cursor,
            end_cursor: end.cursor,
            lag,
            last_error,
        }
    }

    fn wait_of(&self, oldest: Timestamp) -> String {
        let WindowTiming { interval, delay } = self.spec.timing().unwrap_or_default();
        let (what, wait) = if delay > interval { ("delay", delay) } else { ("interval", interval) };
        let left = Duration::from_secs((oldest + wait).since(self.now).as_secs() + 1);
        format!(
            "waiting for the {what}; the next task is due within {}",
            humantime::format_duration(left)
        )
    }
}

fn unreadable(error: &HomeError) -> String {
    match error {
        HomeError::Damaged(_) => format!("{error}; run `logferry doctor`"),
        _ => error.to_string(),
    }
}
