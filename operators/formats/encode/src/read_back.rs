//! Reads a file that was written earlier, and works out its digest from it, to tell other bytes for
//! the same rows from damage.
//!
//! It holds a block, a row group or a stripe at a time.

use std::error::Error;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::RecordBatch;
use orc_rust::schema::TimestampPrecision;

use crate::digest::Digest;
use crate::settings::{Compression, Encoding, Format};

mod arrays;
mod content;
mod parquet_pages;
mod snappy;

pub(crate) use arrays::table_of;
pub use content::Content;

/// Few, because one value of a dictionary can be large and be in every row.
const BATCH_ROWS: usize = 256;

pub(crate) type ReadResult<T = ()> = Result<T, Box<dyn Error>>;

/// The [`Encoded::digest`](crate::Encoded::digest) of `file`, or why it is no file of `encoding`.
pub fn digest_of_file(encoding: &Encoding, file: File) -> Result<u64, String> {
    let (mut digest, columns) = (Digest::new(encoding), encoding.file_columns());
    read_file(encoding, Content::File(file), |chunk| {
        match chunk {
            Chunk::Text(bytes) => digest.add_bytes(bytes),
            Chunk::Rows(batch) => digest.add_table(&table_of(&columns, &batch)?),
        }
        Ok(())
    })?;
    Ok(digest.finish())
}

/// The next part of a file's content.
pub(crate) enum Chunk<'a> {
    /// Of JSON or CSV, decompressed.
    Text(&'a [u8]),
    /// Of Parquet or ORC.
    Rows(RecordBatch),
}

type TextSink<'a> = &'a mut dyn FnMut(&[u8]) -> ReadResult;

/// Visits the content of a file that has the format and compression of `encoding`.
pub(crate) fn read_file(
    encoding: &Encoding,
    content: Content,
    mut visit: impl FnMut(Chunk<'_>) -> ReadResult,
) -> Result<(), String> {
    let read = || -> ReadResult {
        match encoding.format {
            Format::Json | Format::Csv => {
                let mut sink = |bytes: &[u8]| visit(Chunk::Text(bytes));
                read_text(encoding.compression, content.reader_at(0)?, &mut sink)
            }
            Format::Parquet => parquet_pages::reader(content, BATCH_ROWS)?
                .try_for_each(|batch| visit(Chunk::Rows(batch?))),
            Format::Orc => orc_rust::ArrowReaderBuilder::try_new(content)?
                .with_batch_size(BATCH_ROWS)
                .with_timestamp_precision(TimestampPrecision::Microsecond)
                .build()
                .try_for_each(|batch| visit(Chunk::Rows(batch?))),
        }
    };
    // The libraries' readers panic on some damage.
    let read = catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err("malformed".into()));
    read.map_err(|error| error.to_string())
}

fn read_text(compression: Compression, mut file: impl BufRead, sink: TextSink<'_>) -> ReadResult {
    let plain: Box<dyn Read> = match compression {
        Compression::None => Box::new(file),
        Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        Compression::Zstd => Box::new(zstd::Decoder::with_buffer(file)?),
        Compression::SnappyFramed => Box::new(snap::read::FrameDecoder::new(file)),
        Compression::SnappyRaw => return snappy::read_block(&mut file, sink).map(drop),
        Compression::Snappy => return snappy::read_hadoop_blocks(&mut file, sink),
    };
    let mut plain = BufReader::new(plain);
    while let bytes @ [_, ..] = plain.fill_buf()? {
        sink(bytes)?;
        let length = bytes.len();
        plain.consume(length);
    }
    Ok(())
}
