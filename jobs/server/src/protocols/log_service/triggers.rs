//! ETL jobs, through `/etljobs`. `functionName` is one of the operator's `[[function]]`s.

use logferry_home::{Name, StartAt};
use logferry_spec::EtlSpec;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::jobs::{check_notes, overlay, saved, start_seconds};
use super::responses::{done, reply};
use crate::access::Right;
use crate::call::Call;
use crate::error::{ApiError, ApiResult};
use crate::jobs::Intent;
use crate::lenient::{number, object, or_default};

const KIND: &str = "etl";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    #[serde(deserialize_with = "or_default")]
    etl_job_name: String,
    enable: Option<bool>,
    source_config: Value,
    #[serde(deserialize_with = "or_default")]
    trigger_config: Trigger,
    #[serde(deserialize_with = "object")]
    function_config: Map<String, Value>,
    #[serde(deserialize_with = "object")]
    function_parameter: Map<String, Value>,
    log_config: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Trigger {
    #[serde(deserialize_with = "number")]
    trigger_interval: Option<u32>,
    #[serde(deserialize_with = "number")]
    max_retry_time: Option<u32>,
    role_arn: Option<String>,
    #[serde(deserialize_with = "or_default")]
    starting_position: String,
    #[serde(deserialize_with = "number")]
    starting_unixtime: Option<i64>,
}

/// The logstore of an object with `logstoreName`, and perhaps `projectName`.
fn logstore_in(call: &Call, place: &Value) -> Result<Option<Name>, ApiError> {
    let text = |key| place[key].as_str().filter(|text: &&str| !text.is_empty());
    let project = text("projectName").map_or_else(|| call.project(), str::to_owned);
    text("logstoreName")
        .map(|name| Name::new(&project, name))
        .transpose()
        .map_err(ApiError::parameter)
}

impl Request {
    fn start_at(&self) -> Result<Value, ApiError> {
        match (
            self.trigger_config.starting_position.as_str(),
            self.trigger_config.starting_unixtime,
        ) {
            ("" | "latest", _) => Ok("end".into()),
            ("at-unixtime", Some(..=1)) => Ok("begin".into()),
            ("at-unixtime", Some(seconds)) => Ok(seconds.into()),
            _ => Err(ApiError::parameter(
                "startingPosition is latest, or at-unixtime with startingUnixtime",
            )),
        }
    }

    /// Lays the request over `table`, and stores the result.
    fn save(&self, call: &Call, table: Value, intent: Intent) -> ApiResult {
        let source = self.source_config["logstoreName"].as_str().unwrap_or_default();
        let mut settings = json!({
            "logstore": call.logstore_named(source, Right::Admin)?.name,
            "function": self.function_config.get("functionName").and_then(Value::as_str),
            "parameter": self.function_parameter,
            "interval": self.trigger_config.trigger_interval.map(|seconds| format!("{seconds}s")),
            "max_retries": self.trigger_config.max_retry_time,
            "log_logstore": logstore_in(call, &self.log_config)?,
        });
        // Where the service's own template functions are told to write.
        if let Some(target) =
            logstore_in(call, self.function_parameter.get("target").unwrap_or(&Value::Null))?
        {
            settings["target"] = json!(target);
        }
        let notes = check_notes(
            json!({ "roleArn": self.trigger_config.role_arn, "functionConfig": self.function_config }),
        )?;
        let (table, stopped) = (overlay(table, settings), self.enable.map(|is_on| !is_on));
        let applied = call.api.jobs(&call.principal).save_as(KIND, &table, intent, stopped)?;
        call.annotate(saved(&applied), notes)
    }
}

pub(super) fn create(call: &Call) -> ApiResult {
    let request: Request = call.json("ParameterInvalid")?;
    let table =
        json!({ "name": call.name(&request.etl_job_name)?, "start_at": request.start_at()? });
    request.save(call, table, Intent::Create)
}

/// A job keeps its place, so the starting position is not looked at again.
pub(super) fn update(call: &Call) -> ApiResult {
    let (seen, jobs) = (call.job(KIND)?, call.api.jobs(&call.principal));
    jobs.require_manager(&seen.job.name, &seen.spec)?;
    call.json::<Request>("ParameterInvalid")?.save(call, jobs.table(&seen), Intent::Update)
}

pub(super) fn delete(call: &Call) -> ApiResult {
    call.api.jobs(&call.principal).delete(&call.job(KIND)?.job.name)?;
    done()
}

pub(super) fn list(call: &Call) -> ApiResult {
    call.page("etlJobNameList", 100, call.jobs(KIND)?, |seen| Ok(seen.job.name.name().into()))
}

pub(super) fn show(call: &Call) -> ApiResult {
    let seen = call.job(KIND)?;
    let job = &seen.job;
    let spec: &EtlSpec = seen.spec.downcast().expect("only ETL jobs are looked up");
    let (table, notes) = (call.api.jobs(&call.principal).table(&seen), call.notes(job)?);
    let (is_latest, log) = (spec.start_at == StartAt::End, spec.log_logstore.as_ref());
    let function = json!({
        "functionProvider": "FunctionCompute",
        "functionName": table["function"].as_str().unwrap_or_default(),
    });
    let unset = json!({ "endpoint": "", "accountId": "", "regionName": "", "serviceName": "", "roleArn": "" });
    reply(json!({
        "etlJobName": job.name.name(),
        "enable": !job.stopped,
        "createTime": job.created.seconds(),
        "updateTime": job.edited.seconds(),
        "sourceConfig": { "logstoreName": spec.logstore.name() },
        "triggerConfig": {
            "triggerInterval": spec.interval.as_secs().max(1),
            "maxRetryTime": spec.max_retries,
            "roleArn": notes.get("roleArn", ""),
            "startingPosition": if is_latest { "latest" } else { "at-unixtime" },
            "startingUnixtime": if is_latest { 0 } else { start_seconds(job, spec.start_at) },
        },
        "functionConfig": overlay(overlay(unset, notes.get("functionConfig", Value::Null)), function),
        "functionParameter": table.get("parameter").unwrap_or(&json!({})),
        "logConfig": {
            "endpoint": "",
            "projectName": log.map_or("", Name::project),
            "logstoreName": log.map_or("", Name::name),
        },
    }))
}
