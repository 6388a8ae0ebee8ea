//! Tries what a shipping job will ask of a store, and leaves nothing there.

use std::sync::Arc;

use http::Method;

use super::S3;
use super::request::Request;
use crate::error::Cause;

impl S3 {
    /// Fails unless `key` could be uploaded. Gives a warning for each lesser thing that is missing.
    pub async fn probe(self: &Arc<Self>, key: &str) -> Result<Vec<String>, Cause> {
        self.try_upload(key).await?;
        let path = self.path(key)?;
        let read = self.send(Request {
            method: Method::GET,
            key: Some(path.as_ref()),
            ..Request::default()
        });
        let (objects, read, uploads) = tokio::join!(self.list(key), read, self.uploads(key));
        let read = read.err().filter(|cause| cause.code != "NoSuchKey");
        let mut warnings = Vec::new();
        if self.address.repeats_bucket {
            warnings.push(
                "the endpoint seems to name the bucket already, so every key would start with the \
                 bucket's name; if it does, set addressing = \"cname\""
                    .to_owned(),
            );
        }
        warnings.extend(objects.err().or(read).map(|cause| {
            format!(
                "objects cannot be listed and read, which `verify`, a restored home and a \
                 write-once bucket need: {cause}"
            )
        }));
        warnings.extend(uploads.err().as_ref().map(cannot_sweep));
        Ok(warnings)
    }
}

pub(super) fn cannot_sweep(cause: &Cause) -> String {
    let answer = cause.text.split(';').next().unwrap_or_default();
    format!(
        "unfinished uploads cannot be listed and removed ({answer}), so a killed process's parts \
         stay and are billed; give the bucket a lifecycle rule that aborts incomplete uploads"
    )
}
