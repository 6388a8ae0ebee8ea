//! The path of every request: authenticate it, receive its body within the limits, then run its
//! handler on a thread that may block on the home.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::RequestPartsExt;
use axum::extract::{ConnectInfo, RawPathParams, Request, State};
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::future::BoxFuture;
use logferry_home::{Home, Name};
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;

use crate::access::signature::{Digest, Signed};
use crate::access::{AccessError, Principal, Right, Scope};
use crate::admission::run_blocking;
use crate::api::Api;
use crate::budget::Reservation;
use crate::error::{ApiError, ApiResult};
use crate::limits::SETTINGS_BYTES_MAX;
use crate::request::{Query, header, media_type};

/// What a decoded JSON value takes, with the spare room of its array or map.
const JSON_VALUE_BYTES: usize = 128;

/// An authenticated request whose body has arrived.
pub(crate) struct Call {
    pub api: Api,
    pub principal: Principal,
    pub method: Method,
    pub path: String,
    pub query: Query,
    pub body: Bytes,
    pub reservation: Arc<Reservation>,
    pub peer: Option<IpAddr>,
    headers: HeaderMap,
    segments: Option<RawPathParams>,
}

impl Call {
    pub fn home(&self) -> &Home {
        &self.api.home
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        header(&self.headers, name)
    }

    /// The body's media type, in lower case and without parameters.
    pub fn media_type(&self) -> String {
        media_type(&self.headers)
    }

    /// The part of the path that the route calls `name`, or nothing if that is not text.
    pub fn segment(&self, name: &str) -> &str {
        let mut segments = self.segments.iter().flatten();
        segments.find(|&(key, _)| key == name).map_or("", |(_, value)| value)
    }

    /// The body as JSON, or the error `code`.
    pub fn json<T: DeserializeOwned>(&self, code: &'static str) -> Result<T, ApiError> {
        // Decoded JSON can take fifty times the bytes of its text.
        let values = self.body.iter().filter(|byte| b",[{".contains(byte)).count();
        self.reservation.produce(self.body.len() + values * JSON_VALUE_BYTES)?;
        serde_json::from_slice(&self.body).map_err(|error| {
            ApiError::bad(code, format!("the body is not what this call takes: {error}"))
        })
    }

    /// Runs `work` once a permit is free. There are few, since each may hold a decompressed body.
    pub fn with_decode_permit<T>(&self, work: impl FnOnce() -> T) -> T {
        let permit = self.api.decode_permits.acquire(self.principal.key_id());
        let _permit = Handle::current().block_on(permit);
        work()
    }

    pub fn require_in(&self, right: Right, scope: &Scope) -> Result<(), ApiError> {
        if self.principal.may_in(right, scope) {
            return Ok(());
        }
        let id = self.principal.key_id();
        Err(ApiError::forbidden(format!("the key {id} lacks the right to {right} {scope}")))
    }

    pub fn require(&self, right: Right, logstore: &Name) -> Result<(), ApiError> {
        self.require_in(right, &Scope::Logstore(logstore.clone()))
    }
}

/// What a protocol's routes accept, and how its clients expect errors.
#[derive(Clone, Copy)]
pub(crate) struct Protocol {
    pub body_bytes_max: usize,
    /// Makes the response for an error. It is also given the request's media type.
    pub error_response: fn(ApiError, &str) -> Response,
}

impl Protocol {
    /// Small bodies, and Log Service's errors. That service answers a large body with 400, not 413.
    pub const SETTINGS: Self = Self {
        body_bytes_max: SETTINGS_BYTES_MAX,
        error_response: |error, _| match error.status {
            StatusCode::PAYLOAD_TOO_LARGE => {
                ApiError { status: StatusCode::BAD_REQUEST, ..error }.into_response()
            }
            _ => error.into_response(),
        },
    };
}

/// Which key a response was made for.
#[derive(Clone)]
pub(crate) struct KeyId(pub String);

/// Wraps `handler` as a route that needs a key.
pub(crate) fn authenticated(
    protocol: Protocol,
    handler: fn(&Call) -> ApiResult,
) -> impl Fn(State<Api>, Request) -> BoxFuture<'static, Response> + Clone + Send + Sync {
    move |State(api), request| {
        Box::pin(async move {
            let (media_type, mut key_id) = (media_type(request.headers()), None);
            let agent = header(request.headers(), "user-agent").unwrap_or_default();
            let is_browser = agent.starts_with("Mozilla/");
            let result = handle(api, request, protocol, handler, &mut key_id).await;
            let mut response =
                result.unwrap_or_else(|error| (protocol.error_response)(error, &media_type));
            // Some clients send a password only when asked. A browser is not asked: it would keep
            // the key, and add it to the requests that other sites make.
            if response.status() == StatusCode::UNAUTHORIZED && !is_browser {
                let challenge = HeaderValue::from_static(r#"Basic realm="logferry""#);
                response.headers_mut().append(WWW_AUTHENTICATE, challenge);
            }
            key_id.map(|id| response.extensions_mut().insert(id));
            response
        })
    }
}

async fn handle(
    api: Api,
    request: Request,
    protocol: Protocol,
    handler: fn(&Call) -> ApiResult,
    key_id: &mut Option<KeyId>,
) -> ApiResult {
    let (mut parts, body) = request.into_parts();
    let query = Query::of(&parts.uri)?;
    let (principal, digest) = authenticate_request(&api, &parts, &query).await?;
    *key_id = Some(KeyId(principal.key_id().to_owned()));

    let (body, reservation) =
        api.admit(&principal, &parts.extensions, body, protocol.body_bytes_max).await?;
    let reply_reservation = reservation.clone();
    let segments = parts.extract().await.ok();
    let peer =
        parts.extensions.get().map(|ConnectInfo::<SocketAddr>(peer)| peer.ip().to_canonical());
    let Parts { method, uri, headers, .. } = parts;
    let permit = api.handlers.acquire(principal.key_id()).await;
    let path = uri.path().to_owned();
    let call =
        Call { api, principal, method, path, query, body, reservation, peer, headers, segments };
    let work = move || digest.check(&call.body).and_then(|()| handler(&call));
    reply_reservation.attach_to(run_blocking(permit, work).await?).await
}

async fn authenticate_request(
    api: &Api,
    parts: &Parts,
    query: &Query,
) -> Result<(Principal, Digest), ApiError> {
    let Parts { method, uri, headers, .. } = parts;
    let claim = Signed { method, uri, query, headers }.claim(api.home.now())?;
    api.look_up_key(move |access| {
        let mut code = "Unauthorized";
        let verified = access.authenticate(&claim.key_id, |secret| {
            let is_verified = claim.is_verified_by(secret);
            if !is_verified && claim.is_signed() {
                code = "SignatureNotMatch";
            }
            is_verified
        });
        match verified {
            Ok(principal) => Ok((principal, claim.digest)),
            // The caller is not authenticated, so the cause is only logged.
            Err(AccessError::Home(error)) => {
                tracing::error!(%error, "the access keys cannot be read");
                Err(ApiError::busy("the access keys cannot be read; the server's log says why"))
            }
            Err(error) => Err(ApiError::unauthorized(code, error.to_string())),
        }
    })
    .await?
}
