//! Refusing new records before the disk is full, so that jobs can still journal, deliver and let
//! their backlog expire.
//!
//! | Write | What it must leave free |
//! |---|---|
//! | New records | The minimum, and room for the output of the ETL backlog |
//! | Staged ETL output | Half the minimum, and room to deliver it |
//! | A delivery | A quarter of the minimum |
//! | Journals and the catalog | Nothing |
//!
//! ETL output comes before new records because its input cannot expire until it is stored.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crate::home::lock;
use crate::{Home, HomeError, Job};

const MIN_FREE_DEFAULT_MAX: u64 = 256 << 20;
/// Room is kept for this much of each ETL job's backlog, which is more than a task takes.
const ETL_BACKLOG_MAX: u64 = 256 << 20;
/// Output is stored twice for a moment, and may be half as large again as its input.
const ETL_ROOM_FACTOR: u64 = 3;
const ETL_BACKLOG_TTL: Duration = Duration::from_secs(1);

/// What a write is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WriteClass {
    NewRecords,
    EtlOutput,
    Delivery,
}

#[derive(Default)]
pub(crate) struct FreeSpaceState {
    min_free: Mutex<Option<u64>>,
    /// The bytes of this process's writes that were admitted and have not ended.
    reserved: AtomicU64,
    etl_backlog: Mutex<Option<MeasuredBacklog>>,
}

#[derive(Clone, Copy)]
struct MeasuredBacklog {
    bytes: u64,
    at: Instant,
    free_bytes: u64,
}

/// Counts an admitted write against the free space until it is dropped.
pub(crate) struct Reservation<'a>(&'a AtomicU64, u64);

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::AcqRel);
    }
}

fn is_etl(job: &Job) -> bool {
    job.source.is_some() && !job.outputs.is_empty()
}

impl Home {
    /// Sets the disk space that new records may not take. The default is 5% of the disk, and at
    /// most 256 MiB. A home in an object store has no limit.
    pub fn set_min_free(&self, bytes: u64) {
        *lock(&self.free_space().min_free) = Some(bytes);
    }

    /// Fails with [`HomeError::Full`] if the disk is too full for any new record.
    pub fn check_free_space(&self) -> Result<(), HomeError> {
        self.reserve(WriteClass::NewRecords, 0).map(drop)
    }

    /// Admits a blob of `bytes` for the journal in `folder`, if there is room to deliver it too.
    pub(crate) fn reserve_to_stage(
        &self,
        folder: &str,
        bytes: u64,
    ) -> Result<Reservation<'_>, HomeError> {
        let catalog = self.catalog();
        let is_etl = catalog.jobs.values().any(|it| is_etl(it) && folder.starts_with(&it.folder()));
        self.reserve(if is_etl { WriteClass::EtlOutput } else { WriteClass::NewRecords }, 2 * bytes)
    }

    /// Admits a write of `bytes`, or fails with [`HomeError::Full`].
    pub(crate) fn reserve(
        &self,
        class: WriteClass,
        bytes: u64,
    ) -> Result<Reservation<'_>, HomeError> {
        let state = self.free_space();
        let reserved = state.reserved.fetch_add(bytes, Ordering::AcqRel) + bytes;
        let reservation = Reservation(&state.reserved, bytes);
        let space = self.store().maintenance().map(|it| it.disk_space()).transpose()?.flatten();
        let Some(space) = space else { return Ok(reservation) };

        let default = MIN_FREE_DEFAULT_MAX.min(space.total_bytes / 20);
        let min_free = lock(&state.min_free).unwrap_or(default);
        // A large minimum is there to hold back input, and must not hold back the jobs with it.
        let for_journals = min_free.min(default) / 2;
        let kept = match class {
            WriteClass::NewRecords => {
                let spare = space.free_bytes.saturating_sub(reserved + for_journals);
                min_free.max(for_journals + self.etl_room(space.free_bytes, spare, reserved))
            }
            WriteClass::EtlOutput => for_journals,
            WriteClass::Delivery => for_journals / 2,
        };
        // A delivery was counted when it was staged, and it frees as much as it takes.
        let needed = if class == WriteClass::Delivery { bytes } else { reserved };
        if space.free_bytes >= kept.saturating_add(needed) {
            return Ok(reservation);
        }
        let [free, kept, bytes] =
            [space.free_bytes, kept, bytes].map(|it| bytesize::ByteSize(it).display().iec());
        Err(HomeError::Full(format!(
            "the home's disk is too full for more records: {free} is free, {kept} is kept so that \
             jobs can go on, and this write needs {bytes}; free some space, or let records ship \
             and expire"
        )))
    }

    /// The room that ETL jobs need once `incoming` bytes are stored. Their journals are read only
    /// if that could be more than is `spare`.
    fn etl_room(&self, free_bytes: u64, spare: u64, incoming: u64) -> u64 {
        let (catalog, cache) = (self.catalog(), &self.free_space().etl_backlog);
        let jobs = Vec::from_iter(catalog.jobs.values().filter(|job| is_etl(job)));
        let backlog_max = jobs.len() as u64 * ETL_BACKLOG_MAX;
        if spare >= ETL_ROOM_FACTOR * backlog_max {
            return 0;
        }
        let job_backlog = |job: &Job| {
            let source = catalog.logstore_by_id(job.source?).ok()?;
            // A shard that cannot be read produces no output.
            let shards =
                source.shards.iter().filter_map(|it| self.backlog(job, source, it.id).ok());
            let bytes =
                shards.map(|it| it.end.stored_bytes.saturating_sub(it.done_to.stored_bytes));
            Some(ETL_BACKLOG_MAX.min(bytes.sum()))
        };
        let cached = lock(cache).filter(|it| self.clock().elapsed(it.at) < ETL_BACKLOG_TTL);
        let measured = cached.unwrap_or_else(|| {
            let bytes = jobs.iter().filter_map(|job| job_backlog(job)).sum();
            *lock(cache).insert(MeasuredBacklog { bytes, at: self.clock().instant(), free_bytes })
        });
        let written_since = measured.free_bytes.saturating_sub(free_bytes);
        ETL_ROOM_FACTOR * backlog_max.min(measured.bytes + written_since + incoming)
    }
}

#[cfg(test)]
mod tests;
