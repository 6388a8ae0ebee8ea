//! Reads the rows of a file that may have been written elsewhere, to count them and compare them.

use std::fs::File;

use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use serde::de::IgnoredAny;
use xxhash_rust::xxh3::xxh3_64;

use crate::read_back::{Chunk, Content, ReadResult, read_file};
use crate::rows::{LineSplitter, Lines};
use crate::settings::{Encoding, Format};

/// Visits a hash of each row of `file`, which may have any columns. The hashes are not stable
/// between releases. Fails if the file does not have the format and compression of `encoding`.
pub fn row_hashes(
    encoding: &Encoding,
    file: File,
    mut visit: impl FnMut(u64),
) -> Result<(), String> {
    let mut splitter = LineSplitter::new(encoding);
    read_file(encoding, Content::File(file), |chunk| match chunk {
        Chunk::Text(bytes) => {
            splitter.push(bytes)?;
            Ok(hash_lines(encoding, &splitter.take_lines(), &mut visit)?)
        }
        Chunk::Rows(batch) => hash_rows(&batch, &mut visit),
    })?;
    splitter.finish()?;
    hash_lines(encoding, &splitter.take_lines(), &mut visit)
}

fn hash_lines(
    encoding: &Encoding,
    lines: &Lines,
    visit: &mut impl FnMut(u64),
) -> Result<(), String> {
    for line in lines.iter() {
        if encoding.format == Format::Json && serde_json::from_slice::<IgnoredAny>(line).is_err() {
            return Err("a line is not JSON".to_owned());
        }
        visit(xxh3_64(line));
    }
    Ok(())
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
