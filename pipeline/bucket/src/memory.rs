//! The process-wide limits on memory for uploads: objects that wait in memory, and request bodies.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use tokio::sync::Semaphore;

/// The size of a multipart upload's parts, and so of the largest request body.
pub(crate) const PART_BYTES: u64 = 8 << 20;
/// What even the smallest request counts as, which also bounds the connections.
pub(crate) const UNIT_BYTES: u64 = 512 << 10;
const POOL_UNITS_MAX: usize = (3 * PART_BYTES / UNIT_BYTES) as usize;

/// Room for request bodies, in units, which all buckets share.
pub(crate) static REQUEST_POOL: Semaphore = Semaphore::const_new(POOL_UNITS_MAX);
static SPOOL_BYTES_FREE: AtomicUsize = AtomicUsize::new(16 << 20);

/// Keeps upload buffers within about `bytes`, except that each bucket can always send one part.
/// Call it once, before the first upload.
pub fn limit_upload_memory(bytes: usize) {
    let for_spools = bytes / 4;
    SPOOL_BYTES_FREE.store(for_spools, Ordering::Relaxed);
    let for_pool = (bytes - for_spools).saturating_sub(PART_BYTES as usize);
    REQUEST_POOL.forget_permits(POOL_UNITS_MAX.saturating_sub(for_pool / UNIT_BYTES as usize));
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

/// A piece of a request body. Blocks are reused, because malloc would keep a freed part in the
/// arena of each thread that has sent one.
pub(crate) struct Block(Vec<u8>);

/// The size of a [`Block`].
pub(crate) const BLOCK_BYTES: usize = 256 << 10;
const FREE_BLOCKS_MAX: usize = 4 * PART_BYTES as usize / BLOCK_BYTES;

fn free_blocks() -> MutexGuard<'static, Vec<Vec<u8>>> {
    static FREE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());
    FREE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Block {
    /// Reads `length` bytes of `file`, at most [`BLOCK_BYTES`], from `offset`.
    pub fn read(file: &File, offset: u64, length: usize) -> io::Result<Bytes> {
        let reused = free_blocks().pop();
        let mut block = Self(reused.unwrap_or_else(|| vec![0; BLOCK_BYTES]));
        file.read_exact_at(&mut block.0[..length], offset)?;
        Ok(Bytes::from_owner(block).slice(..length))
    }
}

impl AsRef<[u8]> for Block {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut free = free_blocks();
        if free.len() < FREE_BLOCKS_MAX {
            free.push(std::mem::take(&mut self.0));
        }
    }
}
