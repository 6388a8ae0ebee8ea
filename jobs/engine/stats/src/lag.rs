//! Lag over time. A finished task tells when its oldest record came and when it left, so past lag
//! is worked out, not sampled: it is right even for hours in which no process ran.

use std::collections::BTreeMap;
use std::time::Duration;

use logferry_home::journal::Done;
use logferry_record::Timestamp;

use crate::computation::{MINUTE, round_down};

/// One shard's finished tasks, by the minute in which they finished: when the oldest of their
/// records was received, and the longest that one waited.
#[derive(Default)]
pub(crate) struct LagHistory(BTreeMap<Timestamp, (Timestamp, Duration)>);

impl LagHistory {
    pub fn add(&mut self, Done { cut, finished, .. }: &Done) {
        let (received, wait) = (cut.first_time, finished.since(cut.first_time));
        let (oldest, longest) =
            self.0.entry(round_down(*finished, MINUTE)).or_insert((received, wait));
        (*oldest, *longest) = (received.min(*oldest), wait.max(*longest));
    }

    pub fn forget_before(&mut self, time: Timestamp) {
        self.0 = self.0.split_off(&time);
    }

    /// The longest wait that ended in `minute`, and when the oldest of those records came.
    fn in_minute(&self, minute: Timestamp) -> Option<(Timestamp, Duration)> {
        self.0.get(&minute).copied()
    }
}

/// The peak lag over `shards` in each of `minutes`, which run without a gap up to `now`.
pub(crate) fn peaks(
    shards: &[&LagHistory],
    minutes: &[Timestamp],
    now: Timestamp,
    lag_now: Duration,
) -> Vec<Duration> {
    let mut peaks = vec![Duration::ZERO; minutes.len()];
    // Of the records that were unfinished at the end of the current minute, or came after it.
    let mut oldest = now - lag_now;
    for (&minute, peak) in minutes.iter().zip(&mut peaks).rev() {
        *peak = now.min(minute + MINUTE).since(oldest);
        for (received, wait) in shards.iter().filter_map(|lag| lag.in_minute(minute)) {
            (oldest, *peak) = (oldest.min(received), wait.max(*peak));
        }
    }
    peaks
}
