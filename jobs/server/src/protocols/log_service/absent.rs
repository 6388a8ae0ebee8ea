//! Features of the hosted service that logferry lacks.
//!
//! Terraform and `copy_project` read these on their way, so a read says truly that there is nothing.
//! A setting that would protect data is refused, since its sender would otherwise rely on it.

use serde_json::{Value, json};

use super::responses::{done, not_supported, reply};
use crate::call::Call;
use crate::error::{ApiError, ApiResult};

/// The only redundancy that a project can have: what the home's own disk or bucket gives.
pub(super) const REDUNDANCY: &str = "LRS";

pub(super) const PROCESSORS: &str =
    "ingest processors; remove the processor, and mask or transform records with an ETL job";

/// Refuses the body of a request for a project or a logstore, if it asks for such protection.
pub(super) fn refuse_protection(body: &Value) -> Result<(), ApiError> {
    let is_on = |value: &Value| value == true || value == "true";
    let text = |key: &str| body[key].as_str().filter(|text| !text.is_empty());
    let asked = [
        (
            is_on(&body["encrypt_conf"]["enable"]),
            "encrypt_conf; leave it out, and encrypt the home's disk or bucket",
        ),
        (text("processorId").is_some(), PROCESSORS),
        (
            is_on(&body["recycleBinEnabled"]),
            "a recycle bin; leave it out, and use `logferry backup`",
        ),
        (
            is_on(&body["deletionProtection"]),
            "deletionProtection; leave it out, and give `admin` to few keys",
        ),
        (
            text("dataRedundancyType").is_some_and(|kind| kind != REDUNDANCY),
            "redundancy of its own; leave dataRedundancyType out, and keep the home in a bucket that has it",
        ),
    ];
    asked.into_iter().find(|(is_asked, _)| *is_asked).map_or(Ok(()), |it| Err(not_supported(it.1)))
}

/// The request names its resources in the query, and no project in its host.
pub(super) fn tags(_: &Call) -> ApiResult {
    reply(json!({ "nextToken": "", "tagResources": [] }))
}

/// The body is the policy's text.
pub(super) fn policy(call: &Call) -> ApiResult {
    call.existing_project()?;
    done()
}

pub(super) fn metering_mode(call: &Call) -> ApiResult {
    call.visible_logstore()?;
    reply(json!({ "meteringMode": "ChargeByFunction" }))
}

pub(super) fn logtail_configs(call: &Call) -> ApiResult {
    empty_list(call, "configs")
}

pub(super) fn machine_groups(call: &Call) -> ApiResult {
    empty_list(call, "machinegroups")
}

fn empty_list(call: &Call, key: &str) -> ApiResult {
    call.existing_project()?;
    reply(json!({ "count": 0, "total": 0, key: [] }))
}
