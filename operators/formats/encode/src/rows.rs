//! The rows of a file that was written earlier, on their way into another.
//!
//! JSON and CSV stay lines of text, and Parquet and ORC stay typed values. Neither is converted, so a
//! row that is only copied or picked keeps every value exactly.

use crate::digest::Digest;
use crate::read_back::{Chunk, Content, read_file, table_of};
use crate::settings::{Encoding, Format};
use crate::table::{ColumnValues, Strings, Table, Values};

mod cells;
mod decoder;
mod encoder;
mod holding;
mod lines;

pub use decoder::{Lacking, RowContext, RowDecoder};
pub use encoder::RowEncoder;
pub(crate) use lines::{LineSplitter, Lines};

/// Lines are handed on in pieces of about this size.
const PIECE_BYTES: usize = 256 << 10;

/// Some rows of one encoding.
pub struct Rows(pub(crate) Form);

pub(crate) enum Form {
    Lines(Lines),
    Table(Table),
}

/// Why a file's rows were not all visited.
pub enum ReadRowsError<E> {
    /// It is no file of that encoding, for this reason.
    Unreadable(String),
    /// The visitor failed.
    Visitor(E),
}

/// Visits the rows of a file in order, a bounded piece at a time, and returns its digest.
pub fn read_rows<E>(
    encoding: &Encoding,
    content: Content,
    mut visit: impl FnMut(Rows) -> Result<(), E>,
) -> Result<u64, ReadRowsError<E>> {
    let (mut digest, columns) = (Digest::new(encoding), encoding.file_columns());
    let (mut splitter, mut failure) = (LineSplitter::new(encoding), None);
    let mut send = |splitter: &mut LineSplitter, form: Option<Form>| {
        if let Some(header) = splitter.take_header() {
            cells::check_header(encoding, &header)?;
        }
        let rows = Rows(form.unwrap_or_else(|| Form::Lines(splitter.take_lines())));
        if rows.count() > 0 {
            failure = visit(rows).err();
        }
        if failure.is_some() { Err(String::new()) } else { Ok(()) }
    };
    let read = read_file(encoding, content, |chunk| {
        match chunk {
            Chunk::Text(bytes) => {
                digest.add_bytes(bytes);
                splitter.push(bytes)?;
                if splitter.complete_bytes() >= PIECE_BYTES {
                    send(&mut splitter, None)?;
                }
            }
            Chunk::Rows(batch) => {
                let table = table_of(&columns, &batch)?;
                digest.add_table(&table);
                send(&mut splitter, Some(Form::Table(table)))?;
            }
        }
        Ok(())
    });
    let read = read.and_then(|()| splitter.finish()).and_then(|()| send(&mut splitter, None));
    match (failure, read) {
        (Some(error), _) => Err(ReadRowsError::Visitor(error)),
        (None, Err(why)) => Err(ReadRowsError::Unreadable(why)),
        (None, Ok(())) => Ok(digest.finish()),
    }
}

impl Encoding {
    /// Whether a row is stored alike under both, so that it can be copied from one to the other.
    pub fn has_same_rows(&self, other: &Encoding) -> bool {
        (self.format, &self.columns, &self.rest) == (other.format, &other.columns, &other.rest)
            && match self.format {
                Format::Json => self.json == other.json,
                Format::Csv => self.csv == other.csv,
                Format::Parquet | Format::Orc => true,
            }
    }
}

impl Rows {
    /// How many there are.
    pub fn count(&self) -> usize {
        match &self.0 {
            Form::Lines(lines) => lines.count(),
            Form::Table(table) => table.row_count,
        }
    }

    /// About the memory that they fill.
    pub fn bytes(&self) -> usize {
        match &self.0 {
            Form::Lines(lines) => lines.text().len() + 8 * lines.count(),
            Form::Table(table) => table.bytes() + size_of_val(&table.columns[..]),
        }
    }

    /// Adds the rows of `other`, which has the same encoding.
    pub fn append(&mut self, other: &Rows) {
        match (&mut self.0, &other.0) {
            (Form::Lines(ours), Form::Lines(theirs)) => theirs.iter().for_each(|it| ours.push(it)),
            (Form::Table(ours), Form::Table(theirs)) => ours.append(theirs),
            _ => unreachable!("the rows have one encoding"),
        }
    }

    /// Copies of the rows at `indexes`, in that order.
    pub fn pick(&self, indexes: &[usize]) -> Rows {
        Rows(match &self.0 {
            Form::Lines(lines) => {
                let mut picked = Lines::default();
                indexes.iter().for_each(|&index| picked.push(lines.get(index)));
                Form::Lines(picked)
            }
            Form::Table(table) => {
                let columns = table
                    .columns
                    .iter()
                    .map(|cells| pick_cells(cells, indexes.iter().copied().map(Some)));
                Form::Table(Table { row_count: indexes.len(), columns: columns.collect() })
            }
        })
    }

    /// Bytes that are the same for two rows of one encoding exactly if they hold the same.
    pub fn identity(&self, row: usize) -> Vec<u8> {
        let table = match &self.0 {
            Form::Lines(lines) => return lines.get(row).to_vec(),
            Form::Table(table) => table,
        };
        let mut bytes = Vec::new();
        for cells in &table.columns {
            // UTF-8 has neither of these bytes.
            if let Some(index) = index_of(cells, row) {
                bytes.push(0xfe);
                cells.write_text(index, &mut bytes);
            }
            bytes.push(0xff);
        }
        bytes
    }
}

/// Which of the values is that of `row`, unless it is null.
fn index_of(cells: &ColumnValues, row: usize) -> Option<usize> {
    cells.rows.as_ref().map_or(Some(row), |rows| rows.binary_search(&(row as u32)).ok())
}

/// The value in each of the rows `picks`, and null for `None`.
fn pick_cells(
    cells: &ColumnValues,
    picks: impl ExactSizeIterator<Item = Option<usize>>,
) -> ColumnValues {
    let row_count = picks.len();
    let found = (0..).zip(picks).filter_map(|(new, old)| Some((new, index_of(cells, old?)?)));
    let (rows, indexes): (Vec<u32>, Vec<usize>) = found.unzip();
    let values = match &cells.values {
        Values::Strings(all) => {
            let (mut offsets, mut data) = (vec![0], Vec::new());
            for index in indexes {
                data.extend_from_slice(all.get(index));
                offsets.push(data.len() as u32);
            }
            Values::Strings(Strings::plain(offsets, data.into()))
        }
        Values::Integers(all) => Values::Integers(indexes.iter().map(|&it| all[it]).collect()),
        Values::Reals(all) => Values::Reals(indexes.iter().map(|&it| all[it]).collect()),
    };
    ColumnValues { kind: cells.kind, rows: (rows.len() < row_count).then_some(rows), values }
}
