//! From a window of a shard to the objects that hold it: their keys, their rows and their bytes.
//!
//! The keys and rows depend only on the window's cut and the job's [`ShipPlan`], so a shipping job
//! and a later repair produce the same objects.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod case_mismatch;
mod compressor;
mod encoder;
mod key_check;
mod plan;
mod rest_fields;
mod table;
mod window_id;

pub use compressor::WindowCompressor;
pub use encoder::{ObjectChunk, Remarks, WindowEncoder};
pub use key_check::{KeyCheck, Neighbours, ShipPlanner};
pub use plan::ShipPlan;
pub use table::{Published, Table, Watermark};
pub use window_id::WindowId;
