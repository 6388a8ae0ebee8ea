//! Records as typed columns, from which every format with columns is written.
//!
//! Nulls take no room, so a table's size and the work on it follow its values, not its rows
//! times its columns.

use std::mem;

use bytes::Bytes;

use crate::settings::{ColumnSpec, ColumnType};
use crate::text::{write_integer, write_real};

mod column_builder;
mod fill;
mod rendered;
mod rest;
mod short_numbers;
mod slice;
mod strings;
mod whole_column;

pub(crate) use fill::for_each_table;
pub(crate) use rendered::Rendered;
pub(crate) use strings::Strings;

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

/// Columns come and go, so a buffer keeps no more room than twice its last use.
fn clear_for_reuse<T>(buffer: &mut Vec<T>) {
    buffer.shrink_to(2 * buffer.len());
    buffer.clear();
}

impl Values {
    pub fn count(&self) -> usize {
        match self {
            Self::Strings(strings) => strings.count(),
            Self::Integers(integers) => integers.len(),
            Self::Reals(reals) => reals.len(),
        }
    }
}

impl ColumnValues {
    fn empty(kind: ColumnType) -> Self {
        let values = match kind {
            ColumnType::String => Values::Strings(Strings::plain(vec![0], Bytes::new())),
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
            Values::Strings(strings) => 4 * self.value_count() + strings.text_bytes(),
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

    /// The memory that the values fill with no dictionary, so that how a batch was stored does not
    /// change a file. Their buffers may have room for as much again.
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

    /// Removes the rows, and keeps their buffers.
    pub fn clear(&mut self) {
        for cells in &mut self.columns {
            cells.rows = None;
            match &mut cells.values {
                Values::Strings(strings) => strings.clear(),
                Values::Integers(integers) => clear_for_reuse(integers),
                Values::Reals(reals) => clear_for_reuse(reals),
            }
        }
        self.row_count = 0;
    }

    /// Takes the rows out.
    pub fn take(&mut self) -> Table {
        let columns = self.columns.iter().map(|cells| ColumnValues::empty(cells.kind)).collect();
        mem::replace(self, Self { row_count: 0, columns })
    }
}
