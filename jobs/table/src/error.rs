//! Why a definition or an audit could not be made. What an audit finds is not an error.

use logferry_bucket::BucketError;
use logferry_home::{HomeError, TaskError};

/// A failed call.
#[derive(Clone, Debug, thiserror::Error)]
pub enum TableError {
    /// The job is not of a kind for which this can be done. The message has the fix.
    #[error("{0}")]
    Refused(String),
    /// The home or the bucket could not be used.
    #[error("{0}")]
    Failed(String),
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
        Self::Failed(error.message)
    }
}
