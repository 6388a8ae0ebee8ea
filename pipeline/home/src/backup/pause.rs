//! Asking jobs to stage nothing for a moment, so that a snapshot of a busy home can succeed.
//!
//! The request is a note with the time at which it lapses. It only helps a snapshot to finish: one
//! that is taken while a job ignores the note is rejected like any other.

use std::time::Duration;

use logferry_record::Timestamp;

use crate::Home;

const NOTE: &str = "backup";
/// The longest that a killed backup holds up jobs.
const LEASE: Duration = Duration::from_secs(10);

/// A request to pause, which is withdrawn when this is dropped.
pub(super) struct Pause<'a>(pub &'a Home);

impl Pause<'_> {
    pub fn renew(&self) {
        let until = (self.0.now() + LEASE).nanos().to_string();
        // This must not migrate the home. If it fails, the snapshot goes on without it.
        self.0.unmigrated_store().put_note(NOTE, until.into()).ok();
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.unmigrated_store().remove(NOTE).ok();
    }
}

impl Home {
    /// Waits while a backup asks for a pause.
    pub(crate) fn wait_for_backup(&self) {
        let until = || {
            self.store().maintenance()?;
            let note = self.store().note(NOTE).ok()??;
            Some(Timestamp::from_nanos(str::from_utf8(&note).ok()?.parse().ok()?))
        };
        // A time further ahead than that comes from a wrong clock.
        while until().is_some_and(|until| (self.now()..self.now() + 2 * LEASE).contains(&until)) {
            std::thread::sleep(self.store().idle_poll());
        }
    }
}
