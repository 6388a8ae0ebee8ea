//! An ETL job's dead letters, and replaying them. A replay runs in this process, as
//! `logferry replay` would run it, and outlives the page that asked for it.

use logferry_home::{Home, HomeError, Job, Logstore, Name};
use logferry_record::Record;
use logferry_server::{JobVersion, Right};
use logferry_status::dead_letters::{logstores_of, replayed_to};
use serde::Deserialize;
use serde_json::json;

use crate::background::Subject;
use crate::call::Call;
use crate::error::ConsoleResult;
use crate::records::{self, Ends};
use crate::redact::redact;

const WAITING_SHOWN: usize = 100;
/// Other jobs' letters can lie before a job's own. The search ends after this many stored bytes.
const SEARCHED_BYTES_MAX: u64 = 8 << 20;

/// The letters in each logstore that the job has ever used for them, the present one first.
pub(crate) fn show(call: &Call) -> ConsoleResult {
    #[derive(Deserialize)]
    struct Arguments {
        name: Name,
    }
    let (Arguments { name }, home) = (call.arguments()?, call.home());
    let seen = call.jobs().get(&name)?;
    // Read first, so that the letters are no older than a replay that is said to have ended.
    let replay =
        redact(call, &seen, json!(call.console.background.latest(Subject::Replay(seen.job.id))));
    let mut places = Vec::new();
    for name in &logstores_of(&seen.job) {
        let mut place = match call.principal.may(Right::Read, name) {
            true => letters_in(home, &seen.job, home.catalog().logstore(name)?)?,
            false => json!({ "waiting": null }),
        };
        place["logstore"] = json!(name);
        place["is_present"] = (seen.spec.dead_letter() == Some(name)).into();
        places.push(place);
    }
    // A replay's errors can quote the letters.
    let may_read = seen.spec.dead_letter().is_some_and(|it| call.principal.may(Right::Read, it));
    Ok(json!({ "places": places, "replay": may_read.then_some(replay) }))
}

/// The oldest letters of `job` that wait, and its replayed ones among the latest records.
fn letters_in(home: &Home, job: &Job, logstore: &Logstore) -> ConsoleResult {
    let owner = job.name.to_string();
    let is_own = |record: &Record<'_>| {
        let jobs = record.fields().filter(|(key, _)| *key == "__job__");
        jobs.last().is_some_and(|(_, job)| job.bytes == owner.as_bytes())
    };
    let (mut latest, _) = records::latest(home, logstore, &Ends::new(), is_own)?;
    let (mut waiting, mut searched, mut has_more) = (Vec::new(), 0, false);
    for info in &logstore.shards {
        let shard = home.shard(logstore, info.id)?;
        let (first, from) = (
            home.output_start(job, logstore, info.id)?,
            replayed_to(home, job, logstore, info.id)?,
        );
        latest.retain(|it| it.shard != info.id || (first.cursor..from.cursor).contains(&it.cursor));
        for read in shard.batches(from, shard.tail()?.end.cursor) {
            if waiting.len() > WAITING_SHOWN || searched > SEARCHED_BYTES_MAX {
                has_more = true;
                break;
            }
            let (header, batch) = read?;
            searched += header.end.stored_bytes - header.begin.stored_bytes;
            let batch = batch.decode().map_err(|error| HomeError::Damaged(error.to_string()))?;
            batch.for_each_record(|record| {
                if waiting.len() <= WAITING_SHOWN && is_own(&record) {
                    waiting.push(records::show(info.id, &header, &record));
                }
            });
        }
    }
    has_more |= waiting.len() > WAITING_SHOWN;
    waiting.truncate(WAITING_SHOWN);
    Ok(json!({ "waiting": waiting, "has_more": has_more, "replayed": latest }))
}

pub(crate) fn replay(call: &Call) -> ConsoleResult {
    #[derive(Deserialize)]
    struct Arguments {
        name: Name,
        version: JobVersion,
    }
    let Arguments { name, version } = call.arguments()?;
    let job = call.jobs().based_on(version).get_managed(&name)?;
    let replay = call.console.backend.prepare_replay(job.clone())?;
    call.console.background.start(call.home(), Subject::Replay(job.id), replay)?;
    tracing::info!(job = %name, key = call.principal.key_id(), "replayed from the console");
    Ok(json!({}))
}
