//! Where jobs start, how far behind they are, and stopping and deleting them.

use std::collections::BTreeMap;
use std::sync::Arc;

use logferry_record::{ShardId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::epochs::CLOCK_SKEW_MAX;
use crate::journal::{Journal, Progress};
use crate::{Bookmark, Change, Gap, GapCause, Home, HomeError, Id, Job, Logstore, Name, ShardTail};

/// Where a new job starts in its logstore.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StartAt {
    /// With the oldest record that is kept.
    #[default]
    Begin,
    /// With the next record to arrive.
    End,
    /// With the first record received at or after this.
    Time(Timestamp),
}

/// What a job has yet to finish in one shard.
#[derive(Clone, Debug)]
pub struct Backlog {
    /// Its journal.
    pub progress: Progress,
    /// Everything before this is finished.
    pub done_to: Bookmark,
    /// Where its work ends for now: at the shard's end, or at the job's end time.
    pub end: Bookmark,
    /// Whether that is its end time, so that no later batch is its to take.
    pub has_reached_end: bool,
    /// Records that it was to take, that have expired, and that it has not been told to skip.
    pub expired: Option<Gap>,
    /// When the oldest unfinished batch was received.
    pub oldest: Option<Timestamp>,
    /// The shard's tail.
    pub tail: ShardTail,
}

impl Backlog {
    /// Whether the job has reached its end time and finished everything before it.
    pub fn is_finished(&self) -> bool {
        self.has_reached_end && self.done_to.cursor == self.end.cursor
    }
}

impl Job {
    /// Where in the store its journals and anything else of its own are kept.
    pub fn folder(&self) -> String {
        format!("jobs/{}", self.id)
    }

    /// Where its journal and staged output for `shard` are kept.
    pub fn shard_folder(&self, shard: ShardId) -> String {
        format!("{}/{shard}", self.folder())
    }

    /// Where its replays of one shard of the dead-letter `logstore` keep their journal and staged
    /// output.
    pub fn replay_folder(&self, logstore: Id, shard: ShardId) -> String {
        format!("{}/replay-{logstore}/{shard}", self.folder())
    }

    /// Where it starts in `shard`. A shard that is younger than the job is read whole.
    pub fn start_in(&self, shard: ShardId) -> Bookmark {
        self.start.get(&shard).copied().unwrap_or_default()
    }
}

impl Home {
    /// A fresh view of the journal in `folder`.
    pub fn journal(&self, folder: &str) -> Journal {
        self.ledger(&format!("{folder}/journal"))
    }

    /// Where a job made now would start in each shard. Call it within the [`Self::update`] that
    /// adds the job, so that no floor moves in between.
    pub fn starts(
        &self,
        logstore: &Logstore,
        start_at: StartAt,
    ) -> Result<BTreeMap<ShardId, Bookmark>, HomeError> {
        let start_in = |info: &crate::ShardInfo| {
            let start = match start_at {
                StartAt::Begin => info.floor,
                StartAt::End => self.shard(logstore, info.id)?.tail()?.end,
                StartAt::Time(time) => {
                    self.shard(logstore, info.id)?.seek_time(info.floor, time)?
                }
            };
            Ok((info.id, start))
        };
        logstore.shards.iter().map(start_in).collect()
    }

    /// How far behind `job` is in one shard of its source.
    pub fn backlog(&self, job: &Job, source: &Logstore, id: ShardId) -> Result<Backlog, HomeError> {
        let progress = self.journal(&job.shard_folder(id)).refresh().cloned();
        let progress = progress.map_err(|e| e.at(format_args!("job {}, shard {id}", job.name)))?;
        let (shard, floor) = (self.shard(source, id)?, source.shard(id)?.floor);
        let tail = shard.tail()?;
        let done_to = match (progress.done_to(), job.start_time) {
            (Some(done_to), _) => done_to,
            (None, Some(time)) if !job.missed.iter().any(|gap| gap.shard == id) => {
                shard.seek_time(job.start_in(id).max(floor), time)?
            }
            (None, _) => job.start_in(id),
        };
        let (from, clock, now) = (done_to.max(floor), source.clock_of(id), self.now());
        let gaps = job.gaps_in(source, id);
        let (mut end, mut has_reached_end, mut is_all_past_end) = (tail.end, false, false);
        if let Some(end_time) = job.end_time.filter(|&end_time| end_time <= tail.time) {
            let place = shard.seek_time(from, end_time)?;
            // An end that lies well in the future was reached only by a clock that was wrong.
            is_all_past_end = place.cursor == from.cursor && end_time <= now + CLOCK_SKEW_MAX;
            let time = shard.next_header(place)?.map_or(tail.time, |header| header.time);
            // Without a cut only this shows that the floor may have passed the end, so a clock that
            // is a little behind the one that let records expire must agree with it.
            let may_be_overtaken = is_all_past_end
                && progress.cut_to.is_none()
                && job.start_in(id).cursor < floor.cursor
                && done_to.cursor == floor.cursor;
            if clock.has_reached(
                end_time,
                time,
                if may_be_overtaken { now.max(end_time) } else { now },
            ) {
                (end, has_reached_end) = (place, true);
            }
        }
        // Past its end time a job holds nothing back, so the floor may have overtaken it. Whatever
        // expired then was received after that end time, which may have been moved since.
        let mut expired = None;
        if done_to.cursor < floor.cursor {
            let missed =
                job.missed.iter().find(|gap| gap.shard == id && gap.contains(done_to.cursor));
            let is_over =
                is_all_past_end && missed.is_none_or(|gap| Some(gap.time) >= job.end_time);
            // A process that had yet to see the present end may have cut tasks beyond it.
            if is_over && progress.open.is_empty() {
                (end, has_reached_end) = (done_to, true);
            } else {
                let time = missed.map(|gap| gap.time).unwrap_or_default();
                expired = Some(Gap {
                    shard: id,
                    begin: done_to,
                    end: progress.cut_to.filter(|_| is_over).map_or(floor, |to| to.min(floor)),
                    time,
                    cause: GapCause::Expired,
                });
            }
        }
        let end = end.max(done_to).max(progress.cut_to.unwrap_or_default());
        let oldest = match expired {
            _ if done_to.cursor >= end.cursor => None,
            Some(gap) => Some(gap.time.max(job.start_time.unwrap_or(source.created))),
            None => match shard.next_header(from) {
                // The job's own read names the damage. Its backlog must still be known, to skip it.
                Err(HomeError::Damaged(_)) => Some(progress.last_done.unwrap_or(job.created)),
                header => header?.map(|header| header.time),
            },
        };
        let expired =
            expired.filter(|gap| Gap::records_between(&gaps, gap.begin, gap.end) < gap.records());
        Ok(Backlog { progress, done_to, end, has_reached_end, oldest, expired, tail })
    }

    /// Adds `logstore` to the outputs of `job`. Call it within the [`Self::update`] that stores the job.
    pub fn add_output(&self, job: &mut Job, logstore: &Logstore) -> Result<(), HomeError> {
        if job.outputs.contains(&logstore.id) {
            return Ok(());
        }
        job.outputs.push(logstore.id);
        // Only jobs that read a logstore have dead letters.
        if job.source.is_some() {
            // Storage must not hear of a new logstore before the catalog does.
            let is_stored = self.catalog().logstore_by_id(logstore.id).is_ok();
            let mut starts =
                self.starts(logstore, if is_stored { StartAt::End } else { StartAt::Begin })?;
            starts.retain(|_, start| start.records > 0);
            job.output_starts.insert(logstore.id, starts);
        }
        Ok(())
    }

    /// Where the records that `job` itself wrote can begin in one shard of its output `logstore`.
    pub fn output_start(
        &self,
        job: &Job,
        logstore: &Logstore,
        id: ShardId,
    ) -> Result<Bookmark, HomeError> {
        let floor = logstore.shard(id)?.floor;
        let start = match job.output_starts.get(&logstore.id) {
            Some(starts) => starts.get(&id).copied().unwrap_or_default(),
            // Release 0.1.0 did not note the place, so the job's age has to tell.
            None if self.catalog().deleted_jobs.iter().any(|old| old.name == job.name) => {
                self.shard(logstore, id)?.seek_time(floor, job.created)?
            }
            None => floor,
        };
        Ok(start.max(floor))
    }

    /// Changes what the catalog holds of a job.
    pub fn edit_job(
        &self,
        name: &Name,
        mut edit: impl FnMut(&mut Job),
    ) -> Result<Arc<Job>, HomeError> {
        let catalog = self.update(|catalog| {
            let old = catalog.job(name)?;
            let mut new = Job::clone(old);
            edit(&mut new);
            Ok::<_, HomeError>(Vec::from_iter((new != **old).then(|| Change::PutJob(new.into()))))
        })?;
        catalog.job(name).cloned()
    }

    /// Removes a job with its progress and history. What it has delivered stays.
    pub fn delete_job(&self, name: &Name) -> Result<(), HomeError> {
        let mut folder = String::new();
        self.update(|catalog| {
            folder = catalog.job(name)?.folder();
            Ok::<_, HomeError>(vec![Change::RemoveJob(name.clone())])
        })?;
        Ok(self.store().remove_folder(&folder)?)
    }
}
