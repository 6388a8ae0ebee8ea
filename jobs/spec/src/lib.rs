//! Job files: reading them, storing their jobs in a home, and previewing what those would do.
//!
//! ```text
//! TOML ─ document ─┐
//!                  ├─ load ─ Definitions ─ apply ─ preview
//! JSON of the API ─┘    ╰───── render ─────╯
//! ```
//!
//! Files and the API share one reader, so they get the same defaults and the same errors. Each
//! error names a key, and for a file its line.
//!
//! To add a setting, add a field and one line to its table's list (see `settings`). To add a job
//! kind, implement [`JobKind`] in `kinds` and list it in `spec`.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod apply;
mod connection;
mod definitions;
mod detail;
mod document;
mod edit;
mod filters;
mod follow;
mod function_file;
mod hints;
mod inference;
mod init;
mod job_kind;
mod kinds;
mod load;
mod location;
mod logstore;
mod named;
mod other_jobs;
mod paths;
mod preview;
mod quantities;
mod reader;
mod relocation;
mod render;
mod sampling;
mod settings;
mod ship_plan;
mod skip;
mod spec;
mod tables;
#[cfg(test)]
mod tests;
mod values;
mod warnings;

pub use apply::{Applied, ApplyError, apply, dry_run, plan};
pub use definitions::{Definition, Definitions};
pub use detail::{Detail, EtlPreview, Example, IngestPreview, KafkaPreview, ShipPreview};
pub use filters::boundary::choose_filter_boundary;
pub use filters::sample::sample_for_job;
pub use follow::{follow_named, unresolved};
pub use function_file::load_function;
pub use inference::infer_columns;
pub use init::{InitError, Proposal, propose};
pub use job_kind::{JobKind, WindowTiming};
pub use kinds::etl::{EtlSpec, OnFailure};
pub use kinds::ingest::kafka_options;
pub use kinds::ship::{CatalogSpec, Inferred, ShipSpec, TableFormat};
pub use load::{from_api, from_api_uncompiled, load, logstore_from_api};
pub use location::FileError;
pub use logstore::LogstoreDefinition;
pub use named::{Named, NamedFunction, Reference};
pub use preview::{Preview, PreviewOptions, preview, preview_with};
pub use quantities::{parse_duration, parse_moment, parse_size};
pub use render::{form_settings, is_bucket_setting, named_tables, to_table, to_toml, toml_table};
pub use ship_plan::ship_plan;
pub use skip::{Skipped, skip_gaps};
pub use spec::Spec;
