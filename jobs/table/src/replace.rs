//! Replacing some of a table's objects by others, which is what compaction and rewrites do.
//!
//! 1. `plan` is appended, a note of it is put in the bucket, and the new objects are uploaded under
//!    keys that only this attempt has.
//! 2. `replace` is appended, unless another process has appended `abandon` first.
//! 3. Any process [settles](settle) the bucket: after `replace` it deletes the old objects, and
//!    after `abandon` the new ones.
//!
//! So at no moment is a row missing from the bucket, and once it is settled none is there twice.

mod cleaner;
mod keys;
mod leftovers;
mod records;
mod settle;

use std::time::Duration;

use futures::{StreamExt, stream};
use logferry_bucket::{BucketError, Spool, Stored};
use logferry_encode::Encoded;
use logferry_home::journal::Object;
use logferry_home::{Id, SpecVersion, fault_point};
use logferry_runtime::runtime;
use logferry_sequence::Position;
use logferry_spec::ShipSpec;

pub(crate) use cleaner::Cleaner;
pub(crate) use keys::{Hidden, attempt_of, partition_of, time_of};
pub(crate) use leftovers::{Leftover, Leftovers};
pub use records::check_not_restored;

use crate::error::TableError;
use crate::ledger::{
    Action, Amendment, Entry, Group, LiveObject, ObjectLedger, OldObject, Origin, Plan, Purpose,
    Replace,
};
use crate::ship_job::{destination, url_of};

const UPLOADS_AT_ONCE: usize = 8;
/// How long a command or a drain lets another process's plan stand, beside the time for its uploads.
const SHORT_PATIENCE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(20);

/// An object that is encoded and not yet uploaded.
pub(crate) struct NewObject {
    /// The version whose encoding it has. Its bucket and prefix are those of the old objects.
    pub version: SpecVersion,
    pub spool: Spool,
    pub encoded: Encoded,
}

/// Objects of one partition, and the one to take their place unless no row is left.
pub(crate) struct Replacement {
    pub old: Vec<LiveObject>,
    pub new: Option<NewObject>,
}

/// How a replace ended.
pub(crate) enum Replaced {
    /// These objects are now in the table.
    Done(Vec<LiveObject>),
    /// Another process came first, and the table is as that one left it.
    Lost,
}

/// Whether replaced objects stay in the bucket, for a view that deletes them in its own time.
pub(crate) fn keeps_replaced(spec: &ShipSpec) -> bool {
    spec.is_iceberg()
}

impl Plan {
    /// How long it may stand before it is taken for a dead process's.
    pub fn allowance(&self, patience: Duration) -> Duration {
        const SLOW_BYTES_PER_SECOND: u64 = 1 << 20;
        let requests = Duration::from_millis(100) * self.outputs.len() as u32;
        patience + requests + Duration::from_secs(self.bytes / SLOW_BYTES_PER_SECOND)
    }
}

impl ObjectLedger {
    /// Makes all of `replacements`, which have one bucket and prefix, or none. It first waits for
    /// any other process's plan. After an error they may still have been made.
    pub fn replace(
        &mut self,
        purpose: Purpose,
        replacements: Vec<Replacement>,
    ) -> Result<Replaced, TableError> {
        self.replace_when(purpose, replacements, |ledger| ledger.outwait_plan().map(|()| true))
    }

    /// As [`Self::replace`]. While a plan is open, `make_way` ends it or returns false to give up.
    pub fn replace_when(
        &mut self,
        purpose: Purpose,
        replacements: Vec<Replacement>,
        mut make_way: impl FnMut(&mut Self) -> Result<bool, TableError>,
    ) -> Result<Replaced, TableError> {
        let Some(first) = replacements.iter().flat_map(|it| &it.old).next().cloned() else {
            return Ok(Replaced::Done(Vec::new()));
        };
        self.check_rights(&first)?;
        let (attempt, version) = (Id::random(), first.version);
        let (mut plan, mut groups) =
            (Plan { attempt, version, bytes: 0, outputs: Vec::new() }, Vec::new());
        let (mut inputs, mut spools) = (Vec::new(), Vec::new());
        for (index, Replacement { old, new }) in replacements.into_iter().enumerate() {
            let (new, spool) = new.map(|it| ((it.version, it.encoded), it.spool)).unzip();
            let group = self.describe(&purpose, &plan, index, &old, new)?;
            plan.outputs.extend(group.new.iter().map(|it| (it.version, it.object.key.clone())));
            plan.bytes += old.iter().map(|old| old.object.bytes).sum::<u64>();
            groups.push(group);
            inputs.extend(old);
            spools.extend(spool);
        }

        let job = self.ship_job.job();
        if !job.has_replaced {
            self.ship_job.home.edit_job(&job.name, |job| job.has_replaced = true)?;
        }
        let position = loop {
            self.settle()?;
            if !self.may_replace(&purpose, &inputs) {
                return Ok(Replaced::Lost);
            } else if self.amendments.status().plan.is_some() {
                if !make_way(self)? {
                    return Ok(Replaced::Lost);
                }
                continue;
            }
            let position = self.amendments.next();
            self.check_not_behind(version)?;
            self.own_attempt = Some(attempt);
            if self.amendments.append(Entry::Plan(plan.clone()))? {
                break position;
            }
        };
        fault_point("after-plan");
        let replaced = self
            .upload(&plan, &mut groups, spools)
            .and_then(|()| self.commit(&plan, purpose, &inputs, groups));
        let cleaned = match replaced {
            Ok(Replaced::Done(_)) => {
                fault_point("after-replace");
                self.settle()
            }
            _ => self.withdraw(&plan, position),
        };
        replaced.and_then(|replaced| cleaned.map(|()| replaced))
    }

    /// Fails unless objects can be read, listed and deleted where `sample` is. It writes no object
    /// of the table.
    pub fn check_rights(&mut self, sample: &LiveObject) -> Result<(), TableError> {
        let (job, plan) = (self.ship_job.job(), self.ship_job.plan(sample.version)?);
        let place = destination(&*self.ship_job.spec(sample.version)?);
        if self.places_checked.contains(&place) {
            return Ok(());
        }
        let lacks = |right: &'static str| {
            let name = &job.name;
            move |error: BucketError| match error.is_denied() {
                true => TableError::Blocked(format!(
                    "job {name} cannot {right} objects, which compaction and rewrites must do, so \
                     nothing was changed: {error}"
                )),
                false => error.into(),
            }
        };
        let (bucket, probe) = (&plan.bucket, [Hidden::Probe.key(&plan, job.id)]);
        runtime().block_on(async {
            bucket.list(&probe[0]).await.map_err(lacks("list"))?;
            // A policy refuses this even with no such object, so that then nothing is left behind.
            bucket.delete(&probe).await.map_err(lacks("delete"))?;
            bucket
                .put(&probe[0], "text/plain", Default::default())
                .await
                .map_err(lacks("write"))?;
            let read = bucket.get(&probe[0]).await;
            bucket.delete(&probe).await.map_err(lacks("delete"))?;
            read.map(drop).map_err(lacks("read"))
        })?;
        self.places_checked.insert(place);
        Ok(())
    }

    /// The group for the ledger, whose new object lacks its size and checksum as yet.
    fn describe(
        &self,
        purpose: &Purpose,
        plan: &Plan,
        index: usize,
        old: &[LiveObject],
        new: Option<(SpecVersion, Encoded)>,
    ) -> Result<Group, TableError> {
        let (ship_job, first) = (&self.ship_job, &old[0]);
        let place = destination(&*ship_job.spec(plan.version)?);
        for version in old.iter().map(|it| it.version).chain(new.as_ref().map(|it| it.0)) {
            assert_eq!(destination(&*ship_job.spec(version)?), place, "a replace has one place");
        }
        let describe_new = |(version, encoded): (SpecVersion, Encoded)| {
            let action = match *purpose {
                Purpose::Compaction { is_final } => {
                    let rows: u64 = old.iter().map(|it| it.object.rows).sum();
                    assert_eq!(encoded.rows, rows, "a compaction keeps every row");
                    let merges = old.iter().map(LiveObject::merges).max().unwrap_or_default() + 1;
                    Action::Merge { merges, is_final }
                }
                Purpose::Rewrite { .. } => Action::Rewrite,
            };
            let (output, path) = (ship_job.plan(version)?, &first.url[place.len() + 1..]);
            let key = keys::replacement_key(&output, ship_job.job().id, path, plan.attempt, index);
            let period = match ship_job.spec(first.version)?.bucket.url == output.bucket.to_string()
            {
                true => first.object.period.clone(),
                false => output.layout.period_of_key(&key).map(|it| (it.directory, it.end)),
            };
            let (rows, digest) = (encoded.rows, encoded.digest);
            let object = Object { key, rows, bytes: 0, checksum: 0, digest, period };
            Ok::<_, TableError>(Amendment { action, version, object })
        };
        let describe_old = |LiveObject { version, object, .. }: &LiveObject| OldObject {
            version: *version,
            key: object.key.clone(),
            rows: object.rows,
            checksum: object.checksum,
        };
        Ok(Group {
            old: old.iter().map(describe_old).collect(),
            period: first.object.period.clone(),
            new: new.map(describe_new).transpose()?,
        })
    }

    /// Whether the ledger, as last refreshed, lets `inputs` be replaced.
    fn may_replace(&self, purpose: &Purpose, inputs: &[LiveObject]) -> bool {
        let is_allowed = match (purpose, self.open_rewrite()) {
            (Purpose::Compaction { .. }, None) => true,
            (Purpose::Compaction { .. }, Some(open)) => {
                !inputs.iter().any(|it| open.is_pending(it))
            }
            (Purpose::Rewrite { id, .. }, open) => open.is_some_and(|open| open.id == *id),
        };
        is_allowed && inputs.iter().all(|live| self.amendments.is_current(live))
    }

    fn is_open(&self, plan: &Plan) -> bool {
        self.amendments.status().plan.as_ref().is_some_and(|open| open.attempt == plan.attempt)
    }

    /// Waits for the open plan to end, and abandons it if it takes too long.
    fn outwait_plan(&mut self) -> Result<(), TableError> {
        let Some(plan) = self.amendments.status().plan.clone() else { return Ok(()) };
        let mut left = plan.allowance(SHORT_PATIENCE);
        while self.is_open(&plan) && self.own_attempt != Some(plan.attempt) && !left.is_zero() {
            std::thread::sleep(POLL);
            left = left.saturating_sub(POLL);
            self.refresh()?;
        }
        self.abandon(plan.attempt)
    }

    fn upload(
        &self,
        plan: &Plan,
        groups: &mut [Group],
        spools: Vec<Spool>,
    ) -> Result<(), TableError> {
        let place = self.ship_job.plan(plan.version)?;
        let note = Hidden::Plan(plan.attempt).key(&place, self.ship_job.job().id);
        runtime().block_on(place.bucket.put(&note, "text/plain", Default::default()))?;
        let mut uploads = Vec::new();
        for (new, spool) in groups.iter_mut().flat_map(|group| &mut group.new).zip(spools) {
            let (output, object) = (self.ship_job.plan(new.version)?, &mut new.object);
            uploads.push(async move {
                let Stored { bytes, checksum } =
                    output.publish(&object.key, spool, object.digest).await?;
                (object.bytes, object.checksum) = (bytes, checksum);
                fault_point("after-output");
                Ok::<_, BucketError>(())
            });
        }
        // All of them end before any is deleted, even if one fails.
        let results = stream::iter(uploads).buffer_unordered(UPLOADS_AT_ONCE).collect::<Vec<_>>();
        Ok(runtime().block_on(results).into_iter().collect::<Result<(), _>>()?)
    }

    fn commit(
        &mut self,
        plan: &Plan,
        purpose: Purpose,
        inputs: &[LiveObject],
        groups: Vec<Group>,
    ) -> Result<Replaced, TableError> {
        let replace = Replace {
            attempt: plan.attempt,
            version: plan.version,
            number: self.next_number(plan.version)?,
            at: self.ship_job.home.now(),
            purpose,
            groups,
            is_adopted: false,
        };
        let position = loop {
            self.refresh()?;
            let position = self.amendments.next();
            if !self.is_open(plan) || !self.may_replace(&replace.purpose, inputs) {
                return Ok(Replaced::Lost);
            } else if self.amendments.append(Entry::Replace(replace.clone()))? {
                break position;
            }
        };
        let mut added = Vec::new();
        for Amendment { action, version, object } in
            replace.groups.into_iter().flat_map(|it| it.new)
        {
            let url = url_of(&*self.ship_job.spec(version)?, &object.key);
            let origin = Origin::Amendment(action, position);
            added.push(LiveObject { url, version, object, origin });
        }
        Ok(Replaced::Done(added))
    }

    /// Ends this process's `plan`, which is at `position`, and removes its uploads unless it has
    /// taken effect after all. Another process may have abandoned it and settled before they arrived.
    fn withdraw(&mut self, plan: &Plan, position: Position) -> Result<(), TableError> {
        self.abandon(plan.attempt)?;
        let mut is_abandoned = false;
        self.amendments.visit(position..self.amendments.next(), |_, entry| {
            is_abandoned |= matches!(entry, Entry::Abandon(it) if it.attempt == plan.attempt);
            Ok::<_, TableError>(())
        })?;
        if is_abandoned { self.remove_outputs(plan) } else { Ok(()) }
    }
}
