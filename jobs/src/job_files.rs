//! Storing the jobs of job files in the home, for `run`, `cluster` and `serve`: at the start, and
//! again after each SIGHUP. The files are stored whole or not at all.

use std::path::PathBuf;
use std::sync::Arc;

use logferry_home::{Home, Job};
use logferry_spec::{Definitions, load};

use crate::error::CommandError;
use crate::output::counted;

/// What a drain says on SIGHUP.
pub const NO_RELOAD_IN_A_DRAIN: &str = "a drain does not reload its job files, and goes on";

/// Job files, and what they defined when they were last stored.
pub struct JobFiles {
    home: Home,
    paths: Vec<PathBuf>,
    pub definitions: Definitions,
    pub jobs: Vec<Arc<Job>>,
}

impl JobFiles {
    /// Stores `definitions`, which were read from `paths`. Only the reporting process shows warnings.
    pub fn store(
        home: &Home,
        paths: Vec<PathBuf>,
        definitions: Definitions,
        is_reporter: bool,
    ) -> Result<Self, CommandError> {
        let applied = logferry_spec::apply(home, &definitions)?;
        let mut warnings = Vec::from_iter(
            definitions.warnings.iter().chain(&applied.warnings).filter(|_| is_reporter),
        );
        warnings.sort();
        warnings.dedup();
        warnings.into_iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(Self { home: home.clone(), paths, definitions, jobs: applied.jobs })
    }

    /// Makes the jobs from the API follow the files' named buckets and functions.
    pub fn update_api_jobs(&self) -> Result<(), CommandError> {
        let notices = logferry_spec::follow_named(&self.home, &self.definitions.named)?;
        notices.into_iter().for_each(|notice| tracing::warn!("{notice}"));
        Ok(())
    }

    /// Reads and stores the files again, hands the result to `apply`, and logs how that went.
    /// `runs_all_jobs` if this process runs a job whether or not it is in the files.
    pub fn reload(
        &mut self,
        runs_all_jobs: bool,
        apply: impl FnOnce(&Self) -> Result<(), CommandError>,
    ) {
        let stored = self.read_again(runs_all_jobs).and_then(|new| apply(&new).map(|()| new));
        let old = match stored {
            Ok(new) => std::mem::replace(self, new),
            Err(error) => {
                return tracing::error!(
                    "the job files were not reloaded, and the old jobs go on: {error}"
                );
            }
        };
        let catalog = self.home.catalog();
        let removed =
            old.jobs.iter().filter(|old| self.jobs.iter().all(|new| new.name != old.name));
        for name in removed.map(|job| &job.name).filter(|name| catalog.jobs.contains_key(name)) {
            let state = if runs_all_jobs {
                "but is still in the home, so it goes on"
            } else {
                "so it no longer runs here, but it still holds back expiry"
            };
            tracing::warn!(job = %name, "it has left the job files, {state}; `logferry job delete {name}` removes it");
        }
        tracing::info!(
            "reloaded the job files, which have {}",
            counted(self.jobs.len() as u64, "job")
        );
    }

    fn read_again(&self, runs_all_jobs: bool) -> Result<Self, CommandError> {
        let definitions = load(&self.paths)?;
        // An editor or a full disk can leave a file empty.
        if definitions.jobs.is_empty() && !runs_all_jobs {
            return Err(CommandError::usage("they have no job"));
        }
        Self::store(&self.home, self.paths.clone(), definitions, true)
    }
}

/// For a process that is about to run all of the home's jobs: warns if another runs some of them.
pub fn warn_of_other_runners(home: &Home) {
    // An unreadable home is reported by whatever needs it.
    let others = home.running().unwrap_or_default().into_iter().filter(|it| !it.jobs.is_empty());
    let others = Vec::from_iter(others.map(|it| format!("{}:{}", it.host, it.pid)));
    if !others.is_empty() {
        tracing::warn!(
            "jobs of this home are already run by {}; nothing is delivered twice, but work is \
             repeated, so beside a cluster give `serve` the flag --no-jobs",
            others.join(", ")
        );
    }
}
