//! Long work that was started from the console. Each piece runs on a thread of its own, and
//! outlives the page that asked for it. This server remembers how the latest of each kind ended.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use logferry_home::{Home, Id};
use serde::Serialize;
use serde_json::Value;

use crate::backend::Work;
use crate::error::{ConsoleError, ConsoleResult};

/// Of replays and bucket checks. The check of the home is beside these, so root can always start it.
const JOBS_AT_ONCE: usize = 4;

/// What runs at most once at a time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    Replay(Id),
    Verify(Id),
    Doctor,
}

#[derive(Clone, Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub(crate) enum State {
    NotRun,
    Running,
    Ended { time: String, result: Value },
    Failed { time: String, error: String },
}

#[derive(Clone, Default)]
pub(crate) struct Background(Arc<Mutex<HashMap<Subject, State>>>);

impl Background {
    fn states(&self) -> MutexGuard<'_, HashMap<Subject, State>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn latest(&self, subject: Subject) -> State {
        self.states().get(&subject).cloned().unwrap_or(State::NotRun)
    }

    /// Starts `work`, unless it is running already or too much else is.
    pub fn start(&self, home: &Home, subject: Subject, work: Work) -> ConsoleResult<()> {
        let (catalog, mut states) = (home.catalog(), self.states());
        let is_running = |state: &State| matches!(state, State::Running);
        states.retain(|subject, state| match subject {
            Subject::Replay(id) | Subject::Verify(id) => {
                is_running(state) || catalog.jobs.values().any(|job| job.id == *id)
            }
            Subject::Doctor => true,
        });
        let running = states.values().filter(|state| is_running(state)).count();
        if states.get(&subject).is_some_and(is_running) {
            return Err(ConsoleError::bad("this is running already"));
        } else if subject != Subject::Doctor && running >= JOBS_AT_ONCE {
            let message = format!("{running} replays and checks are running; wait for one to end");
            return Err(ConsoleError::bad(message));
        }
        states.insert(subject, State::Running);
        let (this, home) = (self.clone(), home.clone());
        std::thread::spawn(move || {
            let crashed = |_| Err("it crashed; the server's log says why".to_owned());
            let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(crashed);
            let time = home.now().to_string();
            let ended = match outcome {
                Ok(result) => State::Ended { time, result },
                Err(error) => State::Failed { time, error },
            };
            this.states().insert(subject, ended);
        });
        Ok(())
    }
}
