//! Checks of one job against the others in its home: loops, conflicts and duplicated output.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use logferry_home::{Catalog, Name};
use logferry_record::SettingError;
use serde::Deserialize;

use crate::definitions::Definition;
use crate::reader::Read;
use crate::spec::Spec;

/// Every job's definition. One that a later release wrote is left out.
pub(crate) struct OtherJobs(BTreeMap<Name, Spec>);

impl OtherJobs {
    pub fn of(catalog: &Catalog) -> Self {
        let jobs = catalog.jobs.values();
        Self(jobs.filter_map(|job| Some((job.name.clone(), Spec::of(job).ok()?))).collect())
    }

    pub fn check(&self, job: &Definition) -> Read<()> {
        self.check_loops(job)?;
        let mut others = self.0.iter().filter(|(name, _)| **name != job.name);
        others.try_for_each(|(name, other)| job.spec.check_conflict(name, &**other))
    }

    fn check_loops(&self, Definition { name, spec, .. }: &Definition) -> Read<()> {
        let Some(source) = spec.source() else { return Ok(()) };
        for (key, output) in spec.outputs_by_key() {
            if let Some(path) = self.path(output, source) {
                let message = format!(
                    "records would go round a loop for ever, {source} → job {name} → {output}{path}; \
                     write to another logstore, or delete a job of the loop"
                );
                return Err(SettingError::new(key, message));
            }
        }
        Ok(())
    }

    /// The jobs and logstores by which records get from one logstore to another, by
    /// breadth-first search.
    fn path(&self, from: &Name, to: &Name) -> Option<String> {
        let (mut queue, mut seen) = (VecDeque::from([(from, String::new())]), BTreeSet::new());
        while let Some((logstore, path)) = queue.pop_front() {
            if logstore == to {
                return Some(path);
            }
            for (job, spec) in self.0.iter().filter(|(_, spec)| spec.source() == Some(logstore)) {
                let unseen = spec.outputs().into_iter().filter(|&output| seen.insert(output));
                queue.extend(unseen.map(|next| (next, format!("{path} → job {job} → {next}"))));
            }
        }
        None
    }

    /// Warnings if `job` repeats the work of one of `earlier`, or of a job that has been deleted.
    pub fn duplicate_warnings(
        &self,
        job: &Definition,
        earlier: &BTreeSet<&Name>,
        before: &Catalog,
    ) -> Vec<String> {
        let is_new = !before.jobs.contains_key(&job.name);
        if !is_new && job.spec.source().is_some() {
            return Vec::new();
        }
        let others = self.0.iter().filter(|(name, _)| **name != job.name && earlier.contains(name));
        let mut warnings = Vec::from_iter(others.filter_map(|(other, spec)| {
            let work = job.spec.duplicated_work(&**spec)?;
            Some(format!("it {work}, as job {other} does, so records may arrive there twice"))
        }));
        // A logstore that was deleted and created again holds nothing that the deleted job saw.
        let logstore = job.spec.source().or(job.spec.outputs().first().copied());
        if let Some(logstore) =
            logstore.and_then(|name| before.logstores.get(name)).filter(|_| is_new)
        {
            let deleted = before.deleted_jobs.iter().rev();
            let mut deleted = deleted.filter(|old| old.source.is_none_or(|id| id == logstore.id));
            warnings.extend(deleted.find_map(|old| {
                let work = job.spec.duplicated_work(&*Spec::deserialize(&*old.spec).ok()?)?;
                let old = &old.name;
                Some(format!(
                    "it {work}, as the deleted job {old} did, so records may arrive there twice"
                ))
            }));
        }
        warnings
    }
}
