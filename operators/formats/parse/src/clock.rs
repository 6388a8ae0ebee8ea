//! The time, as the caller supplies it. This crate never reads the system clock.

use std::fmt;
use std::sync::Arc;

use logferry_record::Timestamp;

/// Gives the year to times that have none, and limits how long a read waits on a pipe.
#[derive(Clone)]
pub(crate) struct WallClock(pub Arc<dyn Fn() -> Timestamp + Send + Sync>);

impl WallClock {
    pub fn now(&self) -> Timestamp {
        self.0()
    }
}

impl Default for WallClock {
    /// A stopped clock, for settings that have no use for the time.
    fn default() -> Self {
        Self(Arc::new(Timestamp::default))
    }
}

impl fmt::Debug for WallClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("WallClock")
    }
}
