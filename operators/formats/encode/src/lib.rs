//! Record batches into JSON, CSV, Parquet and ORC, a piece at a time.
//!
//! An [`Encoder`] turns batches into the bytes of one file, and a [`Compressor`] compresses those
//! of the text formats. Neither waits, and neither holds more as the file grows. A value is stored
//! as it is, or is counted as a misfit.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod bounds;
mod compress;
mod convert;
mod csv;
mod digest;
mod encoder;
mod error;
mod infer;
mod json;
mod metadata;
mod nested;
mod orc;
mod parquet;
mod preview;
mod read_back;
mod row_hashes;
mod rows;
mod schema;
mod settings;
mod summary;
mod table;
mod text;

pub use compress::Compressor;
pub use encoder::Encoder;
pub use error::EncodeError;
pub use infer::Inference;
pub use json::write_json_lines;
pub use parquet::footer::{Footer, FooterColumn};
pub use preview::preview;
pub use read_back::{Content, digest_of_file};
pub use row_hashes::row_hashes;
pub use rows::{Lacking, ReadRowsError, RowContext, RowDecoder, RowEncoder, Rows, read_rows};
pub use settings::{
    ColumnSpec, ColumnType, Compression, CsvOptions, Encoding, Format, JsonOptions, OnMismatch,
    OrcOptions, OrcTimestamp, ParquetOptions,
};
pub use summary::Encoded;

#[cfg(test)]
mod tests;
