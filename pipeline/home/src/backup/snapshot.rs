//! Choosing where each sequence ends in a backup, so that together they are a state that a crash
//! could have left.
//!
//! Ends are read one after another while the home changes, so the order matters:
//!
//! 1. The catalog comes first, so that no floor is ahead of a journal. It must be the same at the
//!    end but for its floors, so that it has every shard and definition that the rest refers to.
//! 2. A sequence that refers to another comes before it: no journal is ahead of its shard.
//! 3. A job that writes to a logstore needs more, since a shard must not have a delivery whose
//!    result the journal lacks: the task would be planned differently, and then be ignored. So the
//!    shards are read before and after those journals, and no job may have delivered in between.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use logferry_sequence::Position;

use super::parallel;
use super::pause::Pause;
use crate::fault::fault_point;
use crate::{Bookmark, Catalog, Home, HomeError, Logstore, ShardInfo};

const TRIES_BEFORE_PAUSE: u32 = 3;
const TRIES_PER_CATALOG: u32 = 20;
const GIVE_UP_AFTER: Duration = Duration::from_secs(120);

pub(super) struct Snapshot {
    pub catalog: Arc<Catalog>,
    /// The entries to copy, by sequence.
    pub ranges: BTreeMap<String, Range<Position>>,
    /// The staged blobs, which have been copied already.
    pub blobs: BTreeSet<String>,
    pub records: u64,
}

pub(super) fn shard_name(logstore: &Logstore, info: &ShardInfo) -> String {
    format!("{}/{}", logstore.folder(), info.id)
}

impl Snapshot {
    /// `copy_blob` copies a staged blob, and says whether it was still there.
    pub fn take(
        home: &Home,
        copy_blob: impl Fn(&str) -> Result<bool, HomeError>,
    ) -> Result<Self, HomeError> {
        let (started, mut pause, mut tries) = (home.clock().instant(), None, 0);
        while home.clock().elapsed(started) < GIVE_UP_AFTER {
            let mut snapshot = Self::of_readers(home)?;
            for _ in 0..TRIES_PER_CATALOG {
                let is_settled = snapshot.add_writers_and_shards(home, &copy_blob);
                if !snapshot.has_current_definitions(home)? {
                    break;
                }
                if is_settled? {
                    return Ok(snapshot);
                }
                tries += 1;
                if tries >= TRIES_BEFORE_PAUSE {
                    pause.get_or_insert_with(|| Pause(home)).renew();
                    std::thread::sleep(home.store().idle_poll());
                }
            }
        }
        Err(HomeError::Unavailable(format!(
            "the home did not stand still for a moment in {GIVE_UP_AFTER:?}; stop its ingest and \
             ETL jobs for the backup"
        )))
    }

    /// The catalog, and every sequence that is neither a shard nor a writing job's.
    fn of_readers(home: &Home) -> Result<Self, HomeError> {
        let floor = home.store().sequence("catalog").floor()?;
        let catalog = home.refresh()?;
        let ranges = BTreeMap::from([("catalog".to_owned(), floor..catalog.revision)]);
        let mut snapshot =
            Self { catalog: catalog.clone(), ranges, blobs: BTreeSet::new(), records: 0 };

        let readers = catalog.jobs.values().filter(|job| job.outputs.is_empty());
        let logstores = catalog.logstores.values();
        let folders: BTreeSet<_> =
            readers.map(|it| it.folder()).chain(logstores.map(|it| it.folder())).collect();
        // The list of periods refers to their listings, a table's commits to the ledger of objects,
        // and everything else to journals.
        let rank = |name: &str| match *name.split('/').collect::<Vec<_>>() {
            ["catalog"] => None,
            [_] => Some(0),
            [top, id, ..] if !folders.contains(&format!("{top}/{id}")) => None,
            ["logstores", _, shard] if shard.parse::<u32>().is_ok() => None,
            [_, _, "markers" | "iceberg"] => Some(0),
            [.., "journal"] => Some(2),
            _ => Some(1),
        };
        for turn in 0..3 {
            // Each turn lists again, because the last one may refer to a sequence that is new.
            let mut names = home.maintenance()?.sequence_names(None)?;
            names.retain(|name| rank(name) == Some(turn));
            snapshot.add(home, names)?;
        }
        Ok(snapshot)
    }

    fn add(&mut self, home: &Home, names: Vec<String>) -> Result<(), HomeError> {
        let ranges = parallel::map(&names, home.store().appends_at_once(), |name| {
            let sequence = home.store().sequence(name);
            let floor = sequence.floor()?;
            Ok(floor..sequence.last()?.map_or(floor, |last| last.position + 1))
        })?;
        self.ranges.extend(names.into_iter().zip(ranges));
        Ok(())
    }

    /// False if a job delivered meanwhile.
    fn add_writers_and_shards(
        &mut self,
        home: &Home,
        copy_blob: impl Fn(&str) -> Result<bool, HomeError>,
    ) -> Result<bool, HomeError> {
        let (catalog, threads) = (self.catalog.clone(), home.store().appends_at_once());
        let logstores = catalog.logstores.values();
        let shards =
            Vec::from_iter(logstores.flat_map(|it| it.shards.iter().map(move |info| (it, info))));
        let read_shards = || {
            parallel::map(&shards, threads, |(logstore, info)| {
                home.shard(logstore, info.id)?.deliveries()
            })
        };
        let staged = || -> Result<Vec<String>, HomeError> {
            let names = home.store().list("jobs")?.into_iter().map(|(name, _)| name);
            Ok(names.filter(|name| name.contains("/staged/")).collect())
        };
        let floors = parallel::map(&shards, threads, |(logstore, info)| {
            Ok(home.store().sequence(&shard_name(logstore, info)).floor()?.min(info.floor.position))
        })?;

        let before = read_shards()?;
        self.blobs = BTreeSet::from_iter(staged()?);
        for job in catalog.jobs.values().filter(|job| !job.outputs.is_empty()) {
            self.add(home, home.maintenance()?.sequence_names(Some(&job.folder()))?)?;
        }
        fault_point("after-backup-journals");
        self.blobs.extend(staged()?);
        for blob in &self.blobs {
            if !copy_blob(blob)? {
                return Ok(false);
            }
        }
        let after = read_shards()?;

        self.records = 0;
        for (index, (logstore, info)) in shards.iter().enumerate() {
            let (tail, deliveries) = &after[index];
            // A shard's first entry comes after the seals of its parents.
            let first = index - info.id.0 as usize;
            let is_early = tail.end.position > 0
                && info.parents.iter().any(|parent| !after[first + parent.0 as usize].0.sealed);
            if is_early || *deliveries != before[index].1 {
                return Ok(false);
            }
            self.ranges.insert(shard_name(logstore, info), floors[index]..tail.end.position);
            self.records += tail.end.records.saturating_sub(info.floor.records);
        }
        Ok(true)
    }

    /// Whether the catalog has changed in nothing but its floors.
    pub fn has_current_definitions(&self, home: &Home) -> Result<bool, HomeError> {
        let without_floors = |catalog: &Catalog| {
            let mut logstores =
                Vec::from_iter(catalog.logstores.values().map(|it| Logstore::clone(it)));
            let shards = logstores.iter_mut().flat_map(|logstore| &mut logstore.shards);
            shards.for_each(|shard| shard.floor = Bookmark::default());
            logstores
        };
        let current = home.refresh()?;
        Ok(current.jobs == self.catalog.jobs
            && without_floors(&current) == without_floors(&self.catalog))
    }
}
