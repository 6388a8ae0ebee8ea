//! Logstores: their shards, how fast they are written, and resharding.

use std::sync::Arc;
use std::time::Duration;

use logferry_home::{Home, HomeError, Id, Logstore, Name, ShardInfo};
use logferry_record::ShardId;
use logferry_server::Right;
use logferry_spec::Spec;
use logferry_status::logstores::describe;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::call::Call;
use crate::error::{ConsoleError, ConsoleResult};

/// What a shard has received in the last minute.
#[derive(Default, Serialize)]
struct LastMinute {
    records: u64,
    bytes: u64,
}

fn last_minute(
    home: &Home,
    logstore: &Logstore,
    info: &ShardInfo,
) -> Result<LastMinute, HomeError> {
    let (shard, since) = (home.shard(logstore, info.id)?, home.now() - Duration::from_mins(1));
    let begin = shard.seek_time(info.floor, since)?;
    let end = shard.tail()?.end.max(begin);
    Ok(LastMinute { records: end.records - begin.records, bytes: end.raw_bytes - begin.raw_bytes })
}

pub(crate) fn find(call: &Call, name: &Name) -> ConsoleResult<Arc<Logstore>> {
    if !call.principal.sees(name) {
        call.require(Right::Read, name)?;
    }
    let found = call.home().refresh()?.logstores.get(name).cloned();
    found.ok_or_else(|| ConsoleError::missing(format!("there is no logstore {name}")))
}

/// Every split and merge adds a shard, and none is ever taken off the list.
fn version_of(logstore: &Logstore) -> (Id, usize) {
    (logstore.id, logstore.shards.len())
}

fn summary(call: &Call, logstore: &Logstore) -> Result<Value, HomeError> {
    let (home, catalog) = (call.home(), call.home().catalog());
    let mut described = describe(home, logstore)?;
    let spec_of = |name: &Name| Spec::of(catalog.jobs.get(name)?).ok();
    described.jobs.retain(|job| spec_of(job).is_some_and(|it| call.principal.may_see_job(&it)));
    let mut summary = json!(described);
    for (index, info) in logstore.shards.iter().enumerate() {
        // One damaged shard must not hide the others.
        let shard = &mut summary["shards"][index];
        shard["last_minute"] = json!(match last_minute(home, logstore, info) {
            Err(HomeError::Damaged(error)) => {
                shard["error"] = format!("{error}; run `logferry doctor`").into();
                LastMinute::default()
            }
            other => other?,
        });
        if let Some(error) = shard["error"].as_str() {
            shard["error"] = call.jobs().redact(error).into();
        }
    }
    summary["version"] = json!(version_of(logstore));
    summary["may_write"] = call.principal.may(Right::Write, &logstore.name).into();
    summary["may_read"] = call.principal.may(Right::Read, &logstore.name).into();
    summary["may_manage"] = call.principal.may(Right::Admin, &logstore.name).into();
    Ok(summary)
}

/// One that cannot be read says why, and does not hide the others.
pub(crate) fn list(call: &Call) -> ConsoleResult {
    let catalog = call.home().refresh()?;
    let seen = catalog.logstores.values().filter(|it| call.principal.sees(&it.name));
    let summaries = seen.map(|logstore| {
        let failed =
            |error: HomeError| json!({ "logstore": logstore.name, "error": call.jobs().redact(&error.to_string()) });
        summary(call, logstore).unwrap_or_else(failed)
    });
    Ok(summaries.collect())
}

pub(crate) fn show(call: &Call) -> ConsoleResult {
    #[derive(Deserialize)]
    struct Arguments {
        name: Name,
    }
    let Arguments { name } = call.arguments()?;
    Ok(summary(call, &*find(call, &name)?)?)
}

pub(crate) fn change(call: &Call) -> ConsoleResult {
    #[derive(Debug, Deserialize)]
    #[serde(rename_all = "snake_case")]
    enum Action {
        Split(ShardId),
        Merge(ShardId),
        Delete,
        ResetTime,
    }
    #[derive(Deserialize)]
    struct Arguments {
        name: Name,
        version: Option<(Id, usize)>,
        action: Action,
    }
    let (Arguments { name, version, action }, api) = (call.arguments()?, &call.console.api);
    call.require(Right::Admin, &name)?;
    // Resetting the time does nothing unless it is ahead, so it cannot be stale.
    if !matches!(action, Action::ResetTime) && version != Some(version_of(&*find(call, &name)?)) {
        let message =
            format!("logstore {name} has changed since it was shown, so nothing was done");
        return Err(ConsoleError::stale(message));
    }
    match action {
        Action::ResetTime => drop(api.home.reset_time(&name)?),
        Action::Split(shard) => drop(api.split_shard(&call.principal, &name, shard, &[])?),
        Action::Merge(shard) => drop(api.merge_shard(&call.principal, &name, shard)?),
        Action::Delete => api.home.delete_logstore(&name)?,
    }
    tracing::info!(logstore = %name, ?action, key = call.principal.key_id(), "changed in the console");
    Ok(json!({}))
}
