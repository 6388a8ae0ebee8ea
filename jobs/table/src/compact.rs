//! Compaction: merging each partition's small objects, across shards, up to `compact_size`. It is a
//! [replace](crate::replace), so it is safe beside the job, a rewrite and another compaction.

mod background;
mod compactor;
mod groups;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use logferry_home::{Home, Name};
use logferry_objects::ShipPlan;
use serde::Serialize;

pub(crate) use background::BackgroundCompaction;
use compactor::Compactor;
use groups::Effort;

use crate::error::TableError;
use crate::iceberg;
use crate::ledger::{LiveObject, ObjectLedger};
use crate::replace::{Replaced, partition_of};

/// How to compact.
pub struct CompactOptions<'a> {
    /// The memory for rows.
    pub memory_bytes: usize,
    /// Whether to take the partition of the object with this key.
    pub select: &'a dyn Fn(&ShipPlan, &str) -> bool,
    /// Told how many more bytes lie ahead, and how many more have been read.
    pub progress: &'a dyn Fn(u64, u64),
}

/// What a compaction did. Its JSON form is what `compact --json` prints.
#[derive(Debug, Default, Serialize)]
pub struct Compaction {
    /// The job.
    pub job: Name,
    /// The partitions in which objects were merged.
    pub partitions: u64,
    /// The objects that were merged.
    pub objects_before: u64,
    /// The objects that took their place.
    pub objects_after: u64,
    /// The rows in either.
    pub rows: u64,
    /// The size of the objects that were merged.
    pub bytes_before: u64,
    /// The size of those that took their place.
    pub bytes_after: u64,
    /// Small objects that were left alone because they are archived.
    pub archived: u64,
    /// Why other objects could not be merged.
    pub faults: Vec<String>,
    /// What the user should know besides.
    pub warnings: Vec<String>,
}

/// Merges the small objects of `job` now, into as few as its `compact_size` allows.
pub fn compact(home: &Home, job: &Name, options: CompactOptions) -> Result<Compaction, TableError> {
    let CompactOptions { memory_bytes, select, progress } = options;
    let (mut ledger, mut compactor) = (ObjectLedger::open(home, job)?, Compactor::default());
    ledger.recover()?;
    compactor.refresh(&mut ledger)?;
    let mut report = Compaction { job: job.clone(), ..Compaction::default() };
    let (mut names, mut versions) = (VecDeque::new(), BTreeSet::new());
    for name in &compactor.due {
        let objects = &compactor.partitions[name].objects;
        if let Some(first) = objects.values().next().filter(|_| objects.len() > 1)
            && select(&*ledger.ship_job.plan(first.version)?, &first.object.key)
        {
            progress(objects.values().map(|it| it.object.bytes).sum(), 0);
            versions.extend(objects.values().map(|it| it.version));
            names.push_back(name.clone());
        }
    }
    for version in versions {
        let warning = minimum_period_warning(&*ledger.ship_job.spec(version)?);
        report.warnings.extend(warning.filter(|it| !report.warnings.contains(it)));
    }

    let mut made = BTreeMap::<String, LiveObject>::new();
    loop {
        let mut idle = 0;
        let selected = names.iter().map(|name| (name.clone(), Effort::Full));
        // A partition is tried again after its merge, whose output may be small enough for another.
        let batch = compactor.next_batch(&ledger, selected, |name| {
            idle += usize::from(names[idle] == name);
        })?;
        names.drain(..idle);
        let Some(batch) = batch else { break };
        let (purpose, replacements) =
            compactor.encode(&mut ledger, batch, memory_bytes, &|bytes| progress(0, bytes))?;
        let inputs = replacements.iter().flat_map(|it| &it.old);
        let inputs = Vec::from_iter(inputs.map(|it| (it.url.clone(), it.object.bytes)));
        if let Replaced::Done(added) = ledger.replace(purpose, replacements)? {
            for (_, bytes) in inputs.iter().filter(|(url, _)| made.remove(url).is_none()) {
                report.objects_before += 1;
                report.bytes_before += bytes;
            }
            made.extend(added.into_iter().map(|live| (live.url.clone(), live)));
        }
        compactor.refresh(&mut ledger)?;
    }

    let id = ledger.ship_job.job().id;
    report.partitions =
        BTreeSet::from_iter(made.keys().map(|it| partition_of(id, it))).len() as u64;
    report.objects_after = made.len() as u64;
    report.rows = made.values().map(|it| it.object.rows).sum();
    report.bytes_after = made.values().map(|it| it.object.bytes).sum();
    (report.archived, report.faults) = (compactor.archived, compactor.faults);
    report.warnings.extend(rewrite_warning(&ledger));
    report.warnings.extend(iceberg::commit_table(home, job, false)?);
    Ok(report)
}

fn minimum_period_warning(spec: &logferry_spec::ShipSpec) -> Option<String> {
    let (class, days) = (spec.bucket.storage_class.as_ref()?, spec.bucket.minimum_storage_days()?);
    Some(format!(
        "objects of storage class {class} are billed for at least {days} days, even if compaction \
         deletes them sooner; ship in the standard class, and let a lifecycle rule move older objects"
    ))
}

fn rewrite_warning(ledger: &ObjectLedger) -> Option<String> {
    Some(format!(
        "a rewrite that began at {} has not ended, and the objects that it has yet to reach are not \
         compacted; if it was interrupted, run it again",
        ledger.open_rewrite()?.began
    ))
}
