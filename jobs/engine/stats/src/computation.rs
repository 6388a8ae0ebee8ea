//! The differential dataflow. Its timestamp is the wall clock, in nanoseconds.
//!
//! An attempt joins each period that it belongs to, in its shard and in its job, and is retracted
//! when that period has moved past it. Attempts that leave together are summed first, so memory
//! follows the number of shards and minutes, not the number of tasks.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use differential_dataflow::difference::{Abelian, Semigroup};
use differential_dataflow::input::{Input, InputSession};
use differential_dataflow::operators::CountTotal;
use differential_dataflow::{AsCollection, VecCollection};
use logferry_home::Id;
use logferry_record::{ShardId, Timestamp};
use logferry_runtime::{Clock, SystemClock};
use serde::{Deserialize, Serialize};
use timely::communication::Allocator;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::ProbeHandle;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;
use timely::worker::Worker;

use crate::report::Totals;
use crate::sums::Sums;

pub(crate) const MINUTE: Duration = Duration::from_mins(1);
pub(crate) const DAY: Duration = Duration::from_hours(24);

/// The start of the `step` of the clock that `time` lies in.
pub(crate) fn round_down(time: Timestamp, step: Duration) -> Timestamp {
    time - Duration::from_nanos(time.nanos().rem_euclid(step.as_nanos() as i64) as u64)
}

/// The time over which a row sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Period {
    Last5Minutes,
    LastHour,
    LastDay,
    Minute(Timestamp),
}

/// Which row of totals is meant. With no shard, it is the whole job's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Row {
    pub job: Id,
    pub shard: Option<ShardId>,
    pub period: Period,
}

/// Where and when an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Attempt {
    pub job: Id,
    pub shard: ShardId,
    pub ended: Timestamp,
}

impl Attempt {
    /// The rows that it counts in, each with the time at which it stops counting.
    fn rows(self) -> impl Iterator<Item = (Row, Timestamp)> {
        let Self { job, shard, ended } = self;
        let minute = round_down(ended, MINUTE);
        let periods = [
            (Period::Last5Minutes, round_down(ended, Duration::from_secs(10)) + 5 * MINUTE),
            (Period::LastHour, minute + 60 * MINUTE),
            (Period::LastDay, minute + DAY),
            (Period::Minute(minute), minute + DAY),
        ];
        periods.into_iter().flat_map(move |(period, expiry)| {
            [None, Some(shard)].map(|shard| (Row { job, shard, period }, expiry))
        })
    }
}

/// Lets each update through, and retracts it at its expiry.
///
/// Retractions wait here, by time. Sent on with their future times, they would all be looked at by
/// the arrangement each time the clock moves.
fn expire(
    updates: VecCollection<'_, i64, (Row, Timestamp), Sums>,
) -> VecCollection<'_, i64, Row, Sums> {
    type Builder = CapacityContainerBuilder<Vec<(Row, i64, Sums)>>;
    let stream =
        updates.inner.unary_frontier::<Builder, _, _, _>(Pipeline, "Expire", |first, _| {
            let (mut capability, mut due) = (Some(first), BTreeMap::<(i64, Row), Sums>::new());
            move |(input, frontier), output| {
                let Some(held) = &mut capability else { return };
                let mut session = output.session(&*held);
                input.for_each(|_, updates| {
                    for ((row, expiry), time, sums) in updates.drain(..) {
                        if time < expiry.nanos() {
                            due.entry((expiry.nanos(), row)).or_default().plus_equals(&sums);
                            session.give((row, time, sums));
                        }
                    }
                });
                let open = frontier.frontier().first().copied();
                while let Some(next) = due.first_entry().filter(|next| Some(next.key().0) < open) {
                    let ((time, row), mut sums) = next.remove_entry();
                    sums.negate();
                    session.give((row, time, sums));
                }
                drop(session);
                match open {
                    Some(time) => held.downgrade(&time),
                    None => capability = None,
                }
            }
        });
    stream.as_collection()
}

/// A worker that runs only when its owner steps it, and has no peers.
pub(crate) fn single_thread_worker() -> Worker {
    let allocator = Allocator::Thread(Default::default());
    Worker::new(timely::WorkerConfig::default(), allocator, Some(SystemClock.instant()))
}

/// The dataflow, its worker and its present output.
pub(crate) struct Computation {
    attempts: InputSession<i64, Attempt, Sums>,
    probe: ProbeHandle<i64>,
    /// Rows with nothing in them are absent.
    rows: Rc<RefCell<BTreeMap<Row, Totals>>>,
    worker: Worker,
}

impl Computation {
    pub fn new(mut worker: Worker) -> Self {
        let (probe, rows) = (ProbeHandle::new(), Rc::new(RefCell::new(BTreeMap::new())));
        let output = rows.clone();
        let attempts = worker.dataflow(|scope| {
            let (input, attempts) = scope.new_collection();
            expire(attempts.flat_map(Attempt::rows))
                .count_total()
                .map(|(row, sums)| (row, sums.totals()))
                // A row's changes come in order: the old totals go, and then the new ones come.
                .inspect(move |&((row, totals), _, change)| {
                    match change {
                        1 => output.borrow_mut().insert(row, totals),
                        _ => output.borrow_mut().remove(&row),
                    };
                })
                .probe_with(&probe);
            input
        });
        Self { attempts, probe, rows, worker }
    }

    /// The earliest time that it can still be brought to.
    pub fn time(&self) -> Timestamp {
        Timestamp::from_nanos(*self.attempts.time())
    }

    /// Adds `attempts`, and brings the output up to `now`.
    pub fn advance(&mut self, now: Timestamp, attempts: Vec<(Attempt, Sums)>) {
        let time = now.max(self.time()).nanos();
        self.attempts.advance_to(time);
        attempts.into_iter().for_each(|(attempt, sums)| self.attempts.update(attempt, sums));
        self.attempts.advance_to(time + 1);
        self.attempts.flush();
        self.worker.step_while(|| self.probe.less_equal(&time));
    }

    pub fn totals(&self, row: Row) -> Totals {
        self.rows.borrow().get(&row).copied().unwrap_or_default()
    }

    #[cfg(test)]
    pub fn row_count(&self) -> usize {
        self.rows.borrow().len()
    }
}
