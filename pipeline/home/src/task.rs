//! The id of a task, and why an attempt at it failed.

use std::fmt;

use logferry_bucket::BucketError;
use logferry_record::{HashKey, ShardId};
use serde::{Deserialize, Serialize};

use crate::{HomeError, Id};

/// A task's id, in the form of a UUID. Every attempt at the task has the same one.
pub fn task_id(job: Id, source: Id, shard: ShardId, task: u64) -> String {
    let hex = HashKey::of(format!("{job}/{source}/{shard}/{task}").as_bytes()).to_string();
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

/// What a retry can expect.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// It may succeed.
    Transient,
    /// It will fail the same way until someone fixes the cause.
    Permanent,
    /// The store that was asked has no such bucket.
    NoBucket,
    /// No attempt under this version can get as far as writing an object.
    Unencodable,
    /// The bucket has another window's objects with some of the same records.
    Conflict,
    /// Another process has finished or replanned the task, so the journal must be read again.
    Superseded,
}

impl ErrorKind {
    /// Whether retrying is pointless until someone fixes the cause.
    pub fn is_permanent(self) -> bool {
        matches!(self, Self::Permanent | Self::Unencodable | Self::Conflict)
    }
}

/// Why a step of a job failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct TaskError {
    /// The cause and the fix.
    pub message: String,
    /// What the function logged.
    pub log: String,
    /// What a retry can expect.
    pub kind: ErrorKind,
}

impl TaskError {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), log: String::new(), kind }
    }

    /// An error that may go away by itself.
    pub fn transient(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Transient, message)
    }

    /// An error that someone has to fix.
    pub fn permanent(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Permanent, message)
    }
}

impl From<HomeError> for TaskError {
    fn from(error: HomeError) -> Self {
        match error {
            HomeError::Damaged(_) | HomeError::Refused(_) => Self::permanent(error),
            _ => Self::transient(error),
        }
    }
}

impl From<BucketError> for TaskError {
    fn from(error: BucketError) -> Self {
        let kind =
            if error.is_missing_bucket() { ErrorKind::NoBucket } else { ErrorKind::Transient };
        Self::new(kind, error)
    }
}
