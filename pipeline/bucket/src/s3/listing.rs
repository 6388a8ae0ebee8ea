//! Lists objects and unfinished uploads, with requests of our own.
//!
//! `object_store` cannot list uploads. Its listing of objects fails on any key that it would not
//! have written itself, such as another program's `a//b`, and takes a console's folders for files.

use std::fmt::Write;

use object_store::aws::AwsAuthorizer;
use object_store::client::{HttpErrorKind, HttpRequestBody, HttpService};
use object_store::path::Path;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::{RETRY, S3};
use crate::error::Cause;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// One page of either listing.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    #[serde(default, rename = "Contents", alias = "Upload")]
    entries: Vec<Entry>,
    is_truncated: bool,
    next_continuation_token: Option<String>,
    next_key_marker: Option<String>,
    next_upload_id_marker: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Entry {
    key: String,
    #[serde(default)]
    upload_id: String,
}

impl S3 {
    pub async fn list(&self, prefix: &str) -> Result<Vec<String>, Cause> {
        let entries = self.entries("list-type=2", prefix).await?;
        let keys = entries.iter().filter_map(|entry| entry.key.strip_prefix(&self.remote.prefix));
        Ok(keys.filter(|key| !key.is_empty() && !key.ends_with('/')).map(String::from).collect())
    }

    pub async fn sweep(&self, key_prefix: &str) -> Result<(), Cause> {
        let sweep = async {
            for upload in self.entries("uploads=", key_prefix).await? {
                if let Ok(path) = Path::parse(&upload.key) {
                    self.abort(&path, &upload.upload_id).await?;
                }
            }
            Ok(())
        };
        match sweep.await {
            // Write-only keys are common, and some stores lack the call.
            Err(Cause { status: Some(403 | 405 | 501), .. }) => Ok(()),
            other => other,
        }
    }

    async fn entries(&self, listing: &str, prefix: &str) -> Result<Vec<Entry>, Cause> {
        let prefix = format!("{}{prefix}", self.remote.prefix);
        let query = format!("{listing}&prefix={}", utf8_percent_encode(&prefix, RESERVED));
        let (mut entries, mut position) = (Vec::new(), String::new());
        loop {
            let page = self.page(&format!("{query}{position}")).await?;
            entries.extend(page.entries.into_iter().filter(|entry| entry.key.starts_with(&prefix)));
            if !page.is_truncated {
                return Ok(entries);
            }
            let last_position = std::mem::take(&mut position);
            for (name, marker) in [
                ("continuation-token", page.next_continuation_token),
                ("key-marker", page.next_key_marker),
                ("upload-id-marker", page.next_upload_id_marker),
            ] {
                if let Some(marker) = marker.filter(|marker| !marker.is_empty()) {
                    write!(position, "&{name}={}", utf8_percent_encode(&marker, RESERVED)).ok();
                }
            }
            if position.is_empty() || position == last_position {
                return Err(Cause::new("the store cut a listing short and gave no way to go on"));
            }
        }
    }

    async fn page(&self, query: &str) -> Result<Page, Cause> {
        let _permit = self.permits.take(0).await;
        let mut request = http::Request::get(format!("{}?{query}", self.address.url))
            .body(HttpRequestBody::empty())
            .map_err(|error| Cause::new(format!("cannot list that prefix: {error}")))?;
        let keys = self.keys.current().await?;
        AwsAuthorizer::new(&keys, "s3", &self.address.region).try_authorize(&mut request, None)?;
        let mut retries = 0..RETRY.max_retries;
        let xml = loop {
            let reply =
                async { self.transport.call(request.clone()).await?.into_body().bytes().await };
            match reply.await {
                Ok(xml) => break xml,
                Err(error)
                    if error.kind() == HttpErrorKind::Request && retries.next().is_some() =>
                {
                    tokio::time::sleep(RETRY.backoff.init_backoff).await;
                }
                Err(error) => {
                    return Err(
                        object_store::Error::Generic { store: "S3", source: error.into() }.into()
                    );
                }
            }
        };
        quick_xml::de::from_reader(&xml[..])
            .map_err(|_| Cause::new("the reply is not an S3 listing; check `endpoint`"))
    }
}
