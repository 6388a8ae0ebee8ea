//! Gets records into logstores: `[[ingest]]` jobs, which store each one exactly once, and `write`.
//!
//! ```text
//! Source ──batches and position changes──▶ Driver ──▶ stage ─▶ journal ─▶ deliver
//! ```
//!
//! A [`Source`] reads, and a [`Driver`] stores what it reads, one step at a time. [`FileSource`] is
//! the source for files and objects. `write` shares the listing, the read queue and the routing to
//! shards, and keeps no position.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod driver;
mod events;
mod files;
mod journal;
mod listing;
mod read_queue;
mod routing;
mod source;
mod spec;
mod status;
mod write;

pub use driver::{Driver, IngestRun, Step};
pub use events::{IngestEvent, ProgressReporter};
pub use files::{FileSource, status};
pub use source::{IngestSettings, Poll, Position, Source, SourceBatch, SourceStatus};
pub use spec::{IngestSpec, Sample};
pub use status::IngestStatus;
pub use write::{Write, WriteError};

#[cfg(test)]
mod tests;
