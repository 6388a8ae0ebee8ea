//! Time zones as they are written in settings: `UTC`, `+0800`, `+08:00` or `Asia/Shanghai`.

use std::str::FromStr;

use chrono::{DateTime, FixedOffset, MappedLocalTime, NaiveDateTime, TimeZone};

use crate::setting::SettingError;
use crate::time::Timestamp;

/// A fixed offset, or a place with its daylight-saving rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    /// The same offset all year.
    Fixed(FixedOffset),
    /// A name from the IANA database.
    Named(chrono_tz::Tz),
}

impl Zone {
    /// What a clock in this zone shows at `time`.
    pub fn local(self, time: Timestamp) -> DateTime<FixedOffset> {
        match self {
            Self::Fixed(offset) => time.datetime().with_timezone(&offset),
            Self::Named(zone) => time.datetime().with_timezone(&zone).fixed_offset(),
        }
    }

    /// When a clock in this zone shows `local`: once, or twice or never around a change of offset.
    pub fn instants(self, local: NaiveDateTime) -> MappedLocalTime<DateTime<FixedOffset>> {
        match self {
            Self::Fixed(offset) => offset.from_local_datetime(&local),
            Self::Named(zone) => zone.from_local_datetime(&local).map(|time| time.fixed_offset()),
        }
    }
}

impl FromStr for Zone {
    type Err = SettingError;

    fn from_str(text: &str) -> Result<Self, SettingError> {
        // chrono ignores what follows an offset, so the length is checked here.
        let offset = text.parse().ok().filter(|_| matches!(text.len(), 5 | 6));
        let named = || chrono_tz::Tz::from_str_insensitive(text).ok().map(Self::Named);
        offset.map(Self::Fixed).or_else(named).ok_or_else(|| {
            let fix = "give UTC, an offset such as +08:00, or a name such as Asia/Shanghai";
            SettingError::new("time_zone", format!("{text:?} is not a time zone; {fix}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_spellings_of_one_zone_agree() {
        for text in ["+0800", "+08:00", "Asia/Shanghai", "asia/shanghai"] {
            let local = text.parse::<Zone>().unwrap().local(Timestamp::from_nanos(0));
            assert_eq!(local.to_rfc3339(), "1970-01-01T08:00:00+08:00");
        }
        for text in ["", "8", "+08:00 pm", "Shanghai"] {
            assert_eq!(text.parse::<Zone>().unwrap_err().key, "time_zone");
        }
    }
}
