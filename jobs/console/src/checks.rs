//! Checking and repairing the home, as `logferry doctor` does, and a job's bucket, as `logferry
//! verify` does. Both read everything, so they run in the background.

use logferry_home::Name;
use logferry_server::JobVersion;
use serde::Deserialize;
use serde_json::json;

use crate::backend::VerifyMode;
use crate::background::Subject;
use crate::call::Call;
use crate::error::ConsoleResult;
use crate::redact::redact;

pub(crate) fn show_doctor(call: &Call) -> ConsoleResult {
    call.require_root()?;
    Ok(json!(call.console.background.latest(Subject::Doctor)))
}

pub(crate) fn start_doctor(call: &Call) -> ConsoleResult {
    #[derive(Deserialize)]
    struct Arguments {
        repair: bool,
    }
    call.require_root()?;
    let (Arguments { repair }, place) = (call.arguments()?, call.home().to_string());
    let work = move || {
        logferry_home::doctor(&place, repair).map(|it| json!(it)).map_err(|it| it.to_string())
    };
    call.console.background.start(call.home(), Subject::Doctor, Box::new(work))?;
    tracing::info!(repair, key = call.principal.key_id(), "checking the home from the console");
    Ok(json!({}))
}

pub(crate) fn show_verify(call: &Call) -> ConsoleResult {
    #[derive(Deserialize)]
    struct Arguments {
        name: Name,
    }
    let Arguments { name } = call.arguments()?;
    let seen = call.jobs().get(&name)?;
    Ok(redact(call, &seen, json!(call.console.background.latest(Subject::Verify(seen.job.id)))))
}

pub(crate) fn start_verify(call: &Call) -> ConsoleResult {
    #[derive(Deserialize)]
    struct Arguments {
        name: Name,
        version: JobVersion,
        mode: VerifyMode,
    }
    let Arguments { name, version, mode } = call.arguments()?;
    let job = call.jobs().based_on(version).get_managed(&name)?;
    let work = call.console.backend.prepare_verify(name.clone(), mode);
    call.console.background.start(call.home(), Subject::Verify(job.id), work)?;
    tracing::info!(job = %name, ?mode, key = call.principal.key_id(), "verifying from the console");
    Ok(json!({}))
}
