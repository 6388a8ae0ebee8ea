//! The bounds of each page of one column chunk, by which readers skip pages inside a row group.

use parquet::errors::Result;
use parquet::file::metadata::ColumnIndexBuilder;
use parquet::file::page_index::column_index::ColumnIndexMetaData;

use super::{physical_type, plain};
use crate::bounds::Bounds;
use crate::settings::ColumnType;

/// Longer strings are cut short as bounds.
pub(super) const BOUND_BYTES_MAX: usize = 64;

pub(super) struct PageBounds {
    kind: ColumnType,
    index: ColumnIndexBuilder,
}

impl PageBounds {
    pub fn new(kind: ColumnType) -> Self {
        Self { kind, index: ColumnIndexBuilder::new(physical_type(kind)) }
    }

    /// Adds a page of `rows`, of which `nulls` have no value.
    pub fn add(&mut self, bounds: &Bounds, rows: usize, nulls: usize) {
        match self.ends(bounds) {
            Some((least, most)) => self.index.append(false, least, most, nulls as i64),
            None if nulls == rows => self.index.append(true, Vec::new(), Vec::new(), nulls as i64),
            // The format has no way to leave out one page's bounds.
            None => self.index.to_invalid(),
        }
    }

    /// The bounds in plain encoding, though a string has no length before it.
    fn ends(&self, bounds: &Bounds) -> Option<(Vec<u8>, Vec<u8>)> {
        fn both<T>((least, most): (T, T), write: impl Fn(T, &mut Vec<u8>)) -> (Vec<u8>, Vec<u8>) {
            let mut ends = (Vec::new(), Vec::new());
            write(least, &mut ends.0);
            write(most, &mut ends.1);
            ends
        }
        let kind = self.kind;
        Some(match kind {
            ColumnType::String => {
                both(bounds.strings(BOUND_BYTES_MAX)?, |end, out| *out = end.text.into_bytes())
            }
            ColumnType::Boolean => both(bounds.integers?, |bit, out| out.push(bit as u8)),
            ColumnType::Float | ColumnType::Double => {
                both(bounds.reals()?, |real, out| plain::real(real, kind, out))
            }
            ColumnType::Int32 | ColumnType::Int64 | ColumnType::Timestamp => {
                both(bounds.integers?, |integer, out| plain::integer(integer, kind, out))
            }
        })
    }

    /// The chunk's column index, unless a page has no bounds.
    pub fn finish(self) -> Result<Option<ColumnIndexMetaData>> {
        self.index.valid().then(|| self.index.build()).transpose()
    }
}
