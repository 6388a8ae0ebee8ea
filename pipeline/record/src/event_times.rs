//! Bounds on a batch's event times, which are kept outside it so that a reader can skip it unread.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::model::NO_TIME;
use crate::time::Timestamp;

/// The first and last Unix second in which a batch's events happened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventTimes {
    /// They were not recorded.
    #[default]
    Unknown,
    /// Every record takes the batch's default time.
    Default,
    /// Every record has a time of its own, within these seconds.
    Own(i64, i64),
    /// Some records lie within these seconds, and the others take the default time.
    Mixed(i64, i64),
}

impl EventTimes {
    /// The bounds of a builder's times.
    pub(crate) fn of(times: &[i64]) -> Self {
        let own = times.iter().filter(|&&time| time != NO_TIME);
        let (first, last, count) = own
            .fold((i64::MAX, i64::MIN, 0), |(first, last, count), &time| {
                (first.min(time), last.max(time), count + 1)
            });
        let [first, last] = [first, last].map(|time| Timestamp::from_nanos(time).seconds());
        match count {
            0 => Self::Default,
            _ if count == times.len() => Self::Own(first, last),
            _ => Self::Mixed(first, last),
        }
    }

    /// A range that holds every event time, in a batch whose default time is `default`.
    pub fn bounds(self, default: Timestamp) -> RangeInclusive<Timestamp> {
        let earliest = Timestamp::from_nanos(i64::MIN);
        let start = |second| Timestamp::from_parts(second, 0).unwrap_or(earliest);
        let end = |second| {
            Timestamp::from_parts(second, 999_999_999).unwrap_or(match second {
                ..0 => Timestamp::from_nanos(0),
                _ => Timestamp::MAX,
            })
        };
        match self {
            Self::Unknown => earliest..=Timestamp::MAX,
            Self::Default => default..=default,
            Self::Own(first, last) => start(first)..=end(last),
            Self::Mixed(first, last) => start(first).min(default)..=end(last).max(default),
        }
    }
}
