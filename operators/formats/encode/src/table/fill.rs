//! Fills a schema's columns from a batch, one column at a time.

use std::ops::Range;

use foldhash::HashMap;
use logferry_record::{Batch, Column, Group, Kind, Timestamp, Value};

use super::filler::Filler;
use super::rest::Leftovers;
use super::{Cells, Strings, Table, Values};
use crate::nested::{self, Members};
use crate::schema::{Metadata, Schema, splits};
use crate::{ColumnSpec, ColumnType, EncodeError, Encoded};

/// A batch holds an origin once and a table holds it on every row, so a large origin could make
/// a table of any size. One that would pass this is made in parts.
const ORIGIN_BYTES_MAX: usize = 4 << 20;

/// Converts `batch`, counts it in `totals`, and hands over its rows as one table or several.
pub(crate) fn for_each_table(
    schema: &Schema,
    batch: &Batch,
    totals: &mut Encoded,
    mut visit: impl FnMut(Table) -> Result<(), EncodeError>,
) -> Result<(), EncodeError> {
    let wanted = batch.columns().iter().filter(|column| schema.wants(column.key()));
    let fields: HashMap<&str, &Column> = wanted.map(|column| (column.key(), column)).collect();
    for rows in fields.values().filter_map(|column| column.rows()) {
        totals.repeated_keys += rows.windows(2).filter(|pair| pair[0] == pair[1]).count() as u64;
    }
    for groups in parts(batch) {
        let rows = groups[0].rows.start..groups[groups.len() - 1].rows.end;
        let row_count = rows.len();
        let part = Part { schema, batch, fields: &fields, groups, rows };
        let columns = part.fill(totals)?;
        totals.rows += row_count as u64;
        visit(Table { row_count, columns })?;
    }
    Ok(())
}

/// The batch's groups, in lists that are not empty and keep to [`ORIGIN_BYTES_MAX`].
fn parts(batch: &Batch) -> Vec<Vec<Group<'_>>> {
    let (mut parts, mut part, mut room) = (Vec::new(), Vec::new(), ORIGIN_BYTES_MAX);
    for Group { origin, mut rows } in batch.groups() {
        let tags: usize = origin.tags.iter().map(|(key, value)| key.len() + value.len()).sum();
        let row_bytes = 1 + origin.topic.len() + origin.source.len() + tags;
        while !rows.is_empty() {
            let count = rows.len().min(room.div_ceil(row_bytes));
            part.push(Group { origin, rows: rows.start..rows.start + count });
            rows.start += count;
            room = room.saturating_sub(count * row_bytes);
            if room == 0 {
                parts.push(std::mem::take(&mut part));
                room = ORIGIN_BYTES_MAX;
            }
        }
    }
    parts.extend((!part.is_empty()).then_some(part));
    parts
}

/// The rows of a batch that make one table, whose own rows count from the first of them.
pub(super) struct Part<'a> {
    pub schema: &'a Schema,
    pub batch: &'a Batch,
    pub fields: &'a HashMap<&'a str, &'a Column>,
    pub groups: Vec<Group<'a>>,
    pub rows: Range<usize>,
}

/// The objects under each key that a dotted name has looked into, with their rows.
type Objects<'a> = HashMap<&'a str, Vec<(u32, Members<'a>)>>;

impl<'a> Part<'a> {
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

    fn fill(&self, totals: &mut Encoded) -> Result<Vec<Cells>, EncodeError> {
        let mut leftovers = self.schema.rest.map(|_| Leftovers::of(self, totals));
        let mut objects = Objects::default();
        let mut columns = Vec::with_capacity(self.schema.columns.len());
        for (place, spec) in self.schema.columns.iter().enumerate() {
            if self.schema.rest == Some(place) {
                continue;
            }
            let mut filler = Filler::new(spec, self.schema.format, leftovers.as_mut());
            if let Some(metadata) = Metadata::named(&spec.name) {
                self.fill_metadata(metadata, &mut filler);
            } else if splits(&spec.name).any(|(key, _)| self.fields.contains_key(key)) {
                self.fill_nested(&mut objects, &mut filler);
            } else if let Some(column) = self.fields.get(spec.name.as_str()) {
                if let Some(cells) = self.borrow_strings(column, spec) {
                    columns.push(cells);
                    continue;
                }
                filler.reserve(column.value_count().min(self.rows.len()));
                self.values(column).for_each(|(row, value)| filler.push(row, value));
            }
            columns.push(filler.finish(self, totals)?);
        }
        if let Some((place, leftovers)) = self.schema.rest.zip(leftovers) {
            let mut filler = Filler::new(&self.schema.columns[place], self.schema.format, None);
            leftovers.for_each_object(|row, object| filler.push(row, Value::json(object)));
            columns.insert(place, filler.finish(self, totals)?);
        }
        Ok(columns)
    }

    /// A string column that shares the batch's buffer, if every row has text there.
    fn borrow_strings(&self, column: &Column, spec: &ColumnSpec) -> Option<Cells> {
        let is_plain = column.rows().is_none() && column.uniform_kind() == Some(Kind::Text);
        (is_plain && spec.kind == ColumnType::String).then(|| {
            let offsets = &column.offsets()[self.rows.start..=self.rows.end];
            let data = column.data().slice(offsets[0] as usize..offsets[self.rows.len()] as usize);
            let offsets = offsets.iter().map(|offset| offset - offsets[0]).collect();
            Cells {
                kind: spec.kind,
                rows: None,
                values: Values::Strings(Strings { offsets, data }),
            }
        })
    }

    fn fill_metadata(&self, metadata: Metadata<'_>, filler: &mut Filler<'_>) {
        let times = (0..).zip(&self.batch.times()[self.rows.clone()]);
        let number: fn(Timestamp) -> i64 = match metadata {
            Metadata::Time if filler.spec.kind == ColumnType::Timestamp => {
                return times.for_each(|(row, time)| filler.push_time(row, *time));
            }
            Metadata::Time => Timestamp::seconds,
            Metadata::Nanos => |time| time.subsec_nanos().into(),
            Metadata::Topic | Metadata::Source | Metadata::Tag(_) => {
                for group in &self.groups {
                    let text = match metadata {
                        Metadata::Tag(name) => group.origin.tag(name),
                        Metadata::Topic => Some(group.origin.topic.as_str()),
                        _ => Some(group.origin.source.as_str()),
                    };
                    let Some(value) = text.map(Value::text) else { continue };
                    self.rows_of(group).for_each(|row| filler.push(row, value));
                }
                return;
            }
        };
        for (row, time) in times {
            filler.push(row, Value::text(itoa::Buffer::new().format(number(*time))));
        }
    }

    /// Fills a column with a dotted name, from a field of that name or else from an object.
    fn fill_nested(&self, objects: &mut Objects<'a>, filler: &mut Filler<'_>) {
        enum Found<'a> {
            Field(Value<'a>),
            Inside(&'a [u8]),
        }

        let name = filler.spec.name.as_str();
        let literal = self.fields.get(name).into_iter().flat_map(|column| self.values(column));
        let mut found: Vec<_> = literal.map(|(row, value)| (row, Found::Field(value))).collect();
        for (key, path) in splits(name) {
            let Some(&column) = self.fields.get(key) else { continue };
            let objects = objects.entry(column.key()).or_insert_with(|| {
                let json = self.values(column).filter(|(_, value)| value.kind == Kind::Json);
                json.map(|(row, value)| (row, nested::members(value.bytes))).collect()
            });
            found.extend(objects.iter().filter_map(|(row, object)| {
                Some((*row, Found::Inside(nested::find(object, path)?)))
            }));
        }
        // The sort is stable, so the longest key comes first in each row.
        found.sort_by_key(|(row, _)| *row);
        found.dedup_by_key(|(row, _)| *row);
        for (row, found) in found {
            match found {
                Found::Field(value) => filler.push(row, value),
                Found::Inside(json) => nested::with_value(json, |value| filler.push(row, value)),
            }
        }
    }
}
