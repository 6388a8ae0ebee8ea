//! The source for files and objects. It works in rounds: list the files, plan where each one's read
//! starts, and read them.
//!
//! A round is planned from the journaled registry alone, and from a listing that is newer than the
//! registry. So exactly-once depends on nothing in memory, and a rewind just starts a new round.

mod backfill;
mod identify;
mod names;
mod open_lines;
mod plan;
mod probe;
mod reading;
mod registry;
mod unmatched;
mod watched;
mod watcher;

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use logferry_home::{Home, HomeError, Job};
use logferry_parse::Reader;
use logferry_record::{HashRange, SettingError, Timestamp};
use logferry_runtime::{Clock, SystemClock};

use crate::events::{ProgressReporter, refusal, summarise};
use crate::read_queue::Budget;
use crate::source::{IngestSettings, Poll, Source, SourceBatch, SourceStatus};
use crate::spec::IngestSpec;
use crate::status::IngestStatus;
use backfill::Backfill;
pub(crate) use names::sort_within_logs;
use plan::{Effects, PlannedRead};
use reading::ActiveReads;
use registry::{Change, Registry};
use watched::FileOutcome;
use watcher::Watcher;

/// How long a drain waits for files that keep changing under it.
const UNSTABLE_FILE_WAIT: Duration = Duration::from_secs(3);

/// How far `job`, which reads files, has got. It need not be running.
pub(crate) fn status(home: &Home, job: &Job) -> Result<IngestStatus, HomeError> {
    crate::status::read::<Registry>(home, job)
}

/// The files and objects that an `[[ingest]]` table names.
pub struct FileSource {
    reader: Reader,
    settings: IngestSettings,
    watcher: Watcher,
    phase: Phase,
    backfill: Option<Backfill>,
    /// Whether newer lines may be stored before older ones, so that live files need not wait.
    takes_turns: bool,
    /// Whether the round has left a file half read.
    has_unfinished: bool,
    /// What takes effect once the last batch is acknowledged.
    effects: Effects,
    /// The lines refused in each file, for the end of a drain.
    refused: BTreeMap<String, u64>,
    /// Whether no complete plan has been journaled yet.
    is_first_round: bool,
    has_been_idle: bool,
}

enum Phase {
    BetweenRounds,
    Planned(Vec<PlannedRead>),
    Reading(ActiveReads),
    /// A drain has read all that it can.
    Drained,
}

impl FileSource {
    /// Checks the settings, and looks at no file yet.
    pub fn new(
        home: &Home,
        spec: IngestSpec,
        settings: IngestSettings,
    ) -> Result<Self, SettingError> {
        spec.validate()?;
        Ok(Self {
            // This is called on the reading threads, which may not use the home's clock.
            reader: Reader::new(&spec.options, || SystemClock.now())?,
            settings,
            // A key's records are promised to stay in order.
            takes_turns: settings.drain.is_none() && spec.options.key_field.is_none(),
            backfill: None,
            has_unfinished: false,
            watcher: Watcher::new(spec, home, settings.drain.is_none()),
            phase: Phase::BetweenRounds,
            effects: Effects::default(),
            refused: BTreeMap::new(),
            is_first_round: true,
            has_been_idle: false,
        })
    }

    /// Starts a round's reads, and a backfill if they include a backlog.
    fn start_round(
        &mut self,
        mut reads: Vec<PlannedRead>,
        registry: &Registry,
        ranges: &[HashRange],
        reporter: &mut ProgressReporter,
    ) -> ActiveReads {
        reads.retain(|read| self.watcher.files.contains_key(&read.file_id));
        if self.takes_turns {
            let (whole, has_backfill) = (self.reader.joins_files(), self.backfill.is_some());
            let backlog = backfill::take_backlog(&mut reads, &self.watcher, whole, has_backfill);
            for read in &backlog {
                let version = self.watcher.files[&read.file_id].listed.stat.version;
                self.watcher.deferred.insert(read.file_id, version);
            }
            // A further backlog stays deferred until the first has been read.
            if !has_backfill && !backlog.is_empty() {
                let backlog = self.start_reads(backlog, registry, ranges, reporter);
                self.backfill = Some(Backfill::new(backlog, self.watcher.clock.instant()));
            }
        }
        self.start_reads(reads, registry, ranges, reporter)
    }

    fn start_reads(
        &mut self,
        mut reads: Vec<PlannedRead>,
        registry: &Registry,
        ranges: &[HashRange],
        reporter: &mut ProgressReporter,
    ) -> ActiveReads {
        if self.reader.joins_files() {
            reads = open_lines::link(reads, registry, &self.watcher);
        }
        let (mut files, mut bytes) = (0, 0);
        for read in &reads {
            let Some(file) = self.watcher.files.get_mut(&read.file_id) else { continue };
            let left = read.known.bytes_to_read(file.listed.stat.size);
            files += u64::from(left > 0 && !mem::replace(&mut file.is_announced, true));
            bytes += left;
            (file.content, file.bytes_stored) = (Some(read.id), 0);
        }
        reporter.planned(files, bytes);
        let IngestSettings { threads, memory_bytes, .. } = self.settings;
        // A backfill and the rounds beside it share the memory.
        let shares = if self.watcher.deferred.is_empty() { 1 } else { 2 };
        let budget = Budget { threads, memory_bytes: memory_bytes / shares };
        ActiveReads::start(&self.reader, &self.watcher, reads, ranges, budget, self.takes_turns)
    }

    /// The backlog's next batch, if it has the turn.
    fn poll_backfill(&mut self, reporter: &mut ProgressReporter) -> Option<Poll<Change>> {
        let backfill = self.backfill.as_mut()?;
        backfill.has_turn(self.watcher.clock.instant()).then_some(())?;
        let poll = backfill.reads.next_batch(&mut self.effects, reporter);
        if poll.is_none() {
            self.end_backfill(reporter);
        }
        poll
    }

    fn end_backfill(&mut self, reporter: &mut ProgressReporter) {
        self.backfill = None;
        self.watcher.deferred.clear();
        reporter.finish_reading();
    }

    fn end_round(&mut self, registry: &Registry, reporter: &mut ProgressReporter) -> Poll<Change> {
        if let Some(backfill) = &mut self.backfill {
            backfill.start_turn(self.watcher.clock.instant());
            return Poll::Pending;
        }
        reporter.finish_reading();
        if mem::take(&mut self.has_unfinished) {
            return Poll::Pending;
        }
        let mut failures = self.watcher.failures();
        let has_had_files = registry.iter().next().is_some();
        let no_match = (failures.is_empty() && !has_had_files).then(|| self.watcher.no_match());
        let no_match = no_match.flatten();
        let Some(retry_limit) = self.settings.drain else {
            let is_first = !mem::replace(&mut self.has_been_idle, true);
            if let Some(no_match) = no_match.filter(|_| is_first) {
                reporter.notice(format_args!("{no_match}; waiting for one"));
            }
            return Poll::Idle;
        };

        let mut limit = None;
        if self.watcher.is_bucket_unavailable() {
            limit = Some(retry_limit);
        } else if self.watcher.has_removals || self.watcher.pending().next().is_some() {
            limit = Some(UNSTABLE_FILE_WAIT);
            failures.extend(self.watcher.pending().map(|file| {
                let cause = "it keeps changing, or is a copy of a file that failed";
                format!("{}: not read, as {cause}", file.listed.name)
            }));
        }
        failures.extend(no_match.map(|no_match| format!("{no_match}; check `paths`")));
        failures.extend(self.refused.iter().map(|(name, lines)| refusal(name, *lines)));
        let error = summarise(&failures);
        if let Some(limit) = limit {
            let error = error.unwrap_or_else(|| "the files keep changing".to_owned());
            return Poll::Stalled { error, limit };
        }
        self.phase = Phase::Drained;
        open_lines::report_held(registry, reporter);
        Poll::End(error.map_or(Ok(()), Err))
    }
}

impl Source for FileSource {
    type Position = Registry;

    fn poll(
        &mut self,
        registry: &Registry,
        ranges: &[HashRange],
        reporter: &mut ProgressReporter,
    ) -> Poll<Change> {
        loop {
            match &mut self.phase {
                Phase::BetweenRounds | Phase::Drained => {
                    if let Some(poll) = self.poll_backfill(reporter) {
                        return poll;
                    }
                    self.watcher.refresh();
                    if self.backfill.is_some()
                        && backfill::is_outdated(&self.watcher, self.reader.joins_files())
                    {
                        self.end_backfill(reporter);
                    }
                    if !self.watcher.has_removals && self.watcher.due().next().is_none() {
                        break;
                    }
                    let plan = plan::plan(registry, &mut self.watcher, self.is_first_round);
                    (self.phase, self.effects) = (Phase::Planned(plan.reads), plan.effects);
                    if !plan.changes.is_empty() {
                        return Poll::Batch(SourceBatch::of_changes(plan.changes));
                    }
                    self.acknowledge(reporter);
                }
                Phase::Planned(reads) if reads.is_empty() => break,
                Phase::Planned(reads) => {
                    let reads = mem::take(reads);
                    self.phase =
                        Phase::Reading(self.start_round(reads, registry, ranges, reporter));
                }
                Phase::Reading(reads) => match reads.next_batch(&mut self.effects, reporter) {
                    Some(poll) => return poll,
                    None => break,
                },
            }
        }
        self.phase = Phase::BetweenRounds;
        match open_lines::close_abandoned(&self.reader, registry, &self.watcher, ranges, reporter) {
            Some(batch) => Poll::Batch(batch),
            None => self.end_round(registry, reporter),
        }
    }

    fn acknowledge(&mut self, reporter: &mut ProgressReporter) {
        let Effects { outcomes, notices, bytes_stored, refused } = mem::take(&mut self.effects);
        self.is_first_round &= self.watcher.has_removals;
        notices.iter().for_each(|notice| reporter.notice(notice));
        for (file_id, bytes) in bytes_stored {
            self.watcher.files.entry(file_id).and_modify(|file| file.bytes_stored += bytes);
        }
        for (name, lines) in refused.into_iter().filter(|_| self.settings.drain.is_some()) {
            *self.refused.entry(name).or_default() += lines;
        }
        self.has_unfinished |= outcomes.iter().any(|(_, it)| matches!(it, FileOutcome::Unfinished));
        outcomes.into_iter().for_each(|(file_id, outcome)| self.watcher.record(file_id, outcome));
    }

    fn rewind(&mut self) {
        (self.phase, self.effects) = (Phase::BetweenRounds, Effects::default());
        self.backfill = None;
        self.watcher.deferred.clear();
        self.watcher.invalidate();
    }

    fn error(&self) -> Option<String> {
        summarise(&self.watcher.failures())
    }

    fn status(&mut self, registry: &Registry) -> SourceStatus {
        // While files are read, the listing must stay as it was planned from.
        if matches!(self.phase, Phase::BetweenRounds)
            && self.backfill.is_none()
            && self.watcher.has_removals
        {
            self.watcher.refresh();
        }
        let caught_up = match self.phase {
            Phase::Drained if self.watcher.could_read_all() => Some(Timestamp::MAX),
            _ if self.settings.drain.is_some() => None,
            _ => self.watcher.caught_up().map(|time| {
                registry.with_open_lines().map(|(_, known)| known.modified).fold(time, Ord::min)
            }),
        };
        let no_match = self.watcher.no_match();
        let mut status = SourceStatus { caught_up, no_match, ..SourceStatus::default() };
        for file in self.watcher.unfinished() {
            let bytes = file.unread_bytes(registry);
            status.unread_bytes += bytes;
            if bytes > 0 && status.unread_since.is_none_or(|since| file.unread_since < since) {
                status.unread_since = Some(file.unread_since);
            }
        }
        status
    }
}
