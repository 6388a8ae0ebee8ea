//! A marker: a copy, in the bucket, of what the ledger has in one period.

use std::collections::BTreeMap;

use logferry_home::{ErrorKind, Home, Job, SpecVersion, TaskError, fault_point};
use logferry_record::Timestamp;
use logferry_runtime::runtime;
use logferry_spec::ship_plan;
use serde::{Deserialize, Serialize};

use super::periods::{Listing, listing_name};
use crate::ledger::{Action, Amendments};
use crate::replace::attempt_of;

/// A marker's file name.
pub const MARKER_NAME: &str = "_SUCCESS";

/// What a marker holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    /// The job that wrote it.
    pub job: String,
    /// When the period ended, in RFC 3339.
    pub period_end: String,
    /// The rows in all its objects.
    pub rows: u64,
    /// The objects, by key.
    pub objects: Vec<MarkedObject>,
}

/// An object that a marker lists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MarkedObject {
    /// Its key in the bucket.
    pub key: String,
    /// Its rows.
    pub rows: u64,
}

/// Writes the markers of one job.
pub struct MarkerWriter<'a> {
    pub home: &'a Home,
    pub job: &'a Job,
    pub amendments: &'a mut Amendments,
    /// Whether to replace a marker that lists objects of the job which the ledger has never had.
    pub overwrites: bool,
}

impl MarkerWriter<'_> {
    /// Writes the marker of a complete period, in the bucket that `version` names.
    pub fn write(
        &mut self,
        version: SpecVersion,
        directory: &str,
        end: Timestamp,
    ) -> Result<(), TaskError> {
        self.try_write(version, directory, end)?.map_or(Ok(()), Err)
    }

    /// As [`Self::write`], but gives a write-once bucket's refusal apart from other failures, since
    /// it concerns this marker alone.
    pub fn try_write(
        &mut self,
        version: SpecVersion,
        directory: &str,
        end: Timestamp,
    ) -> Result<Option<TaskError>, TaskError> {
        let (home, job) = (self.home, self.job);
        let plan = ship_plan(home, job, version)?;
        let (key, inside) = (format!("{directory}/{MARKER_NAME}"), format!("{directory}/"));
        let mut listing =
            home.ledger::<Listing>(&listing_name(job, &plan.bucket.to_string(), directory));
        // This is read first, so that the ledger has all that another process has put in it. A job
        // that may not read it goes without.
        let mut existing = runtime().block_on(plan.bucket.get(&key)).ok().flatten();
        let (mut is_there, mut written) = (existing.is_some(), None);
        // A process that stalls here could replace a newer marker, so each looks again after
        // writing.
        loop {
            listing.refresh()?;
            self.amendments.refresh(home, job)?;
            let positions = Some((listing.next(), self.amendments.changed_to()));
            if std::mem::replace(&mut written, positions) == positions {
                return Ok(None);
            }
            // An object that has been removed has no rows.
            let is_replaced = |key: &str| self.amendments.replaced_at(&plan.url_of(key)).is_some();
            let shipped = listing.state().0.iter().filter(|(key, _)| !is_replaced(key));
            let mut known = BTreeMap::from_iter(shipped.map(|(key, &rows)| (key, Some(rows))));
            let url = plan.url_of(&inside);
            known.extend(self.amendments.under(&url).map(|it| {
                (&it.object.key, (it.action != Action::Remove).then_some(it.object.rows))
            }));
            let old = existing.take();
            let listed = old.iter().filter_map(|it| serde_json::from_slice::<Marker>(it).ok());
            let is_unknown = |it: &MarkedObject| {
                it.key.starts_with(&inside)
                    && (plan.window_of(&it.key).is_some() || attempt_of(job.id, &it.key).is_some())
                    && !known.contains_key(&it.key)
                    && !is_replaced(&it.key)
            };
            if !self.overwrites
                && listed.flat_map(|marker| marker.objects).any(|it| is_unknown(&it))
            {
                return Err(unknown_objects(job, &plan.url_of(&key)));
            }
            let objects = known
                .iter()
                .filter_map(|(&key, &rows)| Some(MarkedObject { key: key.clone(), rows: rows? }));
            let objects = Vec::from_iter(objects);
            if objects.is_empty() && !is_there {
                continue;
            }
            let rows = objects.iter().map(|object| object.rows).sum();
            let marker =
                Marker { job: job.name.to_string(), period_end: end.to_string(), rows, objects };
            let json = serde_json::to_string(&marker).expect("plain data serialises") + "\n";
            fault_point("before-marker");
            // A write-once bucket would refuse even the same bytes.
            if old.as_deref() != Some(json.as_bytes()) {
                match runtime().block_on(plan.bucket.put(&key, "application/json", json.into())) {
                    Err(error) if error.is_immutable() => {
                        return Ok(Some(TaskError::transient(format!(
                            "{key} is out of date and cannot be replaced: {error}. Raise `grace`, \
                             or set markers = false"
                        ))));
                    }
                    other => other?,
                };
            }
            is_there = true;
            fault_point("after-marker");
        }
    }
}

fn unknown_objects(Job { name, .. }: &Job, url: &str) -> TaskError {
    let message = format!(
        "{url} lists objects that this home has no record of, as when a home is restored from a \
         backup; it was left as it is. Run `logferry verify {name} --adopt` to take them in"
    );
    TaskError::new(ErrorKind::Conflict, message)
}
