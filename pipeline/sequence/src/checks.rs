//! What both back ends check in the same way: names, ranges and bodies.

use std::fmt::Display;
use std::ops::Range;
use std::time::SystemTime;

use bytes::Bytes;
use logferry_runtime::{Clock, SystemClock};

use crate::contract::{Appended, Body, Entry, Position, Sequence, StoreError};

/// Sequences live below this folder.
pub(crate) const SEQUENCES: &str = "sequences";
/// Blobs and notes live below this folder.
pub(crate) const FILES: &str = "files";

/// The error for a place that cannot take a backup.
pub(crate) fn occupied(place: &dyn Display) -> StoreError {
    StoreError::Unusable(format!("{place} is not empty; choose a new place, or empty this one"))
}

/// The system's wall clock, to compare with the times of files.
pub(crate) fn system_time() -> SystemTime {
    SystemClock.now().datetime().into()
}

/// Accepts names that stay inside the home and cannot collide with the back ends' own files.
pub(crate) fn name(name: &str) -> Result<&str, StoreError> {
    let allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-');
    let valid = |part: &str| !matches!(part, "" | "." | "..") && part.bytes().all(allowed);
    if name.split('/').all(valid) {
        return Ok(name);
    }
    Err(StoreError::Unusable(format!(
        "{name:?} cannot name anything in a home: use a-z, 0-9, `.`, `_` and `-` between slashes"
    )))
}

/// As [`name`], with a closing slash allowed.
pub(crate) fn folder(folder: &str) -> Result<&str, StoreError> {
    name(folder.strip_suffix('/').unwrap_or(folder))
}

/// A caller takes its ranges from stored data, so one that does not fit is damage.
pub(crate) fn range(
    range: &Range<u64>,
    bytes: u64,
    position: Option<Position>,
    place: &dyn Display,
) -> Result<(), StoreError> {
    if range.start <= range.end && range.end <= bytes {
        return Ok(());
    }
    Err(StoreError::Damaged {
        position,
        detail: format!("{place}: bytes {range:?} were expected, and there are only {bytes}"),
    })
}

pub(crate) fn damaged(position: Position, place: &dyn Display, problem: &str) -> StoreError {
    StoreError::Damaged {
        position: Some(position),
        detail: format!("entry {position} in {place} {problem}"),
    }
}

/// Hands each chunk to `take`, and fails if they do not add up to the length that `body` states.
pub(crate) fn each_chunk(
    body: &dyn Body,
    mut take: impl FnMut(Bytes) -> Result<(), StoreError>,
) -> Result<(), StoreError> {
    let stated = body.bytes();
    let wrong_length = || {
        StoreError::Unavailable(format!(
            "content of {stated} bytes changed its length while it was being stored"
        ))
    };
    let mut left = stated;
    for chunk in body.chunks() {
        let chunk = chunk?;
        left = left.checked_sub(chunk.len() as u64).ok_or_else(wrong_length)?;
        take(chunk)?;
    }
    if left == 0 { Ok(()) } else { Err(wrong_length()) }
}

/// A sequence whose name was refused. Every call gives the reason.
pub(crate) struct InvalidName(pub StoreError);

impl Sequence for InvalidName {
    fn append(&self, _: Position, _: &[u8], _: &dyn Body) -> Result<Appended, StoreError> {
        Err(self.0.clone())
    }

    fn entries(&self, _: Position, _: usize) -> Result<Vec<Entry>, StoreError> {
        Err(self.0.clone())
    }

    fn last(&self) -> Result<Option<Entry>, StoreError> {
        Err(self.0.clone())
    }

    fn body(&self, _: Position, _: Range<u64>) -> Result<Bytes, StoreError> {
        Err(self.0.clone())
    }

    fn floor(&self) -> Result<Position, StoreError> {
        Err(self.0.clone())
    }

    fn trim(&self, _: Position) -> Result<(), StoreError> {
        Err(self.0.clone())
    }
}

/// A number that no other thread, process or host will draw.
pub fn nonce() -> Result<u128, StoreError> {
    if let Some(seeded) = crate::directory::simulated::seeded_nonce() {
        return Ok(seeded);
    }
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| {
        StoreError::Unavailable(format!("the system gave no random numbers: {error}"))
    })?;
    Ok(u128::from_le_bytes(bytes))
}
