//! The times in syslog headers that have no version.
//!
//! ```text
//! Mar  1 10:00:00        Mar 01 2026 10:00:00.123 UTC    2026-03-01T10:00:00+01:00
//! Mar  1 10:00:00 2026   2026 Mar  1 10:00:00 CET        2026-03-01 10:00:00 +0100
//! ```

use chrono::{Datelike, NaiveDate, Offset, Timelike, Utc};
use logferry_record::{Timestamp, Zone, parse_time_in};

use super::{digits, first_word, starts_with_cisco_tag};
use crate::fields::Span;
use crate::year::Year;

const MONTHS: [&[u8; 3]; 12] = [
    b"jan", b"feb", b"mar", b"apr", b"may", b"jun", b"jul", b"aug", b"sep", b"oct", b"nov", b"dec",
];

/// Text that has the shape of a time.
pub(super) struct WrittenTime<'a> {
    form: Form<'a>,
    /// An abbreviation other than UTC. Those are ambiguous, so it is kept and not applied.
    pub zone_name: &'a [u8],
    /// UTC or an offset, where it is not a part of `form`.
    zone: Option<Zone>,
}

enum Form<'a> {
    YearFirst(&'a [u8]),
    NamedMonth { year: Option<i32>, month: u32, day: u32, clock: [u32; 4] },
}

impl<'a> WrittenTime<'a> {
    /// Reads the time that `text` starts with, and returns the rest too.
    #[inline]
    pub fn read(text: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (form, rest) = year_first(text).or_else(|| named_month(text))?;
        let (offset, rest) = offset(rest).map_or((None, rest), |(it, rest)| (Some(it), rest));
        if !matches!(rest, [] | [b' ' | b':', ..]) {
            return None;
        }
        let (name, rest) = zone_name(rest).unwrap_or((b"", rest));
        let is_utc = matches!(name, b"UTC" | b"GMT");
        let zone = offset.or_else(|| is_utc.then(|| Zone::Fixed(Utc.fix())));
        Some((Self { form, zone_name: if is_utc { b"" } else { name }, zone }, rest))
    }

    #[inline]
    pub fn instant(&self, zone: Option<Zone>, default_year: Year) -> Option<Timestamp> {
        let zone = self.zone.or(zone);
        match self.form {
            Form::YearFirst(text) => parse_time_in(text, zone),
            Form::NamedMonth { year, month, day, clock: [hour, minute, second, nanos] } => {
                year.map_or(default_year, Year::Given).complete(|year| {
                    let date = NaiveDate::from_ymd_opt(year, month, day)?;
                    // A leap second counts as the one before it.
                    let second = if second == 60 { 59 } else { second };
                    let local = date.and_hms_nano_opt(hour, minute, second, nanos)?;
                    match zone {
                        Some(zone) => Timestamp::from_datetime(zone.instants(local).earliest()?),
                        None => Timestamp::from_datetime(local.and_utc()),
                    }
                })
            }
        }
    }
}

#[inline]
fn year_first(text: &[u8]) -> Option<(Form<'_>, &[u8])> {
    let [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', _, _, b':', ..] = text else {
        return None;
    };
    (digits(text).0.len() == 4).then_some(())?;
    let clock = first_word(&text[11..]).0;
    let (written, rest) = text.split_at(11 + clock.strip_suffix(b":").unwrap_or(clock).len());
    Some((Form::YearFirst(written), rest))
}

#[inline]
fn named_month(mut text: &[u8]) -> Option<(Form<'_>, &[u8])> {
    let mut year = take_year(&mut text);
    let (name, rest) = text.trim_ascii_start().split_first_chunk::<3>()?;
    let name = name.map(|letter| letter.to_ascii_lowercase());
    let month = MONTHS.iter().position(|month| **month == name)? as u32 + 1;
    text = rest.strip_prefix(b" ")?.trim_ascii_start();
    let day = take_number(&mut text)?;
    text = text.strip_prefix(b" ")?.trim_ascii_start();
    year = year.or_else(|| take_year(&mut text));
    text = text.trim_ascii_start();

    let mut clock = [take_number(&mut text)?, 0, 0, 0];
    for part in &mut clock[1..3] {
        text = text.strip_prefix(b":")?;
        *part = take_number(&mut text)?;
    }
    if let Some(rest) = text.strip_prefix(b".") {
        let fraction;
        (fraction, text) = digits(rest);
        let fraction = &fraction[..fraction.len().min(9)];
        clock[3] = number(fraction) * 10u32.pow(9 - fraction.len() as u32);
    }
    if let (None, Some(mut rest)) = (year, text.strip_prefix(b" ")) {
        year = take_year(&mut rest).inspect(|_| text = rest);
    }
    Some((Form::NamedMonth { year, month, day, clock }, text))
}

/// Reads `+08:00` or `-0500`, with or without a space before it.
#[inline]
fn offset(text: &[u8]) -> Option<(Zone, &[u8])> {
    let text = text.strip_prefix(b" ").unwrap_or(text);
    let [b'+' | b'-', _, _, after_hours, ..] = text else { return None };
    let (written, rest) = text.split_at_checked(if *after_hours == b':' { 6 } else { 5 })?;
    (written.is_ascii() && matches!(rest, [] | [b' ' | b':', ..])).then_some(())?;
    Some((Zone::Fixed(str::from_utf8(written).ok()?.parse().ok()?), rest))
}

/// Reads ` UTC`, or another abbreviation where Cisco puts one, since a host's name could be alike.
#[inline]
fn zone_name(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let text = text.strip_prefix(b" ")?;
    let (name, rest) = text.split_at(text.iter().take_while(|b| b.is_ascii_uppercase()).count());
    let is_zone = match (name, rest) {
        (b"UTC" | b"GMT", [] | [b' ' | b':', ..]) => true,
        ([_, _, b'T'] | [_, _, _, b'T'] | b"MSK", [b':', b' ', rest @ ..]) => {
            starts_with_cisco_tag(rest) || first_word(rest).0.ends_with(b"]:")
        }
        _ => false,
    };
    is_zone.then_some((name, rest))
}

#[inline]
fn take_year(text: &mut &[u8]) -> Option<i32> {
    let (year @ ([b'1', b'9', _, _] | [b'2', b'0', _, _]), rest @ ([] | [b' ' | b':', ..])) =
        digits(text)
    else {
        return None;
    };
    *text = rest;
    Some(number(year) as i32)
}

/// Takes a number of one or two digits.
#[inline]
fn take_number(text: &mut &[u8]) -> Option<u32> {
    let found;
    (found, *text) = digits(text);
    matches!(found.len(), 1 | 2).then(|| number(found))
}

/// The value of up to nine digits.
#[inline]
pub(super) fn number(digits: &[u8]) -> u32 {
    digits.iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0'))
}

/// Writes `time` as it is displayed, several times faster than the formatter does.
#[inline]
pub(super) fn write<'a>(time: Timestamp, scratch: &mut Vec<u8>) -> Span<'a> {
    let (start, utc) = (scratch.len(), time.datetime().naive_utc());
    let mut text = *b"0000-00-00T00:00:00.000000000";
    let mut put = |end: usize, width: usize, mut value: u32| {
        for digit in text[end - width..end].iter_mut().rev() {
            *digit = b'0' + (value % 10) as u8;
            value /= 10;
        }
    };
    put(4, 4, utc.year() as u32);
    put(7, 2, utc.month());
    put(10, 2, utc.day());
    put(13, 2, utc.hour());
    put(16, 2, utc.minute());
    put(19, 2, utc.second());
    put(29, 9, time.subsec_nanos());
    let length = match time.subsec_nanos() {
        0 => 19,
        nanos if nanos.is_multiple_of(1_000_000) => 23,
        nanos if nanos.is_multiple_of(1_000) => 26,
        _ => 29,
    };
    scratch.extend_from_slice(&text[..length]);
    scratch.push(b'Z');
    Span::since(start, scratch)
}
