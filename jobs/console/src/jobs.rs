//! Jobs: how they are doing, what they have done, and stopping, starting and deleting them.

use std::time::Duration;

use logferry_home::Name;
use logferry_server::{JobVersion, Right, VisibleJob};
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
    let VisibleJob { job, spec } = seen;
    let lag = Duration::from_secs(status.lag.seconds);
    let mut summary = json!(status);
    match job.source.map(|_| call.console.backend.statistics(job, minutes, lag)).transpose() {
        Ok(report) => summary["stats"] = json!(report),
        Err(error) => summary["stats_error"] = error.to_string().into(),
    }
    let may_manage_source = spec.source().is_some_and(|it| call.principal.may(Right::Admin, it));
    let bucket = |url: &str| call.jobs().table(seen)["bucket"].as_str().unwrap_or(url).to_owned();
    summary["bucket"] = json!(spec.bucket().map(|(it, _)| bucket(&it.url)));
    summary["outputs"] =
        spec.outputs_by_key().into_iter().map(|(key, it)| (key, json!(it))).collect();
    summary["unresolved"] = json!(call.jobs().unresolved(seen));
    summary["version"] = json!(JobVersion::of(job));
    summary["stopped"] = job.stopped.into();
    summary["may_manage"] = call.principal.may_manage_job(spec).into();
    summary["may_manage_source"] = may_manage_source.into();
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
    shown["hidden"] = call.jobs().hidden_keys(&seen).into();
    if let (None, Some(logstore)) = (seen.job.source, seen.spec.outputs().first()) {
        // A logstore that cannot be read must not hide the job's state.
        shown["arrivals"] =
            json!(call.console.arrivals.by_minute(call.home(), logstore, minutes).ok());
    }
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

/// The latest tasks name a job's objects only until some have been replaced.
pub(crate) fn objects(call: &Call) -> ConsoleResult {
    let (seen, _) = history_query(call, TASKS_SHOWN)?;
    if !seen.job.has_replaced {
        return Ok(json!({ "tasks": tasks(call)? }));
    }
    let contents = call.console.backend.contents(&seen.job, TASKS_SHOWN)?;
    Ok(redact(call, &seen, json!({ "contents": contents })))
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
        Replan,
        Skip,
    }
    #[derive(Deserialize)]
    struct Arguments {
        name: Name,
        version: JobVersion,
        action: Action,
    }
    let Arguments { name, version, action } = call.arguments()?;
    let jobs = call.jobs().based_on(version);
    match action {
        Action::Stop => jobs.set_stopped(&name, true)?,
        Action::Start => jobs.set_stopped(&name, false)?,
        Action::Delete => jobs.delete(&name)?,
        Action::Replan => jobs.replan(&name)?,
        Action::Skip => {
            let gaps = Vec::from_iter(jobs.skip(&name)?.iter().map(ToString::to_string));
            let done = match &gaps[..] {
                [] => format!("no expired or damaged records hold job {name}, so none was skipped"),
                gaps => format!("job {name} skips {}", gaps.join("; ")),
            };
            return Ok(json!({ "done": done }));
        }
    }
    Ok(json!({}))
}
