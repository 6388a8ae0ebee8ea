//! An ingest job's status, and the note in the home through which a run publishes it. The note
//! spares readers a large journal, and holds what only a run can measure. It may be lost or behind.
//! Where processes share the input, each has a note, and the first one's says how many there are.

use std::time::Duration;

use logferry_home::{Home, HomeError, Job};
use logferry_parse::Counts;
use logferry_record::Timestamp;
use serde::{Deserialize, Serialize};

use crate::events::summarise;
use crate::journal::{Checkpoint, Journal, sequence_name};
use crate::source::{Position, Share, SourceStatus};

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
    /// How many records it has skipped on request.
    pub skipped: u64,
    /// The input that is gone and holds the job, with the command that goes on without it.
    pub gaps: Option<String>,
    /// When it last stored a record.
    pub last_stored: Option<Timestamp>,
    /// All input that existed at this time is delivered. Input that cannot be opened or listed
    /// holds it back. It is [`Timestamp::MAX`] from the end of a drain to the start of the next run.
    pub caught_up: Option<Timestamp>,
    /// The size of the input that is not stored yet, before decompression.
    pub unread_bytes: u64,
    /// The same in records, for a source that can count them.
    pub unread_records: u64,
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
    fn with_totals<P: Position>(self, job: &Job, checkpoint: &Checkpoint<P>) -> Self {
        let Checkpoint { counts, last_stored, input_bytes: bytes_read, .. } = *checkpoint;
        let position = &checkpoint.position;
        let (files, skipped, gaps) =
            (position.inputs(), position.skipped(), describe_gaps(job, position));
        Self { files, counts, bytes_read, skipped, gaps, last_stored, ..self }
    }

    /// Adds what another process has measured of its share.
    fn add_share(&mut self, other: Self) {
        // If only one is at the end of a drain, one of the two is from an earlier run.
        let is_drained = |status: &Self| status.caught_up == Some(Timestamp::MAX);
        let is_same_run = is_drained(self) == is_drained(&other);
        self.caught_up = self.caught_up.min(other.caught_up).filter(|_| is_same_run);
        self.unread_bytes += other.unread_bytes;
        self.unread_records += other.unread_records;
        self.unread_since = self.unread_since.into_iter().chain(other.unread_since).min();
        self.input_error = merge_errors(self.input_error.iter().chain(&other.input_error));
    }
}

/// The distinct lines of `errors`, in their order.
pub fn merge_errors<'a>(errors: impl IntoIterator<Item = &'a String>) -> Option<String> {
    let mut lines = Vec::new();
    for line in errors.into_iter().flat_map(|error| error.lines()) {
        lines.extend((!lines.contains(&line)).then_some(line));
    }
    (!lines.is_empty()).then(|| lines.join("\n"))
}

pub(crate) fn describe_gaps(job: &Job, position: &impl Position) -> Option<String> {
    let gaps = summarise(&position.gaps())?.replace('\n', "; ");
    Some(format!(
        "it cannot read {gaps}; to go on without that, run `logferry job skip {}`",
        job.name
    ))
}

#[derive(Serialize, Deserialize)]
struct Note {
    /// The journal's length when the totals were true.
    entries: u64,
    #[serde(default)]
    share: Share,
    status: IngestStatus,
}

fn note_name(job: &Job, share_index: usize) -> String {
    match share_index {
        0 => format!("{}/note", job.folder()),
        index => format!("{}/note-{index}", job.folder()),
    }
}

fn read_note(home: &Home, job: &Job, share_index: usize) -> Result<Option<Note>, HomeError> {
    let note = home.store().note(&note_name(job, share_index))?;
    Ok(note.and_then(|note| serde_json::from_slice(&note).ok()))
}

/// Writes the note.
pub(crate) fn publish<P: Position>(
    home: &Home,
    job: &Job,
    journal: &Journal<P>,
    share: Share,
    measured: SourceStatus,
    input_error: Option<String>,
) -> Result<(), HomeError> {
    let checkpoint = journal.checkpoint();
    let status = IngestStatus {
        caught_up: measured.caught_up.filter(|_| checkpoint.undelivered.is_none()),
        unread_bytes: measured.unread_bytes,
        unread_records: measured.unread_records,
        // Old files have not been waiting for longer than the job has existed.
        unread_since: measured.unread_since.map(|since| since.max(job.created)),
        no_match: measured.no_match,
        input_error,
        measured_at: Some(home.now()),
        ..IngestStatus::default()
    };
    let note =
        Note { entries: journal.entries(), share, status: status.with_totals(job, checkpoint) };
    let note = serde_json::to_vec(&note).expect("plain data serialises");
    Ok(home.store().put_note(&note_name(job, share.index), note.into())?)
}

/// Reads the note, and the journal too if that has moved on since.
pub(crate) fn read<P: Position>(home: &Home, job: &Job) -> Result<IngestStatus, HomeError> {
    let note = read_note(home, job, 0)?;
    let count = note.as_ref().map_or(1, |note| note.share.count);
    let last = home.store().sequence(&sequence_name(job)).last()?;
    let mut status = match note {
        Some(note) if note.entries == last.map_or(0, |entry| entry.position + 1) => note.status,
        note => {
            let measured = note.map(|note| note.status).unwrap_or_default();
            measured.with_totals(job, home.ledger::<Checkpoint<P>>(&sequence_name(job)).refresh()?)
        }
    };
    for index in 1..count {
        let note = read_note(home, job, index)?.filter(|note| note.share.count == count);
        status.add_share(note.map(|note| note.status).unwrap_or_default());
    }
    status.caught_up.take_if(|at| *at < Timestamp::MAX && *at > home.now() + CLOCK_SKEW_MAX);
    Ok(status)
}
