//! The one storage primitive: a sequence whose only write is *append entry n if it is absent*.
//!
//! The loser of a race reads the winner's entry and goes on from there, so two writers can waste
//! work but never corrupt a sequence. An entry that any caller has seen survives a power cut.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod checks;
mod checksum;
mod contract;
mod directory;
mod format;
mod header;
mod objects;
#[cfg(test)]
mod tests;

pub use checks::nonce;
pub use checksum::{correct, parity};
pub use contract::{
    Appended, Body, DiskSpace, Entry, Flaw, FlawKind, Format, Maintenance, Position, Sequence,
    Store, StoreError, Version,
};
pub use directory::simulated::{Outage, SimulatedDisk, seed_nonces};
pub use directory::{create_backup_directory, open_directory};
pub use objects::{create_backup_objects, open_objects, open_objects_on};
