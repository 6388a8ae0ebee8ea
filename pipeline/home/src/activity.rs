//! Activity notes, which spare readers of a home in a bucket from polling each idle shard.
//!
//! A writer changes its logstore's note, and then the home's, before it appends to a shard, and
//! again every [`RENEWAL`] while it goes on. A reader that sees a note change polls the logstore's
//! shards for [`ACTIVE_FOR`]. Since the notes come first, that also finds the entry of a writer
//! that was killed just after its append.
//!
//! The notes only tell a reader when to look. Nothing is decided by them, and an append does not
//! depend on them, so readers still poll every shard now and then.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use logferry_runtime::Clock;
use logferry_sequence::{Store, StoreError};

use crate::home::lock;
use crate::logstores::folder_of;
use crate::{Home, HomeError, Id};

const RENEWAL: Duration = Duration::from_secs(5);
/// How long after a change of its note a logstore may get entries without another change.
pub const ACTIVE_FOR: Duration = RENEWAL.saturating_mul(2);

fn note_name(logstore: Option<Id>) -> String {
    logstore.map_or("activity".to_owned(), |id| format!("{}/activity", folder_of(id)))
}

/// Writes the notes for one logstore. Its shards in this process share it.
pub(crate) struct ActivityWriter {
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    logstore: Id,
    /// When the latest renewal began, unless it failed.
    renewed: Mutex<Option<Instant>>,
}

impl ActivityWriter {
    pub fn new(home: &Home, logstore: Id) -> Self {
        let (store, clock) = (home.store().clone(), home.clock().clone());
        Self { store, clock, logstore, renewed: Mutex::default() }
    }

    /// Changes the notes, if that is due. After a failure the next call tries again.
    pub fn renew(&self) {
        let mut renewed = lock(&self.renewed);
        if renewed.is_some_and(|at| self.clock.elapsed(at) < RENEWAL) {
            return;
        }
        *renewed = Some(self.clock.instant());
        // Appends to other shards need not wait for the notes.
        drop(renewed);
        if self.write().is_err() {
            *lock(&self.renewed) = None;
        }
    }

    fn write(&self) -> Result<(), StoreError> {
        let content = Bytes::from(Id::random().to_string());
        self.store.put_note(&note_name(Some(self.logstore)), content.clone())?;
        self.store.put_note(&note_name(None), content)
    }
}

impl Home {
    /// Whether each poll is a request, which is when writers keep activity notes.
    pub fn polls_are_requests(&self) -> bool {
        self.store().idle_poll() >= Duration::from_secs(1)
    }

    /// The activity note of `logstore`, or else of the whole home. Only its changes mean anything.
    pub fn activity(&self, logstore: Option<Id>) -> Result<Option<Bytes>, HomeError> {
        Ok(self.store().note(&note_name(logstore))?)
    }
}
