//! How far a read has come. Positions are stored in journals, so their serde form is permanent.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::formats::Syntax;

/// A point between two records. It counts decompressed bytes, so it holds for a file that is
/// compressed later.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadPosition {
    /// The bytes before it.
    pub offset: u64,
    /// The line ends before it.
    pub line: u64,
    /// XXH3-64 of up to 4 KiB just before it.
    pub checksum: u64,
    pub(crate) layout: Arc<Layout>,
}

impl ReadPosition {
    /// How many bytes before it the checksum covers.
    pub const CHECKED_BYTES: usize = 4096;
}

/// What the start of a file showed. A resumed read does not look there again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Layout {
    /// The encoding that a byte-order mark named.
    pub mark: Option<String>,
    /// Whether a carriage return alone ends a line.
    pub carriage_returns: bool,
    pub syntax: Syntax,
}
