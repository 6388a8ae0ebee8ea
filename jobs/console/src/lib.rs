//! The web console: the files in `web/`, built into the binary, and the calls that they make.
//!
//! Each call is `POST /console/api/NAME`, with JSON both ways. The calls ship with the pages that
//! use them and are not a public API. All pass through `auth`, and each checks the
//! signed-in key's rights for itself.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod arrivals;
mod auth;
mod backend;
mod background;
mod call;
mod checks;
mod dead_letters;
mod dispatch;
mod error;
mod files;
mod form_errors;
mod forms;
mod jobs;
mod json_text;
mod keys;
mod logstores;
mod record_text;
mod records;
mod redact;
mod search;
mod sign_in_limit;
mod tail;

use std::sync::Arc;

use axum::Router;
use axum::middleware::{from_fn, map_response};
use axum::routing::{get, post};
use logferry_server::{Api, KeyedSemaphore};

pub use crate::backend::{Backend, VerifyMode, Work};
use crate::call::Console;
use crate::sign_in_limit::SignInLimit;

/// Open pages must not take the threads that writers and jobs need.
const CALLS_AT_ONCE: usize = 8;

/// The routes under `/console`, to be mounted beside those of `api`.
pub fn router(api: &Api, backend: impl Backend + 'static) -> Router {
    let console = Console {
        api: api.clone(),
        arrivals: Default::default(),
        backend: Box::new(backend),
        background: Default::default(),
        permits: KeyedSemaphore::new(CALLS_AT_ONCE, CALLS_AT_ONCE / 2),
        sign_in_limit: SignInLimit::default(),
    };
    Router::new()
        .route("/console", get(files::page))
        .route("/console/", get(files::page))
        .route("/console/{*path}", get(files::file))
        .route("/console/api/{call}", post(auth::handle))
        .layer(map_response(auth::add_security_headers))
        .with_state(Arc::new(console))
}

/// `routes`, except that a browser which asks for `/` is sent to the console.
pub fn redirect_browsers(routes: Router) -> Router {
    routes.layer(from_fn(files::redirect_browser))
}
