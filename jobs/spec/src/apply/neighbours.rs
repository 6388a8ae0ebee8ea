//! Checks of one job against the others in its home: loops, shared markers, repeated output.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::{EtlSpec, ShipSpec, Spec};
use logferry_home::{Catalog, Name};
use logferry_record::SettingError;
use logferry_sources::IngestSpec;
use serde::Deserialize;

use crate::{Definition, paths};

/// The bucket and prefix, in one spelling wherever the line between them is drawn.
pub(super) fn destination(ship: &ShipSpec) -> String {
    let (bucket, prefix) = (ship.bucket.url.trim_end_matches('/'), &ship.layout.prefix);
    format!("{bucket}/{prefix}").trim_end_matches('/').to_owned()
}

fn share_destination(a: &ShipSpec, b: &ShipSpec) -> bool {
    // With no endpoint given, the environment may well give the other's.
    let endpoints = a.bucket.endpoint.as_ref().zip(b.bucket.endpoint.as_ref());
    destination(a) == destination(b) && endpoints.is_none_or(|(a, b)| a == b)
}

fn shared_path<'a>(a: &'a IngestSpec, b: &IngestSpec) -> Option<&'a String> {
    let of_b: Vec<_> = b.paths.iter().map(|path| paths::absolute(&b.directory, path)).collect();
    a.paths.iter().find(|path| of_b.contains(&paths::absolute(&a.directory, path)))
}

/// What both jobs do, if the second would do it again.
fn shared_work(a: &Spec, b: &Spec) -> Option<String> {
    match (a, b) {
        (Spec::Ingest(a), Spec::Ingest(b)) if a.logstore == b.logstore => {
            shared_path(a, b).map(|path| format!("reads {path} into {}", a.logstore))
        }
        (Spec::Etl(a), Spec::Etl(b)) if a.logstore == b.logstore && a.target == b.target => {
            a.target.as_ref().map(|target| format!("turns {} into {target}", a.logstore))
        }
        (Spec::Ship(a), Spec::Ship(b)) if a.logstore == b.logstore && share_destination(a, b) => {
            Some(format!("ships {} to {}", a.logstore, destination(a)))
        }
        _ => None,
    }
}

/// Every job's definition. One that a later release wrote is left out.
pub(super) struct Neighbours(BTreeMap<Name, Spec>);

impl Neighbours {
    pub fn of(catalog: &Catalog) -> Self {
        let jobs = catalog.jobs.values();
        Self(jobs.filter_map(|job| Some((job.name.clone(), Spec::of(job).ok()?))).collect())
    }

    pub fn check(&self, job: &Definition) -> Result<(), SettingError> {
        match &job.spec {
            Spec::Ingest(_) => Ok(()),
            Spec::Etl(etl) => self.check_loops(&job.name, etl),
            Spec::Ship(ship) => self.check_markers(&job.name, ship),
        }
    }

    fn check_loops(&self, name: &Name, etl: &EtlSpec) -> Result<(), SettingError> {
        for (key, output) in [
            ("target", etl.target.as_ref()),
            ("dead_letter", etl.dead_letter()),
            ("log_logstore", etl.log_logstore.as_ref()),
        ] {
            let Some(output) = output else { continue };
            if let Some(way_back) = self.way(output, &etl.logstore) {
                let message = format!(
                    "records would go round a loop for ever, {} → job {name} → {output}{way_back}; \
                     write to another logstore, or delete a job of the loop",
                    etl.logstore
                );
                return Err(SettingError::new(key, message));
            }
        }
        Ok(())
    }

    /// The jobs and logstores by which records get from one logstore to another.
    fn way(&self, from: &Name, to: &Name) -> Option<String> {
        let (mut queue, mut seen) = (VecDeque::from([(from, String::new())]), BTreeSet::new());
        while let Some((logstore, way)) = queue.pop_front() {
            if logstore == to {
                return Some(way);
            }
            for (job, spec) in self.0.iter().filter(|(_, spec)| spec.source() == Some(logstore)) {
                let unseen = spec.outputs().into_iter().filter(|&output| seen.insert(output));
                queue.extend(unseen.map(|next| (next, format!("{way} → job {job} → {next}"))));
            }
        }
        None
    }

    fn check_markers(&self, name: &Name, ship: &ShipSpec) -> Result<(), SettingError> {
        let clashes =
            |other: &ShipSpec| (ship.markers || other.markers) && share_destination(ship, other);
        let mut others = self.0.iter().filter(|(other, _)| *other != name);
        match others.find(|(_, spec)| matches!(spec, Spec::Ship(other) if clashes(other))) {
            None => Ok(()),
            Some((other, _)) => Err(SettingError::new(
                if ship.markers { "markers" } else { "prefix" },
                format!(
                    "job {other} also ships to {}, and a marker speaks for one job only; give each \
                     its own prefix, or run `logferry job delete {other}`",
                    destination(ship)
                ),
            )),
        }
    }

    /// Warnings if `job` repeats the work of one of `earlier`, or of a job that has been deleted.
    pub fn repeats(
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
            let work = shared_work(&job.spec, spec)?;
            Some(format!("it {work}, as job {other} does, so records may arrive there twice"))
        }));
        // A logstore that has been made afresh since holds nothing that the deleted job saw.
        let logstore = job.spec.source().or(job.spec.outputs().first().copied());
        if let Some(logstore) =
            logstore.and_then(|name| before.logstores.get(name)).filter(|_| is_new)
        {
            let deleted = before.deleted_jobs.iter().rev();
            let mut deleted = deleted.filter(|old| old.source.is_none_or(|id| id == logstore.id));
            warnings.extend(deleted.find_map(|old| {
                let work = shared_work(&job.spec, &Spec::deserialize(&*old.spec).ok()?)?;
                let old = &old.name;
                Some(format!(
                    "it {work}, as the deleted job {old} did, so records may arrive there twice"
                ))
            }));
        }
        warnings
    }
}
