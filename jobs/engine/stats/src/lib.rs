//! Statistics over jobs' finished and failed tasks, as a differential dataflow.
//!
//! ```text
//! journals ─ follower ─┬─ periods ─ expire ─ count ─ totals ─┬─ report
//!                      ╰─ lag ───────────────────────────────╯
//! ```
//!
//! The journals are the only input and nothing is stored, so the figures cover every process that
//! uses the home and come back after a restart. The dataflow has a timely worker of its own and
//! writes nothing, so it cannot hold up a job.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod computation;
mod follower;
mod lag;
mod report;
mod service;
mod sums;
#[cfg(test)]
mod tests;
mod tracker;

pub use report::{
    Durations, MINUTES_MAX, Minute, Report, ShardReport, StatsQuery, Totals, Windows,
};
pub use service::Statistics;
pub use tracker::Tracker;
