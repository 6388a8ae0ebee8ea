//! Statistics over jobs' finished and failed tasks, as a differential dataflow.
//!
//! ```text
//! journals ─ tail ─┬─ periods ─ expire ─ count ─ totals ─┬─ report
//!                  ╰─ waits ─────────────────────────────╯
//! ```
//!
//! The journals are the only input and nothing is stored, so the figures cover every process that
//! uses the home and come back after a restart. The dataflow has a timely worker of its own and
//! writes nothing, so it cannot hold up a job.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod computation;
mod report;
mod service;
mod tail;
mod tally;
#[cfg(test)]
mod tests;
mod tracker;
mod waits;

pub use report::{Durations, MINUTES_MAX, Minute, Question, Report, ShardReport, Totals, Windows};
pub use service::Statistics;
pub use tracker::Tracker;
