//! Turns stored rows back into records, so that a query or a function sees what it would have seen
//! in the logstore.
//!
//! Metadata columns become the record's time, topic, source and tags. The members of the rest column
//! become fields again, and an original that is kept there takes the place of its converted value.
//! Encoding such a record with the same settings gives the same row.

use std::borrow::Cow;

use logferry_record::{
    BatchBuilder, Kind, Origin, StoredBatch, Timestamp, Value, parse_time, reserved,
};

use super::cells::{cells_of, members_of};
use super::holding::stored_text;
use super::{Form, Rows};
use crate::metadata::Metadata;
use crate::nested;
use crate::schema::{Schema, splits};
use crate::settings::{ColumnSpec, ColumnType, Encoding, Format};
use crate::text::{close_json_object, write_json_key, write_json_value};

/// What is known of a file's rows beside the file.
#[derive(Clone, Debug, Default)]
pub struct RowContext {
    /// The time of rows that do not hold theirs.
    pub time: Timestamp,
    /// Fields or metadata that every row has, and that the file does not hold.
    pub constants: Vec<(String, Vec<u8>)>,
}

/// The metadata that a record always has, and that a row may lack.
const OPTIONAL: [&str; 4] =
    [reserved::TIME, reserved::TIME_NS_PART, reserved::TOPIC, reserved::SOURCE];

/// Which of its record's time, topic and source a row lacks. The record has a default in their place.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lacking([bool; OPTIONAL.len()]);

impl Lacking {
    /// Whether the row lacks the metadata `name`.
    pub fn includes(self, name: &str) -> bool {
        OPTIONAL.iter().zip(self.0).any(|(optional, is_lacking)| is_lacking && *optional == name)
    }

    /// What both rows lack.
    pub fn shared_with(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] && other.0[index]))
    }
}

/// Reads the rows of one encoding.
pub struct RowDecoder {
    encoding: Encoding,
    /// `None` for JSON that holds whole records.
    schema: Option<Schema>,
    /// What a row lacks unless it has a value for it. Other metadata is left out when it is empty.
    lacking: Lacking,
    /// The columns that may reach into an object.
    dotted: Vec<ColumnSpec>,
}

struct Field<'a> {
    key: Cow<'a, [u8]>,
    kind: Kind,
    bytes: Cow<'a, [u8]>,
}

impl<'a> Field<'a> {
    fn of_member((key, json): (Cow<'a, [u8]>, &'a [u8])) -> Self {
        let bytes = nested::unquoted(json);
        let kind =
            if json.starts_with(b"\"") { Value::text_or_bytes(&bytes).kind } else { Kind::Json };
        Self { key, kind, bytes }
    }

    fn value(&self) -> Value<'_> {
        Value { kind: self.kind, bytes: &self.bytes }
    }

    fn name(&self) -> &str {
        str::from_utf8(&self.key).unwrap_or_default()
    }
}

impl RowDecoder {
    /// A decoder for files of `encoding`.
    pub fn new(encoding: &Encoding) -> Self {
        let schema = (!encoding.columns.is_empty()).then(|| Schema::new(encoding));
        let is_needed =
            |name| !encoding.holds(name) || schema.as_ref().is_some_and(|it| it.has(name));
        let is_dotted = |column: &&ColumnSpec| {
            column.name.contains('.')
                && schema.as_ref().is_some_and(|it| it.holds_field(&column.name))
        };
        let dotted = encoding.columns.iter().filter(is_dotted).cloned().collect();
        Self {
            lacking: Lacking(OPTIONAL.map(is_needed)),
            dotted,
            encoding: encoding.clone(),
            schema,
        }
    }

    /// A record for each row, with its metadata and the fields whose key is `wanted`.
    pub fn records(
        &self,
        rows: &Rows,
        context: &RowContext,
        wanted: &dyn Fn(&str) -> bool,
    ) -> Result<(StoredBatch, Vec<Lacking>), String> {
        let columns = self.schema.iter().flat_map(|schema| {
            schema.columns.iter().enumerate().map(|(index, column)| {
                let name = &column.name;
                schema.rest == Some(index) || Metadata::named(name).is_some() || wanted(name)
            })
        });
        let (columns, mut builder) = (Vec::from_iter(columns), BatchBuilder::default());
        let mut lacking = Vec::with_capacity(rows.count());
        for row in 0..rows.count() {
            let mut fields = match (&self.schema, &rows.0) {
                (Some(schema), _) => self.fields_of_columns(schema, &columns, rows, row)?,
                (None, Form::Lines(lines)) => {
                    members_of(lines.get(row))?.into_iter().map(Field::of_member).collect()
                }
                (None, Form::Table(_)) => unreachable!("a table has columns"),
            };
            let mut metadata = RowMetadata { lacking: self.lacking, ..Default::default() };
            let is_metadata =
                |name: &str| Metadata::named(name).is_some() && self.encoding.holds(name);
            fields.retain(|field| !(is_metadata(field.name()) && metadata.take(field)));
            for (name, bytes) in &context.constants {
                let Value { kind, bytes } = Value::text_or_bytes(bytes);
                let field = Field { key: name.as_bytes().into(), kind, bytes: bytes.into() };
                fields.extend((!metadata.take(&field)).then_some(field));
            }
            let fields = fields.iter().filter(|field| wanted(field.name()));
            let fields = fields.map(|field| (&field.key, field.value()));
            builder.push(Some(metadata.time(context.time)), &metadata.origin, fields);
            lacking.push(metadata.lacking);
        }
        Ok((builder.finish().ok_or("there are no rows")?, lacking))
    }

    /// A row as a JSON object of its columns, for people to read.
    pub fn describe(&self, rows: &Rows, row: usize) -> Result<String, String> {
        let mut out = Vec::new();
        match (&self.schema, &rows.0) {
            (_, Form::Lines(lines)) if self.encoding.format == Format::Json => {
                out.extend_from_slice(lines.get(row));
            }
            (None, _) => unreachable!("only JSON can lack columns"),
            (Some(schema), _) => {
                let all = vec![true; schema.columns.len()];
                for (index, text) in cells_of((schema, &self.encoding.csv), &all, rows, row)? {
                    let column = &schema.columns[index];
                    write_json_key(&column.name, &mut out);
                    write_json_value(
                        Value { kind: kind_of(column.kind, &text), bytes: &text },
                        &mut out,
                    );
                }
                close_json_object(0, &mut out);
            }
        }
        Ok(String::from_utf8_lossy(&out).into_owned())
    }

    fn fields_of_columns<'a>(
        &self,
        schema: &'a Schema,
        wanted: &[bool],
        rows: &'a Rows,
        row: usize,
    ) -> Result<Vec<Field<'a>>, String> {
        let (mut fields, mut rest) = (Vec::new(), None);
        for (index, bytes) in cells_of((schema, &self.encoding.csv), wanted, rows, row)? {
            let column = &schema.columns[index];
            if schema.rest == Some(index) {
                rest = Some(bytes);
            } else {
                let (key, kind) = (column.name.as_bytes().into(), kind_of(column.kind, &bytes));
                fields.push(Field { key, kind, bytes });
            }
        }
        let in_columns = fields.len();
        for member in rest.as_deref().map(members_of).transpose()?.into_iter().flatten() {
            let Field { key, kind, bytes } = Field::of_member(member);
            let field =
                Field { key: key.into_owned().into(), kind, bytes: bytes.into_owned().into() };
            let candidates = if schema.has(field.name()) { in_columns } else { 0 };
            match fields[..candidates].iter_mut().find(|other| other.key == field.key) {
                Some(converted) => *converted = field,
                None => fields.push(field),
            }
        }
        for column in &self.dotted {
            reconcile_dotted(schema, column, &mut fields);
        }
        Ok(fields)
    }
}

/// A dotted column takes a field of its name or, failing that, a value inside an object. This leaves
/// that field in `fields` only where the object alone would give the column something else, so that
/// a function which edits the object is not overruled by a copy.
fn reconcile_dotted(schema: &Schema, column: &ColumnSpec, fields: &mut Vec<Field<'_>>) {
    let inside = splits(&column.name).find_map(|(key, path)| {
        let parent = fields.iter().rfind(|it| it.name() == key && it.kind == Kind::Json)?;
        nested::find(&nested::members(&parent.bytes), path)
    });
    let Some(inside) = inside.filter(|json| *json != b"null").map(nested::unquoted) else { return };
    let stored = stored_text(&inside, column.kind, schema.format);
    match fields.iter().position(|field| field.name() == column.name) {
        Some(index) => {
            let own = &fields[index].bytes;
            if inside == *own || stored.is_some_and(|stored| stored == **own) {
                fields.remove(index);
            }
        }
        None if stored.is_some() || schema.rest.is_some() => {
            let key = column.name.clone().into_bytes().into();
            fields.push(Field { key, kind: Kind::Json, bytes: Cow::Borrowed(b"null") });
        }
        None => {}
    }
}

/// A string column does not say whether it was given JSON or text that reads as JSON. Objects and
/// arrays are taken to be the former, which is far more common.
fn kind_of(column: ColumnType, text: &[u8]) -> Kind {
    let is_json = match column {
        ColumnType::Timestamp => false,
        ColumnType::String => {
            matches!(text, [b'{', .., b'}'] | [b'[', .., b']'])
                && !text.iter().any(|byte| matches!(byte, b'\n' | b'\r'))
                && nested::is_json(text)
        }
        _ => true,
    };
    if is_json { Kind::Json } else { Value::text_or_bytes(text).kind }
}

#[derive(Default)]
struct RowMetadata {
    time: Option<Timestamp>,
    nanos: Option<u32>,
    origin: Origin,
    lacking: Lacking,
}

impl RowMetadata {
    /// Takes in `field` if it is metadata.
    fn take(&mut self, field: &Field<'_>) -> bool {
        let Some(metadata) = Metadata::named(field.name()) else { return false };
        if let Some(index) = OPTIONAL.iter().position(|name| *name == field.name()) {
            self.lacking.0[index] = false;
        }
        let text = String::from_utf8_lossy(&field.bytes);
        // A column of type double gives whole numbers a fraction.
        let number = text.strip_suffix(".0").unwrap_or(&text);
        match metadata {
            Metadata::Time => {
                self.time = match number.parse() {
                    Ok(seconds) => Timestamp::from_parts(seconds, 0),
                    Err(_) => parse_time(&field.bytes),
                };
            }
            Metadata::Nanos => self.nanos = number.parse().ok(),
            Metadata::Topic => self.origin.topic = text.into_owned(),
            Metadata::Source => self.origin.source = text.into_owned(),
            Metadata::Tag(name) => self.origin.tags.push((name.to_owned(), text.into_owned())),
        }
        true
    }

    fn time(&self, default: Timestamp) -> Timestamp {
        let time = self.time.unwrap_or(default);
        self.nanos.and_then(|nanos| Timestamp::from_parts(time.seconds(), nanos)).unwrap_or(time)
    }
}
