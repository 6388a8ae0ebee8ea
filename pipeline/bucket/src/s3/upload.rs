//! Sends an object: in one request when it is small, otherwise in equal parts.
//!
//! An upload that fails or is dropped is aborted. If the abort fails too, it is tried again after
//! the next successful upload of that key.

use std::collections::HashSet;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{Attribute, Attributes, GetOptions, ObjectStore};

use super::S3;
use crate::content::Content;
use crate::error::Cause;
use crate::memory::PART_BYTES;

const PARTS_MAX: u64 = 10_000;
const PARTS_AT_ONCE: usize = 4;
/// How long the cleanup after a failure may delay the error.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(2);
const INCOMPLETE_UPLOADS_MAX: usize = 4096;

/// What is stored beside an object's bytes.
#[derive(Clone, Copy)]
pub(crate) struct ObjectHeaders<'a> {
    pub content_type: &'a str,
    /// Whether the configured storage class applies.
    pub uses_storage_class: bool,
}

/// Metadata that tells which attempt wrote an object.
fn attempt_metadata() -> Attribute {
    Attribute::Metadata("logferry-attempt".into())
}

impl S3 {
    pub async fn upload(
        self: &Arc<Self>,
        key: &str,
        headers: ObjectHeaders<'_>,
        content: &Content,
    ) -> Result<(), Cause> {
        let (path, attributes) = (self.path(key)?, self.attributes(headers));
        if content.stored.bytes <= PART_BYTES {
            let _permit = self.permits.take(content.stored.bytes).await;
            let body = content.read(0, PART_BYTES).await?;
            self.client.put_opts(&path, body, attributes.into()).await?;
        } else {
            let mut upload = self.begin(key, attributes).await?;
            if let Err(cause) = upload.send(content).await {
                tokio::time::timeout(CLEANUP_TIMEOUT, upload.abort()).await.ok();
                return Err(cause);
            }
        }
        let incomplete_uploads = self.incomplete_uploads().remove(key);
        if incomplete_uploads {
            // The object is safe, so a failure here must not fail its task.
            self.sweep(key).await.ok();
        }
        Ok(())
    }

    /// Starting an upload takes the same permission as a write, yet no object ever appears.
    pub async fn probe(self: &Arc<Self>, key: &str) -> Result<(), Cause> {
        let headers =
            ObjectHeaders { content_type: "application/octet-stream", uses_storage_class: true };
        let aborted = self.begin(key, self.attributes(headers)).await?.abort().await;
        aborted.map_err(|cause| Cause {
            text: format!("can write, but cannot abort a multipart upload: {cause}"),
            ..cause
        })
    }

    fn attributes(&self, headers: ObjectHeaders) -> Attributes {
        let mut attributes = Attributes::new();
        attributes.insert(Attribute::ContentType, headers.content_type.to_owned().into());
        if let Some(class) =
            self.remote.storage_class.clone().filter(|_| headers.uses_storage_class)
        {
            attributes.insert(Attribute::StorageClass, class.into());
        }
        attributes
    }

    async fn begin(
        self: &Arc<Self>,
        key: &str,
        mut attributes: Attributes,
    ) -> Result<Upload, Cause> {
        let (path, attempt) = (self.path(key)?, format!("{:032x}", fastrand::u128(..)));
        attributes.insert(attempt_metadata(), attempt.clone().into());
        let _permit = self.permits.take(0).await;
        let id = self.client.create_multipart_opts(&path, attributes.into()).await;
        // The store may have begun an upload whose id never reached us.
        let id = id.inspect_err(|_| self.sweep_later(key))?;
        Ok(Upload { s3: self.clone(), key: key.to_owned(), path, id, attempt, ended: false })
    }

    pub(super) async fn abort(&self, path: &Path, id: &String) -> Result<(), Cause> {
        match self.client.abort_multipart(path, id).await.map_err(Cause::from) {
            Err(cause) if cause.code != "NoSuchUpload" => Err(cause),
            _ => Ok(()),
        }
    }

    fn incomplete_uploads(&self) -> MutexGuard<'_, HashSet<String>> {
        self.incomplete_uploads.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn sweep_later(&self, key: &str) {
        let mut incomplete_uploads = self.incomplete_uploads();
        if incomplete_uploads.len() < INCOMPLETE_UPLOADS_MAX {
            incomplete_uploads.insert(key.to_owned());
        }
    }
}

/// A multipart upload that the store has begun.
struct Upload {
    s3: Arc<S3>,
    key: String,
    path: Path,
    id: String,
    attempt: String,
    ended: bool,
}

impl Upload {
    async fn send(&mut self, content: &Content) -> Result<(), Cause> {
        let part_bytes = PART_BYTES.max(content.stored.bytes.div_ceil(PARTS_MAX));
        let mut parts: Vec<_> = stream::iter(0..content.stored.bytes.div_ceil(part_bytes))
            .map(|index| self.send_part(content, index, part_bytes))
            .buffer_unordered(PARTS_AT_ONCE)
            .try_collect()
            .await?;
        parts.sort_unstable_by_key(|(index, _)| *index);
        let parts = parts.into_iter().map(|(_, part)| part).collect();
        if let Err(error) = self.s3.client.complete_multipart(&self.path, &self.id, parts).await
            && tokio::time::timeout(CLEANUP_TIMEOUT, self.has_completed()).await != Ok(true)
        {
            return Err(error.into());
        }
        self.ended = true;
        Ok(())
    }

    async fn send_part(
        &self,
        content: &Content,
        index: u64,
        part_bytes: u64,
    ) -> Result<(u64, PartId), Cause> {
        let _permit = self.s3.permits.take(part_bytes).await;
        let body = content.read(index * part_bytes, part_bytes).await?;
        Ok((index, self.s3.client.put_part(&self.path, &self.id, index as usize, body).await?))
    }

    /// Whether the completion took effect although its reply was lost.
    async fn has_completed(&self) -> bool {
        let head = GetOptions { head: true, ..GetOptions::default() };
        self.s3.client.get_opts(&self.path, head).await.is_ok_and(|object| {
            object.attributes.get(&attempt_metadata()).is_some_and(|value| **value == *self.attempt)
        })
    }

    async fn abort(mut self) -> Result<(), Cause> {
        self.s3.abort(&self.path, &self.id).await?;
        self.ended = true;
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if !self.ended {
            self.s3.sweep_later(&self.key);
            let (s3, path, id) = (self.s3.clone(), self.path.clone(), self.id.clone());
            logferry_runtime::runtime().spawn(async move { s3.abort(&path, &id).await });
        }
    }
}
