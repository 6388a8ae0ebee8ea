//! The console's files. They hold no data, so they need no key.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, IntoResponse, Response};

macro_rules! embed {
    ($($path:literal,)*) => { &[$(($path, include_str!(concat!("../web/", $path)))),*] };
}

const FILES: &[(&str, &str)] = embed![
    "app.js",
    "charts.js",
    "dom.js",
    "format.js",
    "forms/etl.js",
    "forms/fields.js",
    "forms/form.js",
    "forms/logstore.js",
    "forms/ship.js",
    "icon.svg",
    "pages/job-tabs.js",
    "pages/job.js",
    "pages/logstore.js",
    "pages/overview.js",
    "pages/sign-in.js",
    "parts.js",
    "server.js",
    "styles/data.css",
    "styles/forms.css",
    "styles/frame.css",
    "styles/narrow.css",
    "uplot/LICENSE",
    "uplot/uPlot.iife.min.js",
    "uplot/uPlot.min.css",
];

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
