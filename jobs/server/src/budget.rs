//! The budget of bytes that requests and replies hold in memory: `--max-in-flight`.
//!
//! A key other than root may take three quarters of it. So whatever one key sends, or leaves
//! unread, there is room for the requests of others.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use axum::body::to_bytes;
use axum::response::Response;
use bytes::Bytes;

use crate::access::Principal;
use crate::connections::ActiveRequest;
use crate::error::ApiError;
use crate::fresh::lock;
use crate::limits::REQUESTS_PER_KEY_MAX;

pub(crate) struct MemoryBudget {
    by_key: Mutex<HashMap<String, Usage>>,
    max: usize,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    requests: usize,
    bytes: usize,
}

/// One request's part of the budget, given back when dropped.
pub struct Reservation {
    budget: Arc<MemoryBudget>,
    key_id: String,
    is_root: bool,
    bytes: AtomicUsize,
    _request: Option<ActiveRequest>,
}

impl MemoryBudget {
    pub fn new(max: usize) -> Arc<Self> {
        Arc::new(Self { by_key: Mutex::default(), max })
    }

    pub fn held(&self) -> usize {
        lock(&self.by_key).values().map(|usage| usage.bytes).sum()
    }

    /// An empty reservation, which also keeps the connection of `request` from counting as idle.
    pub fn reserve(
        self: &Arc<Self>,
        principal: &Principal,
        request: Option<ActiveRequest>,
    ) -> Result<Reservation, ApiError> {
        let (key_id, is_root) = (principal.key_id().to_owned(), principal.is_root());
        let mut by_key = lock(&self.by_key);
        let usage = by_key.entry(key_id.clone()).or_default();
        if usage.requests >= REQUESTS_PER_KEY_MAX && !is_root {
            return Err(ApiError::busy(
                "this key has too many requests in progress; send it again shortly",
            ));
        }
        usage.requests += 1;
        Ok(Reservation {
            budget: self.clone(),
            key_id,
            is_root,
            bytes: 0.into(),
            _request: request,
        })
    }
}

impl Reservation {
    /// Grows to `bytes` of what a client sends.
    pub(crate) fn receive(&self, bytes: usize) -> Result<(), ApiError> {
        self.grow_to(bytes, self.budget.max)
    }

    /// Grows to `bytes` of what the server has made. Work that has begun may overdraw the budget,
    /// or many new requests would keep all of them from finishing.
    pub(crate) fn produce(&self, bytes: usize) -> Result<(), ApiError> {
        self.grow_to(bytes, self.budget.max.saturating_mul(2))
    }

    fn grow_to(&self, bytes: usize, ceiling: usize) -> Result<(), ApiError> {
        let more = bytes.saturating_sub(self.bytes.load(Relaxed));
        if more == 0 {
            return Ok(());
        }
        let (mut by_key, share) = (lock(&self.budget.by_key), ceiling / 4 * 3);
        // What a key has overdrawn does not count against other keys.
        let others = by_key.iter().filter(|(id, _)| **id != self.key_id);
        let others: usize = others.map(|(_, usage)| usage.bytes.min(share)).sum();
        let usage = by_key.get_mut(&self.key_id).expect("the reservation is counted");
        let wanted = usage.bytes + more;
        let fits = others + wanted <= ceiling && (self.is_root || wanted <= share);
        // A request that is alone always fits, so no setting can shut one out for good.
        let is_alone = others == 0 && usage.bytes == self.bytes.load(Relaxed);
        if !fits && !is_alone {
            return Err(ApiError::busy("too many bytes are in flight; send it again shortly"));
        }
        usage.bytes = wanted;
        self.bytes.fetch_add(more, Relaxed);
        Ok(())
    }

    /// Counts the body of `response` until the client has read it.
    pub async fn attach_to(self: Arc<Self>, response: Response) -> Result<Response, ApiError> {
        let (parts, body) = response.into_parts();
        let bytes = to_bytes(body, usize::MAX).await;
        let bytes = bytes.map_err(|error| ApiError::internal(error.to_string()))?;
        self.produce(bytes.len())?;
        let body = Bytes::from_owner(ReservedBytes { bytes, _reservation: self });
        Ok(Response::from_parts(parts, body.into()))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut by_key = lock(&self.budget.by_key);
        let usage = by_key.get_mut(&self.key_id).expect("the reservation is counted");
        usage.bytes -= *self.bytes.get_mut();
        usage.requests -= 1;
        if usage.requests == 0 {
            by_key.remove(&self.key_id);
        }
    }
}

struct ReservedBytes {
    bytes: Bytes,
    _reservation: Arc<Reservation>,
}

impl AsRef<[u8]> for ReservedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::access::Grant;

    fn reserve(budget: &Arc<MemoryBudget>, key: &str) -> Reservation {
        let grants = Vec::from_iter((key == "root").then_some(Grant::EVERYTHING));
        budget.reserve(&Principal::new(key.to_owned(), grants), None).unwrap()
    }

    #[test]
    fn a_full_budget_stops_new_work_and_lets_begun_work_finish() {
        let budget = MemoryBudget::new(100);
        let (first, second) = (reserve(&budget, "root"), reserve(&budget, "root"));
        first.receive(60).unwrap();
        second.receive(40).unwrap();
        assert_eq!(reserve(&budget, "root").receive(1).unwrap_err().code, "ServerBusy");
        first.produce(160).unwrap();
        assert!(second.produce(41).is_err());
        drop((first, second));
        assert_eq!(budget.held(), 0);
        reserve(&budget, "root").receive(1000).unwrap();
    }

    #[test]
    fn one_key_always_leaves_a_quarter_for_the_others() {
        for bytes in [75, 1000] {
            let budget = MemoryBudget::new(100);
            let (greedy, other) = (reserve(&budget, "greedy"), reserve(&budget, "other"));
            greedy.receive(bytes).unwrap();
            assert!(reserve(&budget, "greedy").receive(1).is_err());
            other.receive(25).unwrap();
            assert!(other.receive(26).is_err());
            other.produce(50).unwrap();
        }
    }
}
