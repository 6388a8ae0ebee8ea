//! Works out a file's digest from the file, to tell other bytes for the same rows from damage.
//!
//! It holds a block, a row group or a stripe at a time; only `snappy-raw` has to be read whole.

use std::error::Error;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit};
use arrow::error::ArrowError;
use bytes::Bytes;
use orc_rust::reader::ChunkReader;
use orc_rust::schema::TimestampPrecision;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use crate::digest::Digest;
use crate::settings::{ColumnSpec, ColumnType, Compression, Encoding, Format};
use crate::table::{ColumnValues, Strings, Table, Values};

const BATCH_ROWS: usize = 256;
/// No snappy block gives more than this many times its own length.
const SNAPPY_GROWTH_MAX: usize = 32;

pub(crate) type ReadResult = Result<(), Box<dyn Error>>;

/// The [`Encoded::digest`](crate::Encoded::digest) of `file`, or why it is no file of `encoding`.
pub fn digest_of_file(encoding: &Encoding, file: File) -> Result<u64, String> {
    let mut digest = Digest::new(encoding);
    read_file(encoding, file, |chunk| match chunk {
        Chunk::Text(bytes) => {
            digest.add_bytes(bytes);
            Ok(())
        }
        Chunk::Rows(batch) => add_rows(encoding, &batch, &mut digest),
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
    mut file: File,
    mut visit: impl FnMut(Chunk<'_>) -> ReadResult,
) -> Result<(), String> {
    let read = || -> ReadResult {
        file.rewind()?;
        match encoding.format {
            Format::Json | Format::Csv => {
                add_text(encoding.compression, file, &mut |bytes| visit(Chunk::Text(bytes)))
            }
            Format::Parquet => ParquetRecordBatchReader::try_new(file, BATCH_ROWS)?
                .try_for_each(|batch| visit(Chunk::Rows(batch?))),
            Format::Orc => orc_rust::ArrowReaderBuilder::try_new(Bounded(file))?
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

fn add_text(compression: Compression, file: File, sink: TextSink<'_>) -> ReadResult {
    let mut file = BufReader::new(file);
    let plain: Box<dyn Read> = match compression {
        Compression::None => Box::new(file),
        Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        Compression::Zstd => Box::new(zstd::Decoder::with_buffer(file)?),
        Compression::SnappyFramed => Box::new(snap::read::FrameDecoder::new(file)),
        Compression::SnappyRaw => return add_snappy_block(file, sink).map(drop),
        Compression::Snappy => return add_hadoop_blocks(&mut file, sink),
    };
    let mut plain = BufReader::new(plain);
    while let bytes @ [_, ..] = plain.fill_buf()? {
        sink(bytes)?;
        let length = bytes.len();
        plain.consume(length);
    }
    Ok(())
}

fn add_hadoop_blocks(file: &mut BufReader<File>, sink: TextSink<'_>) -> ReadResult {
    while !file.fill_buf()?.is_empty() {
        let mut lengths = [[0; 4]; 2];
        file.read_exact(lengths.as_flattened_mut())?;
        let [plain, packed] = lengths.map(u32::from_be_bytes);
        let mut block = file.take(packed.into());
        if add_snappy_block(&mut block, sink)? != plain as usize || block.limit() > 0 {
            return Err("a block has another length than it states".into());
        }
    }
    Ok(())
}

/// Returns the block's plain length.
fn add_snappy_block(mut from: impl Read, sink: TextSink<'_>) -> Result<usize, Box<dyn Error>> {
    let mut block = Vec::new();
    from.read_to_end(&mut block)?;
    if snap::raw::decompress_len(&block)? > SNAPPY_GROWTH_MAX * block.len() {
        return Err("a block states a length that it cannot have".into());
    }
    let plain = snap::raw::Decoder::new().decompress_vec(&block)?;
    sink(&plain)?;
    Ok(plain.len())
}

fn add_rows(encoding: &Encoding, batch: &RecordBatch, digest: &mut Digest) -> ReadResult {
    let specs = encoding.file_columns();
    let fields = batch.schema_ref().fields().iter();
    let found =
        fields.map(|field| Some(ColumnSpec::new(field.name(), kind_of(field.data_type())?)));
    if !found.eq(specs.iter().cloned().map(Some)) {
        return Err("it has other columns".into());
    }
    let columns = specs.iter().zip(batch.columns()).map(|(spec, array)| cells(spec.kind, array));
    let columns = columns.collect::<Result<_, _>>()?;
    digest.add_table(&Table { row_count: batch.num_rows(), columns });
    Ok(())
}

fn kind_of(data_type: &DataType) -> Option<ColumnType> {
    Some(match data_type {
        DataType::Utf8 => ColumnType::String,
        DataType::Boolean => ColumnType::Boolean,
        DataType::Int32 => ColumnType::Int32,
        DataType::Int64 => ColumnType::Int64,
        DataType::Float32 => ColumnType::Float,
        DataType::Float64 => ColumnType::Double,
        DataType::Timestamp(TimeUnit::Microsecond, _) => ColumnType::Timestamp,
        _ => return None,
    })
}

fn cells(kind: ColumnType, array: &ArrayRef) -> Result<ColumnValues, ArrowError> {
    let values = match kind {
        ColumnType::String => {
            let (mut offsets, mut data) = (vec![0], Vec::new());
            for text in array.as_string::<i32>().iter().flatten() {
                data.extend_from_slice(text.as_bytes());
                offsets.push(data.len() as u32);
            }
            Values::Strings(Strings::plain(offsets, data.into()))
        }
        ColumnType::Float | ColumnType::Double => {
            let reals = cast(array, &DataType::Float64)?;
            Values::Reals(reals.as_primitive::<Float64Type>().iter().flatten().collect())
        }
        _ => {
            let integers = cast(array, &DataType::Int64)?;
            Values::Integers(integers.as_primitive::<Int64Type>().iter().flatten().collect())
        }
    };
    let rows = array.nulls().map(|nulls| nulls.valid_indices().map(|row| row as u32).collect());
    Ok(ColumnValues { kind, rows, values })
}

/// A file that refuses ranges past its end, for which the ORC reader would first make room.
struct Bounded(File);

impl ChunkReader for Bounded {
    type T = <File as ChunkReader>::T;

    fn len(&self) -> u64 {
        self.0.len()
    }

    fn get_read(&self, offset: u64) -> io::Result<Self::T> {
        self.0.get_read(offset)
    }

    fn get_bytes(&self, offset: u64, length: u64) -> io::Result<Bytes> {
        if offset.saturating_add(length) > self.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.0.get_bytes(offset, length)
    }
}
