//! Shard ids, cursors and hash keys, each with its own type so that they cannot be mixed up.

use std::fmt;

use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};

/// A shard's number within its logstore. Numbers are never reused.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct ShardId(pub u32);

/// A position in a shard. It starts at zero and grows by one for each group of records.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Cursor(pub u64);

impl Cursor {
    /// The cursor `groups` further on.
    pub fn after(self, groups: u32) -> Self {
        Self(self.0 + u64::from(groups))
    }
}

/// A point in the key space that a logstore's shards divide. It is written as 32 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct HashKey(pub u128);

impl HashKey {
    /// Where a routing key falls: its MD5, as Log Service producers compute it.
    pub fn of(key: &[u8]) -> Self {
        Self(u128::from_be_bytes(Md5::digest(key).into()))
    }
}

impl From<HashKey> for String {
    fn from(key: HashKey) -> Self {
        key.to_string()
    }
}

impl TryFrom<String> for HashKey {
    type Error = String;

    /// A short key is padded on the right, so `8` is the middle of the space.
    fn try_from(hex: String) -> Result<Self, String> {
        let is_hex = (1..=32).contains(&hex.len()) && hex.bytes().all(|b| b.is_ascii_hexdigit());
        match u128::from_str_radix(&format!("{hex:0<32}"), 16) {
            Ok(key) if is_hex => Ok(Self(key)),
            _ => Err(format!("{hex:?} is not a hash key; give 1 to 32 hex digits")),
        }
    }
}

/// The keys of one shard: from `begin` up to `end`. The last shard also owns the highest key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HashRange {
    /// The first key inside.
    pub begin: HashKey,
    /// The first key outside.
    pub end: HashKey,
}

impl HashRange {
    /// The whole key space in `count` equal ranges.
    pub fn evenly(count: u32) -> Vec<Self> {
        let count = u128::from(count);
        let (width, rest) = (u128::MAX / count, u128::MAX % count + 1);
        let edge = |n: u128| HashKey((width * n).saturating_add(rest * n / count));
        (0..count).map(|n| Self { begin: edge(n), end: edge(n + 1) }).collect()
    }

    /// Whether `key` belongs here.
    pub fn contains(&self, key: HashKey) -> bool {
        self.begin <= key && (key < self.end || self.end.0 == u128::MAX)
    }

    /// The key that halves the range.
    pub fn middle(&self) -> HashKey {
        HashKey(self.begin.0 + (self.end.0 - self.begin.0).div_ceil(2))
    }
}

impl fmt::Display for ShardId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for HashKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_tile_the_key_space() {
        for count in [1, 2, 3, 7, 256] {
            let ranges = HashRange::evenly(count);
            assert_eq!(ranges[0].begin, HashKey(0));
            assert!(ranges.windows(2).all(|pair| pair[0].end == pair[1].begin));
            assert!(ranges.last().unwrap().contains(HashKey(u128::MAX)));
        }
        assert_eq!(HashRange::evenly(4)[1].begin, HashKey::try_from("4".to_owned()).unwrap());
        assert_eq!(HashRange::evenly(1)[0].middle(), HashKey(1 << 127));
    }

    #[test]
    fn a_key_is_its_md5() {
        assert_eq!(HashKey::of(b"a").to_string(), "0cc175b9c0f1b6a831c399e269772661");
    }
}
