//! Joins each stream's fragments into lines, and its lines into multiline records.
//!
//! The state is stored as a part of a position, so its serde form is permanent.

use std::mem;
use std::ops::Not;
use std::time::Duration;

use logferry_record::Timestamp;
use serde::{Deserialize, Serialize};

use super::envelope::Envelope;
use crate::formats::lines::is_blank;
use crate::limits::RECORD_BYTES_MAX;
use crate::options::Settings;

/// A multiline record ends once the log's own time has passed its last line by this much. Otherwise
/// a stack trace on `stderr` would wait for as long as only `stdout` is written.
const RECORD_GAP_MAX: Duration = Duration::from_secs(3);
/// A line goes on in the next file only if that starts this soon. Files between may have been lost.
const ROTATION_GAP_MAX: Duration = Duration::from_secs(60);

/// What the end of a block ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Closing {
    #[default]
    Nothing,
    /// Multiline records, but no line that lacks its last fragment.
    Records,
    All,
}

/// A whole line, or a whole multiline record. Its envelope is that of its first fragment.
#[derive(Clone, Copy)]
pub(super) struct Joined<'a> {
    pub first_line: u64,
    /// How many lines of the file it took.
    pub lines: u64,
    pub time: Timestamp,
    /// The time of its last fragment.
    pub last_time: Timestamp,
    pub written_time: &'a [u8],
    pub stream: usize,
    pub attrs: &'a [u8],
    pub content: &'a [u8],
    /// Whether it ends only because it has reached the limit.
    pub is_cut: bool,
}

/// The unfinished lines and records of both streams.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct OpenLines {
    pub(super) streams: [StreamJoiner; 2],
}

impl OpenLines {
    pub fn is_empty(&self) -> bool {
        !self.is_changed_by(Closing::All)
    }

    pub fn is_changed_by(&self, closing: Closing) -> bool {
        self.streams.iter().any(|stream| match closing {
            Closing::Nothing => false,
            Closing::Records => stream.record.is_open() && !stream.line.is_open(),
            Closing::All => stream.record.is_open() || stream.line.is_open(),
        })
    }

    /// The same lines, as the start of the next file.
    pub fn for_next_file(&self) -> Self {
        let mut next = self.clone();
        for StreamJoiner { line, record } in &mut next.streams {
            line.is_from_earlier_file = line.is_open();
            for part in [line, record].into_iter().filter(|part| part.is_open()) {
                part.first_line = 1;
            }
        }
        next
    }

    /// Ends a block whose last envelope has `last_time`.
    pub(super) fn end_block(
        &mut self,
        last_time: Option<Timestamp>,
        closing: Closing,
        settings: &Settings,
        emit: &mut impl FnMut(Joined<'_>),
    ) {
        for stream in &mut self.streams {
            if closing == Closing::All {
                stream.end_line(false, settings, emit);
            }
            let is_over = last_time.is_some_and(|time| stream.record.is_over_at(time));
            // An unfinished line may yet belong to the record.
            if !stream.line.is_open() && (is_over || closing != Closing::Nothing) {
                stream.record.end_record(false, emit);
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StreamJoiner {
    #[serde(skip_serializing_if = "Unfinished::is_closed")]
    line: Unfinished,
    #[serde(skip_serializing_if = "Unfinished::is_closed")]
    record: Unfinished,
}

impl StreamJoiner {
    pub fn has_record(&self) -> bool {
        self.record.is_open()
    }

    /// Takes the stream's next envelope, which is on the line `number`.
    #[inline]
    pub fn add(
        &mut self,
        number: u64,
        envelope: &Envelope<'_>,
        settings: &Settings,
        emit: &mut impl FnMut(Joined<'_>),
    ) {
        let Envelope { time, written_time, stream, is_partial, content, attrs } = *envelope;
        let fragment = Joined {
            first_line: number,
            lines: 1,
            time,
            last_time: time,
            written_time,
            stream,
            attrs,
            content,
            is_cut: false,
        };
        if self.line.is_open() {
            let is_full = self.line.content.len() + content.len() > RECORD_BYTES_MAX;
            let is_unrelated = mem::take(&mut self.line.is_from_earlier_file)
                && time.since(self.line.last_time) > ROTATION_GAP_MAX;
            if is_full || is_unrelated {
                self.end_line(is_full, settings, emit);
            }
        }
        if !is_partial && !self.line.is_open() {
            return self.record.add_line(fragment, settings, emit);
        }
        self.line.append(fragment);
        if !is_partial {
            self.end_line(false, settings, emit);
        }
    }

    fn end_line(&mut self, is_cut: bool, settings: &Settings, emit: &mut impl FnMut(Joined<'_>)) {
        if self.line.is_open() {
            self.record.add_line(Joined { is_cut, ..self.line.joined() }, settings, emit);
            self.line.clear();
        }
    }
}

/// The owned form of [`Joined`]. It keeps its buffers when it is cleared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Unfinished {
    first_line: u64,
    /// Zero if nothing is open.
    lines: u64,
    time: Timestamp,
    last_time: Timestamp,
    stream: usize,
    #[serde(with = "mostly_text")]
    written_time: Vec<u8>,
    #[serde(with = "mostly_text")]
    attrs: Vec<u8>,
    #[serde(with = "mostly_text")]
    content: Vec<u8>,
    #[serde(skip_serializing_if = "Not::not")]
    is_from_earlier_file: bool,
}

impl Unfinished {
    #[inline]
    fn is_open(&self) -> bool {
        self.lines > 0
    }

    fn is_closed(&self) -> bool {
        !self.is_open()
    }

    fn is_over_at(&self, time: Timestamp) -> bool {
        time.since(self.last_time) > RECORD_GAP_MAX
    }

    fn joined(&self) -> Joined<'_> {
        let Self { first_line, lines, time, last_time, stream, .. } = *self;
        let Self { written_time, attrs, content, .. } = self;
        let is_cut = false;
        Joined { first_line, lines, time, last_time, written_time, stream, attrs, content, is_cut }
    }

    fn append(&mut self, part: Joined<'_>) {
        if !self.is_open() {
            (self.first_line, self.time, self.stream) = (part.first_line, part.time, part.stream);
            self.written_time.extend_from_slice(part.written_time);
            self.attrs.extend_from_slice(part.attrs);
        }
        (self.lines, self.last_time) = (self.lines + part.lines, part.last_time);
        self.content.extend_from_slice(part.content);
    }

    fn clear(&mut self) {
        let Self { mut written_time, mut attrs, mut content, .. } = mem::take(self);
        [&mut written_time, &mut attrs, &mut content].into_iter().for_each(Vec::clear);
        *self = Self { written_time, attrs, content, ..Self::default() };
    }

    /// Takes the stream's next whole line. One that neither starts nor continues a multiline record
    /// stands alone, since the containers of one job seldom all log alike.
    #[inline]
    fn add_line(
        &mut self,
        line: Joined<'_>,
        settings: &Settings,
        emit: &mut impl FnMut(Joined<'_>),
    ) {
        let content = line.content.strip_suffix(b"\r").unwrap_or(line.content);
        let line = Joined { content, ..line };
        if settings.multiline.is_none() && !self.is_open() {
            return emit(line);
        }
        let starts_record = !is_blank(content) && settings.matches_multiline(content);
        let continues = self.is_open()
            && !starts_record
            && !self.is_over_at(line.time)
            && settings.multiline.is_some();
        if continues && !line.is_cut && self.content.len() + content.len() < RECORD_BYTES_MAX {
            self.content.push(b'\n');
            return self.append(line);
        }
        self.end_record(continues, emit);
        if (starts_record || continues) && !line.is_cut { self.append(line) } else { emit(line) }
    }

    fn end_record(&mut self, is_cut: bool, emit: &mut impl FnMut(Joined<'_>)) {
        if self.is_open() {
            // Blank lines belong to a record only if more of it follows them.
            let last = self.content.trim_ascii_end().len();
            let rest = self.content[last..].iter().take_while(|&&byte| byte != b'\n').count();
            emit(Joined { content: &self.content[..last + rest], is_cut, ..self.joined() });
            self.clear();
        }
    }
}

/// Stores bytes as pairs of valid text and the invalid bytes after it.
mod mostly_text {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        let chunks = Vec::from_iter(bytes.utf8_chunks().map(|it| (it.valid(), it.invalid())));
        serializer.collect_seq(chunks)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        let chunks = Vec::<(String, Vec<u8>)>::deserialize(deserializer)?.into_iter();
        Ok(chunks
            .flat_map(|(valid, invalid)| valid.into_bytes().into_iter().chain(invalid))
            .collect())
    }
}
