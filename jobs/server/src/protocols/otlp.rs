//! `POST /v1/logs`: OTLP over HTTP, in protobuf or JSON. A record that cannot be decoded is rejected
//! alone, as a partial success. The others are stored together or not at all.

mod messages;
mod records;
mod request;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use prost::Message;
use serde_json::json;

use self::records::Decoded;
use self::request::{decode_otlp_json, decode_otlp_protobuf};
use crate::api::Api;
use crate::append::IdempotencyKey;
use crate::call::{Call, Protocol, authenticated};
use crate::error::{ApiError, ApiResult};
use crate::faults::Faults;
use crate::limits::RECORDS_BYTES_MAX;
use crate::wire::put_bytes;

const PROTOBUF: &str = "application/x-protobuf";
const DEFAULT_LOGSTORE: &str = "otlp";

/// An `ExportLogsPartialSuccess`. With no rejected record it is a warning.
#[derive(Message)]
struct PartialSuccess {
    #[prost(uint64, tag = "1")]
    rejected_log_records: u64,
    #[prost(string, tag = "2")]
    error_message: String,
}

pub(crate) fn routes() -> Router<Api> {
    let protocol = Protocol { body_bytes_max: RECORDS_BYTES_MAX, error_response };
    Router::new().route("/v1/logs", post(authenticated(protocol, export)))
}

fn export(call: &Call) -> ApiResult {
    let name = call.header("x-logferry-logstore").or(call.query.get("logstore"));
    let logstore = call.destination(name.unwrap_or(DEFAULT_LOGSTORE))?;
    let is_protobuf = match call.media_type().as_str() {
        PROTOBUF => true,
        "application/json" => false,
        _ => {
            let message = format!("Content-Type must be {PROTOBUF} or application/json");
            return Err(ApiError::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "InvalidContentType",
                message,
            ));
        }
    };
    let codec = call.content_encoding()?;
    let (Decoded { batches, faults, first_error }, idempotency_key) =
        call.with_decode_permit(|| {
            let body = codec.decompress(&call.body)?;
            let decoded =
                if is_protobuf { decode_otlp_protobuf(&body) } else { decode_otlp_json(&body) }?;
            Ok::<_, ApiError>((decoded, IdempotencyKey::of(call, &body)))
        })?;
    call.append(
        &logstore,
        vec![(IdempotencyKey::target(idempotency_key, &logstore), batches)],
        idempotency_key,
    )?;
    call.report(&logstore, faults);
    let partial = partial_success(faults, first_error);
    if is_protobuf {
        let mut body = Vec::new();
        partial.inspect(|partial| put_bytes(1, &partial.encode_to_vec(), &mut body));
        return Ok(([(CONTENT_TYPE, PROTOBUF)], body).into_response());
    }
    let body = partial.map_or(json!({}), |PartialSuccess { rejected_log_records, error_message }| {
        let rejected = rejected_log_records.to_string();
        json!({ "partialSuccess": { "rejectedLogRecords": rejected, "errorMessage": error_message } })
    });
    Ok(Json(body).into_response())
}

fn partial_success(faults: Faults, first_error: Option<ApiError>) -> Option<PartialSuccess> {
    let cause = faults.cause?;
    let error_message =
        first_error.map_or(cause.to_owned(), |it| format!("{cause}: {}", it.message));
    Some(PartialSuccess { rejected_log_records: faults.rejected, error_message })
}

/// A `google.rpc.Status`, in the encoding of the request.
fn error_response(error: ApiError, media_type: &str) -> Response {
    let error = error.busy_if_transient();
    let message = format!("{}: {}", error.code, error.message);
    if media_type != PROTOBUF {
        return error.with_body(Json(json!({ "message": message })));
    }
    let mut status = Vec::new();
    put_bytes(2, message.as_bytes(), &mut status);
    error.with_body(([(CONTENT_TYPE, PROTOBUF)], status))
}
