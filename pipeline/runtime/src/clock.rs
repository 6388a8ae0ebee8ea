//! The source of time. A lint refuses `Instant::now`, `SystemTime::now` and `Utc::now` elsewhere.

use std::time::{Duration, Instant};

use logferry_record::Timestamp;

/// A wall clock and a monotonic clock.
pub trait Clock: Send + Sync {
    /// The wall clock, for times that are stored or shown. It can step in either direction.
    fn now(&self) -> Timestamp;

    /// The monotonic clock, for pauses and deadlines.
    fn instant(&self) -> Instant;

    /// The monotonic time since `start`.
    fn elapsed(&self, start: Instant) -> Duration {
        self.instant().saturating_duration_since(start)
    }
}

/// The operating system's clocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

#[expect(clippy::disallowed_methods, reason = "this is the one place that reads the system clock")]
impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::from_datetime(chrono::Utc::now()).unwrap_or(Timestamp::MAX)
    }

    fn instant(&self) -> Instant {
        Instant::now()
    }
}

/// A function can stand in for the wall clock. The monotonic clock stays the system's.
impl<Wall: Fn() -> Timestamp + Send + Sync> Clock for Wall {
    fn now(&self) -> Timestamp {
        self()
    }

    fn instant(&self) -> Instant {
        SystemClock.instant()
    }
}
