//! From a window of a shard to the objects that hold it: their keys, their rows and their bytes.
//!
//! The keys and rows depend only on the window's cut and the job's [`ShipPlan`], so a shipping job
//! and a later repair produce the same objects. [`merge`] and [`Rewriter`] make new objects from
//! the rows of shipped ones.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod case_mismatch;
mod compressor;
mod encoder;
mod key_check;
mod merge;
mod object_reader;
mod object_writer;
mod plan;
mod rest_fields;
mod rewriter;
mod row_query;
mod table;
mod window_id;

pub use compressor::WindowCompressor;
pub use encoder::{ObjectChunk, Remarks, WindowEncoder};
pub use key_check::{KeyCheck, Neighbours, ShipPlanner};
pub use merge::merge;
pub use object_reader::{Input, MergeError};
pub use object_writer::Written;
pub use plan::ShipPlan;
pub use rewriter::{Outcome, Rewriter, Rewritten, RowChange, RowCounts, RowFunction, Sample};
pub use row_query::check_query;
pub use table::{Published, Table, Watermark};
pub use window_id::WindowId;
