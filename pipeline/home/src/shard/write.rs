//! Appending to a shard. Appends that wait together go into one entry and share its fsync.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock, PoisonError};
use std::time::Duration;

use logferry_record::Timestamp;
use logferry_sequence::Body;

use super::event_times::EventBound;
use super::{Bookmark, ProducerSequence, Shard, ShardEntry, ShardState, ShardTail};
use crate::epochs::CLOCK_SKEW_MAX;
use crate::home::lock;
use crate::{HomeError, Id, Ledger, Payload};

/// How far after its shard's time a batch is stamped, while that is ahead of the clock. Far less
/// than an append takes, so that the clock still catches up.
const STAMP_JITTER_MAX: Duration = Duration::from_micros(1);

/// How an append ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Receipt {
    /// It is durable, by this call or an earlier one with its producer sequence.
    Stored,
    /// The shard is sealed, and never took it.
    Sealed,
}

/// The appends that wait for the next entry.
#[derive(Default)]
pub(super) struct Queue {
    requests: Vec<Request>,
    has_writer: bool,
}

struct Request {
    payload: Payload,
    sequence: Option<ProducerSequence>,
    receive_time: Option<Timestamp>,
    answer: Arc<OnceLock<Result<Receipt, HomeError>>>,
}

impl Request {
    fn finish(&self, answer: Result<Receipt, HomeError>) {
        self.answer.get_or_init(|| answer);
    }

    /// The answer, if it needs no write.
    fn answer_from(&self, state: &ShardState) -> Option<Result<Receipt, HomeError>> {
        let last = state.tail.time;
        match self.receive_time {
            _ if self.sequence.as_ref().is_some_and(|sequence| state.has_taken(sequence)) => {
                Some(Ok(Receipt::Stored))
            }
            _ if state.tail.sealed => Some(Ok(Receipt::Sealed)),
            Some(time) if time < last => Some(Err(HomeError::Refused(format!(
                "the receive time {time} is before the shard's last, {last}"
            )))),
            _ => None,
        }
    }
}

impl Shard {
    /// Appends `payload` whole or not at all, as received at `receive_time` or else now.
    pub(crate) fn append(
        &self,
        payload: Payload,
        sequence: Option<ProducerSequence>,
        receive_time: Option<Timestamp>,
    ) -> Result<Receipt, HomeError> {
        let answer = Arc::new(OnceLock::new());
        let mut queue = lock(&self.queue);
        queue.requests.push(Request { payload, sequence, receive_time, answer: answer.clone() });
        // Waiting on the ledger instead would keep an answered caller behind the next fsync too.
        let waits = |queue: &mut Queue| queue.has_writer && answer.get().is_none();
        let mut queue =
            self.written.wait_while(queue, waits).unwrap_or_else(PoisonError::into_inner);
        // The last writer may have written for us; if not, we write for all who wait.
        if answer.get().is_none() {
            queue.has_writer = true;
            drop(queue);
            self.write_queue();
        }
        let answer = answer.get().expect("each request is answered").clone();
        answer.map_err(|error| error.at(&self.label))
    }

    /// Answers all that wait, and makes way for the next writer.
    fn write_queue(&self) {
        let mut ledger = lock(&self.ledger);
        let mut requests = std::mem::take(&mut lock(&self.queue).requests);
        if let Err(error) = self.commit(&mut ledger, &mut requests) {
            requests.iter().for_each(|request| request.finish(Err(error.clone())));
        }
        drop(ledger);
        lock(&self.queue).has_writer = false;
        self.written.notify_all();
    }

    fn commit(
        &self,
        ledger: &mut Ledger<ShardState>,
        requests: &mut Vec<Request>,
    ) -> Result<(), HomeError> {
        if ledger.next() == 0 {
            ledger.refresh()?;
        }
        loop {
            // A stale state is safe here: sequences, seals and times only ever move one way.
            requests.retain(|request| {
                request.answer_from(ledger.state()).inspect(|a| request.finish(a.clone()));
                request.answer.get().is_none()
            });
            let Some(first) = requests.first() else { return Ok(()) };
            let mut keys = HashSet::new();
            let joins = |request: &&Request| {
                request.receive_time == first.receive_time
                    && request
                        .sequence
                        .as_ref()
                        .is_none_or(|sequence| keys.insert(sequence.key.clone()))
            };
            let group: Vec<&Request> = requests.iter().take_while(joins).collect();

            let time = first.receive_time.unwrap_or_else(|| self.clock.now());
            let mut entry = ShardEntry {
                batches: group.iter().flat_map(|request| request.payload.heads()).collect(),
                sequences: group.iter().filter_map(|request| request.sequence.clone()).collect(),
                ..self.next_entry(ledger, time)?
            };
            // While the shard is ahead of the clock, a home that is restored would repeat both the
            // cursors and the times of batches that it has lost, and so their objects' keys.
            if first.receive_time.is_none() && entry.time > time {
                let nanos = Id::random().number() % u64::from(STAMP_JITTER_MAX.subsec_nanos());
                entry.time = entry.time + Duration::from_nanos(1 + nanos);
            }
            let data: Vec<&dyn Body> = group.iter().map(|r| &r.payload as &dyn Body).collect();
            if self.announced(|| ledger.append_with(entry, &data, false))? {
                group.iter().for_each(|request| request.finish(Ok(Receipt::Stored)));
            }
        }
    }

    /// Runs `append` under activity notes that are recent, also if it turns out to be slow.
    fn announced(
        &self,
        append: impl FnOnce() -> Result<bool, HomeError>,
    ) -> Result<bool, HomeError> {
        let renew = || self.activity.iter().for_each(|activity| activity.renew());
        renew();
        append().inspect(|_| renew())
    }

    /// An empty entry. The first one waits for the parents' seals, and starts from their time, so
    /// that a key's records stay in order across a split or merge.
    fn next_entry(
        &self,
        ledger: &Ledger<ShardState>,
        time: Timestamp,
    ) -> Result<ShardEntry, HomeError> {
        let ShardTail { end, time: last, .. } = ledger.state().tail;
        let (now, mut time) = (self.clock.now(), time.max(last));
        if ledger.next() == 0 {
            for parent in &self.parents {
                let sealed_at = parent.seal()?.time;
                if self.inherits_time {
                    time = time.max(sealed_at);
                }
            }
        }
        let clock = (time > now + CLOCK_SKEW_MAX).then_some(now);
        let (batches, sequences) = Default::default();
        let events = Some(ledger.state().events.unwrap_or(EventBound::empty(end.cursor)));
        Ok(ShardEntry { begin: end, time, clock, batches, sequences, seals: false, events })
    }

    /// Appends empty entries for as long as one `is_needed`.
    fn append_empty(
        &self,
        is_needed: impl Fn(&Ledger<ShardState>) -> bool,
        time: Timestamp,
        seals: bool,
    ) -> Result<ShardTail, HomeError> {
        let mut ledger = lock(&self.ledger);
        let mut append = || {
            ledger.refresh()?;
            while is_needed(&ledger) {
                let seals = seals || ledger.state().tail.sealed;
                let entry = ShardEntry { seals, ..self.next_entry(&ledger, time)? };
                // With a snapshot, all that came before can be removed and its producer sequences still hold.
                self.announced(|| ledger.append_with(entry, &[], true))?;
            }
            Ok(ledger.state().tail)
        };
        append().map_err(|error: HomeError| error.at(&self.label))
    }

    /// Makes the shard read-only. Only a shard that the catalog gives children may be sealed.
    pub fn seal(&self) -> Result<ShardTail, HomeError> {
        self.append_empty(|ledger| !ledger.state().tail.sealed, Timestamp::default(), true)
    }

    /// Makes sure that nothing will be received before `time`, whatever a writer's clock says.
    pub fn promise(&self, time: Timestamp) -> Result<ShardTail, HomeError> {
        let is_behind = |ShardTail { time: last, sealed, .. }| !sealed && last < time;
        self.append_empty(|ledger| is_behind(ledger.state().tail), time, false)
    }

    /// Appends an empty entry to an open shard, which release 0.1.0 cannot append after.
    pub(crate) fn fence(&self) -> Result<(), HomeError> {
        let mut ledger = lock(&self.ledger);
        ledger.refresh()?;
        while !ledger.state().tail.sealed {
            let entry = self.next_entry(&ledger, Timestamp::default())?;
            if ledger.append(entry)? {
                break;
            }
        }
        Ok(())
    }

    /// Removes the entries before `floor`, which the catalog has already published.
    pub(crate) fn trim(&self, floor: Bookmark) -> Result<(), HomeError> {
        // The newest snapshot and all after it have to stay, so a snapshot at the floor comes first.
        let is_needed = |it: &Ledger<ShardState>| it.snapshot_at() < floor.position.min(it.next());
        let appended = self.append_empty(is_needed, Timestamp::default(), false);
        // A full disk fails that append, and removing less may make room for it.
        lock(&self.ledger).trim(floor.position).map_err(|error| error.at(&self.label))?;
        appended.map(drop)
    }
}
