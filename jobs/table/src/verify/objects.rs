//! Checks objects against the ledger: by their bytes and, if those differ, by their rows.

use std::collections::BTreeMap;

use foldhash::HashSet;
use futures::{StreamExt, stream};
use logferry_bucket::Stored;
use logferry_encode::{digest_of_file, row_hashes};
use logferry_home::journal::Object;
use logferry_home::{Home, Job, Ledger, State};
use logferry_objects::ShipPlan;
use logferry_runtime::runtime;
use serde::{Deserialize, Serialize};

use super::inventory::READS_AT_ONCE;
use super::report::{Finding, Kind};
use super::snapshot::Snapshot;
use crate::error::TableError;
use crate::ledger::{Amendments, LiveObject};
use crate::ship_job::ShipJob;

/// Told how many more bytes lie ahead, and how many more have been checked.
pub type Progress<'a> = &'a dyn Fn(u64, u64);

/// By key, the bytes that repairs have stored in place of those in the ledger.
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

pub(super) fn stored(object: &Object) -> Stored {
    Stored { bytes: object.bytes, checksum: object.checksum }
}

/// Describes the object at `key` from its content, or says why it is no object of `plan`. Its
/// digest is zero if it has other columns.
pub(super) fn read_object(
    plan: &ShipPlan,
    key: &str,
) -> Result<Option<Result<Object, String>>, TableError> {
    let Some((Stored { bytes, checksum }, file)) = runtime().block_on(plan.bucket.download(key))?
    else {
        return Ok(None);
    };
    let again = file.try_clone();
    let again = again.map_err(|error| {
        TableError::Failed(format!("cannot read {}: {error}", plan.url_of(key)))
    })?;
    let mut rows = 0;
    Ok(Some(row_hashes(&plan.encoding, file, |_| rows += 1).map(|()| Object {
        key: key.to_owned(),
        rows,
        bytes,
        checksum,
        digest: digest_of_file(&plan.encoding, again).unwrap_or(0),
        period: None,
    })))
}

/// How an object differs from the ledger.
#[derive(PartialEq)]
pub(super) enum Problem {
    Missing,
    /// It is a sound file with other rows, as described here.
    Edited(Object),
    Corrupt,
}

pub(super) struct FaultyObject {
    pub live: LiveObject,
    pub problem: Problem,
    pub finding: Finding,
}

/// The result of reading every object in the ledger.
#[derive(Default)]
pub(super) struct Inspection {
    /// In the order of the ledger, so the objects of one task are together.
    pub faults: Vec<FaultyObject>,
    /// How many have the right rows in other bytes.
    pub rewritten: u64,
}

impl Inspection {
    pub fn run(
        ship_job: &ShipJob,
        snapshot: &Snapshot,
        progress: Progress<'_>,
    ) -> Result<Self, TableError> {
        progress(snapshot.live.iter().map(|live| live.object.bytes).sum(), 0);
        let checks = stream::iter(&snapshot.live).map(|live| async move {
            let found = match ship_job.plan(live.version)?.bucket.inspect(&live.object.key).await {
                Err(error) if error.is_missing_bucket() => None,
                found => found?,
            };
            progress(0, live.object.bytes);
            Ok::<_, TableError>((found != Some(stored(&live.object))).then_some((live, found)))
        });
        // Plans are compiled first, since that may block and so must not run inside the runtime.
        snapshot.live.iter().try_for_each(|live| ship_job.plan(live.version).map(drop))?;
        let differing = runtime().block_on(async {
            let (mut checks, mut differing) = (checks.buffered(READS_AT_ONCE), Vec::new());
            while let Some(checked) = checks.next().await {
                differing.extend(checked?);
            }
            Ok::<_, TableError>(differing)
        })?;

        let (mut inspection, mut repairs) =
            (Self::default(), Repairs::of(&ship_job.home, &ship_job.job()));
        repairs.refresh()?;
        for (live, found) in differing {
            let repaired = repairs.state().0.get(&live.object.key).copied();
            if found.is_none() || found != repaired {
                inspection.read_back(ship_job, snapshot, live, found.is_some(), repaired)?;
            }
        }
        // Compaction may have deleted an object since the ledger was read.
        if !inspection.faults.is_empty() {
            let mut latest = Amendments::of(&ship_job.home, &ship_job.job());
            latest.refresh(&ship_job.home, &ship_job.job())?;
            inspection.faults.retain(|fault| latest.replaced_at(&fault.live.url).is_none());
        }
        Ok(inspection)
    }

    fn read_back(
        &mut self,
        ship_job: &ShipJob,
        snapshot: &Snapshot,
        live: &LiveObject,
        exists: bool,
        repaired: Option<Stored>,
    ) -> Result<(), TableError> {
        let (plan, object) = (ship_job.plan(live.version)?, &live.object);
        // Other row groups give another length, so the same length means a change to statistics or
        // the like, by which readers would skip rows that they need.
        let is_overwritten = |found: &Object| {
            !plan.encoding.format.is_text()
                && repaired.iter().chain([&stored(object)]).any(|known| known.bytes == found.bytes)
        };
        let found = if exists { read_object(&plan, &object.key)? } else { None };
        let (problem, mut message) = match found {
            None => (Problem::Missing, "is missing".to_owned()),
            Some(Err(why)) => (Problem::Corrupt, format!("cannot be read: {why}")),
            Some(Ok(found)) if found.digest != object.digest || found.digest == 0 => {
                (Problem::Edited(found), "has other rows than were shipped".to_owned())
            }
            Some(Ok(found)) if is_overwritten(&found) => {
                (Problem::Corrupt, "has its rows, but damage around them".to_owned())
            }
            Some(Ok(_)) => {
                self.rewritten += 1;
                return Ok(());
            }
        };
        let window = plan.window_of(&object.key);
        if let Some((window, cut)) =
            window.and_then(|it| Some((it, snapshot.tasks.that_wrote(it)?)))
        {
            let (shard, begin, end) = (window.shard, cut.begin.cursor, cut.end.cursor);
            message += &format!(" (shard {shard}, cursors {begin} to {end}, rows {})", object.rows);
        }
        if matches!(problem, Problem::Edited(_)) && window.is_some() {
            message +=
                "; if it was edited on purpose, --adopt accepts that, and --repair would undo it";
        }
        let kind = if problem == Problem::Missing { Kind::Missing } else { Kind::Damaged };
        let finding = Finding {
            shard: window.map(|it| it.shard),
            ..Finding::at(live.url.clone(), kind, message)
        };
        self.faults.push(FaultyObject { live: live.clone(), problem, finding });
        Ok(())
    }

    /// Keeps only the faults whose objects the newer `snapshot` still describes in the same way.
    pub fn drop_amended(&mut self, snapshot: &Snapshot) {
        let live = HashSet::from_iter(snapshot.live.iter().map(|it| (&it.url, it.object.checksum)));
        self.faults.retain(|fault| live.contains(&(&fault.live.url, fault.live.object.checksum)));
    }
}
