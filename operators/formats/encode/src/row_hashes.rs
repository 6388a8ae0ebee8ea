//! Reads the rows of a file that may have been written elsewhere, to count them and compare them.

use std::fs::File;

use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use serde::de::IgnoredAny;
use xxhash_rust::xxh3::xxh3_64;

use crate::read_back::{Chunk, ReadResult, read_file};
use crate::settings::{Encoding, Format};

/// Far more than any record, and keeps a file with no line ends from filling the memory.
const ROW_BYTES_MAX: usize = 128 << 20;

/// Visits a hash of each row of `file`, which may have any columns. The hashes are not stable
/// between releases. Fails if the file does not have the format and compression of `encoding`.
pub fn row_hashes(
    encoding: &Encoding,
    file: File,
    mut visit: impl FnMut(u64),
) -> Result<(), String> {
    let mut lines = Lines::new(encoding);
    read_file(encoding, file, |chunk| match chunk {
        Chunk::Text(bytes) => bytes.iter().try_for_each(|&byte| lines.push(byte, &mut visit)),
        Chunk::Rows(batch) => hash_rows(&batch, &mut visit),
    })?;
    if lines.state == State::Quoted {
        return Err("it ends inside a quoted value".to_owned());
    }
    lines.end_row(&mut visit).map_err(|error| error.to_string())
}

fn hash_rows(batch: &RecordBatch, visit: &mut impl FnMut(u64)) -> ReadResult {
    let options = FormatOptions::new().with_null("\0");
    let columns = batch.columns().iter().map(|column| match column.data_type() {
        // Formatting a time in a named zone would need a zone database.
        DataType::Timestamp(..) => cast(column, &DataType::Int64),
        _ => Ok(column.clone()),
    });
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    let formatters = columns.iter().map(|column| ArrayFormatter::try_new(column, &options));
    let (formatters, mut text) = (formatters.collect::<Result<Vec<_>, _>>()?, String::new());
    for row in 0..batch.num_rows() {
        text.clear();
        for formatter in &formatters {
            formatter.value(row).write(&mut text)?;
            text.push('\x1f');
        }
        visit(xxh3_64(text.as_bytes()));
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// A quote here opens a value, or is the second of a doubled one.
    MayQuote,
    Plain,
    Quoted,
}

/// Splits JSON Lines or CSV into rows.
struct Lines {
    /// The delimiter and the quote, unless it is JSON.
    csv: Option<(u8, u8)>,
    awaits_header: bool,
    state: State,
    row: Vec<u8>,
}

impl Lines {
    fn new(Encoding { format, csv, .. }: &Encoding) -> Self {
        let first_byte = |text: &str, default| text.bytes().next().unwrap_or(default);
        let special = (first_byte(&csv.delimiter, b','), first_byte(&csv.quote, b'"'));
        let is_csv = *format == Format::Csv;
        let awaits_header = is_csv && csv.header;
        Self {
            csv: is_csv.then_some(special),
            awaits_header,
            state: State::MayQuote,
            row: Vec::new(),
        }
    }

    fn push(&mut self, byte: u8, visit: &mut impl FnMut(u64)) -> ReadResult {
        let (is_delimiter, is_quote) =
            self.csv.map_or((false, false), |(d, q)| (byte == d, byte == q));
        self.state = match self.state {
            State::Quoted if is_quote => State::MayQuote,
            State::Quoted => State::Quoted,
            _ if byte == b'\n' => return self.end_row(visit),
            State::MayQuote if is_quote => State::Quoted,
            _ if is_delimiter => State::MayQuote,
            _ => State::Plain,
        };
        self.row.push(byte);
        if self.row.len() > ROW_BYTES_MAX { Err("a row has no end".into()) } else { Ok(()) }
    }

    fn end_row(&mut self, visit: &mut impl FnMut(u64)) -> ReadResult {
        if !self.row.is_empty() && !std::mem::take(&mut self.awaits_header) {
            if self.csv.is_none() && serde_json::from_slice::<IgnoredAny>(&self.row).is_err() {
                return Err("a line is not JSON".into());
            }
            visit(xxh3_64(&self.row));
        }
        self.row.clear();
        self.state = State::MayQuote;
        Ok(())
    }
}
