//! What a file keeps of a record, and so what can be looked for in it or carried over from it.

use logferry_record::reserved;

use crate::convert::{self, Fit};
use crate::metadata::Metadata;
use crate::schema::splits;
use crate::settings::{ColumnSpec, ColumnType, Encoding, Format};
use crate::text::{write_integer, write_real};

/// Stand for every field and every tag that has no column. No name holds a control character.
const OTHER_FIELDS: &str = "\0";
const OTHER_TAGS: &str = "__tag__:\0";

impl Encoding {
    /// Whether files keep the field or metadata `name` of a record that has it.
    pub fn holds(&self, name: &str) -> bool {
        let (is_whole, json) = (self.columns.is_empty(), &self.json);
        let adds_metadata = self.format == Format::Json && json.metadata;
        let has_rest = !is_whole && self.rest.is_some();
        let is_kept = match Metadata::named(name) {
            Some(Metadata::Time) => adds_metadata,
            Some(Metadata::Nanos) => is_whole && json.nanos,
            Some(Metadata::Topic | Metadata::Source) => adds_metadata || has_rest,
            Some(Metadata::Tag(_)) => has_rest || (is_whole && json.tags),
            None => {
                let is_string =
                    |key| self.column(key).is_some_and(|it| it.kind == ColumnType::String);
                is_whole || has_rest || splits(name).any(|(key, _)| is_string(key))
            }
        };
        is_kept || self.column(name).is_some()
    }

    /// Whether a record's text `value` of the field `name` can be found again in a file, or else
    /// the type of the column that stores it in another spelling or not at all.
    pub fn keeps_spelling(&self, name: &str, value: &str) -> Result<(), ColumnType> {
        let Some(&ColumnSpec { kind, .. }) = self.column(name) else { return Ok(()) };
        let is_kept = match (stored_text(value.as_bytes(), kind, self.format), kind) {
            (_, ColumnType::String) => true,
            _ if name == reserved::TIME => true,
            (Some(text), _) => text == value.as_bytes(),
            (None, ColumnType::Timestamp) => false,
            (None, _) => self.rest.is_some(),
        };
        if is_kept { Ok(()) } else { Err(kind) }
    }

    /// The type of the column `name`, if there is one.
    pub fn type_of(&self, name: &str) -> Option<ColumnType> {
        self.column(name).map(|column| column.kind)
    }

    /// Why the rows of `older` files cannot be written with these settings, if they would lose a
    /// value or be given one that they never had.
    pub fn check_conversion_from(&self, older: &Encoding) -> Result<(), String> {
        let general = [reserved::TIME, reserved::TOPIC, reserved::SOURCE, OTHER_FIELDS, OTHER_TAGS];
        let columns = older.columns.iter().map(|column| column.name.as_str());
        let mut names = columns.chain(general).chain([reserved::TIME_NS_PART]);
        if let Some(name) = names.find(|name| older.holds(name) && !self.holds(name)) {
            return Err(match name {
                OTHER_FIELDS => "the fields that have no column would be lost; set `rest`".into(),
                OTHER_TAGS => "their tags would be lost; set `rest`, or json.tags".into(),
                _ => format!("`{name}` would be lost; give it a column, or set `rest`"),
            });
        }
        if self.columns.is_empty() && self.json.metadata && !older.holds(reserved::TIME) {
            return Err("they do not hold the time that json.metadata adds".into());
        }
        Ok(())
    }

    /// A column other than the rest column.
    fn column(&self, name: &str) -> Option<&ColumnSpec> {
        self.columns.iter().find(|it| it.name == name && self.rest.as_deref() != Some(name))
    }
}

/// How a column of type `kind` spells `text`, if it fits without a change.
pub(super) fn stored_text(text: &[u8], kind: ColumnType, format: Format) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    match kind {
        ColumnType::String => out.extend_from_slice(text),
        ColumnType::Float | ColumnType::Double => {
            let Fit::Exact(real) = convert::real(text, kind) else { return None };
            write_real(real, kind, &mut out);
        }
        _ => {
            let Fit::Exact(integer) = convert::to_integer(text, kind, format) else { return None };
            write_integer(integer, kind, &mut out);
        }
    }
    Some(out)
}
