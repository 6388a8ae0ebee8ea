//! How far a job is behind its partitions, in messages and in time.

use std::collections::BTreeMap;

use logferry_record::Timestamp;

use crate::kafka::offsets::{Offset, PartitionId};
use crate::source::SourceStatus;

/// Where a partition ended at some time.
#[derive(Clone, Copy)]
struct End {
    offset: Offset,
    at: Timestamp,
}

struct PartitionLag {
    latest: End,
    /// The end that the job is working towards. A busy partition's latest one is never reached.
    target: End,
    /// The time of the last end that was reached.
    caught_up: Option<Timestamp>,
}

#[derive(Default)]
pub(super) struct Lag(BTreeMap<PartitionId, PartitionLag>);

impl Lag {
    /// The partition ended at `offset` at that time.
    pub fn observe(&mut self, id: PartitionId, offset: Offset, at: Timestamp) {
        let end = End { offset, at };
        let new = PartitionLag { latest: end, target: end, caught_up: None };
        self.0.entry(id).or_insert(new).latest = end;
    }

    /// Where the partition was last seen to end.
    pub fn end_of(&self, id: &PartitionId) -> Option<Offset> {
        self.0.get(id).map(|lag| lag.latest.offset)
    }

    /// Adds a partition that is stored up to `next` to `status`. One that `is_held` stays behind.
    pub fn add_to(
        &mut self,
        status: &mut SourceStatus,
        id: &PartitionId,
        next: Offset,
        is_held: bool,
    ) {
        let Some(lag) = self.0.get_mut(id) else {
            status.caught_up = None;
            return;
        };
        for end in [lag.target, lag.latest] {
            if next >= end.offset && !is_held {
                (lag.caught_up, lag.target) = (Some(end.at), lag.latest);
            }
        }
        status.caught_up = status.caught_up.min(lag.caught_up);
        if next < lag.latest.offset {
            status.unread_records += lag.latest.offset.abs_diff(next);
            let since = status.unread_since.get_or_insert(lag.target.at);
            *since = lag.target.at.min(*since);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_that_never_pauses_is_still_caught_up_to_some_time() {
        let (mut lag, id) = (Lag::default(), PartitionId { topic: "a".into(), partition: 0 });
        let mut step = |second: i64, end: Offset, next: Offset| {
            lag.observe(id.clone(), end, Timestamp::from_nanos(second));
            let mut status = SourceStatus { caught_up: Some(Timestamp::MAX), ..Default::default() };
            lag.add_to(&mut status, &id, next, false);
            (status.caught_up.map(Timestamp::nanos), status.unread_records)
        };
        assert_eq!(step(1, 10, 5), (None, 5));
        assert_eq!(step(2, 20, 15), (Some(1), 5));
        assert_eq!(step(3, 30, 19), (Some(1), 11));
        assert_eq!(step(4, 40, 40), (Some(4), 0));
    }
}
