//! What a field's name stands for: a record's metadata, a key, or a path into a key's JSON.
//!
//! Where a record repeats a key or a tag, the last value counts, as in its JSON.

use std::borrow::Cow;
use std::fmt;

use logferry_record::{Batch, Column, Kind, Origin, Value, reserved};

use crate::json::{any_at, path_below};

/// A value that has left its batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnedValue {
    /// How to read `bytes`.
    pub kind: Kind,
    /// The content.
    pub bytes: Vec<u8>,
}

impl OwnedValue {
    /// The content, with anything that is not UTF-8 replaced.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }
}

impl From<Value<'_>> for OwnedValue {
    fn from(value: Value<'_>) -> Self {
        Self { kind: value.kind, bytes: value.bytes.to_vec() }
    }
}

pub(crate) fn is_null(value: Value<'_>) -> bool {
    value == Value::json(b"null")
}

/// A field that a query tests, or that a count groups by.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    name: String,
    pub(crate) kind: FieldKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FieldKind {
    Time,
    Topic,
    Source,
    Tag,
    Content,
}

impl Field {
    /// The field called `name`, such as `status`, `user.id`, `__topic__` or `__tag__:pod`.
    pub fn new(name: &str) -> Self {
        let kind = match name {
            reserved::TIME => FieldKind::Time,
            reserved::TOPIC => FieldKind::Topic,
            reserved::SOURCE => FieldKind::Source,
            _ if name.starts_with(reserved::TAG_PREFIX) => FieldKind::Tag,
            _ => FieldKind::Content,
        };
        Self { name: name.to_owned(), kind }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it is a time, a topic, a source or a tag.
    pub fn is_metadata(&self) -> bool {
        self.kind != FieldKind::Content
    }

    /// Whether its values may be under `key`.
    pub fn needs(&self, key: &str) -> bool {
        !self.is_metadata() && path_below(&self.name, key).is_some()
    }

    /// Its value, if it is part of an origin and `origin` has it.
    pub(crate) fn in_origin<'a>(&self, origin: &'a Origin) -> Option<&'a str> {
        match self.kind {
            FieldKind::Topic => Some(&origin.topic),
            FieldKind::Source => Some(&origin.source),
            FieldKind::Tag => origin.tag(&self.name[reserved::TAG_PREFIX.len()..]),
            FieldKind::Time | FieldKind::Content => None,
        }
    }

    /// The columns that may hold it, each with the path to follow in its values.
    pub(crate) fn columns<'a>(
        &'a self,
        batch: &'a Batch,
    ) -> impl Iterator<Item = (&'a Column, Option<&'a str>)> {
        let columns = if self.is_metadata() { &[] } else { batch.columns() };
        columns.iter().filter_map(|column| Some((column, path_below(&self.name, column.key())?)))
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// The value that the record at `row` has in `column`.
#[inline]
pub(crate) fn value_at(column: &Column, row: usize) -> Option<Value<'_>> {
    let Some(rows) = column.rows() else { return Some(column.value(row)) };
    let index = rows.partition_point(|&other| other as usize <= row).checked_sub(1)?;
    (rows[index] as usize == row).then(|| column.value(index))
}

/// Reads one field of any record of a batch.
pub(crate) struct FieldReader<'a> {
    field: &'a Field,
    batch: &'a Batch,
    /// The longest key first, so that the choice does not depend on the batch.
    columns: Vec<(&'a Column, Option<&'a str>)>,
    buffer: Vec<u8>,
}

impl<'a> FieldReader<'a> {
    pub fn new(field: &'a Field, batch: &'a Batch) -> Self {
        let mut columns = Vec::from_iter(field.columns(batch));
        columns.sort_by_key(|(_, path)| path.map(str::len));
        Self { field, batch, columns, buffer: Vec::new() }
    }

    /// Of the values at a path through an array, it gives the first. A null counts as missing.
    #[inline]
    pub fn get<'b>(&'b mut self, row: usize, origin: &'b Origin) -> Option<Value<'b>> {
        match self.field.kind {
            FieldKind::Content => {}
            FieldKind::Time => {
                self.buffer = self.batch.times()[row].seconds().to_string().into_bytes();
                return Some(Value::json(&self.buffer));
            }
            _ => return self.field.in_origin(origin).map(Value::text),
        }
        for &(column, path) in &self.columns {
            let Some(value) = value_at(column, row).filter(|&it| !is_null(it)) else { continue };
            let Some(path) = path else { return Some(value) };
            let mut kind = Kind::Text;
            let mut take = |found: Value<'_>| {
                found.bytes.clone_into(&mut self.buffer);
                kind = found.kind;
                !is_null(found)
            };
            if any_at(value, path, &mut take) {
                return Some(Value { kind, bytes: &self.buffer });
            }
        }
        None
    }
}
