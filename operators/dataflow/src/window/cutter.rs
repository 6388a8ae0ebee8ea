//! Cutting a shard into windows by size and time. Windows follow each other with no gap or
//! overlap, are never empty, and never split a batch.

use std::collections::VecDeque;

use logferry_home::{BatchHeader, Bookmark, ShardClock, ShardTail};
use logferry_record::Timestamp;

use crate::config::CutRule;
use crate::read::PageEnd;

/// A job's rule as it applies to one shard at one moment.
#[derive(Clone, Copy)]
pub(super) struct Limits<'a> {
    pub rule: &'a CutRule,
    pub clock: ShardClock,
    pub now: Timestamp,
}

impl Limits<'_> {
    /// The receive time at which a window that began at `first_time` takes no more.
    fn closing_time(&self, first_time: Timestamp) -> Timestamp {
        let CutRule { layout, end_time, interval, .. } = self.rule;
        let boundary = layout.as_ref().and_then(|layout| layout.boundary_after(first_time));
        let end_time = end_time.filter(|&end| end > first_time);
        [end_time, boundary].into_iter().flatten().fold(first_time + *interval, Ord::min)
    }

    /// Whether a batch is stamped too late for the job. A wrong clock's stamp keeps none out.
    fn is_past_end(&self, time: Timestamp) -> bool {
        self.rule.end_time.is_some_and(|end| time >= end) && !self.clock.is_discredited(time)
    }

    fn withholds(&self, time: Timestamp) -> bool {
        let delay = self.rule.delay;
        !delay.is_zero() && time + delay > self.now && !self.clock.is_discredited(time)
    }
}

/// A range of a shard, with the receive times of its first and last batches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Window {
    pub begin: Bookmark,
    pub end: Bookmark,
    pub first_time: Timestamp,
    pub last_time: Timestamp,
}

/// What has been read of a shard and is not yet in a closed window.
#[derive(Default)]
pub(super) struct Cutter {
    /// The shard as of the last entry that was read. No unread batch was received before its time.
    read_to: ShardTail,
    /// The clock just before the last read, if that read reached the shard's end.
    caught_up_at: Option<Timestamp>,
    /// The shard when a drain began. The drain takes no later batch.
    drain_to: Option<ShardTail>,
    /// Whether the job has had a window here. Only before that are batches skipped for `start_time`.
    has_begun: bool,
    headers: VecDeque<BatchHeader>,
    /// The window that is filling, and the receive time at which it closes.
    open: Option<(Window, Timestamp)>,
}

impl Cutter {
    /// A cutter whose next window begins at `start`.
    pub fn new(start: Bookmark, has_begun: bool) -> Self {
        Self {
            read_to: ShardTail { end: start, ..ShardTail::default() },
            has_begun,
            ..Self::default()
        }
    }

    /// Forgets what it has read, and begins again at `start`.
    pub fn restart(&mut self, start: Bookmark, has_begun: bool) {
        *self = Self { drain_to: self.drain_to, ..Self::new(start, has_begun) };
    }

    /// Where to read next, if more headers are of use now.
    pub fn next_read(&self) -> Option<Bookmark> {
        (self.headers.is_empty() && !self.has_read_all()).then_some(self.read_to.end)
    }

    /// Where the first batch that is in no closed window begins.
    pub fn uncut_from(&self) -> Bookmark {
        let next = self.headers.front().map_or(self.read_to.end, |header| header.begin);
        self.open.map_or(next, |(window, _)| window.begin)
    }

    /// No unread batch was received before this.
    pub fn read_time(&self) -> Timestamp {
        self.read_to.time
    }

    /// Whether the open window's time is up, and only a fresh read of the shard can close it.
    pub fn awaits_read(&self, now: Timestamp) -> bool {
        self.open
            .is_some_and(|(_, closes_at)| closes_at <= now && self.caught_up_at < Some(closes_at))
    }

    /// Whether the last read reached the shard's end.
    pub fn is_caught_up(&self) -> bool {
        self.caught_up_at.is_some()
    }

    /// Whether the shard is known to take no more writes.
    pub fn is_sealed(&self) -> bool {
        self.read_to.sealed || self.drain_to.is_some_and(|tail| tail.sealed)
    }

    /// Whether every batch that the shard will ever hold is in a closed window.
    pub fn is_exhausted(&self) -> bool {
        self.is_sealed() && self.has_read_all() && self.headers.is_empty() && self.open.is_none()
    }

    fn has_read_all(&self) -> bool {
        self.read_to.sealed
            || self.drain_end().is_some_and(|end| self.read_to.end.cursor >= end.cursor)
    }

    /// Takes the headers that were read `from` a place, unless reading has restarted since.
    pub fn add_page(&mut self, from: Bookmark, headers: Vec<BatchHeader>, end: PageEnd) {
        if from == self.read_to.end {
            self.headers.extend(headers);
            self.caught_up_at = end.caught_up_at;
            self.read_to = end.reached.unwrap_or(self.read_to);
        }
    }

    /// Takes no batch after `tail`, and closes the last window there.
    pub fn drain_to(&mut self, tail: ShardTail) {
        self.drain_to.get_or_insert(tail);
    }

    /// Where a drain stops, once that is known.
    pub fn drain_end(&self) -> Option<Bookmark> {
        self.drain_to.map(|tail| tail.end)
    }

    /// The next header, unless it lies past the end of a drain.
    fn next_header(&self) -> Option<BatchHeader> {
        let is_inside =
            |it: &BatchHeader| self.drain_end().is_none_or(|end| it.begin.cursor < end.cursor);
        self.headers.front().copied().filter(is_inside)
    }

    /// The next window, if one is complete. It stays until [`Self::remove_window`].
    pub fn complete_window(&mut self, limits: Limits) -> Option<Window> {
        loop {
            if let Some((window, _)) = self.open.filter(|&open| self.is_complete(open, limits)) {
                return Some(window);
            }
            let BatchHeader { begin, end, time, .. } = self.next_header()?;
            if limits.is_past_end(time) || limits.withholds(time) {
                return None;
            }
            self.headers.pop_front();
            match &mut self.open {
                Some((window, _)) => {
                    (window.end, window.last_time) = (end, time.max(window.last_time))
                }
                None if !self.has_begun
                    && limits.rule.start_time.is_some_and(|start| time < start) => {}
                None => {
                    let window = Window { begin, end, first_time: time, last_time: time };
                    self.has_begun = true;
                    self.open = Some((window, limits.closing_time(time)));
                }
            }
        }
    }

    fn is_complete(&self, (window, closes_at): (Window, Timestamp), limits: Limits) -> bool {
        let size_at = |end: Bookmark| end.raw_bytes - window.begin.raw_bytes;
        size_at(window.end) >= limits.rule.size
            || match self.next_header() {
                // The next batch does not belong in it. A drain cannot wait for `delay` to pass.
                Some(next) => {
                    next.time >= closes_at
                        || limits.is_past_end(next.time)
                        || size_at(next.end) > limits.rule.size
                        || self.drain_to.is_some() && limits.withholds(next.time)
                }
                // No batch will follow, or none had arrived when the window's time was up.
                None => {
                    self.has_read_all()
                        || self.caught_up_at.max(Some(self.read_to.time)) >= Some(closes_at)
                }
            }
    }

    /// Gives up the complete window, so that the next one can begin.
    pub fn remove_window(&mut self) {
        self.open = None;
    }

    /// When the clock alone will next change something: the job or a delay ends, or a window closes.
    pub fn deadline(&self, limits: Limits) -> Option<Timestamp> {
        match self.next_header() {
            Some(next) if limits.is_past_end(next.time) => limits.rule.end_time,
            Some(next) => Some(next.time + limits.rule.delay),
            None => self.open.map(|(_, closes_at)| closes_at),
        }
    }

    /// If no more windows will come, how many records `delay` keeps from a drain.
    pub fn withheld_at_end(&self, limits: Limits) -> Option<u64> {
        match (self.open, self.next_header(), self.drain_end()) {
            (None, None, _) if self.has_read_all() => Some(0),
            (None, Some(next), Some(_)) if limits.is_past_end(next.time) => {
                let Limits { rule, clock, now } = limits;
                clock.has_reached(rule.end_time?, next.time, now).then_some(0)
            }
            (None, Some(next), Some(end)) if limits.withholds(next.time) => {
                Some(end.records - next.begin.records)
            }
            _ => None,
        }
    }

    /// The shard's time, if it is ahead of the clock and no reset has dealt with that.
    pub fn time_ahead(&self, limits: Limits) -> Option<Timestamp> {
        // A job that has truly reached its end is not concerned with what came later.
        let has_ended = |next: BatchHeader| {
            limits
                .rule
                .end_time
                .is_some_and(|end| limits.clock.has_reached(end, next.time, limits.now))
        };
        let time = self.read_to.time.max(self.drain_to.unwrap_or_default().time);
        (limits.clock.is_ahead(time, limits.now) && !self.next_header().is_some_and(has_ended))
            .then_some(time)
    }

    /// Whether the next batch waits only because its time is ahead of the clock.
    pub fn is_held_by_clock(&self, limits: Limits) -> bool {
        self.open.is_none()
            && self.next_header().is_some_and(|BatchHeader { time, .. }| {
                limits.clock.is_ahead(time, limits.now)
                    && (limits.is_past_end(time) || limits.withholds(time))
            })
    }

    /// No batch that is not yet in a closed window was received before this.
    pub fn low_watermark(&self) -> Timestamp {
        let next = self.headers.front().map_or(self.read_to.time, |header| header.time);
        self.open.map_or(next, |(window, _)| window.first_time)
    }
}
