//! Buckets whose storage the caller supplies, such as a simulation's.

use bytes::Bytes;

use crate::catalog::{CatalogReply, CatalogRequest};
use crate::error::Cause;

/// Storage for small objects. Its calls return at once.
pub trait CustomStore: Send + Sync {
    /// Stores an object in place of any other with that key.
    fn put(&self, key: &str, content: Bytes) -> Result<(), CustomError>;

    /// Reads an object.
    fn get(&self, key: &str) -> Result<Option<Bytes>, CustomError>;

    /// Removes an object, if it is there.
    fn delete(&self, key: &str) -> Result<(), CustomError>;

    /// Every key that starts with `prefix`.
    fn list(&self, prefix: &str) -> Result<Vec<String>, CustomError>;

    /// Answers for the table catalog in front of it. An error is a request that got no reply.
    fn call_catalog(&self, _: &CatalogRequest<'_>) -> Result<CatalogReply, CustomError> {
        Err(CustomError { status: 501, code: "NotImplemented" })
    }
}

/// A failed call, as S3 would report it.
#[derive(Clone, Copy, Debug)]
pub struct CustomError {
    /// The HTTP status.
    pub status: u16,
    /// The error code, such as `NoSuchBucket`.
    pub code: &'static str,
}

impl From<CustomError> for Cause {
    fn from(CustomError { status, code }: CustomError) -> Self {
        Self { text: format!("{status} {code}"), status: Some(status), code: code.to_owned() }
    }
}
