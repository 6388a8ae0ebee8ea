//! Jobs: how they are doing, what they have done, and stopping, starting and deleting them.

use std::time::Duration;

use logferry_home::Name;
use logferry_server::VisibleJob;
use logferry_status::history::{self, Query};
use logferry_status::status::{self, HomeState, JobStatus};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::Call;
use crate::error::ConsoleResult;
use crate::redact::redact;

const OVERVIEW_MINUTES: u32 = 30;
const TASKS_SHOWN: usize = 50;
const LOG_LINES_SHOWN: usize = 200;

/// The status with its statistics. A job whose journal cannot be read is failing, and says so.
fn summary(call: &Call, seen: &VisibleJob, status: &JobStatus, minutes: u32) -> Value {
    let VisibleJob { job, .. } = seen;
    let lag = Duration::from_secs(status.lag.seconds);
    let mut summary = json!(status);
    match job.source.map(|_| call.console.backend.statistics(job, minutes, lag)).transpose() {
        Ok(report) => summary["stats"] = json!(report),
        Err(error) => summary["stats_error"] = error.to_string().into(),
    }
    redact(call, seen, summary)
}

pub(crate) fn list(call: &Call) -> ConsoleResult {
    let (seen, state) = (call.jobs().list()?, HomeState::of(call.home())?);
    let summaries = seen.iter().map(|seen| {
        let status = status::among(call.home(), &seen.job, &state)?;
        Ok(summary(call, seen, &status, OVERVIEW_MINUTES))
    });
    summaries.collect()
}

pub(crate) fn show(call: &Call) -> ConsoleResult {
    #[derive(Deserialize)]
    struct Arguments {
        name: Name,
        minutes: u32,
    }
    let Arguments { name, minutes } = call.arguments()?;
    let seen = call.jobs().get(&name)?;
    let mut shown = summary(call, &seen, &status::of_job(call.home(), &name)?, minutes);
    shown["toml"] = call.jobs().toml(&seen).into();
    shown["table"] = call.jobs().table(&seen);
    shown["stopped"] = seen.job.stopped.into();
    shown["may_manage"] = call.principal.may_manage_job(&seen.spec).into();
    Ok(shown)
}

fn history_query(call: &Call, limit: usize) -> ConsoleResult<(VisibleJob, Query)> {
    #[derive(Deserialize)]
    struct Arguments {
        name: Name,
        #[serde(default)]
        failed: bool,
    }
    let Arguments { name, failed } = call.arguments()?;
    Ok((call.jobs().get(&name)?, Query { failed, limit, ..Query::default() }))
}

pub(crate) fn tasks(call: &Call) -> ConsoleResult {
    let (seen, query) = history_query(call, TASKS_SHOWN)?;
    Ok(redact(call, &seen, json!(history::tasks(call.home(), &seen.job, &query)?)))
}

pub(crate) fn logs(call: &Call) -> ConsoleResult {
    let (seen, query) = history_query(call, LOG_LINES_SHOWN)?;
    Ok(redact(call, &seen, json!(history::logs(call.home(), &seen.job, &query)?)))
}

pub(crate) fn change(call: &Call) -> ConsoleResult {
    #[derive(Deserialize)]
    #[serde(rename_all = "snake_case")]
    enum Action {
        Stop,
        Start,
        Delete,
    }
    #[derive(Deserialize)]
    struct Arguments {
        name: Name,
        action: Action,
    }
    let Arguments { name, action } = call.arguments()?;
    match action {
        Action::Stop => call.jobs().set_stopped(&name, true)?,
        Action::Start => call.jobs().set_stopped(&name, false)?,
        Action::Delete => call.jobs().delete(&name)?,
    }
    Ok(json!({}))
}
