//! Gets files into logstores: `[[ingest]]` jobs, which store each line once, and `write`.
//!
//! ```text
//! watch ─ recognise ─ reading ═ conveyor ═ journal
//! list    new or not  parse     keep order  stage, record, deliver
//! ```
//!
//! `write` shares the listing, the conveyor and the choice of shards, and remembers nothing.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod conveyor;
mod ingest;
mod news;
mod source;
mod spec;
mod spread;
mod write;

pub use ingest::{Ingest, IngestStatus, status};
pub use news::News;
pub use spec::{IngestSpec, Sample};
pub use write::{Write, WriteError};

#[cfg(test)]
mod tests;
