//! What repair and backup need of a shard.

use std::ops::Range;

use logferry_record::{BatchSize, Timestamp};
use logferry_sequence::Position;

use super::{Bookmark, ProducerSequence, Shard, ShardEntry, ShardState, ShardTail};
use crate::delivery::is_job_producer;
use crate::home::lock;
use crate::ledger::read_events;
use crate::ledger::repair::Replacement;
use crate::{BatchHead, HomeError, Ledger, ShardInfo};

impl Shard {
    /// Whether it has stored the append that `sequence` stands for.
    pub(crate) fn has_taken(&self, sequence: &ProducerSequence) -> Result<bool, HomeError> {
        Ok(lock(&self.ledger).refresh()?.has_taken(sequence))
    }

    /// Where it ends, and the number of the last delivery from each job, as of one moment.
    pub(crate) fn deliveries(&self) -> Result<(ShardTail, Vec<(String, u64)>), HomeError> {
        let mut ledger = lock(&self.ledger);
        let state = ledger.refresh().map_err(|error| error.at(&self.label))?;
        let jobs = state.producers.iter().filter(|(key, _)| is_job_producer(key));
        Ok((state.tail, jobs.map(|(key, producer)| (key.clone(), producer.0)).collect()))
    }

    /// Where the oldest entry that is still stored begins, and its time.
    pub(crate) fn oldest_entry(&self) -> Result<(Bookmark, Timestamp), HomeError> {
        loop {
            match self.entry_at(self.sequence.floor()?) {
                Err(HomeError::Expired(_)) => {}
                entry => return Ok(entry?.map(|it| (it.begin, it.time)).unwrap_or_default()),
            }
        }
    }

    fn entry_at(&self, position: Position) -> Result<Option<ShardEntry>, HomeError> {
        Ok(read_events(&*self.sequence, position, 1)?.pop().map(|logged| logged.event))
    }

    /// Entries to stand in for the unreadable ones in `run`. The first has one batch, which cannot be
    /// read either and covers all that was there. If the run ends the shard, that is `known_end`.
    pub(crate) fn replacements(
        &self,
        info: &ShardInfo,
        run: Range<Position>,
        known_end: Bookmark,
    ) -> Result<Vec<Replacement>, HomeError> {
        let mut ledger = Ledger::<ShardState>::new(self.sequence.clone());
        if let Err(error) = ledger.load_before(run.start) {
            // The last snapshot before the run is gone, and its producer sequences with it.
            let tail = match (error, self.entry_at(run.start - 1)) {
                (HomeError::Damaged(_) | HomeError::Expired(_), Ok(Some(entry))) => entry.tail(),
                (HomeError::Damaged(_) | HomeError::Expired(_), _) => ShardTail {
                    end: Bookmark { position: run.start, ..info.floor },
                    ..Default::default()
                },
                (error, _) => return Err(error),
            };
            ledger.assume(ShardState { tail, ..ShardState::default() }, run.start);
        }
        let before = ledger.state().tail;
        let (end, time, seals) = match self.entry_at(run.end)? {
            Some(next) => (next.begin, before.time, before.sealed),
            None if info.children.is_empty() => {
                (known_end, before.time.max(self.clock.now()), false)
            }
            None => (known_end, before.time, true),
        };
        let replace = |_| {
            let begin = ledger.state().tail.end;
            let batches = Vec::from_iter((end.cursor > begin.cursor).then(|| BatchHead {
                size: BatchSize {
                    groups: (end.cursor.0 - begin.cursor.0) as u32,
                    records: (end.records - begin.records) as u32,
                    raw_bytes: end.raw_bytes - begin.raw_bytes,
                    times: Default::default(),
                },
                default_time: None,
                stored_bytes: end.stored_bytes - begin.stored_bytes,
            }));
            let (clock, sequences, events) = Default::default();
            ledger.replace_next(ShardEntry {
                begin,
                time,
                batches,
                clock,
                sequences,
                seals,
                events,
            })
        };
        run.map(replace).collect()
    }
}
