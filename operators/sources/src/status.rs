//! An ingest job's status, and the note in the home through which a run publishes it. The note
//! spares readers a large journal, and holds what only a run can measure. It may be lost or behind.

use std::time::Duration;

use logferry_home::{Home, HomeError, Job};
use logferry_parse::Counts;
use logferry_record::Timestamp;
use serde::{Deserialize, Serialize};

use crate::journal::{Checkpoint, Journal, sequence_name};
use crate::source::{Position, SourceStatus};

/// A note that is dated further ahead than this was written under a wrong clock.
const CLOCK_SKEW_MAX: Duration = Duration::from_secs(600);

/// How far an ingest job has got. The fields from `caught_up` on are as of `measured_at`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct IngestStatus {
    /// How many files it remembers having read, each once however it was rotated.
    pub files: u64,
    /// What became of all the lines that it has ever stored.
    pub counts: Counts,
    /// The size of all the input that it has stored, before decompression.
    pub bytes_read: u64,
    /// When it last stored a record.
    pub last_stored: Option<Timestamp>,
    /// All input that existed at this time is delivered. Input that cannot be opened or listed
    /// holds it back. It is [`Timestamp::MAX`] from the end of a drain to the start of the next run.
    pub caught_up: Option<Timestamp>,
    /// The size of the input that is not stored yet, before decompression.
    pub unread_bytes: u64,
    /// Since when the oldest of that has been waiting, if there is any.
    pub unread_since: Option<Timestamp>,
    /// A message, if the job's paths match nothing.
    pub no_match: Option<String>,
    /// The input that cannot be read, a line for each cause.
    pub input_error: Option<String>,
    /// When a run last looked at the input.
    pub measured_at: Option<Timestamp>,
}

impl IngestStatus {
    fn with_totals<P: Position>(self, checkpoint: &Checkpoint<P>) -> Self {
        let Checkpoint { counts, last_stored, input_bytes: bytes_read, .. } = *checkpoint;
        Self { files: checkpoint.position.inputs(), counts, bytes_read, last_stored, ..self }
    }
}

#[derive(Serialize, Deserialize)]
struct Note {
    /// The journal's length when the totals were true.
    entries: u64,
    status: IngestStatus,
}

fn note_name(job: &Job) -> String {
    format!("{}/note", job.folder())
}

/// Writes the note.
pub(crate) fn publish<P: Position>(
    home: &Home,
    job: &Job,
    journal: &Journal<P>,
    measured: SourceStatus,
    input_error: Option<String>,
) -> Result<(), HomeError> {
    let checkpoint = journal.checkpoint();
    let status = IngestStatus {
        caught_up: measured.caught_up.filter(|_| checkpoint.undelivered.is_none()),
        unread_bytes: measured.unread_bytes,
        // Old files have not been waiting for longer than the job has existed.
        unread_since: measured.unread_since.map(|since| since.max(job.created)),
        no_match: measured.no_match,
        input_error,
        measured_at: Some(home.now()),
        ..IngestStatus::default()
    };
    let note = Note { entries: journal.entries(), status: status.with_totals(checkpoint) };
    let note = serde_json::to_vec(&note).expect("plain data serialises");
    Ok(home.store().put_note(&note_name(job), note.into())?)
}

/// Reads the note, and the journal too if that has moved on since.
pub(crate) fn read<P: Position>(home: &Home, job: &Job) -> Result<IngestStatus, HomeError> {
    let note = home.store().note(&note_name(job))?;
    let note = note.and_then(|note| serde_json::from_slice::<Note>(&note).ok());
    let last = home.store().sequence(&sequence_name(job)).last()?;
    let mut status = match note {
        Some(note) if note.entries == last.map_or(0, |entry| entry.position + 1) => note.status,
        note => {
            let measured = note.map(|note| note.status).unwrap_or_default();
            measured.with_totals(home.ledger::<Checkpoint<P>>(&sequence_name(job)).refresh()?)
        }
    };
    status.caught_up.take_if(|at| *at < Timestamp::MAX && *at > home.now() + CLOCK_SKEW_MAX);
    Ok(status)
}
