//! `GET /readyz`: 200 while the home can take writes, and otherwise 503.
//!
//! It needs no key, so it says nothing of the cause, which is logged. One probe answers all requests
//! for a second, and only one runs at a time, so asking often costs the home nothing more.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use logferry_home::HomeError;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::api::Api;

const RESULT_LIFETIME: Duration = Duration::from_secs(1);
/// A home that takes longer than this to answer counts as unreachable.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// Beside the heartbeats, which are overwritten in place too, and are never backed up.
const PROBE_NOTE: &str = "presence/readiness";

/// When the latest probe ended, and whether it passed.
#[derive(Default)]
struct LatestProbe(Arc<Mutex<Option<(Instant, bool)>>>);

pub(crate) async fn show(State(api): State<Api>) -> (StatusCode, &'static str) {
    match timeout(PROBE_TIMEOUT, is_ready(api)).await {
        Ok(true) => (StatusCode::OK, "ready\n"),
        Ok(false) => (StatusCode::SERVICE_UNAVAILABLE, "not ready; the server's log says why\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "not ready; the home does not answer\n"),
    }
}

async fn is_ready(api: Api) -> bool {
    let mut latest = api.state::<LatestProbe>().0.clone().lock_owned().await;
    if let Some((_, is_ready)) = latest.filter(|(ended, _)| ended.elapsed() < RESULT_LIFETIME) {
        return is_ready;
    }
    // The lock moves to the thread, so a probe that hangs is not joined by more.
    let probing = tokio::task::spawn_blocking(move || {
        let result = probe(&api);
        match (&result, latest.is_none_or(|(_, was_ready)| was_ready)) {
            (Err(error), true) => tracing::warn!("not ready for writes: {error}"),
            (Ok(()), false) => tracing::info!("ready for writes again"),
            _ => {}
        }
        latest.insert((Instant::now(), result.is_ok())).1
    });
    probing.await.unwrap_or(false)
}

/// Does what every write needs: reads the keys and the catalog, checks for room, and writes.
fn probe(api: &Api) -> Result<(), HomeError> {
    api.access().check_readable()?;
    api.catalog()?;
    api.home.check_free_space()?;
    Ok(api.home.store().put_note(PROBE_NOTE, "ready".into())?)
}
