//! Reading a shard. Headers can be listed without touching records. Damage is an error that
//! names the shard and the cursor, and is never taken for the end. Only an accepted [`Gap`] is
//! left out.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use logferry_record::{BatchSize, Cursor, StoredBatch, Timestamp};

use super::{Bookmark, Shard, ShardEntry, ShardTail};
use crate::home::lock;
use crate::ledger::read_events;
use crate::payload::next_read;
use crate::{BatchHead, Gap, GapCause, HomeError};

const PAGE_ENTRIES: usize = 128;

/// One batch's place in its shard.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BatchHeader {
    /// The place before it.
    pub begin: Bookmark,
    /// The place after it.
    pub end: Bookmark,
    /// When it was received.
    pub time: Timestamp,
    head: BatchHead,
    offset: u64,
}

impl BatchHeader {
    /// The header of a batch that is in no shard, for driving what only looks at headers.
    pub fn detached(begin: Bookmark, head: BatchHead, time: Timestamp) -> Self {
        Self { begin, end: begin.after(&head), time, head, offset: 0 }
    }

    /// Bounds on its records' event times, which are never too tight.
    pub fn event_times(&self) -> std::ops::RangeInclusive<Timestamp> {
        self.head.size.times.bounds(self.head.default_time.unwrap_or(self.time))
    }
}

/// A stretch of headers.
#[derive(Clone, Debug, Default)]
pub struct Page {
    /// The batches, in order.
    pub headers: Vec<BatchHeader>,
    /// The shard as of the last entry that was read, if there was one. The next page starts there.
    pub reached: Option<ShardTail>,
    /// Whether that was the shard's last entry at the time of the call.
    pub is_last: bool,
}

impl Page {
    /// The rest of `gap`, from `begin` on.
    fn of_gap(begin: Bookmark, &Gap { end, time, .. }: &Gap) -> Self {
        let head = BatchHead { size: BatchSize::default(), default_time: None, stored_bytes: 0 };
        // An entry without batches leaves a gap with nothing in it.
        let header = (begin.cursor < end.cursor).then_some(BatchHeader {
            begin,
            end,
            time,
            head,
            offset: 0,
        });
        Self {
            headers: Vec::from_iter(header),
            reached: Some(ShardTail { end, time, sealed: false }),
            is_last: false,
        }
    }
}

impl Shard {
    pub(super) fn entries(
        &self,
        from: Bookmark,
        limit: usize,
    ) -> Result<Vec<ShardEntry>, HomeError> {
        let logged = read_events(&*self.sequence, from.position, limit);
        let logged = logged.map_err(|error| self.error_at(from.cursor, error))?;
        Ok(logged.into_iter().map(|logged| logged.event).collect())
    }

    /// The next headers from `from` on.
    pub fn page(&self, from: Bookmark) -> Result<Page, HomeError> {
        self.page_of(from, PAGE_ENTRIES, &[])
    }

    /// As [`Self::page`], for a reader with `gaps` of its own. Where the headers in a gap cannot be
    /// read, one header stands for the rest of the gap.
    pub fn page_across(&self, from: Bookmark, gaps: &[Gap]) -> Result<Page, HomeError> {
        self.page_of(from, PAGE_ENTRIES, gaps)
    }

    /// The first of `gaps`, or of the shard's losses, that `matches`.
    fn find_gap(&self, gaps: &[Gap], matches: impl Fn(&Gap) -> bool) -> Option<Gap> {
        gaps.iter().chain(&*lock(&self.lost)).copied().find(matches)
    }

    /// Where the first entry after that of `from` begins that can be read, or else the shard's end.
    pub(crate) fn next_readable(&self, from: Bookmark) -> Result<Bookmark, HomeError> {
        let end = self.tail()?.end;
        for position in from.position + 1..end.position {
            match self.entries(Bookmark { position, ..from }, 1) {
                Ok(entries) if !entries.is_empty() => return Ok(entries[0].begin),
                Ok(_) | Err(HomeError::Damaged(_)) => {}
                Err(error) => return Err(error),
            }
        }
        if end > from { Ok(end) } else { Err(self.ends_early(from.cursor)) }
    }

    /// Whether an entry has been appended at `end`, where the shard used to end.
    pub fn has_grown(&self, end: Bookmark) -> Result<bool, HomeError> {
        Ok(!self.entries(end, 1)?.is_empty())
    }

    /// The first batch from `from` on.
    pub fn next_header(&self, mut from: Bookmark) -> Result<Option<BatchHeader>, HomeError> {
        let mut limit = 1;
        loop {
            let page = self.page_of(from, limit, &[])?;
            match (page.headers.first(), page.reached) {
                (None, Some(tail)) if !page.is_last => (from, limit) = (tail.end, PAGE_ENTRIES),
                (header, _) => return Ok(header.copied()),
            }
        }
    }

    fn page_of(&self, from: Bookmark, limit: usize, gaps: &[Gap]) -> Result<Page, HomeError> {
        let covers = |gap: &Gap| gap.begin <= from && from < gap.end;
        // Expired entries may still be on the disk, but a reader must not depend on that.
        if let Some(gap) = gaps.iter().find(|gap| gap.cause == GapCause::Expired && covers(gap)) {
            return Ok(Page::of_gap(from, gap));
        }
        let entries = match self.entries(from, limit) {
            // What lies before the damage is still good, and the error gets the exact cursor.
            Err(HomeError::Damaged(_)) if limit > 1 => return self.page_of(from, limit / 2, gaps),
            Err(error @ (HomeError::Damaged(_) | HomeError::Expired(_))) => {
                let gap = self.find_gap(gaps, covers);
                return gap.map(|gap| Page::of_gap(from, &gap)).ok_or(error);
            }
            other => other?,
        };
        let mut page = Page { is_last: entries.len() < limit, ..Page::default() };
        for entry in entries {
            let tail = entry.tail();
            let (mut begin, mut offset) = (entry.begin, 0);
            for head in entry.batches {
                let end = begin.after(&head);
                let end = if end.cursor == tail.end.cursor { tail.end } else { end };
                if end.cursor > from.cursor {
                    page.headers.push(BatchHeader { begin, end, time: entry.time, head, offset });
                }
                (begin, offset) = (end, offset + head.stored_bytes);
            }
            page.reached = Some(tail);
        }
        Ok(page)
    }

    /// The first place from `from` on whose batch was received at or after `time`, or the end.
    pub fn seek_time(&self, from: Bookmark, time: Timestamp) -> Result<Bookmark, HomeError> {
        self.bisect(from, |after| after.time >= time)
    }

    /// The place before the batch that holds `cursor`, but no earlier than `from`; or the end.
    pub fn seek_cursor(&self, from: Bookmark, cursor: Cursor) -> Result<Bookmark, HomeError> {
        let entry = self.bisect(from, |after| after.end.cursor > cursor)?;
        let headers = self.page_of(entry, 1, &[])?.headers;
        Ok(headers.iter().find(|header| header.end.cursor > cursor).map_or(entry, |h| h.begin))
    }

    /// The beginning of the first entry after which the shard `is_past`, as it must stay from there on.
    fn bisect(
        &self,
        from: Bookmark,
        is_past: impl Fn(&ShardTail) -> bool,
    ) -> Result<Bookmark, HomeError> {
        let (mut low, mut high) = (from, self.tail()?.end);
        while low.position < high.position {
            let position = low.position + (high.position - low.position) / 2;
            let (before, after) = match self.entries(Bookmark { position, ..low }, 1) {
                Ok(entries) => {
                    let entry = entries.first().ok_or_else(|| self.ends_early(low.cursor))?;
                    (entry.begin, entry.tail())
                }
                Err(error) => {
                    let covers =
                        |gap: &Gap| (gap.begin.position..gap.end.position).contains(&position);
                    let Gap { begin, end, time, .. } = self.find_gap(&[], covers).ok_or(error)?;
                    (begin, ShardTail { end, time, sealed: false })
                }
            };
            if is_past(&after) { high = before } else { low = after.end }
        }
        Ok(low)
    }

    /// The batches from `from` up to the cursor `end`, which the shard has reached.
    pub fn batches(self: &Arc<Self>, from: Bookmark, end: Cursor) -> Batches {
        let ((headers, buffer), gaps) = (Default::default(), lock(&self.lost).clone());
        let (shard, page_entries) = (self.clone(), 4);
        Batches { shard, next: from, end, gaps, page_entries, headers, buffer, verifies: true }
    }

    /// As [`Self::batches`], for a reader that has one or more `leading` headers and decodes each
    /// batch that it uses. The checksum is left to the decoding, which checks it anyway.
    pub fn batches_from(self: &Arc<Self>, leading: &[BatchHeader], end: Cursor) -> Batches {
        let headers = leading.iter().copied().collect();
        Batches { headers, verifies: false, ..self.batches(leading[0].begin, end) }
    }

    fn ends_early(&self, cursor: Cursor) -> HomeError {
        let message = "records that were once here are gone; restore the home from a copy";
        self.error_at(cursor, HomeError::Damaged(message.into()))
    }
}

/// A range of a shard, read a little at a time. Each batch has passed its checksum. It ends
/// after the first error.
pub struct Batches {
    shard: Arc<Shard>,
    next: Bookmark,
    end: Cursor,
    gaps: Vec<Gap>,
    /// Grows, so that a short range does not list far past its end.
    page_entries: usize,
    headers: VecDeque<BatchHeader>,
    /// The bytes of the leading headers.
    buffer: Bytes,
    verifies: bool,
}

impl Batches {
    /// Leaves out `gaps` too, beside the shard's own losses.
    pub fn skipping(mut self, gaps: &[Gap]) -> Self {
        self.gaps.extend_from_slice(gaps);
        self
    }

    /// The place of the next batch, or of the one that could not be read.
    pub(crate) fn place(&self) -> Bookmark {
        self.next
    }

    /// Moves past any gap. False at the end of the range.
    fn has_more(&mut self) -> bool {
        while let Some(gap) = self.gaps.iter().find(|gap| gap.contains(self.next.cursor)) {
            self.next = gap.end;
            self.headers.clear();
            self.buffer.clear();
        }
        self.next.cursor < self.end
    }

    fn read_next(&mut self) -> Result<(BatchHeader, StoredBatch), HomeError> {
        while self.headers.is_empty() {
            let page = self.shard.page_of(self.next, self.page_entries, &self.gaps)?;
            self.page_entries = PAGE_ENTRIES.min(2 * self.page_entries);
            let reached = page.reached.ok_or_else(|| self.shard.ends_early(self.next.cursor))?;
            self.headers
                .extend(page.headers.iter().filter(|header| header.begin.cursor < self.end));
            if self.headers.is_empty() {
                self.next = reached.end;
            }
        }
        let header = self.headers[0];
        let fail = |error| self.shard.error_at(header.begin.cursor, error);
        if self.buffer.is_empty() {
            let position = header.begin.position;
            let same_entry = self.headers.iter().take_while(|h| h.begin.position == position);
            let span = next_read(same_entry.map(|header| (header.offset, header.head)));
            self.buffer = self.shard.sequence.body(position, span).map_err(|e| fail(e.into()))?;
        }
        let bytes = self.buffer.split_to(self.buffer.len().min(header.head.stored_bytes as usize));
        let mut batch = header.head.with_bytes(bytes);
        batch.default_time.get_or_insert(header.time);
        if self.verifies {
            batch
                .verify()
                .map_err(|error| fail(HomeError::Damaged(format!("damaged: {error}"))))?;
        }
        self.headers.pop_front();
        self.next = header.end;
        Ok((header, batch))
    }
}

impl Iterator for Batches {
    type Item = Result<(BatchHeader, StoredBatch), HomeError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.has_more().then(|| self.read_next().inspect_err(|_| self.end = Cursor(0)))
    }
}
