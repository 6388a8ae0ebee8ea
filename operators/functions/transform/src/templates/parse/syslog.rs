//! Syslog lines of RFC 5424 and RFC 3164.
//!
//! A date with no year gets the one nearest to the record's time, so that a backlog or a replay
//! reads the same whenever it runs. VRL's `parse_syslog` asks the clock.

use std::cell::Cell;

use chrono::{DateTime, Datelike, FixedOffset, NaiveDate};
use logferry_record::{Timestamp, Zone};
use syslog_loose::{IncompleteDate, Protocol, StructuredElement, Variant};

use super::{Built, Format};
use crate::json;
use crate::reason::Reason;
use crate::row::Field;
use crate::templates::settings::Settings;

/// An offset that no line can spell, so a time that comes back with it named no zone.
const NO_ZONE: FixedOffset = FixedOffset::east_opt(1).expect("a valid offset");

struct Syslog(Zone);

pub(super) fn build(settings: &Settings<'_>) -> Built {
    Ok(Box::new(Syslog(super::zone(settings)?)))
}

impl Syslog {
    /// The parser puts the line's digits in the local time if it asked for a year, and else in UTC.
    fn instant(&self, time: DateTime<FixedOffset>, asked_for_year: bool) -> Option<Timestamp> {
        if *time.offset() != NO_ZONE {
            return Timestamp::from_datetime(time);
        }
        let written = if asked_for_year { time.naive_local() } else { time.naive_utc() };
        Timestamp::from_datetime(self.0.instants(written).earliest()?)
    }
}

impl Format for Syslog {
    fn read(&self, text: &[u8], time: Timestamp) -> Result<Vec<Field<'_>>, Reason> {
        let text = String::from_utf8_lossy(text);
        let asked_for_year = Cell::new(false);
        let year = |(month, day, ..): IncompleteDate| {
            asked_for_year.set(true);
            nearest_year(month, day, time.datetime().date_naive())
        };
        let line = syslog_loose::parse_message_with_year_exact_tz(
            &text,
            year,
            Some(NO_ZONE),
            Variant::Either,
        )
        .map_err(|_| "the text is not a syslog line")?;
        let timestamp = line.timestamp.map(|time| {
            self.instant(time, asked_for_year.get()).ok_or("the line's time does not exist")
        });
        let timestamp = timestamp.transpose()?.map(|time| time.to_string());
        let process = line.procid.map(|id| id.to_string());
        let texts = [
            ("facility", line.facility.map(|facility| facility.as_str())),
            ("severity", line.severity.map(|severity| severity.as_str())),
            ("timestamp", timestamp.as_deref()),
            ("hostname", line.hostname),
            ("appname", line.appname),
            ("procid", process.as_deref()),
            ("msgid", line.msgid),
            ("message", Some(line.msg)),
        ];
        let texts = texts.into_iter().filter_map(|(key, text)| Some(Field::text(key, text?)));
        let mut fields: Vec<_> = texts.collect();
        if let Protocol::RFC5424(version) = line.protocol {
            fields.push(Field::from_json("version", &version.to_string()));
        }
        if !line.structured_data.is_empty() {
            fields.push(Field::from_json("structured_data", &to_json(&line.structured_data)));
        }
        Ok(fields)
    }
}

fn nearest_year(month: u32, day: u32, near: NaiveDate) -> i32 {
    let dates = (-1..=1).filter_map(|step| NaiveDate::from_ymd_opt(near.year() + step, month, day));
    dates.min_by_key(|&date| (date - near).abs()).unwrap_or(near).year()
}

fn to_json(elements: &[StructuredElement<&str>]) -> String {
    let mut out = String::from("{");
    for element in elements {
        json::open_member(&mut out, &json::quote(element.id));
        out.push('{');
        for (name, value) in element.params() {
            json::open_member(&mut out, &json::quote(name));
            out.push_str(&json::quote(&value));
        }
        out.push('}');
    }
    out + "}"
}
