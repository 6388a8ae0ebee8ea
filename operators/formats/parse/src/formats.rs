//! The input formats. Each answers two questions: where the whole records in some text end, and
//! what their fields are. Text that is cut where the first says parses as it would have uncut.

pub(crate) mod access;
pub(crate) mod containers;
pub(crate) mod csv;
pub(crate) mod json;
pub(crate) mod lines;
pub(crate) mod logfmt;
pub(crate) mod syslog;
pub(crate) mod text;
pub(crate) mod w3c;

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use self::containers::{Closing, OpenLines, Runtime};
use crate::collector::Collector;
use crate::options::{Format, Settings};
use crate::report::{Counts, Notice, NoticeKind};

const INVALID_BYTES: &str = "invalid bytes were replaced; name the file's encoding with --encoding";

/// A format, with what a file's start adds to it. It is stored as a part of a position.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Syntax {
    /// Not known, as nothing but blank lines has been seen.
    #[default]
    Blank,
    JsonLines,
    JsonDocuments,
    Csv(csv::Table),
    Access,
    Text,
    Container(Runtime),
    W3c(w3c::Header),
    Logfmt,
    Syslog,
}

/// An input's syntax, and what precedes its first record.
#[derive(Debug, Default)]
pub(crate) struct Preamble {
    pub syntax: Syntax,
    /// The length of the text before the first record. `counts` and `notices` describe it.
    pub preamble_bytes: usize,
    pub counts: Counts,
    pub notices: Vec<Notice>,
}

impl From<Syntax> for Preamble {
    fn from(syntax: Syntax) -> Self {
        Self { syntax, ..Self::default() }
    }
}

/// What may follow some text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Continuation {
    /// More of any record.
    Open,
    /// The rest of a line, but no further line of the same multiline record.
    Quiet,
    /// Nothing.
    Complete,
}

/// The whole records at the start of some text.
#[derive(Debug, Default)]
pub(crate) struct Cut {
    pub length: usize,
    /// For JSON documents, where each one is. The end of a broken one may show only in the text
    /// after the cut, so the parser could not find it again.
    documents: Vec<Range<u32>>,
    /// For containers' logs, which of the open lines end here.
    pub closing: Closing,
}

impl Cut {
    fn at(length: usize) -> Self {
        Self { length, ..Self::default() }
    }

    /// No text, but the end of some open lines.
    pub fn closing(closing: Closing) -> Self {
        Self { closing, ..Self::default() }
    }
}

/// Finds the end of a record that is too long to hold.
pub(crate) enum OversizeRecord {
    Line,
    Json(json::Brackets),
}

impl OversizeRecord {
    /// Takes the record's next piece, and returns the offset in it at which the record ends.
    pub fn end(&mut self, piece: &[u8]) -> Option<usize> {
        match self {
            Self::Line => memchr::memchr(b'\n', piece).map(|end| end + 1),
            Self::Json(brackets) => brackets.end(piece),
        }
    }
}

impl Syntax {
    /// The syntax of a format that needs nothing from a file's start.
    pub fn without_header(format: Format) -> Option<Self> {
        match format {
            Format::Jsonl => Some(Self::JsonLines),
            Format::Json => Some(Self::JsonDocuments),
            Format::Csv | Format::W3c => None,
            Format::Cri => Some(Self::Container(Runtime::Cri)),
            Format::Docker => Some(Self::Container(Runtime::Docker)),
            Format::Access => Some(Self::Access),
            Format::Text => Some(Self::Text),
            Format::Logfmt => Some(Self::Logfmt),
            Format::Syslog => Some(Self::Syslog),
        }
    }

    pub fn format(&self) -> Format {
        match self {
            Self::Blank | Self::JsonLines => Format::Jsonl,
            Self::JsonDocuments => Format::Json,
            Self::Csv(_) => Format::Csv,
            Self::Access => Format::Access,
            Self::Text => Format::Text,
            Self::Container(Runtime::Cri) => Format::Cri,
            Self::Container(Runtime::Docker) => Format::Docker,
            Self::W3c(_) => Format::W3c,
            Self::Logfmt => Format::Logfmt,
            Self::Syslog => Format::Syslog,
        }
    }

    /// Cuts `text` after its last whole record.
    pub fn cut(&self, settings: &Settings, text: &[u8], continuation: Continuation) -> Cut {
        Cut::at(match (self, &settings.multiline, continuation) {
            (Self::JsonDocuments, ..) => {
                let is_complete = continuation == Continuation::Complete;
                return json::cut_documents(text, is_complete, settings.records_key.is_some());
            }
            (_, _, Continuation::Complete) => text.len(),
            (Self::Csv(table), ..) => table.whole_rows(text),
            (Self::Text, Some(_), Continuation::Open) => text::whole_records(text, settings),
            _ => lines::whole_lines(text),
        })
    }

    /// Where to cut the largest window when it holds no whole record, or how to skip it.
    pub fn oversize(&self, settings: &Settings, window: &[u8]) -> Result<Cut, OversizeRecord> {
        let lines = &window[..lines::whole_lines(window)];
        match self {
            Self::JsonDocuments => {
                json::oversize(window, settings.records_key.as_deref()).map(Cut::at)
            }
            _ if lines.is_empty() => Err(OversizeRecord::Line),
            Self::Csv(table) => Ok(Cut::at(table.first_row(lines))),
            // A multiline record goes on as a new one.
            _ => Ok(Cut::at(lines.len())),
        }
    }

    /// The syntax and the open lines after `text` up to its `cut`, if they may have changed.
    pub fn after(
        &self,
        settings: &Settings,
        text: &[u8],
        cut: &Cut,
        first_line: u64,
        open: &OpenLines,
    ) -> Option<(Self, OpenLines)> {
        let text = &text[..cut.length];
        match *self {
            Self::W3c(_) => Some((Self::W3c(w3c::Header::last_in(text, settings)?), open.clone())),
            Self::Container(runtime) => Some((
                self.clone(),
                containers::open_after(runtime, text, first_line, open, cut.closing, settings),
            )),
            _ => None,
        }
    }

    /// Parses `text` up to its `cut`. It starts on the line `first_line`, after the lines `open`.
    pub fn parse(
        &self,
        text: &[u8],
        cut: &Cut,
        first_line: u64,
        open: &OpenLines,
        out: &mut Collector<'_>,
    ) {
        let text = &text[..cut.length];
        let mut valid = || replace_invalid(text, first_line, out);
        match self {
            Self::Blank | Self::JsonLines => json::parse_lines(&valid(), first_line, out),
            Self::JsonDocuments => json::parse_documents(text, &cut.documents, first_line, out),
            Self::Csv(table) => table.parse(&valid(), first_line, out),
            Self::Access => access::parse(&valid(), first_line, out),
            Self::Text => text::parse(&valid(), first_line, out),
            Self::Logfmt => logfmt::parse(&valid(), first_line, out),
            Self::Syslog => syslog::parse(&valid(), first_line, out),
            Self::W3c(header) => header.parse(&valid(), first_line, out),
            Self::Container(runtime) => {
                containers::parse(*runtime, text, first_line, open.clone(), cut.closing, out);
            }
        }
    }
}

fn replace_invalid<'a>(text: &'a [u8], first_line: u64, out: &mut Collector<'_>) -> Cow<'a, [u8]> {
    if simdutf8::basic::from_utf8(text).is_ok() {
        return Cow::Borrowed(text);
    }
    for (line, bytes) in (first_line..).zip(lines::Lines::new(text)) {
        let count = count_invalid(bytes);
        if count > 0 {
            out.counts.invalid_bytes += count;
            out.notice(NoticeKind::Encoding, line, || INVALID_BYTES.into());
        }
    }
    Cow::Owned(String::from_utf8_lossy(text).into_owned().into_bytes())
}

/// The number of sequences that are not valid UTF-8.
fn count_invalid(text: &[u8]) -> u64 {
    text.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count() as u64
}
