//! What a storage class means for objects that are read back, or deleted soon after their upload.

use crate::provider::{AWS, OSS};
use crate::spec::BucketSpec;

impl BucketSpec {
    fn class_on_wire(&self) -> Option<&'static str> {
        let class = self.storage_class.as_deref()?;
        AWS.storage_class(class).or_else(|| OSS.storage_class(class))
    }

    /// Whether its objects cannot be read until they are restored.
    pub fn archives(&self) -> bool {
        matches!(self.class_on_wire(), Some("GLACIER" | "DEEP_ARCHIVE"))
    }

    /// The days that a readable object is billed for, however soon it is deleted.
    pub fn minimum_storage_days(&self) -> Option<u32> {
        match self.class_on_wire()? {
            "STANDARD_IA" | "ONEZONE_IA" => Some(30),
            "GLACIER_IR" => Some(90),
            _ => None,
        }
    }
}
