//! Following one journal. Each entry is handed out once, even if a read fails half way.
//!
//! What is new is read from its end backwards, and only as far as it is still of interest. So the
//! first look costs a day of history, however old the job is.

use std::ops::Range;

use logferry_home::HomeError;
use logferry_home::journal::{Event, Journal};
use logferry_record::Timestamp;

const PAGE_ENTRIES: u64 = 256;

pub(crate) struct JournalFollower {
    journal: Journal,
    /// Where the journal ended at the last look.
    known: u64,
    /// The positions before that which have yet to be read.
    unread: Range<u64>,
}

impl JournalFollower {
    pub fn new(journal: Journal) -> Self {
        Self { journal, known: 0, unread: 0..0 }
    }

    /// Hands out the events since the last call, a page at a time, in no particular order. Those
    /// from before `since` may be left out.
    pub fn catch_up(
        &mut self,
        since: Timestamp,
        mut take: impl FnMut(Vec<Event>),
    ) -> Result<(), HomeError> {
        self.read_back(since, &mut take)?;
        self.journal.refresh()?;
        (self.unread, self.known) = (self.known..self.journal.next(), self.journal.next());
        self.read_back(since, &mut take)
    }

    fn read_back(
        &mut self,
        since: Timestamp,
        take: &mut impl FnMut(Vec<Event>),
    ) -> Result<(), HomeError> {
        while !self.unread.is_empty() {
            let Range { start, end } = self.unread;
            let begin = start.max(end.saturating_sub(PAGE_ENTRIES));
            let page = self.journal.history(begin, (end - begin) as usize)?;
            let is_trimmed = page.first().is_none_or(|first| first.position > begin);
            let entries = page.into_iter().filter(|entry| entry.position < end);
            let events: Vec<_> = entries.flat_map(|entry| entry.event).collect();
            // A `Done` has the time of its append, so nothing before it is younger.
            let is_old =
                |event: &Event| matches!(event, Event::Done(done) if done.finished < since);
            self.unread.end = if is_trimmed || events.iter().any(is_old) { start } else { begin };
            take(events);
        }
        Ok(())
    }
}
