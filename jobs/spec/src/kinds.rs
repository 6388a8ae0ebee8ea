//! The job kinds. Each module holds a kind's definition, settings, edit rules and preview.

pub(crate) mod etl;
pub(crate) mod ingest;
pub(crate) mod ship;
