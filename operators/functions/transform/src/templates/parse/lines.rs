//! Access logs, logfmt and syslog, read by the parsers of the input formats.

use logferry_parse::{LineFormat, access_fields, logfmt_fields, syslog_fields};
use logferry_record::{Kind, SettingError, Timestamp, Value};

use super::time::Calendar;
use super::{Built, Format};
use crate::reason::Reason;
use crate::row::Field;
use crate::templates::settings::Settings;

struct Access(Option<LineFormat>);

pub(super) fn access(settings: &Settings<'_>) -> Built {
    let format = settings.text("line_format")?.map(str::parse).transpose();
    let format = format.map_err(|it: SettingError| {
        settings.refuse_quoting("line_format", "it cannot be used", it.message)
    })?;
    Ok(Box::new(Access(format)))
}

impl Format for Access {
    fn read(&self, text: &[u8], _time: Timestamp) -> Result<Vec<Field<'_>>, Reason> {
        let fields = access_fields(self.0.as_ref(), text, owned);
        fields.ok_or("the text is not an access log line".into())
    }
}

struct Logfmt;

pub(super) fn logfmt(_settings: &Settings<'_>) -> Built {
    Ok(Box::new(Logfmt))
}

impl Format for Logfmt {
    fn read(&self, text: &[u8], _time: Timestamp) -> Result<Vec<Field<'_>>, Reason> {
        Ok(logfmt_fields(text, owned)?)
    }
}

struct Syslog(Calendar);

pub(super) fn syslog(settings: &Settings<'_>) -> Built {
    Ok(Box::new(Syslog(Calendar::new(settings)?)))
}

impl Format for Syslog {
    fn read(&self, text: &[u8], time: Timestamp) -> Result<Vec<Field<'_>>, Reason> {
        Ok(syslog_fields(text, Some(self.0.zone), self.0.year(time), owned)?)
    }
}

fn owned(key: &str, value: Value<'_>) -> Field<'static> {
    let field = Field::text(key.to_owned(), value.bytes);
    if value.kind == Kind::Json { Field { kind: Kind::Json, ..field } } else { field }
}
