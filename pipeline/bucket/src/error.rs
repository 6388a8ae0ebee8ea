//! Errors, each one line: where, the cause, and the fix.
//!
//! Nothing here quotes a key or the body of a reply, which can echo a signed request.

use std::error::Error;
use std::io;
use std::path::Path;

/// Why a bucket could not do what was asked. Trying again is always safe.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{url}: {cause}")]
pub struct BucketError {
    url: String,
    cause: Cause,
}

impl BucketError {
    /// The store said that there is no such bucket, so nothing was written.
    pub fn is_missing_bucket(&self) -> bool {
        self.cause.code == "NoSuchBucket"
    }

    /// The store understood the request and does not allow it: the keys lack the right, the call
    /// is not offered, or the object may not be replaced.
    pub fn is_denied(&self) -> bool {
        matches!(self.cause.status, Some(403 | 405 | 409 | 412 | 501))
    }

    /// The bucket is write-once, and has the object already.
    pub fn is_immutable(&self) -> bool {
        self.cause.code == "FileImmutable" || self.cause.status == Some(412)
    }

    /// The object is in an archive, and cannot be read until it is restored.
    pub fn is_archived(&self) -> bool {
        self.cause.code == "InvalidObjectState"
    }

    /// The cause and its fix, if the transport or the source of keys has given them for `error`.
    pub fn cause_in(error: &object_store::Error) -> Option<String> {
        causes(error)
            .find_map(|cause| cause.downcast_ref::<Cause>())
            .map(|it| it.text.replace(char::is_control, " "))
    }

    /// Describes a failure of a store that [`crate::object_store`] made.
    pub fn from_store(url: &str, error: object_store::Error) -> Self {
        Cause::from(error).at(url)
    }
}

/// A cause and its fix, without the bucket's URL.
#[derive(Clone, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("{text}")]
pub(crate) struct Cause {
    pub text: String,
    /// The HTTP status, if the store answered. A directory that denies access counts as 403.
    pub status: Option<u16>,
    /// The store's name for the error, or empty.
    pub code: String,
}

impl Cause {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A reply that is neither a success nor a failure of the store, such as a missing key.
    pub fn answered(status: http::StatusCode, code: &[u8]) -> Self {
        let (status, code) = (status.as_u16(), String::from_utf8_lossy(code).into_owned());
        let text = match status {
            412 => "the store answered that the object exists, and may not be replaced".to_owned(),
            _ => format!("the store answered {status} {code}"),
        };
        Self { text, status: Some(status), code }
    }

    /// A failure to `action` a local `path`.
    pub fn io(action: &str, path: &Path, error: &io::Error) -> Self {
        use io::ErrorKind::*;
        let fix = match error.kind() {
            StorageFull | QuotaExceeded => "; free some space there",
            PermissionDenied | ReadOnlyFilesystem => "; give this user access, or use another path",
            NotADirectory | IsADirectory | AlreadyExists => "; move what is in the way",
            InvalidFilename => "; shorten the prefix, partition or suffix",
            _ => "",
        };
        let text = format!("cannot {action} {}: {error}{fix}", path.display());
        Self { status: (error.kind() == PermissionDenied).then_some(403), ..Self::new(text) }
    }

    pub fn at(mut self, url: &str) -> BucketError {
        self.text = self.text.replace(char::is_control, " ");
        BucketError { url: url.to_owned(), cause: self }
    }
}

impl From<object_store::Error> for Cause {
    fn from(error: object_store::Error) -> Self {
        use object_store::Error::{AlreadyExists, Precondition};
        if matches!(error, AlreadyExists { .. } | Precondition { .. }) {
            return Self::answered(http::StatusCode::PRECONDITION_FAILED, b"");
        }
        // The transport and the key sources attach their own description.
        causes(&error).find_map(|cause| cause.downcast_ref::<Self>()).cloned().unwrap_or_else(
            || {
                let text = error.to_string();
                let before_xml = text.split('<').next().unwrap_or_default();
                Self::new(format!("unexpected reply ({}); check `endpoint`", excerpt(before_xml)))
            },
        )
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// The innermost cause, such as "Connection refused"; the outer ones only wrap it.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

/// The start of another program's text, without the words that are long enough to be a key.
pub(crate) fn excerpt(text: &str) -> String {
    let could_be_key = |word: &str| {
        word.split(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c))
            .any(|run| run.len() >= 20 && run.contains(|c: char| c.is_ascii_uppercase()))
    };
    let words = text.split_whitespace().map(|word| if could_be_key(word) { "…" } else { word });
    words.collect::<Vec<_>>().join(" ").chars().take(200).collect()
}
