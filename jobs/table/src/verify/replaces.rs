//! What an audit does about compactions and rewrites: it finishes an interrupted one, takes in those
//! of a lost home, and reports or deletes the objects that they have put out of the table.

use logferry_home::{Home, Name, SpecVersion};
use logferry_runtime::runtime;

use super::report::{Change, ChangeKind, Finding, Kind};
use super::snapshot::Snapshot;
use crate::error::TableError;
use crate::ledger::{ObjectLedger, Purpose};
use crate::replace::{Hidden, Leftover};
use crate::ship_job::ShipJob;

/// Finishes or undoes an interrupted replace, unless that has to wait for adoption.
pub(super) fn recover(home: &Home, job: &Name) -> Result<(), TableError> {
    match ObjectLedger::open(home, job)?.recover() {
        Err(TableError::Behind(_)) => Ok(()),
        recovered => recovered,
    }
}

/// Takes the replaces whose records were found into the ledger.
pub(super) fn adopt(
    ship_job: &ShipJob,
    snapshot: &Snapshot,
    changes: &mut Vec<Change>,
) -> Result<(), TableError> {
    let (home, job) = (&ship_job.home, ship_job.job());
    home.edit_job(&job.name, |job| job.has_replaced = true)?;
    let mut ledger = ObjectLedger::open(home, &job.name)?;
    for &(version, number) in &snapshot.unadopted {
        let Some(replace) = ledger.adopt_record(version, number)? else { continue };
        let what = match replace.purpose {
            Purpose::Compaction { .. } => "compaction",
            Purpose::Rewrite { .. } => "rewrite",
        };
        let old: usize = replace.groups.iter().map(|group| group.old.len()).sum();
        let new = replace.groups.iter().filter(|group| group.new.is_some()).count();
        let message =
            format!("is adopted: a {what} at {} replaced {old} objects by {new}", replace.at);
        changes.push(Change::at(
            &record_url(ship_job, version, number)?,
            ChangeKind::Replaced,
            message,
        ));
    }
    Ok(())
}

fn record_url(ship_job: &ShipJob, version: SpecVersion, number: u64) -> Result<String, TableError> {
    let plan = ship_job.plan(version)?;
    Ok(plan.url_of(&Hidden::Record(number).key(&plan, ship_job.job().id)))
}

/// The records that the ledger lacks, and the leftovers that are still there. With `deletes`, those
/// whose rows are elsewhere or erased are deleted, and count as repaired.
pub(super) fn findings(
    ship_job: &ShipJob,
    snapshot: &Snapshot,
    deletes: bool,
) -> Result<Vec<Finding>, TableError> {
    let (job, mut findings) = (&ship_job.job().name, Vec::new());
    let adopt = format!("`logferry verify {job} --adopt`");
    for &(version, number) in &snapshot.unadopted {
        let message = format!(
            "records a compaction or a rewrite that this home knows nothing of, as after a restore \
             from a backup; {adopt} takes it in"
        );
        findings.push(Finding::at(record_url(ship_job, version, number)?, Kind::Stray, message));
    }
    if snapshot.amendments.status().adopting.is_some() {
        let message = format!("an adoption is under way or was interrupted; {adopt} finishes it");
        findings
            .push(Finding { object: None, ..Finding::at(String::new(), Kind::Journal, message) });
    }
    for (object, leftover) in &snapshot.leftovers {
        let message = match leftover {
            Leftover::Unsettled | Leftover::Kept => continue,
            Leftover::Surplus => format!(
                "was left by a compaction or a rewrite and is not in the table, so readers get rows \
                 twice, or rows that were erased; the running job deletes it, and so does \
                 `logferry verify {job} --repair`"
            ),
            Leftover::Needed(merged, true) => format!(
                "was compacted into {merged}, which is missing; restore that, or let {adopt} take \
                 this one back"
            ),
            Leftover::Needed(rewritten, false) => format!(
                "was rewritten as {rewritten}, which is missing. It may hold rows that were erased, \
                 so it is never adopted; restore that object, or move this one out of the table"
            ),
        };
        // The listing came first, so a replace may have deleted it in the meantime.
        let (plan, key) = (ship_job.plan(object.version)?, &object.key);
        if runtime().block_on(plan.bucket.inspect(key))?.is_none() {
            continue;
        }
        let mut finding = Finding::at(object.url.clone(), Kind::Stray, message);
        if deletes && !snapshot.is_behind() && matches!(leftover, Leftover::Surplus) {
            finding.note_repair(runtime().block_on(plan.bucket.delete(std::slice::from_ref(key))));
        }
        findings.push(finding);
    }
    Ok(findings)
}

/// What to say if a replace was under way.
pub(super) fn note(snapshot: &Snapshot, job: &Name) -> Option<String> {
    snapshot.leftovers.iter().find(|(_, leftover)| matches!(leftover, Leftover::Unsettled))?;
    Some(format!(
        "a compaction or a rewrite is under way or was interrupted, and readers get some rows twice \
         until it ends; the running job ends it, and so does `logferry verify {job} --repair`"
    ))
}
