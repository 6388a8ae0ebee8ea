//! Finds the field of a sample that holds the event time.

use std::ops::Range;

use chrono::Datelike;
use logferry_record::{Batch, Column, parse_time, parse_time_in};

use super::format::NO_TIME;

/// The usual names, the most likely first.
const NAMES: [&str; 7] = ["@timestamp", "timestamp", "time", "ts", "datetime", "date", "t"];
/// A number that gives a time outside these years is a count or an id.
const LIKELY_YEARS: Range<i32> = 1990..2100;
const EXAMPLE_CHARS_MAX: usize = 60;

pub(super) enum EventTime {
    /// The records bring their own, as with `__time__`.
    Metadata,
    Field {
        name: String,
        format: Option<&'static str>,
        has_zone: bool,
    },
    /// A field is named like a time, but reading it would be a guess.
    Unreadable {
        name: String,
        example: String,
    },
    Missing,
}

impl EventTime {
    pub fn field(&self) -> Option<&str> {
        if let Self::Field { name, .. } = self { Some(name) } else { None }
    }

    pub fn warning(&self) -> Option<String> {
        let fallback = "records are filed under the time at which they are read";
        match self {
            Self::Metadata | Self::Field { has_zone: true, .. } => None,
            Self::Field { name, .. } => Some(format!(
                "the times in {name:?} name no zone and are read as UTC; set time_zone if they are local"
            )),
            Self::Unreadable { name, example } => Some(format!(
                "{name:?} has values such as {example:?}, which are not a known form of time, so \
                 {fallback}; set time_field and time_format"
            )),
            Self::Missing => Some(format!("no field looks like a time, so {fallback}")),
        }
    }
}

/// `format` is the layout of a field called `time`, if the text pattern implies one.
pub(super) fn detect(batch: &Batch, format: Option<&'static str>) -> EventTime {
    if format.is_some() {
        return EventTime::Field { name: "time".to_owned(), format, has_zone: false };
    }
    if batch.times().iter().filter(|&&time| time != NO_TIME).count() * 2 > batch.record_count() {
        return EventTime::Metadata;
    }
    let is_common = |column: &&Column| column.value_count() * 2 >= batch.record_count();
    let mut columns = Vec::from_iter(batch.columns().iter().filter(is_common));
    columns.sort_by_key(|column| rank(column.key()).unwrap_or(usize::MAX));
    let named = columns.first().filter(|column| rank(column.key()).is_some());
    // A field with another name is not chosen over one that is named like the event time.
    let is_candidate = |column: &Column| named.is_none() || rank(column.key()).is_some();
    if let Some(column) = columns.iter().find(|it| is_candidate(it) && holds_times(it)) {
        let other_zone = "+08:00".parse().ok();
        let has_zone = values(column).all(|it| parse_time_in(it, other_zone) == parse_time(it));
        return EventTime::Field { name: column.key().to_owned(), format: None, has_zone };
    }
    named.map_or(EventTime::Missing, |column| {
        let value = values(column).find(|it| parse_time(it).is_none()).or(values(column).next());
        let text = String::from_utf8_lossy(value.unwrap_or_default());
        let example = text.chars().take(EXAMPLE_CHARS_MAX).collect();
        EventTime::Unreadable { name: column.key().to_owned(), example }
    })
}

/// How likely a field of this name is to hold the event time, with 0 the most likely.
fn rank(key: &str) -> Option<usize> {
    let key = key.trim().to_ascii_lowercase();
    let has_ending = ["time", "timestamp", "date", "_at", "_ts"].iter().any(|it| key.ends_with(it));
    let is_duration = ["request", "response", "elapsed", "up"].iter().any(|it| key.starts_with(it));
    NAMES
        .iter()
        .position(|name| *name == key)
        .or((has_ending && !is_duration).then_some(NAMES.len()))
}

fn values(column: &Column) -> impl Iterator<Item = &[u8]> {
    let all = (0..column.value_count()).map(|index| column.value(index).bytes);
    all.filter(|bytes| !bytes.is_empty() && *bytes != b"null")
}

/// Whether most values are times. Numbers count only in a field that is named like a time.
fn holds_times(column: &Column) -> bool {
    let takes_numbers = rank(column.key()).is_some();
    let is_time = |bytes: &&[u8]| {
        let is_number = str::from_utf8(bytes).is_ok_and(|text| text.trim().parse::<f64>().is_ok());
        parse_time(bytes).is_some_and(|time| {
            !is_number || (takes_numbers && LIKELY_YEARS.contains(&time.datetime().year()))
        })
    };
    let times = values(column).filter(is_time).count();
    times * 2 > values(column).count()
}
