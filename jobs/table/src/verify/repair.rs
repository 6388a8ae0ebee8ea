//! Writes objects and markers again. An object is published only if its rows have the digest that
//! the ledger holds, so an adopted edit is never undone. A marker is written only if all its
//! period's objects are sound.

use std::collections::BTreeMap;

use logferry_home::HomeError;
use logferry_home::journal::Cut;
use logferry_objects::WindowId;
use logferry_runtime::runtime;

use super::encoding::{Window, read_range};
use super::markers::Period;
use super::objects::{FaultyObject, Repairs, stored};
use super::report::Finding;
use super::snapshot::Snapshot;
use crate::error::TableError;
use crate::ledger::{Action, Amendments, Origin};
use crate::markers::MarkerWriter;
use crate::ship_job::ShipJob;

const RESTORE: &str = "restore the object from a copy";

pub(super) fn objects(
    ship_job: &ShipJob,
    snapshot: &Snapshot,
    faults: &mut [FaultyObject],
) -> Result<(), TableError> {
    let mut by_window = BTreeMap::<WindowId, (Cut, Vec<&mut FaultyObject>)>::new();
    for fault in faults {
        let window = ship_job.plan(fault.live.version)?.window_of(&fault.live.object.key);
        let task = window.and_then(|window| Some((window, snapshot.tasks.that_wrote(window)?)));
        match task.filter(|_| !matches!(fault.live.origin, Origin::Amendment(Action::Edit, _))) {
            Some((window, cut)) => {
                by_window.entry(window).or_insert((cut, Vec::new())).1.push(fault)
            }
            None => {
                let what = match fault.live.origin {
                    Origin::Amendment(Action::Merge { .. }, _) => "compacted",
                    Origin::Amendment(Action::Rewrite, _) => "rewritten",
                    _ => "adopted",
                };
                fault.finding.note_repair(Err(format!(
                    "it was {what}, so the logstore cannot give its rows; {RESTORE}"
                )))
            }
        }
    }
    for (window, (cut, mut wanted)) in by_window {
        let why = match redo(ship_job, window, cut, &mut wanted) {
            Ok(()) => "its range no longer gives these rows".to_owned(),
            Err(error) => error.to_string(),
        };
        let left = wanted.into_iter().filter(|fault| !fault.finding.repaired);
        left.for_each(|fault| fault.finding.note_repair(Err(&why)));
    }
    Ok(())
}

/// Encodes one task again, and publishes the `wanted` objects.
fn redo(
    ship_job: &ShipJob,
    WindowId { shard, .. }: WindowId,
    cut: Cut,
    wanted: &mut [&mut FaultyObject],
) -> Result<(), TableError> {
    let (source, job) = (ship_job.source()?, ship_job.job());
    if cut.begin.cursor < source.shard(shard)?.floor.cursor {
        return Err(TableError::Failed(format!(
            "its range has expired from logstore {}; {RESTORE}",
            source.name
        )));
    }
    // Objects are matched by their rows, since one may have been moved to another key.
    let mut by_digest = BTreeMap::<u64, Vec<_>>::new();
    for fault in wanted {
        let plan = ship_job.plan(fault.live.version)?;
        by_digest.entry(fault.live.object.digest).or_default().push((plan, fault));
    }
    let window = Window { ship_job, plan: ship_job.plan(cut.version)?, shard, cut };
    Ok(window.objects(
        read_range(ship_job, shard, cut.begin, cut.end.cursor)?,
        |object, spool| {
            let Some((plan, fault)) = by_digest.get_mut(&object.digest).and_then(Vec::pop) else {
                return Ok(());
            };
            let expected = &fault.live.object;
            let found = runtime().block_on(plan.publish(&expected.key, spool, object.digest))?;
            let entry = (found != stored(expected)).then(|| (expected.key.clone(), found));
            Repairs::of(&ship_job.home, &job).update(|_| Ok::<_, HomeError>(entry.clone()))?;
            fault.finding.repaired = true;
            Ok(())
        },
    )?)
}

/// Whether an object in `period` is still missing or damaged.
pub(super) fn has_faulty_object(period: &Period, faults: &[FaultyObject]) -> bool {
    let mut left = faults.iter().filter(|fault| !fault.finding.repaired);
    left.any(|fault| fault.live.object.period.as_ref().is_some_and(|it| it.0 == period.directory))
}

pub(super) fn markers(
    ship_job: &ShipJob,
    markers: &mut [(Period, Finding)],
    objects: &[FaultyObject],
) {
    let (home, job) = (&ship_job.home, &ship_job.job());
    let amendments = &mut Amendments::of(home, job);
    let mut writer = MarkerWriter { home, job, amendments, overwrites: true };
    for (period, finding) in markers {
        finding.note_repair(if !period.is_marked {
            Err("the running job writes it when the period is complete".to_owned())
        } else if has_faulty_object(period, objects) {
            Err("it would vouch for an object that is missing or damaged".to_owned())
        } else {
            writer
                .write(period.version, &period.directory, period.end)
                .map_err(|error| error.message)
        });
    }
}
