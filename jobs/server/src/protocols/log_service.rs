//! Log Service's own routes. A request's project is in its host name.

mod absent;
mod consumers;
mod cursors;
mod exports;
mod host;
mod indexes;
mod jobs;
mod json_group;
mod log_group;
mod logstores;
mod lookup;
mod packages;
mod projects;
mod pulls;
mod responses;
mod searches;
mod shards;
mod triggers;
mod writes;

use axum::Router;
use axum::routing::{get, post, put};

use crate::api::Api;
use crate::call::{Protocol, authenticated};
use crate::limits::RECORDS_BYTES_MAX;

const PUT_LOGS: Protocol = Protocol {
    body_bytes_max: RECORDS_BYTES_MAX,
    error_response: |error, media_type| {
        (Protocol::SETTINGS.error_response)(error.busy_if_transient(), media_type)
    },
};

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
        .route("/logstores/{logstore}/logs", post(to(searches::get_logs)))
        .route("/logs", get(to(searches::project_logs)))
        .route(
            "/logstores/{logstore}/index",
            get(to(indexes::show))
                .post(to(indexes::create))
                .put(to(indexes::update))
                .delete(to(indexes::delete)),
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
        .route("/logstores/{logstore}/meteringmode", get(to(absent::metering_mode)))
        .route("/tags", get(to(absent::tags)))
        .route("/policy", get(to(absent::policy)))
        .route("/configs", get(to(absent::logtail_configs)))
        .route("/machinegroups", get(to(absent::machine_groups)))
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
