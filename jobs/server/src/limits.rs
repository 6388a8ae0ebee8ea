//! The stated limits, which `docs/server.md` lists, and the budget of bytes in flight.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::ApiError;

/// A body of records, both as sent and once decompressed.
pub(crate) const RECORDS_BYTES_MAX: usize = 32 << 20;
/// Any other body.
pub(crate) const SETTINGS_BYTES_MAX: usize = 1 << 20;
/// The request line and the headers.
pub(crate) const HEAD_BYTES_MAX: usize = 64 << 10;
/// The fields of one record, as for files.
pub(crate) const FIELDS_MAX: usize = 10_000;
/// A pull stops at the group that takes its reply past this.
pub(crate) const PULL_BYTES: usize = 4 << 20;
/// The slowest body, after the client timeout has passed.
pub(crate) const BYTES_PER_SECOND_MIN: u64 = 16 << 10;
pub(crate) const CONNECTIONS_MAX: usize = 4096;
/// What a request counts for at least, so that the budget bounds their number too.
pub(crate) const REQUEST_BYTES_MIN: usize = 64 << 10;

/// The bytes that requests and replies hold in memory.
pub(crate) struct MemoryBudget {
    held: AtomicUsize,
    max: usize,
}

/// One request's part of the budget, given back when dropped.
pub(crate) struct Reservation {
    budget: Arc<MemoryBudget>,
    bytes: AtomicUsize,
}

impl MemoryBudget {
    pub fn new(max: usize) -> Arc<Self> {
        Arc::new(Self { held: AtomicUsize::new(0), max })
    }

    pub fn held(&self) -> usize {
        self.held.load(Relaxed)
    }

    pub fn reserve(self: &Arc<Self>) -> Reservation {
        Reservation { budget: self.clone(), bytes: AtomicUsize::new(0) }
    }
}

impl Reservation {
    /// Grows to `bytes` of what a client sends.
    pub fn receive(&self, bytes: usize) -> Result<(), ApiError> {
        self.grow_to(bytes, self.budget.max)
    }

    /// Grows to `bytes` of what the server has made. Work that has begun may overdraw the budget,
    /// or many new requests would keep all of them from finishing.
    pub fn produce(&self, bytes: usize) -> Result<(), ApiError> {
        self.grow_to(bytes, self.budget.max.saturating_mul(2))
    }

    fn grow_to(&self, bytes: usize, ceiling: usize) -> Result<(), ApiError> {
        let own = self.bytes.load(Relaxed);
        let more = bytes.saturating_sub(own);
        // A request that is alone always fits, so no setting can shut one out for good.
        let grown = |held: usize| {
            (more == 0 || held == own || held + more <= ceiling).then_some(held + more)
        };
        let to_error = |_| ApiError::busy("too many bytes are in flight; send it again shortly");
        self.budget.held.fetch_update(Relaxed, Relaxed, grown).map_err(to_error)?;
        self.bytes.fetch_add(more, Relaxed);
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.held.fetch_sub(*self.bytes.get_mut(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_budget_stops_new_work_and_lets_begun_work_finish() {
        let budget = MemoryBudget::new(100);
        let (first, second) = (budget.reserve(), budget.reserve());
        first.receive(60).unwrap();
        second.receive(40).unwrap();
        assert_eq!(budget.reserve().receive(1).unwrap_err().code, "ServerBusy");
        first.produce(160).unwrap();
        assert!(second.produce(41).is_err());
        drop((first, second));
        assert_eq!(budget.held(), 0);
        budget.reserve().receive(1000).unwrap();
    }
}
