//! Authenticating a console call: refuse other sites, limit the body, find the session, and look
//! its key up again, so that a revoked key is refused at once.

use std::sync::Arc;

use axum::Json;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Path, State};
use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::json;

use crate::call::{Call, Console};
use crate::dispatch::dispatch;
use crate::error::{ConsoleError, ConsoleResult};
use crate::sessions::LIFETIME;

const BODY_BYTES_MAX: usize = 256 << 10;
/// Nothing but the console's own files runs or loads, and no script can turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'; require-trusted-types-for 'script'";

/// Adds the headers that every response of the console has.
pub(crate) async fn add_security_headers(mut response: Response) -> Response {
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cross-origin-opener-policy", "same-origin"),
        ("referrer-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub(crate) async fn handle(
    State(console): State<Arc<Console>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> ConsoleResult<Response> {
    if !is_from_console(&headers) {
        return Err(ConsoleError::forbidden("only the console's own pages may make this call"));
    }
    let timeout = console.api.settings.client_timeout;
    let Ok(Ok(body)) = tokio::time::timeout(timeout, to_bytes(body, BODY_BYTES_MAX)).await else {
        return Err(ConsoleError::bad("the request was cut short, or is larger than 256 KiB"));
    };
    let permit = console.permits.clone().acquire_owned().await;
    let task = tokio::task::spawn_blocking(move || {
        (authenticate(console, &name, &headers, body), permit).0
    });
    task.await.map_err(|error| ConsoleError::new(StatusCode::INTERNAL_SERVER_ERROR, error))?
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().unwrap_or_default())
}

/// No other site can add our header without a preflight, and none is ever granted. Browsers send
/// `Sec-Fetch-Site` only to HTTPS and to this machine; elsewhere `Origin` has to do.
fn is_from_console(headers: &HeaderMap) -> bool {
    let is_same_origin = match (header(headers, "sec-fetch-site"), header(headers, "origin")) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => origin.split("://").nth(1) == header(headers, "host"),
        (None, None) => true,
    };
    is_same_origin && headers.contains_key("x-logferry-console")
}

/// Browsers share cookies between a host's ports, so each port gets a name of its own.
fn cookie_name(headers: &HeaderMap) -> String {
    let port = header(headers, "host").and_then(|host| host.rsplit(':').next()?.parse().ok());
    format!("logferry-{}", port.unwrap_or(0_u16))
}

fn token(headers: &HeaderMap) -> Option<&str> {
    let prefix = format!("{}=", cookie_name(headers));
    let lines = headers.get_all(COOKIE).into_iter().map(HeaderValue::as_bytes);
    let mut cookies = lines.flat_map(|line| line.split(|&byte| byte == b';'));
    cookies.find_map(|cookie| str::from_utf8(cookie).ok()?.trim().strip_prefix(&prefix))
}

fn with_cookie(headers: &HeaderMap, token: &str, seconds: u64) -> Response {
    let is_https = header(headers, "origin").is_some_and(|origin| origin.starts_with("https:"));
    let (name, secure) = (cookie_name(headers), if is_https { "; Secure" } else { "" });
    let cookie = format!(
        "{name}={token}; Path=/console; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"
    );
    ([(SET_COOKIE, cookie)], Json(json!({}))).into_response()
}

fn authenticate(
    console: Arc<Console>,
    name: &str,
    headers: &HeaderMap,
    body: Bytes,
) -> ConsoleResult<Response> {
    #[derive(Deserialize)]
    struct SignIn {
        id: String,
        secret: String,
    }
    let (access, sessions, now) = (console.api.access(), &console.sessions, console.api.home.now());
    let token = token(headers).unwrap_or_default();
    match name {
        "sign-in" => {
            let unreadable = |_| ConsoleError::bad("give a key's id and secret");
            let SignIn { id, secret } = serde_json::from_slice(&body).map_err(unreadable)?;
            let principal = access.sign_in(&id, &secret)?;
            sessions.end(token);
            tracing::info!(key = principal.key_id(), "signed in to the console");
            Ok(with_cookie(headers, &sessions.begin(principal.key_id(), now), LIFETIME.as_secs()))
        }
        "sign-out" => {
            sessions.end(token);
            Ok(with_cookie(headers, "", 0))
        }
        _ => {
            let ended = || ConsoleError::new(StatusCode::UNAUTHORIZED, "the session has ended");
            let principal = access.resume(&sessions.key_of(token, now).ok_or_else(ended)?)?;
            Ok(Json(dispatch(name, &Call { console, principal, body })?).into_response())
        }
    }
}
