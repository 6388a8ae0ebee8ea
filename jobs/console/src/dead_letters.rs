//! An ETL job's dead letters, and replaying them. A replay runs in this process, as
//! `logferry replay` would run it, and outlives the page that asked for it.

use std::collections::BTreeMap;

use logferry_home::Name;
use logferry_record::Record;
use logferry_server::{Right, VisibleJob};
use serde::Deserialize;
use serde_json::json;

use crate::call::Call;
use crate::error::{ConsoleError, ConsoleResult};
use crate::records::{self, Ends};
use crate::redact::redact;

#[derive(Deserialize)]
struct Arguments {
    name: Name,
}

pub(crate) fn show(call: &Call) -> ConsoleResult {
    let (Arguments { name }, home) = (call.arguments()?, call.home());
    let VisibleJob { job, spec } = call.jobs().get(&name)?;
    let place = spec.dead_letter();
    let Some(place) = place else { return Ok(json!({ "logstore": null })) };
    if !call.principal.may(Right::Read, place) {
        return Ok(json!({ "logstore": place, "letters": null }));
    }
    // Read first, so that the letters are no older than a replay that is said to have ended.
    let replay = json!(call.console.replays.latest(job.id));
    let replay = redact(call, &VisibleJob { job: job.clone(), spec: spec.clone() }, replay);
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

pub(crate) fn replay(call: &Call) -> ConsoleResult {
    let Arguments { name } = call.arguments()?;
    let VisibleJob { job, spec } = call.jobs().get(&name)?;
    if !call.principal.may_manage_job(&spec) {
        return Err(ConsoleError::forbidden(format!("this key may not manage job {name}")));
    }
    let replay = call.console.backend.prepare_replay(job.clone())?;
    call.console.replays.start(&call.home().catalog(), &job, replay)?;
    tracing::info!(job = %name, key = call.principal.key_id(), "replayed from the console");
    Ok(json!({}))
}
