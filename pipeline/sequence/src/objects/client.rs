//! Requests to the object store, with absence as a value and errors that name the URL and the fix.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use logferry_bucket::BucketError;
use logferry_runtime::runtime;
use object_store::path::Path;
use object_store::{
    Error, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload, WriteMultipart,
};

use crate::checks;
use crate::contract::{Body, Position, StoreError};

/// Content up to this size takes one request. Larger content goes in parts of this size.
const PART_BYTES: u64 = 8 << 20;
const PARTS_MAX: u64 = 10_000;
const PARTS_IN_FLIGHT: usize = 2;

/// Runs requests to their end on the calling thread.
pub(super) fn block_on<T>(requests: impl Future<Output = T>) -> T {
    runtime().block_on(requests)
}

/// Keys are relative to the home.
pub(super) struct Client {
    pub store: Arc<dyn ObjectStore>,
    pub prefix: Path,
    pub home_url: String,
}

impl Client {
    pub fn new(store: Arc<dyn ObjectStore>, prefix: Path, url: &str) -> Self {
        Self { store, prefix, home_url: url.trim_end_matches('/').to_owned() }
    }

    pub fn path(&self, key: &str) -> Path {
        self.prefix.parts().chain(Path::from(key).parts()).collect()
    }

    pub fn url(&self, key: &str) -> String {
        format!("{}/{key}", self.home_url)
    }

    pub fn failed(&self, action: &str, key: &str, error: &Error) -> StoreError {
        let cause = BucketError::cause_in(error).unwrap_or_else(|| {
            let fix =
                "check that the bucket exists and that its endpoint (AWS_ENDPOINT_URL) answers";
            format!("{}; {fix}", error.to_string().replace(['\r', '\n'], " "))
        });
        StoreError::Unavailable(format!("cannot {action} {}: {cause}", self.url(key)))
    }

    fn if_present<T>(&self, key: &str, reply: Result<T, Error>) -> Result<Option<T>, StoreError> {
        match reply {
            Ok(value) => Ok(Some(value)),
            Err(Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.failed("read", key, &error)),
        }
    }

    pub async fn get(&self, key: &str) -> Result<Option<(Bytes, ObjectMeta)>, StoreError> {
        let get = async {
            let reply = self.store.get(&self.path(key)).await?;
            let meta = reply.meta.clone();
            Ok((reply.bytes().await?, meta))
        };
        self.if_present(key, get.await)
    }

    pub async fn head(&self, key: &str) -> Result<Option<ObjectMeta>, StoreError> {
        self.if_present(key, self.store.head(&self.path(key)).await)
    }

    /// Exactly the bytes in `range`, or `None` if there is no such object.
    pub async fn get_range(
        &self,
        key: &str,
        range: Range<u64>,
        position: Option<Position>,
    ) -> Result<Option<Bytes>, StoreError> {
        let fits = |bytes| checks::range(&range, bytes, position, &self.url(key));
        let mut failure = None;
        if !range.is_empty() {
            let reply = self.store.get_range(&self.path(key), range.clone()).await;
            match self.if_present(key, reply) {
                Ok(None) => return Ok(None),
                Ok(Some(bytes)) => {
                    return fits(range.start + bytes.len() as u64).map(|()| Some(bytes));
                }
                Err(error) => failure = Some(error),
            }
        }
        // Stores refuse an empty range, and one past the end, with an error like any other.
        let Some(meta) = self.head(key).await? else {
            return Ok(None);
        };
        fits(meta.size)?;
        failure.map_or(Ok(Some(Bytes::new())), Err)
    }

    /// Whether the condition in `mode` held. A request that was retried can fail its own condition.
    pub async fn put_if(&self, key: &str, bytes: Bytes, mode: PutMode) -> Result<bool, StoreError> {
        let path = self.path(key);
        match self.store.put_opts(&path, bytes.into(), mode.into()).await {
            Ok(_) => Ok(true),
            Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => Ok(false),
            Err(error) => Err(self.failed("write", key, &error)),
        }
    }

    pub async fn put(&self, key: &str, payload: PutPayload) -> Result<(), StoreError> {
        let reply = self.store.put(&self.path(key), payload).await;
        reply.map(drop).map_err(|error| self.failed("write", key, &error))
    }

    /// Stores content of any size. It is read outside the runtime, since reading it may block.
    pub fn upload(&self, key: &str, body: &dyn Body) -> Result<(), StoreError> {
        let held = body.bytes().min(PART_BYTES * (PARTS_IN_FLIGHT as u64 + 1));
        let _memory = block_on(logferry_bucket::reserve_body_memory(held));
        if body.bytes() <= PART_BYTES {
            return block_on(self.put(key, gather(body)?.into_iter().collect()));
        }
        let failed = |error| self.failed("write", key, &error);
        let upload = block_on(self.store.put_multipart(&self.path(key))).map_err(failed)?;
        let part_bytes = PART_BYTES.max(body.bytes().div_ceil(PARTS_MAX)) as usize;
        let mut parts = WriteMultipart::new_with_chunk_size(upload, part_bytes);
        let sent = checks::each_chunk(body, |mut chunk| {
            block_on(async {
                while !chunk.is_empty() {
                    parts.wait_for_capacity(PARTS_IN_FLIGHT).await?;
                    parts.put(chunk.split_to(part_bytes.min(chunk.len())));
                }
                Ok(())
            })
            .map_err(failed)
        });
        match sent {
            Ok(()) => block_on(parts.finish()).map(drop).map_err(failed),
            Err(error) => {
                let _ = block_on(parts.abort());
                Err(error)
            }
        }
    }

    pub async fn delete(&self, key: &str) -> Result<(), StoreError> {
        match self.store.delete(&self.path(key)).await {
            Ok(()) | Err(Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(self.failed("remove", key, &error)),
        }
    }

    /// Deletes what lies below `folder`: all of it, or the names that sort before `end`.
    pub async fn delete_below(&self, folder: &str, end: Option<&str>) -> Result<(), StoreError> {
        let end = end.map(|end| self.path(&format!("{folder}/{end}")));
        // Listings come in order of name, so this reads no further than it deletes.
        let selected = (self.store.list(Some(&self.path(folder))))
            .map_ok(|meta| meta.location)
            .try_take_while(move |path| {
                std::future::ready(Ok(end.as_ref().is_none_or(|end| path < end)))
            });
        let mut batches = selected.try_chunks(1000).boxed();
        let failed = |error| self.failed("remove", folder, &error);
        while let Some(batch) = batches.try_next().await.map_err(|error| failed(error.1))? {
            let mut replies = self.store.delete_stream(stream::iter(batch).map(Ok).boxed());
            while let Some(reply) = replies.next().await {
                match reply {
                    Ok(_) | Err(Error::NotFound { .. }) => {}
                    Err(error) => return Err(failed(error)),
                }
            }
        }
        Ok(())
    }
}

/// The chunks of a body that is known to be small.
pub(super) fn gather(body: &dyn Body) -> Result<Vec<Bytes>, StoreError> {
    let mut chunks = Vec::new();
    checks::each_chunk(body, |chunk| {
        chunks.push(chunk);
        Ok(())
    })?;
    Ok(chunks)
}
