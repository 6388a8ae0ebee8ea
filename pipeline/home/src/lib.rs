//! The home: logstores, job definitions and progress, each kept in a sequence.
//!
//! Any number of processes may use one home at once. A call that returns `Ok` has made its change
//! durable. All calls block, so they belong off the timely workers.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod catalog;
mod delivery;
mod error;
mod fault;
mod home;
mod jobs;
pub mod journal;
mod ledger;
mod logstores;
mod names;
mod payload;
mod presence;
mod retention;
mod shard;
mod staging;
mod task;

pub use catalog::{Catalog, Change, DeletedJob, Job, Logstore, ShardInfo, SpecVersion};
pub use delivery::{Route, TargetShard};
pub use error::HomeError;
pub use fault::fault_point;
pub use home::{BucketOpener, Home};
pub use jobs::{Backlog, StartAt};
pub use ledger::{Ledger, Logged, State};
pub use logstores::{SHARDS_DEFAULT, SHARDS_MAX};
pub use names::{Id, Name};
pub use payload::{BatchHead, Payload};
pub use presence::{ActiveError, Heartbeat};
pub use shard::{BatchHeader, Batches, Bookmark, Page, ProducerSequence, Shard, ShardTail};
pub use staging::{OutputJournal, Staged};
pub use task::{ErrorKind, TaskError, task_id};

#[cfg(test)]
mod tests;
