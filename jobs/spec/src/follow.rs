//! Keeps jobs from the API in line with the `[[bucket]]` and `[[function]]` tables that they name.
//!
//! Such a job stores each name beside what it stood for, so any process can run the job without
//! the files. When a table changes, the job gets a new version, under the rules of any other edit.

use logferry_home::{Catalog, Change, Home, HomeError, Job};

use crate::apply::{ApplyError, plan};
use crate::load::from_api_uncompiled;
use crate::named::{Named, Reference};
use crate::render::to_table;
use crate::spec::Spec;

/// Gives the jobs from the API what their names stand for in `named`. A job that holds a copy of
/// one of its tables takes that table's name. Returns what the operator should know.
pub fn follow_named(home: &Home, named: &Named) -> Result<Vec<String>, HomeError> {
    let mut notices = Vec::new();
    for name in home.refresh()?.jobs.keys() {
        let mut of_job = Vec::new();
        home.update(|catalog| {
            of_job.clear();
            match catalog.jobs.get(name).filter(|job| is_from_api(job)) {
                Some(job) => follow(home, catalog, job, named, &mut of_job),
                None => Ok(Vec::new()),
            }
        })?;
        notices.append(&mut of_job);
    }
    Ok(notices)
}

/// The buckets and functions of `job` that do not follow a table of `named`, if they should.
pub fn unresolved(job: &Job, spec: &Spec, named: &Named) -> Vec<Reference> {
    let mut references = spec.references(named);
    references.retain(|reference| is_from_api(job) && !reference.is_current);
    references
}

fn is_from_api(job: &Job) -> bool {
    job.file.is_none() || job.edited_through_api
}

fn follow(
    home: &Home,
    catalog: &Catalog,
    job: &Job,
    named: &Named,
    notices: &mut Vec<String>,
) -> Result<Vec<Change>, HomeError> {
    // One that a later release defined is reported by whatever runs it.
    let Ok(spec) = Spec::of(job) else { return Ok(Vec::new()) };
    let (name, references) = (&job.name, spec.references(named));
    if references.iter().all(|it| it.is_current && it.name.is_some()) {
        return Ok(Vec::new());
    }
    // Its own programs were compiled when it was saved, and the named ones when they were loaded.
    let read = from_api_uncompiled(spec.kind(), &to_table(name, &spec, named), named);
    let refusal = match read.map(|definitions| plan(home, catalog, &definitions)) {
        Ok(Ok((changes, applied))) => {
            let changed = references.iter().filter(|it| !it.is_current);
            notices.extend(changed.map(|Reference { key, name: table, .. }| {
                let table = table.as_deref().unwrap_or_default();
                format!("job {name}: its [[{key}]] {table} has changed, and the job follows it")
            }));
            notices.extend(applied.warnings);
            return Ok(changes);
        }
        Ok(Err(ApplyError::Home(error))) => return Err(error),
        Ok(Err(ApplyError::Refused(error))) => error.to_string(),
        Err(error) => error.to_string(),
    };
    notices.push(format!(
        "job {name} cannot follow the job files, and goes on with the bucket or function that it \
         had: {refusal}"
    ));
    Ok(Vec::new())
}
