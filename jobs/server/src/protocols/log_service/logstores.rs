//! Logstores. Settings that mean nothing here are kept, so that a client reads back what it wrote.

use std::time::Duration;

use logferry_home::{Logstore, SHARDS_DEFAULT};
use logferry_record::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::absent::refuse_protection;
use super::responses::{done, reply};
use super::searches;
use crate::access::Right;
use crate::call::Call;
use crate::error::{ApiError, ApiResult};
use crate::fresh::lock;
use crate::lenient::{number, or_default};

const INVALID: &str = "LogStoreInfoInvalid";
const DAY_SECONDS: u64 = 86_400;
/// The `ttl` that stands for no expiry.
const FOREVER_DAYS: u64 = 3650;
const KEPT: [&str; 7] = [
    "enable_tracking",
    "autoSplit",
    "maxSplitShard",
    "appendMeta",
    "telemetryType",
    "hot_ttl",
    "mode",
];
const KEPT_TEXT_BYTES_MAX: usize = 128;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    #[serde(deserialize_with = "or_default")]
    logstore_name: String,
    #[serde(deserialize_with = "number")]
    ttl: Option<u64>,
    #[serde(deserialize_with = "number")]
    shard_count: Option<u32>,
}

fn ttl_days(logstore: &Logstore) -> u64 {
    logstore.ttl.map_or(FOREVER_DAYS, |ttl| ttl.as_secs().div_ceil(DAY_SECONDS).max(1))
}

/// What the request's body does to a logstore. What it leaves out stays as it is.
fn edit(call: &Call, now: Timestamp) -> Result<impl Fn(&mut Logstore), ApiError> {
    let Request { ttl, .. } = call.json(INVALID)?;
    if ttl.is_some_and(|days| !(1..=FOREVER_DAYS).contains(&days)) {
        return Err(ApiError::bad(INVALID, "ttl must be 1 to 3650 days, and 3650 is for ever"));
    }
    refuse_protection(&call.json(INVALID)?)?;
    let mut kept: Map<String, Value> = call.json(INVALID)?;
    kept.retain(|key, value| {
        let is_short = value.as_str().is_some_and(|text| text.len() <= KEPT_TEXT_BYTES_MAX);
        KEPT.contains(&key.as_str()) && (is_short || value.is_boolean() || value.is_number())
    });
    kept.insert("lastModifyTime".to_owned(), now.seconds().into());
    Ok(move |logstore: &mut Logstore| {
        // A client sends back the days that it read, which may be a rounded `--ttl`.
        if let Some(days) = ttl.filter(|&days| days != ttl_days(logstore)) {
            logstore.ttl = (days < FOREVER_DAYS).then(|| Duration::from_secs(days * DAY_SECONDS));
        }
        logstore.attributes.extend(kept.clone());
    })
}

pub(super) fn create(call: &Call) -> ApiResult {
    let (request, now): (Request, _) = (call.json(INVALID)?, call.home().now());
    let name =
        call.name(&request.logstore_name).map_err(|error| ApiError::bad(INVALID, error.message))?;
    call.require(Right::Admin, &name)?;
    call.existing_project()?;
    let new = Logstore::new(name, request.shard_count.unwrap_or(SHARDS_DEFAULT), None, now);
    let mut new = new.map_err(|error| ApiError::bad(INVALID, error.to_string()))?;
    edit(call, now)?(&mut new);
    call.api.create_logstore(&call.principal, new)?;
    done()
}

pub(super) fn update(call: &Call) -> ApiResult {
    let (logstore, edit) = (call.logstore(Right::Admin)?, edit(call, call.home().now())?);
    let _guard = lock(&call.api.catalog_changes);
    call.home().edit_logstore(&logstore.name, |logstore| {
        edit(logstore);
        Ok(())
    })?;
    done()
}

pub(super) fn delete(call: &Call) -> ApiResult {
    let logstore = call.logstore(Right::Admin)?;
    call.home().delete_logstore(&logstore.name)?;
    tracing::info!(logstore = %logstore.name, key = call.principal.key_id(), "deleted");
    done()
}

pub(super) fn show(call: &Call) -> ApiResult {
    // Searches share this path.
    if let Some(kind) = call.query.get("type") {
        return searches::by_type(call, kind);
    }
    let logstore = call.visible_logstore()?;
    let mut shown = json!({
        "logstoreName": logstore.name.name(),
        "ttl": ttl_days(&logstore),
        "shardCount": logstore.writable().count(),
        "enable_tracking": false,
        "autoSplit": false,
        "maxSplitShard": 0,
        "appendMeta": false,
        "telemetryType": "",
        "mode": "standard",
        "createTime": logstore.created.seconds(),
        "lastModifyTime": logstore.created.seconds(),
    });
    logstore.attributes.iter().for_each(|(key, value)| shown[key] = value.clone());
    reply(shown)
}

pub(super) fn list(call: &Call) -> ApiResult {
    call.existing_project()?;
    let (catalog, project) = (call.api.catalog()?, call.project());
    let part = call.query.get("logstoreName").unwrap_or_default();
    let names = catalog.logstores.keys().filter(|name| {
        name.project() == project && name.name().contains(part) && call.principal.sees(name)
    });
    call.page("logstores", 500, names.collect(), |name| Ok(name.name().into()))
}
