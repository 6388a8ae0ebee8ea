//! The tasks in a job's journals, and whether their ranges and counts add up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use logferry_home::Job;
use logferry_home::journal::{Cut, Done, Event};
use logferry_objects::WindowId;
use logferry_record::{Cursor, ShardId};

use super::report::{Finding, Kind};

pub(super) struct Tasks {
    job: Arc<Job>,
    pub finished: Vec<(ShardId, Cut)>,
    pub open: BTreeMap<(ShardId, u64), Cut>,
    /// Windows that may have left objects under an earlier version.
    pub replanned: BTreeSet<WindowId>,
    pub faults: Vec<Finding>,
    /// The index in `finished` of each task that wrote objects.
    by_window: BTreeMap<WindowId, usize>,
    checked_to: BTreeMap<ShardId, Cursor>,
}

impl Tasks {
    pub fn new(job: Arc<Job>) -> Self {
        let (finished, open, replanned, faults, by_window, checked_to) = Default::default();
        Self { job, finished, open, replanned, faults, by_window, checked_to }
    }

    /// The finished task that wrote `window`.
    pub fn that_wrote(&self, window: WindowId) -> Option<Cut> {
        Some(self.finished[*self.by_window.get(&window)?].1)
    }

    /// Takes the next event of a shard's journal.
    pub fn add(&mut self, shard: ShardId, event: &Event) {
        match event {
            Event::Cut(cut) => drop(self.open.insert((shard, cut.task), *cut)),
            Event::Replan(task, version) => {
                if let Some(cut) = self.open.get_mut(&(shard, *task)) {
                    cut.version = *version;
                    self.replanned.insert(WindowId::of(shard, cut));
                }
            }
            Event::Done(done) => {
                self.open.remove(&(shard, done.cut.task));
                self.check_range(shard, &done.cut);
                self.check_rows(shard, done);
                if !done.output.objects.is_empty() {
                    self.by_window.insert(WindowId::of(shard, &done.cut), self.finished.len());
                }
                self.finished.push((shard, done.cut));
            }
            Event::Result(..) | Event::Failed(_) | Event::Redirect(_) | Event::Fence(_) => {}
        }
    }

    /// After the last event, checks the ranges of the unfinished tasks.
    pub fn finish(&mut self) {
        self.open.clone().into_iter().for_each(|((shard, _), cut)| self.check_range(shard, &cut));
    }

    fn fault(&mut self, shard: ShardId, message: String) {
        let (kind, shard) = (Kind::Journal, Some(shard));
        self.faults.push(Finding { kind, object: None, shard, message, repaired: false });
    }

    fn check_range(&mut self, shard: ShardId, cut: &Cut) {
        // A job that starts at a time passes over what was received before it.
        let start = self.job.start_time.is_none().then(|| self.job.start_in(shard).cursor);
        let begin = cut.begin.cursor;
        match self.checked_to.insert(shard, cut.end.cursor).or(start) {
            Some(end) if end < begin => {
                self.fault(shard, format!("no task has cursors {end} to {begin}"))
            }
            Some(end) if end > begin => {
                self.fault(shard, format!("two tasks have cursors {begin} to {end}"))
            }
            _ => {}
        }
    }

    fn check_rows(&mut self, shard: ShardId, Done { cut, output, .. }: &Done) {
        let rows: u64 = output.objects.iter().map(|object| object.rows).sum();
        let records =
            cut.records().saturating_sub(output.skipped + output.filtered + output.adopted);
        if rows != records {
            let (begin, end) = (cut.begin.cursor, cut.end.cursor);
            let message = format!(
                "cursors {begin} to {end} hold {records} records, and their objects {rows} rows"
            );
            self.fault(shard, message);
        }
    }
}
