//! Lists the batches that a search has to read, from their headers alone.

use std::sync::Arc;

use logferry_home::{BatchHeader, Bookmark, Home, HomeError, Logstore, Shard, ShardInfo};
use logferry_record::{Cursor, ShardId};

use super::Search;
use super::place::{Order, Times};
use super::scan::Scan;

/// Batches are joined into spans up to these sizes, so that a plan is far smaller than its data.
const SPAN_RAW_BYTES: u64 = 4 << 20;
const SPAN_RECORDS: u64 = 16 << 10;
const SPAN_BATCHES: usize = 256;
/// A span keeps this many headers, which is all of them if its batches are large.
const LEADING_HEADERS: usize = 5;
/// With fewer entries than this in a share of a logstore, listing the whole of it is quick enough.
const SHARE_ENTRIES_MIN: u64 = 16;

/// A stretch of one shard: the unit of a search's work. It may hold batches that are outside the time
/// range, or else senders with different clocks could make a span of every other batch.
#[derive(Clone)]
pub struct Span {
    pub(super) id: ShardId,
    pub(super) shard: Arc<Shard>,
    pub(super) leading: Vec<BatchHeader>,
    pub(super) end: Bookmark,
    /// This and what follows cover only the batches that are in the time range.
    pub(super) records: u64,
    batches: usize,
    earliest: Times,
    latest: Times,
}

impl Span {
    /// In `order`, none of its records comes before this.
    pub fn start(&self, order: Order) -> Times {
        if order == Order::OldestFirst { self.earliest } else { self.latest }
    }

    /// In `order`, none of its records comes after this.
    pub(super) fn finish(&self, order: Order) -> Times {
        if order == Order::OldestFirst { self.latest } else { self.earliest }
    }

    fn of(id: ShardId, shard: &Arc<Shard>, first: BatchHeader) -> Self {
        let (earliest, latest) = first.event_times().into_inner();
        let (earliest, latest) = ((earliest, first.time), (latest, first.time));
        let (shard, leading) = (shard.clone(), vec![first]);
        let records = first.end.records - first.begin.records;
        Self { id, shard, leading, end: first.end, records, batches: 1, earliest, latest }
    }

    pub(super) fn begin(&self) -> Bookmark {
        self.leading[0].begin
    }

    fn has_room_for(&self, next: &Self) -> bool {
        self.id == next.id
            && next.end.raw_bytes - self.begin().raw_bytes <= SPAN_RAW_BYTES
            && next.end.records - self.begin().records <= SPAN_RECORDS
            && self.batches < SPAN_BATCHES
    }

    fn join(&mut self, next: &Self) {
        (self.end, self.batches) = (next.end, self.batches + 1);
        self.records += next.records;
        let is_adjacent =
            self.leading.last().is_some_and(|it| it.end.cursor == next.begin().cursor);
        if is_adjacent && self.leading.len() < LEADING_HEADERS {
            self.leading.push(next.leading[0]);
        }
        self.earliest = self.earliest.min(next.earliest);
        self.latest = self.latest.max(next.latest);
    }
}

impl Search {
    /// Fixes which records the search covers, and starts its time limit.
    pub fn plan(&self, home: &Home, logstore: &Logstore) -> Result<Scan, HomeError> {
        self.shard.map(|id| logstore.shard(id)).transpose()?;
        let mut scan = Scan::new(self.clone(), home, logstore);
        let wanted = logstore.shards.iter().filter(|it| self.shard.is_none_or(|id| id == it.id));
        // Ends are noted youngest first: a child has records only once its parents have all theirs.
        let ends = wanted.rev().map(|info| {
            let shard = home.shard(logstore, info.id)?;
            Ok((info, shard.tail()?.end, shard))
        });
        for (info, end, shard) in ends.collect::<Result<Vec<_>, HomeError>>()?.into_iter().rev() {
            scan.ends.insert(info.id, end.cursor);
            let mut from = info.floor;
            while let Err(error) = scan.list_shard(info, &shard, &mut from, end) {
                from = scan.floor_past(info.id, from, error)?;
            }
        }
        Ok(scan)
    }

    /// The same search over the part of each shard that was written last: one in `parts` of its
    /// cursors. `None` if that would not be much quicker to plan than the whole.
    pub fn of_last_written(
        &self,
        home: &Home,
        logstore: &Logstore,
        parts: u64,
    ) -> Result<Option<Self>, HomeError> {
        let (mut search, mut entries) = (self.clone(), 0);
        for info in logstore.shards.iter().filter(|it| self.shard.is_none_or(|id| id == it.id)) {
            let end = home.shard(logstore, info.id)?.tail()?.end;
            entries += end.position.saturating_sub(info.floor.position) / parts;
            let cursors = end.cursor.0.saturating_sub(info.floor.cursor.0) / parts;
            let after = search.after.entry(info.id).or_default();
            *after = Cursor(end.cursor.0 - cursors).max(*after);
        }
        Ok((entries >= SHARE_ENTRIES_MIN).then_some(search))
    }
}

impl Scan {
    fn list_shard(
        &mut self,
        info: &ShardInfo,
        shard: &Arc<Shard>,
        from: &mut Bookmark,
        end: Bookmark,
    ) -> Result<(), HomeError> {
        let seen = self.search.after.get(&info.id).copied().unwrap_or_default();
        if seen.max(from.cursor) >= end.cursor {
            return Ok(());
        }
        if seen > from.cursor {
            *from = shard.seek_cursor(*from, seen)?;
        }
        let old = self.search.from.and_then(|time| shard.events_before(*from, end, time));
        if let Some((begin, after)) = old {
            self.list(info, shard, from, begin)?;
            *from = after.max(*from);
        }
        self.list(info, shard, from, end.cursor)
    }

    /// Moves `from` on to `end`, and never past a batch that it has not dealt with.
    fn list(
        &mut self,
        info: &ShardInfo,
        shard: &Arc<Shard>,
        from: &mut Bookmark,
        end: Cursor,
    ) -> Result<(), HomeError> {
        while from.cursor < end && !self.is_out_of_time() {
            let page = shard.page(*from)?;
            for header in page.headers {
                if header.begin.cursor >= end {
                    return Ok(());
                }
                *from = header.end;
                let span = Span::of(info.id, shard, header);
                if !self.search.covers(span.earliest.0, span.latest.0) {
                    continue;
                }
                match self.spans.last_mut() {
                    _ if info.lost.iter().any(|gap| gap.contains(header.begin.cursor)) => {
                        self.lost += header.end.records - header.begin.records;
                    }
                    Some(last) if last.has_room_for(&span) => Arc::make_mut(last).join(&span),
                    _ => self.spans.push(Arc::new(span)),
                }
            }
            *from =
                page.reached.ok_or_else(|| self.damage(info.id, from.cursor, "it ends early"))?.end;
        }
        Ok(())
    }
}
