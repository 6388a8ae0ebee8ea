//! The process-wide limits on memory for uploads: objects that wait in memory, the buffers of
//! requests, and the bodies that go to a home in a bucket.

use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{Semaphore, SemaphorePermit};

/// What even the smallest request counts as, which also bounds the connections.
const UNIT_BYTES: usize = 128 << 10;
const POOL_UNITS_MAX: usize = 48;
const BODY_UNITS_MAX: usize = 256;

/// Room for requests, in units, which all buckets share.
pub(crate) static REQUEST_POOL: Semaphore = Semaphore::const_new(POOL_UNITS_MAX);
static SPOOL_BYTES_FREE: AtomicUsize = AtomicUsize::new(16 << 20);
static BODY_POOL: Semaphore = Semaphore::const_new(BODY_UNITS_MAX);
static BODY_UNITS: AtomicUsize = AtomicUsize::new(BODY_UNITS_MAX);

/// Keeps upload buffers within about `bytes`, except that each bucket, and the home, can always send
/// something. Call it before the first upload.
pub fn limit_upload_memory(bytes: usize) {
    static IS_SET: std::sync::Once = std::sync::Once::new();
    IS_SET.call_once(|| {
        SPOOL_BYTES_FREE.store(bytes / 4, Ordering::Relaxed);
        REQUEST_POOL.forget_permits(POOL_UNITS_MAX.saturating_sub(bytes / 8 / UNIT_BYTES));
        let excess = BODY_UNITS_MAX.saturating_sub((bytes / 2 / UNIT_BYTES).max(1));
        BODY_UNITS.fetch_sub(BODY_POOL.forget_permits(excess), Ordering::Relaxed);
    });
}

/// Waits for room to hold `bytes` of a body in memory. One that exceeds the limit is sent alone,
/// and a small one does not wait.
pub async fn reserve_body_memory(bytes: u64) -> SemaphorePermit<'static> {
    let units = (bytes as usize / UNIT_BYTES).min(BODY_UNITS.load(Ordering::Relaxed));
    BODY_POOL.acquire_many(units as u32).await.expect("the semaphore is never closed")
}

/// The bytes of a spool that are in memory. They count against the limit until they are dropped.
#[derive(Default)]
pub(crate) struct SpoolBuffer {
    bytes: Vec<u8>,
    reserved: usize,
}

impl SpoolBuffer {
    /// Appends `more`, unless the limit leaves no room for it.
    pub fn try_extend(&mut self, more: &[u8]) -> bool {
        let length = self.bytes.len() + more.len();
        if length > self.reserved {
            let capacity = length.next_power_of_two();
            let take = |free: usize| free.checked_sub(capacity - self.reserved);
            if SPOOL_BYTES_FREE.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_err() {
                return false;
            }
            self.reserved = capacity;
            self.bytes.reserve_exact(capacity - self.bytes.len());
        }
        self.bytes.extend_from_slice(more);
        true
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn overwrite_start(&mut self, start: &[u8]) {
        self.bytes[..start.len()].copy_from_slice(start);
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
    }
}

impl AsRef<[u8]> for SpoolBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for SpoolBuffer {
    fn drop(&mut self) {
        SPOOL_BYTES_FREE.fetch_add(self.reserved, Ordering::Relaxed);
    }
}
