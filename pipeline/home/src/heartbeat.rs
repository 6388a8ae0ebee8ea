//! Heartbeats: the notes that running processes renew in the home. Nothing is decided by them: they
//! only tell a person who is running, and what is wrong that could not be journaled.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use logferry_record::{ShardId, Timestamp};
use nix::errno::Errno;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use crate::{Home, HomeError, Id};

const FOLDER: &str = "presence";
/// The note that lists the jobs whose latest run was a drain.
const DRAINED: &str = "drained";
const TRUSTED_FOR: Duration = Duration::from_secs(30);
const KEPT_FOR: Duration = Duration::from_secs(3600);

/// What keeps a job from going on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ActiveError {
    /// The job.
    pub job: Id,
    /// The shard, unless it concerns the whole job.
    pub shard: Option<ShardId>,
    /// Since when.
    pub since: Timestamp,
    /// The latest cause.
    pub error: String,
}

/// One running process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heartbeat {
    /// Its note's name.
    pub id: Id,
    /// Its machine.
    pub host: String,
    /// Its process id there.
    pub pid: u32,
    /// When it wrote this.
    pub time: Timestamp,
    /// The jobs that it runs.
    pub jobs: Vec<Id>,
    /// What is wrong with them.
    #[serde(rename = "troubles")]
    pub errors: Vec<ActiveError>,
    /// Why it refuses new records, if its disk has less free space than it was told to keep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub full: Option<String>,
}

fn host_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

impl Heartbeat {
    /// How often a running process renews its note.
    pub const RENEWAL: Duration = Duration::from_secs(10);

    /// This process, with no jobs yet.
    pub fn of_this_process() -> Self {
        let (id, host, pid) = (Id::random(), host_name(), std::process::id());
        Self {
            id,
            host,
            pid,
            time: Timestamp::default(),
            jobs: Vec::new(),
            errors: Vec::new(),
            full: None,
        }
    }

    fn is_alive(&self, now: Timestamp) -> bool {
        let is_gone =
            || nix::sys::signal::kill(Pid::from_raw(self.pid as i32), None) == Err(Errno::ESRCH);
        // A note from a clock that was far ahead would otherwise be trusted until that time.
        let is_recent = now.since(self.time) < TRUSTED_FOR && self.time.since(now) < KEPT_FOR;
        is_recent && !(self.host == host_name() && is_gone())
    }
}

impl Home {
    /// Writes or renews a process's note.
    pub fn announce(&self, heartbeat: &Heartbeat) -> Result<(), HomeError> {
        let note = serde_json::to_vec(&Heartbeat { time: self.now(), ..heartbeat.clone() });
        let note = note.expect("plain data serialises");
        Ok(self.store().put_note(&format!("{FOLDER}/{}", heartbeat.id), note.into())?)
    }

    /// Removes a process's note, and those that killed processes left long ago.
    pub fn withdraw(&self, process: Id) -> Result<(), HomeError> {
        self.store().remove(&format!("{FOLDER}/{process}"))?;
        let notes = self.store().list(FOLDER)?;
        let now = SystemTime::from(self.now().datetime());
        let mut old = notes.iter().filter(|(_, written)| *written + KEPT_FOR < now);
        Ok(old.try_for_each(|(name, _)| self.store().remove(name))?)
    }

    /// The jobs whose latest run was a drain.
    pub fn drained(&self) -> Result<BTreeSet<Id>, HomeError> {
        let note = self.store().note(DRAINED)?;
        Ok(note.and_then(|note| serde_json::from_slice(&note).ok()).unwrap_or_default())
    }

    /// Notes whether the run that has `jobs` now is a drain.
    pub fn note_run(&self, jobs: &[Id], is_drain: bool) -> Result<(), HomeError> {
        let (old, catalog) = (self.drained()?, self.catalog());
        let (jobs, all) = (BTreeSet::from_iter(jobs), catalog.jobs.values().map(|job| job.id));
        let new = BTreeSet::from_iter(
            all.filter(|id| if jobs.contains(id) { is_drain } else { old.contains(id) }),
        );
        if new != old {
            self.store()
                .put_note(DRAINED, serde_json::to_vec(&new).expect("ids serialise").into())?;
        }
        Ok(())
    }

    /// The processes that seem to be running jobs.
    pub fn running(&self) -> Result<Vec<Heartbeat>, HomeError> {
        let mut running = Vec::new();
        for (name, _) in self.store().list(FOLDER)? {
            // A note may be torn by a power cut; its process is gone then.
            let note =
                self.store().note(&name)?.and_then(|note| serde_json::from_slice(&note).ok());
            running.extend(note.filter(|heartbeat: &Heartbeat| heartbeat.is_alive(self.now())));
        }
        Ok(running)
    }
}
