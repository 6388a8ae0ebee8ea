//! How a request comes to count against the limits. The console's routes use this too.

use std::sync::Arc;

use axum::body::Body;
use axum::http::Extensions;
use bytes::Bytes;

use crate::access::{Access, Principal};
use crate::api::Api;
use crate::body;
use crate::budget::Reservation;
use crate::connections::Slot;
use crate::error::ApiError;

impl Api {
    /// Runs `look_up` on one of the few threads that callers without a proven key can occupy.
    pub async fn look_up_key<T: Send + 'static>(
        &self,
        look_up: impl FnOnce(&Access) -> T + Send + 'static,
    ) -> Result<T, ApiError> {
        let (api, permit) = (self.clone(), self.key_lookups.clone().acquire_owned().await);
        run_blocking(permit, move || Ok(look_up(api.access()))).await
    }

    /// Receives the body of an authenticated request, of up to `bytes_max`. The request counts
    /// against its key's share of the limits until the reservation is dropped.
    pub async fn admit(
        &self,
        principal: &Principal,
        request: &Extensions,
        body: Body,
        bytes_max: usize,
    ) -> Result<(Bytes, Arc<Reservation>), ApiError> {
        let request = request.get::<Arc<Slot>>().map(Slot::activate).transpose()?;
        let reservation = self.budget.reserve(principal, request)?;
        let body =
            body::receive(body, bytes_max, self.settings.client_timeout, &reservation).await?;
        Ok((body, reservation.into()))
    }
}

/// Runs `work` to its end while holding `permit`, even if the client hangs up.
pub(crate) async fn run_blocking<T: Send + 'static>(
    permit: impl Send + 'static,
    work: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    let task = tokio::task::spawn_blocking(move || (work(), permit).0);
    task.await.unwrap_or_else(|error| Err(ApiError::internal(error.to_string())))
}
