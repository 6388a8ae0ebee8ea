//! Decides whether a partition can be read on from its journaled offset, and which of its messages
//! are new. It does no I/O.
//!
//! An offset means something only in the log that it was read from. The topic's id shows that it is
//! the same log, and so does the last stored message, which also covers brokers that have no ids.

use super::survey::Watermarks;
use crate::kafka::offsets::{Fingerprint, Gap, GapCause, Offset, Progress};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    /// Not fetched. Each survey may change that.
    Unassigned,
    /// The topic does not have it, and nothing of it is owed.
    Absent,
    /// The last stored message is being read again.
    Verifying {
        last: Fingerprint,
        /// What it means if that has changed.
        otherwise: Gap,
    },
    Reading,
    /// Its messages were not the expected ones.
    Rejected,
}

/// One partition on one connection.
#[derive(Debug)]
pub(super) struct PartitionState {
    /// As it will be once the accepted messages are stored.
    pub progress: Progress,
    /// Where a drain stops.
    pub end: Option<Offset>,
    phase: Phase,
}

impl PartitionState {
    pub fn new(progress: Progress) -> Self {
        Self { progress, end: None, phase: Phase::Unassigned }
    }

    pub fn is_assigned(&self) -> bool {
        !matches!(self.phase, Phase::Unassigned | Phase::Absent)
    }

    /// Whether its offset is known to be one of the partition as that is now.
    pub fn is_verified(&self) -> bool {
        matches!(self.phase, Phase::Reading | Phase::Absent)
    }

    /// Whether it has been assigned, and has no use for more messages.
    pub fn has_ended(&self) -> bool {
        let is_at_end = self.end.is_some_and(|end| self.progress.next >= end);
        self.phase == Phase::Rejected || (self.phase == Phase::Reading && is_at_end)
    }

    /// Whether nothing more will be read unless something changes.
    pub fn is_settled(&self) -> bool {
        let is_held = self.phase == Phase::Unassigned && self.progress.gap.is_some();
        self.has_ended() || is_held || self.phase == Phase::Absent
    }

    /// Whether a message is due, if the partition ends at `high`.
    pub fn awaits_message(&self, high: Offset) -> bool {
        match self.phase {
            Phase::Verifying { .. } => true,
            Phase::Reading => !self.has_ended() && self.progress.next < high,
            Phase::Unassigned | Phase::Absent | Phase::Rejected => false,
        }
    }

    /// The offset to fetch from, or else `progress` has a gap. The watermarks must be newer than
    /// `progress`.
    pub fn assign(&mut self, topic_id: Option<&str>, marks: Watermarks) -> Option<Offset> {
        let (Progress { next, last, gap, .. }, Watermarks { low, high }) =
            (self.progress.clone(), marks);
        let is_same_topic = self.progress.topic_id.as_deref().zip(topic_id).map(|(a, b)| a == b);
        let diverged_before = |offset: Offset| match (is_same_topic, gap) {
            (Some(true), Some(Gap { cause: GapCause::Truncated, resume_at })) => {
                Gap { cause: GapCause::Truncated, resume_at: resume_at.min(offset) }
            }
            (Some(true), _) => Gap { cause: GapCause::Truncated, resume_at: offset },
            _ => Gap { cause: GapCause::Recreated, resume_at: low },
        };
        // A log that was once seen to differ needs proof, since it may just have grown past `next`.
        let needs_proof = gap.is_some_and(|gap| match gap.cause {
            GapCause::Deleted => false,
            GapCause::Recreated => is_same_topic != Some(true),
            GapCause::Truncated => true,
        });
        (self.phase, self.progress.gap) = (Phase::Unassigned, gap.filter(|_| needs_proof));
        if is_same_topic == Some(false) || high < next {
            self.progress.gap = Some(diverged_before(high));
        } else if let Some(last) = last.filter(|last| last.offset >= low) {
            self.phase = Phase::Verifying { last, otherwise: diverged_before(last.offset) };
            return Some(last.offset);
        } else if !needs_proof && low > next {
            self.progress.gap = Some(Gap { cause: GapCause::Deleted, resume_at: low });
        } else if !needs_proof {
            self.phase = Phase::Reading;
            return Some(next);
        }
        None
    }

    /// The topic has fewer partitions than this one's number. Kafka never removes one, so either
    /// the topic was recreated or the broker that said so is behind.
    pub fn set_absent(&mut self, topic_id: Option<&str>) {
        let Progress { next, topic_id: known, .. } = &self.progress;
        if known.is_none() && *next == 0 {
            self.phase = Phase::Absent;
        } else if known.is_none() || known.as_deref() != topic_id {
            self.progress.gap = Some(Gap { cause: GapCause::Recreated, resume_at: 0 });
        }
    }

    /// Takes the id of the topic that is being fetched. False if that is another topic, whose
    /// messages must not be stored.
    pub fn adopt_topic_id(&mut self, id: &str) -> bool {
        match (&self.progress.topic_id, self.phase) {
            (Some(known), Phase::Verifying { .. } | Phase::Reading) => return known == id,
            (None, Phase::Reading) => self.progress.topic_id = Some(id.to_owned()),
            _ => {}
        }
        true
    }

    /// Whether the message at `offset` is to be stored.
    pub fn accept(&mut self, offset: Offset, hash: impl FnOnce() -> u64) -> bool {
        match self.phase {
            Phase::Verifying { last, .. } if offset == last.offset && hash() == last.hash => {
                (self.phase, self.progress.gap) = (Phase::Reading, None);
            }
            // No message was at these offsets, or not this one.
            Phase::Verifying { last, otherwise }
                if (last.offset..self.progress.next).contains(&offset) =>
            {
                (self.phase, self.progress.gap) = (Phase::Rejected, Some(otherwise));
            }
            _ => self.pass_to(offset),
        }
        let is_new = self.phase == Phase::Reading && offset == self.progress.next;
        if !is_new || self.has_ended() {
            return false;
        }
        self.progress.next += 1;
        true
    }

    /// There is no further message before `offset`: the offsets between are of transaction markers,
    /// aborted messages, or messages that compaction has removed.
    pub fn pass_to(&mut self, offset: Offset) {
        if matches!(self.phase, Phase::Verifying { .. }) && offset >= self.progress.next {
            self.phase = if self.progress.gap.is_some() { Phase::Rejected } else { Phase::Reading };
        }
        if self.phase == Phase::Reading {
            let offset = self.end.map_or(offset, |end| end.min(offset));
            self.progress.next = self.progress.next.max(offset);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use GapCause::{Deleted, Recreated, Truncated};

    /// Has stored the message at offset 8, and passed a transaction's marker at 9.
    fn stored(topic_id: Option<&str>) -> PartitionState {
        let (topic_id, last) = (topic_id.map(Into::into), Some(Fingerprint { offset: 8, hash: 1 }));
        PartitionState::new(Progress { next: 10, topic_id, last, ..Progress::default() })
    }

    fn marks(low: Offset, high: Offset) -> Watermarks {
        Watermarks { low, high }
    }

    fn gap_of(state: &PartitionState) -> Option<(GapCause, Offset)> {
        state.progress.gap.map(|gap| (gap.cause, gap.resume_at))
    }

    #[test]
    fn watermarks_and_ids_decide_between_reading_and_each_gap() {
        for (ours, theirs, low, high, from, gap) in [
            (Some("a"), Some("a"), 0, 20, Some(8), None),
            (Some("a"), Some("a"), 10, 10, Some(10), None),
            (Some("a"), Some("a"), 11, 20, None, Some((Deleted, 11))),
            (Some("a"), Some("a"), 0, 5, None, Some((Truncated, 5))),
            (Some("a"), Some("b"), 2, 20, None, Some((Recreated, 2))),
            (None, None, 0, 5, None, Some((Recreated, 0))),
        ] {
            let mut state = stored(ours);
            assert_eq!((state.assign(theirs, marks(low, high)), gap_of(&state)), (from, gap));
        }
    }

    #[test]
    fn the_last_stored_message_shows_whether_the_log_is_the_same() {
        for (offset, hash, is_stored, gap) in [
            (8, 1, false, None),
            (8, 2, false, Some((Recreated, 0))),
            (9, 1, false, Some((Recreated, 0))),
            // Compaction has removed it.
            (12, 2, true, None),
        ] {
            let mut state = stored(None);
            state.assign(None, marks(0, 20));
            assert_eq!((state.accept(offset, || hash), gap_of(&state)), (is_stored, gap));
            assert_eq!(state.accept(15, || 0), gap.is_none());
            assert_eq!(state.progress.next, if gap.is_none() { 16 } else { 10 });
        }
    }

    #[test]
    fn a_log_that_was_too_short_is_not_trusted_once_it_has_grown() {
        let mut state = stored(Some("a"));
        state.assign(Some("a"), marks(0, 5));
        assert_eq!(state.assign(Some("a"), marks(9, 20)), None);
        assert_eq!(state.assign(Some("a"), marks(0, 20)), Some(8));
        assert!(!state.accept(8, || 2) && !state.accept(10, || 0));
        assert_eq!(gap_of(&state), Some((Truncated, 5)));
    }

    #[test]
    fn a_drain_passes_markers_and_stops_at_its_end() {
        let mut state = stored(None);
        state.end = Some(13);
        state.assign(None, marks(10, 13));
        assert!(state.accept(10, || 0) && !state.has_ended());
        assert!(!state.accept(14, || 0) && state.has_ended());
        state.pass_to(20);
        assert_eq!(state.progress.next, 13);
    }
}
