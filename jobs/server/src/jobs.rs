//! Showing and changing jobs, within the rights of a caller's key. The Log Service routes
//! and the console both use this, so they follow one set of rules.
//!
//! Rights, and whether a job exists, are checked within the update that changes it. All calls may
//! wait for the home.

mod view;

use std::sync::Arc;

use logferry_home::{Catalog, Change, HomeError, Id, Job, Name, SpecVersion};
use logferry_record::SettingError;
use logferry_spec::Spec;
use logferry_spec::{
    Applied, ApplyError, Definition, Definitions, from_api, from_api_uncompiled, to_table,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::access::Principal;
use crate::api::Api;
use crate::error::ApiError;
use crate::fresh::lock;
use crate::quotas::{QuotaError, check_job_settings};

/// Why a job was not shown or changed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum JobError {
    /// The key lacks a right.
    #[error("{0}")]
    Forbidden(String),
    /// There is no such job, or none that the key may see.
    #[error("there is no job {0}")]
    Missing(Name),
    /// The name of a new job is taken.
    #[error("there is a job {0} already; choose another name")]
    Exists(Name),
    /// The caller acted on a version that is no longer the job's.
    #[error("job {0} has been changed since it was shown, so nothing was done")]
    Stale(Name),
    /// A setting must be changed.
    #[error(transparent)]
    Invalid(#[from] SettingError),
    /// It would pass a quota.
    #[error(transparent)]
    Quota(#[from] QuotaError),
    /// The home failed.
    #[error(transparent)]
    Home(#[from] HomeError),
}

impl From<JobError> for ApiError {
    fn from(error: JobError) -> Self {
        let message = error.to_string();
        match error {
            JobError::Forbidden(_) => Self::forbidden(message),
            JobError::Missing(_) => Self::missing("JobNotExist", message),
            JobError::Exists(_) => Self::bad("JobAlreadyExist", message),
            JobError::Invalid(_) | JobError::Stale(_) => Self::parameter(message),
            JobError::Quota(error) => error.into(),
            JobError::Home(error) => error.into(),
        }
    }
}

/// Whether a definition is meant for a new job or for one that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// A taken name is an error.
    Create,
    /// A missing job is an error.
    Update,
}

/// Identifies one definition of one job.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct JobVersion(Id, SpecVersion);

impl JobVersion {
    /// The one that `job` has now.
    pub fn of(job: &Job) -> Self {
        Self(job.id, job.version())
    }
}

/// A job that the caller may see. Show its settings only through [`JobService::table`].
#[derive(Clone, Debug)]
pub struct VisibleJob {
    /// What the catalog holds.
    pub job: Arc<Job>,
    /// Its present definition.
    pub spec: Spec,
}

/// The home's jobs, as one caller may see and change them.
#[derive(Clone, Copy)]
pub struct JobService<'a> {
    api: &'a Api,
    principal: &'a Principal,
    base: Option<JobVersion>,
}

impl Api {
    /// The jobs, as `principal` may see and change them.
    pub fn jobs<'a>(&'a self, principal: &'a Principal) -> JobService<'a> {
        JobService { api: self, principal, base: None }
    }
}

impl JobService<'_> {
    /// The same, but it refuses to change a job whose settings are no longer those of `base`.
    pub fn based_on(self, base: JobVersion) -> Self {
        Self { base: Some(base), ..self }
    }

    /// The jobs that the caller may see, by name.
    pub fn list(&self) -> Result<Vec<VisibleJob>, JobError> {
        let catalog = self.api.catalog()?;
        Ok(catalog.jobs.keys().filter_map(|name| self.find(&catalog, name).ok()).collect())
    }

    /// The job called `name`.
    pub fn get(&self, name: &Name) -> Result<VisibleJob, JobError> {
        self.find(&*self.api.catalog()?, name)
    }

    /// Reads a `"ship"` or `"etl"` table, if the caller may have such a job. The result is safe to
    /// preview.
    pub fn read(&self, kind: &str, table: &Value) -> Result<Definitions, JobError> {
        let named = &self.api.named();
        // Compiling uses the source logstore's share of the sandbox, so the rights come first.
        for Definition { name, spec, .. } in &from_api_uncompiled(kind, table, named)?.jobs {
            self.require_manager(name, spec)?;
        }
        Ok(from_api(kind, table, named)?)
    }

    /// Makes the checks of [`Self::save`], and stores nothing.
    pub fn dry_run(&self, kind: &str, table: &Value, intent: Intent) -> Result<Applied, JobError> {
        Ok(self.plan(&*self.api.catalog()?, &self.read(kind, table)?, intent)?.1)
    }

    /// Stores the job that `table` defines. The result has that one job, and every warning.
    pub fn save(&self, kind: &str, table: &Value, intent: Intent) -> Result<Applied, JobError> {
        self.save_as(kind, table, intent, None)
    }

    /// [`Self::save`], which in the same update can also set whether the job is `stopped`.
    pub(crate) fn save_as(
        &self,
        kind: &str,
        table: &Value,
        intent: Intent,
        stopped: Option<bool>,
    ) -> Result<Applied, JobError> {
        let (definitions, mut applied) = (self.read(kind, table)?, Applied::default());
        let _guard = lock(&self.api.catalog_changes);
        self.api.home.update(|catalog| {
            let mut changes;
            (changes, applied) = self.plan(catalog, &definitions, intent)?;
            for job in &mut applied.jobs {
                if let Some(stopped) = stopped.filter(|&stopped| stopped != job.stopped) {
                    Arc::make_mut(job).stopped = stopped;
                    changes.push(Change::PutJob(job.clone()));
                }
            }
            Ok::<_, JobError>(changes)
        })?;
        self.log_change(&definitions.jobs[0].name, "saved");
        Ok(applied)
    }

    /// Stops a job, or starts it again.
    pub fn set_stopped(&self, name: &Name, stopped: bool) -> Result<(), JobError> {
        self.edit(name, if stopped { "stopped" } else { "started" }, |job| job.stopped = stopped)
    }

    /// Removes a job with its progress and history.
    pub fn delete(&self, name: &Name) -> Result<(), JobError> {
        let mut folder = String::new();
        let guard = lock(&self.api.catalog_changes);
        self.api.home.update(|catalog| {
            folder = self.find_managed(catalog, name)?.folder();
            Ok::<_, JobError>(vec![Change::RemoveJob(name.clone())])
        })?;
        drop(guard);
        self.log_change(name, "deleted");
        Ok(self.api.home.store().remove_folder(&folder).map_err(HomeError::from)?)
    }

    /// Lets windows that keep failing be shipped under the job's present settings.
    pub fn replan(&self, name: &Name) -> Result<(), JobError> {
        self.edit(name, "replanned", |job| job.replan_to = job.version())
    }

    /// Leaves out the expired and damaged records that hold the job, and returns them.
    pub fn skip(&self, name: &Name) -> Result<Vec<logferry_spec::Skipped>, JobError> {
        self.get_managed(name)?;
        let gaps = logferry_spec::skip_gaps(&self.api.home, name, None)?;
        self.log_change(name, "skipped what held it");
        Ok(gaps)
    }

    /// The job called `name`, if the caller may change it.
    pub fn get_managed(&self, name: &Name) -> Result<Arc<Job>, JobError> {
        self.find_managed(&*self.api.catalog()?, name)
    }

    fn edit(&self, name: &Name, done: &str, edit: impl Fn(&mut Job)) -> Result<(), JobError> {
        let _guard = lock(&self.api.catalog_changes);
        self.api.home.update(|catalog| {
            let old = self.find_managed(catalog, name)?;
            let mut new = Job::clone(&old);
            edit(&mut new);
            Ok::<_, JobError>(Vec::from_iter((new != *old).then(|| Change::PutJob(new.into()))))
        })?;
        self.log_change(name, done);
        Ok(())
    }

    fn plan(
        &self,
        catalog: &Catalog,
        definitions: &Definitions,
        intent: Intent,
    ) -> Result<(Vec<Change>, Applied), JobError> {
        for Definition { name, spec, .. } in &definitions.jobs {
            match intent {
                Intent::Update => drop(self.find_managed(catalog, name)?),
                Intent::Create if catalog.jobs.contains_key(name) => {
                    return Err(JobError::Exists(name.clone()));
                }
                Intent::Create if !self.principal.sees_project(name.project()) => {
                    let message = "the key has no right in this project; write PROJECT/NAME";
                    return Err(SettingError::new("name", message).into());
                }
                Intent::Create => {}
            }
            if !self.principal.is_root() {
                let old = catalog.jobs.get(name).map(|job| Spec::of(job)).transpose()?;
                check_job_settings(spec, old.as_ref())?;
            }
        }
        let planned = logferry_spec::plan(&self.api.home, catalog, definitions);
        let (changes, applied) = planned.map_err(|error| match error {
            ApplyError::Home(error) => JobError::Home(error),
            ApplyError::Refused(error) => {
                let SettingError { key, message } = error.into();
                SettingError::new(key, self.redact(&message)).into()
            }
        })?;
        self.api.check_quotas(self.principal, catalog, &changes)?;
        let warnings = definitions.warnings.iter().chain(&applied.warnings);
        let warnings = warnings.map(|warning| self.redact(warning)).collect();
        Ok((changes, Applied { warnings, ..applied }))
    }

    fn find(&self, catalog: &Catalog, name: &Name) -> Result<VisibleJob, JobError> {
        let missing = || JobError::Missing(name.clone());
        let job = catalog.jobs.get(name).ok_or_else(missing)?.clone();
        let spec = Spec::of(&job)?;
        self.principal.may_see_job(&spec).then_some(VisibleJob { job, spec }).ok_or_else(missing)
    }

    fn find_managed(&self, catalog: &Catalog, name: &Name) -> Result<Arc<Job>, JobError> {
        let VisibleJob { job, spec } = self.find(catalog, name)?;
        self.require_manager(name, &spec)?;
        // Versions that differ in no setting, such as one that adds inferred columns, count as one.
        let table = |spec: &Spec| to_table(name, spec, &self.api.named());
        let is_present = |JobVersion(id, version)| {
            id == job.id && Spec::at(&job, version).is_ok_and(|base| table(&base) == table(&spec))
        };
        if self.base.is_none_or(is_present) { Ok(job) } else { Err(JobError::Stale(name.clone())) }
    }

    pub(crate) fn require_manager(&self, name: &Name, spec: &Spec) -> Result<(), JobError> {
        if self.principal.may_manage_job(spec) {
            return Ok(());
        }
        let id = self.principal.key_id();
        Err(JobError::Forbidden(format!(
            "the key {id} may not manage job {name}; that takes admin on the logstore that it \
             reads, and write on those that it writes"
        )))
    }

    fn log_change(&self, job: &Name, done: &str) {
        tracing::info!(%job, key = self.principal.key_id(), "{done}");
    }
}
