//! Limits on the time and memory of reading one request, whose sender chooses both the text and the
//! settings. A pattern or a long field name can otherwise multiply a small body without bound.
//!
//! Once a limit is passed, the parsers skip their remaining work and the read fails.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use logferry_record::{StoredBatch, Timestamp};

use crate::clock::WallClock;

const MATCH_TIME_MAX: Duration = Duration::from_secs(10);
/// A match cannot be interrupted, so one that could take more steps than this is not started.
/// The line then counts as not matching, and the rest of the request is read.
const MATCH_STEPS_MAX: u64 = 1 << 28;
const STEPS_BETWEEN_CLOCK_READS: u64 = 1 << 20;
/// The keys and values of all records, and the same once compressed.
const RAW_BYTES_MAX: u64 = 512 << 20;
const STORED_BYTES_MAX: u64 = 128 << 20;

/// What one request has used.
#[derive(Debug, Default)]
pub(crate) struct Budget {
    first_match: OnceLock<Timestamp>,
    /// Since the clock was last read.
    steps: AtomicU64,
    raw_bytes: AtomicU64,
    stored_bytes: AtomicU64,
    exceeded: OnceLock<String>,
}

impl Budget {
    /// The first limit that was passed, with the fix.
    #[inline]
    pub fn exceeded(&self) -> Option<&String> {
        self.exceeded.get()
    }

    /// Whether a pattern may be matched against `bytes` more bytes.
    pub fn allows_match(&self, bytes: usize, steps_per_byte: u64, clock: &WallClock) -> bool {
        let started = *self.first_match.get_or_init(|| clock.now());
        let steps = steps_per_byte.saturating_mul(bytes as u64 + 1);
        if steps > MATCH_STEPS_MAX {
            return false;
        }
        if self.steps.fetch_add(steps, Relaxed) > STEPS_BETWEEN_CLOCK_READS {
            self.steps.store(steps, Relaxed);
            if clock.now().since(started) > MATCH_TIME_MAX {
                self.exceeded.get_or_init(|| {
                    format!("matching took longer than the limit of {MATCH_TIME_MAX:?}; simplify the pattern, or send less at once")
                });
            }
        }
        self.exceeded().is_none()
    }

    /// Counts a finished batch.
    pub fn charge(&self, batch: &StoredBatch) {
        for (used, bytes, limit, form) in [
            (&self.raw_bytes, batch.size.raw_bytes, RAW_BYTES_MAX, "with their field names"),
            (&self.stored_bytes, batch.bytes.len() as u64, STORED_BYTES_MAX, "once compressed"),
        ] {
            if used.fetch_add(bytes, Relaxed) + bytes > limit {
                let limit = limit >> 20;
                self.exceeded.get_or_init(|| {
                    format!("the records pass the limit of {limit} MiB {form}; send less at once")
                });
            }
        }
    }
}
