//! Copying a running home.
//!
//! A round takes a consistent [`Snapshot`], and copies the entries up to it that the copy lacks. If
//! expiry or a delete removes one of them first, another round follows, which is shorter because
//! most is there already. The format file is written last, and until then no process opens the copy.

mod copy;
mod parallel;
mod pause;
mod snapshot;

use std::path::Path;

use logferry_sequence::{Store, Version};
use serde::Serialize;

use self::copy::Destination;
use self::snapshot::Snapshot;
use crate::fault::fault_point;
use crate::{Home, HomeError};

const ROUNDS_MAX: usize = 20;

/// What a backup holds.
#[derive(Debug, Serialize)]
pub struct Backup {
    /// Where it is.
    pub place: String,
    /// Its format version, which is that of the home.
    pub format_version: u32,
    /// Its logstores.
    pub logstores: u64,
    /// Its jobs.
    pub jobs: u64,
    /// The unexpired records in its logstores.
    pub records: u64,
    /// The bytes that were copied.
    pub bytes: u64,
}

impl Home {
    /// Copies the home to the empty directory or `s3://` prefix `place`. The copy is a state that a
    /// crash could have left, and has every record that was acknowledged before the call.
    pub fn backup(&self, place: &str) -> Result<Backup, HomeError> {
        if self.refresh()?.revision == 0 && self.maintenance()?.format()?.is_none() {
            return Err(HomeError::Refused(format!("there is no home at {self} to copy")));
        }
        let is_url = place.contains("://");
        let absolute = std::path::absolute(place).ok().filter(|_| !is_url);
        if absolute.as_deref().unwrap_or(Path::new(place)).starts_with(self.to_string()) {
            return Err(HomeError::Refused(format!(
                "{place} is inside the home; choose another place"
            )));
        }
        let store = match is_url {
            true => logferry_sequence::create_backup_objects(place),
            false => logferry_sequence::create_backup_directory(Path::new(place)),
        };
        let store = store.map_err(|error| HomeError::Refused(error.to_string()))?;
        let unfinished = format_args!("the backup in {place} is unfinished, and has to be removed");
        self.copy_to(&*store).map_err(|error| error.at(unfinished))
    }

    fn copy_to(&self, store: &dyn Store) -> Result<Backup, HomeError> {
        let destination = Destination::new(self, store);
        for _ in 0..ROUNDS_MAX {
            let snapshot = Snapshot::take(self, |blob| destination.copy_blob(blob))?;
            fault_point("after-backup-snapshot");
            // Nothing of version 2 is written before the format file says so.
            let version = self.maintenance()?.format()?.map_or(Version::CURRENT, |it| it.version);
            if !destination.copy_sequences(&snapshot, version)? {
                continue;
            }
            fault_point("before-backup-finish");
            let bytes = destination.finish(&snapshot, version)?;
            return Ok(Backup {
                place: store.to_string(),
                format_version: version as u32,
                logstores: snapshot.catalog.logstores.len() as u64,
                jobs: snapshot.catalog.jobs.len() as u64,
                records: snapshot.records,
                bytes,
            });
        }
        Err(HomeError::Unavailable(
            "records keep being removed before they are copied; raise the shortest ttl, or stop \
             the jobs for the backup"
                .into(),
        ))
    }
}
