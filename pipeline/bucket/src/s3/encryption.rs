//! Asks a store to encrypt objects, and reads its confirmation.

use http::HeaderMap;

use crate::provider::{OSS, Provider};
use crate::spec::{BucketSpec, Encryption};

const AMAZON: &str = "x-amz-server-side-encryption";
const ALIBABA: &str = "x-oss-server-side-encryption";

/// The headers that ask for what `spec` says. There are none if it says nothing.
pub(super) fn headers(spec: &BucketSpec, provider: &Provider) -> Vec<(&'static str, String)> {
    let (name, algorithm, key_name) = match spec.encryption {
        None => return Vec::new(),
        Some(Encryption::Provider) => return vec![(AMAZON, "AES256".to_owned())],
        Some(Encryption::Kms) if *provider == OSS => {
            (ALIBABA, "KMS", "x-oss-server-side-encryption-key-id")
        }
        Some(Encryption::Kms) => (AMAZON, "aws:kms", "x-amz-server-side-encryption-aws-kms-key-id"),
    };
    let key = spec.kms_key.clone().map(|key| (key_name, key));
    [(name, algorithm.to_owned())].into_iter().chain(key).collect()
}

/// Whether a reply says that the object is encrypted in the way that was `wanted`.
pub(super) fn is_confirmed(wanted: Encryption, reply: &HeaderMap) -> bool {
    let mut algorithms =
        [AMAZON, ALIBABA].into_iter().filter_map(|name| reply.get(name)?.to_str().ok());
    algorithms.any(|it| wanted == Encryption::Provider || it.to_ascii_lowercase().contains("kms"))
}
