//! Reads log files, as people have them, into stored batches.
//!
//! Every line is accounted for: it becomes a record, is kept as `__raw_log__`, or is counted and
//! named. The records do not depend on how the input arrives, on the number of threads, or on
//! where an earlier read stopped.
//!
//! ```text
//! content ─ feed ─ survey ─ framer ═ formats ─ collector ═ reader
//! unpack    decode the start  cut    parse     batch       hand over in order
//! ```
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod collector;
mod content;
mod feed;
mod fields;
mod formats;
mod framer;
mod json_lines;
mod limits;
mod options;
mod packing;
mod place;
mod reader;
mod report;
mod survey;
mod time_format;
mod transcode;
mod words;

pub use content::Content;
pub use formats::access::access_fields;
pub use json_lines::{JsonLines, LineError};
pub use options::{Format, ReadOptions};
pub use packing::Packing;
pub use place::Place;
pub use reader::{Chunk, Input, Reader};
pub use report::{Counts, Notice, ReadError};
pub use time_format::TimeFormat;

#[cfg(test)]
mod tests;
