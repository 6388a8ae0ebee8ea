//! The retry policy for failed work: exponential backoff, for as long as the caller keeps trying.

use std::time::{Duration, Instant};

const BACKOFF_MIN: Duration = Duration::from_millis(100);
const BACKOFF_MAX: Duration = Duration::from_secs(10);

/// The pause after `failures` failures in a row: 100 ms, doubling up to ten seconds.
pub fn backoff(failures: u32) -> Duration {
    (BACKOFF_MIN * (1 << failures.saturating_sub(1).min(7))).min(BACKOFF_MAX)
}

/// The consecutive failures of one operation, and when to try it again. All times are monotonic.
#[derive(Clone, Debug)]
pub struct Retry<Error>(Option<Failures<Error>>);

#[derive(Clone, Debug)]
struct Failures<Error> {
    since: Instant,
    count: u32,
    latest: Error,
    retry_at: Instant,
}

impl<Error> Default for Retry<Error> {
    fn default() -> Self {
        Self(None)
    }
}

impl<Error> Retry<Error> {
    /// Records that a try which began at `started` has failed, and starts the [`backoff`].
    pub fn fail(&mut self, error: Error, started: Instant, now: Instant) {
        let (since, count) = self.0.as_ref().map_or((started, 1), |it| (it.since, it.count + 1));
        self.0 = Some(Failures { since, count, latest: error, retry_at: now + backoff(count) });
    }

    /// Records a success. True if it ends a run of failures.
    pub fn succeed(&mut self) -> bool {
        self.0.take().is_some()
    }

    /// Moves the next try to `time`.
    pub fn retry_at(&mut self, time: Instant) {
        self.0.iter_mut().for_each(|it| it.retry_at = time);
    }

    /// The latest error, if the latest try failed.
    pub fn error(&self) -> Option<&Error> {
        self.0.as_ref().map(|it| &it.latest)
    }

    /// How many tries in a row have failed.
    pub fn count(&self) -> u32 {
        self.0.as_ref().map_or(0, |it| it.count)
    }

    /// What is left of the backoff, or `None` if the operation may be tried now.
    pub fn remaining(&self, now: Instant) -> Option<Duration> {
        self.0.as_ref()?.retry_at.checked_duration_since(now).filter(|left| !left.is_zero())
    }

    /// Whether the operation has been failing for at least `limit`.
    pub fn has_failed_for(&self, limit: Duration, now: Instant) -> bool {
        self.0.as_ref().is_some_and(|it| now.saturating_duration_since(it.since) >= limit)
    }
}
