//! A logstore's `max_size`. A full logstore refuses appends until records expire.
//!
//! The size is measured a few times a second, and this process adds what it appends in between. So a
//! logstore can pass its limit by the appends that are under way, and by what other processes append
//! between two measurements.

use std::time::Instant;

use crate::home::lock;
use crate::{Home, HomeError, Logstore};

/// A logstore's stored bytes.
#[derive(Clone, Copy)]
pub(crate) struct Size {
    measured: u64,
    measured_at: Instant,
    /// What this process has tried to append since. A repeated append adds nothing, so it may be less.
    added: u64,
}

impl Home {
    /// The space that the unexpired records of `logstore` take.
    pub fn stored_bytes(&self, logstore: &Logstore) -> Result<u64, HomeError> {
        let sizes = logstore.shards.iter().map(|info| {
            let end = self.shard(logstore, info.id)?.tail()?.end;
            Ok(end.stored_bytes.saturating_sub(info.floor.stored_bytes))
        });
        sizes.sum()
    }

    /// Fails with [`HomeError::Full`] if `logstore` may not take more records now.
    pub fn check_room(&self, logstore: &Logstore) -> Result<(), HomeError> {
        let Some(max_size) = logstore.max_size else { return Ok(()) };
        // Only a measurement can show that it is full.
        let is_fresh = |size: &Size| {
            self.clock().elapsed(size.measured_at) < self.store().idle_poll()
                && (size.measured >= max_size || size.measured + size.added < max_size)
        };
        let known = lock(&self.retention().sizes).get(&logstore.id).copied().filter(is_fresh);
        let bytes = match known {
            Some(size) => size.measured,
            None => self.measure(logstore, max_size)?,
        };
        if bytes < max_size {
            return Ok(());
        }
        let until = match self.time_ahead(logstore) {
            Ok(Some(_)) => {
                "its time, which is ahead of the clock, has been reset and records have expired"
            }
            _ => "its jobs have finished the oldest and those have expired",
        };
        Err(HomeError::Full(format!(
            "logstore {} has reached its max_size of {max_size} bytes; it takes records again once \
             {until}",
            logstore.name
        )))
    }

    fn measure(&self, logstore: &Logstore, max_size: u64) -> Result<u64, HomeError> {
        let mut bytes = self.stored_bytes(logstore)?;
        if bytes >= max_size {
            // No other process may be there to make room. If this fails, the logstore stays full.
            self.expire(&logstore.name).ok();
            bytes = self.stored_bytes(self.catalog().logstore_by_id(logstore.id)?)?;
        }
        let size = Size { measured: bytes, measured_at: self.clock().instant(), added: 0 };
        lock(&self.retention().sizes).insert(logstore.id, size);
        Ok(bytes)
    }

    /// Counts `bytes` that are about to be appended.
    pub(crate) fn use_room(&self, logstore: &Logstore, bytes: u64) {
        if logstore.max_size.is_some() {
            lock(&self.retention().sizes).entry(logstore.id).and_modify(|size| size.added += bytes);
        }
    }
}
