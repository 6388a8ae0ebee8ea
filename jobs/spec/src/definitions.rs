//! What job files define, checked but not yet stored.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use crate::Spec;
use logferry_bucket::BucketSpec;
use logferry_home::Name;
use logferry_invoke::Stage;

use crate::Place;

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

/// A `[[logstore]]` table.
#[derive(Clone, Debug)]
pub struct LogstoreDefinition {
    /// What it is called.
    pub name: Name,
    /// How many shards it starts with, if the table says.
    pub shards: Option<u32>,
    /// How long it keeps a record.
    pub ttl: Option<Duration>,
    /// Where it is written.
    pub place: Option<Place>,
}

/// One job.
#[derive(Clone, Debug)]
pub struct Definition {
    /// What it is called.
    pub name: Name,
    /// What it does.
    pub spec: Spec,
    /// Where it is written, unless it came through the API.
    pub place: Option<Place>,
}

/// The buckets and functions that the operator has named. The API can use no others.
#[derive(Clone, Debug, Default)]
pub struct Named {
    /// The `[[bucket]]` tables.
    pub buckets: BTreeMap<String, BucketSpec>,
    /// The `[[function]]` tables.
    pub functions: BTreeMap<String, NamedFunction>,
}

/// A `[[function]]` table.
#[derive(Clone, Debug)]
pub struct NamedFunction {
    /// What it calls, with no parameters.
    pub stage: Stage,
    /// The folder of its file.
    pub directory: PathBuf,
}
