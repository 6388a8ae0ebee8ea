//! A shard's cutter and schedule, kept in step. The [`Cutter`] turns batch headers into windows,
//! and the [`Schedule`] takes windows through the journal, their attempts and their commit.

use logferry_home::Bookmark;
use logferry_home::journal::Progress;
use logferry_record::Timestamp;

use super::cutter::{Cutter, Limits};
use super::schedule::Schedule;
use crate::config::TaskPolicy;

pub(super) struct Tasks {
    pub cutter: Cutter,
    pub schedule: Schedule,
    start: Bookmark,
}

impl Tasks {
    /// Goes on from a journal, or from `start` if nothing has been cut.
    pub fn new(progress: Progress, start: Bookmark) -> Self {
        let cutter =
            Cutter::new(progress.cut_to.unwrap_or(start).max(start), progress.cut_to.is_some());
        Self { cutter, schedule: Schedule::new(progress), start }
    }

    /// Takes in the journal as it stands after an append. If another process has cut differently,
    /// reading starts again where that one left off.
    pub fn adopt(&mut self, progress: Progress) {
        let resume = progress.cut_to.unwrap_or(self.start).max(self.start);
        let has_begun = progress.cut_to.is_some();
        if !self.schedule.adopt(progress) {
            self.cutter.restart(resume, has_begun);
        }
    }

    /// Goes on from `start`, because nothing before it is left to cut.
    pub fn skip_to(&mut self, start: Bookmark) {
        self.start = start;
        self.schedule.drop_proposals();
        self.cutter.restart(start, self.schedule.progress().cut_to.is_some());
    }

    /// Proposes each complete window that there is room for. True if one was left because the job
    /// `may_cut` none yet, or has a later version that is still to arrive.
    pub fn cut(&mut self, limits: Limits, policy: &TaskPolicy, may_cut: bool) -> bool {
        while self.schedule.has_room(policy)
            && let Some(window) = self.cutter.complete_window(limits)
        {
            if !may_cut || self.schedule.is_fenced(policy) {
                return true;
            }
            self.cutter.remove_window();
            self.schedule.propose(window, policy);
        }
        false
    }

    /// Everything before this place is done.
    pub fn done_to(&self) -> Bookmark {
        self.schedule.progress().done_to().unwrap_or(self.start)
    }

    /// Everything received before this is done.
    pub fn low_watermark(&self) -> Timestamp {
        self.schedule.first_time().unwrap_or_else(|| self.cutter.low_watermark())
    }
}
