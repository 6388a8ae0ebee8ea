//! Buckets: a directory, S3, or Alibaba OSS through its S3 endpoint.
//!
//! An object appears whole or not at all, and is durable once it is published. Memory does not
//! grow with an object's size. A failure comes back within seconds as one readable line, and
//! trying again for longer is the caller's job.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod bucket;
mod custom;
mod directory;
mod error;
mod keys;
mod provider;
mod s3;
mod spec;
mod spool;
#[cfg(test)]
mod tests;

use logferry_runtime::runtime;

pub use bucket::{Bucket, object_store};
pub use custom::{CustomError, CustomStore};
pub use error::BucketError;
pub use spec::{BucketSpec, Credentials};
pub use spool::{Spool, Stored};

/// Runs file work off the runtime's two threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, error::Fault> + Send + 'static,
) -> Result<T, error::Fault> {
    runtime().spawn_blocking(work).await.map_err(|error| error::Fault::new(error.to_string()))?
}
