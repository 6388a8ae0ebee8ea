//! The input formats. Each answers two questions: where the whole records in some text end, and
//! what their fields are. Text that is cut where the first says parses as it would have uncut.

pub(crate) mod access;
pub(crate) mod csv;
pub(crate) mod json;
pub(crate) mod lines;
pub(crate) mod logfmt;
pub(crate) mod syslog;
mod text;

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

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
}

impl Cut {
    fn at(length: usize) -> Self {
        Self { length, documents: Vec::new() }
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
            Format::Csv => None,
            Format::Access => Some(Self::Access),
            Format::Text => Some(Self::Text),
        }
    }

    pub fn format(&self) -> Format {
        match self {
            Self::Blank | Self::JsonLines => Format::Jsonl,
            Self::JsonDocuments => Format::Json,
            Self::Csv(_) => Format::Csv,
            Self::Access => Format::Access,
            Self::Text => Format::Text,
        }
    }

    /// Cuts `text` after its last whole record.
    pub fn cut(&self, settings: &Settings, text: &[u8], continuation: Continuation) -> Cut {
        Cut::at(match (self, &settings.multiline, continuation) {
            (Self::JsonDocuments, ..) => {
                return json::cut_documents(text, continuation == Continuation::Complete);
            }
            (_, _, Continuation::Complete) => text.len(),
            (Self::Csv(table), ..) => table.whole_rows(text),
            (Self::Text, Some(_), Continuation::Open) => text::whole_records(text, settings),
            _ => lines::whole_lines(text),
        })
    }

    /// Where to cut the largest window when it holds no whole record, or how to skip it.
    pub fn oversize(&self, window: &[u8]) -> Result<Cut, OversizeRecord> {
        let lines = &window[..lines::whole_lines(window)];
        match self {
            Self::JsonDocuments => json::oversize(window).map(Cut::at),
            _ if lines.is_empty() => Err(OversizeRecord::Line),
            Self::Csv(table) => Ok(Cut::at(table.first_row(lines))),
            // A multiline record goes on as a new one.
            _ => Ok(Cut::at(lines.len())),
        }
    }

    /// Parses `text` up to its `cut`. It starts on the line `first_line`.
    pub fn parse(&self, text: &[u8], cut: &Cut, first_line: u64, out: &mut Collector<'_>) {
        let text = &text[..cut.length];
        let mut valid = || replace_invalid(text, first_line, out);
        match self {
            Self::Blank | Self::JsonLines => json::parse_lines(&valid(), first_line, out),
            Self::JsonDocuments => json::parse_documents(text, &cut.documents, first_line, out),
            Self::Csv(table) => table.parse(&valid(), first_line, out),
            Self::Access => access::parse(&valid(), first_line, out),
            Self::Text => text::parse(&valid(), first_line, out),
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
