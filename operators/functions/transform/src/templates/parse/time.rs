//! Reads a record's time from one of its fields.

use logferry_parse::{TimeFormat, Year, parse_event_time};
use logferry_record::{SettingError, Timestamp, Zone};

use crate::reason::Reason;
use crate::row::Row;
use crate::templates::settings::{Settings, refuse};

/// What completes a time that names no zone or no year.
pub(super) struct Calendar {
    pub zone: Zone,
    year: Option<i32>,
}

impl Calendar {
    pub fn new(settings: &Settings<'_>) -> Result<Self, SettingError> {
        let zone = settings.text("time_zone")?.unwrap_or("UTC").parse();
        let zone = zone.map_err(|it: SettingError| {
            settings.refuse_quoting("time_zone", "it is unknown", it.message)
        })?;
        let year = settings.number_up_to("year", 9999)?.map(|year| Year::check(year.into()));
        Ok(Self { zone, year: year.transpose().map_err(|it| refuse("year", it.message))? })
    }

    /// The record's time stands in for the clock, so that a replay reads the same whenever it runs.
    pub fn year(&self, record_time: Timestamp) -> Year {
        self.year.map_or(Year::as_of(record_time), Year::Given)
    }
}

pub(super) struct TimeField {
    field: String,
    format: Option<TimeFormat>,
    calendar: Calendar,
}

impl TimeField {
    pub fn new(settings: &Settings<'_>) -> Result<Option<Self>, SettingError> {
        let calendar = Calendar::new(settings)?;
        let format = settings.text("time_format")?.map(str::parse).transpose();
        let format = format.map_err(|it: SettingError| {
            settings.refuse_quoting("time_format", "it cannot be used", it.message)
        })?;
        match settings.text("time_field")? {
            Some(field) => Ok(Some(Self { field: field.into(), format, calendar })),
            None if format.is_some() => Err(refuse("time_format", "it needs a time_field")),
            None => Ok(None),
        }
    }

    pub fn read(&self, row: &Row<'_>) -> Result<Timestamp, Reason> {
        let field = row.lookup(&self.field).ok_or("the time field is missing")?;
        let zone = Some(self.calendar.zone);
        let time = match &self.format {
            Some(format) => format.parse(&field.bytes, zone, || self.calendar.year(row.time)),
            None => parse_event_time(&field.bytes, zone),
        };
        time.ok_or("the time field holds no time; see time_format".into())
    }
}
