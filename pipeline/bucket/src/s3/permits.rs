//! Bounds the requests in flight and the memory that their bodies take.
//!
//! All buckets draw on one pool, and each also has a reserve that fits one part. So a bucket that
//! hangs while it holds the whole pool slows the others, but never stops them.

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::memory::{PART_BYTES, REQUEST_POOL, UNIT_BYTES};

const RESERVE_UNITS: u64 = PART_BYTES / UNIT_BYTES;

pub(super) struct RequestPermits {
    reserve: Semaphore,
}

impl RequestPermits {
    pub fn new() -> Self {
        Self { reserve: Semaphore::new(RESERVE_UNITS as usize) }
    }

    /// Waits for room for one request with a body of `bytes`.
    pub async fn take(&self, bytes: u64) -> SemaphorePermit<'_> {
        let units = bytes.div_ceil(UNIT_BYTES).clamp(1, RESERVE_UNITS) as u32;
        tokio::select! {
            biased;
            permit = self.reserve.acquire_many(units) => permit,
            permit = REQUEST_POOL.acquire_many(units) => permit,
        }
        .expect("the semaphores are never closed")
    }
}
