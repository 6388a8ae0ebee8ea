//! Bounds the requests in flight and the memory that their buffers take.
//!
//! All buckets draw on one pool, and each also has a small reserve. So a bucket that
//! hangs while it holds the whole pool slows the others, but never stops them.

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::memory::REQUEST_POOL;

const RESERVE_UNITS: usize = 16;
/// A block of the file, and what the HTTP and TLS libraries queue.
const STREAM_UNITS: u32 = 4;

pub(super) struct RequestPermits {
    reserve: Semaphore,
}

impl RequestPermits {
    pub fn new() -> Self {
        Self { reserve: Semaphore::new(RESERVE_UNITS) }
    }

    /// Waits for room for one request, which takes more if a file `is_streamed` through it.
    pub async fn take(&self, is_streamed: bool) -> SemaphorePermit<'_> {
        let units = if is_streamed { STREAM_UNITS } else { 1 };
        tokio::select! {
            biased;
            permit = self.reserve.acquire_many(units) => permit,
            permit = REQUEST_POOL.acquire_many(units) => permit,
        }
        .expect("the semaphores are never closed")
    }
}
