//! Checks objects against their journal entries: by their bytes and, if those differ, by their
//! rows.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use logferry_bucket::Stored;
use logferry_encode::digest_of_file;
use logferry_home::journal::{Cut, Object};
use logferry_home::{Home, Job, Ledger, State};
use logferry_objects::ShipPlan;
use logferry_record::ShardId;
use logferry_runtime::runtime;
use serde::{Deserialize, Serialize};

use super::{Finding, Kind, Progress};
use crate::error::TableError;

/// An object that a finished task wrote.
pub(super) struct Expected {
    pub plan: Arc<ShipPlan>,
    pub shard: ShardId,
    pub cut: Cut,
    pub object: Object,
}

/// By key, the bytes that repairs have stored in place of the journaled ones.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Repairs(BTreeMap<String, Stored>);

impl State for Repairs {
    type Event = (String, Stored);

    fn apply(&mut self, _: u64, (key, stored): Self::Event) {
        self.0.insert(key, stored);
    }
}

impl Repairs {
    pub fn of(home: &Home, job: &Job) -> Ledger<Self> {
        home.ledger(&format!("{}/repairs", job.folder()))
    }
}

impl Expected {
    pub fn stored(&self) -> Stored {
        Stored { bytes: self.object.bytes, checksum: self.object.checksum }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a reader does not panic")
}

/// What the reading threads share.
pub(super) struct Inspector<'a> {
    scratch: &'a Path,
    progress: Progress<'a>,
    /// Held while an object is read back, which takes memory and is rare.
    repairs: Mutex<Ledger<Repairs>>,
    rewritten: AtomicU64,
    damaged: Mutex<Vec<(Expected, Finding)>>,
    failure: OnceLock<TableError>,
}

impl<'a> Inspector<'a> {
    pub fn new(home: &'a Home, job: &Job, progress: Progress<'a>) -> Self {
        let (rewritten, damaged, failure) = Default::default();
        let (scratch, repairs) = (home.store().scratch(), Repairs::of(home, job).into());
        Self { scratch, progress, repairs, rewritten, damaged, failure }
    }

    /// Checks objects until there are no more. After a failure it only takes them off the queue.
    pub fn work(&self, queue: &Mutex<Receiver<Expected>>) {
        let next = || lock(queue).recv().ok();
        for expected in std::iter::from_fn(next).filter(|_| self.failure.get().is_none()) {
            let (checked, bytes) = (self.check(&expected), expected.object.bytes);
            match checked {
                Ok(None) => {}
                Ok(Some((kind, what))) => {
                    let Expected { plan, shard, cut, object } = &expected;
                    let (rows, begin, end) = (object.rows, cut.begin.cursor, cut.end.cursor);
                    let message =
                        format!("{what} (shard {shard}, cursors {begin} to {end}, rows {rows})");
                    let finding = Finding::at(plan.url_of(&object.key), kind, message);
                    let finding = Finding { shard: Some(*shard), ..finding };
                    lock(&self.damaged).push((expected, finding));
                }
                Err(error) => drop(self.failure.set(error)),
            }
            (self.progress)(0, bytes);
        }
    }

    /// The first failure to read, which ends the audit.
    pub fn failure(&self) -> Result<(), TableError> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// The objects at fault, in the order of their ranges, and how many were only rewritten.
    pub fn finish(self) -> Result<(Vec<(Expected, Finding)>, u64), TableError> {
        self.failure()?;
        let mut damaged = std::mem::take(&mut *lock(&self.damaged));
        damaged.sort_by_cached_key(|(it, _)| (it.shard, it.cut.task, it.object.key.clone()));
        Ok((damaged, self.rewritten.into_inner()))
    }

    fn check(&self, expected: &Expected) -> Result<Option<(Kind, String)>, TableError> {
        let Expected { plan, object, .. } = expected;
        let missing = || Ok(Some((Kind::Missing, "is missing".to_owned())));
        let Some(found) = runtime().block_on(plan.bucket.inspect(&object.key))? else {
            return missing();
        };
        if found == expected.stored() {
            return Ok(None);
        }
        let mut repairs = lock(&self.repairs);
        let repaired = repairs.refresh()?.0.get(&object.key).copied();
        if repaired == Some(found) {
            return Ok(None);
        }
        let Some(file) = self.fetch(plan, &object.key)? else { return missing() };
        // Other row groups give another length, so this is a change to statistics or the like,
        // by which readers would skip rows that they need.
        let is_overwritten = !plan.encoding.format.is_text()
            && repaired.iter().chain([&expected.stored()]).any(|known| known.bytes == found.bytes);
        let what = match digest_of_file(&plan.encoding, file) {
            Err(why) => format!("cannot be read: {why}"),
            Ok(digest) if digest != object.digest => "has other rows than were shipped".to_owned(),
            Ok(_) if is_overwritten => "has its rows, but damage around them".to_owned(),
            Ok(_) => {
                self.rewritten.fetch_add(1, Ordering::Relaxed);
                return Ok(None);
            }
        };
        Ok(Some((Kind::Damaged, what)))
    }

    fn fetch(&self, plan: &ShipPlan, key: &str) -> Result<Option<File>, TableError> {
        let url = plan.url_of(key);
        let failed =
            |error: io::Error| TableError::Failed(format!("cannot read back {url}: {error}"));
        if Path::new(&url).is_absolute() {
            return File::open(&url).map(Some).map_err(failed);
        }
        let copy = |bytes: &[u8]| {
            fs::create_dir_all(self.scratch)?;
            let mut file = tempfile::tempfile_in(self.scratch)?;
            file.write_all(bytes).map(|()| file)
        };
        runtime()
            .block_on(plan.bucket.get(key))?
            .map(|bytes| copy(&bytes))
            .transpose()
            .map_err(failed)
    }
}
