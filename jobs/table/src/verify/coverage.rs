//! Which records of a shard a window that was found in the bucket holds.
//!
//! After a restore the shard has only the start of such a window, or none of it, and new records
//! reuse the cursors that follow. A clock that was wrong or was set back makes them reuse its times
//! too, so lying within a key's cursors and times proves nothing. A record counts as shipped only if
//! its row is in the objects, or the key names its batch or a later one. Any other is shipped: a
//! second copy can be removed, and a lost record cannot be brought back.
//!
//! The exception is a window that was rewritten. Its rows prove nothing, and shipping them again
//! would undo an erasure, so its key is believed.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

use logferry_encode::row_hashes;
use logferry_home::journal::{Cut, KeyFormat};
use logferry_home::{BatchHeader, Bookmark, Shard, SpecVersion, TaskError};
use logferry_objects::{ObjectChunk, ShipPlan, WindowId};
use logferry_record::StoredBatch;
use logferry_runtime::runtime;

use super::encoding::{Window, read_range};
use crate::error::TableError;
use crate::ledger::Successor;
use crate::ship_job::ShipJob;

/// The objects of one window that no finished task wrote.
#[derive(Clone)]
pub(super) struct FoundWindow {
    pub id: WindowId,
    pub version: SpecVersion,
    /// The rows of its objects, by key.
    pub objects: BTreeMap<String, u64>,
    /// Where the rows are of those that have been replaced, by key.
    pub replaced: BTreeMap<String, Successor>,
    /// Whether it is an unfinished task's own, which the job could finish by itself.
    pub is_in_flight: bool,
}

/// How much of a shard a found window holds.
pub(super) struct Coverage {
    /// It holds the records up to here.
    pub end: Bookmark,
    /// It may hold those from there up to here.
    pub doubtful_end: Bookmark,
    /// From here up to `end`, only its key says that it holds them.
    pub believed_from: Option<Bookmark>,
}

impl Coverage {
    fn certain(end: Bookmark) -> Self {
        Self { end, doubtful_end: end, believed_from: None }
    }
}

impl FoundWindow {
    pub fn rows(&self) -> u64 {
        self.objects.values().sum()
    }

    /// Whether a rewrite has changed or erased any of its rows.
    pub fn is_rewritten(&self) -> bool {
        self.replaced.values().any(|successor| successor.offset.is_none())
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

    /// The same window under the version whose filter explains its rows best. Keys do not tell
    /// apart versions that differ only in their filters.
    pub fn with_likeliest_filter(
        &self,
        ship_job: &ShipJob,
        shard: &Shard,
    ) -> Result<Self, TableError> {
        let (guess, mut candidates) = (ship_job.spec(self.version)?, Vec::new());
        for version in ship_job.versions().filter(|_| !self.is_in_flight) {
            let spec = ship_job.spec(version)?;
            // Release 0.1.0, whose keys have no end, had no filters.
            let is_possible =
                spec.has_same_keys(&guess) && (self.id.end.is_some() || spec.filter.is_unset());
            let rule = (spec.filter.clone(), spec.full_encoding());
            if is_possible && candidates.iter().all(|(_, it)| *it != rule) {
                candidates.push((version, rule));
            }
        }
        let has_rivals = candidates.iter().any(|(_, (filter, _))| *filter != guess.filter);
        let Some((end, _)) = self.id.end.filter(|_| has_rivals) else {
            let is_wrong = self.id.end.is_none() && !guess.filter.is_unset();
            let version = candidates.first().filter(|_| is_wrong).map_or(self.version, |it| it.0);
            return Ok(Self { version, ..self.clone() });
        };
        let floor = ship_job.source()?.shard(self.id.shard)?.floor;
        let begin = shard.seek_cursor(floor, self.id.begin)?;
        let end = end.min(shard.tail()?.end.cursor);
        let mut best = ((0, Bookmark::default()), self.clone());
        for (version, _) in candidates {
            let candidate = Self { version, ..self.clone() };
            let mut rows = UnmatchedRows::download(&candidate, ship_job, ship_job.plan(version)?)?;
            // The rows that it explains, and how far into the shard it does.
            let (all, mut score) = (rows.count(), (0, begin));
            for read in read_range(ship_job, self.id.shard, begin, end)? {
                let (header, batch) = read?;
                if rows.take(header, batch)? == Some(false) {
                    break;
                }
                score = (all - rows.count(), header.end);
            }
            if score.0 > 0 && score > best.0 {
                best = (score, candidate);
            }
        }
        Ok(best.1)
    }

    /// Where they end, given where they `begin` and where the `next` found window's do.
    pub fn coverage(
        &self,
        ship_job: &ShipJob,
        shard: &Shard,
        begin: Bookmark,
        next: Option<Bookmark>,
    ) -> Result<Coverage, TableError> {
        match (self.id.end, next) {
            (Some((end, last_time)), _) => {
                let by_time = shard.seek_time(begin, last_time + Duration::from_nanos(1))?;
                let limit = by_time.min(shard.seek_cursor(begin, end)?);
                // Rows are compared from the window's start, even if the job is past that.
                let floor = ship_job.source()?.shard(self.id.shard)?.floor;
                let start = shard.seek_cursor(floor, self.id.begin)?;
                let found = self.within_key(ship_job, start, limit)?;
                Ok(Coverage {
                    end: found.end.max(begin),
                    doubtful_end: found.doubtful_end.max(begin),
                    believed_from: found.believed_from.map(|from| from.max(begin)),
                })
            }
            (None, Some(next)) if next.records - begin.records == self.rows() => {
                Ok(Coverage::certain(next))
            }
            (None, next) => self.by_content(ship_job, begin, next.unwrap_or(shard.tail()?.end)),
        }
    }

    /// What it holds of the range that its key's cursors and times allow.
    fn within_key(
        &self,
        ship_job: &ShipJob,
        begin: Bookmark,
        limit: Bookmark,
    ) -> Result<Coverage, TableError> {
        let Some(named) = self.end_of_named_batches(ship_job, begin, limit)? else {
            return Ok(Coverage::certain(begin));
        };
        if self.is_rewritten() {
            return Ok(Coverage { believed_from: Some(named), ..Coverage::certain(limit) });
        }
        // Two definitions can give some records the same rows, so the first match may end early.
        let mut matched = None;
        for plan in self.plans(ship_job)? {
            matched = matched.max(self.end_of_matching_rows(ship_job, plan, begin, limit)?);
            if matched.is_some_and(|end| end.cursor == limit.cursor) {
                break;
            }
        }
        // A row that differs is of a new record, or was written by a definition that is lost.
        Ok(Coverage { end: matched.unwrap_or(named), doubtful_end: limit, believed_from: None })
    }

    /// The end of the last batch that the key names by its receive time. A restore loses only a
    /// shard's end, so all before that batch are the window's too. `None` if the shard has another
    /// batch in place of the window's first.
    fn end_of_named_batches(
        &self,
        ship_job: &ShipJob,
        begin: Bookmark,
        limit: Bookmark,
    ) -> Result<Option<Bookmark>, TableError> {
        let mut end = begin;
        for read in read_range(ship_job, self.id.shard, begin, limit.cursor)? {
            let header = read?.0;
            if header.time == self.id.first_time
                || self.id.end == Some((header.end.cursor, header.time))
            {
                end = header.end;
            } else if header.begin.cursor == self.id.begin {
                return Ok(None);
            }
        }
        Ok(Some(end))
    }

    /// The definitions that may have written its objects, each with other rows. A key does not say
    /// which did, and the restored home may have lost that one.
    fn plans(&self, ship_job: &ShipJob) -> Result<Vec<Arc<ShipPlan>>, TableError> {
        let mut plans = vec![ship_job.plan(self.version)?];
        // A narrower filter would pass over records that the window's own does not.
        let filter = ship_job.spec(self.version)?.filter.clone();
        let has_filter = |&version: &_| ship_job.spec(version).is_ok_and(|it| it.filter == filter);
        for plan in ship_job.versions().filter(has_filter).filter_map(|it| ship_job.plan(it).ok()) {
            let could_write =
                |key: &String| plan.layout.matches(key) && plan.url_of(key) == plans[0].url_of(key);
            if self.objects.keys().all(could_write)
                && plans.iter().all(|other| other.encoding != plan.encoding)
            {
                plans.push(plan);
            }
        }
        Ok(plans)
    }

    /// Where the rows stop coming next in the window's objects, or else `limit`. `None` if no rows
    /// have matched, which proves nothing: another plan may have written the objects.
    fn end_of_matching_rows(
        &self,
        ship_job: &ShipJob,
        plan: Arc<ShipPlan>,
        begin: Bookmark,
        limit: Bookmark,
    ) -> Result<Option<Bookmark>, TableError> {
        if begin.cursor != self.id.begin {
            return Ok(None);
        }
        let (mut rows, mut has_matched) = (UnmatchedRows::download(self, ship_job, plan)?, false);
        for read in read_range(ship_job, self.id.shard, begin, limit.cursor)? {
            let (header, batch) = read?;
            match rows.take(header, batch)? {
                Some(true) => has_matched = true,
                Some(false) => return Ok(has_matched.then_some(header.begin)),
                None => {}
            }
        }
        Ok(has_matched.then_some(limit))
    }

    /// For a key of release 0.1.0, which gives only the start: up to the last batch whose rows come
    /// next in the window's objects.
    fn by_content(
        &self,
        ship_job: &ShipJob,
        begin: Bookmark,
        limit: Bookmark,
    ) -> Result<Coverage, TableError> {
        let mut interval = Duration::ZERO;
        for version in ship_job.versions() {
            interval = interval.max(ship_job.spec(version)?.interval);
        }
        let shard = ship_job.home.shard(&*ship_job.source()?, self.id.shard)?;
        let limit = limit.min(shard.seek_time(begin, self.id.first_time + interval)?);
        // The key itself shows that the first batch is in the window.
        let first_end = shard.next_header(begin)?.map_or(begin, |first| first.end);
        if self.is_rewritten() {
            let mut end = first_end;
            for read in read_range(ship_job, self.id.shard, first_end, limit.cursor)? {
                match read?.0.end {
                    next if next.records - begin.records <= self.rows() => end = next,
                    _ => break,
                }
            }
            return Ok(Coverage { believed_from: Some(first_end), ..Coverage::certain(end) });
        }
        for plan in self.plans(ship_job)? {
            let (mut rows, mut end) = (UnmatchedRows::download(self, ship_job, plan)?, None);
            for read in read_range(ship_job, self.id.shard, begin, limit.cursor)? {
                let (header, batch) = read?;
                if rows.by_key.values().all(VecDeque::is_empty) {
                    break;
                }
                match rows.take(header, batch)? {
                    Some(true) => end = Some(header.end),
                    Some(false) => break,
                    None => {}
                }
            }
            if let Some(end) = end {
                return Ok(Coverage::certain(end));
            }
        }
        let has_more_rows = self.rows() > first_end.records - begin.records;
        let doubtful_end = if has_more_rows { limit } else { first_end };
        Ok(Coverage { doubtful_end, ..Coverage::certain(first_end) })
    }
}

/// The hashes of a found window's rows that no batch of the shard has matched yet.
struct UnmatchedRows<'a> {
    window: Window<'a>,
    by_key: BTreeMap<String, VecDeque<u64>>,
}

impl<'a> UnmatchedRows<'a> {
    fn download(
        found: &FoundWindow,
        ship_job: &'a ShipJob,
        plan: Arc<ShipPlan>,
    ) -> Result<Self, TableError> {
        let mut by_key = BTreeMap::new();
        for (key, &rows) in &found.objects {
            let (holder, range) = match found.replaced.get(key) {
                None => ((plan.clone(), key), 0..u64::MAX),
                Some(Successor { object: Some((version, merged)), offset: Some(offset) }) => {
                    ((ship_job.plan(*version)?, merged), *offset..offset + rows)
                }
                Some(_) => continue,
            };
            let object = runtime().block_on(holder.0.bucket.download(holder.1))?;
            // A merged object may have another compression, so it is read as it was written.
            by_key.extend(object.map(|(_, file)| (key.clone(), hashes(&holder.0, file, range))));
        }
        Ok(Self {
            window: Window { ship_job, plan, shard: found.id.shard, cut: found.cut() },
            by_key,
        })
    }

    fn count(&self) -> usize {
        self.by_key.values().map(VecDeque::len).sum()
    }

    /// Whether the rows of `batch` come next. `None` if none of its partitions has an object, as
    /// when an upload was interrupted.
    fn take(
        &mut self,
        header: BatchHeader,
        batch: StoredBatch,
    ) -> Result<Option<bool>, TableError> {
        // What this plan cannot encode is in none of its objects.
        let Some(objects) = rows_by_key(&self.window, (header, batch))? else {
            return Ok(Some(false));
        };
        let mut matches = None;
        for (key, rows) in objects {
            if let Some(left) = self.by_key.get_mut(&key) {
                *matches.get_or_insert(true) &= left.drain(..rows.len().min(left.len())).eq(rows);
            }
        }
        Ok(matches)
    }
}

/// A file that cannot be read matches nothing.
fn hashes(plan: &ShipPlan, file: File, rows: Range<u64>) -> VecDeque<u64> {
    let (mut hashes, mut index) = (VecDeque::new(), 0);
    let add = |hash| {
        hashes.extend(rows.contains(&index).then_some(hash));
        index += 1;
    };
    row_hashes(&plan.encoding, file, add).ok();
    hashes
}

/// The hashes of the rows that `batch` gives each object of `window`, if it can be encoded.
fn rows_by_key(
    window: &Window,
    batch: (BatchHeader, StoredBatch),
) -> Result<Option<BTreeMap<String, VecDeque<u64>>>, TableError> {
    let (mut rows, mut key, mut content) = (BTreeMap::new(), String::new(), Vec::new());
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
                rows.insert(key.clone(), hashes(&window.plan, file, 0..u64::MAX));
            }
        }
        Ok(())
    });
    match encoded {
        Err(error) if error.kind.is_permanent() => Ok(None),
        encoded => Ok(encoded.map(|()| Some(rows))?),
    }
}
