//! The blocking calls that a shard's state machine asks for. A shard has one under way at a time.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use logferry_home::journal::{Event, Journal, Progress, Totals};
use logferry_home::{Bookmark, Home, HomeError, ShardTail, fault_point};
use logferry_record::ShardId;

use super::trigger_log::TriggerLog;
use crate::config::{JobConfig, Prepare};
use crate::environment::JobEnv;

const TRIM_EVERY_ENTRIES: u64 = 1_000;

pub(super) enum Call {
    OpenJournal,
    /// Journals the events, after reading the journal again if it `is_stale`.
    Append {
        journal: Box<Journal>,
        events: Vec<Event>,
        is_stale: bool,
    },
    FindDrainEnd,
    CheckParents,
    /// Completes a split or merge that only the catalog knows of.
    Seal,
    /// Brings the catalog up to date, since a sealed shard must have children.
    FindChildren,
    /// Finds where to go on after the next records turned out to have expired.
    Resume,
    Prepare(Prepare),
}

pub(super) struct Reply {
    /// The journal, if the call opened it or took it.
    pub journal: Option<Box<Journal>>,
    pub result: Result<Answer, HomeError>,
}

pub(super) enum Answer {
    /// Where the job starts if it has cut nothing yet.
    Opened(Bookmark),
    /// What the append finished; nothing if another process came first.
    Appended(Totals),
    DrainEnd(ShardTail),
    ParentsFinished(bool),
    Sealed,
    /// The catalog has changed, and a new configuration follows. There may be a notice for the user.
    CatalogChanged(Option<String>),
    /// Another process has cut past the expired records, or the job `has_ended` before them.
    Resume {
        from: Bookmark,
        has_ended: bool,
    },
}

/// One job's storage for one shard.
pub(super) struct ShardStorage {
    home: Home,
    config: Arc<JobConfig>,
    shard: ShardId,
    folder: String,
    /// For a replay, its range in this shard.
    replay: Option<Range<Bookmark>>,
}

impl ShardStorage {
    pub fn new(env: &JobEnv, config: &Arc<JobConfig>, shard: ShardId) -> Self {
        let replay =
            env.replay.as_ref().map(|it| it.ranges.get(&shard).cloned().unwrap_or_default());
        let (home, folder) = (env.home().clone(), env.folder(&config.job, shard));
        Self { home, config: config.clone(), shard, folder, replay }
    }

    pub fn run(&self, call: Call) -> Reply {
        let (journal, result) = match call {
            Call::OpenJournal => {
                let mut journal = Box::new(self.home.journal(&self.folder));
                let result = self.open(&mut journal);
                (result.is_ok().then_some(journal), result)
            }
            Call::Append { mut journal, events, is_stale } => {
                let result = self.append(&mut journal, events, is_stale);
                (Some(journal), result.map(Answer::Appended))
            }
            Call::FindDrainEnd => (None, self.find_drain_end().map(Answer::DrainEnd)),
            Call::CheckParents => (None, self.are_parents_finished().map(Answer::ParentsFinished)),
            Call::Seal => (None, self.seal(self.shard).map(|()| Answer::Sealed)),
            Call::FindChildren => (None, self.find_children()),
            Call::Resume => (None, self.resume()),
            Call::Prepare(prepare) => {
                (None, prepare(&self.home, &self.config.job.name).map(Answer::CatalogChanged))
            }
        };
        Reply { journal, result }
    }

    fn open(&self, journal: &mut Journal) -> Result<Answer, HomeError> {
        journal.refresh().map_err(|error| error.at("its journal"))?;
        let finished = journal.state().first_unfinished();
        if finished > 0 && !self.config.job.outputs.is_empty() {
            // A kill may have left the last task's output staged. The next delivery sweeps again.
            self.home.sweep_staged(&self.folder, finished).ok();
        }
        Ok(Answer::Opened(match &self.replay {
            // Dead letters that were never replayed may expire; a job's own records cannot.
            Some(range) => range.start.max(self.config.source.shard(self.shard)?.floor),
            None => self.config.job.start_in(self.shard),
        }))
    }

    fn append(
        &self,
        journal: &mut Journal,
        events: Vec<Event>,
        is_stale: bool,
    ) -> Result<Totals, HomeError> {
        let Self { home, config, shard, folder, .. } = self;
        let position = journal.next();
        if is_stale {
            // An append for a deleted job would bring its folder back.
            home.refresh()?.job(&config.job.name)?;
            journal.refresh().map_err(|error| error.at("its journal"))?;
            if journal.next() != position || events.is_empty() {
                return Ok(Totals::default());
            }
        }
        self.assert_contiguous(journal.state(), &events);
        let (mut totals, fault_points) = (Totals::default(), fault_points(&events));
        let is_appended = home.commit(folder, journal, events, |events| {
            for event in events.iter_mut() {
                match event {
                    Event::Done(done) => {
                        Arc::make_mut(done).finished = home.now();
                        totals.add(&Totals::of(done));
                    }
                    Event::Failed(_) => totals.failures += 1,
                    _ => {}
                }
            }
            if let Some(log) = TriggerLog::new(config, *shard) {
                log.write(home, folder, position, events)?;
            }
            fault_points.iter().for_each(|[before, _]| fault_point(before));
            Ok(())
        })?;
        if !is_appended {
            return Ok(Totals::default());
        }
        fault_points.iter().for_each(|[_, after]| fault_point(after));
        if let Some(kept) =
            config.journal_entries.filter(|_| position.is_multiple_of(TRIM_EVERY_ENTRIES))
        {
            // A failure only leaves space in use, and a later trim frees it.
            journal.trim(position.saturating_sub(kept)).ok();
        }
        Ok(totals)
    }

    /// A cut that left a hole or an overlap would lose or repeat records for good.
    fn assert_contiguous(&self, progress: &Progress, events: &[Event]) {
        let (mut task, mut cut_to) = (progress.next_task, progress.cut_to);
        for event in events {
            let Event::Cut(cut) = event else { continue };
            let expected = cut_to.unwrap_or(cut.begin).cursor;
            // A replay passes over dead letters that have expired.
            let follows = cut.begin.cursor == expected
                || self.replay.is_some() && cut.begin.cursor > expected;
            assert!(
                follows
                    && cut.version >= progress.cuts_from
                    && cut.task == task
                    && cut.begin.cursor < cut.end.cursor,
                "job {}, shard {}: {cut:?} does not follow task {task} at cursor {expected}",
                self.config.job.name,
                self.shard
            );
            (task, cut_to) = (task + 1, Some(cut.end));
        }
    }

    fn find_drain_end(&self) -> Result<ShardTail, HomeError> {
        match &self.replay {
            Some(range) => Ok(ShardTail { end: range.end, ..ShardTail::default() }),
            None => self.home.shard(&self.config.source, self.shard)?.tail(),
        }
    }

    fn seal(&self, shard: ShardId) -> Result<(), HomeError> {
        self.home.shard(&self.config.source, shard)?.seal().map(drop)
    }

    fn are_parents_finished(&self) -> Result<bool, HomeError> {
        let JobConfig { job, source, .. } = &*self.config;
        let mut ancestors = BTreeSet::from_iter(&source.shard(self.shard)?.parents);
        while let Some(&parent) = ancestors.pop_last() {
            self.seal(parent)?;
            let backlog = self.home.backlog(job, source, parent)?;
            if backlog.done_to.cursor < backlog.end.cursor {
                return Ok(false);
            }
            // A shard that has had a task has itself waited for its parents.
            if backlog.progress.next_task == 0 {
                ancestors.extend(&source.shard(parent)?.parents);
            }
        }
        Ok(true)
    }

    fn find_children(&self) -> Result<Answer, HomeError> {
        let catalog = self.home.refresh()?;
        let source = catalog.logstore_by_id(self.config.source.id)?;
        if source.shard(self.shard)?.children.is_empty() {
            let place = format!("logstore {}, shard {}", source.name, self.shard);
            return Err(HomeError::Damaged(format!("{place} is sealed but has no children")));
        }
        Ok(Answer::CatalogChanged(None))
    }

    fn resume(&self) -> Result<Answer, HomeError> {
        let catalog = self.home.refresh()?;
        let (job, source) =
            (catalog.job(&self.config.job.name)?, catalog.logstore_by_id(self.config.source.id)?);
        let backlog = self.home.backlog(job, source, self.shard)?;
        if let Some(gap) = backlog.expired {
            return Err(HomeError::Expired(format!(
                "logstore {} no longer has {gap}",
                source.name
            )));
        }
        let (from, floor) =
            (backlog.progress.cut_to.unwrap_or(backlog.done_to), source.shard(self.shard)?.floor);
        // Entries without batches may have been trimmed although no record has.
        let from = if from.cursor == floor.cursor { from.max(floor) } else { from };
        Ok(Answer::Resume { from, has_ended: backlog.is_finished() })
    }
}

/// The names of the fault points before and after an append of `events`.
fn fault_points(events: &[Event]) -> Vec<[&'static str; 2]> {
    let names = |event: &Event| match event {
        Event::Cut(_) => Some(["before-cut", "after-cut"]),
        Event::Result(..) => Some(["before-result", "after-result"]),
        Event::Done(_) => Some(["before-commit", "after-commit"]),
        Event::Replan(..) | Event::Redirect(_) | Event::Failed(_) | Event::Fence(_) => None,
    };
    events.iter().filter_map(names).collect()
}
