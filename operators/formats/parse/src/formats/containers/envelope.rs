//! One line of a container's log file:
//!
//! ```text
//! 2026-03-01T10:00:00.1Z stdout F content
//! {"log":"content\n","stream":"stdout","time":"2026-03-01T10:00:00.1Z"}
//! ```
//!
//! A fragment that does not end its line has the tag `P` in the first form, and no `\n` in the second.

use logferry_record::{Kind, Timestamp, parse_time};
use serde::{Deserialize, Serialize};

use crate::fields::{Fields, Span};
use crate::formats::json;
use crate::formats::lines::strip_bom;
use crate::swar::{equal, find};

pub(super) const STREAMS: [&str; 2] = ["stdout", "stderr"];

/// Whose envelopes a file has. It is stored as a part of a position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Runtime {
    Cri,
    Docker,
}

pub(crate) struct Envelope<'a> {
    pub time: Timestamp,
    pub written_time: &'a [u8],
    /// An index in [`STREAMS`].
    pub stream: usize,
    /// Whether the line goes on in the stream's next envelope.
    pub is_partial: bool,
    /// Without the line feed. A fragment may end in the middle of a character.
    pub content: &'a [u8],
    /// Docker's labels as a JSON object, or nothing.
    pub attrs: &'a [u8],
}

impl Runtime {
    /// Reads a line, with or without its line end. `fields` is scratch space.
    #[inline]
    pub fn envelope<'text: 'a, 'a>(
        self,
        line: &'text [u8],
        fields: &'a mut Fields<'text>,
    ) -> Option<Envelope<'a>> {
        let line = strip_bom(line.strip_suffix(b"\n").unwrap_or(line));
        match self {
            Self::Cri => cri(line),
            Self::Docker => docker(line, fields),
        }
    }

    /// Why a line is unparsed.
    pub(super) fn expectation(self) -> &'static str {
        match self {
            Self::Cri => "not a time, a stream, P or F, and content",
            Self::Docker => "not a JSON object of log, stream and time",
        }
    }
}

#[inline]
fn stream_named(name: &[u8]) -> Option<usize> {
    STREAMS.iter().position(|stream| stream.as_bytes() == name)
}

#[inline]
fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let (word, rest) = text.split_at(find(text, 0, |word| equal(word, b' ')));
    (word, rest.get(1..).unwrap_or_default())
}

#[inline]
fn cri(line: &[u8]) -> Option<Envelope<'_>> {
    let (written_time, rest) = first_word(line);
    let (stream, rest) = first_word(rest);
    let (tags, content) = first_word(rest);
    // Further tags may follow a colon.
    let is_partial = match tags {
        [b'F'] | [b'F', b'\r'] | [b'F', b':', ..] => false,
        [b'P'] | [b'P', b':', ..] => true,
        _ => return None,
    };
    let (time, stream) = (parse_time(written_time)?, stream_named(stream)?);
    Some(Envelope { time, written_time, stream, is_partial, content, attrs: b"" })
}

#[inline]
fn docker<'text: 'a, 'a>(line: &'text [u8], fields: &'a mut Fields<'text>) -> Option<Envelope<'a>> {
    json::object(line, fields).ok()?;
    let (mut log, mut stream, mut time, mut attrs) = (None, None, None, None);
    for field in &fields.list {
        let (key, value) = field.resolve(&fields.scratch);
        let slot = match (key, value.kind, field.value) {
            (b"log", Kind::Text, _) => &mut log,
            // A stream's lines are found by searching for its name, so that may have no escapes.
            (b"stream", Kind::Text, Span::Borrowed(_)) => &mut stream,
            (b"time", Kind::Text, _) => &mut time,
            (b"attrs", Kind::Json, _) => &mut attrs,
            _ => return None,
        };
        if slot.replace(value.bytes).is_some() {
            return None;
        }
    }
    let (log, written_time) = (log?, time?);
    let line = log.strip_suffix(b"\n");
    Some(Envelope {
        time: parse_time(written_time)?,
        written_time,
        stream: stream_named(stream?)?,
        is_partial: line.is_none(),
        content: line.unwrap_or(log),
        attrs: attrs.unwrap_or_default(),
    })
}
