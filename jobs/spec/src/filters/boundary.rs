//! Changing the filters of several jobs at the same record.
//!
//! Jobs that divide a logstore are at different cursors. If each took up its new filter at its own
//! next cut, a record between those cursors could go to two jobs or to none. So such an edit takes
//! two steps, either of which can be repeated by any process:
//!
//! 1. It is stored with each job's old query still in force. Nothing is cut under that version.
//! 2. [`choose_filter_boundary`] fences the jobs' journals, so that a process which has yet to see
//!    the edit cannot cut either. It then stores a version in which the old queries end at the
//!    furthest cut of any of the jobs.

use std::collections::BTreeMap;
use std::sync::Arc;

use logferry_home::journal::{Event, Progress};
use logferry_home::{Catalog, Change, Home, HomeError, Job, Name, SpecVersion, StartAt};
use logferry_home::{Logstore, fault_point};
use logferry_query::{Boundary, EarlierQuery, Query};
use logferry_record::ShardId;

use crate::definitions::Definition;
use crate::spec::Spec;

/// For each job that changes its filter together with another, the query that it had.
pub(crate) struct JointEdits(BTreeMap<Name, Option<Query>>);

impl JointEdits {
    pub fn of(catalog: &Catalog, definitions: &[Definition]) -> Self {
        // Each job, whether it exists, and what it has taken so far.
        let mut by_source = BTreeMap::<&Name, Vec<(&Name, bool, Option<Query>)>>::new();
        for Definition { name, spec, .. } in definitions {
            let Some((source, filter)) = spec.source().zip(spec.filter()) else { continue };
            let change = match catalog.jobs.get(name).map(|job| Spec::of(job)) {
                Some(old) => (old.ok().and_then(|old| Some(old.filter()?.query.clone())))
                    .filter(|old| *old != filter.query)
                    .map(|old| (name, true, old)),
                // A job that starts at the end can take over records from the others.
                None if spec.time_range().0 == StartAt::End && filter.query.is_some() => {
                    Some((name, false, Some(Query::parse("not *").expect("it is a query"))))
                }
                None => None,
            };
            by_source.entry(source).or_default().extend(change);
        }
        let is_joint = |jobs: &Vec<(_, bool, _)>| jobs.len() > 1 && jobs.iter().any(|job| job.1);
        let jobs = by_source.into_values().filter(is_joint).flatten();
        Self(jobs.map(|(name, _, old)| (name.clone(), old)).collect())
    }

    /// Keeps the old query of the job `name` in force in `spec`, if it is one of these.
    pub fn keep_old_query(&self, name: &Name, spec: &mut Spec) {
        // A query whose boundary was never chosen has not applied to any record.
        let filter = spec.filter_mut().filter(|filter| !filter.awaits_boundary());
        if let Some((filter, old)) = filter.zip(self.0.get(name)) {
            filter.earlier.push(EarlierQuery { query: old.clone(), until: None });
        }
    }
}

/// Gives an edited definition the earlier queries of the one that it replaces.
pub(crate) fn inherit(new: &mut Spec, old: &Spec) {
    if let Some((new, old)) = new.filter_mut().zip(old.filter()) {
        new.earlier.clone_from(&old.earlier);
    }
}

/// A warning for an edit through the API, which can change only one job at a time.
pub(crate) fn edited_alone(catalog: &Catalog, edit: &Definition) -> Option<String> {
    let job = catalog.jobs.get(&edit.name).filter(|_| edit.file().is_none())?;
    let query_of = |job: &Job| Spec::of(job).ok()?.filter()?.query.clone();
    if query_of(job)? == *edit.spec.filter()?.query.as_ref()? {
        return None;
    }
    let mut others = catalog.jobs.values().filter(|it| it.id != job.id && it.source == job.source);
    let other = &others.find(|other| query_of(other).is_some())?.name;
    Some(format!(
        "its new `where` applies from its own next window. If it divides the logstore with job \
         {other}, records can go to both or to neither; edits in one job file change at the same record"
    ))
}

/// The jobs that read `source` and whose boundary has yet to be chosen.
fn waiting_jobs(catalog: &Catalog, source: &Logstore) -> Vec<Arc<Job>> {
    let waits = |job: &&Arc<Job>| {
        job.source == Some(source.id)
            && Spec::of(job).is_ok_and(|spec| spec.filter().is_some_and(|it| it.awaits_boundary()))
    };
    catalog.jobs.values().filter(waits).cloned().collect()
}

/// Stops all cuts under the versions that `job` has now, and returns where it then stands.
fn fence(home: &Home, job: &Job, shard: ShardId) -> Result<Progress, HomeError> {
    let (mut journal, next) = (home.journal(&job.shard_folder(shard)), job.version().0 + 1);
    let fence = |progress: &Progress| {
        let is_needed = progress.cuts_from < SpecVersion(next);
        Ok::<_, HomeError>(is_needed.then(|| vec![Event::Fence(SpecVersion(next))]))
    };
    journal.update(fence).map_err(|e| e.at(format_args!("job {}, shard {shard}", job.name)))?;
    Ok(journal.state().clone())
}

/// Chooses where the filters that were edited together with that of the job `name` take over.
/// Returns what to tell the user if it did. It does nothing if those jobs change meanwhile.
pub fn choose_filter_boundary(home: &Home, name: &Name) -> Result<Option<String>, HomeError> {
    let catalog = home.refresh()?;
    let Some(source) = catalog.job(name)?.source else { return Ok(None) };
    let source = catalog.logstore_by_id(source)?;
    let jobs = waiting_jobs(&catalog, source);
    if jobs.iter().all(|job| job.name != *name) {
        return Ok(None);
    }
    // A later shard is known only to processes that know of the edit too, so it needs no fence.
    let (mut boundary, mut finished) = (Boundary::new(), vec![Boundary::new(); jobs.len()]);
    for (job, finished) in jobs.iter().zip(&mut finished) {
        for shard in source.shards.iter().map(|info| info.id) {
            let (progress, start) = (fence(home, job, shard)?, job.start_in(shard));
            let furthest = boundary.entry(shard).or_default();
            *furthest = progress.cut_to.unwrap_or(start).cursor.max(*furthest);
            finished.insert(shard, progress.done_to().unwrap_or(start).cursor);
        }
    }
    fault_point("after-fence");
    let mut is_stored = false;
    home.update(|latest| {
        let latest = waiting_jobs(latest, source);
        let identity = |job: &Arc<Job>| (job.id, job.version());
        is_stored = latest.iter().map(identity).eq(jobs.iter().map(identity));
        let jobs = latest.iter().zip(&finished).filter(|_| is_stored);
        jobs.map(|(job, finished)| end_old_query(job, &boundary, finished)).collect()
    })?;
    Ok(is_stored.then(|| notice(&jobs, &boundary)))
}

fn end_old_query(job: &Job, boundary: &Boundary, finished: &Boundary) -> Result<Change, HomeError> {
    let (mut job, mut spec) = (job.clone(), Spec::of(job)?);
    let filter = spec.filter_mut().expect("it awaits a boundary");
    filter.earlier.retain_mut(|earlier| {
        let until = earlier.until.get_or_insert_with(|| boundary.clone());
        until.iter().any(|(shard, end)| finished.get(shard).is_none_or(|done| done < end))
    });
    job.specs.push(Arc::new(spec.stored()?));
    Ok(Change::PutJob(job.into()))
}

fn notice(jobs: &[Arc<Job>], boundary: &Boundary) -> String {
    const SHARDS_NAMED_MAX: usize = 8;
    let names = Vec::from_iter(jobs.iter().map(|job| job.name.to_string())).join(", ");
    let places = boundary.iter().rev().take(SHARDS_NAMED_MAX).rev();
    let places = places.map(|(shard, cursor)| format!("cursor {cursor} of shard {shard}"));
    let others = if boundary.len() > SHARDS_NAMED_MAX { ", and so on" } else { "" };
    format!(
        "the new filters of jobs {names} apply from {}{others}; earlier records go by the old ones",
        Vec::from_iter(places).join(", ")
    )
}
