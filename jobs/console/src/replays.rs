//! The replays that were started from the console: one at a time for a job, and a few in all.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use logferry_home::{Catalog, Id, Job};
use serde::Serialize;

use crate::backend::{Replay, ReplayResult};
use crate::error::{ConsoleError, ConsoleResult};

const REPLAYS_AT_ONCE: usize = 4;

#[derive(Clone, Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub(crate) enum ReplayState {
    Running,
    Ended(ReplayResult),
}

/// The latest replay of each job.
#[derive(Clone, Default)]
pub(crate) struct Replays(Arc<Mutex<HashMap<Id, ReplayState>>>);

impl Replays {
    fn by_job(&self) -> MutexGuard<'_, HashMap<Id, ReplayState>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn latest(&self, job: Id) -> Option<ReplayState> {
        self.by_job().get(&job).cloned()
    }

    /// Runs `replay` on a thread of its own, unless too many are running.
    pub fn start(&self, catalog: &Catalog, job: &Job, replay: Replay) -> ConsoleResult<()> {
        let (id, mut replays) = (job.id, self.by_job());
        let is_running = |state: &ReplayState| matches!(state, ReplayState::Running);
        replays.retain(|id, it| is_running(it) || catalog.jobs.values().any(|job| job.id == *id));
        if replays.get(&id).is_some_and(is_running) {
            return Err(ConsoleError::bad(format!("job {} is being replayed already", job.name)));
        } else if replays.values().filter(|it| is_running(it)).count() >= REPLAYS_AT_ONCE {
            return Err(ConsoleError::bad(format!(
                "{REPLAYS_AT_ONCE} replays are running; wait for one to end"
            )));
        }
        replays.insert(id, ReplayState::Running);
        let this = self.clone();
        std::thread::spawn(move || {
            let result = replay();
            this.by_job().insert(id, ReplayState::Ended(result));
        });
        Ok(())
    }
}
