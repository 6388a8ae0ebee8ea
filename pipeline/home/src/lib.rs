//! The home: logstores, job definitions and progress, each kept in a sequence.
//!
//! Any number of processes may use one home at once. A call that returns `Ok` has made its change
//! durable. All calls block, so they belong off the timely workers.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod activity;
mod backup;
mod catalog;
mod delivery;
mod doctor;
mod epochs;
mod error;
mod fault;
mod free_space;
mod gaps;
mod heartbeat;
mod home;
mod jobs;
pub mod journal;
mod ledger;
mod logstores;
mod migration;
mod names;
mod payload;
mod retention;
mod shard;
mod staging;
mod store;
mod task;

pub use activity::ACTIVE_FOR;
pub use backup::Backup;
pub use catalog::{Catalog, Change, DeletedJob, Job, Logstore, ShardInfo, SpecVersion};
pub use delivery::{Route, TargetShard};
pub use doctor::{Damage, Diagnosis, LostRecords, Remedy, doctor};
pub use epochs::ShardClock;
pub use error::{HomeError, Missing};
pub use fault::fault_point;
pub use gaps::{Gap, GapCause};
pub use heartbeat::{ActiveError, Heartbeat};
pub use home::{BucketOpener, Home};
pub use jobs::{Backlog, StartAt};
pub use ledger::{Ledger, Logged, State};
pub use logstores::{SHARDS_DEFAULT, SHARDS_MAX};
pub use names::{Id, Name};
pub use payload::{BatchHead, Payload};
pub use shard::{BatchHeader, Batches, Bookmark, Page, ProducerSequence, Shard, ShardTail};
pub use staging::{OutputJournal, Staged};
pub use task::{ErrorKind, TaskError, task_id};

#[cfg(test)]
mod tests;
