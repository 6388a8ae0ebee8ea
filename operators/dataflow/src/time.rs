//! The dataflow's timestamp, and the timely types that depend on it.

use logferry_record::Timestamp;
use serde::{Deserialize, Serialize};
use timely::PartialOrder;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::{Scope, StreamVec};
use timely::order::TotalOrder;
use timely::progress::timestamp::Refines;
use timely::progress::{Antichain, PathSummary};

/// An epoch, a receive time and a loop counter, ordered in that order. A window's first attempt is sent at
/// the receive time of its first batch, and each trip around a feedback edge adds one to the counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time {
    /// How often the logstore's time had been reset. Receive time starts afresh in each epoch.
    pub epoch: u32,
    /// When the records were received.
    pub received: Timestamp,
    /// How many attempts came before.
    pub attempt: u32,
}

/// The summary of a feedback edge.
pub const NEXT_ATTEMPT: u32 = 1;

/// The scope of one job.
pub type JobScope<'scope> = Scope<'scope, Time>;
/// A stream in a job's scope.
pub type JobStream<'scope, Message> = StreamVec<'scope, Time, Message>;

pub(crate) type Capability = timely::dataflow::operators::Capability<Time>;
pub(crate) type VecBuilder<Message> = CapacityContainerBuilder<Vec<Message>>;

/// The connection of an input whose frontier does not hold back the operator's outputs.
pub(crate) const UNCONNECTED: [(usize, Antichain<u32>); 0] = [];

impl Time {
    /// The earliest time in `epoch`.
    pub fn start_of(epoch: u32) -> Self {
        Self { epoch, received: Timestamp::from_nanos(i64::MIN), attempt: 0 }
    }

    /// The first attempt at what was received at `received`, in the same epoch.
    pub fn at(self, received: Timestamp) -> Self {
        Self { received, attempt: 0, ..self }
    }
}

/// Moves `capability` on to `time`, unless it is there already.
pub(crate) fn advance(capability: &mut Capability, time: Time) {
    if time > *capability.time() {
        capability.downgrade(&time);
    }
}

/// As [`advance`], to a receive time in the capability's epoch.
pub(crate) fn advance_received(capability: &mut Capability, received: Timestamp) {
    advance(capability, capability.time().at(received));
}

impl PartialOrder for Time {
    fn less_equal(&self, other: &Self) -> bool {
        self <= other
    }
}

impl TotalOrder for Time {}

impl timely::progress::Timestamp for Time {
    type Summary = u32;

    fn minimum() -> Self {
        Self::start_of(0)
    }
}

impl PathSummary<Time> for u32 {
    fn results_in(&self, time: &Time) -> Option<Time> {
        Some(Time { attempt: time.attempt.checked_add(*self)?, ..*time })
    }

    fn followed_by(&self, other: &Self) -> Option<Self> {
        self.checked_add(*other)
    }
}

impl Refines<()> for Time {
    fn to_inner((): ()) -> Self {
        timely::progress::Timestamp::minimum()
    }

    fn to_outer(self) {}

    fn summarize(_: u32) {}
}
