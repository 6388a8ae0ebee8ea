//! One attempt of an ETL function over a range of a shard.
//!
//! An attempt gives all of its output or none. Memory does not grow with the range, and a record is
//! dead-lettered only for what the function did with it: never for an outage, a shutdown or a full
//! disk. VRL and templates that came through the API run in the `sandbox`.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod attempt;
mod call;
mod cancel;
mod children;
mod command;
mod dead_letters;
mod dry_run;
mod error;
mod event;
mod function;
mod in_process;
mod isolate;
mod log;
mod python;
mod sandbox;
mod spill;
mod steps;
mod streaming;
#[cfg(test)]
mod tests;
mod url;

pub use attempt::Admission;
pub use call::{Call, CallOutput, CallResult};
pub use cancel::{CancelToken, Canceller};
pub use children::stop_children;
pub use dead_letters::original_records;
pub use dry_run::{DryRun, DryRunError};
pub use function::{Function, FunctionSpec, Input, Stage};
pub use in_process::InProcessCall;
pub use python::{TemporaryKey, set_key_issuer};
pub use sandbox::child::init_sandbox;
pub use sandbox::slots::Tenant;
pub use spill::SpillBuffer;
