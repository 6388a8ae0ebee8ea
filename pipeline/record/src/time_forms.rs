//! The time formats that logs use. Input and `timestamp` columns read the same ones.
//!
//! Nothing is guessed: a date such as `01/02/2026`, a missing year and a zone abbreviation such
//! as `CST` are not times.

use chrono::{DateTime, NaiveDate};

use crate::time::Timestamp;
use crate::zone::Zone;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const MINUTE_BYTES: usize = "2026-03-01T10:00".len();

/// Reads RFC 3339, the access-log form, the common log forms, or an epoch number in seconds to
/// nanoseconds. A time with no zone is in UTC.
#[inline]
pub fn parse_time(text: &[u8]) -> Option<Timestamp> {
    parse_time_in(text, None)
}

/// As [`parse_time`], with a time that names no zone taken as local time in `zone`.
#[inline]
pub fn parse_time_in(text: &[u8], zone: Option<Zone>) -> Option<Timestamp> {
    utc_in_full(text).or_else(|| any_form(text, zone))
}

/// As [`parse_time`] for a column of times, most of which are in the minute of the one before.
#[derive(Default)]
pub struct TimeParser {
    /// The text of that minute, and its start in seconds.
    minute: Option<([u8; MINUTE_BYTES], i64)>,
}

impl TimeParser {
    /// Reads the next time.
    #[inline]
    pub fn parse(&mut self, text: &[u8]) -> Option<Timestamp> {
        let quick = text.split_first_chunk().and_then(|(start, rest)| {
            let minute = match &self.minute {
                Some((known, minute)) if known == start => *minute,
                _ => self.minute.insert((*start, utc_minute(start)?)).1,
            };
            in_utc_minute(minute, rest)
        });
        quick.or_else(|| any_form(text, None))
    }
}

/// `2026-03-01T10:00:00.123Z`, the commonest form, whose digits have fixed places.
#[inline]
fn utc_in_full(text: &[u8]) -> Option<Timestamp> {
    let (start, rest) = text.split_first_chunk()?;
    in_utc_minute(utc_minute(start)?, rest)
}

/// `2026-03-01T10:00`, as seconds.
#[inline]
fn utc_minute(text: &[u8; MINUTE_BYTES]) -> Option<i64> {
    let digits = text.map(|byte| u32::from(byte.wrapping_sub(b'0')));
    let has_form = [4, 7, 10, 13].map(|at| text[at]) == *b"--T:"
        && [0, 1, 2, 3, 5, 6, 8, 9, 11, 12, 14, 15].iter().all(|&at| digits[at] < 10);
    has_form.then_some(())?;
    let pair = |at: usize| 10 * digits[at] + digits[at + 1];
    let date = NaiveDate::from_ymd_opt((100 * pair(0) + pair(2)) as i32, pair(5), pair(8))?;
    Some(TimeOfDay::new(pair(11), pair(14), 0, 0)?.seconds_since_1970(date))
}

/// `:00.123Z`, after the start of `minute`.
#[inline]
fn in_utc_minute(minute: i64, text: &[u8]) -> Option<Timestamp> {
    /// The nanoseconds in the last digit of a fraction, by its number of digits.
    const UNITS: [u32; 10] =
        [0, 100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10, 1];
    let &[b':', tens @ b'0'..=b'5', ones @ b'0'..=b'9', ref fraction @ .., b'Z'] = text else {
        return None;
    };
    let nanos = match fraction {
        [] => 0,
        [b'.', digits @ ..] if !digits.is_empty() => {
            let unit = UNITS.get(digits.len())?;
            let append = |sum: u32, digit: &u8| Some(10 * sum + char::from(*digit).to_digit(10)?);
            unit * digits.iter().try_fold(0, append)?
        }
        _ => return None,
    };
    Timestamp::from_parts(minute + i64::from(10 * (tens - b'0') + (ones - b'0')), nanos)
}

fn any_form(text: &[u8], zone: Option<Zone>) -> Option<Timestamp> {
    let text = match text.trim_ascii() {
        [b'[', inner @ .., b']'] => inner,
        text => text,
    };
    let Some(ParsedTime { date, clock, offset }) = Scanner(text).calendar_time() else {
        return epoch(text);
    };
    let local = clock.seconds_since_1970(date);
    let seconds = match (offset, zone) {
        (Some(offset), _) => local - i64::from(offset),
        (None, None) => local,
        (None, Some(zone)) => {
            let local = DateTime::from_timestamp(local, 0)?.naive_utc();
            zone.instants(local).earliest()?.timestamp()
        }
    };
    Timestamp::from_parts(seconds, clock.nanos)
}

/// A number since 1970. Its size gives its unit, which is unambiguous from 1973 on.
fn epoch(text: &[u8]) -> Option<Timestamp> {
    let mut scan = Scanner(text);
    let negative = scan.eat(b'-');
    let whole = scan.digits();
    let fraction = if scan.eat(b'.') { scan.digits() } else { &[] };
    let exponent = if scan.eat(b'e') || scan.eat(b'E') {
        scan.eat(b'+');
        scan.number(1, 2)? as usize
    } else {
        0
    };
    if whole.is_empty() || !scan.0.is_empty() || might_be_a_date(text) {
        return None;
    }
    let fraction = fraction.iter().chain(std::iter::repeat(&b'0'));
    let mut digits = whole.iter().chain(fraction).map(|digit| i64::from(digit - b'0'));
    let append = |number: i64, digit: i64| number.checked_mul(10)?.checked_add(digit);
    let units = digits.by_ref().take(whole.len() + exponent).try_fold(0, append)?;
    let places = match units {
        ..100_000_000_000 => 9,
        100_000_000_000..100_000_000_000_000 => 6,
        100_000_000_000_000..100_000_000_000_000_000 => 3,
        _ => 0,
    };
    let nanos = digits.take(places).try_fold(units, append)?;
    Some(Timestamp::from_nanos(if negative { -nanos } else { nanos }))
}

/// `20260301` and `202603011000` are as likely dates as they are epoch numbers of the 1970s.
fn might_be_a_date(text: &[u8]) -> bool {
    matches!(text.len(), 8 | 12)
        && text.starts_with(b"20")
        && text.iter().all(u8::is_ascii_digit)
        && Scanner(text).compact_date().is_some()
}

#[derive(Default)]
struct TimeOfDay {
    /// Since midnight.
    seconds: u32,
    nanos: u32,
}

impl TimeOfDay {
    /// A leap second counts as the second after it, as in Unix time.
    fn new(hour: u32, minute: u32, second: u32, nanos: u32) -> Option<Self> {
        (hour < 24 && minute < 60 && second <= 60)
            .then_some(Self { seconds: hour * 3600 + minute * 60 + second, nanos })
    }

    #[inline]
    fn seconds_since_1970(&self, date: NaiveDate) -> i64 {
        i64::from(date.to_epoch_days()) * 86_400 + i64::from(self.seconds)
    }
}

struct ParsedTime {
    date: NaiveDate,
    clock: TimeOfDay,
    /// Seconds east of UTC.
    offset: Option<i32>,
}

/// The text that is still to be read.
struct Scanner<'a>(&'a [u8]);

impl<'a> Scanner<'a> {
    fn calendar_time(mut self) -> Option<ParsedTime> {
        let written = match self.0 {
            [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', _, b'-' | b'/' | b'.', ..] => self.year_first(),
            [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', ..] => self.compact(),
            _ => self.with_month_name(),
        }?;
        self.0.is_empty().then_some(written)
    }

    /// `2026-03-01T10:00:00.123Z`, `2026/03/01 10:00:00`, `2026-03-01`.
    fn year_first(&mut self) -> Option<ParsedTime> {
        let year = self.number(4, 4)?;
        let separator = self.one_of(b"-/.")?;
        let month = self.number(1, 2)?;
        self.eat(separator).then_some(())?;
        let date = NaiveDate::from_ymd_opt(year as i32, month, self.number(1, 2)?)?;
        self.after_date(date)
    }

    /// `20260301T100000Z`, `20260301100000`.
    fn compact(&mut self) -> Option<ParsedTime> {
        let date = self.compact_date()?;
        // Fourteen digits are out of range as an epoch number, so the `T` may be left out.
        self.eat(b'T');
        let (hour, minute, second) = (self.number(2, 2)?, self.number(2, 2)?, self.number(2, 2)?);
        let clock = TimeOfDay::new(hour, minute, second, self.fraction()?)?;
        Some(ParsedTime { date, clock, offset: self.offset()? })
    }

    fn compact_date(&mut self) -> Option<NaiveDate> {
        NaiveDate::from_ymd_opt(self.number(4, 4)? as i32, self.number(2, 2)?, self.number(2, 2)?)
    }

    /// `01/Mar/2026:10:00:00 +0000`, `Sun, 1 Mar 2026 10:00:00 GMT`, `Mar 1, 2026 10:00:00 AM`,
    /// `Sun Mar  1 10:00:00 2026`.
    fn with_month_name(&mut self) -> Option<ParsedTime> {
        if self.name_among(&WEEKDAYS).is_some() {
            self.eat(b',');
            self.spaces();
        }
        let (month, day);
        if let Some(number) = self.name_among(&MONTHS) {
            self.spaces();
            (month, day) = (number, self.number(1, 2)?);
            self.eat(b',');
            self.spaces();
            if self.0.get(2) == Some(&b':') {
                let (clock, offset) = (self.clock()?, self.offset()?);
                self.spaces();
                let date = NaiveDate::from_ymd_opt(self.number(4, 4)? as i32, month, day)?;
                return Some(ParsedTime { date, clock, offset: offset.or(self.offset()?) });
            }
        } else {
            day = self.number(1, 2)?;
            self.one_of(b"/- ")?;
            month = self.name_among(&MONTHS)?;
            self.one_of(b"/- ")?;
        }
        let date = NaiveDate::from_ymd_opt(self.number(4, 4)? as i32, month, day)?;
        self.after_date(date)
    }

    fn after_date(&mut self, date: NaiveDate) -> Option<ParsedTime> {
        if self.0.is_empty() {
            return Some(ParsedTime { date, clock: TimeOfDay::default(), offset: None });
        }
        self.one_of(b"T :t_,")?;
        self.spaces();
        Some(ParsedTime { date, clock: self.clock()?, offset: self.offset()? })
    }

    fn clock(&mut self) -> Option<TimeOfDay> {
        let mut hour = self.number(1, 2)?;
        self.eat(b':').then_some(())?;
        let minute = self.number(2, 2)?;
        let (second, nanos) =
            if self.eat(b':') { (self.number(2, 2)?, self.fraction()?) } else { (0, 0) };
        self.spaces();
        if let [half @ (b'A' | b'a' | b'P' | b'p'), b'M' | b'm', rest @ ..] = self.0 {
            (1..=12).contains(&hour).then_some(())?;
            hour = hour % 12 + if matches!(half, b'P' | b'p') { 12 } else { 0 };
            self.0 = rest;
        }
        TimeOfDay::new(hour, minute, second, nanos)
    }

    /// Nanoseconds, or zero if no fraction follows.
    #[inline]
    fn fraction(&mut self) -> Option<u32> {
        if self.one_of(b".,").is_none() {
            return Some(0);
        }
        let before = self.0.len();
        let nanos = self.number(1, 9)? * 10u32.pow((9 + self.0.len() - before) as u32);
        self.digits();
        Some(nanos)
    }

    /// The inner `None` means that no zone is written; the outer one, that it is malformed.
    fn offset(&mut self) -> Option<Option<i32>> {
        self.spaces();
        if self.one_of(b"Zz").is_some() {
            return Some(Some(0));
        }
        let universal = self.name_among(&["utc", "gmt"]).is_some();
        let Some(sign) = self.one_of(b"+-") else { return Some(universal.then_some(0)) };
        let hours = self.number(if universal { 1 } else { 2 }, 2)?;
        let has_minutes = self.eat(b':') || self.0.first().is_some_and(u8::is_ascii_digit);
        let minutes = if has_minutes { self.number(2, 2)? } else { 0 };
        // Go prints the zone's abbreviation after its offset.
        if let [b' ', name @ ..] = self.0
            && name.iter().all(u8::is_ascii_uppercase)
        {
            self.0 = &[];
        }
        let seconds = (hours * 3600 + minutes * 60) as i32;
        (hours < 24 && minutes < 60).then_some(Some(if sign == b'-' { -seconds } else { seconds }))
    }

    /// Reads one of `names`, or its first three letters, and gives its number from one.
    fn name_among(&mut self, names: &[&str]) -> Option<u32> {
        let length = self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        let (word, rest) = self.0.split_at(length);
        let short = word.first_chunk::<3>()?.map(|letter| letter.to_ascii_lowercase());
        let index = names.iter().position(|name| name.as_bytes().first_chunk() == Some(&short))?;
        (length == 3 || word.eq_ignore_ascii_case(names[index].as_bytes())).then(|| {
            self.0 = rest;
            index as u32 + 1
        })
    }

    #[inline]
    fn number(&mut self, digits_min: usize, digits_max: usize) -> Option<u32> {
        let (mut number, mut count) = (0, 0);
        while count < digits_max
            && let Some(digit @ b'0'..=b'9') = self.0.get(count)
        {
            number = number * 10 + u32::from(digit - b'0');
            count += 1;
        }
        self.0 = &self.0[count..];
        (count >= digits_min).then_some(number)
    }

    fn digits(&mut self) -> &'a [u8] {
        let count = self.0.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = self.0.split_at(count);
        self.0 = rest;
        digits
    }

    #[inline]
    fn one_of<const N: usize>(&mut self, bytes: &[u8; N]) -> Option<u8> {
        bytes.iter().copied().find(|&byte| self.eat(byte))
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.0.first() == Some(&byte);
        if found {
            self.0 = &self.0[1..];
        }
        found
    }

    #[inline]
    fn spaces(&mut self) {
        while self.eat(b' ') {}
    }
}

#[cfg(test)]
mod tests;
