//! The logs of containers: `cri` from containerd and CRI-O, and `docker` from Docker's `json-file`.
//!
//! A runtime wraps what a container prints in envelopes, and splits a long line into fragments. The
//! fragments of `stdout` and `stderr` are interleaved. Lines that are unfinished at the end of a
//! block are a part of its position, so they are journaled with it and survive a kill.

mod envelope;
mod joiner;
mod paths;

use std::mem;

use logferry_record::{Kind, reserved};
use memchr::memmem;

pub(crate) use self::envelope::Runtime;
use self::envelope::STREAMS;
pub(crate) use self::joiner::{Closing, OpenLines};
use self::joiner::{Joined, StreamJoiner};
pub(crate) use self::paths::tags_of_path;
use super::lines::{count_line_ends, is_blank, next_line, strip_line_end, whole_lines};
use super::text::{CONTENT, Matcher};
use super::{json, replace_invalid};
use crate::collector::{Collector, KEPT_RAW};
use crate::fields::{Fields, Span};
use crate::limits::RECORD_BYTES_MAX;
use crate::options::Settings;
use crate::report::NoticeKind;

/// Parses a block that follows the lines `open`.
pub(super) fn parse(
    runtime: Runtime,
    text: &[u8],
    first_line: u64,
    mut open: OpenLines,
    closing: Closing,
    out: &mut Collector<'_>,
) {
    let settings = out.settings;
    let (mut records, mut fields) = (RecordMaker::new(settings), Fields::default());
    let (mut start, mut number, mut last_time) = (0, first_line, None);
    while start < text.len() {
        let end = next_line(text, start);
        if let Some(envelope) = runtime.envelope(&text[start..end], &mut fields) {
            last_time = Some(envelope.time);
            let stream = &mut open.streams[envelope.stream];
            stream.add(number, &envelope, settings, &mut |joined| records.add(joined, out));
        } else {
            match strip_line_end(&text[start..end]) {
                line if is_blank(line) => out.blank_line(),
                line => {
                    let line = replace_invalid(line, number, out);
                    out.unparsed(number, &line, runtime.expectation());
                }
            }
        }
        (start, number) = (end, number + 1);
    }
    open.end_block(last_time, closing, settings, &mut |joined| records.add(joined, out));
}

/// Makes records of all that is `open`.
pub(crate) fn close(mut open: OpenLines, out: &mut Collector<'_>) {
    let (settings, mut records) = (out.settings, RecordMaker::new(out.settings));
    open.end_block(None, Closing::All, settings, &mut |joined| records.add(joined, out));
}

/// What [`parse`] will leave open. It reads only the last lines of each stream, so that blocks can
/// be cut much faster than they are parsed.
pub(super) fn open_after(
    runtime: Runtime,
    text: &[u8],
    first_line: u64,
    before: &OpenLines,
    closing: Closing,
    settings: &Settings,
) -> OpenLines {
    let block = Block { runtime, text, first_line, settings };
    let streams = [0, 1].map(|stream| block.stream_after(stream, &before.streams[stream]));
    let mut fields = Fields::default();
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    let last_time = lines.rev().find_map(|line| Some(runtime.envelope(line, &mut fields)?.time));
    let mut open = OpenLines { streams };
    open.end_block(last_time, closing, settings, &mut |_| {});
    open
}

struct Block<'a> {
    runtime: Runtime,
    text: &'a [u8],
    first_line: u64,
    settings: &'a Settings,
}

impl Block<'_> {
    /// Goes back to a line after which nothing earlier matters, and joins from there.
    fn stream_after(&self, stream: usize, before: &StreamJoiner) -> StreamJoiner {
        let mentions = Vec::from_iter(memmem::find_iter(self.text, STREAMS[stream]));
        let (mut starts, mut fields) = (Vec::new(), Fields::default());
        let (mut start, mut lines_to_try) = (self.text.len(), 0);
        for mention in mentions.into_iter().rev() {
            if mention >= start {
                continue;
            }
            start = whole_lines(&self.text[..mention]);
            let line = &self.text[start..next_line(self.text, mention)];
            let envelope = self.runtime.envelope(line, &mut fields);
            let Some(envelope) = envelope.filter(|it| it.stream == stream) else { continue };
            if !envelope.is_partial && starts.len() >= lines_to_try {
                let (joiner, has_started_record) = self.join(StreamJoiner::default(), &starts);
                if has_started_record || self.settings.multiline.is_none() {
                    return joiner;
                }
                lines_to_try = 4 * starts.len();
            }
            starts.push(start);
        }
        self.join(before.clone(), &starts).0
    }

    /// Adds the lines at `starts`, which is in descending order. Also says whether a multiline
    /// record was open at any point.
    fn join(&self, mut joiner: StreamJoiner, starts: &[usize]) -> (StreamJoiner, bool) {
        let (mut number, mut counted, mut had_record) = (self.first_line, 0, false);
        let mut fields = Fields::default();
        for &start in starts.iter().rev() {
            number += count_line_ends(&self.text[mem::replace(&mut counted, start)..start]);
            let line = &self.text[start..next_line(self.text, start)];
            if let Some(envelope) = self.runtime.envelope(line, &mut fields) {
                joiner.add(number, &envelope, self.settings, &mut |_| {});
                had_record |= joiner.has_record();
            }
        }
        (joiner, had_record)
    }
}

/// Turns joined content into a record's fields.
struct RecordMaker<'a> {
    matcher: Option<Matcher<'a>>,
    /// Empty between records, and kept for its buffers.
    spare: Fields<'static>,
}

impl<'a> RecordMaker<'a> {
    fn new(settings: &'a Settings) -> Self {
        Self { matcher: Matcher::new(settings), spare: Fields::default() }
    }

    #[inline]
    fn add(&mut self, joined: Joined<'_>, out: &mut Collector<'_>) {
        let line = joined.first_line;
        out.continued_lines(joined.lines - 1);
        if is_blank(joined.content) {
            return out.blank_line();
        }
        if joined.is_cut {
            out.notice(NoticeKind::OverLimit, line, || {
                let limit = RECORD_BYTES_MAX >> 20;
                format!("the record reaches the limit of {limit} MiB, and goes on as a new one")
            });
        }
        let content = replace_invalid(joined.content, line, out);
        let attrs = (!joined.attrs.is_empty()).then(|| replace_invalid(joined.attrs, line, out));
        let mut fields = mem::take(&mut self.spare).recycle();
        if let Err(why) = self.divide(&content, &mut fields, out.settings) {
            fields.clear();
            fields.push_text(reserved::RAW_LOG, &content);
            out.counts.unparsed += 1;
            out.notice(NoticeKind::Unparsed, line, || format!("{why}{KEPT_RAW}"));
        }
        let is_divided = out.settings.expand_json || self.matcher.is_some();
        // The content's own fields keep their names.
        let name = |usual: &'static str, other| {
            let is_taken = is_divided && fields.iter().any(|(key, _)| key == usual.as_bytes());
            if is_taken { other } else { usual }
        };
        let (time, stream) = (name("time", "container_time"), name("stream", "container_stream"));
        let attrs = attrs.as_ref().map(|attrs| (name("attrs", "container_attrs"), attrs));
        fields.push_text(time, joined.written_time);
        fields.push_text(stream, STREAMS[joined.stream].as_bytes());
        fields.list.rotate_right(2);
        if let Some((name, attrs)) = attrs {
            fields.push(name, Span::Borrowed(attrs), Kind::Json);
        }
        out.record_at(line, &mut fields, Some(joined.time));
        self.spare = fields.recycle();
    }

    /// Puts `content` in the empty `fields`, or says why it is unparsed.
    #[inline]
    fn divide<'text>(
        &mut self,
        content: &'text [u8],
        fields: &mut Fields<'text>,
        settings: &Settings,
    ) -> Result<(), &'static str>
    where
        'a: 'text,
    {
        // A broken object must not pass as text, where rules that name its fields would miss them.
        if settings.expand_json && starts_as_object(content) {
            json::lenient_object(content, fields).map_err(|_| "its JSON does not parse")?;
            // Otherwise a container could pass its lines off as another's.
            if fields.iter().any(|(key, _)| is_metadata(key)) {
                return Err("its JSON has a field that would set metadata");
            }
        } else if let Some(matcher) = &mut self.matcher {
            if !matcher.divide(Span::Borrowed(content), fields, settings) {
                return Err("does not match --pattern");
            }
        } else {
            fields.push_text(CONTENT, content);
        }
        Ok(())
    }
}

#[inline]
fn starts_as_object(content: &[u8]) -> bool {
    let inside = content.trim_ascii_start().strip_prefix(b"{");
    inside.is_some_and(|inside| inside.trim_ascii_start().starts_with(b"\""))
}

#[inline]
fn is_metadata(key: &[u8]) -> bool {
    let names = [reserved::TIME, reserved::TIME_NS_PART, reserved::TOPIC, reserved::SOURCE];
    key.starts_with(b"__")
        && (key.starts_with(reserved::TAG_PREFIX.as_bytes())
            || names.iter().any(|name| key == name.as_bytes()))
}
