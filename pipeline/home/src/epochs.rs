//! Recovering from a clock that was ahead.
//!
//! A shard's receive time never goes back, so one write with a wrong clock keeps it in the future.
//! A reset starts a new epoch: it seals the shards, and gives each a successor that inherits no
//! time. Records that were stamped after the moment of the reset keep their stamps, but are
//! delivered at once and expire as if they had been received at the reset.

use std::sync::Arc;
use std::time::Duration;

use logferry_record::{ShardId, Timestamp};

use crate::{Home, HomeError, Logstore, Name};

/// A shard's time may lead a clock by this much, since the clocks of machines differ a little.
pub const CLOCK_SKEW_MAX: Duration = Duration::from_secs(60);

/// Tells which of a shard's receive times can be true.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ShardClock {
    /// When the shard's epoch was ended by a reset.
    reset_at: Option<Timestamp>,
}

impl ShardClock {
    /// Whether a reset has shown that `time` came from a wrong clock.
    pub fn is_discredited(self, time: Timestamp) -> bool {
        self.reset_at.is_some_and(|reset| time > reset)
    }

    /// The latest time at which a batch that is stamped `time` can have been received.
    pub fn corrected(self, time: Timestamp) -> Timestamp {
        self.reset_at.map_or(time, |reset| time.min(reset))
    }

    /// Whether `time` is in the future, and no reset has dealt with that.
    pub fn is_ahead(self, time: Timestamp, now: Timestamp) -> bool {
        time > now + CLOCK_SKEW_MAX && !self.is_discredited(time)
    }

    /// Whether a batch that is stamped `time` proves that a job has reached its `end`. A stamp from
    /// a wrong clock proves nothing, and neither does one ahead of the job's own clock.
    pub fn has_reached(self, end: Timestamp, time: Timestamp, now: Timestamp) -> bool {
        end <= time.min(now) && !self.is_ahead(time, now) && !self.is_discredited(time)
    }
}

impl Logstore {
    /// How often its time has been reset. Its writable shards belong to this epoch.
    pub fn epoch(&self) -> u32 {
        self.resets.len() as u32
    }

    /// What is known of the receive times in the shard `id`.
    pub fn clock_of(&self, id: ShardId) -> ShardClock {
        let epoch = self.shards.get(id.0 as usize).map(|info| info.epoch as usize);
        ShardClock { reset_at: epoch.and_then(|epoch| self.resets.get(epoch)).copied() }
    }
}

impl Home {
    /// The latest receive time in the present epoch of `logstore`, if it is ahead of the clock.
    pub fn time_ahead(&self, logstore: &Logstore) -> Result<Option<Timestamp>, HomeError> {
        let mut latest = Timestamp::default();
        // An empty child will inherit the time of its sealed parents.
        for info in logstore.shards.iter().filter(|info| info.epoch == logstore.epoch()) {
            latest = latest.max(self.shard(logstore, info.id)?.tail()?.time);
        }
        Ok(ShardClock::default().is_ahead(latest, self.now()).then_some(latest))
    }

    /// Starts a new epoch if the time of the logstore `name` is ahead. Returns the logstore, and
    /// where its time stood if it was reset.
    pub fn reset_time(&self, name: &Name) -> Result<(Arc<Logstore>, Option<Timestamp>), HomeError> {
        let mut ahead = None;
        let logstore = self.edit_logstore(name, |logstore| {
            ahead = self.time_ahead(logstore)?;
            if ahead.is_some() {
                let (now, writable) = (self.now(), Vec::from_iter(logstore.writable().cloned()));
                logstore.resets.push(now);
                for shard in writable {
                    logstore.add_shards(&[shard.id], &[shard.range], now)?;
                }
            }
            Ok(())
        })?;
        crate::fault_point("before-seal");
        // This also completes a reset that was killed before it had sealed every shard.
        for info in logstore.shards.iter().filter(|info| info.epoch < logstore.epoch()) {
            self.shard(&logstore, info.id)?.seal()?;
        }
        Ok((logstore, ahead))
    }
}
