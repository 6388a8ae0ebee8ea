//! An ETL job's dead letters, and replaying them. A replay runs in this process, as
//! `logferry replay` would run it, and outlives the page that asked for it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use logferry_cluster::Topology;
use logferry_engine::{Engine, JobSummary, Jobs, Launch};
use logferry_home::{Id, Name};
use logferry_record::Record;
use logferry_server::{Right, SeenJob};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::gate::Call;
use crate::records::{self, Ends};
use crate::refusal::{Answer, Refusal};

const MEMORY_BYTES: usize = 32 << 20;
const GIVE_UP_AFTER: Duration = Duration::from_secs(30);
const REPLAYS_AT_ONCE: usize = 4;

#[derive(Clone, Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
enum Progress {
    Running,
    Ended { summary: Option<Box<JobSummary>>, error: Option<String> },
}

/// The latest replay of each job.
#[derive(Default)]
pub(crate) struct Replays(Mutex<HashMap<Id, Progress>>);

impl Replays {
    fn by_job(&self) -> MutexGuard<'_, HashMap<Id, Progress>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Deserialize)]
struct Arguments {
    name: Name,
}

pub(crate) fn show(call: &Call) -> Answer {
    let (Arguments { name }, home) = (call.arguments()?, call.home());
    let SeenJob { job, spec } = call.jobs().get(&name)?;
    let place = spec.dead_letter();
    let Some(place) = place else { return Ok(json!({ "logstore": null })) };
    if !call.principal.may(Right::Read, place) {
        return Ok(json!({ "logstore": place, "letters": null }));
    }
    // Read first, so that the letters are no older than a replay that is said to have ended.
    let replay = call.console.replays.by_job().get(&job.id).cloned();
    let (logstore, owner) = (home.catalog().logstore(place)?.clone(), name.to_string());
    let is_own = |record: &Record<'_>| {
        let jobs = record.fields().filter(|(key, _)| *key == "__job__");
        jobs.last().is_some_and(|(_, job)| job.bytes == owner.as_bytes())
    };
    let (letters, ends) = records::latest(home, &logstore, &Ends::new(), is_own)?;
    let mut replayed_to = BTreeMap::new();
    for &shard in ends.keys() {
        let mut journal = home.journal(&job.replay_folder(logstore.id, shard));
        replayed_to.insert(shard, journal.refresh()?.done_to().unwrap_or_default().cursor);
    }
    let letters = letters.iter().map(|letter| {
        json!({ "record": letter, "replayed": letter.cursor < replayed_to[&letter.shard] })
    });
    Ok(json!({ "logstore": place, "letters": Vec::from_iter(letters), "replay": replay }))
}

pub(crate) fn replay(call: &Call) -> Answer {
    let Arguments { name } = call.arguments()?;
    let SeenJob { job, spec } = call.jobs().get(&name)?;
    if !call.principal.may_manage_job(&spec) {
        return Err(Refusal::forbidden(format!("this key may not manage job {name}")));
    }
    let (id, console) = (job.id, Arc::clone(&call.console));
    let engine = Engine::new(Launch {
        home: call.home().clone(),
        jobs: Jobs::Replay(job),
        topology: Topology::alone(1),
        memory_bytes: MEMORY_BYTES,
        drain: Some(GIVE_UP_AFTER),
    })?;

    let (catalog, mut replays) = (call.home().catalog(), call.console.replays.by_job());
    let is_running = |progress: &Progress| matches!(progress, Progress::Running);
    replays.retain(|id, it| is_running(it) || catalog.jobs.values().any(|job| job.id == *id));
    if replays.get(&id).is_some_and(is_running) {
        return Err(Refusal::bad(format!("job {name} is being replayed already")));
    } else if replays.values().filter(|it| is_running(it)).count() >= REPLAYS_AT_ONCE {
        return Err(Refusal::bad(format!(
            "{REPLAYS_AT_ONCE} replays are running; wait for one to end"
        )));
    }
    replays.insert(id, Progress::Running);
    tracing::info!(job = %name, key = call.principal.key_id(), "replayed from the console");
    // It does not `leave`: that would stop the functions of every job in this process.
    std::thread::spawn(move || {
        let error = engine.run(|_| {}).err().map(|error| error.to_string());
        let summary = engine.summary().jobs.pop().map(Box::new);
        console.replays.by_job().insert(id, Progress::Ended { summary, error });
    });
    Ok(json!({}))
}
