//! Reads an event time whose layout is not given. A number that is more likely something else than
//! Unix time is refused.

use std::ops::Range;

use logferry_record::{Timestamp, Zone, parse_time_in};

/// The time in `value`, in one of the common forms. One that names no offset is in `zone`.
#[inline]
pub fn parse_event_time(value: &[u8], zone: Option<Zone>) -> Option<Timestamp> {
    parse_time_in(value, zone).filter(|_| !is_serial_date(value))
}

/// What to do about a value that is not read as a time.
pub(crate) fn time_advice(value: &[u8]) -> &'static str {
    if is_serial_date(value) {
        "it looks like a spreadsheet's serial date, so export the column as dates"
    } else {
        "describe it with --time-format"
    }
}

/// Whether `value` is a spreadsheet's count of days for a date from 1970 to 2099. As Unix time it
/// would be in the first day of 1970, when no log was written.
#[inline]
fn is_serial_date(value: &[u8]) -> bool {
    const DAYS: Range<u32> = 25_569..73_051;
    let value = value.trim_ascii();
    let days = || str::from_utf8(value.get(..5)?).ok()?.parse::<u32>().ok();
    let is_fraction = |digits: &[u8]| digits.iter().all(u8::is_ascii_digit);
    match value.get(5..) {
        Some([]) => {}
        Some([b'.' | b',', digits @ ..]) if is_fraction(digits) => {}
        _ => return false,
    }
    days().is_some_and(|days| DAYS.contains(&days))
}
