//! `POST /v1/logs`: OTLP over HTTP, in protobuf or JSON. A request is stored whole or not at all,
//! so there is never a partial success to report.

mod messages;
mod records;
mod request;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::json;

pub use self::request::{decode_otlp_json, decode_otlp_protobuf};
use crate::api::Api;
use crate::append::IdempotencyKey;
use crate::call::{Call, Protocol, authenticated};
use crate::error::{ApiError, ApiResult};
use crate::limits::RECORDS_BYTES_MAX;
use crate::wire::put_bytes;

const PROTOBUF: &str = "application/x-protobuf";
const DEFAULT_LOGSTORE: &str = "otlp";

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
    let (batches, idempotency_key) = call.with_decode_permit(|| {
        let body = codec.decompress(&call.body)?;
        let batches =
            if is_protobuf { decode_otlp_protobuf(&body) } else { decode_otlp_json(&body) }?;
        Ok::<_, ApiError>((batches, IdempotencyKey::of(call, &body)))
    })?;
    call.append(
        &logstore,
        vec![(IdempotencyKey::target(idempotency_key, &logstore), batches)],
        idempotency_key,
    )?;
    Ok(if is_protobuf {
        [(CONTENT_TYPE, PROTOBUF)].into_response()
    } else {
        Json(json!({})).into_response()
    })
}

/// A `google.rpc.Status`, in the encoding of the request.
fn error_response(error: ApiError, media_type: &str) -> Response {
    let message = format!("{}: {}", error.code, error.message);
    if media_type != PROTOBUF {
        return error.with_body(Json(json!({ "message": message })));
    }
    let mut status = Vec::new();
    put_bytes(2, message.as_bytes(), &mut status);
    error.with_body(([(CONTENT_TYPE, PROTOBUF)], status))
}
