//! One attempt of an ETL function over a range of a shard.
//!
//! An attempt gives all of its output or none. Memory does not grow with the range, and a record is
//! blamed only for what the function did with it: never for an outage, a shutdown or a full disk.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod attempt;
mod children;
mod command;
mod dead_letters;
mod event;
mod exchange;
mod function;
mod in_process;
mod isolate;
mod log;
mod pile;
mod python;
#[cfg(test)]
mod tests;
mod url;

pub use attempt::{Call, Finished, Outcome};
pub use children::stop_children;
pub use dead_letters::revive;
pub use function::{Function, FunctionSpec, Input, Stage};
pub use in_process::Run;
pub use pile::SpillBuffer;
pub use python::{Ticket, set_ticket_office};
