//! Sends an object: in one request when it is small, otherwise in equal parts.
//!
//! An upload that fails or is dropped is aborted. If the abort fails too, it is tried again after
//! the next successful upload of that key. An object that is to be encrypted appears only once the
//! store has confirmed that it encrypts.

use std::collections::HashSet;
use std::sync::atomic::Ordering;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::{HeaderMap, Method};
use quick_xml::escape::partial_escape;
use serde::Deserialize;

use super::request::Request;
use super::{S3, encryption, error_reply};
use crate::content::Content;
use crate::error::Cause;
use crate::spec::Encryption;

/// The size of a multipart upload's parts, and so of the largest request body.
const PART_BYTES: u64 = 8 << 20;
const PARTS_MAX: u64 = 10_000;
const PARTS_AT_ONCE: usize = 4;
/// How long the cleanup after a failure may delay the error.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(2);
const INCOMPLETE_UPLOADS_MAX: usize = 4096;
/// Metadata that tells which attempt wrote an object.
const ATTEMPT: &str = "x-amz-meta-logferry-attempt";

/// What is stored beside an object's bytes.
#[derive(Clone, Copy)]
pub(crate) struct ObjectHeaders<'a> {
    pub content_type: &'a str,
    /// Whether the configured storage class applies.
    pub uses_storage_class: bool,
}

impl S3 {
    pub async fn upload(
        self: &Arc<Self>,
        key: &str,
        headers: ObjectHeaders<'_>,
        content: &Content,
    ) -> Result<(), Cause> {
        // A multipart upload shows whether the store encrypts while it can still be aborted.
        if content.stored.bytes <= PART_BYTES && self.is_encryption_settled() {
            let (path, headers) = (self.path(key)?, self.headers(headers));
            let (key, body) = (Some(path.as_ref()), content.section(0, PART_BYTES));
            self.send(Request { method: Method::PUT, key, headers, body, query: Vec::new() })
                .await?;
        } else {
            let mut upload = self.begin(key, headers).await?;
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

    /// Begins an upload, sends a part and aborts it. That takes all that a real upload does, such
    /// as the use of a KMS key, yet no object ever appears.
    pub async fn try_upload(self: &Arc<Self>, key: &str) -> Result<(), Cause> {
        let headers =
            ObjectHeaders { content_type: "application/octet-stream", uses_storage_class: true };
        let upload = self.begin(key, headers).await?;
        let sent = upload.send_parts(&Bytes::from_static(b"logferry").into()).await;
        let aborted = upload.abort().await;
        let explain =
            |what: &str, cause: Cause| Cause { text: format!("{what}: {cause}"), ..cause };
        sent.map_err(|cause| match (cause.status, self.encryption) {
            (None, _) => cause,
            (Some(403), None | Some(Encryption::Kms)) => explain(
                "cannot send a part of a multipart upload, which with a KMS key also takes kms:Decrypt",
                cause,
            ),
            _ => explain("cannot send a part of a multipart upload", cause),
        })?;
        aborted.map_err(|cause| explain("can write, but cannot abort a multipart upload", cause))
    }

    fn headers(&self, object: ObjectHeaders) -> Vec<(&'static str, String)> {
        let class = self.remote.storage_class.clone().filter(|_| object.uses_storage_class);
        let mut headers = self.encryption_headers.clone();
        headers.push(("content-type", object.content_type.to_owned()));
        headers.extend(class.map(|class| ("x-amz-storage-class", class)));
        headers
    }

    fn is_encryption_settled(&self) -> bool {
        self.encryption.is_none() || self.encrypts.load(Ordering::Relaxed)
    }

    fn note_encryption(&self, reply: &HeaderMap) {
        if self.encryption.is_some_and(|wanted| encryption::is_confirmed(wanted, reply)) {
            self.encrypts.store(true, Ordering::Relaxed);
        }
    }

    async fn begin(
        self: &Arc<Self>,
        key: &str,
        object: ObjectHeaders<'_>,
    ) -> Result<Upload, Cause> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Begun {
            upload_id: String,
        }
        let (path, attempt) = (self.path(key)?.to_string(), format!("{:032x}", fastrand::u128(..)));
        let request = Request {
            method: Method::POST,
            key: Some(&path),
            query: vec![("uploads", String::new())],
            headers: [self.headers(object), vec![(ATTEMPT, attempt.clone())]].concat(),
            ..Request::default()
        };
        // The store may have begun an upload whose id never reached us.
        let (reply, xml) = self.send(request).await.inspect_err(|_| self.sweep_later(key))?;
        self.note_encryption(&reply);
        let Begun { upload_id: id } = quick_xml::de::from_reader(&xml[..]).map_err(|_| {
            Cause::new("unexpected reply to the start of an upload; check `endpoint`")
        })?;
        Ok(Upload { s3: self.clone(), key: key.to_owned(), path, id, attempt, ended: false })
    }

    pub(super) async fn abort(&self, path: &str, id: &str) -> Result<(), Cause> {
        match self.send(about_upload(Method::DELETE, path, id)).await {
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

fn about_upload<'a>(method: Method, path: &'a str, id: &str) -> Request<'a> {
    Request { method, key: Some(path), query: vec![("uploadId", id.into())], ..Request::default() }
}

/// A multipart upload that the store has begun.
struct Upload {
    s3: Arc<S3>,
    key: String,
    /// The key with the bucket's prefix.
    path: String,
    id: String,
    attempt: String,
    ended: bool,
}

impl Upload {
    async fn send(&mut self, content: &Content) -> Result<(), Cause> {
        let parts = self.send_parts(content).await?;
        if let Err(cause) = self.complete(&parts).await
            && tokio::time::timeout(CLEANUP_TIMEOUT, self.has_completed()).await != Ok(true)
        {
            return Err(cause);
        }
        self.ended = true;
        Ok(())
    }

    /// The parts' numbers and entity tags, in order.
    async fn send_parts(&self, content: &Content) -> Result<Vec<(u64, String)>, Cause> {
        let part_bytes = PART_BYTES.max(content.stored.bytes.div_ceil(PARTS_MAX));
        let mut parts: Vec<_> = stream::iter(1..=content.stored.bytes.div_ceil(part_bytes).max(1))
            .map(|number| self.send_part(content, number, part_bytes))
            .buffer_unordered(PARTS_AT_ONCE)
            .try_collect()
            .await?;
        parts.sort_unstable();
        if !self.s3.is_encryption_settled() {
            return Err(Cause::new(
                "the store did not confirm `encryption`, so nothing was stored; make encryption \
                 the bucket's default and remove the setting, or use a store that has it",
            ));
        }
        Ok(parts)
    }

    async fn send_part(
        &self,
        content: &Content,
        number: u64,
        part_bytes: u64,
    ) -> Result<(u64, String), Cause> {
        let mut request = about_upload(Method::PUT, &self.path, &self.id);
        request.query.push(("partNumber", number.to_string()));
        request.body = content.section((number - 1) * part_bytes, part_bytes);
        let (reply, _) = self.s3.send(request).await?;
        self.s3.note_encryption(&reply);
        let tag = reply.get("etag").and_then(|tag| tag.to_str().ok());
        let tag =
            tag.ok_or_else(|| Cause::new("the store gave a part no ETag; check `endpoint`"))?;
        Ok((number, tag.to_owned()))
    }

    async fn complete(&self, parts: &[(u64, String)]) -> Result<(), Cause> {
        #[derive(Deserialize)]
        struct Completed {
            #[serde(rename = "ETag")]
            _tag: String,
        }
        let parts = String::from_iter(parts.iter().map(|(number, tag)| {
            let tag = partial_escape(tag);
            format!("<Part><ETag>{tag}</ETag><PartNumber>{number}</PartNumber></Part>")
        }));
        let mut request = about_upload(Method::POST, &self.path, &self.id);
        request.body = format!("<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>").into();
        let (reply, xml) = self.s3.send(request).await?;
        // The status goes out before the work is done, so 200 can be followed by an error.
        match quick_xml::de::from_reader(xml.trim_ascii_start()) {
            Ok(Completed { .. }) => Ok(()),
            Err(_) => Err(error_reply::describe(http::StatusCode::OK, &reply, &xml)),
        }
    }

    /// Whether the completion took effect although its reply was lost.
    async fn has_completed(&self) -> bool {
        let head = Request { method: Method::HEAD, key: Some(&self.path), ..Request::default() };
        let reply = self.s3.send(head).await;
        reply.is_ok_and(|(headers, _)| headers.get(ATTEMPT).is_some_and(|it| *it == self.attempt))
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
