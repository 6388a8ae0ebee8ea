//! Which records of a shard a window that was found in the bucket holds.
//!
//! After a restore the shard has only the start of such a window, or none of it, and new records
//! reuse the cursors that follow. A key gives the window's cursors and receive times, and a record
//! is in the window only if it lies within both, and the objects' rows do not show otherwise. A key
//! of release 0.1.0 gives only the start, so there the rows alone decide.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use logferry_encode::row_hashes;
use logferry_home::journal::{Cut, KeyFormat};
use logferry_home::{BatchHeader, Bookmark, STAMP_JITTER_MAX, Shard, SpecVersion, TaskError};
use logferry_objects::{ObjectChunk, ShipPlan, WindowId};
use logferry_record::StoredBatch;
use logferry_runtime::runtime;

use super::encoding::{Window, read_range};
use crate::error::TableError;
use crate::ship_job::ShipJob;

/// The objects of one window that no finished task wrote.
pub(super) struct FoundWindow {
    pub id: WindowId,
    pub version: SpecVersion,
    /// The rows of its objects, by key.
    pub objects: BTreeMap<String, u64>,
    /// Whether it is an unfinished task's own, which the job could finish by itself.
    pub is_in_flight: bool,
}

impl FoundWindow {
    pub fn rows(&self) -> u64 {
        self.objects.values().sum()
    }

    /// A cut that has this window's keys.
    pub fn cut(&self) -> Cut {
        let WindowId { first_time, begin, end, .. } = self.id;
        let at = |cursor| Bookmark { cursor, ..Bookmark::default() };
        let key_format = if end.is_some() { KeyFormat::Range } else { KeyFormat::Begin };
        let (end, last_time) = end.unwrap_or((begin, first_time));
        let version = self.version;
        Cut {
            task: 0,
            begin: at(begin),
            end: at(end),
            first_time,
            last_time,
            version,
            key_format,
            endpoint: None,
        }
    }

    /// Where its records begin in `shard`, if it holds any from `from` on.
    pub fn begin(&self, shard: &Shard, from: Bookmark) -> Result<Option<Bookmark>, TableError> {
        let WindowId { first_time, begin, end, .. } = self.id;
        if begin < from.cursor && end.is_none_or(|(end, _)| end <= from.cursor) {
            return Ok(None);
        }
        let first = shard.next_header(shard.seek_cursor(from, begin)?)?;
        let is_inside = |first: &BatchHeader| match end {
            Some((_, last_time)) if begin < from.cursor => {
                (first_time..=last_time).contains(&first.time)
            }
            _ => (first.begin.cursor, first.time) == (begin, first_time),
        };
        Ok(first.filter(is_inside).map(|first| first.begin))
    }

    /// Where they end, given where they `begin` and where the `next` found window's do.
    pub fn end(
        &self,
        ship_job: &ShipJob,
        shard: &Shard,
        begin: Bookmark,
        next: Option<Bookmark>,
    ) -> Result<Bookmark, TableError> {
        match (self.id.end, next) {
            (Some((end, last_time)), _) => {
                let by_time = shard.seek_time(begin, last_time + Duration::from_nanos(1))?;
                let limit = by_time.min(shard.seek_cursor(begin, end)?);
                // Rows are compared from the window's start, even if the job is past that.
                let floor = ship_job.source()?.shard(self.id.shard)?.floor;
                let start = shard.seek_cursor(floor, self.id.begin)?;
                let end = match self.end_of_matching_rows(ship_job, start, limit)? {
                    Some(end) => end,
                    None => self.end_by_times(ship_job, start, limit)?,
                };
                Ok(end.max(begin))
            }
            (None, Some(next)) if next.records - begin.records == self.rows() => Ok(next),
            (None, next) => self.end_by_content(ship_job, begin, next.unwrap_or(shard.tail()?.end)),
        }
    }

    /// Where the rows stop coming next in the window's objects, or else `limit`. A record that was
    /// written after a restore can lie within the window's times if its shard's time was ahead of
    /// the clock. `None` if no rows have matched, which proves nothing: the objects may have been
    /// written with settings that the restored home has lost.
    fn end_of_matching_rows(
        &self,
        ship_job: &ShipJob,
        begin: Bookmark,
        limit: Bookmark,
    ) -> Result<Option<Bookmark>, TableError> {
        if begin.cursor != self.id.begin {
            return Ok(None);
        }
        let (mut rows, mut has_matched) = (UnmatchedRows::download(self, ship_job)?, false);
        for read in read_range(ship_job, self.id.shard, begin, limit.cursor)? {
            let (header, batch) = read?;
            match rows.take(batch)? {
                Some(true) => has_matched = true,
                Some(false) => return Ok(has_matched.then_some(header.begin)),
                None => {}
            }
        }
        Ok(has_matched.then_some(limit))
    }

    /// Like that, where rows cannot tell. A batch that was stamped just after the one before it was
    /// written while the shard was ahead of the clock, perhaps after the restore. Unless the key
    /// names a later batch, it is shipped: a second copy can be removed, and a lost record cannot
    /// be brought back.
    fn end_by_times(
        &self,
        ship_job: &ShipJob,
        begin: Bookmark,
        limit: Bookmark,
    ) -> Result<Bookmark, TableError> {
        let (mut previous, mut doubtful) = (self.id.first_time, None);
        for read in read_range(ship_job, self.id.shard, begin, limit.cursor)? {
            let header = read?.0;
            if self.id.end == Some((header.end.cursor, header.time)) {
                return Ok(limit);
            } else if previous < header.time && header.time <= previous + STAMP_JITTER_MAX {
                doubtful.get_or_insert(header.begin);
            }
            previous = header.time;
        }
        if let (Some(from), Some(key)) = (doubtful, self.objects.keys().next()) {
            tracing::warn!(
                "job {}, shard {}: the records at cursors {} to {} were written while the shard was ahead \
                 of the clock, and may be in {key} already; they are shipped, so check for duplicates",
                ship_job.job().name,
                self.id.shard,
                from.cursor,
                limit.cursor,
            );
        }
        Ok(doubtful.unwrap_or(limit))
    }

    /// The end of the last batch whose rows come next in the window's objects.
    fn end_by_content(
        &self,
        ship_job: &ShipJob,
        begin: Bookmark,
        limit: Bookmark,
    ) -> Result<Bookmark, TableError> {
        let mut rows = UnmatchedRows::download(self, ship_job)?;
        let mut interval = Duration::ZERO;
        for version in ship_job.versions() {
            interval = interval.max(ship_job.spec(version)?.interval);
        }
        let mut end = None;
        for read in read_range(ship_job, self.id.shard, begin, limit.cursor)? {
            let (header, batch) = read?;
            // The key itself shows that the first batch is in the window.
            let end = end.get_or_insert(header.end);
            if header.time >= self.id.first_time + interval
                || rows.by_key.values().all(VecDeque::is_empty)
            {
                break;
            }
            match rows.take(batch)? {
                Some(true) => *end = header.end,
                Some(false) => break,
                None => {}
            }
        }
        Ok(end.unwrap_or(begin))
    }
}

/// The hashes of a found window's rows that no batch of the shard has matched yet.
struct UnmatchedRows<'a> {
    window: Window<'a>,
    by_key: BTreeMap<String, VecDeque<u64>>,
}

impl<'a> UnmatchedRows<'a> {
    fn download(found: &FoundWindow, ship_job: &'a ShipJob) -> Result<Self, TableError> {
        let (plan, mut by_key) = (ship_job.plan(found.version)?, BTreeMap::new());
        for key in found.objects.keys() {
            let object = runtime().block_on(plan.bucket.download(key))?;
            by_key.extend(object.map(|(_, file)| (key.clone(), hashes(&plan, file))));
        }
        Ok(Self {
            window: Window { ship_job, plan, shard: found.id.shard, cut: found.cut() },
            by_key,
        })
    }

    /// Whether the rows of `batch` come next. `None` if none of its partitions has an object, as
    /// when an upload was interrupted.
    fn take(&mut self, batch: StoredBatch) -> Result<Option<bool>, TableError> {
        let mut matches = None;
        for (key, rows) in rows_by_key(&self.window, batch)? {
            if let Some(left) = self.by_key.get_mut(&key) {
                *matches.get_or_insert(true) &= left.drain(..rows.len().min(left.len())).eq(rows);
            }
        }
        Ok(matches)
    }
}

/// A file that cannot be read matches nothing.
fn hashes(plan: &ShipPlan, file: File) -> VecDeque<u64> {
    let mut hashes = VecDeque::new();
    row_hashes(&plan.encoding, file, |hash| hashes.push_back(hash)).ok();
    hashes
}

/// The hashes of the rows that `batch` gives each object of `window`.
fn rows_by_key(
    window: &Window,
    batch: StoredBatch,
) -> Result<Vec<(String, VecDeque<u64>)>, TableError> {
    let (mut rows, mut key, mut content) = (Vec::new(), String::new(), Vec::new());
    let failed =
        |error: io::Error| TaskError::transient(format!("cannot use a temporary file: {error}"));
    let encoded = window.chunks([Ok(batch)].into_iter(), |chunk| {
        match chunk {
            ObjectChunk::Open { key: next, .. } => (key, content) = (next, Vec::new()),
            ObjectChunk::Bytes(bytes) => content.extend(bytes),
            ObjectChunk::Patch(bytes) => content[..bytes.len()].copy_from_slice(&bytes),
            ObjectChunk::Close(_) => {
                let file = tempfile::tempfile().map_err(failed)?;
                file.write_all_at(&content, 0).map_err(failed)?;
                rows.push((key.clone(), hashes(&window.plan, file)));
            }
        }
        Ok(())
    });
    match encoded {
        // What this version cannot encode is in none of its objects.
        Err(error) if error.kind.is_permanent() => Ok(Vec::new()),
        encoded => Ok(encoded.map(|()| rows)?),
    }
}
