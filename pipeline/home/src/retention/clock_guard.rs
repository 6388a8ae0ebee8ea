//! Keeping a wrong clock from expiring records.
//!
//! Expiry pauses for an hour if this process's wall clock leaps against its monotonic clock, or if
//! the process is the first to use the home in 45 days, which is how a clock that is a year ahead
//! looks from the inside.

use std::time::{Duration, Instant};

use logferry_record::Timestamp;
use logferry_runtime::Clock;

use crate::epochs::CLOCK_SKEW_MAX;
use crate::home::lock;
use crate::{Catalog, Home, HomeError, Logstore};

const PAUSE: Duration = Duration::from_secs(3600);
const SILENCE_MAX: Duration = Duration::from_secs(45 * 86_400);
/// Holds the time at which a process last paused for a long silence, so that the next one does not.
const NOTE: &str = "silence";

pub(crate) struct ClockGuard {
    opened: Timestamp,
    /// Both clocks when they were last compared.
    last: (Timestamp, Instant),
    has_checked_silence: bool,
    /// Until when expiry is paused, and why.
    pause: Option<(Instant, String)>,
}

impl ClockGuard {
    pub fn new(clock: &dyn Clock) -> Self {
        let last = (clock.now(), clock.instant());
        Self { opened: last.0, last, has_checked_silence: false, pause: None }
    }

    pub fn notice_leap(&mut self, clock: &dyn Clock) {
        let (now, instant) = (clock.now(), clock.instant());
        let expected = self.last.0 + instant.saturating_duration_since(self.last.1);
        if now.since(expected).max(expected.since(now)) > CLOCK_SKEW_MAX {
            let why = format!(
                "the clock has leapt from {expected} to {now}, so nothing expires for an hour"
            );
            self.pause = Some((instant + PAUSE, why));
        }
        self.last = (now, instant);
    }
}

impl Home {
    /// Fails, with the reason, if the clock is not to be trusted with expiring records of `logstore`.
    pub(super) fn check_clock(
        &self,
        catalog: &Catalog,
        logstore: &Logstore,
    ) -> Result<(), HomeError> {
        let (clock, opened) = (&**self.clock(), {
            let guard = lock(&self.retention().clock);
            (!guard.has_checked_silence).then_some(guard.opened)
        });
        // A logstore that this process has created holds nothing older than its clock.
        if let Some(opened) = opened.filter(|&opened| logstore.created < opened) {
            let is_silent = !self.was_used_between(catalog, opened - SILENCE_MAX, opened)?;
            if is_silent {
                self.store().put_note(NOTE, opened.nanos().to_string().into())?;
            }
            let mut guard = lock(&self.retention().clock);
            guard.has_checked_silence = true;
            if is_silent {
                let why = format!(
                    "the clock says {opened}, more than 45 days after the last write to this home. \
                     If the clock is wrong, fix it now: the next command, or this one in an hour, \
                     expires records by it"
                );
                guard.pause = Some((clock.instant() + PAUSE, why));
            }
        }
        let mut guard = lock(&self.retention().clock);
        guard.notice_leap(clock);
        match &guard.pause {
            Some((until, why)) if clock.instant() < *until => Err(HomeError::Refused(why.clone())),
            _ => Ok(()),
        }
    }

    /// Whether anything was written from `from` up to `to`.
    fn was_used_between(
        &self,
        catalog: &Catalog,
        from: Timestamp,
        to: Timestamp,
    ) -> Result<bool, HomeError> {
        let note = self.store().note(NOTE)?;
        let noted = note
            .and_then(|note| str::from_utf8(&note).ok()?.parse().ok())
            .map(Timestamp::from_nanos);
        let created = catalog.logstores.values().map(|logstore| logstore.created);
        let edited = catalog.jobs.values().map(|job| job.edited);
        if created.chain(edited).chain(noted).any(|time| (from..to).contains(&time)) {
            return Ok(true);
        }
        for logstore in catalog.logstores.values() {
            for info in &logstore.shards {
                let shard = self.shard(logstore, info.id)?;
                match shard.seek_time(info.floor, from).and_then(|place| shard.next_header(place)) {
                    Ok(Some(header)) if header.time < to => return Ok(true),
                    Ok(_) | Err(HomeError::Damaged(_)) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(false)
    }
}
