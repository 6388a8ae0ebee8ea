//! Lists objects and unfinished uploads, with requests of our own.
//!
//! `object_store` cannot list uploads. Its listing of objects fails on any key that it would not
//! have written itself, such as another program's `a//b`, and takes a console's folders for files.

use serde::Deserialize;

use super::S3;
use super::probe::cannot_sweep;
use super::request::Request;
use crate::error::Cause;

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
pub(super) struct Entry {
    key: String,
    #[serde(default)]
    upload_id: String,
}

impl S3 {
    pub async fn list(&self, prefix: &str) -> Result<Vec<String>, Cause> {
        let entries = self.entries(("list-type", "2"), prefix).await?;
        let keys = entries.iter().filter_map(|entry| entry.key.strip_prefix(&self.remote.prefix));
        Ok(keys.filter(|key| !key.is_empty() && !key.ends_with('/')).map(String::from).collect())
    }

    pub(super) async fn uploads(&self, key_prefix: &str) -> Result<Vec<Entry>, Cause> {
        let mut uploads = self.entries(("uploads", ""), key_prefix).await?;
        // A store that lacks the call may answer with its objects.
        uploads.retain(|upload| !upload.upload_id.is_empty());
        Ok(uploads)
    }

    pub async fn sweep(&self, key_prefix: &str) -> Result<(), Cause> {
        let sweep = async {
            for upload in self.uploads(key_prefix).await? {
                self.abort(&upload.key, &upload.upload_id).await?;
            }
            Ok(())
        };
        match sweep.await {
            // Write-only keys are common, and some stores lack the call.
            Err(cause @ Cause { status: Some(400 | 403 | 405 | 501), .. }) => {
                let (scheme, name) = (self.remote.provider.scheme, &self.remote.name);
                let warn = || tracing::warn!("{scheme}://{name}: {}", cannot_sweep(&cause));
                self.sweep_warning.call_once(warn);
                Ok(())
            }
            other => other,
        }
    }

    async fn entries(
        &self,
        (listing, version): (&'static str, &str),
        prefix: &str,
    ) -> Result<Vec<Entry>, Cause> {
        let prefix = format!("{}{prefix}", self.remote.prefix);
        let (mut entries, mut position) = (Vec::new(), Vec::new());
        loop {
            let mut query = vec![(listing, version.to_owned()), ("prefix", prefix.clone())];
            query.extend(position.clone());
            let (_, xml) = self.send(Request { query, ..Request::default() }).await?;
            let page: Page = quick_xml::de::from_reader(&xml[..])
                .map_err(|_| Cause::new("the reply is not an S3 listing; check `endpoint`"))?;
            entries.extend(page.entries.into_iter().filter(|entry| entry.key.starts_with(&prefix)));
            if !page.is_truncated {
                return Ok(entries);
            }
            let markers = [
                ("continuation-token", page.next_continuation_token),
                ("key-marker", page.next_key_marker),
                ("upload-id-marker", page.next_upload_id_marker),
            ];
            let given = |(name, marker): (_, Option<String>)| {
                Some((name, marker.filter(|it| !it.is_empty())?))
            };
            let next = Vec::from_iter(markers.into_iter().filter_map(given));
            if next.is_empty() || next == position {
                return Err(Cause::new("the store cut a listing short and gave no way to go on"));
            }
            position = next;
        }
    }
}
