//! Objects that are in the bucket although a replace has put them out of the table, or never put
//! them in. A stalled uploader can bring one back at any time.
//!
//! A replaced object is deleted only while the object that took its rows is in the bucket, since
//! someone may have restored it to make up for that one.

use std::collections::{BTreeMap, BTreeSet};

use logferry_home::{Id, SpecVersion};
use logferry_runtime::runtime;

use super::keeps_replaced;
use super::keys::{Hidden, attempt_of};
use crate::error::TableError;
use crate::ledger::{Amendments, Lineage, ObjectLedger, Successor};
use crate::ship_job::{ShipJob, destination, root_of};

/// What an object outside the table is.
pub(crate) enum Leftover {
    /// A replace that is under way has yet to commit or delete it.
    Unsettled,
    /// It was replaced, and stays for as long as a snapshot may refer to it.
    Kept,
    /// Its rows are in the table or were erased.
    Surplus,
    /// The object at this URL took its rows, and is gone. The flag is set if it took them unchanged.
    Needed(String, bool),
}

/// Tells leftovers from other objects. The ledger must have been read after the listing.
pub(crate) struct Leftovers<'a> {
    ship_job: &'a ShipJob,
    amendments: &'a Amendments,
    /// The attempts whose notes were in the listing.
    noted: &'a BTreeSet<Id>,
    /// It is read when it is first needed.
    pub lineage: Option<Lineage>,
    /// Whether each successor that has been asked for is in the bucket, by URL.
    exists: BTreeMap<String, bool>,
}

impl<'a> Leftovers<'a> {
    pub fn new(
        ship_job: &'a ShipJob,
        amendments: &'a Amendments,
        noted: &'a BTreeSet<Id>,
        lineage: Option<Lineage>,
    ) -> Self {
        Self { ship_job, amendments, noted, lineage, exists: BTreeMap::new() }
    }

    /// What the object at `url` is, if it is a leftover.
    pub fn classify(&mut self, url: &str) -> Result<Option<Leftover>, TableError> {
        let (ship_job, status) = (self.ship_job, self.amendments.status());
        let Some(position) = self.amendments.replaced_at(url) else {
            let attempt = attempt_of(ship_job.job().id, url).filter(|&attempt| {
                !self.amendments.has_committed(attempt) && self.amendments.get(url).is_none()
            });
            let Some(attempt) = attempt else { return Ok(None) };
            // A note without a plan is from a home that was lost before the plan took effect.
            return Ok(match &status.plan {
                Some(plan) if plan.attempt == attempt => Some(Leftover::Unsettled),
                _ => self.noted.contains(&attempt).then_some(Leftover::Surplus),
            });
        };
        let lineage = match &mut self.lineage {
            Some(lineage) => lineage,
            unread => unread.insert(Lineage::read(ship_job, self.amendments)?),
        };
        if let Some(ancestor) = lineage.0.get(url)
            && keeps_replaced(&*ship_job.spec(ancestor.object.version)?)
        {
            return Ok(Some(Leftover::Kept));
        } else if status.unsettled == Some(position) {
            return Ok(Some(Leftover::Unsettled));
        }
        let Some(Successor { object: Some((version, key)), offset }) =
            lineage.successor(ship_job, url)?
        else {
            return Ok(Some(Leftover::Surplus));
        };
        let plan = ship_job.plan(version)?;
        let successor = plan.url_of(&key);
        if !self.exists.contains_key(&successor) {
            let listed = runtime().block_on(plan.bucket.list(&key))?;
            self.exists.insert(successor.clone(), listed.contains(&key));
        }
        Ok(Some(match self.exists[&successor] {
            true => Leftover::Surplus,
            false => Leftover::Needed(successor, offset.is_some()),
        }))
    }
}

impl ObjectLedger {
    /// Deletes the leftovers wherever the job has planned a replace, and returns their URLs. It lists
    /// those places whole. Fails if one has to stay.
    pub fn remove_leftovers(&mut self) -> Result<Vec<String>, TableError> {
        self.settle()?;
        let mut removed = Vec::new();
        for (version, root) in self.places_with_plans()? {
            removed.extend(self.remove_leftovers_under(version, &root)?);
        }
        Ok(removed)
    }

    /// A version and the start of its keys, for the present place and each that has had a plan.
    pub(super) fn places_with_plans(&self) -> Result<Vec<(SpecVersion, String)>, TableError> {
        let (ship_job, mut wanted, mut places) = (&self.ship_job, BTreeSet::new(), Vec::new());
        let planned = self.amendments.status().next_numbers.keys().copied();
        for version in planned.chain([ship_job.job().version()]) {
            wanted.insert(destination(&*ship_job.spec(version)?));
        }
        for version in ship_job.places()? {
            if wanted.contains(&destination(&*ship_job.spec(version)?)) {
                places.push((version, root_of(&*ship_job.plan(version)?)));
            }
        }
        Ok(places)
    }

    /// As [`Self::remove_leftovers`], for the keys that start with `prefix`.
    pub fn remove_leftovers_under(
        &mut self,
        version: SpecVersion,
        prefix: &str,
    ) -> Result<Vec<String>, TableError> {
        let (job, plan) = (self.ship_job.job(), self.ship_job.plan(version)?);
        let keys = match runtime().block_on(plan.bucket.list(prefix)) {
            Err(error) if error.is_missing_bucket() || error.is_denied() && !job.has_replaced => {
                return Ok(Vec::new());
            }
            keys => keys?,
        };
        let (hidden, mut noted) = (Hidden::prefix(&plan, job.id), BTreeSet::new());
        for key in &keys {
            if let Some(Hidden::Plan(attempt)) = key.strip_prefix(&hidden).and_then(Hidden::parse) {
                noted.insert(attempt);
            }
        }
        let (surplus, needed) = loop {
            self.settle()?;
            let changed_to = self.amendments.changed_to();
            let mut leftovers = Leftovers::new(&self.ship_job, &self.amendments, &noted, None);
            let (mut surplus, mut needed) = (Vec::new(), None);
            for key in &keys {
                match leftovers.classify(&plan.url_of(key))? {
                    Some(Leftover::Surplus) => surplus.push(key.clone()),
                    Some(Leftover::Needed(successor, _)) => needed = Some((key, successor)),
                    _ => {}
                }
            }
            // A successor is also gone if it has just been replaced in turn.
            if needed.is_some() {
                self.refresh()?;
            }
            if self.amendments.changed_to() == changed_to {
                break (surplus, needed);
            }
        };
        if !surplus.is_empty() {
            self.check_not_behind(version)?;
        }
        self.delete(surplus.iter().map(|key| (version, key.clone())))?;
        match needed {
            None => Ok(surplus.iter().map(|key| plan.url_of(key)).collect()),
            Some((key, successor)) => Err(TableError::Blocked(format!(
                "{} was replaced and is back, but it is not deleted, because {successor} took its \
                 place and is missing; `logferry verify {}` says what to do",
                plan.url_of(key),
                job.name
            ))),
        }
    }
}
