//! The `rest` column: for each row, a JSON object of what the other columns do not hold.
//!
//! Members come in an order that the row alone decides: metadata, fields by key, then the
//! originals of converted values in column order.

use std::ops::Range;

use logferry_record::{Kind, Value, reserved};

use super::slice::BatchSlice;
use crate::metadata::{Metadata, distinct_tags, unreserved_name};
use crate::summary::Encoded;
use crate::text::{close_json_object, write_json_key, write_json_value};

/// The members of every row's object, in the order they were found.
#[derive(Default)]
pub(super) struct RestBuilder {
    text: Vec<u8>,
    members: Vec<(u32, Range<usize>)>,
}

impl RestBuilder {
    /// Starts with the metadata and the fields that have no column.
    pub fn of(slice: &BatchSlice<'_>, totals: &mut Encoded) -> Self {
        let mut rest = Self::default();
        for group in &slice.groups {
            let origin = group.origin;
            let mut add = |name: &str, text: &str| {
                if !slice.schema.has(name) {
                    rest.add(slice.rows_of(group), name, Value::text(text));
                }
            };
            [(reserved::TOPIC, &origin.topic), (reserved::SOURCE, &origin.source)]
                .into_iter()
                .filter(|(_, text)| !text.is_empty())
                .for_each(|(name, text)| add(name, text));
            distinct_tags(origin).iter().for_each(|(name, text)| add(name, text));
        }
        let mut fields: Vec<_> =
            slice.fields.iter().filter(|(key, _)| !slice.schema.holds_field(key)).collect();
        fields.sort_unstable_by_key(|(key, _)| **key);
        for (key, column) in fields {
            let is_reserved = Metadata::named(key).is_some();
            for (row, value) in slice.values(column) {
                totals.invalid_utf8 += u64::from(value.kind == Kind::Bytes);
                let record = slice.rows.start + row as usize;
                let spare = is_reserved.then(|| unreserved_name(slice.batch, record, key));
                rest.add(row..row + 1, spare.as_deref().unwrap_or(key), value);
            }
        }
        rest
    }

    /// Adds one member to each of `rows`.
    pub fn add(&mut self, rows: Range<u32>, key: &str, value: Value<'_>) {
        let start = self.text.len();
        write_json_key(key, &mut self.text);
        write_json_value(value, &mut self.text);
        self.members.extend(rows.map(|row| (row, start..self.text.len())));
    }

    /// Visits each row that has members, in order, with its object.
    pub fn for_each_object(mut self, mut visit: impl FnMut(u32, &[u8])) {
        self.members.sort_by_key(|(row, _)| *row);
        let mut object = Vec::new();
        for members in self.members.chunk_by(|one, other| one.0 == other.0) {
            object.clear();
            for (_, index) in members {
                object.extend_from_slice(&self.text[index.clone()]);
            }
            close_json_object(0, &mut object);
            visit(members[0].0, &object);
        }
    }
}
