//! A shipping job's definitions and journals, which are never trimmed.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use logferry_home::journal::Event;
use logferry_home::{Home, Job, Logstore, Name, SpecVersion};
use logferry_objects::ShipPlan;
use logferry_record::ShardId;
use logferry_sequence::Position;
use logferry_spec::{ShipSpec, Spec, ship_plan};

use crate::error::TableError;

const PAGE_ENTRIES: usize = 32;

/// A shipping job in its home.
pub(crate) struct ShipJob {
    pub home: Home,
    /// The job as it was first seen. A later job with the same name is another one.
    first: Arc<Job>,
    specs: RefCell<BTreeMap<SpecVersion, Arc<ShipSpec>>>,
    plans: RefCell<BTreeMap<SpecVersion, Arc<ShipPlan>>>,
}

/// The bucket and prefix, without a final slash.
pub(crate) fn destination(spec: &ShipSpec) -> String {
    url_of(spec, &spec.layout.prefix).trim_end_matches('/').to_owned()
}

/// Where `key` is, spelt the same however the path is divided between `bucket` and `prefix`.
pub(crate) fn url_of(spec: &ShipSpec, key: &str) -> String {
    format!("{}/{key}", spec.bucket.url.trim_end_matches('/'))
}

/// What every key of `plan` starts with: nothing, or its prefix and a slash.
pub(crate) fn root_of(plan: &ShipPlan) -> String {
    match plan.prefix.trim_end_matches('/') {
        "" => String::new(),
        directory => format!("{directory}/"),
    }
}

impl ShipJob {
    pub fn open(home: &Home, name: &Name) -> Result<Self, TableError> {
        let first = home.catalog().job(name)?.clone();
        let spec = Spec::of(&first)?;
        if spec.downcast::<ShipSpec>().is_none() {
            return Err(TableError::Refused(format!(
                "{name} is an [[{}]] job, and only a [[ship]] job writes to a bucket",
                spec.kind()
            )));
        }
        Ok(Self { home: home.clone(), first, specs: RefCell::default(), plans: RefCell::default() })
    }

    /// The job as last seen.
    pub fn job(&self) -> Arc<Job> {
        let catalog = self.home.catalog();
        let latest = catalog.jobs.get(&self.first.name).filter(|job| job.id == self.first.id);
        latest.unwrap_or(&self.first).clone()
    }

    /// Its versions, the latest first.
    pub fn versions(&self) -> impl Iterator<Item = SpecVersion> + use<> {
        (0..=self.job().version().0).rev().map(SpecVersion)
    }

    /// The job's logstore as it is now.
    pub fn source(&self) -> Result<Arc<Logstore>, TableError> {
        let id = self.first.source.expect("a shipping job has a source");
        Ok(self.home.refresh()?.logstore_by_id(id)?.clone())
    }

    /// The definition at `version`, which may be newer than the catalog as last seen.
    pub fn spec(&self, version: SpecVersion) -> Result<Arc<ShipSpec>, TableError> {
        if let Some(spec) = self.specs.borrow().get(&version) {
            return Ok(spec.clone());
        } else if version > self.job().version() {
            self.home.refresh()?;
        }
        let spec = Arc::new(ShipSpec::at(&self.job(), version)?);
        self.specs.borrow_mut().insert(version, spec.clone());
        Ok(spec)
    }

    /// The settings that read and write the objects of `version`.
    pub fn plan(&self, version: SpecVersion) -> Result<Arc<ShipPlan>, TableError> {
        if let Some(plan) = self.plans.borrow().get(&version) {
            return Ok(plan.clone());
        }
        self.spec(version)?;
        let plan = Arc::new(ship_plan(&self.home, &self.job(), version)?);
        self.plans.borrow_mut().insert(version, plan.clone());
        Ok(plan)
    }

    /// Drops what was compiled, since an edit can move a bucket or correct its credentials.
    pub fn forget_versions(&self) {
        self.specs.take();
        self.plans.take();
    }

    /// For each bucket and prefix that it has had, the latest version with them.
    pub fn places(&self) -> Result<Vec<SpecVersion>, TableError> {
        let (mut seen, mut places) = (BTreeSet::new(), Vec::new());
        for version in self.versions() {
            places.extend(seen.insert(destination(&*self.spec(version)?)).then_some(version));
        }
        Ok(places)
    }

    /// The latest version whose keys look like `url`, or failing that, whose suffix does, and the
    /// key that it has there.
    pub fn version_of(&self, url: &str) -> Result<Option<(SpecVersion, String)>, TableError> {
        let mut best: Option<((bool, bool), _)> = None;
        for version in self.versions() {
            let spec = self.spec(version)?;
            if url.starts_with(&format!("{}/", destination(&spec)))
                && let Ok(plan) = self.plan(version)
            {
                let key = &url[url_of(&spec, "").len()..];
                let fit = (plan.layout.matches(key), key.ends_with(plan.layout.suffix()));
                if best.as_ref().is_none_or(|(best, _)| fit > *best) {
                    best = Some((fit, (version, key.to_owned())));
                }
            }
        }
        Ok(best.map(|(_, found)| found))
    }

    /// Visits the events in a shard's journal from the position `next` on, each with its entry's
    /// position. Returns where the journal ends.
    pub fn replay(
        &self,
        shard: ShardId,
        mut next: Position,
        mut visit: impl FnMut(Position, Event) -> Result<(), TableError>,
    ) -> Result<Position, TableError> {
        let journal = self.home.journal(&self.first.shard_folder(shard));
        loop {
            let page = journal.history(next, PAGE_ENTRIES);
            let page =
                page.map_err(|e| e.at(format_args!("job {}, shard {shard}", self.first.name)))?;
            let is_last = page.len() < PAGE_ENTRIES;
            for logged in page {
                next = logged.position + 1;
                logged.event.into_iter().try_for_each(|event| visit(logged.position, event))?;
            }
            if is_last {
                return Ok(next);
            }
        }
    }
}
