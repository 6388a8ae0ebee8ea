//! Removing records that have outlived their logstore's TTL, but never one that a job, running or
//! stopped, has yet to finish.
//!
//! The new floors go into the catalog before any space is given back, and only on top of the
//! catalog that they were worked out from. A job that is created meanwhile is therefore either
//! seen, or sees the floors.

mod clock_guard;
mod room;

use std::collections::HashMap;
use std::sync::Mutex;

use logferry_record::Timestamp;
use logferry_runtime::Clock;

use self::clock_guard::ClockGuard;
use crate::home::lock;
use crate::{Bookmark, Catalog, Change, Home, HomeError, Id, Logstore, Name, ShardInfo};

/// What a process remembers between checks of a home's retention.
pub(crate) struct RetentionState {
    clock: Mutex<ClockGuard>,
    sizes: Mutex<HashMap<Id, room::Size>>,
}

impl RetentionState {
    pub fn new(clock: &dyn Clock) -> Self {
        Self { clock: ClockGuard::new(clock).into(), sizes: Mutex::default() }
    }
}

impl Home {
    /// Applies the TTL of the logstore `name`, if it has one. A shard that cannot be read is left
    /// as it is, and its error is returned after the others have been dealt with.
    pub fn expire(&self, name: &Name) -> Result<(), HomeError> {
        // Even when nothing is due, so that the hour counts from when a leap happened.
        lock(&self.retention().clock).notice_leap(&**self.clock());
        let mut result = Ok(());
        let catalog = self.update(|catalog| {
            let (logstore, mut floors) = (catalog.logstore(name)?, Vec::new());
            let Some(ttl) = logstore.ttl else { return Ok(Vec::new()) };
            let keep_from = self.now() - ttl;
            result = Ok(());
            for info in &logstore.shards {
                match self.new_floor(catalog, logstore, info, keep_from) {
                    Ok(floor) => floors.extend(floor.map(|floor| (info.id, floor))),
                    Err(error) => result = Err(error),
                }
            }
            if floors.is_empty() {
                return Ok(Vec::new());
            }
            self.check_clock(catalog, logstore)?;
            Ok::<_, HomeError>(vec![Change::RaiseFloors(name.clone(), floors)])
        })?;
        // Space may come back only in a later call, so unchanged floors are trimmed to as well.
        let logstore = catalog.logstore(name)?;
        for info in logstore.shards.iter().filter(|info| info.floor.position > 0) {
            result = result.and(self.shard(logstore, info.id)?.trim(info.floor));
        }
        result
    }

    fn new_floor(
        &self,
        catalog: &Catalog,
        logstore: &Logstore,
        info: &ShardInfo,
        keep_from: Timestamp,
    ) -> Result<Option<Bookmark>, HomeError> {
        let (shard, clock) = (self.shard(logstore, info.id)?, logstore.clock_of(info.id));
        let is_kept = |time| clock.corrected(time) >= keep_from;
        if shard.next_header(info.floor)?.is_none_or(|oldest| is_kept(oldest.time)) {
            return Ok(None);
        }
        let mut floor = match is_kept(Timestamp::MAX) {
            true => shard.seek_time(info.floor, keep_from)?,
            false => shard.tail()?.end,
        };
        for job in catalog.jobs.values().filter(|job| job.source == Some(logstore.id)) {
            let backlog = self.backlog(job, logstore, info.id)?;
            if !backlog.is_finished() {
                floor = floor.min(backlog.done_to);
            }
        }
        Ok((floor.cursor > info.floor.cursor).then_some(floor))
    }
}
