//! Why a call on a table failed. What an audit finds is not an error.

use logferry_bucket::BucketError;
use logferry_home::{ErrorKind, HomeError, TaskError};

/// A failed call.
#[derive(Clone, Debug, thiserror::Error)]
pub enum TableError {
    /// The job is not of a kind for which this can be done. The message has the fix.
    #[error("{0}")]
    Refused(String),
    /// The home or the bucket could not be used.
    #[error("{0}")]
    Failed(String),
    /// Someone has to put the bucket right first. The message has the fix.
    #[error("{0}")]
    Blocked(String),
    /// The bucket has changed in ways that the home must first adopt.
    #[error("{0}")]
    Behind(String),
}

impl From<TableError> for TaskError {
    fn from(error: TableError) -> Self {
        let kind = match error {
            TableError::Failed(_) => ErrorKind::Transient,
            TableError::Refused(_) | TableError::Blocked(_) => ErrorKind::Permanent,
            TableError::Behind(_) => ErrorKind::Conflict,
        };
        Self::new(kind, error)
    }
}

impl From<HomeError> for TableError {
    fn from(error: HomeError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<BucketError> for TableError {
    fn from(error: BucketError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<TaskError> for TableError {
    fn from(error: TaskError) -> Self {
        match error.kind {
            ErrorKind::Conflict => Self::Behind(error.message),
            _ => Self::Failed(error.message),
        }
    }
}
