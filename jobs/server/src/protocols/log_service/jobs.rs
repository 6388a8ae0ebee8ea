//! What exports and triggers share: finding a job, and keeping the parts of a request that mean
//! nothing here (role names, descriptions) in the job's ledger `notes`, to be read back.

use logferry_home::{HomeError, Job, Ledger, StartAt, State};
use logferry_spec::Applied;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::responses::done;
use crate::call::Call;
use crate::error::{ApiError, ApiResult};
use crate::jobs::{JobError, VisibleJob};

/// A listing holds the notes of a whole page of jobs.
const NOTES_BYTES_MAX: usize = 8 << 10;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Notes(Map<String, Value>);

impl State for Notes {
    /// The notes that change.
    type Event = Map<String, Value>;

    fn apply(&mut self, _: u64, changed: Self::Event) {
        self.0.extend(changed);
    }
}

impl Notes {
    pub fn get(&self, key: &str, default: impl Into<Value>) -> Value {
        self.0.get(key).cloned().unwrap_or_else(|| default.into())
    }
}

/// Refuses notes that are too large. Call it before the job is saved.
pub(super) fn check_notes(notes: Value) -> Result<Value, ApiError> {
    if notes.to_string().len() <= NOTES_BYTES_MAX {
        return Ok(notes);
    }
    Err(ApiError::parameter(format!(
        "a job's description, display name, roles and functionConfig may take {NOTES_BYTES_MAX} bytes"
    )))
}

fn ledger(call: &Call, job: &Job) -> Ledger<Notes> {
    call.home().ledger(&format!("{}/notes", job.folder()))
}

impl Call {
    /// The job in the path, which is of this `kind`.
    pub(super) fn job(&self, kind: &str) -> Result<VisibleJob, ApiError> {
        self.existing_project()?;
        let name = self.name(self.segment("job"))?;
        let seen = self.api.jobs(&self.principal).get(&name)?;
        if seen.spec.kind() == kind { Ok(seen) } else { Err(JobError::Missing(name).into()) }
    }

    /// The project's jobs of this `kind`.
    pub(super) fn jobs(&self, kind: &str) -> Result<Vec<VisibleJob>, ApiError> {
        self.existing_project()?;
        let (mut jobs, project) = (self.api.jobs(&self.principal).list()?, self.project());
        jobs.retain(|seen| seen.spec.kind() == kind && seen.job.name.project() == project);
        Ok(jobs)
    }

    pub(super) fn notes(&self, job: &Job) -> Result<Notes, ApiError> {
        Ok(Notes(ledger(self, job).refresh()?.0.clone()))
    }

    /// Stores those of `notes` that are not null.
    pub(super) fn annotate(&self, job: &Job, notes: Value) -> ApiResult {
        ledger(self, job).update(|Notes(old)| {
            let mut changed = notes.as_object().cloned().unwrap_or_default();
            changed.retain(|key, value| !value.is_null() && old.get(key) != Some(value));
            Ok::<_, HomeError>((!changed.is_empty()).then_some(changed))
        })?;
        done()
    }
}

/// The job that was saved. The protocol has no place for warnings, so the operator gets them.
pub(super) fn saved(applied: &Applied) -> &Job {
    applied.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    &applied.jobs[0]
}

/// Where a job began, in Unix seconds. 1 stands for the oldest record.
pub(super) fn start_seconds(job: &Job, start_at: StartAt) -> i64 {
    match start_at {
        StartAt::Begin => 1,
        StartAt::End => job.created.seconds(),
        StartAt::Time(time) => time.seconds(),
    }
}

/// `table` with `settings` laid over it. A null takes a setting away.
pub(super) fn overlay(mut table: Value, settings: Value) -> Value {
    if let (Value::Object(table), Value::Object(settings)) = (&mut table, settings) {
        table.extend(settings);
        table.retain(|_, value| !value.is_null());
    }
    table
}
