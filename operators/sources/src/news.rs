//! What a run tells its caller while it works. However bad the input, there is never much of it.

use std::fmt::Display;
use std::time::{Duration, Instant};

use logferry_parse::Counts;
use serde::{Deserialize, Serialize};

const NOTICES_MAX: u32 = 50;
const NOTICES_RENEWED_AFTER: Duration = Duration::from_secs(600);
const FAILURES_NAMED_MAX: usize = 10;

/// One step of progress, or one problem.
#[derive(Serialize, Deserialize, Clone, Debug)]
pub enum News {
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
    Trouble(Option<String>),
}

/// Passes news on, leaving out what would only repeat or flood.
pub(crate) struct Teller<'a> {
    tell: &'a dyn Fn(News),
    notices: u32,
    notices_since: Instant,
    trouble: Option<String>,
    /// Bytes that were planned and are not yet read.
    unread: u64,
}

impl<'a> Teller<'a> {
    pub fn new(tell: &'a dyn Fn(News)) -> Self {
        Self { tell, notices: 0, notices_since: Instant::now(), trouble: None, unread: 0 }
    }

    pub fn planned(&mut self, files: u64, bytes: u64) {
        self.unread += bytes;
        if files + bytes > 0 {
            (self.tell)(News::Planned { files, bytes });
        }
    }

    pub fn read(&mut self, bytes: u64) {
        self.unread = self.unread.saturating_sub(bytes);
        if bytes > 0 {
            (self.tell)(News::Read { bytes });
        }
    }

    /// Closes the account of what was planned, some of which may have failed or been held back.
    pub fn read_the_rest(&mut self) {
        self.read(self.unread);
    }

    pub fn stored(&self, counts: Counts) {
        if counts != Counts::default() {
            (self.tell)(News::Stored(counts));
        }
    }

    pub fn notice(&mut self, notice: impl Display) {
        if self.notices_since.elapsed() >= NOTICES_RENEWED_AFTER {
            (self.notices, self.notices_since) = (0, Instant::now());
        }
        self.notices = self.notices.saturating_add(1);
        if self.notices <= NOTICES_MAX {
            (self.tell)(News::Notice(notice.to_string()));
        } else if self.notices == NOTICES_MAX + 1 {
            (self.tell)(News::Notice("more notices are left out; the totals count them".into()));
        }
    }

    pub fn trouble(&mut self, trouble: Option<String>) {
        if trouble != self.trouble {
            self.trouble.clone_from(&trouble);
            (self.tell)(News::Trouble(trouble));
        }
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

/// The failure of a file that was read to its end, but not stored whole.
pub(crate) fn refusal(name: &str, lines: u64) -> String {
    format!("{name}: {} too long and not stored", counted(lines, "line was", "lines were"))
}

pub(crate) fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
