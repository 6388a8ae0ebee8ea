//! Durations, sizes and times, as job files and flags write them. A unit is never guessed.

use std::time::Duration;

use bytesize::ByteSize;
use chrono::{Datelike, NaiveDate, NaiveTime};
use logferry_record::{Timestamp, parse_time};

/// Small enough that adding it to a timestamp cannot overflow.
const DURATION_MAX: Duration = Duration::from_secs(100 * 366 * 86_400);

fn bare_number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// Reads `500ms`, `90s`, `1h 30m` or `30d`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    match bare_number(text) {
        Some(0.0) => return Ok(Duration::ZERO),
        Some(number) if number > 0.0 => {
            return Err(format!(
                "a bare number is ambiguous; give its unit, as in \"{text}s\", \"{text}m\", \
                 \"{text}h\" or \"{text}d\""
            ));
        }
        _ => {}
    }
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err(format!("{text:?} could be minutes or months; write m for minutes, or use d"));
    }
    match humantime::parse_duration(&text.to_lowercase()) {
        Ok(duration) if duration <= DURATION_MAX => Ok(duration),
        Ok(_) => Err(format!("{text:?} is over 100 years; give a shorter time")),
        Err(_) => {
            Err(format!("{text:?} is not a duration; write it as \"90s\", \"5m\" or \"30d\""))
        }
    }
}

/// Reads `64KiB`, `1.5GiB` or `100MB`, in bytes.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let text = text.trim();
    if bare_number(text).is_some_and(|number| number >= 0.0) {
        return Err(format!(
            "a bare number is ambiguous; give its unit, as in \"{text}B\" or \"{text}MiB\""
        ));
    }
    let size = text.parse::<ByteSize>().map(|size| size.as_u64());
    size.map_err(|_| format!("{text:?} is not a size; write it as \"64KiB\" or \"256MiB\""))
}

/// Reads RFC 3339, a date or Unix seconds. A time without a zone is in UTC.
pub fn parse_moment(text: &str) -> Result<Timestamp, String> {
    let text = text.trim();
    let date = |layout| NaiveDate::parse_from_str(text, layout).ok().filter(|it| it.year() >= 1900);
    if let Some(seconds) = bare_number(text) {
        if let Some(date) = date("%Y%m%d").filter(|it| text.len() == 8 && it.year() < 2200) {
            return Err(format!("{text} could be a date or Unix seconds; write a date as {date}"));
        }
        if Timestamp::from_parts(seconds as i64, 0).is_none() {
            return Err(format!("{text} is out of range; give Unix seconds, not milliseconds"));
        }
    }
    let time = match date("%Y-%m-%d") {
        Some(date) => Timestamp::from_datetime(date.and_time(NaiveTime::MIN).and_utc()),
        None => parse_time(text.as_bytes()),
    };
    time.ok_or_else(|| {
        format!("{text:?} is not a time; write 2026-03-01T08:00:00Z, 2026-03-01 or Unix seconds")
    })
}

/// `amount` in the largest of `units` that gives a whole number.
fn in_whole_units(amount: u128, units: &[(u128, &str)]) -> String {
    let whole = units.iter().rev().find(|(size, _)| amount.is_multiple_of(*size));
    whole.map(|(size, unit)| format!("{}{unit}", amount / size)).unwrap_or_default()
}

/// What [`parse_duration`] reads back exactly.
pub(crate) fn duration_text(duration: Duration) -> String {
    match (duration.as_secs(), duration.subsec_nanos()) {
        (0, 0) => "0s".to_owned(),
        (seconds, 0) => {
            in_whole_units(seconds.into(), &[(1, "s"), (60, "m"), (3600, "h"), (86_400, "d")])
        }
        _ => in_whole_units(duration.as_nanos(), &[(1, "ns"), (1000, "us"), (1_000_000, "ms")]),
    }
}

/// What [`parse_size`] reads back exactly.
pub(crate) fn size_text(bytes: u64) -> String {
    let units = [(1, "B"), (1 << 10, "KiB"), (1_000_000, "MB"), (1 << 20, "MiB"), (1 << 30, "GiB")];
    in_whole_units(bytes.into(), &units)
}
