//! The job kinds. Each module holds a kind's definition, settings, edit rules and preview.

pub(crate) mod etl;
mod ingest;
pub(crate) mod ship;
