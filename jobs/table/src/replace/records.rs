//! The record that each replace leaves in the bucket, before it deletes anything.
//!
//! A home that was restored from a backup looks for shipped windows by their keys, and a replace
//! has deleted those. Records are numbered from zero under each bucket and prefix, so one request
//! shows whether the bucket is ahead of the home. Adoption then reads them into the ledger.

use logferry_home::journal::Object;
use logferry_home::{Home, Id, Name, SpecVersion, TaskError};
use logferry_record::{HashKey, Timestamp};
use logferry_runtime::runtime;
use logferry_sequence::Position;
use serde::{Deserialize, Serialize};

use super::keys::Hidden;
use crate::error::TableError;
use crate::ledger::{
    Action, Amendment, Amendments, Entry, Group, ObjectLedger, OldObject, Purpose, Replace,
};
use crate::ship_job::{ShipJob, destination, root_of};

/// Its keys are given below the prefix, so that a table can be moved.
#[derive(Serialize, Deserialize)]
struct Record {
    attempt: Id,
    at: Timestamp,
    purpose: Purpose,
    groups: Vec<RecordedGroup>,
}

#[derive(Serialize, Deserialize)]
struct RecordedGroup {
    /// The key, rows and checksum of each.
    old: Vec<(String, u64, u64)>,
    /// With a hash of its encoding, since a restored home may number versions differently.
    new: Option<(Action, Object, String)>,
}

/// Fails if the bucket has a replace that the home lacks, in the place of `oldest` or of any later
/// version of `job`. A job that may not read its bucket has replaced nothing.
pub fn check_not_restored(home: &Home, job: &Name, oldest: SpecVersion) -> Result<(), TaskError> {
    let ship_job = ShipJob::open(home, job)?;
    let present = ship_job.job().version();
    for version in ship_job.places()?.into_iter().filter(|&it| it >= oldest.min(present)) {
        match check(&ship_job, version, true) {
            // Another version's bucket may be gone, and must not stop this one.
            Err(TableError::Failed(_)) if version != present => {}
            checked => checked?,
        }
    }
    Ok(())
}

/// Fails if the place of `version` has a record that the ledger lacks.
fn check(ship_job: &ShipJob, version: SpecVersion, may_be_denied: bool) -> Result<(), TableError> {
    let (job, plan) = (ship_job.job(), ship_job.plan(version)?);
    let (mut amendments, mut found) = (Amendments::of(&ship_job.home, &job), None);
    // Another process may have made the replace since the ledger was read, so it is read again.
    loop {
        amendments.refresh_status()?;
        let number = amendments.next_number(ship_job, version)?;
        let key = Hidden::Record(number).key(&plan, job.id);
        if amendments.status().adopting.is_some() {
            return Err(TableError::Behind(format!(
                "an adoption is under way or was interrupted, so nothing was written. Run \
                 `logferry verify {} --adopt` to finish it",
                job.name
            )));
        } else if found == Some(number) {
            return Err(TableError::Behind(format!(
                "{} records a compaction or a rewrite that this home knows nothing of, as when a \
                 home is restored from a backup; nothing was written. Run `logferry verify {} \
                 --adopt` to take in what the bucket has",
                plan.url_of(&key),
                job.name
            )));
        }
        match runtime().block_on(plan.bucket.get(&key)) {
            Ok(Some(_)) => found = Some(number),
            Ok(None) => return Ok(()),
            Err(error) if may_be_denied && (error.is_denied() || error.is_missing_bucket()) => {
                return Ok(());
            }
            Err(error) => return Err(error.into()),
        }
    }
}

fn encoding_hash(ship_job: &ShipJob, version: SpecVersion) -> Result<String, TableError> {
    let json = serde_json::to_vec(&ship_job.spec(version)?.full_encoding());
    Ok(HashKey::of(&json.expect("plain data serialises")).to_string())
}

impl ObjectLedger {
    /// The number of the next replace in the place of `version`.
    pub(super) fn next_number(&self, version: SpecVersion) -> Result<u64, TableError> {
        self.amendments.next_number(&self.ship_job, version)
    }

    /// Fails if the place of `version` has a replace that the home lacks, or cannot show that.
    pub fn check_not_behind(&self, version: SpecVersion) -> Result<(), TableError> {
        check(&self.ship_job, version, false)
    }

    /// As [`Self::check_not_behind`], for the job's present bucket, which need not be readable.
    pub fn check_present_place(&self) -> Result<(), TableError> {
        let version = self.ship_job.job().version();
        check(&self.ship_job, version, true)
    }

    pub(super) fn write_record(&self, replace: &Replace) -> Result<(), TableError> {
        let ship_job = &self.ship_job;
        let below_prefix = |version, key: &str| {
            let root = root_of(&*ship_job.plan(version)?);
            Ok::<_, TableError>(key.strip_prefix(&root).unwrap_or(key).to_owned())
        };
        let mut groups = Vec::new();
        for group in &replace.groups {
            let mut recorded = RecordedGroup { old: Vec::new(), new: None };
            for old in &group.old {
                recorded.old.push((below_prefix(old.version, &old.key)?, old.rows, old.checksum));
            }
            if let Some(Amendment { action, version, object }) = &group.new {
                let key = below_prefix(*version, &object.key)?;
                let object = Object { key, period: None, ..object.clone() };
                recorded.new = Some((*action, object, encoding_hash(ship_job, *version)?));
            }
            groups.push(recorded);
        }
        let Replace { attempt, at, .. } = *replace;
        let record = Record { attempt, at, purpose: replace.purpose.clone(), groups };
        let json = serde_json::to_vec(&record).expect("plain data serialises");
        let plan = ship_job.plan(replace.version)?;
        let key = Hidden::Record(replace.number).key(&plan, ship_job.job().id);
        runtime().block_on(plan.bucket.put(&key, "application/json", json.into()))?;
        Ok(())
    }

    /// Takes the record with this `number`, in the place of `version`, into the ledger. Returns the
    /// replace, unless the ledger has it.
    pub fn adopt_record(
        &mut self,
        version: SpecVersion,
        number: u64,
    ) -> Result<Option<Replace>, TableError> {
        let Some(replace) = self.read_record(version, number)? else { return Ok(None) };
        loop {
            self.refresh()?;
            if number < self.next_number(version)? {
                return Ok(None);
            }
            // Plans take turns, so the home that wrote the record had abandoned any other.
            let open = self.amendments.status().plan.as_ref();
            let place = |version| self.ship_job.spec(version).map(|spec| destination(&spec));
            match open.filter(|plan| plan.attempt != replace.attempt).cloned() {
                Some(plan) if place(plan.version)? == place(version)? => {
                    self.amendments.append(Entry::Abandon(plan))?;
                }
                _ if self.amendments.append(Entry::Replace(replace.clone()))? => {
                    return Ok(Some(replace));
                }
                _ => {}
            }
        }
    }

    /// Lets the job go on, once its journals account for the replaces adopted before `position`.
    pub fn end_adoption(&mut self, position: Position) -> Result<(), TableError> {
        loop {
            self.refresh()?;
            let adopting = self.amendments.status().adopting;
            if adopting.is_none() || adopting >= Some(position) {
                return Ok(());
            }
            self.amendments.append(Entry::CaughtUp)?;
        }
    }

    fn read_record(
        &self,
        version: SpecVersion,
        number: u64,
    ) -> Result<Option<Replace>, TableError> {
        let (ship_job, plan) = (&self.ship_job, self.ship_job.plan(version)?);
        let key = Hidden::Record(number).key(&plan, ship_job.job().id);
        let Some(json) = runtime().block_on(plan.bucket.get(&key))? else { return Ok(None) };
        let damaged = |why: &dyn std::fmt::Display| {
            TableError::Failed(format!(
                "{} is not the record of a replace: {why}; restore it from a copy",
                plan.url_of(&key)
            ))
        };
        let record: Record = serde_json::from_slice(&json).map_err(|error| damaged(&error))?;
        let place = destination(&*ship_job.spec(version)?);
        let locate = |path: &str| {
            let found = ship_job.version_of(&format!("{place}/{path}"))?;
            found.ok_or_else(|| damaged(&"it names an object outside the table"))
        };
        let period_of = |version, key: &str| {
            let period = ship_job.plan(version)?.layout.period_of_key(key);
            Ok::<_, TableError>(period.map(|period| (period.directory, period.end)))
        };
        let mut groups = Vec::new();
        for recorded in record.groups {
            let mut old = Vec::new();
            for (path, rows, checksum) in recorded.old {
                let (version, key) = locate(&path)?;
                old.push(OldObject { version, key, rows, checksum });
            }
            let first = old.first().ok_or_else(|| damaged(&"a group has no old object"))?;
            let mut group = Group { period: period_of(first.version, &first.key)?, old, new: None };
            if let Some((action, object, hash)) = recorded.new {
                let (likeliest, key) = locate(&object.key)?;
                let (spec, mut writer) = (ship_job.spec(likeliest)?, None);
                for version in ship_job.versions() {
                    if ship_job.spec(version)?.has_same_keys(&spec)
                        && encoding_hash(ship_job, version)? == hash
                    {
                        writer = writer.or(Some(version));
                    }
                }
                // As with any adopted object, a digest of zero says that its columns are unknown.
                let (version, digest) = writer.map_or((likeliest, 0), |it| (it, object.digest));
                let object = Object { period: period_of(version, &key)?, key, digest, ..object };
                group.new = Some(Amendment { action, version, object });
            }
            groups.push(group);
        }
        let Record { attempt, at, purpose, .. } = record;
        Ok(Some(Replace { attempt, version, number, at, purpose, groups, is_adopted: true }))
    }
}
