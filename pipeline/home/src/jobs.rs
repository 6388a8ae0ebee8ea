//! Where jobs start, how far behind they are, and stopping and deleting them.

use std::collections::BTreeMap;
use std::sync::Arc;

use logferry_record::{ShardId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::journal::{Journal, Progress};
use crate::{Bookmark, Change, Home, HomeError, Id, Job, Logstore, Name, ShardTail};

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
    /// When the oldest unfinished batch was received.
    pub oldest: Option<Timestamp>,
    /// The shard's tail.
    pub tail: ShardTail,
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
            (None, Some(time)) => shard.seek_time(job.start_in(id).max(floor), time)?,
            (None, None) => job.start_in(id),
        };
        let from = done_to.max(floor);
        let end = match job.end_time {
            Some(time) if time <= tail.time => shard.seek_time(from, time)?,
            _ => tail.end,
        };
        // Past its end time a job holds nothing back, so the floor may have overtaken it.
        let is_over = job.end_time.is_some() && end.cursor == from.cursor;
        let end = if is_over { done_to } else { end.max(done_to) };
        let end = end.max(progress.cut_to.unwrap_or_default());
        let oldest = if done_to.cursor < end.cursor { shard.next_header(from)? } else { None };
        Ok(Backlog { progress, done_to, end, oldest: oldest.map(|header| header.time), tail })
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
