//! A job's small objects by partition, and the merging of them a batch at a time. It follows the
//! ledger's changes, and looks only at the partitions that those have touched.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use logferry_home::SpecVersion;
use logferry_objects::{Input, MergeError, ShipPlan, merge};

use super::groups::{self, Candidate, Effort, OBJECTS_MAX};
use crate::error::TableError;
use crate::ledger::{LedgerPosition, LiveObject, ObjectLedger, Purpose};
use crate::replace::{NewObject, Replacement, partition_of};
use crate::ship_job::destination;

/// Each holds a spool until the batch is uploaded.
const BATCH_GROUPS_MAX: usize = 64;
/// A batch takes no further group once it has this many bytes.
const BATCH_BYTES: u64 = 64 << 20;

/// Raw Snappy limits an object's size before compression, of which the ledger has only this bound.
const SNAPPY_RATIO_MAX: u64 = 22;

/// The small objects of one partition.
pub(super) struct Partition {
    /// By URL, which is the order of their receive times.
    pub objects: BTreeMap<String, LiveObject>,
    /// When this process last saw it get a shipped object.
    pub grown: Instant,
    /// Whether a full merge of it has begun and not ended.
    pub is_finishing: bool,
}

/// Groups to merge in one replace.
pub(super) struct Batch {
    groups: Vec<Vec<LiveObject>>,
    effort: Effort,
}

#[derive(Default)]
pub(super) struct Compactor {
    /// Whether to leave out what the job shipped to an earlier bucket or prefix.
    is_present_place_only: bool,
    position: LedgerPosition,
    /// The job's version and its open rewrite, as of the last refresh.
    settings: Option<(SpecVersion, Option<u64>)>,
    size_max: u64,
    /// By what their objects' URLs start with.
    pub partitions: BTreeMap<String, Partition>,
    /// The partitions that may have something to merge.
    pub due: BTreeSet<String>,
    /// How many small objects were left alone as archived.
    pub archived: u64,
    /// Why others were.
    pub faults: Vec<String>,
}

impl Compactor {
    /// For a running job, which an earlier bucket that is out of reach must not hold up.
    pub fn of_present_place() -> Self {
        Self { is_present_place_only: true, ..Self::default() }
    }

    /// Takes in the ledger's changes.
    pub fn refresh(&mut self, ledger: &mut ObjectLedger) -> Result<(), TableError> {
        ledger.refresh()?;
        let (job, now) = (ledger.ship_job.job(), ledger.ship_job.home.clock().instant());
        let settings = (job.version(), ledger.open_rewrite().map(|rewrite| rewrite.id));
        let (spec, is_present_place_only) =
            (ledger.ship_job.spec(job.version())?, self.is_present_place_only);
        if self.settings != Some(settings) {
            let (settings, size_max) = (Some(settings), spec.compact_size);
            *self = Self { settings, size_max, is_present_place_only, ..Self::default() };
        }
        let root = if is_present_place_only { destination(&spec) + "/" } else { String::new() };
        let Self { position, partitions, due, size_max, .. } = self;
        ledger.net_changes(position, |url, live| {
            let Some(name) = partition_of(job.id, url).filter(|_| url.starts_with(&root)) else {
                return;
            };
            // The columns of an object without a digest are unknown, so a merge could drop some.
            let is_candidate = |it: &&LiveObject| {
                groups::is_small(it.object.bytes, *size_max) && it.object.digest != 0
            };
            if let Some(live) = live.filter(is_candidate) {
                let partition = partitions.entry(name.to_owned()).or_insert_with(|| Partition {
                    objects: BTreeMap::new(),
                    grown: now,
                    is_finishing: false,
                });
                partition.grown = if live.merges() == 0 { now } else { partition.grown };
                partition.objects.insert(url.to_owned(), live.clone());
                if partition.objects.len() > 1 && !due.contains(name) {
                    due.insert(name.to_owned());
                }
            } else if let Some(partition) = partitions.get_mut(name) {
                partition.objects.remove(url);
            }
        })
    }

    /// The next batch from the partitions `names`, each of which has its effort.
    /// Those that have nothing left to merge are passed to `on_idle`.
    pub fn next_batch(
        &mut self,
        ledger: &ObjectLedger,
        names: impl Iterator<Item = (String, Effort)>,
        mut on_idle: impl FnMut(&str),
    ) -> Result<Option<Batch>, TableError> {
        let (mut batch, mut place) = (None::<Batch>, None);
        let (mut objects, mut bytes) = (0, 0);
        for (name, effort) in names {
            if batch.as_ref().is_some_and(|batch| batch.effort != effort) {
                continue;
            }
            let groups = self.groups_in(ledger, &name, effort)?;
            if let Some(partition) = self.partitions.get_mut(&name) {
                partition.is_finishing = effort == Effort::Full && !groups.is_empty();
            }
            if groups.is_empty() {
                on_idle(&name);
            }
            for group in groups {
                let here = destination(&*ledger.ship_job.spec(group[0].version)?);
                let batch = batch.get_or_insert(Batch { groups: Vec::new(), effort });
                objects += group.len();
                let is_full = batch.groups.len() == BATCH_GROUPS_MAX
                    || objects > OBJECTS_MAX
                    || bytes >= BATCH_BYTES;
                if is_full || *place.get_or_insert_with(|| here.clone()) != here {
                    return Ok(Some(Batch { groups: std::mem::take(&mut batch.groups), effort }));
                }
                bytes += group.iter().map(|it| it.object.bytes).sum::<u64>();
                batch.groups.push(group);
            }
        }
        Ok(batch)
    }

    fn groups_in(
        &mut self,
        ledger: &ObjectLedger,
        name: &str,
        effort: Effort,
    ) -> Result<Vec<Vec<LiveObject>>, TableError> {
        let Some(partition) = self.partitions.get_mut(name) else { return Ok(Vec::new()) };
        if effort == Effort::Busy && partition.objects.len() < groups::BUSY_OBJECTS_MIN {
            return Ok(Vec::new());
        }
        let ship_job = &ledger.ship_job;
        let versions = BTreeSet::from_iter(partition.objects.values().map(|it| it.version));
        // The versions whose objects can be merged with each other.
        let mut classes = Vec::<(Arc<ShipPlan>, String, Vec<SpecVersion>)>::new();
        for version in versions {
            let (spec, plan) = (ship_job.spec(version)?, ship_job.plan(version)?);
            let place = destination(&spec);
            if spec.bucket.archives() {
                let archived = partition.objects.extract_if(.., |_, it| it.version == version);
                self.archived += archived.count() as u64;
                continue;
            }
            match classes.iter_mut().find(|it| it.1 == place && it.0.can_merge_with(&plan)) {
                Some((.., versions)) => versions.push(version),
                None => classes.push((plan, place, vec![version])),
            }
        }
        let (rewrite, mut chosen) = (ledger.open_rewrite(), Vec::new());
        for (.., versions) in classes {
            let raw_max =
                versions.iter().filter_map(|&it| ship_job.plan(it).ok()?.encoding.raw_bytes_max());
            let size_max = raw_max.map(|it| it / SNAPPY_RATIO_MAX).fold(self.size_max, u64::min);
            let objects = Vec::from_iter(partition.objects.values().filter(|live| {
                versions.contains(&live.version) && rewrite.is_none_or(|it| !it.is_pending(live))
            }));
            let candidates = Vec::from_iter(objects.iter().map(|it| Candidate {
                bytes: it.object.bytes,
                rows: it.object.rows,
                merges: it.merges(),
            }));
            for group in groups::choose(&candidates, size_max, effort) {
                chosen.push(group.into_iter().map(|index| objects[index].clone()).collect());
            }
        }
        Ok(chosen)
    }

    /// Encodes a batch. An object that cannot be used is left alone from then on, and splits its
    /// group. `on_read` is told the size of each object that has been read.
    pub fn encode(
        &mut self,
        ledger: &mut ObjectLedger,
        batch: Batch,
        memory_bytes: usize,
        on_read: &dyn Fn(u64),
    ) -> Result<(Purpose, Vec<Replacement>), TableError> {
        ledger.check_rights(&batch.groups[0][0])?;
        let mut replacements = Vec::new();
        for group in batch.groups {
            let version = group.iter().map(|it| it.version).max().expect("a group has objects");
            let (output, mut inputs) = (ledger.ship_job.plan(version)?, Vec::new());
            for live in &group {
                let plan = ledger.ship_job.plan(live.version)?;
                inputs.push(Input { plan, object: live.object.clone() });
            }
            let whole = 0..group.len();
            let mut ranges = vec![whole];
            while let Some(range) = ranges.pop() {
                // What is left over is in a later batch.
                if range.len() < 2 || replacements.len() == BATCH_GROUPS_MAX {
                    continue;
                }
                let merged = merge(&inputs[range.clone()], &output, memory_bytes, &|input| {
                    on_read(input.object.bytes);
                    ControlFlow::Continue(())
                });
                let error = match merged {
                    Ok(written) => {
                        let (spool, encoded) = (written.spool, written.encoded);
                        let new = Some(NewObject { version, spool, encoded });
                        replacements.push(Replacement { old: group[range].to_vec(), new });
                        continue;
                    }
                    Err(MergeError::Bucket(error)) => return Err(error.into()),
                    Err(error) => error,
                };
                let unusable = match &error {
                    MergeError::Missing { url }
                    | MergeError::Archived { url }
                    | MergeError::Changed { url, .. } => {
                        range.clone().find(|&index| group[index].url == *url)
                    }
                    _ => None,
                };
                let unusable = unusable.map_or(range.clone(), |index| index..index + 1);
                if !self.set_aside(ledger, &group[unusable.clone()], &error)? {
                    break;
                }
                ranges.extend([unusable.end..range.end, range.start..unusable.start]);
            }
        }
        Ok((Purpose::Compaction { is_final: batch.effort == Effort::Full }, replacements))
    }

    /// False if they are gone only because another process has replaced them.
    fn set_aside(
        &mut self,
        ledger: &mut ObjectLedger,
        objects: &[LiveObject],
        error: &MergeError,
    ) -> Result<bool, TableError> {
        if matches!(error, MergeError::Archived { .. }) {
            self.archived += 1;
        } else {
            ledger.refresh()?;
            if !objects.iter().all(|live| ledger.amendments.is_current(live)) {
                return Ok(false);
            }
            // In a restored home it may have been replaced too.
            ledger.check_not_behind(objects[0].version)?;
            self.faults.push(error.to_string());
        }
        let job = ledger.ship_job.job().id;
        for LiveObject { url, .. } in objects {
            if let Some(partition) =
                partition_of(job, url).and_then(|it| self.partitions.get_mut(it))
            {
                partition.objects.remove(url);
            }
        }
        Ok(true)
    }
}
