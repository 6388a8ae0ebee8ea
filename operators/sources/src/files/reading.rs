//! Reads a round's files in the background, each from where it was left. Every chunk comes with
//! the registry entry that its file is to have once the chunk is stored.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use logferry_home::Id;
use logferry_parse::{Chunk, Ending, Input, ReadError, Reader};
use logferry_record::HashRange;

use super::open_lines::{Handover, Predecessor};
use super::plan::{Effects, PlannedRead};
use super::probe::Probe;
use super::registry::{Change, KnownFile};
use super::watched::{FileOutcome, Stability, WatchedFile};
use super::watcher::Watcher;
use crate::events::ProgressReporter;
use crate::listing::file::PATH_TAG;
use crate::read_queue::{Budget, Producer, ReadQueue, chunk_bytes};
use crate::source::{Poll, SourceBatch};

/// How long one poll waits for the readers.
const POLL_WAIT: Duration = Duration::from_millis(200);
/// Chunks that compress better than this count as if they did not, which bounds a batch's input.
const COMPRESSION_RATIO_MAX: usize = 8;
/// How much of a growing file one round reads, if files take turns.
const TURN_BYTES: u64 = 32 << 20;

enum Item {
    /// A chunk, its file's entry, and the entry whose open lines it has taken over.
    Chunk(Box<Chunk>, Box<KnownFile>, Option<Id>),
    /// How the read ended, and the file's entry if that has changed.
    End(FileOutcome, Option<Box<KnownFile>>),
}

/// Why a chunk was not taken.
#[derive(Debug, thiserror::Error)]
enum ChunkError {
    #[error("the file changed, or the read was stopped")]
    Interrupted,
    #[error("the last line looks unfinished")]
    PartialLine,
    #[error("the other files are to have their turn")]
    TurnOver,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The reads of one round. Dropping it stops them.
pub(super) struct ActiveReads {
    shared: Arc<Shared>,
    queue: ReadQueue<Item>,
    /// With one thread and local files, the same input always makes the same batches.
    is_deterministic: bool,
}

/// What the reading threads use.
struct Shared {
    reader: Reader,
    ranges: Vec<HashRange>,
    follows: bool,
    takes_turns: bool,
    reads: Vec<FileRead>,
}

/// A planned read, with its file as it was when the round began.
struct FileRead {
    planned: PlannedRead,
    file: Box<WatchedFile>,
    stability: Stability,
    /// Set when the read ends, if a later one goes on with its log.
    for_successor: Option<Box<OnceLock<Succession>>>,
}

/// What a read means for that of the next file in a container's log.
#[derive(Clone)]
enum Succession {
    /// It starts with these open lines, if there are any.
    Start(Option<Handover>),
    /// The earlier file has more to give, so it is left to a later round.
    Wait,
}

impl ActiveReads {
    pub fn start(
        reader: &Reader,
        watcher: &Watcher,
        reads: Vec<PlannedRead>,
        ranges: &[HashRange],
        budget: Budget,
        takes_turns: bool,
    ) -> Self {
        let snapshot = |planned: PlannedRead| {
            let file = watcher.files[&planned.file_id].clone();
            FileRead { planned, stability: file.stability(), file, for_successor: None }
        };
        let mut reads = Vec::from_iter(reads.into_iter().map(snapshot));
        for index in 0..reads.len() {
            if let Some(Predecessor::Read(earlier)) = reads[index].planned.predecessor {
                reads[earlier].for_successor = Some(Box::default());
            }
        }
        let has_downloads = reads.iter().any(|read| read.file.listed.is_object());
        let (reader, ranges, follows) = (reader.clone(), ranges.to_vec(), watcher.follows);
        let shared = Arc::new(Shared { reader, ranges, follows, takes_turns, reads });
        let for_readers = shared.clone();
        let queue = ReadQueue::start(shared.reads.len(), budget, has_downloads, move |producer| {
            for_readers.read(producer)
        });
        Self { shared, queue, is_deterministic: budget.threads <= 1 && !has_downloads }
    }

    /// Makes one batch of all that the readers have ready. `None` once they have finished.
    pub fn next_batch(
        &self,
        effects: &mut Effects,
        reporter: &mut ProgressReporter,
    ) -> Option<Poll<Change>> {
        let items = if self.is_deterministic {
            self.queue.take_full()
        } else {
            self.queue.take(POLL_WAIT)
        }?;
        if items.is_empty() {
            return Some(Poll::Pending);
        }
        let (mut batch, mut latest) = (SourceBatch::of_changes(Vec::new()), BTreeMap::new());
        let mut closed = Vec::new();
        for (index, item) in items {
            let PlannedRead { file_id, id, .. } = self.shared.reads[index].planned;
            let known = match item {
                Item::Chunk(mut chunk, known, taken_over) => {
                    closed.extend(taken_over.map(Change::LinesClosed));
                    batch.batches.append(&mut chunk.batches);
                    batch.counts += chunk.counts;
                    batch.input_bytes += chunk.input_bytes;
                    chunk.notices.iter().for_each(|notice| reporter.notice(notice));
                    effects.bytes_stored.push((file_id, chunk.input_bytes));
                    if chunk.counts.refused > 0 {
                        effects.refused.push((known.path.clone(), chunk.counts.refused));
                    }
                    Some(known)
                }
                Item::End(outcome, known) => {
                    effects.outcomes.push((file_id, outcome));
                    known
                }
            };
            latest.extend(known.map(|known| (index, Change::Put(id, known))));
        }
        reporter.read(batch.input_bytes);
        let (changes, ranges) =
            (latest.into_values().chain(closed).collect(), self.shared.ranges.clone());
        Some(Poll::Batch(SourceBatch { changes, ranges, ..batch }))
    }
}

impl Shared {
    /// Reads one file, and returns its last item.
    fn read(&self, producer: &Producer<'_, Item>) -> Item {
        let read = &self.reads[producer.input];
        let mut known = read.planned.known.clone();
        let succession = match &read.planned.predecessor {
            None => Succession::Start(None),
            Some(Predecessor::Stored(handover)) => Succession::Start(Some(handover.clone())),
            // Reads start in order, so the earlier one is under way.
            Some(Predecessor::Read(earlier)) => {
                self.reads[*earlier].for_successor.as_ref().expect("it is linked").wait().clone()
            }
        };
        let (outcome, inherited) = match succession {
            Succession::Wait => (FileOutcome::Wait, None),
            Succession::Start(mut inherited) => {
                let outcome = self.read_chunks(producer, read, &mut known, &mut inherited);
                let failure = |error| FileOutcome::of_error(&read.file.listed, &error);
                (outcome.unwrap_or_else(failure), inherited)
            }
        };
        if let Some(for_successor) = &read.for_successor {
            let own = Handover { id: read.planned.id, place: known.place.clone() };
            for_successor.get_or_init(|| match outcome {
                FileOutcome::Done | FileOutcome::Partial { .. } => Succession::Start(
                    inherited.or(Some(own)).filter(|it| it.place.has_open_lines()),
                ),
                FileOutcome::Wait | FileOutcome::Unfinished => Succession::Wait,
                _ => Succession::Start(None),
            });
        }
        let has_changed = known.place.offset > 0 && known != read.planned.known;
        Item::End(outcome, has_changed.then(|| known.into()))
    }

    /// Keeps `known` at the end of the last chunk that was queued. The first takes `inherited`.
    fn read_chunks(
        &self,
        producer: &Producer<'_, Item>,
        FileRead { file, stability, for_successor, .. }: &FileRead,
        known: &mut KnownFile,
        inherited: &mut Option<Handover>,
    ) -> io::Result<FileOutcome> {
        let (listed, start) = (&file.listed, known.place.offset);
        let budget = producer.admit(known.bytes_to_read(listed.stat.size));
        let probe = Probe::open(listed)?;
        let stability = match *stability {
            // Read the complete lines first, so that a partial last line holds back only itself.
            Stability::Quiet if file.read_in.is_none() && !probe.is_archive => Stability::Active,
            stability => stability,
        };
        let may_be_partial = stability == Stability::Quiet && probe.ends_within_line()?;
        // Half an envelope looks like a whole one.
        let finished =
            stability != Stability::Active && !(may_be_partial && self.reader.joins_files());
        let ending = if for_successor.is_some() { Ending::Rotation } else { Ending::Pause };
        let has_turn = self.takes_turns && file.has_grown && !probe.is_archive;
        let (fingerprint, archive_hash) = (probe.fingerprint.clone(), probe.archive_hash()?);
        let seen = KnownFile {
            is_archive: probe.is_archive,
            is_complete: false,
            archive_hash: None,
            ..file.holding(known)
        };
        let (content, check) = probe.into_content()?;
        let input = Input {
            name: listed.name.clone(),
            content,
            ranges: self.ranges.clone(),
            tags: vec![(PATH_TAG.into(), listed.name.clone())],
            resume: match inherited {
                Some(handover) => Some(handover.place.start_of_next_file()),
                None => (start > 0).then(|| known.place.clone()),
            },
            finished,
            memory_bytes: budget.memory_bytes,
        };

        let mut has_advanced = false;
        let result = self.reader.read_until(ending, input, budget.threads, |chunk| {
            let mut modified = listed.stat.modified;
            if let Some(check) = &check {
                let stat = check.stat()?;
                // The end of a file that is being written again is no longer the end of a record.
                let is_active = self.follows && finished && stat.version != listed.stat.version;
                if is_active || !check.is_unchanged([&known.place, &chunk.end])? {
                    return Err(ChunkError::Interrupted);
                }
                modified = stat.modified;
            }
            if may_be_partial && chunk.counts.unparsed + chunk.counts.ragged > 0 {
                return Err(ChunkError::PartialLine);
            }
            if has_turn && known.place.offset - start >= TURN_BYTES {
                return Err(ChunkError::TurnOver);
            }
            let text_bytes = chunk.end.offset.saturating_sub(known.place.offset) as usize;
            let bytes = chunk_bytes(&chunk).max(text_bytes / COMPRESSION_RATIO_MAX);
            let (fingerprint, place) = (fingerprint.up_to(chunk.end.offset), chunk.end.clone());
            // Not the listed time, which may be from before a truncation.
            let first_modified =
                if known.place.offset == 0 { modified } else { known.first_modified };
            *known = KnownFile { fingerprint, place, first_modified, modified, ..seen.clone() };
            has_advanced = true;
            let taken_over = inherited.take().map(|handover| handover.id);
            let item = Item::Chunk(chunk.into(), known.clone().into(), taken_over);
            producer.push(item, bytes).map_err(|_| ChunkError::Interrupted)
        });

        if result.is_ok() && !has_advanced {
            *known = seen;
        }
        let partial = FileOutcome::Partial { stability, has_advanced };
        Ok(match result {
            Ok(_) if finished => {
                (known.is_complete, known.archive_hash) = (true, archive_hash);
                FileOutcome::Done
            }
            Ok(_) | Err(ReadError::Sink(ChunkError::PartialLine)) => partial,
            Err(ReadError::Sink(ChunkError::TurnOver)) => FileOutcome::Unfinished,
            Err(ReadError::NothingParses { .. }) if may_be_partial => partial,
            Err(ReadError::Sink(ChunkError::Interrupted) | ReadError::NotTheSameContent { .. }) => {
                FileOutcome::Wait
            }
            Err(ReadError::Sink(ChunkError::Io(error)) | ReadError::Io { source: error, .. }) => {
                return Err(error);
            }
            Err(error) => FileOutcome::Rejected(error.to_string()),
        })
    }
}
