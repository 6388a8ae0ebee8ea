//! The outer levels of an OTLP request, walked in place. This knows nothing of HTTP.

use prost::Message;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::records::{Decoded, Records};
use crate::body::over_limit;
use crate::error::ApiError;
use crate::lenient::{check_values, count_json_values, repair_text};
use crate::limits::JSON_VALUES_MAX;
use crate::wire::{Field, Fields};

/// One record, resource or scope. They are decoded one at a time, which bounds the memory.
const MESSAGE_BYTES_MAX: usize = 4 << 20;

/// The values in one of them. An empty value takes two bytes as sent, and about 150 once decoded.
const MESSAGE_VALUES_MAX: usize = 100_000;

/// The protobuf messages that hold values, at any depth.
#[derive(Clone, Copy)]
enum Nested {
    Resource,
    Scope,
    Record,
    KeyValue,
    Value,
    Array,
    Map,
}

impl Nested {
    /// The messages within `message`. What is malformed or too deep is left for the decoder to refuse.
    fn count(self, message: &[u8], depth_left: u8) -> usize {
        let inner = Fields(message).filter_map(|field| {
            let (number, Field::Bytes(bytes)) = field.ok()? else { return None };
            let inner = match (self, number) {
                (Self::Resource | Self::Map, 1) | (Self::Scope, 3) | (Self::Record, 6) => {
                    Self::KeyValue
                }
                (Self::Record, 5) | (Self::KeyValue, 2) | (Self::Array, 1) => Self::Value,
                (Self::Value, 5) => Self::Array,
                (Self::Value, 6) => Self::Map,
                _ => return None,
            };
            Some(1 + inner.count(bytes, depth_left.checked_sub(1)?))
        });
        inner.sum()
    }
}

fn check_size(bytes: usize) -> Result<(), ApiError> {
    if bytes > MESSAGE_BYTES_MAX {
        Err(over_limit("one record", MESSAGE_BYTES_MAX))
    } else {
        Ok(())
    }
}

/// The records of a decompressed OTLP request in protobuf.
pub(crate) fn decode_otlp_protobuf(body: &[u8]) -> Result<Decoded, ApiError> {
    fn decode<M: Message + Default>(kind: Nested, bytes: &[u8]) -> Result<M, ApiError> {
        check_size(bytes.len())?;
        check_values(bytes, MESSAGE_VALUES_MAX, || kind.count(bytes, 128))?;
        Ok(M::decode(bytes)?)
    }
    let head = |message| Fields(message).numbered(1).last().unwrap_or(Ok(&[]));
    let mut records = Records::default();
    for of_resource in Fields(body).numbered(1) {
        let of_resource = of_resource?;
        records.begin_resource(decode(Nested::Resource, head(of_resource)?));
        for of_scope in Fields(of_resource).numbered(2) {
            let of_scope = of_scope?;
            records.begin_scope(decode(Nested::Scope, head(of_scope)?));
            for record in Fields(of_scope).numbered(2) {
                records.push(decode(Nested::Record, record?))?;
            }
        }
    }
    records.finish()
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

/// The records of a decompressed OTLP request in JSON.
pub(crate) fn decode_otlp_json(body: &[u8]) -> Result<Decoded, ApiError> {
    fn invalid(error: impl std::fmt::Display) -> ApiError {
        ApiError::bad("PostBodyInvalid", format!("the body is not OTLP logs in JSON: {error}"))
    }
    fn decode<M: DeserializeOwned + Default>(json: Option<&RawValue>) -> Result<M, ApiError> {
        let Some(json) = json else { return Ok(M::default()) };
        check_size(json.get().len())?;
        let bytes = json.get().as_bytes();
        check_values(bytes, MESSAGE_VALUES_MAX, || count_json_values(bytes))?;
        serde_json::from_str(json.get()).map_err(invalid)
    }
    fn level(json: &[u8]) -> Result<Level<'_>, ApiError> {
        serde_json::from_slice(json).map_err(invalid)
    }
    check_values(body, JSON_VALUES_MAX, || count_json_values(body))?;
    let body = &*repair_text(body);
    let members = level(body)?.members;
    // Unknown fields are ignored, so plain JSON logs would be acknowledged and lost.
    if members.is_none() && !body.iter().all(|byte| b"{} \t\r\n".contains(byte)) {
        return Err(invalid("it has no resourceLogs; send other JSON to /ingest/NAME"));
    }
    let mut records = Records::default();
    for of_resource in members.into_iter().flatten() {
        let of_resource = level(of_resource.get().as_bytes())?;
        records.begin_resource(decode(of_resource.head));
        for of_scope in of_resource.members.into_iter().flatten() {
            let of_scope = level(of_scope.get().as_bytes())?;
            records.begin_scope(decode(of_scope.head));
            for record in of_scope.members.into_iter().flatten() {
                records.push(decode(Some(record)))?;
            }
        }
    }
    records.finish()
}
