//! What can go wrong in a home, sorted by what the caller does next.

use std::fmt;

use logferry_sequence::StoreError;
use serde::{Deserialize, Serialize};

/// A failed call. Each message names the thing concerned and, where there is one, the fix.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
pub enum HomeError {
    /// Try again later. A write that ends so may or may not have happened.
    #[error("{0}")]
    Unavailable(String),
    /// Stored data cannot be read, and trying again does not help.
    #[error("{0}")]
    Damaged(String),
    /// Retention has removed what was asked for.
    #[error("{0}")]
    Expired(String),
    /// There is no room for more records now, and none were stored. Try again later.
    #[error("{0}")]
    Full(String),
    /// There is no such logstore, shard or job.
    #[error("{0}")]
    NotFound(String, Missing),
    /// The name is taken.
    #[error("{0}")]
    Exists(String),
    /// The request is wrong, and nothing was changed.
    #[error("{0}")]
    Refused(String),
}

/// What kind of thing was not found, so that a caller can say where to look for it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Missing {
    /// A logstore of that name.
    Logstore,
    /// A shard of that number.
    Shard,
    /// A job of that name.
    Job,
    /// Anything else.
    Other,
}

impl HomeError {
    /// The same error with `place` in front.
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        let (Self::Unavailable(message)
        | Self::Damaged(message)
        | Self::Expired(message)
        | Self::Full(message)
        | Self::NotFound(message, _)
        | Self::Exists(message)
        | Self::Refused(message)) = &mut self;
        *message = format!("{place}: {message}");
        self
    }
}

impl From<StoreError> for HomeError {
    fn from(error: StoreError) -> Self {
        let message = error.to_string();
        match error {
            StoreError::Unavailable(_) | StoreError::Missing(_) => Self::Unavailable(message),
            StoreError::Damaged { .. } | StoreError::Unusable(_) => Self::Damaged(message),
            StoreError::Trimmed { .. } => Self::Expired(message),
        }
    }
}
