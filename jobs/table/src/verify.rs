//! The audit of a bucket against the journals.
//!
//! The job may be running, so the order of reading matters. The markers' book comes first, then
//! the bucket's keys and markers, and the journals last. A cut is durable before its objects are
//! written, and a task is done before a marker lists it. So whatever was seen in the bucket is in
//! the journals by the time they are read, and whatever the book promised was in the bucket.

mod inventory;
mod objects;
mod repair;
mod report;
mod tally;

use std::sync::Mutex;
use std::sync::mpsc::sync_channel;
use std::thread;

use crate::markers::Marker;
use logferry_home::{Home, Name};

use crate::error::TableError;
use crate::ship_job::ShipJob;
use inventory::Inventory;
use objects::Inspector;
pub use report::{Audit, Finding, Kind};
use tally::Tally;

/// How many objects are read at once.
const READERS: usize = 8;

/// Told how many more bytes lie ahead, and how many more have been checked.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);

/// Audits what `job` has shipped and, with `repairs`, writes again what is missing or damaged.
/// Nothing is ever deleted.
pub fn verify(
    home: &Home,
    job: &Name,
    repairs: bool,
    progress: Progress<'_>,
) -> Result<Audit, TableError> {
    let mut ship_job = ShipJob::open(home, job)?;
    let is_promised = Marker::promised(home, &ship_job.job())?;
    let inventory = Inventory::take(&mut ship_job)?;
    let inspector = Inspector::new(home, &ship_job.job(), progress);
    let mut tally = Tally::new(job, inventory, &is_promised);

    let (source, job) = (ship_job.source()?, ship_job.job());
    for shard in &source.shards {
        let mut journal = home.journal(&job.shard_folder(shard.id));
        progress(journal.refresh().map_or(0, |state| state.totals.bytes_out), 0);
    }
    let (sender, receiver) = sync_channel(READERS);
    let receiver = Mutex::new(receiver);
    thread::scope(|scope| {
        for _ in 0..READERS {
            scope.spawn(|| inspector.work(&receiver));
        }
        let inspect = |expected| {
            sender.send(expected).expect("the readers outlast the sender");
            inspector.failure()
        };
        let read = source
            .shards
            .iter()
            .try_for_each(|shard| tally.read(&mut ship_job, shard.id, &inspect));
        drop(sender);
        read
    })?;

    let (mut damaged, rewritten) = inspector.finish()?;
    let (mut audit, mut markers) = tally.finish();
    if repairs {
        repair::objects(&ship_job, &mut damaged)?;
        repair::markers(&ship_job, &mut markers, &damaged);
    }
    audit.rewritten = rewritten;
    audit.faults.extend(damaged.into_iter().map(|(_, finding)| finding));
    audit.faults.extend(markers.into_iter().map(|(_, finding)| finding));
    Ok(audit)
}
