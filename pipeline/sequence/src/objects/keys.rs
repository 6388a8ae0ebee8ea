//! The names of a sequence's objects. Upper case keeps them apart from names that callers choose.

use crate::contract::Position;

pub(super) const ENTRIES: &str = "ENTRIES";
pub(super) const BODIES: &str = "BODIES";

pub(super) fn entry(folder: &str, position: Position) -> String {
    format!("{folder}/{ENTRIES}/{position:020}")
}

pub(super) fn body(folder: &str, position: Position, nonce: u128) -> String {
    format!("{folder}/{BODIES}/{position:020}-{nonce:032x}")
}

pub(super) fn floor(folder: &str) -> String {
    format!("{folder}/FLOOR")
}

pub(super) fn hint(folder: &str) -> String {
    format!("{folder}/HINT")
}
