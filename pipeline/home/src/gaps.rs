//! Ranges of a shard that are left out when it is read.
//!
//! Nothing is left out by itself. A job that meets expired or damaged records holds until someone
//! accepts the gap, either for that job or, for damage, for every reader of the logstore. Gaps are
//! kept in the catalog. Windows are still cut over them, so cuts stay contiguous, and the journal
//! counts what each task skipped.

use std::fmt;
use std::sync::Arc;

use logferry_record::{Cursor, ShardId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Bookmark, Catalog, Home, HomeError, Job, Logstore, Name};

/// Why a range is left out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GapCause {
    /// Retention removed it.
    Expired,
    /// It cannot be read.
    Damaged,
}

/// Whole batches of one shard.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    /// The shard.
    pub shard: ShardId,
    /// Where the range begins.
    pub begin: Bookmark,
    /// Where it ends.
    pub end: Bookmark,
    /// Nothing in it was received before this.
    pub time: Timestamp,
    /// Why it is left out.
    pub cause: GapCause,
}

impl Gap {
    /// The records in it.
    pub fn records(&self) -> u64 {
        self.end.records - self.begin.records
    }

    /// Whether the batch at `cursor` is in it.
    pub fn contains(&self, cursor: Cursor) -> bool {
        (self.begin.cursor..self.end.cursor).contains(&cursor)
    }

    /// The records from `begin` to `end` that lie in any of `gaps`, which may overlap.
    pub fn records_between(gaps: &[Self], mut begin: Bookmark, end: Bookmark) -> u64 {
        let mut sorted = Vec::from_iter(gaps);
        sorted.sort_by_key(|gap| gap.begin);
        let count = |gap: &Self| {
            let records = gap
                .end
                .records
                .min(end.records)
                .saturating_sub(gap.begin.records.max(begin.records));
            begin = begin.max(gap.end);
            records
        };
        sorted.into_iter().map(count).sum()
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self.cause {
            GapCause::Expired => "expired",
            GapCause::Damaged => "damaged",
        };
        let (records, begin, end) = (self.records(), self.begin.cursor, self.end.cursor);
        let plural = if records == 1 { "" } else { "s" };
        write!(
            f,
            "{records} {cause} record{plural} in shard {}, cursors {begin} to {end}",
            self.shard
        )
    }
}

impl Job {
    /// What it leaves out of one shard of `source`: its own gaps, and those of every reader.
    pub fn gaps_in(&self, source: &Logstore, shard: ShardId) -> Vec<Gap> {
        let own =
            self.gaps.iter().filter(|gap| gap.shard == shard && self.source == Some(source.id));
        let lost = source.shard(shard).into_iter().flat_map(|info| &info.lost);
        own.chain(lost).copied().collect()
    }
}

impl Home {
    /// Reads a shard from `from` to the cursor `end`, and returns the damage that is not yet marked
    /// as lost.
    pub fn find_damaged(
        &self,
        logstore: &Logstore,
        id: ShardId,
        mut from: Bookmark,
        end: Cursor,
    ) -> Result<Vec<Gap>, HomeError> {
        let (shard, mut gaps, mut time) =
            (self.shard(logstore, id)?, Vec::new(), Timestamp::default());
        loop {
            let mut batches = shard.batches(from, end);
            match batches.try_for_each(|read| read.map(|(header, _)| time = header.time)) {
                Err(HomeError::Damaged(_)) => from = batches.place(),
                other => return other.map(|()| gaps),
            }
            // The batch alone is lost if its entry's head can be read, and otherwise the entry.
            let (begin, after) = match shard.next_header(from) {
                Ok(Some(header)) => {
                    time = header.time;
                    (header.begin, header.end)
                }
                Ok(None) | Err(HomeError::Damaged(_)) => (from, shard.next_readable(from)?),
                Err(error) => return Err(error),
            };
            gaps.push(Gap { shard: id, begin, end: after, time, cause: GapCause::Damaged });
            from = after;
        }
    }

    /// Makes every reader of the logstore `name` leave out `gaps`.
    pub fn mark_lost(&self, name: &Name, gaps: &[Gap]) -> Result<Arc<Logstore>, HomeError> {
        self.edit_logstore(name, |logstore| {
            for gap in gaps {
                logstore.shard(gap.shard)?;
                let lost = &mut logstore.shards[gap.shard.0 as usize].lost;
                lost.extend((!lost.contains(gap)).then_some(*gap));
            }
            Ok(())
        })
    }

    /// Makes the job `name` leave out the expired and damaged records that it has yet to finish, in
    /// one shard or in all. Returns the new gaps.
    pub fn skip_gaps(&self, name: &Name, only: Option<ShardId>) -> Result<Vec<Gap>, HomeError> {
        let catalog = self.refresh()?;
        let job = catalog.job(name)?;
        let source = job.source.ok_or_else(|| {
            HomeError::Refused(format!("job {name} reads no logstore, so it has nothing to skip"))
        })?;
        let (source, mut gaps) = (catalog.logstore_by_id(source)?, Vec::new());
        only.map(|shard| source.shard(shard)).transpose()?;
        for info in source.shards.iter().filter(|info| only.is_none_or(|id| id == info.id)) {
            let (backlog, known) =
                (self.backlog(job, source, info.id)?, job.gaps_in(source, info.id));
            let damaged = self.find_damaged(
                source,
                info.id,
                backlog.done_to.max(info.floor),
                backlog.end.cursor,
            )?;
            let is_new =
                |gap: &Gap| !known.iter().any(|it| it.begin <= gap.begin && gap.end <= it.end);
            gaps.extend(backlog.expired.into_iter().chain(damaged).filter(is_new));
        }
        self.edit_job(name, |latest| {
            let new = gaps.iter().filter(|gap| latest.id == job.id && !latest.gaps.contains(gap));
            latest.gaps.extend(Vec::from_iter(new));
        })?;
        Ok(gaps)
    }

    /// Gives `job` the end time `end`. Call it within the [`Self::update`] that stores the job.
    ///
    /// A job that has reached its end holds nothing back from expiry. If its end moves later, what
    /// expired meanwhile is noted, since afterwards nothing would show when that was received.
    pub fn set_end_time(
        &self,
        catalog: &Catalog,
        job: &mut Job,
        end: Option<Timestamp>,
    ) -> Result<(), HomeError> {
        if let Some((old_end, source)) =
            job.end_time.zip(job.source).filter(|&(old, _)| end.is_none_or(|new| old < new))
        {
            let source = catalog.logstore_by_id(source)?;
            for info in &source.shards {
                let backlog = self.backlog(job, source, info.id)?;
                // Without a cut, nothing shows which of the expired records came before its start time.
                let begin = backlog.progress.done_to().unwrap_or(job.start_in(info.id));
                let is_noted =
                    job.missed.iter().any(|gap| gap.shard == info.id && gap.begin == begin);
                // If a record before its end is still there, none after it has expired.
                let may_be_overtaken = backlog.has_reached_end
                    && (backlog.progress.cut_to.is_some()
                        || backlog.end.cursor <= info.floor.cursor);
                if may_be_overtaken && begin.cursor < info.floor.cursor && !is_noted {
                    job.missed.retain(|gap| gap.shard != info.id);
                    job.missed.push(Gap {
                        shard: info.id,
                        begin,
                        end: info.floor,
                        time: old_end,
                        cause: GapCause::Expired,
                    });
                }
            }
        }
        job.end_time = end;
        Ok(())
    }
}
