//! Skipping a shard's history by event time, without listing its batches.
//!
//! Event times come in any order, but the latest so far only grows. Each entry stores it, so that
//! bisection finds where recent events can begin. An entry's bound is true on its own: a missing or
//! unreadable one only makes a reader skip less.

use std::time::Duration;

use logferry_record::{Cursor, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Bookmark, Shard, ShardEntry};

/// An event further ahead of its receive time would make the bound useless until that time came.
const AHEAD_MAX: Duration = Duration::from_hours(24);

/// No record from the cursor up to the entry that holds this has a later event time.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct EventBound(Cursor, Timestamp);

impl EventBound {
    pub fn empty(at: Cursor) -> Self {
        Self(at, Timestamp::from_nanos(i64::MIN))
    }
}

impl ShardEntry {
    /// The bound with this entry's batches in it. It starts afresh after a batch that has none, or
    /// an event far in the future.
    pub(super) fn events_after(&self) -> Option<EventBound> {
        let EventBound(since, before) = self.events?;
        let ends = self
            .batches
            .iter()
            .map(|head| *head.size.times.bounds(head.default_time.unwrap_or(self.time)).end());
        let latest = ends.fold(before, Timestamp::max);
        (latest < self.time + AHEAD_MAX).then_some(EventBound(since, latest))
    }
}

impl Shard {
    /// A stretch between `from` and `end` in which every event happened before `time`: its first
    /// cursor, which may be before `from`, and the place after it.
    pub fn events_before(
        &self,
        from: Bookmark,
        end: Bookmark,
        time: Timestamp,
    ) -> Option<(Cursor, Bookmark)> {
        let (mut low, mut high, mut found) = (from.position, end.position, None);
        while low < high {
            let position = low + (high - low) / 2;
            let entry =
                self.entries(Bookmark { position, ..from }, 1).ok().and_then(|mut it| it.pop());
            match entry.as_ref().and_then(ShardEntry::events_after) {
                Some(EventBound(_, latest)) if latest >= time => high = position,
                bound => {
                    let stretch = bound.zip(entry).map(|(bound, it)| (bound.0, it.tail().end));
                    (found, low) = (stretch.or(found), position + 1);
                }
            }
        }
        found
    }
}
