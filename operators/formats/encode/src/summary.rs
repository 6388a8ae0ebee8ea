//! The counts and the digest of an encoded file. They are stored in journals.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What went into a file.
#[derive(Serialize, Deserialize, Default, Clone, Debug, PartialEq, Eq)]
#[serde(default)]
pub struct Encoded {
    /// The number of rows.
    pub rows: u64,
    /// A fingerprint of the rows as stored, whatever the batches, the memory and the codec were.
    /// [`digest_of_file`](crate::digest_of_file) works it out again from the file.
    pub digest: u64,
    /// By column, the values that did not fit it.
    pub misfits: BTreeMap<String, u64>,
    /// The values left out because their record gave the same key a later one.
    pub repeated_keys: u64,
    /// The values in which invalid UTF-8 was replaced.
    pub invalid_utf8: u64,
}
