//! Asks whether a bucket keeps the objects that are deleted from it.

use serde::Deserialize;

use super::S3;
use super::request::Request;
use crate::error::Cause;

/// The root's name is checked, since a store that lacks the call may answer with its objects.
#[derive(Deserialize)]
enum Reply {
    VersioningConfiguration {
        #[serde(rename = "Status", default)]
        status: String,
    },
}

impl S3 {
    /// Versions that were made before versioning was suspended are kept too.
    pub async fn keeps_old_versions(&self) -> Result<bool, Cause> {
        let query = vec![("versioning", String::new())];
        let (_, xml) = self.send(Request { query, ..Request::default() }).await?;
        let Reply::VersioningConfiguration { status } = quick_xml::de::from_reader(&xml[..])
            .map_err(|_| Cause::new("the reply says nothing of versioning"))?;
        Ok(matches!(status.as_str(), "Enabled" | "Suspended"))
    }
}
