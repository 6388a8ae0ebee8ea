//! The `parse` template: turns the text of one field into fields, and can set the record's time.
//!
//! A text is read whole or not at all: a record that does not parse is never half changed.

mod delimited;
mod lines;
mod patterns;
mod structured;
mod time;

use logferry_record::{SettingError, Timestamp, reserved};

use self::time::TimeField;
use super::Template;
use super::settings::{Settings, refuse};
use crate::hits::Hits;
use crate::reason::Reason;
use crate::row::{Field, Row, Stage};

pub(super) const TEMPLATE: Template = Template {
    name: "parse",
    parameters: &[
        "format",
        "field",
        "keep_field",
        "on_error",
        "pattern",
        "definitions",
        "columns",
        "delimiter",
        "quote",
        "separator",
        "line_format",
        "time_field",
        "time_format",
        "time_zone",
        "year",
    ],
    build: Some(build),
    reads_files: false,
};

/// The reader of one format.
trait Format: Send + Sync {
    /// The fields in `text`, which comes from a record of that `time`.
    fn read(&self, text: &[u8], time: Timestamp) -> Result<Vec<Field<'_>>, Reason>;
}

type Built = Result<Box<dyn Format>, SettingError>;
/// How to make a format's reader, and which of [`FORMAT_PARAMETERS`] it takes.
type FormatEntry = (fn(&Settings<'_>) -> Built, &'static [&'static str]);

const FORMATS: [(&str, FormatEntry); 8] = [
    ("access", (lines::access, &["line_format"])),
    ("regex", (patterns::regex, &["pattern"])),
    ("grok", (patterns::grok, &["pattern", "definitions"])),
    ("json", (structured::json, &[])),
    ("delimited", (delimited::build, &["columns", "delimiter", "quote"])),
    ("key_value", (structured::key_value, &["delimiter", "separator"])),
    ("syslog", (lines::syslog, &[])),
    ("logfmt", (lines::logfmt, &[])),
];
const FORMAT_PARAMETERS: [&str; 7] =
    ["pattern", "definitions", "columns", "delimiter", "quote", "separator", "line_format"];

#[derive(Clone, Copy)]
enum OnError {
    Fail,
    /// Keeps the record, as one that `drop` and `hash` cannot be applied to.
    Keep,
    /// Keeps the record, whose text is then an ordinary field.
    Text,
    Drop,
}

struct Parse {
    format: Box<dyn Format>,
    field: String,
    keep_field: bool,
    on_error: OnError,
    time: Option<TimeField>,
}

fn build(settings: &Settings<'_>) -> Result<Box<dyn Stage>, SettingError> {
    let (build_format, taken) = settings.choice("format", &FORMATS)?.ok_or_else(|| {
        refuse("format", format!("give one of {}", FORMATS.map(|(name, _)| name).join(", ")))
    })?;
    if let Some(odd) = FORMAT_PARAMETERS.iter().find(|it| settings.has(it) && !taken.contains(it)) {
        return Err(refuse(odd, "this format does not use it"));
    }
    let on_error = [
        ("fail", OnError::Fail),
        ("keep", OnError::Keep),
        ("text", OnError::Text),
        ("drop", OnError::Drop),
    ];
    Ok(Box::new(Parse {
        format: build_format(settings)?,
        field: settings.text("field")?.unwrap_or("content").into(),
        keep_field: settings.flag("keep_field")?.unwrap_or(false),
        on_error: settings.choice("on_error", &on_error)?.unwrap_or(OnError::Fail),
        time: TimeField::new(settings)?,
    }))
}

impl Parse {
    /// Whether `field` goes once it is parsed.
    fn replaces(&self, field: &Field<'_>) -> bool {
        !self.keep_field && field.key == self.field
    }

    fn parse<'a>(&'a self, row: &Row<'a>) -> Result<Row<'a>, Reason> {
        let text = row.lookup(&self.field).ok_or("the field to parse is missing")?;
        let line = text.bytes.strip_suffix(b"\n").unwrap_or(&text.bytes);
        let mut new = self.format.read(line.strip_suffix(b"\r").unwrap_or(line), row.time)?;
        let others = row.fields.iter().filter(|field| !self.replaces(field));
        let mut fields: Vec<_> = others.cloned().collect();
        let is_kept_whole = fields.len() == row.fields.len();
        for field in fields.iter_mut().filter(|field| field.key == self.field) {
            field.is_unparsed = false;
        }
        if let Some(unmatched) = new.pop_if(|field| field.key == reserved::UNMATCHED) {
            // What an earlier step left unmatched must not be replaced.
            let earlier = fields.iter().filter(|field| field.key == reserved::UNMATCHED);
            let texts: Vec<&[u8]> = earlier.chain([&unmatched]).map(|it| &*it.bytes).collect();
            new.extend(
                (!is_kept_whole).then(|| Field::text(reserved::UNMATCHED, texts.join(&b' '))),
            );
        }
        let mut parsed = Row { time: row.time, origin: row.origin.clone(), fields };
        parsed.merge(new)?;
        if let Some(time) = &self.time {
            parsed.time = time.read(&parsed)?;
        }
        Ok(parsed)
    }
}

impl Stage for Parse {
    fn apply<'a>(
        &'a self,
        mut row: Row<'a>,
        output: &mut Vec<Row<'a>>,
        _: &mut Hits,
    ) -> Result<(), Reason> {
        match (self.parse(&row), self.on_error) {
            (Ok(parsed), _) => output.push(parsed),
            (Err(reason), OnError::Fail) => return Err(reason),
            (Err(_), OnError::Keep) => {
                // Text that would have stayed anyway gives away no more than usual.
                for field in &mut row.fields {
                    field.is_unparsed |= self.replaces(field);
                }
                output.push(row);
            }
            (Err(_), OnError::Text) => output.push(row),
            (Err(_), OnError::Drop) => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
