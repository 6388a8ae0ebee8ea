//! Log Service's own routes. A request's project is in its host name.

mod consumers;
mod cursors;
mod exports;
mod host;
mod jobs;
mod log_group;
mod logstores;
mod lookup;
mod projects;
mod pulls;
mod responses;
mod shards;
mod triggers;
mod writes;

use axum::Router;
use axum::routing::{get, post, put};

pub use self::log_group::decode_log_group;
use crate::api::Api;
use crate::call::{Protocol, authenticated};
use crate::limits::RECORDS_BYTES_MAX;

const PUT_LOGS: Protocol = Protocol { body_bytes_max: RECORDS_BYTES_MAX, ..Protocol::SETTINGS };

pub(crate) fn routes() -> Router<Api> {
    let to = |handler| authenticated(Protocol::SETTINGS, handler);
    let records_to = |handler| authenticated(PUT_LOGS, handler);
    let all_exports = get(to(exports::list)).post(to(exports::create));
    let one_export = get(to(exports::show)).put(to(exports::change)).delete(to(exports::delete));
    Router::new()
        .route(
            "/",
            get(to(projects::show_or_list))
                .post(to(projects::create))
                .put(to(projects::update))
                .delete(to(projects::delete)),
        )
        .route("/logstores", get(to(logstores::list)).post(to(logstores::create)))
        .route(
            "/logstores/{logstore}",
            get(to(logstores::show))
                .put(to(logstores::update))
                .delete(to(logstores::delete))
                .post(records_to(writes::put_logs)),
        )
        .route("/logstores/{logstore}/shards", get(to(shards::list)))
        .route("/logstores/{logstore}/shards/lb", post(records_to(writes::put_logs)))
        .route("/logstores/{logstore}/shards/route", post(records_to(writes::put_logs_by_key)))
        .route(
            "/logstores/{logstore}/shards/{shard}",
            get(to(shards::read)).post(to(shards::reshard)),
        )
        .route(
            "/logstores/{logstore}/consumergroups",
            get(to(consumers::list)).post(to(consumers::create)),
        )
        .route(
            "/logstores/{logstore}/consumergroups/{group}",
            put(to(consumers::update))
                .get(to(consumers::checkpoints))
                .post(to(consumers::report))
                .delete(to(consumers::delete)),
        )
        .route("/jobs", all_exports.clone())
        .route("/jobs/{job}", one_export.clone())
        .route("/ossexports", all_exports)
        .route("/ossexports/{job}", one_export)
        .route("/etljobs", get(to(triggers::list)).post(to(triggers::create)))
        .route(
            "/etljobs/{job}",
            get(to(triggers::show)).put(to(triggers::update)).delete(to(triggers::delete)),
        )
}
