//! The records of one request that could not be stored as they were sent.
//!
//! An agent drops its whole batch after a 4xx, so one bad record never fails a request that has
//! good ones. It is repaired if that is possible, and otherwise rejected alone. Both are counted.

/// What was wrong in a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Faults {
    /// Records that were stored with a change.
    pub repaired: u64,
    /// Records that were not stored.
    pub rejected: u64,
    /// The first rejection's cause, or else the first repair's. It quotes nothing, so it can be logged.
    pub cause: Option<&'static str>,
}

impl Faults {
    pub fn repair(&mut self, cause: &'static str) {
        self.cause.get_or_insert(cause);
        self.repaired += 1;
    }

    pub fn reject(&mut self, records: u64, cause: &'static str) {
        if self.rejected == 0 && records > 0 {
            self.cause = Some(cause);
        }
        self.rejected += records;
    }
}
