//! The work behind the console: statistics, replays of dead letters, and audits of buckets.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use logferry_cluster::Topology;
use logferry_console::{Backend, VerifyMode, Work};
use logferry_engine::{Engine, Jobs, Launch};
use logferry_home::{Home, HomeError, Job, Name};
use logferry_stats::{Statistics, StatsQuery};
use logferry_table::{ContentsReader, Mode};
use serde_json::{Value, json};

const REPLAY_MEMORY_BYTES: usize = 32 << 20;
const REPLAY_GIVE_UP_AFTER: Duration = Duration::from_secs(30);

pub struct ConsoleBackend {
    home: Home,
    statistics: Statistics,
    contents: Mutex<ContentsReader>,
}

impl ConsoleBackend {
    pub fn start(home: &Home) -> Self {
        Self {
            home: home.clone(),
            statistics: Statistics::start(home.clone()),
            contents: Mutex::default(),
        }
    }
}

impl Backend for ConsoleBackend {
    fn statistics(&self, job: &Arc<Job>, minutes: u32, lag: Duration) -> Result<Value, HomeError> {
        let query = StatsQuery { job: job.clone(), shard: None, minutes, lag };
        Ok(json!(self.statistics.report(query)?))
    }

    fn contents(&self, job: &Job, limit: usize) -> Result<Value, HomeError> {
        let mut reader = self.contents.lock().unwrap_or_else(PoisonError::into_inner);
        let contents = reader.read(&self.home, job, limit);
        Ok(json!(contents.map_err(|error| HomeError::Unavailable(error.to_string()))?))
    }

    fn prepare_replay(&self, job: Arc<Job>) -> Result<Work, HomeError> {
        let engine = Engine::new(Launch {
            home: self.home.clone(),
            jobs: Jobs::Replay(job),
            topology: Topology::alone(1),
            memory_bytes: REPLAY_MEMORY_BYTES,
            drain: Some(REPLAY_GIVE_UP_AFTER),
        })?;
        // No `Engine::leave`: that would stop the functions of every job in this process.
        Ok(Box::new(move || {
            engine.run(|_| {}).map_err(|error| error.to_string())?;
            Ok(json!(engine.summary().jobs.pop()))
        }))
    }

    fn prepare_verify(&self, job: Name, mode: VerifyMode) -> Work {
        let home = self.home.clone();
        let mode = match mode {
            VerifyMode::Check => Mode::Check,
            VerifyMode::Repair => Mode::Repair,
            VerifyMode::Adopt => Mode::Adopt,
        };
        Box::new(move || {
            let audit = logferry_table::verify(&home, &job, mode, &|_, _| {});
            audit.map(|audit| json!(audit)).map_err(|error| error.to_string())
        })
    }
}
