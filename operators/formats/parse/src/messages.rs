//! Parses the messages of a broker, whose boundaries are known.
//!
//! Every message gives at least one record, which has the message's own fields and, by default, its
//! time. A value that does not parse, is too long or is not text is kept whole, byte for byte.

use std::borrow::Cow;
use std::mem;

use logferry_record::{HashRange, Origin, Routing, SettingError, StoredBatch, Timestamp, Value};

use crate::collector::Collector;
use crate::fields::{Fields, Span};
use crate::formats::containers::{Closing, OpenLines};
use crate::formats::{Continuation, Syntax, json, lines, text};
use crate::limits::RECORD_BYTES_MAX;
use crate::options::{Format, ReadOptions, Settings, implied_format};
use crate::reader::Reader;
use crate::report::{Counts, Notice, NoticeKind};

impl ReadOptions {
    /// Refuses the settings that need more than one message to apply.
    pub fn validate_for_messages(&self) -> Result<(), SettingError> {
        self.validate()?;
        if self.multiline.is_some() {
            let message = "a message of text is one record, however many lines it has; remove it";
            return Err(SettingError::new("multiline", message));
        }
        if let Some(format @ (Format::Csv | Format::W3c)) = implied_format(self)? {
            let message = format!(
                "{format} needs a header, which a message lacks; give format = \"text\", and \
                 divide `content` with `pattern` or with the template parse"
            );
            let key = if self.format.is_some() { "format" } else { "delimiter" };
            return Err(SettingError::new(key, message));
        }
        Ok(())
    }
}

/// What a message gives to each of its records.
#[derive(Default)]
pub(crate) struct MessageMetadata {
    pub time: Option<Timestamp>,
    pub fields: Fields<'static>,
    /// Where its records go, unless `key_field` decides.
    pub range: usize,
}

/// The records of some messages.
#[derive(Debug, Default)]
pub struct ParsedMessages {
    /// The batches in order, each with its index in the ranges.
    pub batches: Vec<(Option<usize>, StoredBatch)>,
    /// What became of the messages' lines.
    pub counts: Counts,
    /// The first few problems of each kind, with a message's number in place of a line.
    pub notices: Vec<Notice>,
}

/// Takes the messages of one stream after another.
pub struct MessageParser<'a> {
    collector: Collector<'a>,
    by_stream: Routing,
    stream: String,
    spare: Fields<'static>,
}

impl Reader {
    /// A parser that sorts records into `ranges`: by `key_field`, or else by their stream, whose
    /// name they get as the tag `stream_tag`.
    pub fn messages(&self, ranges: &[HashRange], stream_tag: &str) -> MessageParser<'_> {
        MessageParser {
            collector: Collector::for_messages(&self.settings, ranges),
            by_stream: Routing { key_field: stream_tag.to_owned(), ranges: ranges.to_vec() },
            stream: String::new(),
            spare: Fields::default(),
        }
    }
}

impl MessageParser<'_> {
    /// The next messages are from the stream `name`. They have `topic`, unless a setting or a
    /// record gives another.
    pub fn start_stream(&mut self, name: &str, topic: &str) {
        let settings = self.collector.settings;
        let topic = if settings.topic.is_empty() { topic } else { &settings.topic }.to_owned();
        let own = (self.by_stream.key_field.clone(), name.to_owned());
        let tags = settings.tags.iter().cloned().chain([own]).collect();
        let origin = Origin { topic, source: String::new(), tags };
        self.metadata().range = self.by_stream.range_of(Some(name.as_bytes()), &origin);
        self.collector.set_origin(origin);
        name.clone_into(&mut self.stream);
    }

    /// Adds the message `number` of the stream.
    pub fn add<'v>(
        &mut self,
        number: u64,
        time: Option<Timestamp>,
        value: &[u8],
        own_fields: impl IntoIterator<Item = (&'static str, Value<'v>)>,
    ) {
        let metadata = self.metadata();
        metadata.time = time;
        metadata.fields.clear();
        for (key, Value { kind, bytes }) in own_fields {
            let start = metadata.fields.scratch.len();
            metadata.fields.scratch.extend_from_slice(bytes);
            metadata.fields.push(key, Span::since(start, &metadata.fields.scratch), kind);
        }
        let out = &mut self.collector;
        let (records, notices) = (out.counts.records, out.notices.len());
        match decode(out.settings, value) {
            _ if value.len() > RECORD_BYTES_MAX => {
                let limit = RECORD_BYTES_MAX >> 20;
                out.over_limit(number, value, format_args!("longer than the limit of {limit} MiB"));
            }
            None => {
                let why = "not text; if it is in another encoding, name that with `encoding`";
                out.notice(NoticeKind::Encoding, number, || format!("{why}; kept as __raw_log__"));
                out.keep_raw(value);
            }
            Some(text) => {
                let mut fields = mem::take(&mut self.spare).recycle();
                parse(lines::strip_bom(&text), number, &mut fields, out);
                self.spare = fields.recycle();
            }
        }
        if out.counts.records == records {
            // A tombstone has no value, and its key is the point of it.
            out.record_without_fields();
        }
        for notice in &mut out.notices[notices..] {
            (notice.name, notice.line) = (self.stream.clone(), number);
        }
    }

    /// All the records so far.
    pub fn finish(mut self) -> ParsedMessages {
        self.collector.flush();
        let Collector { batches, counts, notices, .. } = self.collector;
        ParsedMessages { batches, counts, notices }
    }

    fn metadata(&mut self) -> &mut MessageMetadata {
        self.collector.message.get_or_insert_default()
    }
}

/// `value` as UTF-8, if all of it is valid in its encoding.
fn decode<'a>(settings: &Settings, value: &'a [u8]) -> Option<Cow<'a, [u8]>> {
    let marked = encoding_rs::Encoding::for_bom(value).map(|(encoding, _)| encoding);
    match marked.or(settings.encoding) {
        Some(encoding) => {
            let text = encoding.decode_without_bom_handling_and_without_replacement(value)?;
            Some(text.into_owned().into_bytes().into())
        }
        None => simdutf8::basic::from_utf8(value).is_ok().then_some(value.into()),
    }
}

fn parse<'a>(value: &'a [u8], number: u64, fields: &mut Fields<'a>, out: &mut Collector<'_>) {
    if lines::is_blank(value) {
        return;
    }
    match out.settings.format.and_then(Syntax::without_header) {
        None | Some(Syntax::JsonDocuments) => json::parse_message(value, number, fields, out),
        Some(Syntax::JsonLines) if lines::next_line(value, 0) == value.len() => {
            json::record(number, lines::strip_line_end(value), fields, out);
        }
        Some(Syntax::Text) => text::parse_whole(lines::strip_line_end(value), number, out),
        Some(syntax) => {
            let mut cut = syntax.cut(out.settings, value, Continuation::Complete);
            cut.closing = Closing::All;
            syntax.parse(value, &cut, number, &OpenLines::default(), out);
        }
    }
}
