//! Reads a record's time from one of its fields.

use logferry_parse::TimeFormat;
use logferry_record::{SettingError, Timestamp, Zone, parse_time_in};
use logferry_runtime::{Clock, SystemClock};

use crate::reason::Reason;
use crate::row::Row;
use crate::templates::settings::{Settings, refuse};

pub(super) struct TimeField {
    field: String,
    format: Option<TimeFormat>,
    zone: Zone,
}

impl TimeField {
    pub fn new(settings: &Settings<'_>) -> Result<Option<Self>, SettingError> {
        let zone = super::zone(settings)?;
        let format = settings.text("time_format")?.map(str::parse).transpose();
        let format = format.map_err(|it: SettingError| {
            settings.refuse_quoting("time_format", "it cannot be used", it.message)
        })?;
        match settings.text("time_field")? {
            Some(field) => Ok(Some(Self { field: field.into(), format, zone })),
            None if format.is_some() => Err(refuse("time_format", "it needs a time_field")),
            None => Ok(None),
        }
    }

    pub fn read(&self, row: &Row<'_>) -> Result<Timestamp, Reason> {
        let field = row.lookup(&self.field).ok_or("the time field is missing")?;
        let time = match &self.format {
            Some(format) => format.parse(&field.bytes, Some(self.zone), || SystemClock.now()),
            None => parse_time_in(&field.bytes, Some(self.zone)),
        };
        time.ok_or("the time field holds no time; see time_format".into())
    }
}
