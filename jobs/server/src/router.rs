//! Joins all routes, and gives every request an id, a log line and a count.

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;

use crate::api::Api;
use crate::call::{Call, KeyId, Protocol, authenticated};
use crate::error::{ApiError, ApiResult};
use crate::metrics::{self, Metrics};
use crate::{protocols, readiness};

/// Anybody can send a long path, and must not be able to fill the log with it.
const LOGGED_PATH_BYTES_MAX: usize = 512;

impl Api {
    /// All routes, merged with `extra` routes that authenticate their own callers.
    pub fn router(&self, extra: Router) -> Router {
        protocols::routes()
            .route("/metrics", get(authenticated(Protocol::SETTINGS, metrics::show)))
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness::show))
            .fallback(authenticated(Protocol::SETTINGS, unsupported))
            .method_not_allowed_fallback(authenticated(Protocol::SETTINGS, wrong_method))
            .with_state(self.clone())
            .merge(extra)
            .layer(middleware::from_fn_with_state(self.clone(), observe))
    }
}

fn unsupported(_: &Call) -> ApiResult {
    let message = "logferry has no such call. It has projects, logstores, shards, writes, pulls, \
                   searches, indexes, consumer groups, exports and triggers";
    Err(ApiError::missing("NotSupported", message))
}

fn wrong_method(call: &Call) -> ApiResult {
    let message = format!("logferry has no {} on this path", call.method);
    Err(ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "NotSupported", message))
}

fn shorten(path: &str) -> &str {
    &path[..path.floor_char_boundary(LOGGED_PATH_BYTES_MAX)]
}

/// Logs no header, query or body, since a secret could be in any of them.
async fn observe(State(api): State<Api>, request: Request, next: Next) -> Response {
    let (method, uri, began) =
        (request.method().clone(), request.uri().clone(), api.home.clock().instant());
    let mut response = next.run(request).await;
    let id =
        format!("{:08X}{:016X}", api.home.now().seconds(), getrandom::u64().unwrap_or_default());
    response
        .headers_mut()
        .insert("x-log-requestid", HeaderValue::try_from(&id).expect("it is hex"));
    api.state::<Metrics>().count_request(response.status());

    let (status, path, ms) = (
        response.status().as_u16(),
        shorten(uri.path()),
        api.home.clock().elapsed(began).as_millis() as u64,
    );
    let key = response.extensions().get().map(|KeyId(id)| id.as_str());
    match response.extensions().get::<ApiError>() {
        Some(ApiError { code, message, cause, .. }) if status >= 500 => {
            let error = cause.as_ref().unwrap_or(message);
            tracing::warn!(%method, path, status, code, error, key, id, ms, "request failed");
        }
        Some(ApiError { code, .. }) => {
            tracing::info!(%method, path, status, code, key, id, ms, "request refused")
        }
        None => tracing::debug!(%method, path, status, key, id, ms, "request answered"),
    }
    response
}
