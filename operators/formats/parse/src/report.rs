//! What a read tells its caller besides the records: totals, notices and errors.

use std::ops::AddAssign;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// The most notices of one kind from one read. The counts hold the rest.
const NOTICES_MAX: u8 = 5;
const EXCERPT_CHARS_MAX: usize = 60;

/// What became of the input: `lines = records + blank + skipped + continued + refused`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// Lines read. In a JSON array or pretty-printed JSON, each element counts as one.
    pub lines: u64,
    /// Records made, the unparsed ones included.
    pub records: u64,
    /// Blank lines and empty rows.
    pub blank: u64,
    /// CSV headers, the titles above them, and W3C directives.
    pub skipped: u64,
    /// The second and later lines of records that span several.
    pub continued: u64,
    /// Lines that were too long to keep. These alone are not stored.
    pub refused: u64,
    /// Records kept as `__raw_log__`.
    pub unparsed: u64,
    /// Unparsed records that were past the limit on nesting or fields.
    pub over_limit: u64,
    /// Records whose time was missing or could not be read.
    pub bad_times: u64,
    /// Byte sequences that are not valid in the encoding, each replaced by U+FFFD.
    pub invalid_bytes: u64,
    /// CSV rows with more or fewer values than the header has names.
    pub ragged: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.lines += other.lines;
        self.records += other.records;
        self.blank += other.blank;
        self.skipped += other.skipped;
        self.continued += other.continued;
        self.refused += other.refused;
        self.unparsed += other.unparsed;
        self.over_limit += other.over_limit;
        self.bad_times += other.bad_times;
        self.invalid_bytes += other.invalid_bytes;
        self.ragged += other.ragged;
    }
}

impl AddAssign<&Self> for Counts {
    fn add_assign(&mut self, other: &Self) {
        *self += *other;
    }
}

/// What a notice is about. Each kind has its own limit, so that a flood of one hides no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NoticeKind {
    Unparsed,
    OverLimit,
    Time,
    Encoding,
    Header,
    Ragged,
    Refused,
}

/// A warning about one line. It shows as `NAME:LINE: CAUSE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// The input's name.
    pub name: String,
    /// The line, from one.
    pub line: u64,
    /// What happened, and the setting that fixes it if there is one.
    pub cause: String,
    pub(crate) kind: NoticeKind,
}

impl Notice {
    /// The reader adds the name as it emits the notice.
    pub(crate) fn new(kind: NoticeKind, line: u64, cause: String) -> Self {
        Self { name: String::new(), line, cause, kind }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.name, self.line, self.cause)
    }
}

/// How many notices of each kind have been given.
#[derive(Debug, Default)]
pub(crate) struct NoticeLimiter([u8; NoticeKind::Refused as usize + 1]);

impl NoticeLimiter {
    pub fn admits(&mut self, kind: NoticeKind) -> bool {
        let given = &mut self.0[kind as usize];
        *given = given.saturating_add(1);
        *given <= NOTICES_MAX
    }
}

/// The start of some input, quoted so that it is safe on a terminal.
pub(crate) fn excerpt(text: &[u8]) -> String {
    let start = String::from_utf8_lossy(&text[..text.len().min(4 * EXCERPT_CHARS_MAX)]);
    let shown: String = start.chars().take(EXCERPT_CHARS_MAX).collect();
    format!("{shown:?}{}", if shown.len() < text.len() { "…" } else { "" })
}

/// Why a read stopped early. Chunks emitted before it are good.
#[derive(Debug, thiserror::Error)]
pub enum ReadError<E> {
    /// The sink refused a chunk.
    #[error(transparent)]
    Sink(E),
    /// The input could not be read; another try may work.
    #[error("{name}: {source}")]
    Io {
        /// The input's name.
        name: String,
        /// The system's error.
        source: io::Error,
    },
    /// The archive ends too soon or is corrupt. Its whole lines up to there were emitted.
    #[error(
        "{name}: the archive is truncated or damaged after line {line} ({source}); \
         replace it with a whole copy"
    )]
    BrokenArchive {
        /// The input's name.
        name: String,
        /// The last line that was read.
        line: u64,
        /// The decompressor's error.
        source: io::Error,
    },
    /// The start of the input does not fit the settings, and no chunk was emitted; or a request has
    /// passed a limit, and its chunks must be dropped.
    #[error("{name}: {advice}")]
    NothingParses {
        /// The input's name.
        name: String,
        /// What is wrong, and the setting to try.
        advice: String,
    },
    /// The position to resume from was reached in other content. No chunk was emitted.
    #[error("{name}: the content is not what an earlier read saw")]
    NotTheSameContent {
        /// The input's name.
        name: String,
    },
}

/// A [`ReadError`] that does not yet know its input's name.
#[derive(Debug)]
pub(crate) enum InputError {
    Io(io::Error),
    BrokenArchive(io::Error),
    NothingParses(String),
    NotTheSameContent,
}

impl InputError {
    pub fn named<E>(self, name: String, line: u64) -> ReadError<E> {
        match self {
            Self::Io(source) => ReadError::Io { name, source },
            Self::BrokenArchive(source) => ReadError::BrokenArchive { name, line, source },
            Self::NothingParses(advice) => ReadError::NothingParses { name, advice },
            Self::NotTheSameContent => ReadError::NotTheSameContent { name },
        }
    }
}
