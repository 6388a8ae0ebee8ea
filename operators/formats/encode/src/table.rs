//! Records as typed columns, from which every format with columns is written.
//!
//! Nulls take no room, so a table's size and the work on it follow its values, not its rows
//! times its columns.

use std::mem;
use std::ops::Range;

use bytes::Bytes;

use crate::settings::{ColumnSpec, ColumnType};
use crate::text::{write_integer, write_real};

mod column_builder;
mod fill;
mod rest;
mod slice;

pub(crate) use fill::for_each_table;

/// Some rows, with one [`ColumnValues`] for each column of the schema.
#[derive(Debug)]
pub(crate) struct Table {
    pub row_count: usize,
    pub columns: Vec<ColumnValues>,
}

/// The values of one column that are not null.
#[derive(Debug)]
pub(crate) struct ColumnValues {
    pub kind: ColumnType,
    /// Each value's row, ascending. `None` means that every row has a value.
    pub rows: Option<Vec<u32>>,
    pub values: Values,
}

#[derive(Debug)]
pub(crate) enum Values {
    Strings(Strings),
    /// Also booleans, as 0 and 1, and timestamps, as microseconds.
    Integers(Vec<i64>),
    /// Doubles, or floats widened; all finite.
    Reals(Vec<f64>),
}

/// UTF-8 values back to back, less than 2 GiB in all.
#[derive(Debug)]
pub(crate) struct Strings {
    /// Zero, then where each value ends.
    pub offsets: Vec<u32>,
    pub data: Bytes,
}

impl Strings {
    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.data[self.offsets[index] as usize..self.offsets[index + 1] as usize]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        self.range(0..self.offsets.len() - 1)
    }

    pub fn range(&self, range: Range<usize>) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        let offsets = &self.offsets[range.start..=range.end];
        offsets.windows(2).map(|ends| &self.data[ends[0] as usize..ends[1] as usize])
    }

    fn append(&mut self, other: &Strings) {
        // These bytes are not shared, so they move out and back without a copy.
        let mut data = Vec::from(mem::take(&mut self.data));
        let start = data.len() as u32;
        self.offsets.extend(other.offsets[1..].iter().map(|end| start + end));
        data.extend_from_slice(&other.data);
        self.data = data.into();
    }
}

impl Values {
    pub fn count(&self) -> usize {
        match self {
            Self::Strings(strings) => strings.offsets.len() - 1,
            Self::Integers(integers) => integers.len(),
            Self::Reals(reals) => reals.len(),
        }
    }
}

impl ColumnValues {
    fn empty(kind: ColumnType) -> Self {
        let values = match kind {
            ColumnType::String => Values::Strings(Strings { offsets: vec![0], data: Bytes::new() }),
            ColumnType::Float | ColumnType::Double => Values::Reals(Vec::new()),
            _ => Values::Integers(Vec::new()),
        };
        Self { kind, rows: None, values }
    }

    pub fn value_count(&self) -> usize {
        self.values.count()
    }

    /// Each value's row.
    pub fn value_rows(&self) -> impl Iterator<Item = usize> {
        let dense = if self.rows.is_none() { self.value_count() } else { 0 };
        (0..dense).chain(self.rows.iter().flatten().map(|&row| row as usize))
    }

    /// The index of the value in `row`, if it has one. The caller asks for every row in order,
    /// and keeps `next`, which starts at zero, between calls.
    #[inline]
    pub fn step(&self, row: usize, next: &mut usize) -> Option<usize> {
        match &self.rows {
            None => Some(row),
            Some(rows) if rows.get(*next) == Some(&(row as u32)) => {
                *next += 1;
                Some(*next - 1)
            }
            Some(_) => None,
        }
    }

    /// Appends the value at `index` as bare text.
    #[inline]
    pub fn write_text(&self, index: usize, out: &mut Vec<u8>) {
        match &self.values {
            Values::Strings(strings) => out.extend_from_slice(strings.get(index)),
            Values::Integers(integers) => write_integer(integers[index], self.kind, out),
            Values::Reals(reals) => write_real(reals[index], self.kind, out),
        }
    }

    fn bytes(&self) -> usize {
        let values = match &self.values {
            Values::Strings(strings) => 4 * self.value_count() + strings.data.len(),
            _ => 8 * self.value_count(),
        };
        values + 4 * self.rows.as_ref().map_or(0, Vec::len)
    }

    fn append(&mut self, row_count: u32, other: &ColumnValues) {
        if self.rows.is_some() || other.rows.is_some() {
            let rows = self.rows.get_or_insert_with(|| (0..row_count).collect());
            rows.extend(other.value_rows().map(|row| row_count + row as u32));
        }
        match (&mut self.values, &other.values) {
            (_, _) if other.value_count() == 0 => {}
            (Values::Strings(ours), Values::Strings(theirs)) => ours.append(theirs),
            (Values::Integers(ours), Values::Integers(theirs)) => ours.extend_from_slice(theirs),
            (Values::Reals(ours), Values::Reals(theirs)) => ours.extend_from_slice(theirs),
            _ => unreachable!("the tables of one file have the same types"),
        }
    }
}

impl Table {
    pub fn empty(columns: &[ColumnSpec]) -> Self {
        let columns = columns.iter().map(|column| ColumnValues::empty(column.kind)).collect();
        Self { row_count: 0, columns }
    }

    /// The memory that the values fill. Their buffers may have room for as much again.
    pub fn bytes(&self) -> usize {
        self.columns.iter().map(ColumnValues::bytes).sum()
    }

    /// Copies the rows of `other` to the end.
    pub fn append(&mut self, other: &Table) {
        for (ours, theirs) in self.columns.iter_mut().zip(&other.columns) {
            ours.append(self.row_count as u32, theirs);
        }
        self.row_count += other.row_count;
    }

    /// Takes the rows out.
    pub fn take(&mut self) -> Table {
        let columns = self.columns.iter().map(|cells| ColumnValues::empty(cells.kind)).collect();
        mem::replace(self, Self { row_count: 0, columns })
    }
}
