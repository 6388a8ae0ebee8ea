//! `POST /loki/api/v1/push`, in JSON or in protobuf with snappy. The reply cannot name an entry, and
//! agents drop their whole batch after a 4xx, so a bad entry is repaired and never rejected. The
//! entries are stored together or not at all.

mod labels;
mod records;
mod request;

use axum::Router;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use bytes::Bytes;

use self::request::{decode_push_json, decode_push_protobuf};
use crate::api::Api;
use crate::append::IdempotencyKey;
use crate::body::Codec;
use crate::call::{Call, Protocol, authenticated};
use crate::error::{ApiError, ApiResult};
use crate::limits::RECORDS_BYTES_MAX;
use crate::readiness;

const DEFAULT_LOGSTORE: &str = "loki";

pub(crate) fn routes() -> Router<Api> {
    let protocol = Protocol { body_bytes_max: RECORDS_BYTES_MAX, error_response };
    Router::new()
        .route("/loki/api/v1/push", post(authenticated(protocol, push)))
        // Vector's health check.
        .route("/ready", get(readiness::show))
}

fn push(call: &Call) -> ApiResult {
    let name = call.query.get("logstore").or(call.header("x-scope-orgid"));
    let logstore = call.destination(name.unwrap_or(DEFAULT_LOGSTORE))?;
    let (codec, is_json) = (call.content_encoding()?, call.media_type() == "application/json");
    let ((batches, faults), idempotency_key) = call.with_decode_permit(|| {
        let body = decompress(&call.body, codec, is_json)?;
        let decoded = if is_json { decode_push_json(&body) } else { decode_push_protobuf(&body) }?;
        Ok::<_, ApiError>((decoded, IdempotencyKey::of(call, &body)))
    })?;
    let target = IdempotencyKey::target(idempotency_key, &logstore);
    call.append(&logstore, vec![(target, batches)], idempotency_key)?;
    call.report(&logstore, faults);
    Ok(StatusCode::NO_CONTENT.into_response())
}

fn decompress(body: &Bytes, codec: Codec, is_json: bool) -> Result<Bytes, ApiError> {
    let body = match codec {
        // In HTTP `deflate` has a zlib header. Loki takes it without one.
        Codec::Zlib => codec.decompress(body).or_else(|error| match error.status {
            StatusCode::BAD_REQUEST => Codec::RawDeflate.decompress(body),
            _ => Err(error),
        }),
        _ => codec.decompress(body),
    }?;
    // Protobuf is always in snappy, whether the header says so or not.
    if is_json || codec == Codec::Snappy {
        return Ok(body);
    }
    Codec::Snappy.decompress(&body).map_err(|error| ApiError {
        message: format!("{}; send protobuf in snappy, or application/json", error.message),
        ..error
    })
}

/// Agents log the first line of the body.
fn error_response(error: ApiError, _: &str) -> Response {
    let error = error.busy_if_transient();
    let line = format!("{error}\n");
    error.with_body(line)
}
