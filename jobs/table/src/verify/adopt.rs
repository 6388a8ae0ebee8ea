//! Amends the ledger to match the bucket.
//!
//! The order is: any objects that [`CatchUp`] writes, then the amendments, then the journals. A
//! restored job stays held until its journal has moved, so its watermark cannot pass objects that
//! the ledger lacks. After a crash at any step, adopting again finishes the work.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use logferry_home::journal::Object;
use logferry_home::{SpecVersion, fault_point};
use logferry_objects::WindowId;

use super::catch_up::CatchUp;
use super::coverage::FoundWindow;
use super::markers::MarkerCheck;
use super::objects::{FaultyObject, Inspection, Problem, read_object};
use super::repair::has_faulty_object;
use super::report::{Change, ChangeKind, rows};
use super::snapshot::{Snapshot, Unknown};
use super::strays::{Stray, Strays};
use crate::error::TableError;
use crate::ledger::{Action, Amendment, Amendments, LiveObject, OldObject, Origin};
use crate::markers::{MarkerWriter, Periods, list_new_objects};
use crate::replace::Leftover;
use crate::ship_job::ShipJob;

/// Amendments that are not stored yet, and what to say of them.
struct Draft<'a> {
    ship_job: &'a ShipJob,
    amendments: Vec<Amendment>,
    changes: Vec<Change>,
    /// The objects that no finished task wrote, by their windows.
    windows: BTreeMap<WindowId, FoundWindow>,
}

/// Adopts what was found, and adds to `changes`. False if the ledger has changed since `snapshot`,
/// so that the bucket has to be compared again.
pub(super) fn adopt(
    ship_job: &ShipJob,
    snapshot: &Snapshot,
    inspection: &Inspection,
    strays: &Strays,
    changes: &mut Vec<Change>,
) -> Result<bool, TableError> {
    let mut draft =
        Draft { ship_job, amendments: Vec::new(), changes: Vec::new(), windows: BTreeMap::new() };
    draft.accept(inspection, strays)?;
    draft.take_back(snapshot)?;
    draft.find_windows(snapshot)?;
    let in_flight = draft.read_in_flight(snapshot)?;

    let (windows, mut shards) =
        (Vec::from_iter(std::mem::take(&mut draft.windows).into_values()), Vec::new());
    for found in windows.chunk_by(|a, b| a.id.shard == b.id.shard) {
        shards.extend(CatchUp::prepare(ship_job, found[0].id.shard, found, &mut draft.changes)?);
    }
    for shard in &shards {
        for (unknown, object) in
            in_flight.iter().filter(|(it, _)| it.window.is_some_and(|it| shard.finishes(it)))
        {
            draft.add(unknown.version, object.clone(), ChangeKind::Added, "is adopted")?;
        }
        for (version, object) in &shard.written {
            draft.add(
                *version,
                object.clone(),
                ChangeKind::Written,
                "is written for records that no object held",
            )?;
        }
    }

    fault_point("before-adopt");
    if !snapshot.amendments.adopt(&ship_job.home, &ship_job.job(), &draft.amendments)? {
        return Ok(false);
    }
    changes.append(&mut draft.changes);
    fault_point("after-adopt");
    for mut shard in shards {
        if !shard.commit(ship_job)? {
            return Ok(false);
        }
        let message = format!(
            "the bucket already has {} of its backlog, which will not be shipped again",
            rows(shard.covered)
        );
        changes.push(Change {
            kind: ChangeKind::Covered,
            object: None,
            shard: Some(shard.shard),
            message,
        });
    }
    Ok(true)
}

impl Draft<'_> {
    /// Takes in moves, new objects, edits and deletions.
    fn accept(&mut self, inspection: &Inspection, strays: &Strays) -> Result<(), TableError> {
        let mut moved = HashSet::default();
        for (unknown, stray) in &strays.0 {
            match stray {
                Stray::Moved(live) => {
                    let object =
                        Object { key: unknown.key.clone(), period: None, ..live.object.clone() };
                    let action = match live.origin {
                        Origin::Amendment(action, _) => action,
                        Origin::Journal(..) => Action::Add,
                    };
                    self.amend(action, unknown.version, object)?;
                    self.changes.push(Change::at(
                        &live.url,
                        ChangeKind::Moved,
                        format!("has moved to {}", unknown.url),
                    ));
                    self.amend(Action::Remove, live.version, live.object.clone())?;
                    moved.insert(&live.url);
                }
                Stray::New(object) => {
                    self.add(unknown.version, object.clone(), ChangeKind::Added, "is adopted")?
                }
                Stray::Duplicate(_) | Stray::Unreadable(_) => {}
            }
        }
        for FaultyObject { live, problem, .. } in &inspection.faults {
            let LiveObject { url, version, object, .. } = live;
            match problem {
                Problem::Missing if !moved.contains(url) => {
                    self.amend(Action::Remove, *version, object.clone())?;
                    let message = format!("is forgotten, with {}", rows(object.rows));
                    self.changes.push(Change::at(url, ChangeKind::Forgotten, message));
                }
                Problem::Edited(found) => {
                    self.amend(
                        Action::Edit,
                        *version,
                        Object { period: object.period.clone(), ..found.clone() },
                    )?;
                    let message = format!(
                        "is accepted as edited, with {} in place of {}",
                        rows(found.rows),
                        object.rows
                    );
                    self.changes.push(Change::at(url, ChangeKind::Edited, message));
                }
                Problem::Missing | Problem::Corrupt => {}
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        version: SpecVersion,
        object: Object,
        kind: ChangeKind,
        what: &str,
    ) -> Result<(), TableError> {
        let url = self.ship_job.plan(version)?.url_of(&object.key);
        self.changes.push(Change::at(&url, kind, format!("{what}, with {}", rows(object.rows))));
        self.amend(Action::Add, version, object)
    }

    fn amend(
        &mut self,
        action: Action,
        version: SpecVersion,
        mut object: Object,
    ) -> Result<(), TableError> {
        if object.period.is_none() && action != Action::Remove {
            let period = self.ship_job.plan(version)?.layout.period_of_key(&object.key);
            object.period = period.map(|period| (period.directory, period.end));
        }
        self.amendments.push(Amendment { action, version, object });
        Ok(())
    }

    /// Gathers the windows of adopted objects. Earlier amendments count, since an adoption may have
    /// been interrupted before it moved the journals. So do objects that have been deleted since,
    /// whose rows must not come back, and objects that have been replaced.
    fn find_windows(&mut self, snapshot: &Snapshot) -> Result<(), TableError> {
        let unfinished = |version, key: &str| {
            let window = self.ship_job.plan(version).ok().and_then(|plan| plan.window_of(key));
            window.filter(|&id| snapshot.tasks.that_wrote(id).is_none())
        };
        for (url, ancestor) in &snapshot.lineage.0 {
            let OldObject { version, key, rows, .. } = &ancestor.object;
            if let Some(id) = unfinished(*version, key) {
                let window = add_to_window(&mut self.windows, id, *version, (key, *rows), false);
                let successor = snapshot.lineage.successor(self.ship_job, url)?;
                window.replaced.extend(successor.map(|it| (key.clone(), it)));
            }
        }
        for amendment in snapshot.amendments.under("").chain(&self.amendments) {
            let Amendment { version, object: Object { key, rows, .. }, .. } = amendment;
            if let Some(id) = unfinished(*version, key) {
                add_to_window(&mut self.windows, id, *version, (key, *rows), false)
                    .replaced
                    .remove(key);
            }
        }
        Ok(())
    }

    /// Takes in compacted objects that someone has restored because the merged one is gone.
    fn take_back(&mut self, snapshot: &Snapshot) -> Result<(), TableError> {
        let is_restored =
            |(_, leftover): &&(_, Leftover)| matches!(leftover, Leftover::Needed(_, true));
        let restored =
            Vec::from_iter(snapshot.leftovers.iter().filter(is_restored).map(|it| &it.0));
        let urls = HashSet::from_iter(restored.iter().map(|it| it.url.as_str()));
        for Unknown { url, key, version, .. } in restored {
            // The rows of one may also be in another, from a later compaction.
            if !snapshot
                .lineage
                .descendants(self.ship_job, url)?
                .iter()
                .any(|it| urls.contains(it.as_str()))
                && let Some(Ok(object)) = read_object(&*self.ship_job.plan(*version)?, key)?
            {
                self.add(*version, object, ChangeKind::Added, "is adopted again")?;
            }
        }
        Ok(())
    }

    /// Reads the objects of unfinished tasks, in the shards that have other windows too.
    fn read_in_flight<'a>(
        &mut self,
        snapshot: &'a Snapshot,
    ) -> Result<Vec<(&'a Unknown, Object)>, TableError> {
        let (shards, mut objects) =
            (BTreeSet::from_iter(self.windows.keys().map(|id| id.shard)), Vec::new());
        for unknown in &snapshot.in_flight {
            if let Some(id) = unknown.window.filter(|id| shards.contains(&id.shard))
                && let Some(Ok(object)) =
                    read_object(&*self.ship_job.plan(unknown.version)?, &unknown.key)?
            {
                add_to_window(
                    &mut self.windows,
                    id,
                    unknown.version,
                    (&object.key, object.rows),
                    true,
                );
                objects.push((unknown, object));
            }
        }
        Ok(objects)
    }
}

fn add_to_window<'a>(
    windows: &'a mut BTreeMap<WindowId, FoundWindow>,
    id: WindowId,
    version: SpecVersion,
    (key, rows): (&String, u64),
    is_in_flight: bool,
) -> &'a mut FoundWindow {
    let window = windows.entry(id).or_insert(FoundWindow {
        id,
        version,
        objects: BTreeMap::new(),
        replaced: BTreeMap::new(),
        is_in_flight,
    });
    window.objects.insert(key.clone(), rows);
    window
}

/// Writes the markers that are at fault, unless an object in their period is.
pub(super) fn markers(
    ship_job: &ShipJob,
    markers: &mut MarkerCheck,
    objects: &[FaultyObject],
    changes: &mut Vec<Change>,
) -> Result<(), TableError> {
    let sound = markers.faults.extract_if(.., |(period, _)| !has_faulty_object(period, objects));
    let sound = Vec::from_iter(sound);
    let (home, job) = (&ship_job.home, &ship_job.job());
    let amendments = &mut Amendments::of(home, job);
    if !sound.is_empty() {
        let mut periods = Periods::of(home, job);
        periods.refresh()?;
        list_new_objects(home, job, &mut periods, amendments)?;
    }
    let mut writer = MarkerWriter { home, job, amendments, overwrites: true };
    for (period, finding) in sound {
        writer.write(period.version, &period.directory, period.end)?;
        changes.push(Change::at(
            &finding.object.unwrap_or_default(),
            ChangeKind::Marker,
            "is written again",
        ));
    }
    Ok(())
}

/// After a restore, the jobs that feed this one repeat their work too, which no key can show.
pub(super) fn upstream_note(ship_job: &ShipJob, changes: &[Change]) -> Option<String> {
    changes.iter().find(|change| change.kind == ChangeKind::Added)?;
    let (catalog, source) = (ship_job.home.catalog(), ship_job.job().source?);
    let upstream = catalog.jobs.values().find(|job| job.outputs.contains(&source))?;
    Some(format!(
        "if this home was restored, job {} stores again what it had stored since the backup, and \
         those records are shipped a second time",
        upstream.name
    ))
}
