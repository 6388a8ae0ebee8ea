//! Elasticsearch's bulk API, and the calls that its agents make before they use it.
//!
//! Agents disagree about a failed item: some drop it, and some send the whole request again. So an
//! item fails only if it could never be stored. A fault that time or the operator can cure fails
//! the whole request, before any of it is stored.

mod actions;
mod names;
mod setup;

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use futures::{StreamExt, stream};
use logferry_home::Name;
use logferry_parse::ReadOptions;
use logferry_record::{Origin, StoredBatch};
use logferry_runtime::{Clock, SystemClock};
use serde_json::json;

use self::actions::{Bulk, Index, Options, pipeline_refusal, read_actions};
use self::names::logstore_of;
use crate::access::Right;
use crate::api::Api;
use crate::append::IdempotencyKey;
use crate::call::{Call, Protocol, authenticated};
use crate::error::{ApiError, ApiResult};
use crate::faults::Faults;
use crate::limits::RECORDS_BYTES_MAX;

const PROTOCOL: Protocol = Protocol { body_bytes_max: RECORDS_BYTES_MAX, error_response };
/// rsyslog sends again as soon as a transfer has failed, so the failure is delayed.
const RSYSLOG_PAUSE: Duration = Duration::from_secs(1);
/// More than a reply has around its items.
const REPLY_FRAME_BYTES: usize = 128;
const TIME_FIELD: &str = "@timestamp";

/// What a request has for one logstore.
#[derive(Default)]
struct Share {
    batches: Vec<StoredBatch>,
    faults: Faults,
}

pub(crate) fn routes() -> Router<Api> {
    let bulk = post(authenticated(PROTOCOL, bulk)).put(authenticated(PROTOCOL, bulk));
    ["/_bulk", "/{index}/_bulk", "/es/_bulk", "/es/{index}/_bulk"]
        .into_iter()
        .fold(setup::routes(PROTOCOL), |routes, path| routes.route(path, bulk.clone()))
        .route_layer(middleware::from_fn(adapt_to_client))
}

fn bulk(call: &Call) -> ApiResult {
    let began = call.home().clock().instant();
    let path_index = call.segment("index");
    let codec = call.content_encoding()?;
    let ignores_pipelines = call.query.get("ignore_pipeline") == Some("true");
    if !ignores_pipelines && call.query.get("pipeline").is_some_and(|name| name != "_none") {
        return Err(pipeline_refusal());
    }
    let given: Option<Name> =
        call.query.get("logstore").map(str::parse).transpose().map_err(ApiError::parameter)?;
    let options = Options {
        default_index: Some(path_index).filter(|index| !index.is_empty()),
        ignores_pipelines,
        logstore_of: &|index| given.clone().or_else(|| logstore_of(index).parse().ok()),
    };
    let (shares, items, has_errors, idempotency_key) = call.with_decode_permit(|| {
        let body = codec.decompress(&call.body)?;
        let Bulk { indexes, items, has_errors } = read_actions(&body, &options)?;
        indexes.iter().try_for_each(|index| call.require(Right::Write, &index.logstore))?;
        let key = call.header("idempotency-key");
        let key = key.map(|key| IdempotencyKey::named(&format!("{key} {path_index}"), call, &body));
        let shares = read_documents(indexes, &read_options(call))?;
        // A reply that found no room after the append would have the records sent again.
        let batches = shares.values().flat_map(|share| &share.batches);
        let batch_bytes: usize = batches.map(|batch| batch.bytes.len()).sum();
        call.reservation
            .produce(call.body.len() + batch_bytes + items.len() + REPLY_FRAME_BYTES)?;
        Ok::<_, ApiError>((shares, items, has_errors, key))
    })?;

    let (mut writes, mut reports) = (Vec::new(), Vec::new());
    for (name, Share { batches, faults }) in shares {
        let logstore = call.destination(&name.to_string())?;
        let target = IdempotencyKey::target(idempotency_key, &logstore);
        reports.push((logstore, faults));
        writes.push((target, batches));
    }
    // Fluent Bit looks for `"errors":false,"items":[` in a reply that is too long for it to parse.
    let took = call.home().clock().elapsed(began).as_millis();
    let head = format!(r#"{{"took":{took},"errors":{has_errors},"items":["#);
    let reply = [head.as_bytes(), &items, b"]}"].concat();
    drop(items);
    let parts = reports.iter().zip(writes);
    let parts = parts.map(|((logstore, _), (target, batches))| (&**logstore, target, batches));
    call.append_all(parts.collect(), idempotency_key)?;
    reports.iter().for_each(|(logstore, faults)| call.report(logstore, *faults));
    Ok(([(CONTENT_TYPE, "application/json")], reply).into_response())
}

/// Elasticsearch's own parameters, such as `refresh` and `timeout`, mean nothing here.
fn read_options(call: &Call) -> ReadOptions {
    let setting = |name| call.query.get(name).map(str::to_owned);
    ReadOptions {
        time_field: setting("time_field").or(Some(TIME_FIELD.to_owned())),
        time_format: setting("time_format"),
        time_zone: setting("time_zone"),
        ..ReadOptions::default()
    }
}

fn read_documents(
    indexes: Vec<Index<Name>>,
    options: &ReadOptions,
) -> Result<BTreeMap<Name, Share>, ApiError> {
    let mut shares = BTreeMap::<Name, Share>::new();
    for Index { name, logstore, lines, documents, faults } in indexes {
        let origin = Origin { topic: name, ..Origin::default() };
        let (batches, counts) = options.read_documents(&lines, origin, || SystemClock.now())?;
        assert_eq!(counts.records, documents, "each acknowledged document is one record");
        let share = shares.entry(logstore).or_default();
        share.batches.extend(batches);
        share.faults.reject(faults.rejected, faults.cause.unwrap_or_default());
        for _ in 0..counts.unparsed {
            share.faults.repair("a document is not a JSON object, and was kept as __raw_log__");
        }
    }
    Ok(shares)
}

fn error_response(error: ApiError, _: &str) -> Response {
    let error = error.busy_if_transient();
    let (code, reason) = (error.code, &error.message);
    let causes = [json!({ "type": code, "reason": reason })];
    let body = json!({
        "error": { "root_cause": causes, "type": code, "reason": reason },
        "status": error.status.as_u16(),
    });
    error.with_body(Json(body))
}

async fn adapt_to_client(request: Request, next: Next) -> Response {
    let headers = request.headers();
    // rsyslog does not name itself, and sends only libcurl's default headers.
    let may_be_rsyslog =
        !headers.contains_key(USER_AGENT) && headers.get(ACCEPT).is_some_and(|it| it == "*/*");
    let has_key = headers.contains_key(AUTHORIZATION);
    let mut response = next.run(request).await;
    // Elastic's clients refuse a server without this.
    response.headers_mut().insert("x-elastic-product", HeaderValue::from_static("Elasticsearch"));
    let is_curable = match response.status() {
        // libcurl may be waiting to be asked for its password.
        StatusCode::UNAUTHORIZED => has_key,
        StatusCode::BAD_REQUEST => false,
        status => !status.is_success(),
    };
    if may_be_rsyslog && is_curable { response.map(break_off) } else { response }
}

/// `body`, and then a closed connection in place of its proper end. rsyslog ignores the status of a
/// reply, and keeps its records only if the transfer fails.
fn break_off(body: Body) -> Body {
    let failure = stream::once(async {
        tokio::time::sleep(RSYSLOG_PAUSE).await;
        Err::<Bytes, _>(axum::Error::new(io::Error::from(io::ErrorKind::ConnectionAborted)))
    });
    Body::from_stream(body.into_data_stream().chain(failure))
}
