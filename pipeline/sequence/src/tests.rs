//! The contract on every back end, and each back end under its own faults.

mod contract;
mod directory;
mod faulty_store;
mod objects;
mod outages;

use bytes::Bytes;

use crate::{Appended, Position, Sequence, StoreError};

fn head(position: Position) -> Vec<u8> {
    format!("head {position}").into_bytes()
}

fn content(seed: u64, bytes: usize) -> Bytes {
    let mut content = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut content);
    content.into()
}

/// Appends the standard entry for `position`, with a body of `bytes`.
fn append(log: &dyn Sequence, position: Position, bytes: usize) -> Result<Appended, StoreError> {
    log.append(position, &head(position), &vec![content(position, bytes)])
}

fn fill(log: &dyn Sequence, positions: std::ops::Range<Position>, bytes: usize) {
    for position in positions {
        assert_eq!(append(log, position, bytes).unwrap(), Appended::Won);
    }
}

/// Checks that from `positions.start` on there are exactly these standard entries.
#[track_caller]
fn assert_holds(log: &dyn Sequence, positions: std::ops::Range<Position>, bytes: usize) {
    let entries = log.entries(positions.start, usize::MAX).unwrap();
    assert_eq!(entries.len() as u64, positions.end - positions.start);
    assert_eq!(log.last().unwrap().as_ref(), entries.last());
    for (entry, position) in entries.iter().zip(positions) {
        assert_eq!(entry.position, position);
        assert_eq!(entry.head, head(position));
        assert_eq!(entry.body_bytes, bytes as u64);
        assert!(log.body(position, 0..entry.body_bytes).unwrap() == content(position, bytes));
    }
}

/// Rewrites an entry's header as version 3 would, with a checksum that holds.
fn raise_version(entry: &mut [u8]) {
    entry[4] = 3;
    let header = crate::checksum::with_checksum(entry[..40].to_vec());
    entry[..48].copy_from_slice(&header);
}

/// Checks that `$result` is an error of the kind `$kind` whose message holds `$words`.
macro_rules! assert_fails {
    ($result:expr, $kind:pat $(if $guard:expr)? $(, $words:expr)?) => {
        match $result.map(drop) {
            Err(ref error @ $kind) $(if $guard)? => {
                let _message = error.to_string();
                $(assert!(_message.contains($words), "{_message}");)?
            }
            other => panic!("expected {}, got {other:?}", stringify!($kind)),
        }
    };
}
use assert_fails;
