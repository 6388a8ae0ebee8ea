//! Stores definitions in a home, all or none.
//!
//! The changes are decided within one update of the catalog, so processes that apply the same
//! files at once make each job once, and the later ones find nothing to do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use logferry_home::{Catalog, Change, Home, HomeError, Job, Logstore, Name, SpecVersion, StartAt};
use logferry_record::SettingError;

use crate::definitions::{Definition, Definitions};
use crate::filters::boundary::{self, JointEdits};
use crate::location::FileError;
use crate::logstore::LogstoreDefinition;
use crate::other_jobs::OtherJobs;
use crate::quantities::duration_text;
use crate::spec::Spec;
use crate::{edit, warnings};

/// Definitions as a home holds them, or would.
#[derive(Clone, Debug, Default)]
pub struct Applied {
    /// The jobs, in the order written.
    pub jobs: Vec<Arc<Job>>,
    /// What is allowed but may not be meant. [`Definitions::warnings`] are not repeated here.
    pub warnings: Vec<String>,
}

/// Why definitions were not stored.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ApplyError {
    /// A definition must be changed.
    #[error(transparent)]
    Refused(#[from] FileError),
    /// The home failed.
    #[error(transparent)]
    Home(#[from] HomeError),
}

impl ApplyError {
    /// Whether the definitions are wrong, and not the home.
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::Refused(_) | Self::Home(HomeError::Refused(_)))
    }

    /// The wrong key and its message, for a form.
    pub fn setting(&self) -> Option<SettingError> {
        match self {
            Self::Refused(error) => Some(error.clone().into()),
            Self::Home(_) => None,
        }
    }
}

/// Creates what is missing and stores what has changed.
pub fn apply(home: &Home, definitions: &Definitions) -> Result<Applied, ApplyError> {
    let mut applied = Applied::default();
    home.update(|catalog| {
        let changes;
        (changes, applied) = plan(home, catalog, definitions)?;
        Ok::<_, ApplyError>(changes)
    })?;
    Ok(applied)
}

/// What [`apply`] would change in `catalog`, for a caller with conditions of its own to check
/// within the same update.
pub fn plan(
    home: &Home,
    catalog: &Catalog,
    definitions: &Definitions,
) -> Result<(Vec<Change>, Applied), ApplyError> {
    Plan::new(home, catalog, definitions).map(|plan| (plan.changes, plan.applied))
}

/// Makes the checks of [`apply`], and stores nothing.
pub fn dry_run(home: &Home, definitions: &Definitions) -> Result<Applied, ApplyError> {
    Ok(Plan::new(home, &*home.refresh()?, definitions)?.applied)
}

/// The changes decided so far, and the catalog before and after them.
struct Plan<'a> {
    home: &'a Home,
    before: &'a Catalog,
    after: Catalog,
    changes: Vec<Change>,
    applied: Applied,
}

impl<'a> Plan<'a> {
    fn new(home: &'a Home, before: &'a Catalog, all: &Definitions) -> Result<Self, ApplyError> {
        let (after, changes, applied) = (before.clone(), Vec::new(), Applied::default());
        let mut plan = Self { home, before, after, changes, applied };
        all.logstores.iter().try_for_each(|logstore| plan.declare(logstore))?;
        let (mut names, joint_edits) = (BTreeSet::new(), JointEdits::of(before, &all.jobs));
        for definition in &all.jobs {
            if !names.insert(&definition.name) {
                let message = format!("two jobs are called {}; rename one", definition.name);
                return Err(definition.locate(SettingError::new("name", message)).into());
            }
            plan.define(definition, &joint_edits)?;
            plan.warn(definition, boundary::edited_alone(before, definition));
            plan.warn(
                definition,
                warnings::dead_letters_never_expire(&plan.after, &definition.spec),
            );
            plan.warn(definition, warnings::logstores_named_alike(&plan.after, &definition.spec));
            plan.warn(definition, warnings::ends_before_its_data(home, before, definition));
        }
        plan.compare_with_other_jobs(&all.jobs)?;
        Ok(plan)
    }

    fn change(&mut self, change: Change) {
        self.after.change(change.clone());
        self.changes.push(change);
    }

    fn warn(&mut self, job: &Definition, warnings: impl IntoIterator<Item = String>) {
        let named = warnings.into_iter().map(|warning| format!("job {}: {warning}", job.name));
        self.applied.warnings.extend(named);
    }

    /// Creates the logstore, or updates the settings that can change.
    fn declare(&mut self, wanted: &LogstoreDefinition) -> Result<(), HomeError> {
        let LogstoreDefinition { name, shards, ttl, max_size } = wanted;
        let Some(old) = self.after.logstores.get(name).cloned() else {
            self.change(Change::PutLogstore(wanted.create(self.home.now())?.into()));
            return Ok(());
        };
        let count = old.writable().count();
        let is_resharded = count != old.shards.len();
        if let Some(shards) = shards.filter(|&shards| shards as usize != count && !is_resharded) {
            self.applied.warnings.push(format!(
                "logstore {name} has {count} shards, and shards = {shards} applies only to a new \
                 one; change it with `logferry logstore split` or `logferry logstore merge`"
            ));
        }
        if let Some(was) = old.ttl.filter(|_| ttl.is_none()).map(duration_text) {
            self.applied.warnings.push(format!(
                "logstore {name} had a ttl of {was} and its table has none, so nothing expires now"
            ));
        }
        if (old.ttl, old.max_size) != (*ttl, *max_size) {
            self.change(Change::PutLogstore(
                Logstore { ttl: *ttl, max_size: *max_size, ..Logstore::clone(&old) }.into(),
            ));
        }
        Ok(())
    }

    /// The logstore called `name`, which is created if it is missing.
    fn logstore(&mut self, name: &Name) -> Result<Arc<Logstore>, HomeError> {
        if !self.after.logstores.contains_key(name) {
            self.declare(&LogstoreDefinition { name: name.clone(), ..Default::default() })?;
        }
        self.after.logstore(name).cloned()
    }

    /// Creates the job, or adds a version if its definition has changed.
    fn define(
        &mut self,
        definition: &Definition,
        joint_edits: &JointEdits,
    ) -> Result<(), ApplyError> {
        self.warn(definition, definition.spec.warnings());
        let (mut job, mut spec) = match self.before.jobs.get(&definition.name) {
            None => (self.create(definition)?, definition.spec.clone()),
            Some(old) => {
                let old = &self.follow_move(old, definition)?;
                let versions = (0..=old.version().0).rev().map(|it| Spec::at(old, SpecVersion(it)));
                let versions = versions.collect::<Result<Vec<_>, _>>()?;
                let next = edit::next_version(old, &versions, definition);
                let Some((spec, warnings)) = next.map_err(|error| definition.locate(error))? else {
                    self.applied.jobs.push(old.clone());
                    return Ok(());
                };
                self.warn(definition, warnings);
                (Job { edited: self.home.now(), ..Job::clone(old) }, spec)
            }
        };
        joint_edits.keep_old_query(&definition.name, &mut spec);
        for name in spec.outputs() {
            let logstore = self.logstore(name)?;
            self.home.add_output(&mut job, &logstore)?;
        }
        job.edited_through_api = job.file.is_some() && definition.file().is_none();
        job.file = definition.file().or(job.file);
        self.home.set_end_time(&self.after, &mut job, spec.time_range().1)?;
        job.specs.push(Arc::new(spec.stored()?));
        let job = Arc::new(job);
        self.applied.jobs.push(job.clone());
        self.change(Change::PutJob(job));
        Ok(())
    }

    /// `job`, after any move of its bucket that `definition` shows.
    fn follow_move(
        &mut self,
        job: &Arc<Job>,
        definition: &Definition,
    ) -> Result<Arc<Job>, HomeError> {
        let Some((moved, notice)) = crate::relocation::follow_move(job, definition)? else {
            return Ok(job.clone());
        };
        let moved = Arc::new(moved);
        self.warn(definition, [notice]);
        self.change(Change::PutJob(moved.clone()));
        Ok(moved)
    }

    /// A job with no definition yet.
    fn create(&mut self, definition: &Definition) -> Result<Job, ApplyError> {
        let (now, (start_at, end_at)) = (self.home.now(), definition.spec.time_range());
        if let Some(end) = end_at.filter(|&end| start_at == StartAt::End && end <= now) {
            let message = format!("{end} has passed, and start_at is \"end\"; give a later time");
            return Err(definition.locate(SettingError::new("end_at", message)).into());
        }
        let source = definition.spec.source().map(|name| self.logstore(name)).transpose()?;
        let start = match &source {
            None => BTreeMap::new(),
            Some(old) if self.before.logstores.contains_key(&old.name) => {
                self.home.starts(old, start_at)?
            }
            // A new logstore is empty, and its shards must not be touched before it is stored.
            Some(new) => self.home.starts(new, StartAt::Begin)?,
        };
        Ok(Job {
            source: source.map(|logstore| logstore.id),
            start,
            start_time: if let StartAt::Time(time) = start_at { Some(time) } else { None },
            ..Job::new(definition.name.clone(), now)
        })
    }

    /// Checks each new or changed job against all jobs, as they will be.
    fn compare_with_other_jobs(&mut self, definitions: &[Definition]) -> Result<(), ApplyError> {
        if self.changes.is_empty() {
            return Ok(());
        }
        let others = OtherJobs::of(&self.after);
        let mut earlier: BTreeSet<&Name> = self.before.jobs.keys().collect();
        for definition in definitions {
            let name = &definition.name;
            if self.before.jobs.get(name) != self.after.jobs.get(name) {
                others.check(definition).map_err(|error| definition.locate(error))?;
                let warnings = others.duplicate_warnings(definition, &earlier, self.before);
                self.warn(definition, warnings);
                earlier.insert(name);
            }
        }
        Ok(())
    }
}
