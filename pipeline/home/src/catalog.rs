//! Which logstores and jobs exist. It is one ledger, so that a job's hold on a logstore and that
//! logstore's floor are always decided one after the other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use logferry_record::{HashKey, HashRange, ShardId, Timestamp};
use logferry_sequence::Position;
use serde::{Deserialize, Serialize};

use crate::{Bookmark, Gap, HomeError, Id, Missing, Name, State};

const DELETED_JOBS_KEPT: usize = 100;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// One shard of a logstore.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShardInfo {
    /// Its number, which is also its index in [`Logstore::shards`].
    pub id: ShardId,
    /// The keys that it takes.
    pub range: HashRange,
    /// When it was made.
    pub created: Timestamp,
    /// The shards that it was split or merged from.
    pub parents: Vec<ShardId>,
    /// The shards that took over its keys. A shard with any is read-only.
    pub children: Vec<ShardId>,
    /// Where its unexpired data begins.
    pub floor: Bookmark,
    /// How often its logstore's time had been reset when it was made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub epoch: u32,
    /// The damage in it that every reader leaves out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lost: Vec<Gap>,
}

/// A named set of shards.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Logstore {
    /// What storage knows it by.
    pub id: Id,
    /// What people know it by.
    pub name: Name,
    /// When it was made.
    pub created: Timestamp,
    /// How long after it was received a record may be removed.
    pub ttl: Option<Duration>,
    /// The stored bytes at which it takes no more records.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_size: Option<u64>,
    /// When each of its earlier epochs was ended by a reset of its time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resets: Vec<Timestamp>,
    /// Every shard that it has ever had.
    pub shards: Vec<ShardInfo>,
    /// Settings that only the HTTP API gives a meaning to.
    #[serde(default)]
    pub attributes: serde_json::Map<String, serde_json::Value>,
}

impl Logstore {
    /// The shard numbered `id`.
    pub fn shard(&self, id: ShardId) -> Result<&ShardInfo, HomeError> {
        self.shards.get(id.0 as usize).ok_or_else(|| {
            HomeError::NotFound(format!("logstore {} has no shard {id}", self.name), Missing::Shard)
        })
    }

    /// The shards that take writes. Their ranges tile the key space.
    pub fn writable(&self) -> impl Iterator<Item = &ShardInfo> {
        self.shards.iter().filter(|shard| shard.children.is_empty())
    }

    /// The shard that takes writes for `key`.
    pub fn shard_of(&self, key: HashKey) -> &ShardInfo {
        self.writable().find(|shard| shard.range.contains(key)).expect("ranges tile the key space")
    }
}

/// Which of a job's successive definitions is meant, from zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SpecVersion(pub u32);

/// An ingest, ETL or shipping job. The home does not look inside its definitions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// What storage and object keys know it by.
    pub id: Id,
    /// What people know it by.
    pub name: Name,
    /// When it was made.
    pub created: Timestamp,
    /// When its definition last changed.
    pub edited: Timestamp,
    /// The job file that it came from.
    pub file: Option<String>,
    /// Whether its latest definition came through the API, though an earlier one came from `file`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub edited_through_api: bool,
    /// The logstore that it reads, and holds back from expiry.
    pub source: Option<Id>,
    /// The logstores that it writes, or has written.
    pub outputs: Vec<Id>,
    /// Where it starts in each shard that was there when it was made.
    pub start: BTreeMap<ShardId, Bookmark>,
    /// It skips what was received before this.
    pub start_time: Option<Timestamp>,
    /// It takes nothing that was received from this on.
    pub end_time: Option<Timestamp>,
    /// Whether it is paused.
    pub stopped: bool,
    /// Failing windows of earlier versions may be moved to this one.
    pub replan_to: SpecVersion,
    /// Every definition that it has had. An unfinished window names the one it was planned under.
    pub specs: Vec<Arc<serde_json::Value>>,
    /// The ranges of its source that it has been told to leave out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gaps: Vec<Gap>,
    /// What has expired past its end time in each shard, in case that end is moved later.
    #[serde(default, skip_serializing_if = "is_default")]
    pub missed: Vec<Gap>,
    /// Where the shards of each output ended when it began to write there. What lies before is
    /// another job's, even if that had the same name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output_starts: BTreeMap<Id, BTreeMap<ShardId, Bookmark>>,
    /// For a directory bucket that has moved, the name that the job's markers still know it by.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bucket_aliases: BTreeMap<String, String>,
    /// When its bucket was last accepted as it was.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopted_at: Option<Timestamp>,
    /// Whether a compaction or a rewrite has ever begun to replace its objects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_replaced: bool,
}

impl Job {
    /// A job with no source, outputs or definition yet.
    pub fn new(name: Name, now: Timestamp) -> Self {
        Self {
            id: Id::random(),
            name,
            created: now,
            edited: now,
            file: None,
            edited_through_api: false,
            source: None,
            outputs: Vec::new(),
            start: BTreeMap::new(),
            start_time: None,
            end_time: None,
            stopped: false,
            replan_to: SpecVersion(0),
            specs: Vec::new(),
            gaps: Vec::new(),
            missed: Vec::new(),
            output_starts: BTreeMap::new(),
            bucket_aliases: BTreeMap::new(),
            adopted_at: None,
            has_replaced: false,
        }
    }

    /// The version that new work is planned under.
    pub fn version(&self) -> SpecVersion {
        SpecVersion(self.specs.len().saturating_sub(1) as u32)
    }
}

/// What is remembered of a deleted job, to warn when a new one would repeat its output.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeletedJob {
    /// What it was called.
    pub name: Name,
    /// What it read.
    pub source: Option<Id>,
    /// Its last definition.
    pub spec: Arc<serde_json::Value>,
}

/// Everything that is defined in a home, as of one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Catalog {
    /// The logstores.
    pub logstores: BTreeMap<Name, Arc<Logstore>>,
    /// The jobs of all kinds.
    pub jobs: BTreeMap<Name, Arc<Job>>,
    /// The latest jobs to be deleted.
    pub deleted_jobs: Vec<DeletedJob>,
    /// How many entries of the catalog's sequence this copy reflects.
    #[serde(skip)]
    pub revision: Position,
}

/// One edit of the catalog.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// Adds or replaces a logstore.
    PutLogstore(Arc<Logstore>),
    /// Forgets a logstore.
    RemoveLogstore(Name),
    /// Moves shards' floors.
    RaiseFloors(Name, Vec<(ShardId, Bookmark)>),
    /// Adds or replaces a job.
    PutJob(Arc<Job>),
    /// Forgets a job.
    RemoveJob(Name),
}

impl Catalog {
    /// The logstore called `name`.
    pub fn logstore(&self, name: &Name) -> Result<&Arc<Logstore>, HomeError> {
        self.logstores.get(name).ok_or_else(|| {
            HomeError::NotFound(format!("there is no logstore {name}"), Missing::Logstore)
        })
    }

    /// The logstore with this id.
    pub fn logstore_by_id(&self, id: Id) -> Result<&Arc<Logstore>, HomeError> {
        let found = self.logstores.values().find(|logstore| logstore.id == id);
        found.ok_or_else(|| {
            HomeError::NotFound("the logstore has been deleted".into(), Missing::Other)
        })
    }

    /// The job called `name`.
    pub fn job(&self, name: &Name) -> Result<&Arc<Job>, HomeError> {
        self.jobs
            .get(name)
            .ok_or_else(|| HomeError::NotFound(format!("there is no job {name}"), Missing::Job))
    }

    /// Makes one edit to this copy.
    pub fn change(&mut self, change: Change) {
        match change {
            Change::PutLogstore(new) => drop(self.logstores.insert(new.name.clone(), new)),
            Change::RemoveLogstore(name) => drop(self.logstores.remove(&name)),
            Change::RaiseFloors(name, floors) => {
                let Some(logstore) = self.logstores.get_mut(&name) else { return };
                for (id, floor) in floors {
                    if let Some(shard) = Arc::make_mut(logstore).shards.get_mut(id.0 as usize) {
                        shard.floor = floor;
                    }
                }
            }
            Change::PutJob(new) => drop(self.jobs.insert(new.name.clone(), new)),
            Change::RemoveJob(name) => {
                let Some(job) = self.jobs.remove(&name) else { return };
                let spec = job.specs.last().cloned().unwrap_or_default();
                self.deleted_jobs.push(DeletedJob { name, source: job.source, spec });
                let excess = self.deleted_jobs.len().saturating_sub(DELETED_JOBS_KEPT);
                self.deleted_jobs.drain(..excess);
            }
        }
    }
}

impl State for Arc<Catalog> {
    type Event = Vec<Change>;

    fn apply(&mut self, position: Position, changes: Vec<Change>) {
        let catalog = Arc::make_mut(self);
        changes.into_iter().for_each(|change| catalog.change(change));
        catalog.revision = position + 1;
    }
}
