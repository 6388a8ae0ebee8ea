//! The console's files. They hold no data, so they need no key.

use axum::extract::{Path, Request};
use axum::http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};

macro_rules! embed {
    ($($path:literal,)*) => { &[$(($path, include_str!(concat!("../web/", $path)))),*] };
}

const FILES: &[(&str, &str)] = embed![
    "app.js",
    "charts.js",
    "dom.js",
    "format.js",
    "forms/conflict.js",
    "forms/draft.js",
    "forms/errors.js",
    "forms/etl.js",
    "forms/field-view.js",
    "forms/fields.js",
    "forms/form.js",
    "forms/logstore.js",
    "forms/preview.js",
    "forms/ship.js",
    "forms/table.js",
    "graph-layout.js",
    "graph.js",
    "health.js",
    "icon.svg",
    "pages/dead-letters.js",
    "pages/doctor.js",
    "pages/job-tabs.js",
    "pages/job.js",
    "pages/keys.js",
    "pages/logstore.js",
    "pages/overview.js",
    "pages/search.js",
    "pages/sign-in.js",
    "pages/verify.js",
    "pages/welcome.js",
    "parts.js",
    "query.js",
    "record.js",
    "remedies.js",
    "server.js",
    "styles/data.css",
    "styles/forms.css",
    "styles/frame.css",
    "styles/graph.css",
    "styles/narrow.css",
    "styles/search.css",
    "tail.js",
    "time-range.js",
    "uplot/LICENSE",
    "uplot/uPlot.iife.min.js",
    "uplot/uPlot.min.css",
];

/// `/` is also a route of the Log Service API, whose clients sign their requests.
pub(crate) async fn redirect_browser(request: Request, next: Next) -> Response {
    let (headers, is_front) = (request.headers(), request.uri().path() == "/");
    let wants_page = headers.get(ACCEPT).is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
    if is_front
        && wants_page
        && request.method() == Method::GET
        && !headers.contains_key(AUTHORIZATION)
    {
        return Redirect::temporary("/console").into_response();
    }
    next.run(request).await
}

pub(crate) async fn page() -> Html<&'static str> {
    Html(include_str!("../web/index.html"))
}

pub(crate) async fn file(Path(path): Path<String>) -> Response {
    let media_type = match path.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    match FILES.iter().find(|(name, _)| *name == path) {
        Some(&(_, text)) => ([(CONTENT_TYPE, media_type)], text).into_response(),
        None => {
            (StatusCode::NOT_FOUND, "no such file; the console is at /console\n").into_response()
        }
    }
}
