//! Whether a job needs attention. This is the one place that decides it, for `status`, `/metrics`,
//! the Log Service API and the console. A job that cannot make progress always has a problem here.

use std::time::Duration;

use logferry_home::{Gap, Name};
use logferry_record::Timestamp;
use serde::Serialize;

/// How much longer than its settings explain a job's oldest record may wait.
const LAG_ALLOWANCE: Duration = Duration::from_secs(60);

/// What kind of problem a job has, the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ProblemKind {
    /// Records that it was to take have expired.
    Expired,
    /// Its logstore's receive time is in the future.
    ClockAhead,
    /// Its attempts, reads or writes fail.
    Failing,
    /// The home's disk has no room for new records.
    HomeFull,
    /// No process runs it.
    NotRunning,
    /// Its paths match no file.
    NoInput,
    /// Its oldest record has waited far longer than its settings explain.
    Behind,
    /// Dead letters wait for a replay.
    DeadLetters,
    /// It has finished without taking a record, because its end is before all of them.
    NothingInRange,
}

impl ProblemKind {
    /// Its name in `--json` output and in metrics.
    pub fn label(self) -> String {
        serde_json::json!(self).as_str().expect("a kind is stored as text").to_owned()
    }
}

/// Something about a job that a person should deal with.
#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    /// What kind it is.
    pub kind: ProblemKind,
    /// The cause and the fix.
    pub message: String,
}

impl Problem {
    pub(crate) fn new(kind: ProblemKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn expired(job: &Name, logstore: &Name, gap: &Gap) -> Self {
        let message = format!(
            "logstore {logstore} no longer has {gap}; to go on without those records, run \
             `logferry job skip {job}`"
        );
        Self::new(ProblemKind::Expired, message)
    }

    pub(crate) fn clock_ahead(logstore: &Name, time: Timestamp) -> Self {
        let message = format!(
            "the receive time of logstore {logstore} is {time}, ahead of the clock; if this clock is \
             right, run `logferry logstore reset-time {logstore}`"
        );
        Self::new(ProblemKind::ClockAhead, message)
    }

    /// A problem if records have waited for `lag`, where the job's settings explain `planned`.
    pub(crate) fn behind(lag: Duration, planned: Duration) -> Option<Self> {
        let waited = humantime::format_duration(lag);
        let message =
            format!("its oldest record has waited {waited}, far longer than its settings explain");
        (lag > planned + LAG_ALLOWANCE).then(|| Self::new(ProblemKind::Behind, message))
    }

    pub(crate) fn dead_letters(job: &Name, waiting: u64) -> Self {
        let letters = if waiting == 1 { "dead letter waits" } else { "dead letters wait" };
        let message =
            format!("{waiting} {letters}; fix the function, then run `logferry replay {job}`");
        Self::new(ProblemKind::DeadLetters, message)
    }

    pub(crate) fn letters_left_behind(logstore: &Name, waiting: u64) -> Self {
        let letters = if waiting == 1 { "dead letter waits" } else { "dead letters wait" };
        let message = format!(
            "{waiting} {letters} in logstore {logstore}, which the job no longer uses; make that \
             its dead_letter logstore again for a replay"
        );
        Self::new(ProblemKind::DeadLetters, message)
    }

    pub(crate) fn nothing_in_range(logstore: &Name) -> Self {
        let message = format!(
            "it has delivered nothing, because end_at is before every record in logstore {logstore}; \
             end_at goes by receive time, not by event time"
        );
        Self::new(ProblemKind::NothingInRange, message)
    }
}
