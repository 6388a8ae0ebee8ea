//! The year of a time that was written without one. Syslog and `time_format` share this rule.

use std::ops::RangeInclusive;
use std::time::Duration;

use chrono::Datelike;
use logferry_record::{SettingError, Timestamp};

/// How far ahead of the reader's clock a writer's may be.
const CLOCK_LEAD_MAX: Duration = Duration::from_secs(2 * 86_400);
/// The longest wait for a 29 February.
const LEAP_GAP_MAX: i32 = 8;
/// The years that a [`Timestamp`] holds whole.
const YEARS: RangeInclusive<i32> = 1678..=2261;

/// Where a missing year comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Year {
    /// The `year` setting.
    Given(i32),
    /// The latest year that puts the time no later than this instant, which is in this year.
    UpTo(Timestamp, i32),
}

impl Year {
    /// The latest year that puts the time no more than two days after `now`.
    pub fn as_of(now: Timestamp) -> Self {
        let latest = now + CLOCK_LEAD_MAX;
        Self::UpTo(latest, latest.datetime().year())
    }

    /// Checks a value of the `year` setting.
    pub fn check(year: i64) -> Result<i32, SettingError> {
        i32::try_from(year).ok().filter(|year| YEARS.contains(year)).ok_or_else(|| {
            let (first, last) = YEARS.into_inner();
            SettingError::new("year", format!("give a year from {first} to {last}"))
        })
    }

    /// Completes a time. `in_year` gives its instant in one year, if it has one.
    #[inline]
    pub(crate) fn complete(self, in_year: impl Fn(i32) -> Option<Timestamp>) -> Option<Timestamp> {
        match self {
            Self::Given(year) => in_year(year),
            Self::UpTo(latest, year) => {
                (year - LEAP_GAP_MAX..=year).rev().filter_map(in_year).find(|&time| time <= latest)
            }
        }
    }
}
