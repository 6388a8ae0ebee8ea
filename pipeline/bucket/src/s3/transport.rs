//! The HTTP client under `object_store`, with idle timeouts and readable errors.
//!
//! A deadline per request would be too long for a hung store or too short for a slow link, so a
//! request fails when no byte has moved for the idle timeout. Progress inside the kernel's buffers
//! is invisible, and a store may be slow to reply, so each expiry doubles the timeout for a while.

use std::path::Path;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use http::header::{CONTENT_LENGTH, IF_MATCH, IF_NONE_MATCH};
use http::{Method, request};
use http_body_util::{BodyExt, Limited};
use logferry_runtime::{Clock, SystemClock};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService,
};
use reqwest::{Certificate, Client, ClientBuilder};
use tokio::time::{timeout, timeout_at};
use url::Url;

use super::address::is_loopback;
use super::error_reply;
use crate::credentials::CredentialCache;
use crate::error::{Cause, root_cause};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const IDLE_TIMEOUT_MIN: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT_MAX: Duration = Duration::from_secs(160);
/// How long a raised timeout is kept after the last request that needed it.
const RAISED_TIMEOUT_KEPT: Duration = Duration::from_secs(600);
/// Small, because the HTTP library buffers a number of chunks, which then seem to have been sent.
const CHUNK_BYTES: usize = 16 << 10;
const ERROR_BODY_BYTES_MAX: usize = 64 << 10;

type Chunks = BoxStream<'static, Result<Bytes, Cause>>;

pub(crate) fn client_for(
    url: &Url,
    ca_file: Option<&Path>,
    configure: impl FnOnce(ClientBuilder) -> ClientBuilder,
) -> Result<Client, Cause> {
    let mut builder = Client::builder()
        .user_agent(concat!("logferry/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        // Stores close idle connections after about 20 seconds.
        .pool_idle_timeout(Duration::from_secs(15))
        .http1_only();
    if url.scheme() == "http" {
        // Plain HTTP must work on a machine that has no certificates.
        builder = builder.tls_certs_only([]);
    } else if let Some(file) = ca_file {
        builder = builder.tls_certs_merge(read_certificates(file)?);
    }
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    configure(builder)
        .build()
        .map_err(|error| Cause::new(format!("cannot set up HTTP: {}", root_cause(&error))))
}

fn read_certificates(file: &Path) -> Result<Vec<Certificate>, Cause> {
    let refuse = |why: &str| {
        let file = file.display();
        Cause::new(format!(
            "cannot use the CA file {file}: {why}; correct `ca_file` or AWS_CA_BUNDLE"
        ))
    };
    let pem = std::fs::read(file).map_err(|error| refuse(&error.to_string()))?;
    let certificates = Certificate::from_pem_bundle(&pem).ok().filter(|it| !it.is_empty());
    certificates.ok_or_else(|| refuse("it has no certificate in PEM"))
}

/// What to do about a failure to connect, if its `cause` shows that.
pub(crate) fn connection_fix(cause: &str) -> Option<&'static str> {
    cause
        .contains("UnknownIssuer")
        .then_some("if its certificate is from a private CA, set `ca_file`")
}

#[derive(Clone, Debug)]
pub(crate) struct Transport {
    client: Client,
    origin: Arc<str>,
    keys: Arc<CredentialCache>,
    idle_timeout: Arc<Mutex<IdleTimeout>>,
}

/// How long a request may go without any byte moving.
#[derive(Debug)]
pub(crate) struct IdleTimeout {
    pub usual: Duration,
    raised: Duration,
    raised_until: Instant,
}

impl IdleTimeout {
    fn current(&self) -> Duration {
        if SystemClock.instant() < self.raised_until { self.raised } else { self.usual }
    }

    /// Raises the timeout to twice a pause that has been observed.
    fn raise_for(&mut self, silence: Duration) {
        if silence * 2 > self.usual {
            self.raised = (silence * 2).max(self.current()).min(IDLE_TIMEOUT_MAX);
            self.raised_until = SystemClock.instant() + RAISED_TIMEOUT_KEPT;
        }
    }
}

impl Transport {
    pub fn new(
        url: &Url,
        ca_file: Option<&Path>,
        keys: Arc<CredentialCache>,
    ) -> Result<Self, Cause> {
        let idle_timeout = IdleTimeout {
            usual: IDLE_TIMEOUT_MIN,
            raised: IDLE_TIMEOUT_MIN,
            raised_until: SystemClock.instant(),
        };
        Ok(Self {
            client: client_for(url, ca_file, |builder| builder)?,
            origin: url.origin().ascii_serialization().into(),
            keys,
            idle_timeout: Arc::new(Mutex::new(idle_timeout)),
        })
    }

    pub fn idle_timeout(&self) -> MutexGuard<'_, IdleTimeout> {
        self.idle_timeout.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends a request and waits for the head of the reply.
    async fn send(
        &self,
        head: &request::Parts,
        length: u64,
        body: Chunks,
    ) -> Result<reqwest::Response, HttpError> {
        let mut headers = head.headers.clone();
        if matches!(head.method, Method::PUT | Method::POST) {
            headers.insert(CONTENT_LENGTH, length.into());
        }
        let activity = Arc::new(Mutex::new(Activity {
            last: SystemClock.instant(),
            longest_pause: Duration::ZERO,
        }));
        let lock_activity = || activity.lock().unwrap_or_else(PoisonError::into_inner);
        let mut request = self.client.request(head.method.clone(), head.uri.to_string());
        if length > 0 {
            request = request.body(tracked(body, activity.clone()));
        }
        let mut reply = pin!(request.headers(headers).send());
        let idle_timeout = self.idle_timeout().current();
        loop {
            let last = lock_activity().last;
            match timeout_at((last + idle_timeout).into(), &mut reply).await {
                Ok(Ok(reply)) => {
                    let longest_pause = lock_activity().record();
                    self.idle_timeout().raise_for(longest_pause);
                    return Ok(reply);
                }
                Ok(Err(error)) => {
                    // Beginning an upload twice would leave the first one open for ever.
                    let begins_upload = head.method == Method::POST
                        && head.uri.query().is_some_and(|query| query.starts_with("uploads"));
                    return Err(self.connection_error(&error, error.is_connect() || !begins_upload));
                }
                Err(_) if lock_activity().last == last => {
                    return Err(self.timeout_error(idle_timeout));
                }
                Err(_) => {}
            }
        }
    }

    fn timeout_error(&self, idle_timeout: Duration) -> HttpError {
        self.idle_timeout().raise_for(idle_timeout);
        let text = format!(
            "timeout: {} was silent for {idle_timeout:.0?}; check the store and the network",
            self.origin
        );
        failure(Cause::new(text), false)
    }

    fn connection_error(&self, error: &reqwest::Error, may_repeat: bool) -> HttpError {
        let (origin, cause) = (&self.origin, root_cause(error));
        let text = match (error.is_connect(), error.is_timeout()) {
            (true, true) => {
                format!("timeout connecting to {origin}; check `endpoint` and the network")
            }
            (true, false) => {
                let fix = connection_fix(&cause).unwrap_or("check `endpoint` and the store");
                format!("cannot connect to {origin}: {cause}; {fix}")
            }
            _ => format!(
                "the connection to {origin} broke: {cause}; check the store and the network"
            ),
        };
        failure(Cause::new(text), may_repeat && !error.is_timeout())
    }

    /// The reply, with the idle timeout applied to its body.
    fn with_body_timeout(&self, reply: reqwest::Response) -> HttpResponse {
        let (head, body) = http::Response::from(reply).into_parts();
        let frames = stream::try_unfold((self.clone(), body), |(transport, mut body)| async move {
            let idle_timeout = transport.idle_timeout().current();
            let frame = timeout(idle_timeout, body.frame())
                .await
                .map_err(|_| transport.timeout_error(idle_timeout))?;
            let frame =
                frame.transpose().map_err(|error| transport.connection_error(&error, true))?;
            Ok(frame.map(|frame| (frame, (transport, body))))
        });
        HttpResponse::from_parts(
            head,
            HttpResponseBody::new(http_body_util::StreamBody::new(frames)),
        )
    }
}

/// `object_store` decides by the kind whether to retry.
fn failure(cause: Cause, retry: bool) -> HttpError {
    HttpError::new(if retry { HttpErrorKind::Request } else { HttpErrorKind::Unknown }, cause)
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let length = body.content_length() as u64;
        let chunks = body.into_data_stream().map_err(|error| Cause::new(error.to_string()));
        self.exchange(&head, length, chunks.boxed()).await
    }
}

impl Transport {
    /// Sends a request with a body of `length` bytes. An error reply becomes an error.
    pub async fn exchange(
        &self,
        sent: &request::Parts,
        length: u64,
        body: Chunks,
    ) -> Result<HttpResponse, HttpError> {
        let reply = self.with_body_timeout(self.send(sent, length, body).await?);
        if reply.status().is_success() {
            return Ok(reply);
        }
        let (head, body) = reply.into_parts();
        let body = Limited::new(body, ERROR_BODY_BYTES_MAX).collect().await;
        let body = body.map(|body| body.to_bytes()).unwrap_or_default();
        let mut cause = error_reply::describe(head.status, &head.headers, &body);
        if let (401 | 403, Some(role)) = (head.status.as_u16(), self.keys.role()) {
            cause.text = format!("as the role {role}, {}", cause.text);
        }
        if error_reply::rejects_credentials(&cause.code) {
            self.keys.invalidate();
        }
        // These are answers, not failures, and `object_store` has an error kind for each.
        let is_answer = match head.status.as_u16() {
            404 => cause.code == "NoSuchKey" || sent.method == Method::HEAD,
            409 => [IF_MATCH, IF_NONE_MATCH].iter().any(|name| sent.headers.contains_key(name)),
            status => matches!(status, 304 | 412 | 416),
        };
        if is_answer {
            return Ok(HttpResponse::from_parts(head, cause.code.into()));
        }
        let is_transient = matches!(head.status.as_u16(), 408 | 429 | 500 | 502..=504);
        Err(failure(cause, is_transient))
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

/// When a request body last made progress.
struct Activity {
    last: Instant,
    longest_pause: Duration,
}

impl Activity {
    /// Records that bytes moved, and gives the longest pause so far.
    fn record(&mut self) -> Duration {
        self.longest_pause = self.longest_pause.max(SystemClock.elapsed(self.last));
        self.last = SystemClock.instant();
        self.longest_pause
    }
}

/// A request's body, handed over in small chunks to see that it is moving.
fn tracked(body: Chunks, activity: Arc<Mutex<Activity>>) -> reqwest::Body {
    let split = |mut rest: Bytes| {
        let next = move || (!rest.is_empty()).then(|| rest.split_to(rest.len().min(CHUNK_BYTES)));
        stream::iter(std::iter::from_fn(next).map(Ok::<_, Cause>))
    };
    let record = move |_: &Bytes| {
        activity.lock().unwrap_or_else(PoisonError::into_inner).record();
    };
    reqwest::Body::wrap_stream(body.map_ok(split).try_flatten().inspect_ok(record))
}
