//! The order of matches, and keeping the first few of them.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use logferry_record::{Cursor, ShardId, Timestamp};
use serde::{Deserialize, Serialize};

/// Names one record. Places are totally ordered, by event time and then by arrival, and a record's
/// place never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    /// The event time.
    pub time: Timestamp,
    /// When its batch was received.
    pub received: Timestamp,
    /// Its shard.
    pub shard: ShardId,
    /// Where its batch begins.
    pub cursor: Cursor,
    /// Its index in the batch.
    pub row: u32,
}

/// An event time and a receive time: the part of a [`Place`] that headers put bounds on.
pub type Times = (Timestamp, Timestamp);

impl Place {
    /// Its event time and its receive time.
    pub fn times(&self) -> Times {
        (self.time, self.received)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { time, received, shard, cursor, row } = self;
        write!(f, "{}_{}_{shard}_{cursor}_{row}", time.nanos(), received.nanos())
    }
}

impl FromStr for Place {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let mut parts = text.splitn(5, '_');
            Some(Self {
                time: Timestamp::from_nanos(parts.next()?.parse().ok()?),
                received: Timestamp::from_nanos(parts.next()?.parse().ok()?),
                shard: ShardId(parts.next()?.parse().ok()?),
                cursor: Cursor(parts.next()?.parse().ok()?),
                row: parts.next()?.parse().ok()?,
            })
        };
        parse().ok_or_else(|| "that is not a record's place; use one that a search gave".to_owned())
    }
}

/// Which end of a search's matches comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Order {
    /// By ascending [`Place`].
    #[default]
    OldestFirst,
    /// The exact reverse.
    NewestFirst,
}

impl Order {
    pub(crate) fn compare<T: Ord>(self, a: &T, b: &T) -> Ordering {
        if self == Self::OldestFirst { a.cmp(b) } else { b.cmp(a) }
    }

    /// Whether `a` comes strictly before `b`.
    pub fn precedes<T: Ord>(self, a: &T, b: &T) -> bool {
        self.compare(a, b).is_lt()
    }
}

/// The first so many of the places that it is offered.
pub struct FirstPlaces {
    order: Order,
    limit: usize,
    places: Vec<Place>,
    last: Option<Place>,
}

impl FirstPlaces {
    /// Keeps at least one.
    pub fn new(order: Order, limit: usize) -> Self {
        Self { order, limit: limit.max(1), places: Vec::new(), last: None }
    }

    /// Takes in more places, in any order.
    pub fn offer(&mut self, places: impl IntoIterator<Item = Place>) {
        let (order, last) = (self.order, self.last);
        let is_wanted = |place: &Place| last.is_none_or(|last| order.precedes(place, &last));
        self.places.extend(places.into_iter().filter(is_wanted));
        // Some slack keeps the work linear when the limit is large.
        let slack = if last.is_some() { self.limit / 8 } else { 0 };
        if self.places.len() >= self.limit.saturating_add(slack) {
            let last =
                self.places.select_nth_unstable_by(self.limit - 1, |a, b| order.compare(a, b));
            self.last = Some(*last.1);
            self.places.truncate(self.limit);
        }
    }

    /// Whether it has enough, and wants no place from `start` on.
    pub fn is_complete_before(&self, start: Times) -> bool {
        self.last.is_some_and(|last| self.order.precedes(&last.times(), &start))
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of_val(&self.places[..])
    }

    /// The places, in order.
    pub fn finish(mut self) -> Vec<Place> {
        self.places.sort_unstable_by(|a, b| self.order.compare(a, b));
        self.places.truncate(self.limit);
        self.places
    }
}
