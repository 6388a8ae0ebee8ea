//! Keeps a job's table up to date: one snapshot for all shards, and at most one for each interval.

use std::time::Duration;

use logferry_home::{Home, Name, TaskError};
use logferry_objects::{Published, Table, Watermark};
use logferry_record::Timestamp;

use super::error::{IcebergError, Result};
use super::metadata::{Metadata, position_in};
use super::plan::Backlog;
use super::writer::{Hold, TRIES_MAX, TableWriter};
use crate::ledger::LedgerPosition;

/// An idle table is read this often at least, and at most, to see what others have done to it.
const POLL_MAX: Duration = Duration::from_secs(300);
const POLL_MIN: Duration = Duration::from_secs(5);

pub(super) const SKIPPED_REPLACE: &str = "another engine has rewritten files of the Iceberg table \
    or deleted rows from it, so the table does not take what the job makes of those files; leave \
    compaction to that engine, and set compact = false";

/// The Iceberg table of one job, if it has one. What it keeps between rounds only saves time.
pub(crate) struct IcebergView {
    home: Home,
    name: Name,
    writer: Option<TableWriter>,
    /// A stretch of the ledger that has nothing for the table.
    empty_stretch: Option<(LedgerPosition, LedgerPosition)>,
    /// When the last round ended, and until when nothing could be due.
    rest: Option<(Timestamp, Timestamp)>,
}

/// Why a table is brought up to date.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    /// The job is running, so a snapshot waits for the interval.
    Routine,
    /// A run or a command is ending.
    End,
    /// The rewrite that is open has replaced all its objects.
    EndOfRewrite,
}

/// A table that has been brought up to date.
pub(super) struct Updated {
    pub table: Metadata,
    pub version: u64,
    pub skips_replace: bool,
}

impl IcebergView {
    pub fn new(home: Home, name: Name) -> Self {
        Self { home, name, writer: None, empty_stretch: None, rest: None }
    }

    fn round(&mut self, has_ended: bool) -> Result<Published> {
        if self.writer.is_none() {
            self.writer = TableWriter::open(&self.home, &self.name)?;
        }
        let (Some(writer), now) = (&mut self.writer, self.home.now()) else {
            return Ok(Published::default());
        };
        let is_edited = writer.follow_edit()?;
        if let Some((from, until)) = self.rest.filter(|_| !has_ended && !is_edited)
            && (from..until).contains(&now)
        {
            return Ok(Published { next_time: Some(until), ..Published::default() });
        }
        self.rest = None;
        let started = now;
        let occasion = if has_ended { Occasion::End } else { Occasion::Routine };
        let updated = writer.update(occasion, &mut self.empty_stretch)?;
        writer.clean_up(&updated, false)?;

        let now = self.home.now();
        let expiry_times = updated.table.expiry_times(writer.spec.keep_snapshots);
        let next_poll = now + writer.spec.interval.clamp(POLL_MIN, POLL_MAX);
        let next_time =
            expiry_times.into_iter().map(|(_, time)| time).fold(next_poll, Timestamp::min);
        // A snapshot may have fallen due during the round.
        let next_snapshot = writer.next_snapshot(now).or(writer.next_snapshot(started));
        let next_time = next_snapshot.map_or(next_time, |time| time.min(next_time));
        self.rest = next_snapshot.map(|_| (now, next_time));
        let notice = updated.skips_replace.then(|| SKIPPED_REPLACE.to_owned());
        Ok(Published { next_time: Some(next_time), notice, ..Published::default() })
    }
}

impl Table for IcebergView {
    fn publish(&mut self, watermark: Watermark) -> std::result::Result<Published, TaskError> {
        self.round(watermark == Watermark::Ended).map_err(|error| {
            TaskError::transient(format!("committing: {}", error.of_job(&self.name)))
        })
    }
}

impl TableWriter {
    /// When the next snapshot may be committed, if not at `time`.
    fn next_snapshot(&self, time: Timestamp) -> Option<Timestamp> {
        let last = self.journal.state().last_snapshot_at?;
        let next = last + self.spec.interval;
        // After a clock has been set back, waiting could take any time.
        (last - self.spec.interval..next).contains(&time).then_some(next)
    }

    /// Creates the table if need be, and commits what is due.
    pub fn update(
        &mut self,
        occasion: Occasion,
        empty_stretch: &mut Option<(LedgerPosition, LedgerPosition)>,
    ) -> Result<Updated> {
        // The table is up to date once it has what the ledger had when it was first read here.
        let (mut sent, mut skips_replace) = (None, false);
        for _ in 0..TRIES_MAX {
            let (loaded, mut fresh) = (self.settle()?, None);
            let table = match (self.hold(&loaded), &loaded.table) {
                (Some(Hold::Moved), _) => {
                    self.mend(loaded, &[])?;
                    continue;
                }
                (Some(hold), _) => return Err(IcebergError::Failed(self.explain(hold))),
                (None, None) if let Some(catalog) = &self.catalog => {
                    self.create(catalog)?;
                    continue;
                }
                (None, None) => &*fresh.insert(self.empty_table()),
                (None, Some(table)) => table,
            };
            let start = position_in(&table.properties)?;
            let known = empty_stretch.as_ref().filter(|(from, _)| *from == start);
            let mut backlog = Backlog::at(known.map_or(&start, |(_, to)| to).clone());
            backlog.awaits_rewrite = occasion != Occasion::EndOfRewrite;
            let has_committed = sent.is_some_and(|number| table.last_commit() >= number);
            if !has_committed
                && (occasion != Occasion::Routine || self.next_snapshot(self.home.now()).is_none())
            {
                self.read_backlog(&mut backlog)?;
            }
            if backlog.steps.is_empty() {
                *empty_stretch = Some((start, backlog.position.clone()));
            } else {
                backlog.complete_to = Some(self.frontier()?);
                self.read_backlog(&mut backlog)?;
            }
            // The objects may have columns that the job has only just been given.
            if self.follow_edit()? {
                continue;
            }
            let mut draft = self.draft(table, loaded.version)?;
            if !backlog.steps.is_empty() {
                let manifests = self.storage.manifests(table.current())?;
                self.add_snapshot(&mut draft, (table, manifests), &backlog)?;
            } else if loaded.table.is_some()
                && draft.commit.schema.is_none()
                && draft.commit.expired.is_empty()
            {
                return Ok(Updated {
                    table: table.clone(),
                    version: loaded.version,
                    skips_replace,
                });
            }
            let number = draft.commit.snapshot.is_some().then_some(draft.commit.number);
            draft.commit.fresh = fresh;
            skips_replace |= draft.skips_replace;
            if self.submit(draft, loaded)? {
                sent = sent.or(number);
            }
        }
        Err(self.overtaken())
    }
}
