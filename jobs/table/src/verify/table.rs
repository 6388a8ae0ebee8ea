//! What an audit does about a job's Iceberg table.

use foldhash::HashSet;
use logferry_home::Id;

use super::objects::{Inspection, Problem};
use super::report::{Change, ChangeKind, Finding, Kind};
use super::snapshot::Unknown;
use crate::error::TableError;
use crate::iceberg::{self, TableAudit, without_attempt};
use crate::ship_job::{ShipJob, destination};

/// Drops from `found` each attempt at rows that another attempt has: one of `known`, or an earlier
/// one of `found`. No reader sees them, and the running job deletes them.
pub(super) fn drop_lost_attempts<'a>(
    ship_job: &ShipJob,
    found: &mut Vec<Unknown>,
    known: impl Iterator<Item = &'a str>,
) -> Result<(), TableError> {
    let job = ship_job.job();
    let spec = ship_job.spec(job.version())?;
    if spec.is_iceberg() && !found.is_empty() {
        let rows = |url: &str, job: Id| without_attempt(url, job).to_owned();
        let mut seen = HashSet::from_iter(known.map(|url| rows(url, job.id)));
        let table = destination(&spec) + "/";
        found.retain(|it| !it.url.starts_with(&table) || seen.insert(rows(&it.url, job.id)));
    }
    Ok(())
}

/// Drops the faults of missing objects whose rows another engine has taken into its own files.
pub(super) fn hide_taken_over(
    ship_job: &ShipJob,
    inspection: &mut Inspection,
) -> Result<(), TableError> {
    if inspection.faults.iter().any(|fault| fault.problem == Problem::Missing) {
        let taken = HashSet::from_iter(iceberg::taken_over(&ship_job.home, &ship_job.job().name)?);
        inspection
            .faults
            .retain(|it| it.problem != Problem::Missing || !taken.contains(&it.live.url));
    }
    Ok(())
}

/// Commits what has been adopted.
pub(super) fn adopt(ship_job: &ShipJob) -> Result<Option<Change>, TableError> {
    let job = ship_job.job();
    let url = destination(&*ship_job.spec(job.version())?);
    let message = "is adopted as an Iceberg table, with the commits that this home lacked";
    Ok(iceberg::adopt(&ship_job.home, &job.name)?
        .then(|| Change::at(&url, ChangeKind::Table, message)))
}

/// The table's faults, after an attempt to fix them if it `repairs`. It adds to `notes`.
pub(super) fn findings(
    ship_job: &ShipJob,
    repairs: bool,
    notes: &mut Vec<String>,
) -> Result<Vec<Finding>, TableError> {
    let (home, job) = (&ship_job.home, &ship_job.job().name);
    let finding =
        |(url, message): &(String, String)| Finding::at(url.clone(), Kind::Table, message);
    let found = iceberg::audit(home, job)?;
    if !repairs || found.faults.is_empty() {
        notes.extend(found.notes);
        return Ok(found.faults.iter().map(finding).collect());
    }
    let why = iceberg::repair(home, job).err().map(|error| error.to_string());
    let TableAudit { faults: left, notes: later_notes } = iceberg::audit(home, job)?;
    notes.extend(later_notes);
    let remaining = HashSet::from_iter(&left);
    let fixed = found.faults.iter().filter(|fault| why.is_none() && !remaining.contains(fault));
    let fixed = fixed.map(|fault| Finding { repaired: true, ..finding(fault) });
    let unfixed = left.iter().map(finding).map(|mut finding| {
        if let Some(why) = why.as_ref().filter(|why| !finding.message.contains(*why)) {
            finding.note_repair(Err(why));
        }
        finding
    });
    Ok(fixed.chain(unfixed).collect())
}
