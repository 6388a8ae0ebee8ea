//! Why a table could not be read or committed to.

use logferry_bucket::BucketError;
use logferry_home::{HomeError, Name};

use crate::error::TableError;

/// A failed step.
#[derive(Debug)]
pub(super) enum IcebergError {
    /// A metadata file is missing or unreadable, so the table has to be rebuilt.
    Damaged(String),
    /// Anything else. The message has the fix, if trying again is not enough.
    Failed(String),
}

pub(super) type Result<T> = std::result::Result<T, IcebergError>;

impl IcebergError {
    /// The error as the user of `job` sees it.
    pub fn of_job(self, job: &Name) -> TableError {
        TableError::Failed(match self {
            Self::Damaged(what) => format!(
                "the Iceberg table is damaged: {what}; `logferry verify {job} --repair` builds it \
                 again from the job's objects"
            ),
            Self::Failed(message) => message,
        })
    }
}

impl From<TableError> for IcebergError {
    fn from(error: TableError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<HomeError> for IcebergError {
    fn from(error: HomeError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<BucketError> for IcebergError {
    fn from(error: BucketError) -> Self {
        Self::Failed(error.to_string())
    }
}
