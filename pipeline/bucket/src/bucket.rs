//! One interface over every kind of bucket. Keys are validated here, and errors get the bucket's
//! URL.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use bytes::Bytes;
use futures::future::join_all;

use crate::blocking::blocking;
use crate::content::{Body, Content, Stored};
use crate::custom::CustomStore;
use crate::directory::Directory;
use crate::error::{BucketError, Cause};
use crate::provider::{Environment, process_environment};
use crate::s3::{ObjectHeaders, S3};
use crate::spec::{BucketSpec, Location, check_key};
use crate::spool::{SpillTarget, Spool};

/// Deleting a file mostly waits for the disk, so a directory deletes many side by side.
const KEYS_FOR_A_THREAD: usize = 256;

/// A place for objects. Clones share connections, credentials and limits.
///
/// Its futures must run on a Tokio runtime. Dropping one leaves no partial object.
#[derive(Clone)]
pub struct Bucket {
    url: Arc<str>,
    scratch: Arc<Path>,
    pub(crate) backend: Backend,
}

#[derive(Clone)]
pub(crate) enum Backend {
    Directory(Arc<Directory>),
    S3(Arc<S3>),
    Custom(Arc<dyn CustomStore>),
}

impl Backend {
    pub fn new(spec: &BucketSpec, environment: Environment) -> Result<Self, BucketError> {
        // A refused URL is not quoted whole, since `s3://KEY:SECRET@NAME` is a common mistake.
        let name = spec.url.rsplit('@').next().unwrap_or_default();
        match spec.locate().map_err(|error| Cause::new(error.to_string()).at(name))? {
            Location::Directory(root) => Ok(Self::Directory(Arc::new(Directory::new(root)))),
            Location::Remote(remote) => S3::new(remote, spec, environment)
                .map(|store| Self::S3(Arc::new(store)))
                .map_err(|cause| cause.at(&spec.url)),
        }
    }

    pub fn shared(spec: &BucketSpec) -> Result<Self, BucketError> {
        static OPEN: LazyLock<Mutex<HashMap<BucketSpec, Backend>>> = LazyLock::new(Mutex::default);
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if !open.contains_key(spec) {
            open.insert(spec.clone(), Self::new(spec, &process_environment)?);
        }
        Ok(open[spec].clone())
    }
}

impl Bucket {
    /// Contacts and creates nothing, but fails when there are no keys. Large objects spill to
    /// `scratch` when they cannot spill to the bucket's own file system.
    pub fn open(spec: &BucketSpec, scratch: &Path) -> Result<Self, BucketError> {
        Ok(Self::on(Backend::shared(spec)?, spec, scratch))
    }

    /// A bucket with the URL in `spec`, kept in `store`.
    pub fn custom(store: Arc<dyn CustomStore>, spec: &BucketSpec, scratch: &Path) -> Self {
        Self::on(Backend::Custom(store), spec, scratch)
    }

    pub(crate) fn on(backend: Backend, spec: &BucketSpec, scratch: &Path) -> Self {
        Self { url: spec.url.as_str().into(), scratch: scratch.into(), backend }
    }

    /// Starts an object. Dropping the spool leaves nothing.
    pub fn spool(&self) -> Result<Spool, BucketError> {
        Ok(Spool::new(self.spill_target()))
    }

    /// Stores an object atomically and durably, in place of any other with that key.
    pub async fn publish(
        &self,
        key: &str,
        content_type: &str,
        spool: Spool,
    ) -> Result<Stored, BucketError> {
        let content = spool.finish().await.map_err(|cause| self.error(cause))?;
        self.store(key, ObjectHeaders { content_type, uses_storage_class: true }, content).await
    }

    /// Like [`Self::publish`], for markers. It leaves out the storage class, under which they
    /// might be archived and so unreadable.
    pub async fn put(
        &self,
        key: &str,
        content_type: &str,
        bytes: Bytes,
    ) -> Result<Stored, BucketError> {
        self.store(key, ObjectHeaders { content_type, uses_storage_class: false }, bytes.into())
            .await
    }

    async fn store(
        &self,
        key: &str,
        headers: ObjectHeaders<'_>,
        content: Content,
    ) -> Result<Stored, BucketError> {
        let stored = content.stored;
        match self.backend_for(key)? {
            Backend::Directory(directory) => {
                directory.run(key, move |it, key| it.store(key, &content)).await
            }
            Backend::S3(s3) => s3.upload(key, headers, &content).await,
            Backend::Custom(store) => match content.body {
                Body::Memory(bytes) => store.put(key, bytes).map_err(Cause::from),
                Body::File(_) => Err(Cause::new("the object is too large for this store")),
            },
        }
        .map_err(|cause| self.error(cause))?;
        Ok(stored)
    }

    /// Reads a small object whole.
    pub async fn get(&self, key: &str) -> Result<Option<Bytes>, BucketError> {
        match self.backend_for(key)? {
            Backend::Directory(directory) => directory.run(key, Directory::get).await,
            Backend::S3(s3) => s3.get(key).await,
            Backend::Custom(store) => store.get(key).map_err(Cause::from),
        }
        .map_err(|cause| self.error(cause))
    }

    /// Reads up to `length` bytes at the end of an object, and gives its size too.
    pub async fn read_end(
        &self,
        key: &str,
        length: u64,
    ) -> Result<Option<(u64, Bytes)>, BucketError> {
        match self.backend_for(key)? {
            Backend::Directory(directory) => {
                directory.run(key, move |it, key| it.read_end(key, length)).await
            }
            Backend::S3(s3) => s3.read_end(key, length).await,
            Backend::Custom(store) => store.get(key).map_err(Cause::from).map(|found| {
                found.map(|it| {
                    (it.len() as u64, it.slice(it.len().saturating_sub(length as usize)..))
                })
            }),
        }
        .map_err(|cause| self.error(cause))
    }

    /// Reads an object of any size to find its size and checksum.
    pub async fn inspect(&self, key: &str) -> Result<Option<Stored>, BucketError> {
        match self.backend_for(key)? {
            Backend::Directory(directory) => directory.run(key, Directory::inspect).await,
            Backend::S3(s3) => s3.inspect(key).await,
            Backend::Custom(store) => store
                .get(key)
                .map(|found| found.map(|it| Content::from(it).stored))
                .map_err(Cause::from),
        }
        .map_err(|cause| self.error(cause))
    }

    /// An object of any size as a local file, which is a temporary copy unless this is a directory.
    pub async fn download(&self, key: &str) -> Result<Option<(Stored, File)>, BucketError> {
        let target = self.spill_target();
        match self.backend_for(key)? {
            Backend::Directory(directory) => directory.run(key, Directory::open).await,
            Backend::S3(s3) => s3.download(key, &target).await,
            Backend::Custom(store) => store.get(key).map_err(Cause::from).and_then(|found| {
                let copy = |content: Content| {
                    let file = tempfile::tempfile()?;
                    content.copy_to(&file).map(|()| (content.stored, file))
                };
                found.map(|bytes| copy(bytes.into())).transpose().map_err(|e| target.cause(&e))
            }),
        }
        .map_err(|cause| self.error(cause))
    }

    /// Every key that starts with `prefix`, sorted. A prefix may end in the middle of a name.
    pub async fn list(&self, prefix: &str) -> Result<Vec<String>, BucketError> {
        let mut keys = match self.backend_under(prefix)? {
            Backend::Directory(directory) => directory.run(prefix, Directory::list).await,
            Backend::S3(s3) => s3.list(prefix).await,
            Backend::Custom(store) => store.list(prefix).map_err(Cause::from),
        }
        .map_err(|cause| self.error(cause))?;
        keys.sort_unstable();
        Ok(keys)
    }

    /// Removes objects durably. One that is not there counts as removed.
    pub async fn delete(&self, keys: &[String]) -> Result<(), BucketError> {
        keys.iter().try_for_each(|key| self.backend_for(key).map(drop))?;
        match &self.backend {
            Backend::Directory(directory) => {
                let parts = keys.chunks(KEYS_FOR_A_THREAD).map(<[_]>::to_vec);
                let parts = parts.map(|keys| directory.run("", move |it, _| it.delete(&keys)));
                join_all(parts).await.into_iter().collect()
            }
            Backend::S3(s3) => s3.delete(keys).await,
            Backend::Custom(store) => {
                keys.iter().try_for_each(|key| store.delete(key)).map_err(Cause::from)
            }
        }
        .map_err(|cause| self.error(cause))
    }

    /// Finds out whether objects can be written in the directory `prefix`, and leaves nothing.
    /// If they can, it gives a warning for each thing that the bucket lacks beside that.
    pub async fn probe(&self, prefix: &str) -> Result<Vec<String>, BucketError> {
        let key = match prefix.trim_end_matches('/') {
            "" => ".logferry-probe".to_owned(),
            directory => format!("{directory}/.logferry-probe"),
        };
        match self.backend_for(&key)? {
            Backend::Directory(directory) => {
                directory.run(&key, Directory::probe).await.map(|()| Vec::new())
            }
            Backend::S3(s3) => s3.probe(&key).await,
            Backend::Custom(_) => Ok(Vec::new()),
        }
        .map_err(|cause| self.error(cause))
    }

    /// Whether a deleted object stays in the bucket as an old version.
    pub async fn keeps_old_versions(&self) -> Result<bool, BucketError> {
        let Backend::S3(s3) = &self.backend else { return Ok(false) };
        s3.keeps_old_versions().await.map_err(|cause| self.error(cause))
    }

    /// Gets keys from their source, and does not use them.
    pub async fn probe_keys(&self) -> Result<(), BucketError> {
        let Backend::S3(s3) = &self.backend else { return Ok(()) };
        s3.keys.current().await.map(drop).map_err(|cause| self.error(cause))
    }

    /// Removes incomplete uploads of the keys that start with `key_prefix`. On S3 that is every
    /// unfinished upload, so one that is still running there fails and has to be tried again.
    pub async fn sweep(&self, key_prefix: &str) -> Result<(), BucketError> {
        match self.backend_under(key_prefix)? {
            Backend::Directory(directory) => directory.run(key_prefix, Directory::sweep).await,
            Backend::S3(s3) => s3.sweep(key_prefix).await,
            Backend::Custom(_) => Ok(()),
        }
        .map_err(|cause| self.error(cause))
    }

    /// Runs blocking work on a downloaded object. A custom store's work stays on this thread.
    pub async fn run_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, BucketError> {
        match self.backend {
            Backend::Custom(_) => Ok(work()),
            _ => blocking(|| Ok(work())).await.map_err(|cause| self.error(cause)),
        }
    }

    fn backend_for(&self, key: &str) -> Result<&Backend, BucketError> {
        check_key(key).map_err(|text| self.error(Cause::new(text)))?;
        Ok(&self.backend)
    }

    fn backend_under(&self, prefix: &str) -> Result<&Backend, BucketError> {
        match prefix.rsplit_once('/') {
            Some((directory, _)) => self.backend_for(directory),
            None => Ok(&self.backend),
        }
    }

    fn error(&self, cause: Cause) -> BucketError {
        cause.at(&self.url)
    }

    fn spill_target(&self) -> SpillTarget {
        let directory = match &self.backend {
            Backend::Directory(directory) => Some(directory.clone()),
            _ => None,
        };
        SpillTarget { url: self.url.clone(), scratch: self.scratch.clone(), directory }
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.url)
    }
}

impl fmt::Debug for Bucket {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Bucket").field(&self.url).finish()
    }
}
