//! A planned search. Any number of threads can scan its spans at once, in any order.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use logferry_home::{BatchHeader, Bookmark, Home, HomeError, Id, Logstore, Name};
use logferry_record::{Batch, Cursor, ShardId, StoredBatch};

use super::place::{Order, Place};
use super::plan::Span;
use super::{CutOff, Ends, Progress, Search};
use crate::field::Field;

/// A search over the records that a logstore held when it was planned.
pub struct Scan {
    pub(super) search: Search,
    /// By shard and cursor.
    pub(super) spans: Vec<Arc<Span>>,
    pub(super) ends: Ends,
    pub(super) lost: u64,
    home: Home,
    logstore: (Id, Name),
    deadline: Option<Instant>,
    is_cut_off: AtomicBool,
    records: AtomicU64,
    raw_bytes: AtomicU64,
    /// Each with whether a batch has had it.
    expected: Vec<(Field, AtomicBool)>,
}

/// A batch with at least one match.
pub(super) struct Matches<'a> {
    /// Only the columns that were asked for.
    pub batch: &'a Batch,
    pub rows: &'a [bool],
    pub stored: &'a StoredBatch,
    pub header: &'a BatchHeader,
    pub shard: ShardId,
}

pub(super) fn place_of(shard: ShardId, header: &BatchHeader, batch: &Batch, row: usize) -> Place {
    let (time, received, cursor) = (batch.times()[row], header.time, header.begin.cursor);
    Place { time, received, shard, cursor, row: row as u32 }
}

impl Matches<'_> {
    pub fn places(&self) -> impl Iterator<Item = Place> {
        let rows = (0..self.rows.len()).filter(|&row| self.rows[row]);
        rows.map(|row| place_of(self.shard, self.header, self.batch, row))
    }
}

impl Scan {
    pub(super) fn new(search: Search, home: &Home, logstore: &Logstore) -> Self {
        Self {
            deadline: search.limits.time.and_then(|time| home.clock().instant().checked_add(time)),
            search,
            spans: Vec::new(),
            ends: Ends::new(),
            lost: 0,
            home: home.clone(),
            logstore: (logstore.id, logstore.name.clone()),
            is_cut_off: AtomicBool::new(false),
            records: AtomicU64::new(0),
            raw_bytes: AtomicU64::new(0),
            expected: Vec::new(),
        }
    }

    /// Where the shards ended. A later search can go on from there, unless this one was cut off.
    pub fn ends(&self) -> Ends {
        self.ends.clone()
    }

    /// Its spans, sorted by where they start in `order`.
    pub fn spans(&self, order: Order) -> Vec<Arc<Span>> {
        let mut spans = self.spans.clone();
        spans.sort_by(|a, b| order.compare(&a.start(order), &b.start(order)));
        spans
    }

    /// How many records a whole scan would test.
    pub fn record_count(&self) -> u64 {
        self.spans.iter().map(|span| span.records).sum()
    }

    /// What has been scanned so far, and whether time has run out.
    pub fn progress(&self) -> Progress {
        Progress {
            cut_off: self.is_cut_off.load(Relaxed).then_some(CutOff::Time),
            records: self.records.load(Relaxed),
            raw_bytes: self.raw_bytes.load(Relaxed),
            lost: self.lost,
        }
    }

    /// Makes it look out for `fields`, for [`Self::missing_fields`].
    pub fn expect_fields(&mut self, fields: impl IntoIterator<Item = Field>) {
        for field in fields.into_iter().filter(|field| !field.is_metadata()) {
            if self.expected.iter().all(|(known, _)| *known != field) {
                self.expected.push((field, AtomicBool::new(false)));
            }
        }
    }

    /// The expected fields that no scanned record had, and that may be misspelt.
    pub fn missing_fields(&self) -> impl Iterator<Item = &Field> {
        self.expected.iter().filter(|(_, is_seen)| !is_seen.load(Relaxed)).map(|(field, _)| field)
    }

    pub(super) fn progress_with(&self, is_out_of_memory: bool) -> Progress {
        let progress = self.progress();
        Progress {
            cut_off: is_out_of_memory.then_some(CutOff::Memory).or(progress.cut_off),
            ..progress
        }
    }

    /// Call it only when there is more to do, since a yes marks the result as cut off.
    pub(super) fn is_out_of_time(&self) -> bool {
        let is_late = self.deadline.is_some_and(|deadline| self.home.clock().instant() >= deadline);
        if is_late {
            self.is_cut_off.store(true, Relaxed);
        }
        is_late
    }

    /// Whether a result of `bytes` is past the memory limit.
    pub fn is_too_large(&self, bytes: usize) -> bool {
        self.search.limits.memory.is_some_and(|limit| bytes > limit)
    }

    pub(super) fn damage(
        &self,
        shard: ShardId,
        cursor: Cursor,
        what: impl fmt::Display,
    ) -> HomeError {
        let name = &self.logstore.1;
        HomeError::Damaged(format!(
            "logstore {name}, shard {shard}, cursor {cursor}: damaged: {what}"
        ))
    }

    /// Where to go on after `error` at `from`, if its cause is that those records have expired.
    pub(super) fn floor_past(
        &self,
        shard: ShardId,
        from: Bookmark,
        error: HomeError,
    ) -> Result<Bookmark, HomeError> {
        let HomeError::Expired(_) = error else { return Err(error) };
        let floor = self.home.refresh()?.logstore_by_id(self.logstore.0)?.shard(shard)?.floor;
        if floor > from { Ok(floor) } else { Err(error) }
    }

    /// Reads the batches of `span` until `each` returns false. Their checksums are still unchecked.
    pub(super) fn read(
        &self,
        span: &Span,
        mut each: impl FnMut(&BatchHeader, &StoredBatch) -> Result<bool, HomeError>,
    ) -> Result<(), HomeError> {
        let (mut from, end) = (span.begin(), span.end.cursor);
        let mut batches = span.shard.batches_from(&span.leading, end);
        while let Some(read) = batches.next() {
            match read {
                Ok((header, stored)) if each(&header, &stored)? => from = header.end,
                Ok(_) => break,
                Err(error) => {
                    from = self.floor_past(span.id, from, error)?;
                    batches = span.shard.batches(from, end);
                }
            }
        }
        Ok(())
    }

    /// All the columns of a batch that [`Self::visit`] has found.
    pub(super) fn decode_whole(&self, matches: &Matches<'_>) -> Result<Batch, HomeError> {
        let cursor = matches.header.begin.cursor;
        matches.stored.decode().map_err(|error| self.damage(matches.shard, cursor, error))
    }

    /// Hands over each batch of `span` that has a match, with the filter's columns and those that
    /// are `wanted`.
    pub(super) fn visit(
        &self,
        span: &Span,
        wanted: &dyn Fn(&str) -> bool,
        mut each: impl FnMut(Matches<'_>) -> Result<(), HomeError>,
    ) -> Result<(), HomeError> {
        let Search { filter, .. } = &self.search;
        let needs = |key: &str, alphabet: &[u8]| {
            let unseen = self.expected.iter().filter(|(_, is_seen)| !is_seen.load(Relaxed));
            unseen.filter(|(field, _)| field.needs(key)).for_each(|it| it.1.store(true, Relaxed));
            filter.needs_column(key, alphabet) || wanted(key)
        };
        if self.is_out_of_time() {
            return Ok(());
        }
        self.read(span, |header, stored| {
            if self.is_out_of_time() {
                return Ok(false);
            }
            let (earliest, latest) = header.event_times().into_inner();
            if !self.search.covers(earliest, latest) {
                return Ok(true);
            }
            let batch = stored.decode_columns(&needs);
            let batch = batch.map_err(|error| self.damage(span.id, header.begin.cursor, error))?;
            self.records.fetch_add(stored.size.records.into(), Relaxed);
            self.raw_bytes.fetch_add(stored.size.raw_bytes, Relaxed);
            let mut rows = filter.rows(&batch);
            if ![earliest, latest].iter().all(|&time| self.search.covers(time, time)) {
                let rows = rows.iter_mut().zip(batch.times());
                rows.for_each(|(row, &time)| *row &= self.search.covers(time, time));
            }
            if rows.contains(&true) {
                each(Matches { batch: &batch, rows: &rows, stored, header, shard: span.id })?;
            }
            Ok(true)
        })
    }

    /// The places of the matches in `span`.
    pub fn places(&self, span: &Span) -> Result<Vec<Place>, HomeError> {
        let mut places = Vec::new();
        self.visit(span, &|_| false, |matches| {
            places.extend(matches.places());
            Ok(())
        })?;
        Ok(places)
    }

    /// The spans that hold any of `places`, sorted by where they start in `order`.
    pub fn spans_with(&self, places: &[Place], order: Order) -> Vec<Arc<Span>> {
        let mut is_held = vec![false; self.spans.len()];
        for place in places {
            let is_before =
                |span: &Arc<Span>| (span.id, span.end.cursor) <= (place.shard, place.cursor);
            is_held[self.spans.partition_point(is_before)] = true;
        }
        let held = self.spans.iter().zip(is_held).filter(|(_, is_held)| *is_held);
        let mut spans = Vec::from_iter(held.map(|(span, _)| span.clone()));
        spans.sort_by(|a, b| order.compare(&a.start(order), &b.start(order)));
        spans
    }
}
