//! Showing and changing jobs, within the rights of a caller's key. The Log Service routes
//! and the console both use this, so they follow one set of rules.
//!
//! Rights, and whether a job exists, are checked within the update that changes it. All calls may
//! wait for the home.

use std::sync::Arc;

use logferry_home::{Catalog, Change, HomeError, Job, Name};
use logferry_record::SettingError;
use logferry_spec::Spec;
use logferry_spec::{
    Applied, ApplyError, Definition, Definitions, from_api, from_api_uncompiled, to_table, to_toml,
};
use serde_json::Value;

use crate::access::Principal;
use crate::api::Api;
use crate::error::ApiError;
use crate::fresh::lock;
use crate::quotas::{QuotaError, check_job_settings};

/// The keys of a table that spell out a place on the operator's machine or network.
const OPERATORS_KEYS: [&str; 4] = ["endpoint", "region", "credentials", "paths"];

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
            JobError::Invalid(_) => Self::parameter(message),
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
}

impl Api {
    /// The jobs, as `principal` may see and change them.
    pub fn jobs<'a>(&'a self, principal: &'a Principal) -> JobService<'a> {
        JobService { api: self, principal }
    }
}

impl JobService<'_> {
    /// The jobs that the caller may see, by name.
    pub fn list(&self) -> Result<Vec<VisibleJob>, JobError> {
        let catalog = self.api.catalog()?;
        Ok(catalog.jobs.keys().filter_map(|name| self.find(&catalog, name).ok()).collect())
    }

    /// The job called `name`.
    pub fn get(&self, name: &Name) -> Result<VisibleJob, JobError> {
        self.find(&*self.api.catalog()?, name)
    }

    /// The job's table. Only a key with every right sees the operator's paths, addresses and
    /// commands, and only one that may edit the job sees its function, which can hold a secret.
    pub fn table(&self, VisibleJob { job, spec }: &VisibleJob) -> Value {
        let named = &self.api.named();
        let mut table = to_table(&job.name, spec, named);
        if self.principal.is_root() {
            return table;
        }
        let shows_function = self.principal.may_manage_job(spec)
            && from_api_uncompiled(spec.kind(), &table, named).is_ok();
        let is_shown = |key: &String, value: &mut Value| match (key.as_str(), value.as_str()) {
            ("bucket", name) => name.is_some_and(|name| named.buckets.contains_key(name)),
            ("function", Some(_name)) => true,
            ("function" | "parameter", _) => shows_function,
            (key, _) => !OPERATORS_KEYS.contains(&key),
        };
        if let Some(table) = table.as_object_mut() {
            table.retain(is_shown);
        }
        table
    }

    /// The job as a job file has it, if the caller may see all of that.
    pub fn toml(&self, seen: &VisibleJob) -> Option<String> {
        let (name, spec, named) = (&seen.job.name, &seen.spec, &self.api.named());
        (self.table(seen) == to_table(name, spec, named)).then(|| to_toml(name, spec, named))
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
        let _guard = lock(&self.api.catalog_changes);
        self.api.home.update(|catalog| {
            let job = self.find_managed(catalog, name)?;
            let change = || Change::PutJob(Job { stopped, ..Job::clone(&job) }.into());
            Ok::<_, JobError>(Vec::from_iter((job.stopped != stopped).then(change)))
        })?;
        self.log_change(name, if stopped { "stopped" } else { "started" });
        Ok(())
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

    /// `text` without the addresses of the home and the operator's buckets, unless the key is root.
    pub fn redact(&self, text: &str) -> String {
        if self.principal.is_root() {
            return text.to_owned();
        }
        let (named, text) = (self.api.named(), text.replace(&self.api.home.to_string(), "(home)"));
        named.buckets.iter().fold(text, |text, (name, bucket)| text.replace(&bucket.url, name))
    }

    /// `text`, which is about `seen`, without the operator's paths and bucket addresses.
    pub fn redact_status(&self, VisibleJob { job, spec }: &VisibleJob, text: &str) -> String {
        if self.principal.is_root() {
            return text.to_owned();
        }
        let home = self.api.home.to_string();
        let file = job.file.as_deref().and_then(|file| Some((file, file.rsplit('/').next()?)));
        let bucket = spec.bucket().map(|(bucket, _)| (&*bucket.url, "(bucket)"));
        let places = file.into_iter().chain(bucket).chain([(&*home, "(home)")]);
        places.fold(self.redact(text), |text, (place, name)| text.replace(place, name))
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
        self.require_manager(name, &spec).map(|()| job)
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
