//! What a rewrite did or would do, as `--json` prints it.

use std::collections::BTreeSet;
use std::fmt;

use logferry_bucket::{Bucket, BucketError};
use logferry_home::Name;
use logferry_home::journal::Object;
use logferry_objects::{Outcome, Rewritten, RowCounts};
use logferry_query::Query;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::logstores::LogstoreCopy;
use super::request::RewriteRequest;
use crate::error::TableError;
use crate::ledger::Rewrite;

pub(super) const SAMPLES_MAX: usize = 5;

/// The counts of a rewrite. They are stored in the ledger, and hold no value.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RewriteTotals {
    /// The objects that were read.
    pub objects_read: u64,
    /// Those that were replaced by a new one.
    pub objects_rewritten: u64,
    /// Those of which no row was left.
    pub objects_removed: u64,
    /// The rows that were read.
    pub rows_read: u64,
    /// What became of them.
    #[serde(flatten)]
    pub rows: RowCounts,
    /// The rows in the chosen partitions at the end of a complete rewrite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows_in_range: Option<u64>,
}

impl RewriteTotals {
    pub(super) fn of(object: &Object, result: &Rewritten) -> Self {
        Self {
            objects_read: 1,
            objects_rewritten: matches!(result.outcome, Outcome::Replaced(_)).into(),
            objects_removed: matches!(result.outcome, Outcome::Emptied).into(),
            rows_read: object.rows,
            rows: result.counts.clone(),
            rows_in_range: None,
        }
    }

    pub(super) fn stored_in(rewrite: &Rewrite) -> Self {
        Self::deserialize(&rewrite.progress).unwrap_or_default()
    }

    pub(super) fn to_stored(&self) -> serde_json::Value {
        serde_json::to_value(self).expect("counts are JSON")
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.objects_read += other.objects_read;
        self.objects_rewritten += other.objects_rewritten;
        self.objects_removed += other.objects_removed;
        self.rows_read += other.rows_read;
        self.rows.add(&other.rows);
    }

    /// The objects that were rewritten or removed.
    pub fn objects_replaced(&self) -> u64 {
        self.objects_rewritten + self.objects_removed
    }
}

impl fmt::Display for RewriteTotals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (RowCounts { deleted, changed, .. }, objects) = (&self.rows, self.objects_replaced());
        write!(f, "objects replaced: {objects}, rows deleted: {deleted}, rows changed: {changed}")
    }
}

/// A row that a dry run would delete, change or add.
#[derive(Serialize)]
pub struct SampleRow {
    /// The object that it is in.
    pub object: String,
    /// Its columns now.
    pub before: Option<Box<RawValue>>,
    /// Its columns afterwards.
    pub after: Option<Box<RawValue>>,
}

/// Whether a bucket keeps what is deleted from it.
#[derive(Serialize)]
pub struct BucketVersions {
    /// The bucket.
    pub bucket: String,
    /// `None` if it would not say.
    pub keeps_old_versions: Option<bool>,
    /// Why it would not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// The result of [`rewrite`](super::rewrite).
#[derive(Serialize)]
pub struct RewriteReport {
    /// The job.
    pub job: Name,
    /// `delete`, `function` or `columns`.
    pub action: &'static str,
    /// Whether nothing was written.
    pub dry_run: bool,
    /// Whether an earlier run had been interrupted.
    pub resumed: bool,
    /// What was done, or would be.
    #[serde(flatten)]
    pub totals: RewriteTotals,
    /// Some rows of a dry run.
    pub samples: Vec<SampleRow>,
    /// The logstores that the job's records pass through, and what they still hold.
    pub logstores: Vec<LogstoreCopy>,
    /// The other shipping jobs that read those logstores.
    pub other_jobs: Vec<Name>,
    /// The buckets that hold the objects.
    pub buckets: Vec<BucketVersions>,
    /// Why it is not complete.
    pub faults: Vec<String>,
    /// What may not be as the user meant it.
    pub warnings: Vec<String>,
    /// What else the user should know.
    pub notes: Vec<String>,
}

impl RewriteReport {
    pub(super) fn new(job: &Name, request: &RewriteRequest<'_>) -> Self {
        Self {
            job: job.clone(),
            action: request.action(),
            dry_run: request.is_dry_run,
            resumed: false,
            totals: RewriteTotals::default(),
            samples: Vec::new(),
            logstores: Vec::new(),
            other_jobs: Vec::new(),
            buckets: Vec::new(),
            faults: Vec::new(),
            warnings: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub(super) fn add_bucket(&mut self, bucket: &Bucket, answer: Result<bool, BucketError>) {
        let bucket = bucket.to_string();
        if self.buckets.iter().all(|known| known.bucket != bucket) {
            let error = answer.as_ref().err().map(ToString::to_string);
            self.buckets.push(BucketVersions { bucket, keeps_old_versions: answer.ok(), error });
        }
    }

    pub(super) fn add_details(&mut self, url: &str, result: &Rewritten) {
        let json = |text: &Option<String>| RawValue::from_string(text.clone()?).ok();
        for sample in result.samples.iter().take(SAMPLES_MAX - self.samples.len()) {
            let (before, after) = (json(&sample.before), json(&sample.after));
            self.samples.push(SampleRow { object: url.to_owned(), before, after });
        }
        for field in &result.fields_not_stored {
            self.warn(format!("the function makes a field `{field}`, which is dropped where objects have no column for it and no rest column"));
        }
    }

    pub(super) fn warn(&mut self, warning: String) {
        const WARNINGS_MAX: usize = 32;
        if self.warnings.len() < WARNINGS_MAX && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub(super) fn warn_of_absent_fields(&mut self, query: &Query, found: &BTreeSet<String>) {
        for field in query.fields().iter().filter(|field| !found.contains(field.name())) {
            self.warn(format!("no row has a field `{field}`; names are those of the records, as in a search, and must match in case"));
        }
    }

    /// Adds to `error` how far the rewrite had got.
    pub(super) fn explain_failure(&self, error: TableError) -> TableError {
        let state = match self.totals.objects_replaced() {
            0 => "no batch of objects was finished".to_owned(),
            _ => format!("so far, {}", self.totals),
        };
        let lines = [error.to_string(), state].into_iter().chain(self.notes.iter().cloned());
        TableError::Failed(Vec::from_iter(lines).join("\n  "))
    }
}
