//! Gets records into logstores: `[[ingest]]` jobs, which store each one exactly once, and `write`.
//!
//! ```text
//! Source ──batches and position changes──▶ Driver ──▶ stage ─▶ journal ─▶ deliver
//! ```
//!
//! A [`Source`] reads, and a [`Driver`] stores what it reads, one step at a time. [`FileSource`] is
//! the source for files and objects, and [`kafka`] has the one for topics. `write` shares the listing, the read queue and the routing to
//! shards, and keeps no position.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod driver;
mod events;
mod files;
mod journal;
pub mod kafka;
mod listing;
mod read_queue;
mod routing;
mod source;
mod spec;
mod status;
mod write;

use logferry_home::{Home, HomeError, Job};

pub use driver::{Driver, IngestRun, Step};
pub use events::{IngestEvent, ProgressReporter};
pub use files::FileSource;
pub use source::{IngestSettings, Poll, Position, Share, Source, SourceBatch, SourceStatus};
pub use spec::{IngestSpec, Sample};
pub use status::{IngestStatus, merge_errors};
pub use write::{Write, WriteError};

/// How far the ingest job `job` has got. It need not be running.
pub fn status(home: &Home, job: &Job) -> Result<IngestStatus, HomeError> {
    if kafka::is_source_of(job) {
        status::read::<kafka::Offsets>(home, job)
    } else {
        files::status(home, job)
    }
}

#[cfg(test)]
mod tests;
