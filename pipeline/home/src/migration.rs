//! Migrating a home from format version 1 to 2, which the first write to it does.
//!
//! Nothing is rewritten, because version 1 entries stay readable. The work is to fence off release
//! 0.1.0, which reads the format file only at its start but refuses a sequence once that holds a
//! version 2 entry. So each step but the last appends an entry that changes nothing:
//!
//! 1. to the catalog, after which 0.1.0 cannot start, or change or expire anything;
//! 2. to each open shard, which stops its writes;
//! 3. to each journal, which stops its jobs;
//! 4. and then the format file is replaced.
//!
//! Whatever 0.1.0 appends before a fence is a valid entry. After a kill, the next write starts again.

use std::sync::Arc;

use logferry_sequence::Version;

use crate::fault::fault_point;
use crate::{Catalog, Home, HomeError, Ledger, State};

/// Migrates the home, if it needs it. Writes through `home` must not start a migration themselves.
pub(crate) fn migrate(home: &Home) -> Result<(), HomeError> {
    let Some(maintenance) = home.store().maintenance() else { return Ok(()) };
    let is_old = match maintenance.format()? {
        Some(format) => format.version == Version::V1,
        // Either the home is new, or someone has removed the file.
        None => home.refresh()?.revision > 0,
    };
    if !is_old {
        return Ok(());
    }
    fault_point("before-migration");
    fence(home.ledger::<Arc<Catalog>>("catalog"))?;
    fault_point("after-catalog-fence");
    let catalog = home.refresh()?;
    for logstore in catalog.logstores.values() {
        for info in &logstore.shards {
            unless_damaged(home.shard(logstore, info.id)?.fence())?;
            fault_point("after-shard-fence");
        }
    }
    for job in catalog.jobs.values() {
        let source = job.source.and_then(|id| catalog.logstore_by_id(id).ok());
        for info in source.iter().flat_map(|source| &source.shards) {
            unless_damaged(fence(home.journal(&job.shard_folder(info.id))))?;
            fault_point("after-journal-fence");
        }
    }
    maintenance.set_format(Version::CURRENT)?;
    fault_point("after-migration");
    Ok(())
}

/// Appends an empty list of events.
fn fence<Event, S: State<Event = Vec<Event>>>(mut ledger: Ledger<S>) -> Result<(), HomeError> {
    ledger.update(|_| Ok(Some(Vec::new())))
}

/// A damaged sequence needs no fence, since 0.1.0 cannot append to it either.
fn unless_damaged(result: Result<(), HomeError>) -> Result<(), HomeError> {
    match result {
        Err(HomeError::Damaged(_)) => Ok(()),
        other => other,
    }
}
