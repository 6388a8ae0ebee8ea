//! Reads the rows of a shipped object, and fails unless they are those that the ledger records.

use std::sync::Arc;

use logferry_bucket::BucketError;
use logferry_encode::{Content, EncodeError, ReadRowsError, Rows, read_rows};
use logferry_home::journal::Object;

use crate::plan::ShipPlan;

/// An object of up to this size is read into memory.
pub(crate) const SMALL_OBJECT_BYTES: u64 = 256 << 10;

/// An object in a job's ledger.
#[derive(Clone)]
pub struct Input {
    /// The version that it was written with.
    pub plan: Arc<ShipPlan>,
    /// What the ledger says of it.
    pub object: Object,
}

/// Why objects could not be written again. Nothing has been uploaded.
#[derive(Debug, thiserror::Error)]
pub enum MergeError {
    /// An object is not in the bucket.
    #[error("{url} is missing; `logferry verify` says what can be done")]
    Missing {
        /// Where it should be.
        url: String,
    },
    /// An object is in a storage class that cannot be read.
    #[error("{url} is archived; restore it in the bucket first")]
    Archived {
        /// Where it is.
        url: String,
    },
    /// An object is damaged, or was edited.
    #[error("{url} is not as it was shipped: {why}; `logferry verify` says what can be done")]
    Changed {
        /// Where it is.
        url: String,
        /// How it differs.
        why: String,
    },
    /// The bucket could not be used.
    #[error(transparent)]
    Bucket(#[from] BucketError),
    /// The new rows cannot be made or written. The same input fails the same way again.
    #[error("{0}")]
    Encode(String),
    /// The caller asked for no more.
    #[error("it was stopped")]
    Stopped,
}

impl From<EncodeError> for MergeError {
    fn from(error: EncodeError) -> Self {
        Self::Encode(error.to_string())
    }
}

impl Input {
    /// Where it is.
    pub fn url(&self) -> String {
        self.plan.url_of(&self.object.key)
    }

    pub(crate) async fn fetch(&self) -> Result<Content, MergeError> {
        let (bucket, key) = (&self.plan.bucket, &self.object.key);
        let content = match self.object.bytes {
            ..=SMALL_OBJECT_BYTES => bucket.get(key).await.map(|it| it.map(Content::Memory)),
            _ => bucket.download(key).await.map(|it| it.map(|(_, file)| Content::File(file))),
        };
        match content {
            Err(error) if error.is_archived() => Err(MergeError::Archived { url: self.url() }),
            content => content?.ok_or_else(|| MergeError::Missing { url: self.url() }),
        }
    }

    /// Visits its rows. Whether they were the right ones is known only once this has returned.
    pub(crate) fn read(
        &self,
        content: &Content,
        mut visit: impl FnMut(Rows) -> Result<(), MergeError>,
    ) -> Result<(), MergeError> {
        let mut count = 0;
        let content = content.try_clone().map_err(|error| self.changed(error.to_string()))?;
        let read = read_rows(&self.plan.encoding, content, |rows| {
            count += rows.count() as u64;
            visit(rows)
        });
        match read {
            Ok(digest) if (digest, count) == (self.object.digest, self.object.rows) => Ok(()),
            Ok(_) => Err(self.changed("it has other rows".to_owned())),
            Err(ReadRowsError::Unreadable(why)) => Err(self.changed(why)),
            Err(ReadRowsError::Visitor(error)) => Err(error),
        }
    }

    pub(crate) fn changed(&self, why: String) -> MergeError {
        MergeError::Changed { url: self.url(), why }
    }
}
