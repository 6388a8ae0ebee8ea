//! How a job is doing, and why it is idle if it is. It is worked out from the home alone, so it is
//! the same from any machine, whether or not the job is running.

use std::time::Duration;

use logferry_home::journal::Totals;
use logferry_home::{Backlog, Heartbeat, Home, HomeError, Job, Logstore, Name, ShardInfo};
use logferry_parse::Counts;
use logferry_record::{Cursor, ShardId, Timestamp};
use logferry_spec::{Spec, WindowTiming};
use serde::Serialize;

/// What a job or a shard is doing, the least healthy first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Its attempts fail. Nothing is lost.
    Failing,
    /// No process runs it.
    NotRunning,
    /// Someone has stopped it.
    Stopped,
    /// A task is under way.
    Working,
    /// It has data, and waits for its interval, its delay or a parent shard.
    Waiting,
    /// There is no new data.
    Idle,
    /// No more data will come.
    Finished,
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Failing => "failing",
            Self::NotRunning => "not running",
            Self::Stopped => "stopped",
            Self::Working => "working",
            Self::Waiting => "waiting",
            Self::Idle => "idle",
            Self::Finished => "finished",
        })
    }
}

/// What is not finished yet.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Lag {
    /// Its records.
    pub records: u64,
    /// Its raw bytes.
    pub bytes: u64,
    /// How long ago the oldest of it was received.
    pub seconds: u64,
}

/// A job in one shard.
#[derive(Clone, Debug, Serialize)]
pub struct ShardStatus {
    /// The shard.
    pub shard: ShardId,
    /// What it is doing.
    pub state: State,
    /// Why, in words.
    pub reason: String,
    /// Everything before this is finished.
    pub cursor: Cursor,
    /// Where its work ends for now.
    pub end_cursor: Cursor,
    /// What lies between.
    pub lag: Lag,
    /// Why its oldest unfinished task last failed.
    pub last_error: Option<String>,
}

/// A job.
#[derive(Clone, Debug, Serialize)]
pub struct JobStatus {
    /// Its name.
    pub job: Name,
    /// `ingest`, `etl` or `ship`.
    pub kind: &'static str,
    /// What its least healthy shard is doing.
    pub state: State,
    /// Why, in words.
    pub reason: String,
    /// What it reads.
    pub from: String,
    /// What it writes.
    pub to: Option<String>,
    /// The job file that it came from.
    pub file: Option<String>,
    /// The processes that run it, as `HOST:PID`.
    pub processes: Vec<String>,
    /// Over all shards.
    pub lag: Lag,
    /// Whether records outlive their TTL because it has not finished them.
    pub holds_back_expiry: bool,
    /// The latest error that still stands.
    pub last_error: Option<String>,
    /// When it last finished a task.
    #[serde(serialize_with = "crate::history::optional_time")]
    pub last_success: Option<Timestamp>,
    /// All that it has ever finished.
    pub totals: Totals,
    /// What became of the lines that an ingest job read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Counts>,
    /// Each shard of its source.
    pub shards: Vec<ShardStatus>,
}

/// Every job, by name.
pub fn of_all(home: &Home) -> Result<Vec<JobStatus>, HomeError> {
    let running = home.running()?;
    home.refresh()?.jobs.values().map(|job| among(home, job, &running)).collect()
}

/// One job.
pub fn of_job(home: &Home, name: &Name) -> Result<JobStatus, HomeError> {
    let job = home.refresh()?.job(name)?.clone();
    among(home, &job, &home.running()?)
}

/// One of many jobs, with what [`Home::running`] gave.
pub fn among(home: &Home, job: &Job, running: &[Heartbeat]) -> Result<JobStatus, HomeError> {
    Survey::new(home, job, running)?.job()
}

struct Survey<'a> {
    home: &'a Home,
    job: &'a Job,
    spec: Spec,
    processes: Vec<&'a Heartbeat>,
    now: Timestamp,
}

impl<'a> Survey<'a> {
    fn new(home: &'a Home, job: &'a Job, running: &'a [Heartbeat]) -> Result<Self, HomeError> {
        let processes = running.iter().filter(|process| process.jobs.contains(&job.id)).collect();
        Ok(Self { home, job, spec: Spec::of(job)?, processes, now: home.now() })
    }

    fn trouble(&self, shard: Option<ShardId>) -> Option<String> {
        let mut troubles = self.processes.iter().flat_map(|process| &process.errors);
        troubles.find(|t| (t.job, t.shard) == (self.job.id, shard)).map(|t| t.error.clone())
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

    fn job(&self) -> Result<JobStatus, HomeError> {
        let ((from, to), last_error) = (self.spec.ends(), self.trouble(None));
        let watching = || (State::Idle, "watching for new lines".to_owned());
        let (state, reason) = self.halted(last_error.as_ref()).unwrap_or_else(watching);
        let mut status = JobStatus {
            job: self.job.name.clone(),
            kind: self.spec.kind(),
            state,
            reason,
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
            shards: Vec::new(),
        };
        match self.job.source {
            Some(source) => {
                self.add_shards(self.home.catalog().logstore_by_id(source)?, &mut status)
            }
            None => {
                let ingest = logferry_sources::status(self.home, self.job)?;
                (status.totals.records_in, status.totals.records_out) =
                    (ingest.counts.lines, ingest.counts.records);
                (status.input, status.last_success) = (Some(ingest.counts), ingest.last_stored);
                if state == State::Idle
                    && ingest.last_stored.is_some_and(|at| self.now.since(at).as_secs() < 5)
                {
                    (status.state, status.reason) = (State::Working, "reading files".to_owned());
                }
            }
        }
        Ok(status)
    }

    fn add_shards(&self, source: &Logstore, status: &mut JobStatus) {
        for info in &source.shards {
            let backlog = self.home.backlog(self.job, source, info.id);
            let shard = match &backlog {
                Ok(backlog) => self.shard(info, backlog, &status.shards),
                // One damaged shard must not hide how the others are doing.
                Err(error) => ShardStatus {
                    shard: info.id,
                    state: State::Failing,
                    reason: error.to_string(),
                    cursor: Cursor::default(),
                    end_cursor: Cursor::default(),
                    lag: Lag::default(),
                    last_error: Some(error.to_string()),
                },
            };
            if let Ok(Backlog { progress, .. }) = &backlog {
                status.totals.add(&progress.totals);
                status.last_success = status.last_success.max(progress.last_done);
            }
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
    }

    fn shard(&self, info: &ShardInfo, backlog: &Backlog, earlier: &[ShardStatus]) -> ShardStatus {
        let Backlog { progress, done_to, end, oldest, tail, .. } = backlog;
        let failing = progress.open.iter().filter(|open| open.result.is_none());
        let journaled = failing.filter_map(|open| open.last_failure.as_ref()).next();
        let last_error = self.trouble(Some(info.id)).or_else(|| Some(journaled?.error.clone()));
        let has_ended = self.job.end_time.is_some_and(|end| end <= self.now);
        let is_ordered = self.spec.waits_for_parent_shards();
        let parent =
            info.parents.iter().find(|id| is_ordered && earlier[id.0 as usize].lag.records > 0);

        let (state, reason) =
            match (self.halted(last_error.as_ref()), oldest, progress.open.front(), parent) {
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
                (_, Some(oldest), ..) => (State::Waiting, self.wait_of(*oldest)),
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
