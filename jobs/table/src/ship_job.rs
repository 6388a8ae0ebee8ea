//! What the home knows of a shipping job's past: its definitions, and its journals, which are
//! never trimmed.

use std::collections::BTreeMap;
use std::sync::Arc;

use logferry_home::journal::Event;
use logferry_home::{Home, Job, Logstore, Name, SpecVersion};
use logferry_objects::ShipPlan;
use logferry_record::ShardId;
use logferry_spec::{ShipSpec, Spec, ship_plan};

use crate::error::TableError;

const PAGE_ENTRIES: usize = 32;

/// A shipping job in its home.
pub(crate) struct ShipJob {
    pub home: Home,
    name: Name,
    /// What was found under the name at first, which another job must not take the place of.
    first: Arc<Job>,
    specs: BTreeMap<SpecVersion, Arc<ShipSpec>>,
}

/// The bucket and prefix, without a final slash.
pub(crate) fn destination(spec: &ShipSpec) -> String {
    url_of(spec, &spec.layout.prefix).trim_end_matches('/').to_owned()
}

/// Where `key` is, in one spelling wherever the line between bucket and prefix is drawn.
pub(crate) fn url_of(spec: &ShipSpec, key: &str) -> String {
    format!("{}/{key}", spec.bucket.url.trim_end_matches('/'))
}

impl ShipJob {
    pub fn open(home: &Home, name: &Name) -> Result<Self, TableError> {
        let first = home.catalog().job(name)?.clone();
        let mut it = Self { home: home.clone(), name: name.clone(), first, specs: BTreeMap::new() };
        it.spec(it.first.version())?;
        Ok(it)
    }

    /// The job as last seen.
    pub fn job(&self) -> Arc<Job> {
        let catalog = self.home.catalog();
        let latest = catalog.jobs.get(&self.name).filter(|job| job.id == self.first.id);
        latest.unwrap_or(&self.first).clone()
    }

    /// The job's logstore as it is now.
    pub fn source(&self) -> Result<Arc<Logstore>, TableError> {
        let id = self.first.source.expect("a shipping job has a source");
        Ok(self.home.refresh()?.logstore_by_id(id)?.clone())
    }

    /// The definition at `version`, which may be newer than the catalog as last seen.
    pub fn spec(&mut self, version: SpecVersion) -> Result<Arc<ShipSpec>, TableError> {
        if !self.specs.contains_key(&version) {
            if version > self.job().version() {
                self.home.refresh()?;
            }
            match Spec::at(&self.job(), version)? {
                Spec::Ship(spec) => self.specs.insert(version, spec.into()),
                other => {
                    return Err(TableError::Refused(format!(
                        "{} is an [[{}]] job, and only a [[ship]] job writes to a bucket",
                        self.name,
                        other.kind()
                    )));
                }
            };
        }
        Ok(self.specs[&version].clone())
    }

    /// What it takes to read and write the objects of `version`.
    pub fn plan(&mut self, version: SpecVersion) -> Result<ShipPlan, TableError> {
        self.spec(version)?;
        Ok(ship_plan(&self.home, &self.job(), version)?)
    }

    /// Visits the events in a shard's journal, oldest first, each with its entry's position.
    pub fn replay(
        &mut self,
        shard: ShardId,
        mut visit: impl FnMut(&mut Self, u64, Event) -> Result<(), TableError>,
    ) -> Result<(), TableError> {
        let (journal, mut next) = (self.home.journal(&self.first.shard_folder(shard)), 0);
        loop {
            let page = journal.history(next, PAGE_ENTRIES);
            let page = page.map_err(|e| e.at(format_args!("job {}, shard {shard}", self.name)))?;
            let is_last = page.len() < PAGE_ENTRIES;
            for logged in page {
                next = logged.position + 1;
                logged
                    .event
                    .into_iter()
                    .try_for_each(|event| visit(self, logged.position, event))?;
            }
            if is_last {
                return Ok(());
            }
        }
    }
}
