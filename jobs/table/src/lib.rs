//! A shipping job's bucket as a table: its completion markers, its definition for a query engine,
//! and its audit. All three are views of one ledger of the job's objects.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod ddl;
mod error;
mod ledger;
mod markers;
mod ship_job;
mod verify;

pub use ddl::{Definition, Engine, ddl};
pub use error::TableError;
pub use markers::Markers;
pub use verify::{Audit, Change, ChangeKind, Finding, Kind, Mode, verify};
