//! Buckets: a directory, S3, or Alibaba OSS through its S3 endpoint.
//!
//! An object appears whole or not at all, and is durable once it is published. Memory does not
//! grow with an object's size. A failure comes back within seconds as one readable line, and
//! trying again for longer is the caller's job.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod blocking;
mod bucket;
mod catalog;
mod content;
mod credentials;
mod custom;
mod directory;
mod endpoint;
mod error;
mod memory;
mod places;
mod provider;
mod s3;
mod spec;
mod spool;
mod storage_class;
#[cfg(test)]
mod tests;

pub use bucket::Bucket;
pub use catalog::{CatalogClient, CatalogReply, CatalogRequest};
pub use content::Stored;
pub use custom::{CustomError, CustomStore};
pub use endpoint::EndpointId;
pub use error::BucketError;
pub use memory::{limit_upload_memory, reserve_body_memory};
pub use places::{input_store, object_store, register_buckets};
pub use spec::{Addressing, BucketSpec, Credentials, Encryption, Role};
pub use spool::Spool;
