//! A job's objects as an Apache Iceberg table of format version 2.
//!
//! The table is a view of the ledger of the job's objects. Its properties say how much of the ledger
//! it holds, and change in the same commit as its files. So each row enters it once, whatever became
//! of earlier commits and whatever other engines have expired since.
//!
//! ```text
//! load ─▶ write manifests ─▶ journal the commit ─▶ send it ─▶ load ─▶ journal its outcome
//! ```
//!
//! Only files that the job wrote are ever deleted, and only when no snapshot refers to them.

mod audit;
mod avro;
mod cleanup;
mod commands;
mod data_file;
mod directory;
mod error;
mod history;
mod journal;
mod lag;
mod manifest;
mod metadata;
mod plan;
mod repair;
mod rest;
mod schema;
mod snapshot;
mod storage;
mod view;
mod writer;

pub(crate) use audit::{TableAudit, audit, taken_over};
pub use commands::test_catalog;
pub(crate) use commands::{check_rewrite, commit_table, metadata_file};
pub use lag::uncommitted_rows;
pub(crate) use repair::{adopt, repair};
pub(crate) use storage::{path_of, without_attempt};
pub(crate) use view::IcebergView;
