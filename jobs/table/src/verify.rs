//! The audit of a bucket against the ledger of a job's objects, and the two ways to make them
//! agree.
//!
//! [`Mode::Repair`] changes the bucket to match the ledger, and [`Mode::Adopt`] the ledger to match
//! the bucket. They delete only what a compaction or a rewrite has put out of the table. All of it
//! runs on the caller's thread.

mod adopt;
mod catch_up;
mod coverage;
mod encoding;
mod inventory;
mod markers;
mod objects;
mod repair;
mod replaces;
mod report;
mod snapshot;
mod strays;
mod table;
mod tasks;

use std::path::Path;

use logferry_home::{Home, Name, SpecVersion};
use logferry_spec::{choose_filter_boundary, infer_columns};

use crate::error::TableError;
use crate::ledger::ObjectLedger;
use crate::ship_job::ShipJob;
use objects::{FaultyObject, Inspection, Problem, Progress};
pub use report::{Audit, Change, ChangeKind, Finding, Kind};
use snapshot::Snapshot;
use strays::Strays;

/// Adoption starts again if another process changes the ledger under it, this many times at most.
const ADOPT_TRIES: usize = 5;

/// What to do about faults.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Only report them.
    Check,
    /// Write missing and damaged objects and markers again.
    Repair,
    /// Accept the bucket as it is.
    Adopt,
}

/// Audits what `job` has shipped. `progress` is told how many more bytes lie ahead, and how many
/// more have been checked.
pub fn verify(
    home: &Home,
    job: &Name,
    mode: Mode,
    progress: Progress<'_>,
) -> Result<Audit, TableError> {
    let ship_job = ShipJob::open(home, job)?;
    if mode == Mode::Adopt
        && let Some(notice) = choose_filter_boundary(home, job)?
    {
        tracing::info!("{notice}");
    }
    if mode != Mode::Check {
        replaces::recover(home, job)?;
    }
    let (mut snapshot, mut changes) = (Snapshot::take(&ship_job)?, Vec::new());
    let has_news = !snapshot.unknown.is_empty() || !snapshot.unadopted.is_empty();
    if mode == Mode::Adopt && has_news && infer_columns(home, job)?.is_some() {
        // The backup is older than the job's first window, so it had no columns.
        snapshot = Snapshot::take(&ship_job)?;
    }
    if mode == Mode::Adopt && !snapshot.unadopted.is_empty() {
        replaces::adopt(&ship_job, &snapshot, &mut changes)?;
        snapshot = Snapshot::take(&ship_job)?;
    }
    let mut inspection = Inspection::run(&ship_job, &snapshot, progress)?;
    let mut strays = Strays::classify(&ship_job, &snapshot, &inspection)?;
    if mode == Mode::Adopt {
        let mut tries = 1;
        while !adopt::adopt(&ship_job, &snapshot, &inspection, &strays, &mut changes)? {
            if tries == ADOPT_TRIES {
                return Err(TableError::Failed(format!(
                    "job {job} keeps changing; run `logferry job stop {job}`, and try again"
                )));
            }
            tries += 1;
            snapshot = Snapshot::take(&ship_job)?;
            inspection = Inspection::run(&ship_job, &snapshot, progress)?;
            strays = Strays::classify(&ship_job, &snapshot, &inspection)?;
        }
        ObjectLedger::open(home, job)?.end_adoption(snapshot.amendments.next())?;
        snapshot = Snapshot::take(&ship_job)?;
        if !changes.is_empty() {
            home.edit_job(job, |job| job.adopted_at = Some(home.now()))?;
        }
        inspection.drop_amended(&snapshot);
        strays = Strays::classify(&ship_job, &snapshot, &inspection)?;
    }

    let mut markers = markers::check(&ship_job, &snapshot, mode == Mode::Adopt)?;
    strays.hide_moved(&mut inspection, &mut markers);
    table::hide_taken_over(&ship_job, &mut inspection)?;
    let may_repair = mode == Mode::Repair && strays.is_empty() && !snapshot.is_behind();
    match mode {
        Mode::Check => {}
        Mode::Repair if may_repair => {
            repair::objects(&ship_job, &snapshot, &mut inspection.faults)?;
            repair::markers(&ship_job, &mut markers.faults, &inspection.faults);
        }
        Mode::Repair => {
            let objects = inspection.faults.iter_mut().map(|fault| &mut fault.finding);
            for finding in objects.chain(markers.faults.iter_mut().map(|(_, finding)| finding)) {
                finding.note_repair(Err(
                    "the bucket has objects of the job that the home has no record of",
                ));
            }
        }
        Mode::Adopt => {
            adopt::markers(&ship_job, &mut markers, &inspection.faults, &mut changes)?;
            changes.extend(table::adopt(&ship_job)?);
        }
    }

    let mut leftovers = replaces::findings(&ship_job, &snapshot, mode != Mode::Check)?;
    for deleted in leftovers.extract_if(.., |it| it.repaired && mode == Mode::Adopt) {
        let message = "is deleted, since a compaction or a rewrite has put it out of the table";
        changes.push(Change::at(&deleted.object.unwrap_or_default(), ChangeKind::Deleted, message));
    }

    let mut notes = Vec::from_iter(adopt::upstream_note(&ship_job, &changes));
    notes.extend(replaces::note(&snapshot, job));
    let bucket = ship_job.spec(ship_job.job().version())?.bucket.url.clone();
    let is_missing = |fault: &FaultyObject| {
        fault.problem == Problem::Missing && fault.live.url.starts_with(&bucket)
    };
    if inspection.faults.iter().any(is_missing)
        && bucket.starts_with('/')
        && !Path::new(&bucket).exists()
    {
        notes.push(format!(
            "{bucket} does not exist; if it has moved, first run the job with its new path"
        ));
    }
    let live = snapshot.live.iter().map(|live| &live.object);
    let mut faults = strays::overlaps(&ship_job, &snapshot)?;
    faults.extend(leftovers);
    faults.extend(strays.findings(job));
    faults.extend(markers.misplaced);
    faults.extend(inspection.faults.into_iter().map(|fault| fault.finding));
    faults.extend(markers.faults.into_iter().map(|(_, finding)| finding));
    faults.extend(table::findings(&ship_job, may_repair, &mut notes)?);
    Ok(Audit {
        job: job.clone(),
        tasks: snapshot.tasks.finished.len() as u64,
        unfinished_tasks: snapshot.tasks.open.len() as u64,
        objects: snapshot.live.len() as u64,
        rows: live.clone().map(|object| object.rows).sum(),
        bytes: live.map(|object| object.bytes).sum(),
        rewritten: inspection.rewritten,
        markers: markers.found,
        faults: snapshot.tasks.faults.into_iter().chain(faults).collect(),
        changes,
        notes,
    })
}

/// The version and key of each object that bears the job's id, and that neither the ledger nor an
/// unfinished task accounts for.
pub(crate) fn unknown_objects(
    ship_job: &ShipJob,
) -> Result<Vec<(SpecVersion, String)>, TableError> {
    let unknown = Snapshot::take(ship_job)?.unknown;
    Ok(unknown.into_iter().map(|object| (object.version, object.key)).collect())
}
