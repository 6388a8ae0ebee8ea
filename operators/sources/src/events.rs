//! What a run reports to its caller. However bad the input, the number of events stays small.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use logferry_parse::Counts;
use logferry_runtime::Clock;

const NOTICES_MAX: u32 = 50;
const NOTICE_WINDOW: Duration = Duration::from_secs(600);
const FAILURES_NAMED_MAX: usize = 10;

/// One step of progress, or one problem.
#[derive(Clone, Debug)]
pub enum IngestEvent {
    /// More input was found.
    Planned {
        /// The files among it that were not announced before.
        files: u64,
        /// Its size before decompression. A pipe has none.
        bytes: u64,
    },
    /// Input was read.
    Read {
        /// Its size before decompression.
        bytes: u64,
    },
    /// These lines are durable in the logstore.
    Stored(Counts),
    /// Something about a file or a line, as `FILE:LINE: CAUSE`.
    Notice(String),
    /// What is wrong now, or `None` once it is fixed.
    Error(Option<String>),
}

/// Collects events, dropping repeated errors and rate-limiting notices.
pub struct ProgressReporter {
    clock: Arc<dyn Clock>,
    events: Vec<IngestEvent>,
    notices: u32,
    notices_since: Instant,
    /// The last one reported. The first is always reported, to replace that of an earlier run.
    error: Option<Option<String>>,
    /// Bytes that were planned and are not yet read.
    unread: u64,
}

impl ProgressReporter {
    pub(crate) fn new(clock: Arc<dyn Clock>) -> Self {
        let notices_since = clock.instant();
        Self { clock, events: Vec::new(), notices: 0, notices_since, error: None, unread: 0 }
    }

    /// More input was found.
    pub fn planned(&mut self, files: u64, bytes: u64) {
        self.unread += bytes;
        self.events.extend((files + bytes > 0).then_some(IngestEvent::Planned { files, bytes }));
    }

    /// Input was read.
    pub fn read(&mut self, bytes: u64) {
        self.unread = self.unread.saturating_sub(bytes);
        self.events.extend((bytes > 0).then_some(IngestEvent::Read { bytes }));
    }

    /// Counts all planned input as read, so that progress completes even if some of it failed or
    /// was held back.
    pub fn finish_reading(&mut self) {
        self.read(self.unread);
    }

    /// Something to log.
    pub fn notice(&mut self, notice: impl Display) {
        if self.clock.elapsed(self.notices_since) >= NOTICE_WINDOW {
            (self.notices, self.notices_since) = (0, self.clock.instant());
        }
        self.notices = self.notices.saturating_add(1);
        if self.notices <= NOTICES_MAX {
            self.events.push(IngestEvent::Notice(notice.to_string()));
        } else if self.notices == NOTICES_MAX + 1 {
            let text = "more notices are left out; the totals count them";
            self.events.push(IngestEvent::Notice(text.into()));
        }
    }

    pub(crate) fn stored(&mut self, counts: Counts) {
        self.events.extend((counts != Counts::default()).then_some(IngestEvent::Stored(counts)));
    }

    pub(crate) fn error(&mut self, error: Option<String>) {
        if self.error.as_ref() != Some(&error) {
            self.error = Some(error.clone());
            self.events.push(IngestEvent::Error(error));
        }
    }

    /// Hands over the events so far.
    pub(crate) fn flush(&mut self, report: &dyn Fn(IngestEvent)) {
        self.take().for_each(report);
    }

    pub(crate) fn take(&mut self) -> impl Iterator<Item = IngestEvent> {
        self.events.drain(..)
    }
}

/// The first few of `failures`, a line each, and how many more there are.
pub(crate) fn summarise<'a>(failures: impl IntoIterator<Item = &'a String>) -> Option<String> {
    let mut lines: Vec<&str> = failures.into_iter().map(String::as_str).collect();
    lines.sort_unstable();
    let more = format!("and {} more", lines.len().saturating_sub(FAILURES_NAMED_MAX));
    if lines.len() > FAILURES_NAMED_MAX {
        lines.truncate(FAILURES_NAMED_MAX);
        lines.push(&more);
    }
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// The failure of a file that was read to its end, but had lines that were too long.
pub(crate) fn refusal(name: &str, lines: u64) -> String {
    format!("{name}: {} too long and not stored", counted(lines, "line was", "lines were"))
}

pub(crate) fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
