//! The durable steps of a task: stage, journal the result, deliver, journal that, sweep.
//!
//! A result is journaled only on top of the registry that it was planned from, and only when the
//! task before it is done. A second process on the same job therefore wastes work and nothing else.

use logferry_home::{Home, HomeError, Job, Ledger, TargetShard, fault_point};
use logferry_parse::Counts;
use logferry_record::{StoredBatch, Timestamp};
use serde::{Deserialize, Serialize};

use super::registry::{Change, Event, Registry};
use crate::news::Teller;

const TRIM_AFTER_ENTRIES: u64 = 256;

/// Why a round of work ended early. What it has journaled stands.
#[derive(Debug)]
pub(super) enum Halt {
    Stopped,
    /// Another process has changed the registry, so the plan is out of date.
    Overtaken,
    Home(HomeError),
}

impl From<HomeError> for Halt {
    fn from(error: HomeError) -> Self {
        Self::Home(error)
    }
}

/// How far an ingest job has got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IngestStatus {
    /// How many files it remembers having read, each once however it was rotated.
    pub files: u64,
    /// What became of all the lines that it has ever stored.
    pub counts: Counts,
    /// When it last stored a record.
    pub last_stored: Option<Timestamp>,
    /// Everything that was in the readable files at this time is delivered. It is
    /// [`Timestamp::MAX`] from the end of a run that does not follow to the start of the next.
    pub caught_up: Option<Timestamp>,
}

/// Spares `status` the reading of a large registry. It may be lost or behind.
#[derive(Serialize, Deserialize)]
struct Note {
    /// The journal's length when this was true.
    entries: u64,
    status: IngestStatus,
}

fn ledger_name(folder: &str) -> String {
    format!("{folder}/files")
}

fn note_name(folder: &str) -> String {
    format!("{folder}/note")
}

fn status_of(registry: &Registry, caught_up: Option<Timestamp>) -> IngestStatus {
    let files = registry.files.iter().filter(|(_, known)| !known.is_copy).count() as u64;
    IngestStatus { files, counts: registry.counts, last_stored: registry.last_stored, caught_up }
}

/// How far `job` has got. It need not be running.
pub fn status(home: &Home, job: &Job) -> Result<IngestStatus, HomeError> {
    let folder = job.folder();
    let note = home.store().note(&note_name(&folder))?;
    let note = note.and_then(|note| serde_json::from_slice::<Note>(&note).ok());
    let last = home.store().sequence(&ledger_name(&folder)).last()?;
    match note {
        Some(note) if note.entries == last.map_or(0, |entry| entry.position + 1) => Ok(note.status),
        note => {
            let caught_up = note.and_then(|note| note.status.caught_up);
            Ok(status_of(home.ledger::<Registry>(&ledger_name(&folder)).refresh()?, caught_up))
        }
    }
}

pub(super) struct Journal<'a> {
    home: &'a Home,
    folder: String,
    ledger: Ledger<Registry>,
    /// The journal's length when it was last trimmed.
    trimmed_at: Option<u64>,
    /// The tasks that this run has finished.
    pub tasks_done: u64,
}

impl<'a> Journal<'a> {
    pub fn new(home: &'a Home, job: &Job) -> Self {
        let folder = job.folder();
        let ledger = home.ledger(&ledger_name(&folder));
        Self { home, folder, ledger, trimmed_at: None, tasks_done: 0 }
    }

    pub fn registry(&self) -> &Registry {
        self.ledger.state()
    }

    pub fn is_empty(&self) -> bool {
        self.ledger.next() == 0
    }

    /// Catches up with the stored registry, and finishes the task that it may have open.
    pub fn recover(&mut self, teller: &Teller) -> Result<(), Halt> {
        self.ledger.refresh()?;
        if self.registry().undelivered.is_some() {
            self.deliver(teller)?;
        } else if self.trimmed_at.is_none() {
            self.tidy();
        }
        Ok(())
    }

    /// Makes `changes` and the lines that they account for durable together.
    pub fn commit(
        &mut self,
        changes: Vec<Change>,
        counts: Counts,
        batches: Vec<(TargetShard, StoredBatch)>,
        teller: &Teller,
    ) -> Result<(), Halt> {
        if batches.is_empty() {
            if !changes.is_empty() {
                self.append(Event::Result { at: self.home.now(), changes, counts, staged: None })?;
                teller.stored(counts);
            }
            return Ok(());
        }
        let staged = Some(self.home.stage_batches(&self.folder, self.ledger.next(), &batches)?);
        drop(batches);
        fault_point("ingest-after-stage");
        self.append(Event::Result { at: self.home.now(), changes, counts, staged })?;
        fault_point("ingest-after-result");
        self.deliver(teller)
    }

    fn deliver(&mut self, teller: &Teller) -> Result<(), Halt> {
        let Some(undelivered) = &self.registry().undelivered else { return Ok(()) };
        let counts = undelivered.counts;
        self.home.deliver(&self.folder, undelivered.task, &undelivered.staged)?;
        fault_point("ingest-after-delivery");
        self.append(Event::Done { at: self.home.now() })?;
        fault_point("ingest-after-done");
        self.tasks_done += 1;
        teller.stored(counts);
        self.tidy();
        Ok(())
    }

    fn append(&mut self, event: Event) -> Result<(), Halt> {
        if self.ledger.append(event)? { Ok(()) } else { Err(Halt::Overtaken) }
    }

    /// Only space is at stake here, and the next task tries again. No task may be open.
    fn tidy(&mut self) {
        let next = self.ledger.next();
        self.home.sweep_staged(&self.folder, next).ok();
        if self.trimmed_at.is_none_or(|at| next - at >= TRIM_AFTER_ENTRIES) {
            self.ledger.trim(next).ok();
            self.trimmed_at = Some(next);
        }
    }

    pub fn publish(&self, caught_up: Option<Timestamp>) -> Result<(), HomeError> {
        let status = status_of(self.registry(), caught_up);
        let note = serde_json::to_vec(&Note { entries: self.ledger.next(), status });
        let note = note.expect("plain data serialises");
        Ok(self.home.store().put_note(&note_name(&self.folder), note.into())?)
    }
}
