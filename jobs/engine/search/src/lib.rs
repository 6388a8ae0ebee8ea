//! A search on all of a process's workers. `logferry-query` plans it as spans of batches, a timely
//! dataflow scans those side by side, and the caller's thread takes their results in order.
//!
//! The result never depends on the number of workers. The workers are the search's own and only
//! read, so they cannot hold up a job.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod dataflow;
mod searcher;

pub use searcher::{SearchError, Searcher};
