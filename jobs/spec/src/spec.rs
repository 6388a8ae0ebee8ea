//! A job's definition as the catalog stores it, in JSON. Every default has been filled in and
//! every path made absolute, so a stored version means the same to any process at any later time.

use std::time::Duration;

use logferry_bucket::BucketSpec;
use logferry_encode::{ColumnSpec, Encoding};
use logferry_home::{HomeError, Job, Name, SpecVersion, StartAt};
use logferry_invoke::FunctionSpec;
use logferry_partition::LayoutSpec;
use logferry_record::Timestamp;
use logferry_sources::IngestSpec;
use serde::{Deserialize, Serialize};

/// What a job does.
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

/// A shipping job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShipSpec {
    /// What it reads.
    pub logstore: Name,
    /// Where it began.
    pub start_at: StartAt,
    /// It takes nothing received from this on.
    pub end_at: Option<Timestamp>,
    /// The most raw bytes in a window, unless one batch is larger.
    pub size: u64,
    /// How long a window stays open after its first batch was received.
    pub interval: Duration,
    /// How old a batch must be before it is shipped.
    pub delay: Duration,
    /// Where objects go.
    pub bucket: BucketSpec,
    /// What they are called.
    pub layout: LayoutSpec,
    /// What is in them, as the user gave it.
    pub encoding: Encoding,
    /// The columns that were inferred because the user gave none.
    pub inferred: Option<Inferred>,
    /// Whether complete periods get a marker.
    pub markers: bool,
    /// How long a marker waits for late events.
    pub grace: Duration,
}

/// Columns taken from a sample, once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inferred {
    /// The columns.
    pub columns: Vec<ColumnSpec>,
    /// The column for everything else.
    pub rest: Option<String>,
}

impl ShipSpec {
    /// The definition that the shipping job `job` had at `version`.
    pub fn at(job: &Job, version: SpecVersion) -> Result<Self, HomeError> {
        match Spec::at(job, version)? {
            Spec::Ship(spec) => Ok(*spec),
            _ => Err(HomeError::Refused(format!("{} is not a shipping job", job.name))),
        }
    }

    /// The encoding with any inferred columns filled in.
    pub fn full_encoding(&self) -> Encoding {
        let mut encoding = self.encoding.clone();
        if let Some(inferred) = self.inferred.as_ref().filter(|_| encoding.needs_inference()) {
            encoding.columns = inferred.columns.clone();
            encoding.rest = encoding.rest.or_else(|| inferred.rest.clone());
        }
        encoding
    }

    /// Whether nothing can be cut until columns have been inferred.
    pub fn awaits_inference(&self) -> bool {
        self.encoding.needs_inference() && self.inferred.is_none()
    }

    /// Whether a window gets the same keys in the same bucket under both.
    pub fn has_same_keys(&self, other: &Self) -> bool {
        (&self.bucket.url, &self.layout, self.encoding.suffix())
            == (&other.bucket.url, &other.layout, other.encoding.suffix())
    }
}

/// What becomes of a range once its retries are spent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnFailure {
    /// The shard waits, and tries again each interval.
    Hold,
    /// The records that fail are set aside.
    DeadLetter {
        /// Where they go.
        logstore: Name,
        /// With more than this many in one task, the shard holds.
        max: usize,
    },
}

/// An ETL job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EtlSpec {
    /// What it reads.
    pub logstore: Name,
    /// Where it began.
    pub start_at: StartAt,
    /// Where returned records go.
    pub target: Option<Name>,
    /// The field whose hash picks their shard there.
    pub key_field: Option<String>,
    /// What it calls.
    pub function: FunctionSpec,
    /// The most raw bytes in a call, unless one batch is larger.
    pub size: u64,
    /// How long a range stays open after its first batch was received.
    pub interval: Duration,
    /// How long a call may take.
    pub timeout: Duration,
    /// How often a failed call is repeated at once.
    pub max_retries: u32,
    /// What happens then.
    pub on_failure: OnFailure,
    /// How many of one shard's ranges may be in the function at once.
    pub concurrency: Option<usize>,
    /// A logstore that gets a record for each task and each failed attempt.
    pub log_logstore: Option<Name>,
}

impl EtlSpec {
    /// The definition that the ETL job `job` had at `version`.
    pub fn at(job: &Job, version: SpecVersion) -> Result<Self, HomeError> {
        match Spec::at(job, version)? {
            Spec::Etl(spec) => Ok(*spec),
            _ => Err(HomeError::Refused(format!("{} is not an ETL job", job.name))),
        }
    }

    /// Where failing records go, if they are set aside.
    pub fn dead_letter(&self) -> Option<&Name> {
        match &self.on_failure {
            OnFailure::Hold => None,
            OnFailure::DeadLetter { logstore, .. } => Some(logstore),
        }
    }
}

impl Spec {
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

    /// The name of its table in a job file.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Ingest(_) => "ingest",
            Self::Etl(_) => "etl",
            Self::Ship(_) => "ship",
        }
    }

    /// The logstore that it reads.
    pub fn source(&self) -> Option<&Name> {
        match self {
            Self::Ingest(_) => None,
            Self::Etl(etl) => Some(&etl.logstore),
            Self::Ship(ship) => Some(&ship.logstore),
        }
    }

    /// The logstores that it writes.
    pub fn outputs(&self) -> Vec<&Name> {
        match self {
            Self::Ingest(ingest) => vec![&ingest.logstore],
            Self::Etl(etl) => {
                etl.target.iter().chain(etl.dead_letter()).chain(&etl.log_logstore).collect()
            }
            Self::Ship(_) => Vec::new(),
        }
    }
}
