//! Which of a home's jobs a process runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use logferry_dataflow::Replay;
use logferry_home::{Catalog, Home, HomeError, Id, Job};
use logferry_spec::Spec;

/// Which jobs to run.
pub enum Jobs {
    /// These.
    Listed(Vec<Arc<Job>>),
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
    listed: Option<Vec<Arc<Job>>>,
    pub(crate) replay: Option<Arc<Replay>>,
}

impl Selection {
    /// Fails if one of the jobs cannot be understood, or has nothing to replay.
    pub fn new(home: &Home, jobs: Jobs) -> Result<Arc<Self>, HomeError> {
        let (listed, replay) = match jobs {
            Jobs::Listed(jobs) => (Some(jobs), None),
            Jobs::All => (None, None),
            Jobs::Replay(job) => {
                (Some(vec![job.clone()]), Some(replay_of(home, &job, false)?.into()))
            }
            Jobs::ReplayEarlier(job) => {
                (Some(vec![job.clone()]), Some(replay_of(home, &job, true)?.into()))
            }
        };
        let selection = Self { listed, replay };
        selection.jobs(&home.catalog()).iter().try_for_each(|job| Spec::of(job).map(drop))?;
        Ok(selection.into())
    }

    /// The jobs, in the order given. Listed ones are included even if they have been deleted.
    pub(crate) fn jobs(&self, catalog: &Catalog) -> Vec<Arc<Job>> {
        self.listed.clone().unwrap_or_else(|| catalog.jobs.values().cloned().collect())
    }

    pub(crate) fn is_all(&self) -> bool {
        self.listed.is_none()
    }

    pub(crate) fn contains(&self, id: Id) -> bool {
        self.listed.as_ref().is_none_or(|jobs| jobs.iter().any(|job| job.id == id))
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
