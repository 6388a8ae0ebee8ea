//! Makes the bucket reflect the latest `replace` or `abandon`. Each step can be repeated, by any
//! process and at any later time, since no key that it deletes is ever used again.

use std::collections::{BTreeMap, BTreeSet};

use logferry_home::{Id, SpecVersion, fault_point};
use logferry_runtime::runtime;

use super::keeps_replaced;
use super::keys::Hidden;
use crate::error::TableError;
use crate::ledger::{Entry, ObjectLedger, Plan, Replace};
use crate::markers::{MARKER_NAME, MarkerWriter, Periods, list_new_objects};

impl ObjectLedger {
    /// Finishes or undoes what a killed process left. A plan that is still being carried out is
    /// abandoned too, which only wastes its work. Fails if the home is behind the bucket.
    pub fn recover(&mut self) -> Result<(), TableError> {
        self.refresh()?;
        self.check_present_place()?;
        match &self.amendments.status().plan {
            Some(plan) => self.abandon(plan.attempt),
            None => self.settle(),
        }
    }

    /// Makes sure that `attempt` is no longer open, and settles.
    pub fn abandon(&mut self, attempt: Id) -> Result<(), TableError> {
        loop {
            self.refresh()?;
            let open = self.amendments.status().plan.as_ref();
            let Some(plan) = open.filter(|plan| plan.attempt == attempt).cloned() else {
                return self.settle();
            };
            // In a backup a plan can be open that went on to replace and delete its inputs.
            self.check_not_behind(plan.version)?;
            if self.amendments.append(Entry::Abandon(plan))? {
                fault_point("after-abandon");
            }
        }
    }

    /// Refreshes the ledger, and returns once nothing in it is unsettled.
    pub fn settle(&mut self) -> Result<(), TableError> {
        let mut settled = None;
        loop {
            self.refresh()?;
            let Some(position) = self.amendments.status().unsettled else { return Ok(()) };
            if settled == Some(position) {
                self.amendments.append(Entry::Settled)?;
                continue;
            }
            let mut found = None;
            self.amendments.visit(position..position + 1, |_, entry| {
                found = Some(entry);
                Ok::<_, TableError>(())
            })?;
            match found {
                Some(Entry::Replace(replace)) => self.publish(&replace)?,
                Some(Entry::Abandon(plan)) => self.remove_outputs(&plan)?,
                _ => unreachable!("no other entry leaves the bucket unsettled"),
            }
            fault_point("after-delete");
            settled = Some(position);
        }
    }

    fn publish(&mut self, replace: &Replace) -> Result<(), TableError> {
        self.write_record(replace)?;
        fault_point("after-record");
        let (plan, job) = (self.ship_job.plan(replace.version)?, self.ship_job.job().id);
        self.delete([(replace.version, Hidden::Plan(replace.attempt).key(&plan, job))])?;
        self.update_markers(replace)?;
        fault_point("before-delete");
        if keeps_replaced(&*self.ship_job.spec(replace.version)?) {
            return Ok(());
        }
        let old = replace.groups.iter().flat_map(|group| &group.old);
        self.delete(old.map(|old| (old.version, old.key.clone())))
    }

    /// Deletes what an abandoned plan has uploaded. Its note stays, since an upload can still
    /// arrive, and a restored home would know nothing else of that.
    pub(super) fn remove_outputs(&self, plan: &Plan) -> Result<(), TableError> {
        for (version, key) in &plan.outputs {
            // Readers cannot see an unfinished upload, so a failure here only wastes space.
            runtime().block_on(self.ship_job.plan(*version)?.bucket.sweep(key)).ok();
        }
        self.delete(plan.outputs.iter().cloned())
    }

    pub(super) fn delete(
        &self,
        objects: impl IntoIterator<Item = (SpecVersion, String)>,
    ) -> Result<(), TableError> {
        let mut by_version = BTreeMap::<_, Vec<_>>::new();
        for (version, key) in objects {
            by_version.entry(version).or_default().push(key);
        }
        for (version, keys) in by_version {
            let plan = self.ship_job.plan(version)?;
            runtime().block_on(plan.bucket.delete(&keys)).map_err(|error| {
                TableError::Failed(format!(
                    "readers get rows of job {} twice until objects that are no longer in its \
                     table can be deleted: {error}",
                    self.ship_job.job().name
                ))
            })?;
        }
        Ok(())
    }

    /// Writes the markers again that list the old objects. One that does not exist yet is left to
    /// the job, which alone knows when its period is complete.
    fn update_markers(&mut self, replace: &Replace) -> Result<(), TableError> {
        let Self { ship_job, amendments, .. } = self;
        let mut has_markers = false;
        for version in ship_job.versions() {
            has_markers |= ship_job.spec(version)?.markers;
        }
        let groups = replace.groups.iter().filter(|_| has_markers);
        let touched = groups.filter_map(|it| Some((it.period.as_ref()?, it.old[0].version)));
        let (home, job, mut is_listed) = (&ship_job.home, &ship_job.job(), false);
        for ((directory, end), version) in BTreeSet::from_iter(touched) {
            let (plan, key) = (ship_job.plan(version)?, format!("{directory}/{MARKER_NAME}"));
            if runtime().block_on(plan.bucket.get(&key))?.is_none() {
                continue;
            } else if !std::mem::replace(&mut is_listed, true) {
                let mut periods = Periods::of(home, job);
                periods.refresh()?;
                list_new_objects(home, job, &mut periods, amendments)?;
            }
            MarkerWriter { home, job, amendments, overwrites: false }
                .write(version, directory, *end)?;
        }
        Ok(())
    }
}
