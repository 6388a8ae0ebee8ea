//! A bucket behind the S3 protocol. `object_store` reads it, and `request` writes and lists it.
//!
//! Keys are stored exactly as given. Every request has a known length and a signed checksum, and
//! none sets `Content-Encoding`, under which HTTP clients would unpack a `.gz` object unasked.

pub(crate) mod address;
mod encryption;
mod error_reply;
mod listing;
mod permits;
mod probe;
pub(crate) mod request;
pub(crate) mod transport;
mod upload;
mod versioning;

use std::collections::HashSet;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use bytes::Bytes;
use futures::{TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{BackoffConfig, GetOptions, GetRange, GetResult, ObjectStore, RetryConfig};

use crate::content::{Checksummer, Stored};
use crate::credentials::{CredentialCache, KeyContext};
use crate::error::Cause;
use crate::provider::{Environment, OSS};
use crate::spec::{BucketSpec, Encryption, Remote};
use crate::spool::SpillTarget;
use address::Address;
use permits::RequestPermits;
use transport::Transport;
pub(crate) use upload::ObjectHeaders;

const KEY_BYTES_MAX: usize = 1024;
const DELETES_AT_ONCE: usize = 8;

/// Enough for a brief outage. Callers retry for longer, and show the cause meanwhile.
const RETRY: RetryConfig = RetryConfig {
    max_retries: 2,
    retry_timeout: Duration::from_secs(60),
    backoff: BackoffConfig {
        init_backoff: Duration::from_millis(50),
        max_backoff: Duration::from_millis(500),
        base: 4.0,
    },
};

pub(crate) struct S3 {
    remote: Remote,
    address: Address,
    pub keys: Arc<CredentialCache>,
    pub transport: Transport,
    client: AmazonS3,
    permits: RequestPermits,
    /// Keys that may have an upload which could not be aborted when it failed.
    incomplete_uploads: Mutex<HashSet<String>>,
    /// Limits the warning that uploads cannot be listed to one.
    sweep_warning: Once,
    encryption: Option<Encryption>,
    encryption_headers: Vec<(&'static str, String)>,
    /// Whether the store has confirmed `encryption`.
    encrypts: AtomicBool,
}

impl S3 {
    pub fn new(remote: Remote, spec: &BucketSpec, environment: Environment) -> Result<Self, Cause> {
        let ca_file =
            spec.ca_file.clone().or_else(|| environment("AWS_CA_BUNDLE").map(PathBuf::from));
        let (provider, ca_file) = (remote.provider, ca_file.as_deref());
        let address = Address::resolve(&remote, spec, environment);
        let context = KeyContext {
            provider,
            environment,
            address: address.as_ref().map_err(Cause::clone),
            ca_file,
        };
        let keys = Arc::new(CredentialCache::new(spec.credentials.as_ref(), &context)?);
        let address = address?;
        let transport = Transport::new(&address.url, ca_file, keys.clone())?;
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(&remote.name)
            .with_region(&address.region)
            // This tells the builder that the endpoint already names the bucket, in either style.
            .with_virtual_hosted_style_request(true)
            .with_endpoint(address.base())
            .with_credentials(keys.clone())
            .with_http_connector(transport.clone())
            .with_retry(RETRY)
            .with_disable_bulk_delete(*remote.provider == OSS);
        let encryption_headers = encryption::headers(spec, provider);
        if *provider != OSS {
            // A home writes through this client.
            for (name, value) in &encryption_headers {
                let key = if name.ends_with("key-id") {
                    "aws_sse_kms_key_id"
                } else {
                    "aws_server_side_encryption"
                };
                builder = builder.with_config(key.parse()?, value);
            }
        }
        Ok(Self {
            remote,
            address,
            keys,
            transport,
            client: builder.build()?,
            permits: RequestPermits::new(),
            incomplete_uploads: Mutex::default(),
            sweep_warning: Once::new(),
            encryption: spec.encryption,
            encryption_headers,
            encrypts: AtomicBool::new(false),
        })
    }

    pub fn store(&self) -> Result<(Arc<dyn ObjectStore>, Path), Cause> {
        Ok((Arc::new(self.client.clone()), self.path("")?))
    }

    fn path(&self, key: &str) -> Result<Path, Cause> {
        let key = format!("{}{key}", self.remote.prefix);
        if key.len() > KEY_BYTES_MAX {
            return Err(Cause::new(format!(
                "a key of {} bytes is over the limit of {KEY_BYTES_MAX}; shorten the prefix or partition",
                key.len()
            )));
        }
        // `Path::from` would percent-encode some characters into the stored key.
        Path::parse(key).map_err(|error| Cause::new(error.to_string()))
    }

    async fn open(&self, key: &str, range: Option<GetRange>) -> Result<Option<GetResult>, Cause> {
        let options = GetOptions { range, ..GetOptions::default() };
        match self.client.get_opts(&self.path(key)?, options).await {
            Ok(object) => Ok(Some(object)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn get(&self, key: &str) -> Result<Option<Bytes>, Cause> {
        let _permit = self.permits.take(false).await;
        let Some(object) = self.open(key, None).await? else { return Ok(None) };
        Ok(Some(object.bytes().await?))
    }

    /// Each key has its own request, since OSS and some other stores lack the call for many.
    pub async fn delete(&self, keys: &[String]) -> Result<(), Cause> {
        let delete = |key| async move {
            let path = self.path(key)?;
            let (method, key) = (http::Method::DELETE, Some(path.as_ref()));
            match self.send(request::Request { method, key, ..Default::default() }).await {
                Err(cause) if cause.code != "NoSuchKey" => Err(cause),
                _ => Ok(()),
            }
        };
        stream::iter(keys.iter().map(|key| Ok(key.as_str())))
            .try_for_each_concurrent(DELETES_AT_ONCE, delete)
            .await
    }

    pub async fn read_end(&self, key: &str, length: u64) -> Result<Option<(u64, Bytes)>, Cause> {
        let _permit = self.permits.take(false).await;
        let Some(object) = self.open(key, Some(GetRange::Suffix(length))).await? else {
            return Ok(None);
        };
        Ok(Some((object.meta.size, object.bytes().await?)))
    }

    pub async fn inspect(&self, key: &str) -> Result<Option<Stored>, Cause> {
        self.read_chunks(key, |_| Ok(())).await
    }

    pub async fn download(
        &self,
        key: &str,
        target: &SpillTarget,
    ) -> Result<Option<(Stored, File)>, Cause> {
        let mut file = target.create_file().map_err(|error| target.cause(&error))?;
        let write = |chunk: &[u8]| file.write_all(chunk).map_err(|error| target.cause(&error));
        Ok(self.read_chunks(key, write).await?.map(|stored| (stored, file)))
    }

    async fn read_chunks(
        &self,
        key: &str,
        mut visit: impl FnMut(&[u8]) -> Result<(), Cause>,
    ) -> Result<Option<Stored>, Cause> {
        let _permit = self.permits.take(true).await;
        let Some(object) = self.open(key, None).await? else { return Ok(None) };
        let (mut chunks, mut checksummer) = (object.into_stream(), Checksummer::default());
        while let Some(chunk) = chunks.try_next().await? {
            checksummer.add(&chunk);
            visit(&chunk)?;
        }
        Ok(Some(checksummer.finish()))
    }
}
