//! Times in a layout that the user describes, as for strftime.

use std::fmt::Write;
use std::str::FromStr;

use chrono::NaiveDateTime;
use chrono::format::{Fixed, Item, Numeric, Parsed, StrftimeItems, parse, parse_and_remainder};
use logferry_record::{SettingError, Timestamp, Zone};

use crate::year::Year;

/// A checked strftime format.
#[derive(Debug)]
pub struct TimeFormat {
    items: Vec<Item<'static>>,
    /// Where `%f` stands. Users mean the digits of a fraction by it, as in Python; chrono would
    /// read `.123` as 123 nanoseconds.
    fraction_at: Option<usize>,
}

impl FromStr for TimeFormat {
    type Err = SettingError;

    fn from_str(text: &str) -> Result<Self, SettingError> {
        let refuse = |why: &str| SettingError::new("time_format", format!("{text:?} {why}"));
        let items = StrftimeItems::new(text).parse_to_owned().map_err(|_| {
            refuse("has an unknown % code; use those of strftime, as in %d/%m/%Y %H:%M:%S")
        })?;
        if items.contains(&Item::Fixed(Fixed::TimezoneName)) {
            return Err(refuse(
                "has %Z, but zone abbreviations are ambiguous; write it out and set time_zone",
            ));
        }
        let is_fraction = |item: &Item<'_>| matches!(item, Item::Numeric(Numeric::Nanosecond, _));
        let format = Self { fraction_at: items.iter().position(is_fraction), items };

        // Some codes can be read and not written; a format with one is not checked.
        let mut sample = String::new();
        let written = write!(sample, "{}", Timestamp::default().datetime().format(text));
        if written.is_ok() && format.parse(sample.as_bytes(), None, || Year::Given(1970)).is_none()
        {
            return Err(refuse(
                "does not give a whole time; it needs a month and a day, and %p beside %I",
            ));
        }
        Ok(format)
    }
}

impl TimeFormat {
    /// The time in `text`. One that names no offset is in `zone`, or else in UTC. `year` is
    /// called only for a time with no year.
    pub fn parse(
        &self,
        text: &[u8],
        zone: Option<Zone>,
        year: impl FnOnce() -> Year,
    ) -> Option<Timestamp> {
        let mut parsed = self.read(str::from_utf8(text).ok()?.trim())?;
        if parsed.timestamp().is_some() {
            return Timestamp::from_parts(parsed.timestamp()?, parsed.nanosecond().unwrap_or(0));
        }
        if parsed.hour_mod_12().is_none() {
            parsed.set_hour(0).ok()?;
        }
        if parsed.minute().is_none() {
            parsed.set_minute(0).ok()?;
        }
        if parsed.year().or(parsed.year_mod_100()).or(parsed.isoyear()).is_some() {
            return instant(&parsed, zone);
        }
        year().complete(|year| {
            let mut dated = parsed.clone();
            dated.set_year(year.into()).ok()?;
            instant(&dated, zone)
        })
    }

    fn read(&self, mut text: &str) -> Option<Parsed> {
        let mut parsed = Parsed::new();
        let mut items = &self.items[..];
        if let Some(at) = self.fraction_at {
            let rest = parse_and_remainder(&mut parsed, text, items[..at].iter()).ok()?;
            text = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
            let digits = &rest[..(rest.len() - text.len()).min(9)];
            let scale = 10i64.pow(9 - digits.len() as u32);
            parsed.set_nanosecond(digits.parse::<i64>().ok()? * scale).ok()?;
            items = &items[at + 1..];
        }
        parse(&mut parsed, text, items.iter()).ok()?;
        Some(parsed)
    }
}

fn instant(parsed: &Parsed, zone: Option<Zone>) -> Option<Timestamp> {
    if parsed.offset().is_some() {
        return Timestamp::from_datetime(parsed.to_datetime().ok()?);
    }
    let local = NaiveDateTime::new(parsed.to_naive_date().ok()?, parsed.to_naive_time().ok()?);
    match zone {
        Some(zone) => Timestamp::from_datetime(zone.instants(local).earliest()?),
        None => Timestamp::from_datetime(local.and_utc()),
    }
}
