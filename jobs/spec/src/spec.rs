//! A job's definition as the catalog stores it, in JSON, and the list of job kinds.
//!
//! Every default is filled in and every path is absolute, so a stored version means the same to
//! any process at any later time.

use std::ops::{Deref, DerefMut};

use logferry_home::{HomeError, Job, SpecVersion};
use logferry_sources::IngestSpec;
use serde::{Deserialize, Serialize};

use crate::job_kind::JobKind;
use crate::kinds::etl::EtlSpec;
use crate::kinds::ship::ShipSpec;
use crate::named::Named;
use crate::settings::{self, Setting};

/// What a job does. It dereferences to [`JobKind`], which has the methods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Spec {
    /// Files into a logstore.
    Ingest(Box<IngestSpec>),
    /// A logstore through a function.
    Etl(Box<EtlSpec>),
    /// A logstore into a bucket.
    Ship(Box<ShipSpec>),
}

impl Deref for Spec {
    type Target = dyn JobKind;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Ingest(spec) => &**spec,
            Self::Etl(spec) => &**spec,
            Self::Ship(spec) => &**spec,
        }
    }
}

impl DerefMut for Spec {
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Ingest(spec) => &mut **spec,
            Self::Etl(spec) => &mut **spec,
            Self::Ship(spec) => &mut **spec,
        }
    }
}

impl Spec {
    /// An empty definition of each kind, to read a table into.
    pub(crate) fn blanks() -> [Self; 3] {
        [Self::Ingest(Box::default()), Self::Etl(Box::default()), Self::Ship(Box::default())]
    }

    /// Its settings with their values.
    pub(crate) fn list_settings(&self, named: &Named) -> Vec<Setting> {
        settings::list(self, named, |spec, visitor| spec.settings(visitor))
    }

    /// The definition that `job` had at `version`.
    pub fn at(job: &Job, version: SpecVersion) -> Result<Self, HomeError> {
        let name = &job.name;
        let stored = job.specs.get(version.0 as usize).ok_or_else(|| {
            HomeError::Unavailable(format!("job {name} has no version {} yet", version.0))
        })?;
        Self::deserialize(&**stored).map_err(|error| {
            let fix = "upgrade logferry";
            HomeError::Damaged(format!(
                "job {name} was defined by a later release ({error}); {fix}"
            ))
        })
    }

    /// The definition that `job` has now.
    pub fn of(job: &Job) -> Result<Self, HomeError> {
        Self::at(job, job.version())
    }

    /// The form in which the catalog keeps it.
    pub fn stored(&self) -> Result<serde_json::Value, HomeError> {
        serde_json::to_value(self).map_err(|error| HomeError::Refused(error.to_string()))
    }
}

impl ShipSpec {
    /// The definition that the shipping job `job` had at `version`.
    pub fn at(job: &Job, version: SpecVersion) -> Result<Self, HomeError> {
        let wrong_kind = || HomeError::Refused(format!("{} is not a shipping job", job.name));
        Spec::at(job, version)?.downcast().cloned().ok_or_else(wrong_kind)
    }
}

impl EtlSpec {
    /// The definition that the ETL job `job` had at `version`.
    pub fn at(job: &Job, version: SpecVersion) -> Result<Self, HomeError> {
        let wrong_kind = || HomeError::Refused(format!("{} is not an ETL job", job.name));
        Spec::at(job, version)?.downcast().cloned().ok_or_else(wrong_kind)
    }
}
