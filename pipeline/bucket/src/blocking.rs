//! Runs file I/O on Tokio's blocking pool, so that it cannot stall the runtime's two threads.

use logferry_runtime::runtime;

use crate::error::Cause;

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Cause> + Send + 'static,
) -> Result<T, Cause> {
    runtime().spawn_blocking(work).await.map_err(|error| Cause::new(error.to_string()))?
}
