//! The bucket's keys and the ledger, side by side.
//!
//! The job may be running, so the order of reading matters. The state of the markers comes first,
//! then the bucket's keys and markers, and the ledger last. A cut is durable before its objects are
//! written, and a task is done before a marker lists it. So whatever was seen in the bucket is in
//! the journals by the time they are read, and every marker that was due to exist was in the
//! bucket.

use std::collections::BTreeSet;

use foldhash::HashMap;
use logferry_home::journal::Cut;
use logferry_home::{Ledger, SpecVersion};
use logferry_objects::{KeyCheck, WindowId};
use logferry_record::ShardId;
use logferry_runtime::runtime;
use logferry_sequence::Position;
use logferry_spec::ship_plan;

use super::inventory::{FoundMarker, Inventory};
use super::table::drop_lost_attempts;
use super::tasks::Tasks;
use crate::error::TableError;
use crate::ledger::{Amendments, Lineage, LiveObject};
use crate::markers::Periods;
use crate::replace::{Leftover, Leftovers};
use crate::ship_job::{ShipJob, destination};

/// An object that bears the job's id and is not in the ledger.
#[derive(Clone)]
pub(super) struct Unknown {
    pub url: String,
    pub key: String,
    /// The version that most likely wrote it.
    pub version: SpecVersion,
    pub window: Option<WindowId>,
}

pub(super) struct Snapshot {
    pub periods: Ledger<Periods>,
    /// By their URLs.
    pub markers: HashMap<String, FoundMarker>,
    pub tasks: Tasks,
    pub live: Vec<LiveObject>,
    pub amendments: Amendments,
    pub lineage: Lineage,
    /// The bucket reflected every replace before this position when it was listed.
    pub settled_to: Position,
    /// The replaces that have records and that the ledger lacks, oldest first.
    pub unadopted: Vec<(SpecVersion, u64)>,
    /// Objects that replaces have left, by their URLs.
    pub leftovers: Vec<(Unknown, Leftover)>,
    /// Objects of unfinished tasks.
    pub in_flight: Vec<Unknown>,
    /// All other objects that the ledger lacks, by their URLs.
    pub unknown: Vec<Unknown>,
}

impl Snapshot {
    /// Whether there are replaces that the home has yet to adopt in full.
    pub fn is_behind(&self) -> bool {
        !self.unadopted.is_empty() || self.amendments.status().adopting.is_some()
    }

    pub fn take(ship_job: &ShipJob) -> Result<Self, TableError> {
        let mut periods = Periods::of(&ship_job.home, &ship_job.job());
        periods.refresh()?;
        let settled_to = Amendments::of(&ship_job.home, &ship_job.job()).settled_to()?;
        let Inventory { mut objects, markers, noted, records, unlisted } =
            Inventory::take(ship_job)?;
        let (mut tasks, mut live) = (Tasks::new(ship_job.job()), Vec::new());
        let amendments = ship_job.read_ledger(
            |shard, event| tasks.add(shard, event),
            |object| {
                if let Some(error) = unlisted.get(&destination(&*ship_job.spec(object.version)?)) {
                    return Err(error.clone());
                }
                objects.remove(&object.url);
                live.push(object);
                Ok(())
            },
        )?;
        tasks.finish();
        let (mut unadopted, mut leftovers) = (Vec::new(), Vec::new());
        for (version, number) in records {
            let is_new = number >= amendments.next_number(ship_job, version)?;
            unadopted.extend(is_new.then_some((version, number)));
        }
        let lineage = Lineage::read(ship_job, &amendments)?;
        let mut classifier = Leftovers::new(ship_job, &amendments, &noted, Some(lineage));
        for url in BTreeSet::from_iter(objects.iter().cloned()) {
            // A note proves nothing of an attempt whose record has yet to be adopted.
            if (unadopted.is_empty() || amendments.replaced_at(&url).is_some())
                && let Some(leftover) = classifier.classify(&url)?
            {
                objects.remove(&url);
                leftovers.push((Unknown::at(ship_job, url)?, leftover));
            }
        }
        let lineage = classifier.lineage.unwrap_or_default();

        let open = Vec::from_iter(
            tasks.open.iter().map(|(&(shard, _), cut)| (WindowId::of(shard, cut), cut)),
        );
        let mut conflicts = BTreeSet::new();
        for shard in BTreeSet::from_iter(open.iter().map(|(window, _)| window.shard)) {
            if !objects.is_empty() {
                conflicts.extend(conflicts_in(ship_job, shard)?);
            }
        }
        let (mut in_flight, mut unknown) = (Vec::new(), Vec::new());
        for url in BTreeSet::from_iter(objects) {
            let object = Unknown::at(ship_job, url)?;
            let cut = open.iter().find(|(window, _)| object.window == Some(*window));
            match cut.filter(|_| !conflicts.contains(&object.url)) {
                Some((_, cut)) => in_flight.extend(object.written_for(ship_job, cut)),
                None => unknown.push(object),
            }
        }
        let shipped = live.iter().map(|it| &it.url).chain(lineage.0.keys());
        drop_lost_attempts(ship_job, &mut unknown, shipped.map(String::as_str))?;
        drop_lost_attempts(ship_job, &mut in_flight, std::iter::empty())?;
        Ok(Self {
            periods,
            markers,
            tasks,
            live,
            amendments,
            lineage,
            settled_to,
            unadopted,
            leftovers,
            in_flight,
            unknown,
        })
    }
}

/// The objects that hold the job in `shard`. They are never taken for an unfinished task's own.
fn conflicts_in(ship_job: &ShipJob, shard: ShardId) -> Result<Vec<String>, TableError> {
    let home = &ship_job.home;
    let mut journal = home.journal(&ship_job.job().shard_folder(shard));
    let (progress, mut conflicts) = (journal.refresh()?, Vec::new());
    home.refresh()?;
    for task in &progress.open {
        // A task whose bucket cannot be used fails with that error, and is not held.
        if let Ok(check) =
            KeyCheck::prepare(home, &ship_job.job(), shard, (progress, task), ship_plan)
            && let Ok(found) = runtime().block_on(check.run())
        {
            conflicts.extend(found.conflicts);
        }
    }
    Ok(conflicts)
}

impl Unknown {
    fn at(ship_job: &ShipJob, url: String) -> Result<Self, TableError> {
        let changed =
            || TableError::Failed(format!("the job changed while {url} was listed; try again"));
        let (version, key) = ship_job.version_of(&url)?.ok_or_else(changed)?;
        Ok(Self { window: ship_job.plan(version)?.window_of(&key), url, key, version })
    }

    /// This object, if it is where `cut` writes. A replanned task may have left one elsewhere.
    fn written_for(self, ship_job: &ShipJob, cut: &Cut) -> Option<Self> {
        let plan = ship_job.plan(cut.version).ok()?;
        let key = self.url.strip_prefix(&plan.url_of("")).filter(|key| plan.layout.matches(key));
        Some(Self { key: key?.to_owned(), version: cut.version, ..self })
    }
}
