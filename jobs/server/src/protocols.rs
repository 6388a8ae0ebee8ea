//! The protocols that the server speaks. Each is a module with its own routes, and has a line in
//! [`routes`]. They share keys and limits through `call`, and the write path through `append`.

pub(crate) mod elasticsearch;
pub(crate) mod ingest;
pub(crate) mod log_service;
pub(crate) mod loki;
pub(crate) mod otlp;

use axum::Router;

use crate::api::Api;

pub(crate) fn routes() -> Router<Api> {
    let protocols = [
        elasticsearch::routes(),
        ingest::routes(),
        log_service::routes(),
        loki::routes(),
        otlp::routes(),
    ];
    protocols.into_iter().fold(Router::new(), Router::merge)
}
