//! Parses log files into stored batches.
//!
//! Every line is accounted for: it becomes a record, is kept as `__raw_log__`, or is counted and
//! named. The records do not depend on how the input arrives, on the number of threads, or on
//! where an earlier read stopped.
//!
//! ```text
//! content    ─ buffer ─ detect ─ framer ═ formats ─ collector ═ reader
//! decompress   decode   format   split    parse     batch       emit in order
//! ```
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod budget;
mod buffer;
mod clock;
mod codec;
mod collector;
mod content;
mod detect;
mod event_time;
mod fields;
mod formats;
mod framer;
mod json_lines;
mod limits;
mod messages;
mod options;
mod pattern;
mod position;
mod reader;
mod report;
mod swar;
mod time_format;
mod transcode;
mod year;

pub use codec::InputCodec;
pub use content::Content;
pub use event_time::parse_event_time;
pub use formats::access::{LineFormat, access_fields};
pub use formats::json::quote_non_finite;
pub use formats::logfmt::logfmt_fields;
pub use formats::syslog::syslog_fields;
pub use json_lines::{JsonLines, LineError};
pub use messages::{MessageParser, ParsedMessages};
pub use options::{Format, ReadOptions};
pub use position::ReadPosition;
pub use reader::{Chunk, Ending, Input, Reader};
pub use report::{Counts, Notice, ReadError};
pub use time_format::TimeFormat;
pub use year::Year;

#[cfg(test)]
mod tests;
