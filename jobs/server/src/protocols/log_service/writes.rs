//! PutLogs. A group is stored whole in one shard, or not at all.

use axum::http::StatusCode;
use bytes::Bytes;
use logferry_home::{Logstore, TargetShard};
use logferry_record::{HashKey, StoredBatch};

use super::absent::PROCESSORS;
use super::json_group;
use super::log_group::decode_log_group;
use super::packages::decode_packages;
use super::responses::{done, not_supported};
use crate::access::Right;
use crate::append::{IdempotencyKey, round_robin};
use crate::body::Codec;
use crate::call::Call;
use crate::error::{ApiError, ApiResult};
use crate::faults::Faults;

pub(super) fn put_logs(call: &Call) -> ApiResult {
    put(call, call.header("x-log-hashkey"))
}

pub(super) fn put_logs_by_key(call: &Call) -> ApiResult {
    put(call, Some(call.query.required("key")?))
}

fn put(call: &Call, key: Option<&str>) -> ApiResult {
    let logstore = call.logstore(Right::Write)?;
    // A processor may be what removes secrets, so these records must not be stored without it.
    if call.query.get("processor").is_some() {
        return Err(not_supported(PROCESSORS));
    }
    let key = key.map(|key| HashKey::try_from(key.to_owned())).transpose();
    let key = key.map_err(ApiError::parameter)?;
    // A client that asks for exactly once numbers the writes of each hash key.
    let sequence = key.and(call.query.get("seqid"));
    let idempotency_key = sequence.map(|number| IdempotencyKey::named(number, call, &call.body));
    let target = match key {
        None => round_robin(&logstore),
        Some(key) if sequence.is_some() => IdempotencyKey::target_by_key(key, &logstore),
        Some(key) => TargetShard::by_key(&logstore, key),
    };
    let mut faults = Faults::default();
    let batches = call.with_decode_permit(|| decode(call, &logstore, &mut faults))?;
    call.append(&logstore, vec![(target, batches)], idempotency_key)?;
    call.report(&logstore, faults);
    done()
}

fn decode(
    call: &Call,
    logstore: &Logstore,
    faults: &mut Faults,
) -> Result<Vec<StoredBatch>, ApiError> {
    let tags = added_tags(call, logstore);
    let decode = |group: &[u8], faults: &mut Faults| decode_log_group(group, &tags, faults);
    match call.media_type().as_str() {
        // Here the header names the codec of the groups, and the body itself is plain.
        _ if call.header("x-log-mode") == Some("batch_group") => {
            let codec = call.header("x-log-compresstype").unwrap_or("lz4");
            decode_packages(&call.body, codec, faults, decode)
        }
        "application/x-protobuf" | "" => decode(&unpack(call)?, faults),
        "application/json" => decode(&json_group::to_protobuf(&unpack(call)?)?, faults),
        _ => Err(ApiError::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "InvalidContentType",
            "PutLogs takes a LogGroup in protobuf or JSON; send other logs to /ingest/NAME",
        )),
    }
}

/// Clients state the decompressed size truly only when they compress.
fn unpack(call: &Call) -> Result<Bytes, ApiError> {
    let Some(name) = call.header("x-log-compresstype") else { return Ok(call.body.clone()) };
    let stated = call.header("x-log-bodyrawsize");
    let stated = stated.ok_or_else(|| {
        ApiError::bad("MissingBodyRawSize", "a compressed body needs x-log-bodyrawsize")
    })?;
    let raw_bytes = stated.parse().map_err(|_| {
        ApiError::bad("InvalidBodyRawSize", "x-log-bodyrawsize must be a number of bytes")
    })?;
    Codec::of_log_service(name, raw_bytes)?.unpack(&call.body, raw_bytes)
}

fn added_tags(call: &Call, logstore: &Logstore) -> Vec<(String, String)> {
    if logstore.attributes.get("appendMeta").is_none_or(|is_on| is_on != true) {
        return Vec::new();
    }
    let client = call.peer.map(|address| ("__client_ip__".to_owned(), address.to_string()));
    let received = ("__receive_time__".to_owned(), call.home().now().seconds().to_string());
    client.into_iter().chain([received]).collect()
}
