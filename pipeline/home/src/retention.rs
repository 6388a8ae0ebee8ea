//! Removing records that have outlived their logstore's TTL, but never one that a job, running or
//! stopped, has yet to finish.
//!
//! The new floors go into the catalog before any space is given back, and only on top of the
//! catalog that they were worked out from. A job that is created meanwhile is therefore either
//! seen, or sees the floors.

mod clock_guard;
mod room;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use logferry_record::Timestamp;
use logferry_runtime::Clock;

use self::clock_guard::ClockGuard;
use crate::home::lock;
use crate::{Bookmark, Change, Gap, GapCause, Home, HomeError, Id, Job, Logstore, Name, ShardInfo};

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
            let readers = catalog.jobs.values().filter(|job| job.source == Some(logstore.id));
            let mut jobs = Vec::from_iter(readers.cloned());
            for info in &logstore.shards {
                match self.new_floor(&mut jobs, logstore, info, keep_from) {
                    Ok(floor) => floors.extend(floor.map(|floor| (info.id, floor))),
                    Err(error) => result = Err(error),
                }
            }
            if floors.is_empty() {
                return Ok(Vec::new());
            }
            self.check_clock(catalog, logstore)?;
            jobs.retain(|job| !Arc::ptr_eq(job, &catalog.jobs[&job.name]));
            let notes = jobs.into_iter().map(Change::PutJob);
            Ok::<_, HomeError>(notes.chain([Change::RaiseFloors(name.clone(), floors)]).collect())
        })?;
        // Space may come back only in a later call, so unchanged floors are trimmed to as well.
        let logstore = catalog.logstore(name)?;
        for info in logstore.shards.iter().filter(|info| info.floor.position > 0) {
            result = result.and(self.shard(logstore, info.id)?.trim(info.floor));
        }
        result
    }

    /// Where the floor of a shard can move. One of `jobs` may get a note that it is overtaken.
    fn new_floor(
        &self,
        jobs: &mut [Arc<Job>],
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
        let mut finished = Vec::new();
        for job in jobs {
            let backlog = self.backlog(job, logstore, info.id)?;
            if !backlog.is_finished() {
                floor = floor.min(backlog.done_to);
            } else if backlog.progress.cut_to.is_none() && job.start_time.is_some() {
                finished.push((job, backlog.done_to));
            }
        }
        // Only the records themselves show where such a job starts, so that is stored before they go.
        for (job, begin) in finished.into_iter().filter(|(_, begin)| begin.cursor < floor.cursor) {
            if let Some(time) =
                job.end_time.filter(|_| job.missed.iter().all(|gap| gap.shard != info.id))
            {
                let job = Arc::make_mut(job);
                job.start.insert(info.id, begin);
                job.missed.push(Gap {
                    shard: info.id,
                    begin,
                    end: floor,
                    time,
                    cause: GapCause::Expired,
                });
            }
        }
        Ok((floor.cursor > info.floor.cursor).then_some(floor))
    }
}
