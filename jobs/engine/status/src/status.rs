//! How a job is doing, and why it is idle if it is. It is worked out from the home alone, so it is
//! the same from any machine, whether or not the job is running.

use std::collections::BTreeSet;

use logferry_home::journal::Totals;
use logferry_home::{Heartbeat, Home, HomeError, Id, Job, Name};
use logferry_parse::Counts;
use logferry_record::{Cursor, ShardId, Timestamp};
use serde::Serialize;

use crate::health::{Problem, ProblemKind};
use crate::survey::Survey;

/// What a job or a shard is doing, the least healthy first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It cannot make progress. Nothing is lost.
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
    /// Whether it has any problem.
    pub needs_attention: bool,
    /// What a person should deal with, the gravest first.
    pub problems: Vec<Problem>,
    /// What may be a mistake, but needs no attention if it is meant.
    pub warnings: Vec<String>,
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
    /// How many of an ETL job's dead letters have not been replayed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dead_letters_waiting: Option<u64>,
    /// Each shard of its source.
    pub shards: Vec<ShardStatus>,
}

impl JobStatus {
    /// Whether it has a problem of this kind.
    pub fn has(&self, kind: ProblemKind) -> bool {
        self.problems.iter().any(|problem| problem.kind == kind)
    }
}

/// What holds for all jobs of a home.
pub struct HomeState {
    /// The processes that run jobs now.
    pub(crate) running: Vec<Heartbeat>,
    /// The jobs whose latest run was a drain, after which nobody expects a process.
    pub(crate) drained: BTreeSet<Id>,
    /// Why its disk takes no more records, if it does not.
    pub(crate) full: Option<String>,
}

impl HomeState {
    /// As it is now.
    pub fn of(home: &Home) -> Result<Self, HomeError> {
        // A running process knows its own limit. On a disk with no room it cannot even say that.
        let running = home.running()?;
        let full = match running.is_empty() {
            true => home.check_free_space().err().map(|error| error.to_string()),
            false => running.iter().find_map(|process| process.full.clone()),
        };
        Ok(Self { running, drained: home.drained()?, full })
    }
}

/// Every job, by name.
pub fn of_all(home: &Home) -> Result<Vec<JobStatus>, HomeError> {
    let state = HomeState::of(home)?;
    home.refresh()?.jobs.values().map(|job| among(home, job, &state)).collect()
}

/// One job.
pub fn of_job(home: &Home, name: &Name) -> Result<JobStatus, HomeError> {
    let job = home.refresh()?.job(name)?.clone();
    among(home, &job, &HomeState::of(home)?)
}

/// One of many jobs.
pub fn among(home: &Home, job: &Job, state: &HomeState) -> Result<JobStatus, HomeError> {
    Survey::new(home, job, state)?.status()
}
