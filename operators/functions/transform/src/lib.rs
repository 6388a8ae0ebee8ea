//! ETL functions that run inside the process: VRL programs and templates.
//!
//! A record comes through every step or gives no output at all. What a step leaves alone keeps its
//! place and its bytes. No failure's reason holds a record's data or a variable's value.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod coverage;
mod deadline;
mod hits;
mod json;
mod program;
mod reason;
mod row;
mod script;
mod step;
mod templates;
#[cfg(test)]
mod tests;
mod variables;

pub use coverage::unmasked;
pub use program::{Output, Program, RecordFailure};
pub use script::COMPILER_STACK_BYTES;
pub use step::Step;
pub use templates::parameter_names;
pub use variables::{Parameter, expand_variables};
