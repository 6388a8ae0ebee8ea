//! Which of a home's jobs a process runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use logferry_dataflow::Replay;
use logferry_home::{Catalog, Home, HomeError, Id, Job};
use logferry_spec::Spec;

/// Which jobs to run.
pub enum Jobs {
    /// These. The process ends when all of them have.
    Listed(Vec<Arc<Job>>),
    /// These, for a supervised process. Unless it drains, it waits for others when they have ended.
    Assigned(Vec<Arc<Job>>),
    /// Every job in the home. Unless the process drains, that includes those that are added later.
    All,
    /// This ETL job's function, over its dead letters.
    Replay(Arc<Job>),
    /// The same, over the dead letters of earlier jobs that had its name.
    ReplayEarlier(Arc<Job>),
}

/// [`Jobs`] that have been checked against the home.
pub struct Selection {
    /// Absent for all jobs.
    listed: Option<Mutex<JobList>>,
    /// Whether the process goes on when it has no job.
    pub(crate) waits_for_jobs: bool,
    pub(crate) replay: Option<Arc<Replay>>,
}

/// A list of jobs, which a reload can replace. The first process's is in force for a cluster.
struct JobList {
    /// How often it has been replaced.
    version: u64,
    jobs: Vec<Arc<Job>>,
}

impl Selection {
    /// Fails if one of the jobs cannot be understood, or has nothing to replay.
    pub fn new(home: &Home, jobs: Jobs) -> Result<Arc<Self>, HomeError> {
        let waits_for_jobs = matches!(jobs, Jobs::All | Jobs::Assigned(_));
        let (listed, replay) = match jobs {
            Jobs::Listed(jobs) | Jobs::Assigned(jobs) => (Some(jobs), None),
            Jobs::All => (None, None),
            Jobs::Replay(job) => {
                (Some(vec![job.clone()]), Some(replay_of(home, &job, false)?.into()))
            }
            Jobs::ReplayEarlier(job) => {
                (Some(vec![job.clone()]), Some(replay_of(home, &job, true)?.into()))
            }
        };
        let listed = listed.map(|jobs| JobList { version: 0, jobs }.into());
        let selection = Self { listed, waits_for_jobs, replay };
        selection.jobs(&home.catalog()).iter().try_for_each(|job| Spec::of(job).map(drop))?;
        Ok(selection.into())
    }

    /// The jobs, in the order given. Listed ones are included even if they have been deleted.
    pub(crate) fn jobs(&self, catalog: &Catalog) -> Vec<Arc<Job>> {
        self.list().map_or_else(|| catalog.jobs.values().cloned().collect(), |it| it.jobs.clone())
    }

    pub(crate) fn contains(&self, id: Id) -> bool {
        self.list().is_none_or(|list| list.jobs.iter().any(|job| job.id == id))
    }

    pub(crate) fn version(&self) -> u64 {
        self.list().map_or(0, |list| list.version)
    }

    /// Replaces the list, if there is one. Only the first process may.
    pub(crate) fn replace(&self, jobs: Vec<Arc<Job>>) {
        if let Some(mut list) = self.list() {
            *list = JobList { version: list.version + 1, jobs };
        }
    }

    /// Takes over the first process's list, unless another worker has taken over a later one.
    pub(crate) fn adopt(&self, version: u64, ids: &BTreeSet<Id>, catalog: &Catalog) {
        if let Some(mut list) = self.list().filter(|list| list.version <= version) {
            let jobs = catalog.jobs.values().filter(|job| ids.contains(&job.id));
            *list = JobList { version, jobs: jobs.cloned().collect() };
        }
    }

    fn list(&self) -> Option<MutexGuard<'_, JobList>> {
        Some(self.listed.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

fn replay_of(home: &Home, job: &Job, is_earlier: bool) -> Result<Replay, HomeError> {
    let spec = Spec::of(job)?;
    let dead_letter = spec.dead_letter();
    let Some(name) = dead_letter else {
        let reason = "only an ETL job with on_failure = \"dead_letter\" has dead letters";
        return Err(HomeError::Refused(format!("job {} cannot be replayed: {reason}", job.name)));
    };
    let (catalog, mut ranges) = (home.catalog(), BTreeMap::new());
    let logstore = catalog.logstore(name)?;
    for shard in &logstore.shards {
        let own_start = home.output_start(job, logstore, shard.id)?;
        let end = home.shard(logstore, shard.id)?.tail()?.end;
        ranges.insert(shard.id, if is_earlier { shard.floor..own_start } else { own_start..end });
    }
    Ok(Replay { logstore: logstore.id, ranges, is_earlier })
}
