//! A shipping job's bucket as a table: its completion markers, its Iceberg metadata, its definition
//! for a query engine, and its audit. All are views of one ledger of the job's objects, which compaction and
//! rewrites change by replacing objects.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod compact;
mod contents;
mod ddl;
mod error;
mod iceberg;
mod ledger;
mod markers;
mod replace;
mod rewrite;
mod ship_job;
mod verify;
mod views;

pub use compact::{CompactOptions, Compaction, compact};
pub use contents::{Contents, ContentsReader};
pub use ddl::{Definition, Engine, ddl};
pub use error::TableError;
pub use iceberg::{test_catalog, uncommitted_rows};
pub use replace::check_not_restored;
pub use rewrite::{
    BucketVersions, LogstoreCopy, PartitionRange, PastRewrite, Repeat, RewriteReport,
    RewriteRequest, RewriteTotals, SampleRow, abandon_rewrite, past_rewrites, rewrite,
};
pub use verify::{Audit, Change, ChangeKind, Finding, Kind, Mode, verify};
pub use views::{ShipTable, TableSettings};
