//! The file in which `cluster` tells its processes which jobs to run, as a JSON array of ids.
//!
//! Only the supervisor reads the job files. So a file that has been broken since it was last stored
//! cannot keep the processes from starting again after a crash.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, thread};

use logferry_home::{Home, Id, Job};
use tempfile::{NamedTempFile, TempPath};

use crate::error::CommandError;

const POLL: Duration = Duration::from_millis(250);

/// The supervisor's end. The file is removed when this is dropped.
pub struct JobList {
    path: TempPath,
    ids: Vec<Id>,
}

fn to_error(error: io::Error) -> CommandError {
    CommandError::running(format!("cannot pass on the list of jobs in a temporary file: {error}"))
}

fn temporary_file() -> Result<NamedTempFile, CommandError> {
    NamedTempFile::with_prefix("logferry-jobs-").map_err(to_error)
}

impl JobList {
    pub fn new(jobs: &[Arc<Job>]) -> Result<Self, CommandError> {
        let mut list = Self { path: temporary_file()?.into_temp_path(), ids: Vec::new() };
        list.set(jobs).map(|()| list)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn set(&mut self, jobs: &[Arc<Job>]) -> Result<(), CommandError> {
        self.ids = jobs.iter().map(|job| job.id).collect();
        self.write()
    }

    /// Replaces the file in one step, or makes it again if a cleaner of old files has removed it.
    pub fn write(&self) -> Result<(), CommandError> {
        let file = temporary_file()?;
        serde_json::to_writer(&file, &self.ids).map_err(|error| to_error(error.into()))?;
        file.persist(&self.path).map(drop).map_err(|error| to_error(error.error))
    }
}

fn read_ids(path: &Path) -> io::Result<Vec<Id>> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}

/// The listed jobs that have not been deleted.
fn find(home: &Home, ids: &[Id]) -> Result<Vec<Arc<Job>>, CommandError> {
    let catalog = home.refresh()?;
    let find = |id: &Id| catalog.jobs.values().find(|job| job.id == *id).cloned();
    Ok(ids.iter().filter_map(find).collect())
}

/// The jobs that the file at `path` lists now.
pub fn read(home: &Home, path: &Path) -> Result<Vec<Arc<Job>>, CommandError> {
    find(home, &read_ids(path).map_err(to_error)?)
}

/// Calls `replace`, from a thread of its own, whenever the file lists other jobs than `current`.
pub fn follow(
    home: Home,
    path: PathBuf,
    current: &[Arc<Job>],
    replace: impl Fn(Vec<Arc<Job>>) + Send + 'static,
) {
    let mut current = Vec::from_iter(current.iter().map(|job| job.id));
    thread::spawn(move || {
        loop {
            thread::sleep(POLL);
            if let Some(ids) = read_ids(&path).ok().filter(|ids| *ids != current)
                && let Ok(jobs) = find(&home, &ids)
            {
                replace(jobs);
                current = ids;
            }
        }
    });
}
