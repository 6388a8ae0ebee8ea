//! An ingest job's journal: the source's position, and the one batch that may be journaled but not
//! yet delivered. The serde forms here are permanent.
//!
//! A batch is staged, journaled as a `Result`, delivered, and journaled as `Done`. A `Result` is
//! appended only when the one before it is done.

use logferry_home::{
    Home, HomeError, Job, Ledger, OutputJournal, Staged, State, TargetShard, fault_point,
};
use logferry_parse::Counts;
use logferry_record::{StoredBatch, Timestamp};
use serde::{Deserialize, Serialize};

use crate::events::ProgressReporter;
use crate::source::{Position, SourceBatch};

const TRIM_AFTER_ENTRIES: u64 = 256;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Event<Change> {
    /// A batch is committed, and its entry's position is its task number. With nothing staged, it
    /// is also done.
    Result {
        at: Timestamp,
        changes: Vec<Change>,
        counts: Counts,
        staged: Option<Staged>,
        #[serde(default)]
        input_bytes: u64,
    },
    /// The last result is delivered.
    Done { at: Timestamp },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Undelivered {
    task: u64,
    staged: Staged,
    counts: Counts,
}

/// The fold of the journal.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Checkpoint<P> {
    #[serde(rename = "files")]
    pub position: P,
    pub undelivered: Option<Undelivered>,
    /// Of all that is delivered.
    pub counts: Counts,
    pub last_stored: Option<Timestamp>,
    #[serde(default)]
    pub input_bytes: u64,
    #[serde(default)]
    last_result: Option<Timestamp>,
}

impl<P: Position> State for Checkpoint<P> {
    type Event = Event<P::Change>;

    fn apply(&mut self, task: u64, event: Self::Event) {
        match event {
            Event::Result { at, changes, counts, staged, input_bytes } => {
                let previous = self.last_result.replace(at).or(self.last_stored);
                self.position.apply(changes, at, previous);
                self.input_bytes += input_bytes;
                match staged {
                    Some(staged) => self.undelivered = Some(Undelivered { task, staged, counts }),
                    None => self.counts += counts,
                }
            }
            Event::Done { at } => {
                self.counts += self.undelivered.take().map(|it| it.counts).unwrap_or_default();
                self.last_stored = Some(at);
            }
        }
    }
}

impl<P: Position> OutputJournal for Checkpoint<P> {
    const AFTER_DELIVERY: &'static str = "ingest-after-delivery";

    fn deliveries(&self, event: &Self::Event) -> Vec<(u64, &Staged)> {
        let done = self.undelivered.iter().filter(|_| matches!(event, Event::Done { .. }));
        done.map(|it| (it.task, &it.staged)).collect()
    }
}

/// A batch whose records, if it has any, are durably staged.
pub(crate) struct StagedBatch<Change> {
    changes: Vec<Change>,
    counts: Counts,
    input_bytes: u64,
    staged: Option<Staged>,
}

impl<Change> StagedBatch<Change> {
    pub fn has_records(&self) -> bool {
        self.staged.is_some()
    }
}

/// The name of the journal's sequence, for every kind of source.
pub(crate) fn sequence_name(job: &Job) -> String {
    format!("{}/files", job.folder())
}

pub(crate) struct Journal<P> {
    home: Home,
    folder: String,
    ledger: Ledger<Checkpoint<P>>,
    /// The journal's length as far as the source knows. Entries beyond it are another writer's.
    acknowledged: u64,
    /// The journal's length when it was last trimmed.
    trimmed_at: Option<u64>,
}

impl<P: Position> Journal<P> {
    /// A view that is empty until [`Self::refresh`].
    pub fn new(home: &Home, job: &Job) -> Self {
        let (folder, ledger) = (job.folder(), home.ledger(&sequence_name(job)));
        Self { home: home.clone(), folder, ledger, acknowledged: 0, trimmed_at: None }
    }

    pub fn checkpoint(&self) -> &Checkpoint<P> {
        self.ledger.state()
    }

    pub fn position(&self) -> &P {
        &self.checkpoint().position
    }

    pub fn entries(&self) -> u64 {
        self.ledger.next()
    }

    /// Reads to the end. True if there are entries that this run is not known to have written.
    pub fn refresh(&mut self) -> Result<bool, HomeError> {
        self.ledger.refresh()?;
        Ok(std::mem::replace(&mut self.acknowledged, self.ledger.next()) != self.ledger.next())
    }

    /// Stages `routed`, the records of `batch`, as the next task.
    pub fn stage(
        &self,
        batch: &SourceBatch<P::Change>,
        routed: &[(TargetShard, StoredBatch)],
    ) -> Result<StagedBatch<P::Change>, HomeError> {
        let mut staged = None;
        if !routed.is_empty() {
            staged = Some(self.home.stage_batches(&self.folder, self.ledger.next(), routed)?);
            fault_point("ingest-after-stage");
        }
        let SourceBatch { counts, input_bytes, .. } = *batch;
        Ok(StagedBatch { changes: batch.changes.clone(), counts, input_bytes, staged })
    }

    /// Journals the batch's records and its changes together. False if another process came first.
    pub fn append(
        &mut self,
        batch: &StagedBatch<P::Change>,
        reporter: &mut ProgressReporter,
    ) -> Result<bool, HomeError> {
        if batch.changes.is_empty() && !batch.has_records() {
            return Ok(true);
        }
        let StagedBatch { counts, input_bytes, .. } = *batch;
        let (at, changes, staged) = (self.home.now(), batch.changes.clone(), batch.staged.clone());
        if !self.ledger.append(Event::Result { at, changes, counts, staged, input_bytes })? {
            return Ok(false);
        }
        self.acknowledged = self.ledger.next();
        if batch.has_records() {
            fault_point("ingest-after-result");
        } else {
            reporter.stored(counts);
        }
        Ok(true)
    }

    /// Delivers the undelivered batch, if there is one. False if another process came first.
    pub fn deliver(&mut self, reporter: &mut ProgressReporter) -> Result<bool, HomeError> {
        if let Some(Undelivered { counts, .. }) = self.checkpoint().undelivered {
            let done = Event::Done { at: self.home.now() };
            match self.home.commit(&self.folder, &mut self.ledger, done, |_| Ok(())) {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                // Another process that has delivered the batch has also removed its blob.
                Err(_) if self.ledger.refresh().is_ok() && self.entries() > self.acknowledged => {
                    return Ok(false);
                }
                Err(error) => return Err(error),
            }
            fault_point("ingest-after-done");
            self.acknowledged = self.ledger.next();
            reporter.stored(counts);
        }
        self.reclaim_space();
        Ok(true)
    }

    /// A failure only leaves space in use until next time. No batch may be undelivered.
    fn reclaim_space(&mut self) {
        let next = self.ledger.next();
        if self.trimmed_at.is_none_or(|at| next - at >= TRIM_AFTER_ENTRIES) {
            self.home.sweep_staged(&self.folder, next).ok();
            self.ledger.trim(next).ok();
            self.trimmed_at = Some(next);
        }
    }
}
