//! What agents ask of Elasticsearch before they write, under `/es`. Any valid key may ask.
//!
//! Every template, policy, pipeline and index is said to exist, so that an agent has nothing to set
//! up. One that is sent anyway is acknowledged and not kept. No route here takes a document.

use axum::response::IntoResponse;
use axum::routing::{MethodRouter, get};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::api::Api;
use crate::call::{Call, Protocol, authenticated};
use crate::error::{ApiError, ApiResult};

/// The release whose bulk API this follows. Agents choose the form of their requests by it.
const VERSION: &str = "8.19.0";
const SETTINGS: [&str; 7] = [
    "_template",
    "_index_template",
    "_component_template",
    "_data_stream",
    "_alias",
    "_ilm/policy",
    "_ingest/pipeline",
];

pub(super) fn routes(protocol: Protocol) -> Router<Api> {
    let show = |handler| -> MethodRouter<Api> { get(authenticated(protocol, handler)) };
    let show_or_take = |handler| show(handler).put(authenticated(protocol, acknowledge));
    let routes = Router::new()
        .route("/es", show(version))
        .route("/es/", show(version))
        .route("/es/_license", show(license))
        .route("/es/_xpack", show(features))
        .route("/es/_cluster/health", show(health))
        .route("/es/_cat/health", show(|_| Ok("logferry green\n".into_response())))
        .route("/es/_cat/templates/{name}", show(list_template))
        .route("/es/{index}", show_or_take(index));
    SETTINGS.into_iter().fold(routes, |routes, kind| {
        routes.route(&format!("/es/{kind}/{{name}}"), show_or_take(setting))
    })
}

fn answer(body: Value) -> ApiResult {
    Ok(Json(body).into_response())
}

fn version(_: &Call) -> ApiResult {
    answer(json!({
        "name": "logferry",
        "cluster_name": "logferry",
        "cluster_uuid": "logferry",
        "version": { "number": VERSION, "build_flavor": "default" },
        "tagline": "You Know, for Search",
    }))
}

/// Logstash and Filebeat do not connect unless this has a status.
fn license(_: &Call) -> ApiResult {
    answer(json!({ "license": { "uid": "logferry", "type": "basic", "status": "active" } }))
}

fn features(_: &Call) -> ApiResult {
    answer(json!({
        "license": { "uid": "logferry", "type": "basic", "mode": "basic", "status": "active" },
        "features": { "ilm": { "available": false, "enabled": false } },
    }))
}

fn health(_: &Call) -> ApiResult {
    answer(json!({ "cluster_name": "logferry", "status": "green", "timed_out": false }))
}

fn list_template(call: &Call) -> ApiResult {
    Ok(format!("{}\n", call.segment("name")).into_response())
}

fn setting(call: &Call) -> ApiResult {
    answer(json!({ call.segment("name"): {} }))
}

/// An agent that uses rollover wants its index to be an alias.
fn index(call: &Call) -> ApiResult {
    let name = index_in_path(call)?;
    answer(json!({ name: { "aliases": { name: {} } } }))
}

fn acknowledge(call: &Call) -> ApiResult {
    index_in_path(call)?;
    answer(json!({ "acknowledged": true }))
}

/// A name with a leading underscore is some other call, such as `_search`.
fn index_in_path(call: &Call) -> Result<&str, ApiError> {
    let message =
        "of Elasticsearch's calls, logferry has only _bulk and those that agents start with";
    let name = Some(call.segment("index")).filter(|name| !name.starts_with('_'));
    name.ok_or_else(|| ApiError::missing("NotSupported", message))
}
