//! Fills a schema's columns from a batch, one column at a time.

use foldhash::HashMap;
use logferry_record::{Batch, Column, Kind, Timestamp, Value};

use super::column_builder::ColumnBuilder;
use super::rest::RestBuilder;
use super::slice::{BatchSlice, slices};
use super::{ColumnValues, Table, whole_column};
use crate::error::EncodeError;
use crate::metadata::Metadata;
use crate::nested::{self, Members};
use crate::schema::{Schema, splits};
use crate::settings::{ColumnSpec, ColumnType};
use crate::summary::Encoded;

/// Converts `batch`, counts it in `totals`, and visits its rows as one table or several.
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
    for groups in slices(batch) {
        let rows = groups[0].rows.start..groups[groups.len() - 1].rows.end;
        let row_count = rows.len();
        let slice = BatchSlice { schema, batch, fields: &fields, groups, rows };
        let columns = slice.fill(totals)?;
        totals.rows += row_count as u64;
        visit(Table { row_count, columns })?;
    }
    Ok(())
}

/// The objects under each key that a dotted name has looked into, with their rows.
type Objects<'a> = HashMap<&'a str, Vec<(u32, Members<'a>)>>;

impl<'a> BatchSlice<'a> {
    fn fill(&self, totals: &mut Encoded) -> Result<Vec<ColumnValues>, EncodeError> {
        let mut rest = self.schema.rest.map(|_| RestBuilder::of(self, totals));
        let mut objects = Objects::default();
        let mut columns = Vec::with_capacity(self.schema.columns.len());
        for (index, spec) in self.schema.columns.iter().enumerate() {
            if self.schema.rest == Some(index) {
                continue;
            }
            let mut builder = ColumnBuilder::new(spec, self.schema.format, rest.as_mut());
            if let Some(metadata) = Metadata::named(&spec.name) {
                self.fill_metadata(metadata, &mut builder);
            } else if splits(&spec.name).any(|(key, _)| self.fields.contains_key(key)) {
                self.fill_nested(&mut objects, &mut builder);
            } else if let Some(column) = self.fields.get(spec.name.as_str()) {
                if let Some(cells) = self.convert_whole(column, spec) {
                    columns.push(cells);
                    continue;
                }
                builder.reserve(column.value_count().min(self.rows.len()));
                self.values(column).for_each(|(row, value)| builder.push(row, value));
            }
            columns.push(builder.finish(self, totals)?);
        }
        if let Some((index, rest)) = self.schema.rest.zip(rest) {
            let mut builder =
                ColumnBuilder::new(&self.schema.columns[index], self.schema.format, None);
            rest.for_each_object(|row, object| builder.push(row, Value::json(object)));
            columns.insert(index, builder.finish(self, totals)?);
        }
        Ok(columns)
    }

    fn convert_whole(&self, column: &Column, spec: &ColumnSpec) -> Option<ColumnValues> {
        let rows = Some(self.rows.len()).filter(|&rows| rows == self.batch.record_count())?;
        whole_column::convert(column, spec.kind, self.schema.format, rows)
    }

    fn fill_metadata(&self, metadata: Metadata<'_>, builder: &mut ColumnBuilder<'_>) {
        let times = (0..).zip(&self.batch.times()[self.rows.clone()]);
        let number: fn(Timestamp) -> i64 = match metadata {
            Metadata::Time if builder.spec.kind == ColumnType::Timestamp => {
                return times.for_each(|(row, time)| builder.push_time(row, *time));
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
                    self.rows_of(group).for_each(|row| builder.push(row, value));
                }
                return;
            }
        };
        for (row, time) in times {
            builder.push(row, Value::text(itoa::Buffer::new().format(number(*time))));
        }
    }

    /// Fills a column with a dotted name, from a field of that name or else from an object.
    fn fill_nested(&self, objects: &mut Objects<'a>, builder: &mut ColumnBuilder<'_>) {
        enum Found<'a> {
            Field(Value<'a>),
            Inside(&'a [u8]),
        }

        let name = builder.spec.name.as_str();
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
                Found::Field(value) => builder.push(row, value),
                Found::Inside(json) => nested::with_value(json, |value| builder.push(row, value)),
            }
        }
    }
}
