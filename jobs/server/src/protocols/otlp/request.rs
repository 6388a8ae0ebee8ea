//! The outer levels of an OTLP request, walked in place. This knows nothing of HTTP.

use logferry_record::StoredBatch;
use prost::Message;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::records::Records;
use crate::body::over_limit;
use crate::error::ApiError;
use crate::wire::Fields;

/// One record, resource or scope. They are decoded one at a time, which bounds the memory.
const MESSAGE_BYTES_MAX: usize = 4 << 20;

fn check_size(bytes: usize) -> Result<(), ApiError> {
    if bytes > MESSAGE_BYTES_MAX {
        Err(over_limit("one record", MESSAGE_BYTES_MAX))
    } else {
        Ok(())
    }
}

/// The records of an decompressed OTLP request in protobuf.
pub fn decode_otlp_protobuf(body: &[u8]) -> Result<Vec<StoredBatch>, ApiError> {
    fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M, ApiError> {
        check_size(bytes.len())?;
        Ok(M::decode(bytes)?)
    }
    let head = |message| Fields(message).numbered(1).last().unwrap_or(Ok(&[]));
    let mut records = Records::default();
    for of_resource in Fields(body).numbered(1) {
        let of_resource = of_resource?;
        records.begin_resource(decode(head(of_resource)?)?);
        for of_scope in Fields(of_resource).numbered(2) {
            let of_scope = of_scope?;
            records.begin_scope(decode(head(of_scope)?)?);
            for record in Fields(of_scope).numbered(2) {
                records.push(decode(record?)?)?;
            }
        }
    }
    Ok(records.finish())
}

/// One of the three outer levels: what its members share, and the members.
#[derive(Deserialize)]
struct Level<'a> {
    #[serde(borrow, alias = "resource", alias = "scope")]
    head: Option<&'a RawValue>,
    #[serde(borrow, alias = "resourceLogs", alias = "scopeLogs", alias = "logRecords")]
    #[serde(alias = "resource_logs", alias = "scope_logs", alias = "log_records")]
    members: Option<Vec<&'a RawValue>>,
}

/// The records of an decompressed OTLP request in JSON.
pub fn decode_otlp_json(body: &[u8]) -> Result<Vec<StoredBatch>, ApiError> {
    fn invalid(error: impl std::fmt::Display) -> ApiError {
        ApiError::bad("PostBodyInvalid", format!("the body is not OTLP logs in JSON: {error}"))
    }
    fn decode<M: DeserializeOwned + Default>(json: Option<&RawValue>) -> Result<M, ApiError> {
        let Some(json) = json else { return Ok(M::default()) };
        check_size(json.get().len())?;
        serde_json::from_str(json.get()).map_err(invalid)
    }
    fn level(json: &[u8]) -> Result<Level<'_>, ApiError> {
        serde_json::from_slice(json).map_err(invalid)
    }
    let members = level(body)?.members;
    // Unknown fields are ignored, so plain JSON logs would be acknowledged and lost.
    if members.is_none() && !body.iter().all(|byte| b"{} \t\r\n".contains(byte)) {
        return Err(invalid("it has no resourceLogs; send other JSON to /ingest/NAME"));
    }
    let mut records = Records::default();
    for of_resource in members.into_iter().flatten() {
        let of_resource = level(of_resource.get().as_bytes())?;
        records.begin_resource(decode(of_resource.head)?);
        for of_scope in of_resource.members.into_iter().flatten() {
            let of_scope = level(of_scope.get().as_bytes())?;
            records.begin_scope(decode(of_scope.head)?);
            for record in of_scope.members.into_iter().flatten() {
                records.push(decode(Some(record))?)?;
            }
        }
    }
    Ok(records.finish())
}
