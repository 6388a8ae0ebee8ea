//! What the targets for the server's decoders share. The decoders are included by path, since the
//! server as a whole is slow to build with coverage.

use logferry_record::{Kind, StoredBatch};

/// The server's errors without their HTTP.
pub mod error {
    #[derive(Debug)]
    pub struct ApiError;

    impl ApiError {
        pub fn bad(_code: &str, _message: impl Into<String>) -> Self {
            Self
        }

        pub fn too_large(_message: impl Into<String>) -> Self {
            Self
        }
    }
}

pub mod body {
    pub fn over_limit(_what: &str, _max: usize) -> crate::error::ApiError {
        crate::error::ApiError
    }
}

pub fn check_kinds(batches: &[StoredBatch]) {
    for batch in batches {
        batch.decode().unwrap().for_each_record(|record| {
            for (key, value) in record.fields() {
                let is_of_its_kind = match value.kind {
                    Kind::Json => {
                        serde_json::from_slice::<serde::de::IgnoredAny>(value.bytes).is_ok()
                    }
                    Kind::Text => str::from_utf8(value.bytes).is_ok(),
                    Kind::Bytes => str::from_utf8(value.bytes).is_err(),
                };
                assert!(is_of_its_kind && !key.is_empty(), "{key:?} is {value:?}");
            }
        });
    }
}
