//! Divides a batch into the slices of rows that each become one table.

use std::ops::Range;

use foldhash::HashMap;
use logferry_record::{Batch, Column, Group, Value};

use crate::schema::Schema;

/// A batch holds an origin once and a table holds it on every row, so a large origin could make
/// a table of any size. One that would pass this is made in slices.
const ORIGIN_BYTES_MAX: usize = 4 << 20;

/// The batch's groups, in lists that are not empty and keep to [`ORIGIN_BYTES_MAX`].
pub(super) fn slices(batch: &Batch) -> Vec<Vec<Group<'_>>> {
    let (mut slices, mut slice, mut room) = (Vec::new(), Vec::new(), ORIGIN_BYTES_MAX);
    for Group { origin, mut rows } in batch.groups() {
        let tags: usize = origin.tags.iter().map(|(key, value)| key.len() + value.len()).sum();
        let row_bytes = 1 + origin.topic.len() + origin.source.len() + tags;
        while !rows.is_empty() {
            let count = rows.len().min(room.div_ceil(row_bytes));
            slice.push(Group { origin, rows: rows.start..rows.start + count });
            rows.start += count;
            room = room.saturating_sub(count * row_bytes);
            if room == 0 {
                slices.push(std::mem::take(&mut slice));
                room = ORIGIN_BYTES_MAX;
            }
        }
    }
    slices.extend((!slice.is_empty()).then_some(slice));
    slices
}

/// The rows of a batch that make one table, whose own rows count from the first of them.
pub(super) struct BatchSlice<'a> {
    pub schema: &'a Schema,
    pub batch: &'a Batch,
    pub fields: &'a HashMap<&'a str, &'a Column>,
    pub groups: Vec<Group<'a>>,
    pub rows: Range<usize>,
}

impl<'a> BatchSlice<'a> {
    /// Each row that has the field `column`, with the last value that it gives it.
    pub fn values(&self, column: &'a Column) -> impl Iterator<Item = (u32, Value<'a>)> + use<'a> {
        let (rows, first) = (column.rows(), self.rows.start as u32);
        let index_of = |row: usize| {
            rows.map_or(row, |rows| rows.partition_point(|&other| (other as usize) < row))
        };
        (index_of(self.rows.start)..index_of(self.rows.end)).filter_map(move |index| {
            let row = match rows {
                None => index as u32,
                Some(rows) if rows.get(index + 1) == Some(&rows[index]) => return None,
                Some(rows) => rows[index],
            };
            Some((row - first, column.value(index)))
        })
    }

    /// A group's rows in the table.
    pub fn rows_of(&self, group: &Group<'_>) -> Range<u32> {
        (group.rows.start - self.rows.start) as u32..(group.rows.end - self.rows.start) as u32
    }
}
