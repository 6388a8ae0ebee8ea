//! Limits on what keys other than root can create.
//!
//! Every logstore, shard and job takes memory and time in each process on the home, so the quotas
//! count the whole home. A change is refused only if it adds to something that is then over its
//! quota. Deleting always works, and root, job files and commands are never refused.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use logferry_home::{Catalog, Change, HomeError, Job, Logstore};
use logferry_record::SettingError;
use logferry_spec::{EtlSpec, ShipSpec, Spec};
use serde_json::Value;

use crate::error::ApiError;

pub(crate) const QUOTA_CODE: &str = "ExceedQuota";
/// Opening a shard, and delivering to it, recurse through its ancestors.
const GENERATIONS_MAX: usize = 256;
/// All versions of a job's definition, and of all jobs' definitions, as they lie in memory.
const JOB_DEFINITION_BYTES_MAX: usize = 4 << 20;
const HOME_DEFINITION_BYTES_MAX: usize = 64 << 20;
const CONCURRENCY_MAX: u64 = 16;
const TIMEOUT_MAX: Duration = Duration::from_mins(15);
const COLUMNS_MAX: usize = 1000;

/// The quotas that the operator can set.
#[derive(Clone, Copy, Debug)]
pub struct Quotas {
    /// Logstores in the home.
    pub logstores: usize,
    /// Jobs in the home.
    pub jobs: usize,
    /// Shards in the home, read-only ones included, each counted again for every job that reads it.
    pub shards: usize,
}

impl Quotas {
    /// The defaults of `serve`.
    pub const DEFAULT: Self = Self { logstores: 1000, jobs: 1000, shards: 10_000 };

    /// Refuses `changes` if they take the home past a quota.
    pub(crate) fn check(&self, before: &Catalog, changes: &[Change]) -> Result<(), QuotaError> {
        let mut after = before.clone();
        for change in changes {
            check_one(before, change)?;
            after.change(change.clone());
        }
        let check = |what: &str, max: usize, flag: &str, count: fn(&Catalog) -> usize| {
            let count_after = count(&after);
            if count_after <= max || count_after <= count(before) {
                return Ok(());
            }
            Err(QuotaError::Exceeded(format!(
                "only a root key can take the home past {max} {what}; delete some{flag}"
            )))
        };
        check("logstores", self.logstores, ", or raise --max-logstores", |it| it.logstores.len())?;
        check("jobs", self.jobs, ", or raise --max-jobs", |it| it.jobs.len())?;
        let shards = "shards, counted once and again for each job that reads them";
        check(shards, self.shards, ", or raise --max-shards", count_shards)?;
        if changes.iter().any(|change| matches!(change, Change::PutJob(_))) {
            let bytes = |it: &Catalog| it.jobs.values().map(|job| definition_bytes(job)).sum();
            check("bytes of job definitions", HOME_DEFINITION_BYTES_MAX, " jobs", bytes)?;
        }
        Ok(())
    }
}

/// Why something was not created.
#[derive(Clone, Debug, thiserror::Error)]
pub enum QuotaError {
    /// It would pass a quota.
    #[error("{0}")]
    Exceeded(String),
    /// The home failed, or refused it.
    #[error(transparent)]
    Home(#[from] HomeError),
}

impl From<QuotaError> for ApiError {
    fn from(error: QuotaError) -> Self {
        match error {
            QuotaError::Exceeded(message) => Self::new(StatusCode::FORBIDDEN, QUOTA_CODE, message),
            QuotaError::Home(error) => error.into(),
        }
    }
}

/// The limits on a single logstore or job.
fn check_one(before: &Catalog, change: &Change) -> Result<(), QuotaError> {
    let message = match change {
        Change::PutLogstore(logstore) if generations(logstore) > GENERATIONS_MAX => format!(
            "only a root key can split or merge a shard of logstore {} that has {GENERATIONS_MAX} \
             generations of ancestors",
            logstore.name
        ),
        Change::PutJob(job) if definition_bytes(job) > JOB_DEFINITION_BYTES_MAX => format!(
            "the definition of job {}{} takes over {} MiB in memory; only a root key can save it",
            job.name,
            if before.jobs.contains_key(&job.name) { ", with its earlier versions," } else { "" },
            JOB_DEFINITION_BYTES_MAX >> 20
        ),
        _ => return Ok(()),
    };
    Err(QuotaError::Exceeded(message))
}

/// Refuses settings with which one job could take most of a process. An edit may keep a value that
/// root has given the job, in `old`.
pub(crate) fn check_job_settings(spec: &Spec, old: Option<&Spec>) -> Result<(), SettingError> {
    type Measure = fn(&Spec) -> Option<u64>;
    let limits: [(&str, u64, &str, Measure); 3] = [
        ("concurrency", CONCURRENCY_MAX, "", |spec| {
            spec.downcast::<EtlSpec>()?.concurrency.map(|calls| calls as u64)
        }),
        ("timeout", TIMEOUT_MAX.as_secs(), "s", |spec| {
            Some(spec.downcast::<EtlSpec>()?.timeout.as_secs())
        }),
        ("columns", COLUMNS_MAX as u64, " columns", |spec| {
            Some(spec.downcast::<ShipSpec>()?.encoding.columns.len() as u64)
        }),
    ];
    for (key, max, unit, measure) in limits {
        if measure(spec) > Some(max).max(old.and_then(measure)) {
            let message = format!("only a root key can give more than {max}{unit}");
            return Err(SettingError::new(key, message));
        }
    }
    Ok(())
}

fn count_shards(catalog: &Catalog) -> usize {
    let shards: HashMap<_, _> =
        catalog.logstores.values().map(|it| (it.id, it.shards.len())).collect();
    let read = catalog.jobs.values().filter_map(|job| shards.get(&job.source?));
    shards.values().chain(read).sum()
}

/// How many generations of ancestors the newest shard has.
fn generations(logstore: &Logstore) -> usize {
    // Parents come before their children.
    let mut depths: Vec<usize> = Vec::new();
    for shard in &logstore.shards {
        depths.push(shard.parents.iter().map(|id| depths[id.0 as usize] + 1).max().unwrap_or(0));
    }
    depths.pop().unwrap_or(0)
}

fn definition_bytes(job: &Job) -> usize {
    fn bytes(value: &Value) -> usize {
        size_of::<Value>()
            + match value {
                Value::String(text) => text.len(),
                Value::Array(items) => items.iter().map(bytes).sum(),
                Value::Object(map) => map.iter().map(|(key, it)| key.len() + bytes(it)).sum(),
                _ => 0,
            }
    }
    job.specs.iter().map(Arc::as_ref).map(bytes).sum()
}
