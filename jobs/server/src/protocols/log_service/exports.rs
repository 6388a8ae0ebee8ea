//! Shipping jobs, through `/jobs` and `/ossexports`. Both take and show one shape, which has
//! every field that any SDK insists on.

mod sink;

use logferry_home::Name;
use logferry_spec::ShipSpec;
use logferry_status::status::{self, HomeState, State};
use serde::Deserialize;
use serde_json::{Value, json};

use self::sink::Sink;
use super::jobs::{check_notes, overlay, saved, start_seconds};
use super::responses::{done, not_supported, reply};
use crate::access::Right;
use crate::call::Call;
use crate::error::{ApiError, ApiResult};
use crate::jobs::{Intent, VisibleJob};
use crate::lenient::{number, or_default};

const KIND: &str = "ship";
const EXPORT: &str = "Export";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    #[serde(deserialize_with = "or_default")]
    name: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    display_name: Option<String>,
    description: Option<String>,
    configuration: Option<Configuration>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Configuration {
    #[serde(deserialize_with = "or_default")]
    logstore: String,
    role_arn: Option<String>,
    version: Option<String>,
    #[serde(deserialize_with = "number")]
    from_time: Option<i64>,
    #[serde(deserialize_with = "number")]
    to_time: Option<i64>,
    sink: Sink,
}

fn ship(seen: &VisibleJob) -> &ShipSpec {
    seen.spec.downcast().expect("only shipping jobs are looked up")
}

impl Request {
    fn of(call: &Call) -> Result<Self, ApiError> {
        let mut request: Self = call.json("ParameterInvalid")?;
        if request.kind.as_deref().is_some_and(|kind| kind != EXPORT) {
            return Err(not_supported(
                "jobs of this type; /jobs takes Export, and /etljobs takes triggers",
            ));
        }
        // The Java SDK picks the class of a sink by whether it gets a version back.
        if let Some(it) = request.configuration.as_mut().filter(|_| call.path.starts_with("/jobs"))
        {
            it.version.get_or_insert_default();
        }
        check_notes(request.notes())?;
        Ok(request)
    }

    fn notes(&self) -> Value {
        let configuration = self.configuration.as_ref();
        json!({
            "displayName": self.display_name,
            "description": self.description,
            "roleArn": configuration.map(|it| &it.role_arn),
            "version": configuration.map(|it| &it.version),
            "sinkRoleArn": configuration.map(|it| &it.sink.role_arn),
            "endpoint": configuration.map(|it| &it.sink.endpoint),
        })
    }
}

impl Configuration {
    /// The keys of a `[[ship]]` table that this decides.
    fn settings(&self, call: &Call, name: &Name) -> Result<Value, ApiError> {
        let own = json!({
            "name": name,
            "logstore": call.logstore_named(&self.logstore, Right::Admin)?.name,
            "start_at": self.from_time.filter(|&seconds| seconds > 1),
            "end_at": self.to_time.filter(|&seconds| seconds > 0),
        });
        let mut settings = self.sink.settings(&call.api.named())?;
        own.as_object().into_iter().flatten().for_each(|(key, it)| settings[key] = it.clone());
        Ok(settings)
    }
}

pub(super) fn create(call: &Call) -> ApiResult {
    let request = Request::of(call)?;
    let configuration = request
        .configuration
        .as_ref()
        .ok_or_else(|| ApiError::parameter("configuration is missing"))?;
    let table = overlay(json!({}), configuration.settings(call, &call.name(&request.name)?)?);
    let applied = call.api.jobs(&call.principal).save(KIND, &table, Intent::Create)?;
    call.annotate(saved(&applied), request.notes())
}

pub(super) fn change(call: &Call) -> ApiResult {
    let (seen, jobs) = (call.job(KIND)?, call.api.jobs(&call.principal));
    jobs.require_manager(&seen.job.name, &seen.spec)?;
    match call.query.get("action").map(str::to_ascii_uppercase).as_deref() {
        None => update(call, &seen, None),
        Some("RESTART") if !call.body.is_empty() => update(call, &seen, Some(false)),
        Some(action @ ("START" | "RESTART" | "STOP")) => {
            jobs.set_stopped(&seen.job.name, action == "STOP")?;
            done()
        }
        Some(_) => Err(not_supported("this action on a job; give START, STOP or RESTART")),
    }
}

/// Settings that the protocol cannot express stay as they are.
fn update(call: &Call, seen: &VisibleJob, stopped: Option<bool>) -> ApiResult {
    let (request, jobs, job) = (Request::of(call)?, call.api.jobs(&call.principal), &seen.job);
    match (&request.configuration, stopped) {
        (Some(configuration), _) => {
            let (old, mut new) = (jobs.table(seen), configuration.settings(call, &job.name)?);
            if configuration
                .from_time
                .is_none_or(|from| from == start_seconds(job, ship(seen).start_at))
            {
                new["start_at"] = old["start_at"].clone();
            }
            saved(&jobs.save_as(KIND, &overlay(old, new), Intent::Update, stopped)?);
        }
        (None, Some(stopped)) => jobs.set_stopped(&job.name, stopped)?,
        (None, None) => {}
    }
    call.annotate(job, request.notes())
}

pub(super) fn delete(call: &Call) -> ApiResult {
    call.api.jobs(&call.principal).delete(&call.job(KIND)?.job.name)?;
    done()
}

pub(super) fn show(call: &Call) -> ApiResult {
    reply(shown(call, &call.job(KIND)?)?)
}

pub(super) fn list(call: &Call) -> ApiResult {
    let (filter, mut listed) = (|name| call.query.get(name), Vec::new());
    for seen in call.jobs(KIND)? {
        let name = seen.job.name.name();
        let display_name = || call.notes(&seen.job).map(|notes| notes.get("displayName", name));
        let is_listed = filter("jobType").is_none_or(|kind| kind == EXPORT)
            && filter("logstore").is_none_or(|logstore| logstore == ship(&seen).logstore.name())
            && filter("jobName").is_none_or(|part| name.contains(part))
            && match filter("displayName") {
                Some(part) => display_name()?.as_str().is_some_and(|it| it.contains(part)),
                None => true,
            };
        listed.extend(is_listed.then_some(seen));
    }
    let default_size = if call.path.starts_with("/ossexports") { 10 } else { 100 };
    call.page("results", default_size, listed, |seen| shown(call, &seen))
}

fn shown(call: &Call, seen: &VisibleJob) -> Result<Value, ApiError> {
    let (job, spec, notes) = (&seen.job, ship(seen), call.notes(&seen.job)?);
    let health = status::among(call.home(), job, &HomeState::of(call.home())?)?;
    let status = match health.state {
        _ if job.stopped => "STOPPED",
        State::Finished => "SUCCEEDED",
        State::Failing | State::NotRunning if health.needs_attention => "FAILED",
        _ => "RUNNING",
    };
    let table = call.api.jobs(&call.principal).table(seen);
    let bucket = table["bucket"].as_str().unwrap_or_default();
    let role = match &spec.bucket.role {
        None if !sink::lists_roles(&call.api.named(), bucket) => notes.get("sinkRoleArn", ""),
        role => role.as_deref().unwrap_or_default().into(),
    };
    let beside = json!({
        "bucket": bucket,
        "roleArn": role,
        "endpoint": notes.get("endpoint", ""),
    });
    let mut shown = json!({
        "name": job.name.name(),
        "displayName": notes.get("displayName", job.name.name()),
        "description": notes.get("description", ""),
        "type": EXPORT,
        "recyclable": false,
        "schedule": { "type": "Resident", "runImmediately": false },
        "scheduleId": job.id.to_string(),
        "state": if job.stopped { "Disabled" } else { "Enabled" },
        "status": status,
        "createTime": job.created.seconds(),
        "lastModifiedTime": job.edited.seconds(),
        "lastModifyTime": job.edited.seconds(),
        "configuration": {
            "version": notes.get("version", "v2.0"),
            "logstore": spec.logstore.name(),
            "roleArn": notes.get("roleArn", ""),
            "fromTime": start_seconds(job, spec.start_at),
            "toTime": spec.end_at.map_or(0, |time| time.seconds()),
            "parameters": {},
            "sink": overlay(sink::shown(spec), beside),
        },
    });
    if let Some(problem) = health.problems.first() {
        shown["errorMessage"] =
            call.api.jobs(&call.principal).redact_status(seen, &problem.message).into();
    }
    Ok(shown)
}
