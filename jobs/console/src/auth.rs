//! Authenticating a console call: refuse other sites, limit the body, find the session, and look
//! its key up again, so that a revoked key is refused at once.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::{ConnectInfo, Path, Request, State};
use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use logferry_server::{Access, AccessError, Principal};
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;

use crate::call::{Call, Console};
use crate::dispatch::dispatch;
use crate::error::{ConsoleError, ConsoleResult};

const SESSION_LIFETIME: Duration = Duration::from_hours(12);
const BODY_BYTES_MAX: usize = 256 << 10;
/// Anybody can send this body, so it is small enough to count as a part of its connection.
const SIGN_IN_BYTES_MAX: usize = 4 << 10;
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
    request: Request,
) -> ConsoleResult<Response> {
    let (request, body) = request.into_parts();
    if !is_from_console(&request.headers) {
        return Err(ConsoleError::forbidden("only the console's own pages may make this call"));
    }
    let token = token(&request.headers).unwrap_or_default().to_owned();
    match name.as_str() {
        "sign-in" => {
            let key_id = sign_in(&console, &request, body).await?;
            tracing::info!(key = key_id, "signed in to the console");
            let ends = console.api.home.now() + SESSION_LIFETIME;
            let token =
                console.api.look_up_key(move |it| it.begin_session(&key_id, ends)).await??;
            Ok(with_cookie(&request.headers, &token, SESSION_LIFETIME.as_secs()))
        }
        "sign-out" => {
            console.api.look_up_key(move |access| access.end_session(&token)).await??;
            Ok(with_cookie(&request.headers, "", 0))
        }
        _ => {
            let ended = || ConsoleError::new(StatusCode::UNAUTHORIZED, "the session has ended");
            let resume = move |access: &Access| access.resume_session(&token);
            let principal = console.api.look_up_key(resume).await??.ok_or_else(ended)?;
            let is_root = principal.is_root();
            let result = run_call(console, name, principal, &request, body).await;
            result.map_err(|error| if is_root { error.with_cause_shown() } else { error })
        }
    }
}

/// Returns the id of the key whose secret is in the body.
async fn sign_in(console: &Console, request: &Parts, body: Body) -> ConsoleResult<String> {
    #[derive(Deserialize)]
    struct SignIn {
        id: String,
        secret: String,
    }
    let unreadable = || ConsoleError::bad("give a key's id and secret");
    if body.size_hint().lower() > SIGN_IN_BYTES_MAX as u64 {
        return Err(unreadable());
    }
    let body =
        timeout(console.api.settings.client_timeout, to_bytes(body, SIGN_IN_BYTES_MAX)).await;
    let body = body.ok().and_then(Result::ok).ok_or_else(unreadable)?;
    let SignIn { id, secret } = serde_json::from_slice(&body).map_err(|_| unreadable())?;
    let look_up = move |access: &Access| {
        let is_unknown = matches!(access.resume(&id), Err(AccessError::Wrong));
        (access.sign_in(&id, &secret), if is_unknown { String::new() } else { id })
    };
    let (result, key_id) = console.api.look_up_key(look_up).await?;
    let address = request.extensions.get().map(|ConnectInfo::<SocketAddr>(peer)| peer.ip());
    let (failed, now) =
        (matches!(result, Err(AccessError::Wrong)), console.api.home.clock().instant());
    if let Some(wait) = console.sign_in_limit.record(address, &key_id, failed, now) {
        return Err(ConsoleError::too_many_sign_ins(wait));
    }
    Ok(result.map(|_| key_id)?)
}

async fn run_call(
    console: Arc<Console>,
    name: String,
    principal: Principal,
    request: &Parts,
    body: Body,
) -> ConsoleResult<Response> {
    let admitted = console.api.admit(&principal, &request.extensions, body, BODY_BYTES_MAX).await;
    let (body, reservation) = admitted.map_err(|error| match error.status {
        StatusCode::PAYLOAD_TOO_LARGE => ConsoleError::bad("the request is larger than 256 KiB"),
        _ => error.into(),
    })?;
    let permit = console.permits.acquire(principal.key_id()).await;
    let task = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        dispatch(&name, &Call { console, principal, body }).map(|it| Json(it).into_response())
    });
    let failed = |error| ConsoleError::new(StatusCode::INTERNAL_SERVER_ERROR, error);
    Ok(reservation.attach_to(task.await.map_err(failed)??).await?)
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
