//! Job files: reading them, storing their jobs in a home, and showing what those would do.
//!
//! ```text
//! TOML ─ document ─┐
//!                  ├─ tables ─ Definitions ─ apply ─ preview
//! JSON of the API ─┘     ╰───── render ─────╯
//! ```
//!
//! A file and a caller of the API go through one reader, so they get the same defaults and the
//! same refusals. Each refusal names a key, and for a file its line.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod apply;
mod definitions;
mod document;
mod hints;
mod inference;
mod load;
mod paths;
mod place;
mod preview;
mod quantities;
mod reader;
mod render;
mod ship_plan;
mod spec;
mod tables;
#[cfg(test)]
mod tests;

pub use apply::{Applied, ApplyError, apply, plan, rehearse};
pub use definitions::{Definition, Definitions, LogstoreDefinition, Named, NamedFunction};
pub use inference::{infer_columns, sample};
pub use load::{from_api, load, logstore_from_api};
pub use place::{FileError, Place};
pub use preview::{Detail, EtlPreview, Example, IngestPreview, Preview, ShipPreview, preview};
pub use quantities::{parse_duration, parse_moment, parse_size};
pub use render::{to_table, to_toml};
pub use ship_plan::ship_plan;
pub use spec::{EtlSpec, Inferred, OnFailure, ShipSpec, Spec};
