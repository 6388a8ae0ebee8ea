//! Checking everything in a home, and repairing it.
//!
//! The checks go from the bottom up, since each layer has to be readable for the next: the format
//! file, each sequence's entries, the ledgers' snapshots, each shard's batches, and staged output.
//! A repair puts back the original bytes where it can. Otherwise it makes readers leave out the
//! damage, which stays where it is, and reports the loss. It deletes nothing, and can be repeated.

mod entries;
mod records;
mod report;

use std::sync::Arc;

use logferry_bucket::Bucket;
use logferry_runtime::SystemClock;
use logferry_sequence::Version;

use self::report::Checkup;
pub use self::report::{Damage, Diagnosis, LostRecords, Remedy};
use crate::home::open_store;
use crate::{Home, HomeError};

/// Checks the home at `place`, even if its catalog cannot be read. Others may use it meanwhile.
pub fn doctor(place: &str, repair: bool) -> Result<Diagnosis, HomeError> {
    let home = Home::unread(open_store(place)?, Arc::new(SystemClock), Bucket::open);
    let maintenance = home.maintenance()?;
    let mut checkup = Checkup::new(&home, repair);

    if let Some(format) = maintenance.format()?.filter(|format| format.is_damaged) {
        if repair {
            maintenance.set_format(format.version)?;
        }
        checkup.found("the format file", format!("{home}/format is damaged"), Remedy::Correct);
    }
    // The catalog comes first, because the other checks name things by it.
    let mut names = maintenance.sequence_names(None)?;
    names.sort_by_key(|name| name != "catalog");
    for name in &names {
        entries::check(&mut checkup, name)?;
    }
    match home.refresh() {
        Ok(catalog) => records::check(&mut checkup, &catalog, &names)?,
        Err(HomeError::Damaged(problem)) => {
            if checkup.is_readable("catalog") {
                checkup.found("the catalog", problem, Remedy::None);
            }
            checkup.warn("records were not checked, because the catalog cannot be read");
        }
        Err(error) => return Err(error),
    }

    let version = maintenance.format()?.map(|format| format.version);
    match version {
        None if names.is_empty() => checkup.warn(format!("nothing has been stored in {home}")),
        Some(Version::V1) => checkup.warn(
            "this home has format version 1, whose entries have no parity: a wrong byte in one \
             stops its shard, job or catalog until a repair, and in metadata of over 8 KiB it may \
             be beyond repair. The first write migrates the home, and protects later entries",
        ),
        _ => {}
    }
    checkup.diagnosis.warnings.extend(home.versioning_warning());
    checkup.diagnosis.format_version = version.map(|version| version as u32);
    checkup.diagnosis.sequences = names.len() as u64;
    Ok(checkup.finish())
}
