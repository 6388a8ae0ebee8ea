//! Creating, resharding and deleting logstores.
//!
//! A split or merge is decided in the catalog and then carried out by sealing the parents. Whoever
//! first needs the children finishes that, so a crash in between changes nothing.

use std::sync::Arc;
use std::time::Duration;

use logferry_record::{HashKey, HashRange, ShardId, Timestamp};

use crate::{Bookmark, Change, Home, HomeError, Id, Logstore, Name, ShardInfo};

/// How many shards a logstore has unless it is told otherwise.
pub const SHARDS_DEFAULT: u32 = 2;
/// The most writable shards in a logstore.
pub const SHARDS_MAX: u32 = 1024;
/// Object keys give a shard's number five digits.
const SHARD_IDS_MAX: usize = 100_000;

pub(crate) fn folder_of(logstore: Id) -> String {
    format!("logstores/{logstore}")
}

impl Logstore {
    /// A new logstore, not yet in any catalog.
    pub fn new(
        name: Name,
        shards: u32,
        ttl: Option<Duration>,
        now: Timestamp,
    ) -> Result<Self, HomeError> {
        if !(1..=SHARDS_MAX).contains(&shards) {
            let message = format!("logstore {name} cannot have {shards} shards");
            return Err(HomeError::Refused(format!("{message}; give 1 to {SHARDS_MAX}")));
        }
        let mut logstore = Self {
            id: Id::random(),
            name,
            created: now,
            ttl,
            max_size: None,
            resets: Vec::new(),
            shards: Vec::new(),
            attributes: serde_json::Map::new(),
        };
        logstore.add_shards(&[], &HashRange::evenly(shards), now)?;
        Ok(logstore)
    }

    /// Where in the store its shards and anything else of its own are kept.
    pub fn folder(&self) -> String {
        folder_of(self.id)
    }

    pub(crate) fn add_shards(
        &mut self,
        parents: &[ShardId],
        ranges: &[HashRange],
        created: Timestamp,
    ) -> Result<(), HomeError> {
        for &range in ranges {
            let id = ShardId(self.shards.len() as u32);
            parents.iter().for_each(|parent| self.shards[parent.0 as usize].children.push(id));
            self.shards.push(ShardInfo {
                id,
                range,
                created,
                parents: parents.to_vec(),
                children: Vec::new(),
                floor: Bookmark::default(),
                epoch: self.epoch(),
                lost: Vec::new(),
            });
        }
        if self.writable().count() > SHARDS_MAX as usize || self.shards.len() > SHARD_IDS_MAX {
            let reason =
                format!("the limit is {SHARDS_MAX} writable shards, {SHARD_IDS_MAX} in all");
            return Err(self.refusal(parents[0], &reason));
        }
        Ok(())
    }

    fn refusal(&self, shard: ShardId, reason: &str) -> HomeError {
        HomeError::Refused(format!("logstore {}, shard {shard}: {reason}", self.name))
    }
}

impl Home {
    /// Adds a logstore, unless its name is taken.
    pub fn create_logstore(&self, new: Logstore) -> Result<Arc<Logstore>, HomeError> {
        let (name, id) = (new.name.clone(), new.id);
        match self.logstore_or(new)? {
            logstore if logstore.id == id => Ok(logstore),
            _ => Err(HomeError::Exists(format!("logstore {name} exists already"))),
        }
    }

    /// The logstore called `name`, which is created with the defaults if it is missing.
    pub fn ensure_logstore(&self, name: &Name) -> Result<Arc<Logstore>, HomeError> {
        self.logstore_or(Logstore::new(name.clone(), SHARDS_DEFAULT, None, self.now())?)
    }

    fn logstore_or(&self, new: Logstore) -> Result<Arc<Logstore>, HomeError> {
        let new = Arc::new(new);
        let catalog = self.update(|catalog| {
            let is_missing = !catalog.logstores.contains_key(&new.name);
            Ok::<_, HomeError>(Vec::from_iter(is_missing.then(|| Change::PutLogstore(new.clone()))))
        })?;
        catalog.logstore(&new.name).cloned()
    }

    /// Changes a logstore's definition.
    pub fn edit_logstore(
        &self,
        name: &Name,
        mut edit: impl FnMut(&mut Logstore) -> Result<(), HomeError>,
    ) -> Result<Arc<Logstore>, HomeError> {
        let catalog = self.update(|catalog| {
            let mut logstore = Logstore::clone(catalog.logstore(name)?);
            edit(&mut logstore)?;
            let is_changed = logstore != **catalog.logstore(name)?;
            Ok::<_, HomeError>(Vec::from_iter(
                is_changed.then(|| Change::PutLogstore(logstore.into())),
            ))
        })?;
        catalog.logstore(name).cloned()
    }

    /// Removes a logstore and its records, unless a job uses it.
    pub fn delete_logstore(&self, name: &Name) -> Result<(), HomeError> {
        let mut deleted = None;
        self.update(|catalog| {
            let logstore = deleted.insert(catalog.logstore(name)?.clone());
            let mut jobs = catalog.jobs.values();
            match jobs
                .find(|job| job.source.iter().chain(&job.outputs).any(|&id| id == logstore.id))
            {
                None => Ok(vec![Change::RemoveLogstore(name.clone())]),
                Some(job) => Err(HomeError::Refused(format!(
                    "logstore {name} is in use by job {}; delete that job first",
                    job.name
                ))),
            }
        })?;
        let logstore = deleted.expect("the update looked it up");
        self.forget_shards(logstore.id);
        Ok(self.store().remove_folder(&logstore.folder())?)
    }

    /// Replaces a shard by one child for each piece that `keys` cut its range into.
    /// With no keys, the range is halved.
    pub fn split_shard(
        &self,
        name: &Name,
        shard: ShardId,
        keys: &[HashKey],
    ) -> Result<Arc<Logstore>, HomeError> {
        self.reshard(name, shard, |logstore, range| {
            let middle = [range.middle()];
            let inner = if keys.is_empty() { &middle } else { keys };
            let edges = [&[range.begin], inner, &[range.end]].concat();
            if !edges.is_sorted_by(|a, b| a < b) {
                let reason = format!("split it between {} and {}", range.begin, range.end);
                return Err(logstore.refusal(shard, &reason));
            }
            let ranges = edges.windows(2).map(|pair| HashRange { begin: pair[0], end: pair[1] });
            Ok((vec![shard], ranges.collect()))
        })
    }

    /// Replaces a shard and its right-hand neighbour by one child.
    pub fn merge_shard(&self, name: &Name, shard: ShardId) -> Result<Arc<Logstore>, HomeError> {
        self.reshard(name, shard, |logstore, range| {
            let reason = "it has the last range, and a merge takes in the neighbour to the right";
            let right = logstore.writable().find(|other| other.range.begin == range.end);
            let right = right.ok_or_else(|| logstore.refusal(shard, reason))?;
            Ok((
                vec![shard, right.id],
                vec![HashRange { begin: range.begin, end: right.range.end }],
            ))
        })
    }

    fn reshard(
        &self,
        name: &Name,
        shard: ShardId,
        plan: impl Fn(&Logstore, HashRange) -> Result<(Vec<ShardId>, Vec<HashRange>), HomeError>,
    ) -> Result<Arc<Logstore>, HomeError> {
        let mut sealed = Vec::new();
        let logstore = self.edit_logstore(name, |logstore| {
            let info = logstore.shard(shard)?;
            if let Some(child) = info.children.first() {
                return Err(logstore.refusal(shard, &format!("it is read-only; try shard {child}")));
            }
            let (parents, ranges) = plan(logstore, info.range)?;
            logstore.add_shards(&parents, &ranges, self.now())?;
            sealed = parents;
            Ok(())
        })?;
        crate::fault_point("before-seal");
        for parent in sealed {
            self.shard(&logstore, parent)?.seal()?;
        }
        Ok(logstore)
    }
}
