//! The stored form of a batch. Decoding checks everything, so damaged bytes are an error and
//! never a panic or a wrong record.
//!
//! | Bytes | Content |
//! |---|---|
//! | 1 | format version, 1 or 2 |
//! | 8 | XXH3-64 of all that follows, little-endian; inverted in version 2 |
//! | 4, 4 | stored and plain size of the directory |
//! | | the directory block, in bincode with variable-length integers |
//! | | per column, a block of lengths, a block of values and, for a dictionary, a block of codes |
//!
//! Columns are compressed apart so that a reader pays only for those it wants. Version 2 adds
//! dictionaries and packed blocks.

mod alphabet;
mod block;
mod decode;
mod dictionary;
mod directory;
mod encode;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::batch::Batch;
use crate::builder::BatchBuilder;
use crate::event_times::EventTimes;
use crate::time::Timestamp;

const CHECKED_FROM: usize = 9;

#[derive(Clone, Copy, PartialEq)]
enum Version {
    V1 = 1,
    V2 = 2,
}

/// How much a batch holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchSize {
    /// The number of groups, and so of cursors.
    pub groups: u32,
    /// The number of records.
    pub records: u32,
    /// The bytes of keys and values.
    pub raw_bytes: u64,
    /// When its events happened.
    #[serde(default)]
    pub times: EventTimes,
}

/// A compressed batch.
#[derive(Clone, Debug)]
pub struct StoredBatch {
    /// What is inside.
    pub size: BatchSize,
    /// The time of the records that have none: the first receive time, once there has been one.
    pub default_time: Option<Timestamp>,
    /// The stored form.
    pub bytes: Bytes,
}

/// Why stored bytes are not a batch.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    /// The bytes are not those that were written.
    #[error("the batch fails its checksum")]
    Checksum,
    /// The checksum holds but the content contradicts itself.
    #[error("the batch is malformed")]
    Malformed,
    /// A later release wrote it, or its first byte is damaged.
    #[error("the batch has format version {0}, which this release cannot read")]
    Version(u8),
}

impl BatchBuilder {
    /// Compresses the records so far into a batch, if there are any.
    pub fn finish(&mut self) -> Option<StoredBatch> {
        if self.times.is_empty() {
            return None;
        }
        let size = BatchSize {
            groups: self.groups.len() as u32,
            records: self.times.len() as u32,
            raw_bytes: self.raw_bytes() as u64,
            times: EventTimes::of(&self.times),
        };
        let bytes = encode::encode(self);
        self.reset();
        Some(StoredBatch { size, default_time: None, bytes })
    }
}

impl StoredBatch {
    /// The format version, as its first byte gives it.
    pub fn version(&self) -> u8 {
        self.bytes.first().copied().unwrap_or_default()
    }

    /// Checks the version and the checksum without decoding.
    pub fn verify(&self) -> Result<(), BatchError> {
        self.verified_version().map(drop)
    }

    fn verified_version(&self) -> Result<Version, BatchError> {
        let ([version, sum @ ..], rest) =
            self.bytes.split_first_chunk::<CHECKED_FROM>().ok_or(BatchError::Checksum)?;
        let version = match version {
            1 => Version::V1,
            2 => Version::V2,
            later => return Err(BatchError::Version(*later)),
        };
        (checksum(version, rest) == *sum).then_some(version).ok_or(BatchError::Checksum)
    }

    /// The records, with all their fields.
    pub fn decode(&self) -> Result<Batch, BatchError> {
        self.decode_keys(&|_| true)
    }

    /// The records with only the fields whose key is `wanted`.
    pub fn decode_keys(&self, wanted: &dyn Fn(&str) -> bool) -> Result<Batch, BatchError> {
        self.decode_columns(&|key, _| wanted(key))
    }

    /// As [`Self::decode_keys`]. Beside the key, `wanted` gets the few bytes that all of the column's
    /// values are made of, or none if they are not known.
    pub fn decode_columns(
        &self,
        wanted: &dyn Fn(&str, &[u8]) -> bool,
    ) -> Result<Batch, BatchError> {
        let (version, default_time) =
            (self.verified_version()?, self.default_time.unwrap_or_default());
        decode::decode(version, self.bytes.slice(CHECKED_FROM..), default_time, wanted)
            .ok_or(BatchError::Malformed)
    }
}

/// Version 2 inverts the bits, so that a first byte damaged into the other version is found too.
fn checksum(version: Version, checked: &[u8]) -> [u8; 8] {
    let sum = xxh3_64(checked);
    if version == Version::V1 { sum } else { !sum }.to_le_bytes()
}

#[cfg(test)]
mod tests;
