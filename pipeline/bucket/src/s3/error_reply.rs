//! Describes a store's error reply: its status, its code, and what to do about it.

use http::{HeaderMap, StatusCode};
use serde::Deserialize;

use crate::error::{Cause, excerpt};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct ErrorReply {
    code: String,
    message: String,
    region: String,
}

/// Whether the store rejected the keys themselves, so that new ones might do.
pub(super) fn rejects_credentials(code: &str) -> bool {
    matches!(
        code,
        "InvalidAccessKeyId"
            | "SignatureDoesNotMatch"
            | "ExpiredToken"
            | "InvalidToken"
            | "TokenRefreshRequired"
            | "SecurityTokenExpired"
            | "InvalidSecurityToken"
    )
}

pub(super) fn describe(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Cause {
    let ErrorReply { mut code, message, region } =
        quick_xml::de::from_reader(body).unwrap_or_default();
    if code.len() > 64 || !code.chars().all(|c| c.is_ascii_alphanumeric() || ".:".contains(c)) {
        code.clear();
    }
    let region =
        headers.get("x-amz-bucket-region").and_then(|it| it.to_str().ok()).unwrap_or(&region);
    let is_misdirected = status.is_redirection()
        || matches!(&*code, "AuthorizationHeaderMalformed" | "IllegalLocationConstraintException");
    let fix = match (status.as_u16(), code.as_str()) {
        _ if is_misdirected && !region.is_empty() => {
            &format!("set `region` to {}", excerpt(region))
        }
        _ if is_misdirected => "check `region` and `endpoint`",
        (_, "NoSuchBucket") => "create the bucket, or correct its name",
        (_, "NoSuchUpload") => "the upload was aborted from elsewhere and has to be sent again",
        (_, "RequestTimeTooSkewed") => "set this machine's clock",
        (_, "InvalidStorageClass") => "choose a `storage_class` that this store has",
        (_, "InvalidObjectState") => "the object is archived; restore it first",
        (_, "FileImmutable") => {
            "the bucket is write-once, and keeps that object as it is until its retention ends"
        }
        (_, "PublicEndpointForbidden") => {
            "use the region's internal `endpoint`, or the bucket's own domain with addressing = \"cname\""
        }
        (_, "SecondLevelDomainForbidden") => "set addressing = \"virtual\"",
        (_, code) if code.to_ascii_lowercase().starts_with("kms") => {
            "check `kms_key`, and that the keys may use it (kms:GenerateDataKey and kms:Decrypt)"
        }
        (403, _) if message.contains("kms:") => {
            "the keys may not use the KMS key; allow them kms:GenerateDataKey and kms:Decrypt"
        }
        (_, code) if rejects_credentials(code) => {
            "the keys are wrong or have expired; replace them"
        }
        (401 | 403, _) => "check the keys, and that the bucket's policy allows them this prefix",
        (429 | 500 | 502..=504, _) => "the store is busy or down; wait, or check its health",
        _ if message.is_empty() => "check that `endpoint` is an S3 service",
        _ => &excerpt(&message),
    };
    let name = if code.is_empty() { status.canonical_reason().unwrap_or_default() } else { &code };
    let text = format!("the store answered {} {name}; {fix}", status.as_u16());
    Cause { text, status: Some(status.as_u16()), code }
}
