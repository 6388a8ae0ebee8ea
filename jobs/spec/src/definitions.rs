//! What job files define, validated but not yet stored.

use logferry_home::Name;
use logferry_record::SettingError;

use crate::location::{FileError, Location};
use crate::logstore::LogstoreDefinition;
use crate::named::Named;
use crate::spec::Spec;

/// The tables of some job files, or of one call of the API.
#[derive(Clone, Debug, Default)]
pub struct Definitions {
    /// The `[[logstore]]` tables.
    pub logstores: Vec<LogstoreDefinition>,
    /// The jobs of all kinds, in the order written.
    pub jobs: Vec<Definition>,
    /// The `[[bucket]]` and `[[function]]` tables.
    pub named: Named,
    /// Settings that do nothing, or probably not what was meant. Applying gives further warnings.
    pub warnings: Vec<String>,
}

/// One job.
#[derive(Clone, Debug)]
pub struct Definition {
    /// What it is called.
    pub name: Name,
    /// What it does.
    pub spec: Spec,
    /// Where it is written, unless it came through the API.
    pub location: Option<Location>,
}

impl Definition {
    /// Adds the file and line to `error`.
    pub(crate) fn locate(&self, error: SettingError) -> FileError {
        match &self.location {
            Some(location) => location.locate(error),
            None => error.into(),
        }
    }

    pub(crate) fn file(&self) -> Option<String> {
        self.location.as_ref().map(|location| location.file().display().to_string())
    }
}
