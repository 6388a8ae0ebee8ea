//! Running jobs as timely dataflows.
//!
//! An [`Engine`] keeps nothing that matters: it can be killed at any moment, and any number of
//! workers and processes can go on from the home.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod engine;
mod housekeeping;
mod jobs;
mod kinds;
mod runner;
mod summary;
mod suspension;

pub use engine::{Engine, Launch};
pub use jobs::{Jobs, Selection};
pub use runner::Runner;
pub use summary::{JobSummary, Summary};
