//! What the routes share, and the router that joins them.

use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, post};
use logferry_home::{Catalog, Home, HomeError};
use logferry_spec::Named;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use crate::access::Access;
use crate::call::{Call, KeyId, Protocol, keyed};
use crate::error::{Answer, ApiError};
use crate::latest::Latest;
use crate::limits::Budget;
use crate::metrics::{self, Metrics};
use crate::service::{self, ConsumerGroups};
use crate::{ingest, otlp};

/// Handlers mostly wait for an fsync, which they share. The runtime's other threads stay free for
/// jobs.
const HANDLERS_AT_ONCE: usize = 256;
const KEY_LOOKUPS_AT_ONCE: usize = 32;

/// What the operator decides.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The buckets and functions that callers may name.
    pub named: Named,
    /// The server's own host names. What stands before one of them is a project.
    pub domains: Vec<String>,
    /// The most bytes of requests in memory.
    pub in_flight_bytes: usize,
    /// How long a client may stay silent, or leave a reply unread.
    pub client_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        let (named, domains) = Default::default();
        Self { named, domains, in_flight_bytes: 128 << 20, client_timeout: Duration::from_secs(30) }
    }
}

/// The HTTP API of one home. Clones share everything.
#[derive(Clone)]
pub struct Api(Arc<Shared>);

/// What is behind an [`Api`].
pub struct Shared {
    /// The home.
    pub home: Home,
    /// The operator's settings.
    pub settings: Settings,
    access: Access,
    catalog: Latest<()>,
    unpackers: Semaphore,
    pub(crate) budget: Arc<Budget>,
    pub(crate) handlers: Arc<Semaphore>,
    pub(crate) key_lookups: Arc<Semaphore>,
    pub(crate) groups: ConsumerGroups,
    pub(crate) metrics: Metrics,
}

impl Deref for Api {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Api {
    /// The API of `home`, for the holders of the keys in `access`.
    pub fn new(home: &Home, access: Access, settings: Settings) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self(Arc::new(Shared {
            home: home.clone(),
            access,
            catalog: Latest::new(()),
            unpackers: Semaphore::new(cores + 1),
            budget: Budget::new(settings.in_flight_bytes),
            handlers: Semaphore::new(HANDLERS_AT_ONCE).into(),
            key_lookups: Semaphore::new(KEY_LOOKUPS_AT_ONCE).into(),
            groups: ConsumerGroups::new(home.now()),
            metrics: Metrics::default(),
            settings,
        }))
    }

    /// Who may do what.
    pub fn access(&self) -> &Access {
        &self.access
    }

    /// Every route, and those of `beside`, which check keys and limit bodies for themselves. All
    /// of them get a request id, a log line and a count.
    pub fn router(&self, beside: Router) -> Router {
        service::routes()
            .route("/ingest/{*name}", post(keyed(Protocol::Ingest, ingest::ingest)))
            .route("/v1/logs", post(keyed(Protocol::Otlp, otlp::export)))
            .route("/metrics", get(keyed(Protocol::Settings, metrics::show)))
            .route("/healthz", get(async || "ok\n"))
            .fallback(keyed(Protocol::Settings, unsupported))
            .method_not_allowed_fallback(keyed(Protocol::Settings, wrong_method))
            .with_state(self.clone())
            .merge(beside)
            .layer(middleware::from_fn_with_state(self.clone(), observe))
    }

    /// The catalog as it is now. A write to a logstore that another process has since deleted and
    /// made again would otherwise be acknowledged and lost.
    pub(crate) fn catalog(&self) -> Result<Arc<Catalog>, HomeError> {
        self.catalog.read(|()| self.home.refresh().map(drop), |()| self.home.catalog())
    }

    /// Runs `work` in its turn. Few run at once, since each may hold a whole unpacked body.
    pub(crate) fn unpacking<T>(&self, work: impl FnOnce() -> T) -> T {
        let _turn = Handle::current().block_on(self.unpackers.acquire());
        work()
    }
}

fn unsupported(_: &Call) -> Answer {
    let message = "logferry has no such call. It has projects, logstores, shards, writes, pulls, \
                   consumer groups, exports and triggers, but no indexes, queries or Logtail";
    Err(ApiError::missing("NotSupported", message))
}

fn wrong_method(call: &Call) -> Answer {
    let message = format!("logferry has no {} on this path", call.method);
    Err(ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "NotSupported", message))
}

/// Logs no header, query or body, since a secret could be in any of them.
async fn observe(State(api): State<Api>, request: Request, next: Next) -> Response {
    let (method, uri, began) = (request.method().clone(), request.uri().clone(), Instant::now());
    let mut response = next.run(request).await;
    let id =
        format!("{:08X}{:016X}", api.home.now().seconds(), getrandom::u64().unwrap_or_default());
    response
        .headers_mut()
        .insert("x-log-requestid", HeaderValue::try_from(&id).expect("it is hex"));
    api.metrics.count_request(response.status());

    let (status, path, ms) =
        (response.status().as_u16(), uri.path(), began.elapsed().as_millis() as u64);
    let key = response.extensions().get().map(|KeyId(id)| id.as_str());
    match response.extensions().get::<ApiError>() {
        Some(ApiError { code, message, .. }) if status >= 500 => {
            tracing::warn!(%method, path, status, code, error = message, key, id, ms, "request failed");
        }
        Some(ApiError { code, .. }) => {
            tracing::info!(%method, path, status, code, key, id, ms, "request refused")
        }
        None => tracing::debug!(%method, path, status, key, id, ms, "request answered"),
    }
    response
}
