//! Takes parsed records into batches: it sets their metadata and time, picks their shard, and
//! counts and reports what went wrong.

use std::fmt::Display;

use logferry_record::{
    BatchBuilder, HashRange, Kind, Origin, Routing, StoredBatch, Timestamp, Value, find_named,
    parse_time_in, reserved,
};

use crate::event_time::time_advice;
use crate::fields::{Fields, Span};
use crate::messages::MessageMetadata;
use crate::options::Settings;
use crate::report::{Counts, Notice, NoticeKind, NoticeLimiter, excerpt};

/// How the notice about an unparsed line ends.
pub(crate) const KEPT_RAW: &str = "; kept as __raw_log__";
/// Stands before the name of a metadata field whose value cannot be metadata.
const INVALID_PREFIX: &[u8] = b"__invalid_";

/// A batch stores its topic and tags once, but JSON repeats them on every line. A batch is cut
/// before they add more than this.
const REPEATED_ORIGIN_BYTES_MAX: usize = 16 << 20;

pub(crate) struct Collector<'a> {
    pub settings: &'a Settings,
    pub counts: Counts,
    pub notices: Vec<Notice>,
    /// Finished batches, each with its index in the ranges if records are keyed.
    pub batches: Vec<(Option<usize>, StoredBatch)>,
    /// The message that the records are from, if they are from one.
    pub message: Option<MessageMetadata>,
    limiter: NoticeLimiter,
    /// The origin of records that bring no metadata.
    base: Origin,
    /// The origin of the last record that brought some. It is reused to save allocations.
    own: Origin,
    pub batch_records_max: usize,
    routing: Option<Routing>,
    builders: Vec<BatchBuilder>,
    times: Vec<Option<Timestamp>>,
}

impl<'a> Collector<'a> {
    pub fn new(settings: &'a Settings, base: Origin, ranges: Vec<HashRange>) -> Self {
        let key_field = settings.key_field.clone().filter(|_| !ranges.is_empty());
        let routing = key_field.map(|key_field| Routing { key_field, ranges });
        let mut builders = Vec::new();
        builders.resize_with(routing.as_ref().map_or(1, |r| r.ranges.len()), Default::default);
        Self {
            settings,
            counts: Counts::default(),
            notices: Vec::new(),
            batches: Vec::new(),
            message: None,
            limiter: NoticeLimiter::default(),
            batch_records_max: REPEATED_ORIGIN_BYTES_MAX / base.raw_bytes().max(1),
            base,
            own: Origin::default(),
            routing,
            builders,
            times: Vec::new(),
        }
    }

    /// A collector that sorts records into `ranges`, with or without a `key_field`.
    pub fn for_messages(settings: &'a Settings, ranges: &[HashRange]) -> Self {
        let mut collector = Self::new(settings, Origin::default(), ranges.to_vec());
        collector.builders.resize_with(ranges.len().max(1), Default::default);
        Self { message: Some(MessageMetadata::default()), ..collector }
    }

    /// Changes the origin of records that bring no metadata.
    pub fn set_origin(&mut self, base: Origin) {
        self.batch_records_max = REPEATED_ORIGIN_BYTES_MAX / base.raw_bytes().max(1);
        self.base = base;
    }

    /// Adds the record that starts on `line`.
    #[inline]
    pub fn record(&mut self, line: u64, fields: &mut Fields<'_>) {
        self.record_at(line, fields, None);
    }

    /// The same, with the time that its format gives it unless a field overrides that.
    #[inline]
    pub fn record_at(&mut self, line: u64, fields: &mut Fields<'_>, default: Option<Timestamp>) {
        if self.settings.exceeded_limit().is_some() {
            return;
        }
        let mut time = self.settings.time_field.as_ref().and_then(|name| {
            let value = fields.get(name);
            let time = value.as_deref().map(|value| (value, self.settings.time_of(value)));
            self.check_time_field(line, name, time)
        });
        let has_metadata = may_have_metadata(fields);
        if has_metadata {
            time = self.take_metadata(line, fields, time);
        }
        self.push(time.or(default), has_metadata, fields);
    }

    /// Adds a record that has only what its message gives it.
    pub fn record_without_fields(&mut self) {
        self.push(None, false, &Fields::default());
    }

    #[inline]
    fn push(&mut self, time: Option<Timestamp>, has_metadata: bool, fields: &Fields<'_>) {
        let origin = if has_metadata { &self.own } else { &self.base };
        let key = |name: &str| {
            self.message.as_ref().and_then(|it| it.fields.get(name)).or_else(|| fields.get(name))
        };
        let mut range =
            self.routing.as_ref().map(|r| r.range_of(key(&r.key_field).as_deref(), origin));
        match &self.message {
            None => self.builders[range.unwrap_or(0)].push(time, origin, fields.iter()),
            Some(message) => self.builders[*range.get_or_insert(message.range)].push(
                time.or(message.time),
                origin,
                fields.iter().chain(message.fields.iter()),
            ),
        }
        self.count_records(range, 1);
    }

    /// Whether records with the keys of `last`, which was just added, need nothing but copying and
    /// so can go to [`Self::add_like_last`]. If so, this is the place of their time field.
    pub fn like_last(&self, last: &Fields<'_>) -> Option<Option<usize>> {
        if self.is_keyed()
            || self.settings.records_key.is_some()
            || may_have_metadata(last)
            || !self.builders[0].can_push_like_last()
        {
            return None;
        }
        let Some(name) = &self.settings.time_field else { return Some(None) };
        find_named(last.iter().map(|(key, _)| key).zip(0..), name).map(Some)
    }

    /// How many more such records the last one's batch takes.
    pub fn room_like_last(&self) -> usize {
        match self.builders[0].record_count() {
            _ if self.settings.exceeded_limit().is_some() => 0,
            0 => 0,
            records => self.batch_records_max.saturating_sub(records),
        }
    }

    /// Adds `count` records, one from each line. See [`BatchBuilder::push_like_last`].
    #[inline]
    pub fn add_like_last<'v, Values: Iterator<Item = (&'v [u8], usize)>>(
        &mut self,
        first_line: u64,
        count: usize,
        time_field: Option<usize>,
        values: impl Fn(usize) -> Values,
    ) {
        self.times.clear();
        if let Some((name, field)) = self.settings.time_field.as_ref().zip(time_field) {
            for (line, (text, length)) in (first_line..).zip(values(field)) {
                let found = (&text[..length], self.settings.time_of(&text[..length]));
                let time = self.check_time_field(line, name, Some(found));
                self.times.push(time);
            }
        }
        self.times.resize(count, None);
        self.builders[0].push_like_last(&self.times, values);
        self.count_records(None, count as u64);
    }

    /// Keeps the text that starts on `line` as it is.
    #[cold]
    pub fn unparsed(&mut self, line: u64, text: &[u8], why: impl Display) {
        self.notice(NoticeKind::Unparsed, line, || format!("{why}{KEPT_RAW}"));
        self.keep_raw(text);
    }

    /// As [`Self::unparsed`], for a record that is past a limit.
    #[cold]
    pub fn over_limit(&mut self, line: u64, text: &[u8], why: impl Display) {
        self.notice(NoticeKind::OverLimit, line, || format!("{why}{KEPT_RAW}"));
        self.counts.over_limit += 1;
        self.keep_raw(text);
    }

    #[inline]
    pub fn blank_line(&mut self) {
        self.counts.lines += 1;
        self.counts.blank += 1;
    }

    /// Counts lines that belong to a record that began before them.
    #[inline]
    pub fn continued_lines(&mut self, count: u64) {
        self.counts.lines += count;
        self.counts.continued += count;
    }

    pub fn notice(&mut self, kind: NoticeKind, line: u64, cause: impl FnOnce() -> String) {
        if self.limiter.admits(kind) {
            self.notices.push(Notice::new(kind, line, cause()));
        }
    }

    /// Finishes every batch that holds a record.
    pub fn flush(&mut self) {
        for index in 0..self.builders.len() {
            self.finish_batch(self.is_keyed().then_some(index));
        }
    }

    fn is_keyed(&self) -> bool {
        self.routing.is_some() || self.message.is_some()
    }

    fn finish_batch(&mut self, range: Option<usize>) {
        let Some(batch) = self.builders[range.unwrap_or(0)].finish() else { return };
        if let Some(budget) = &self.settings.budget {
            budget.charge(&batch);
        }
        self.batches.push((range, batch));
    }

    /// Keeps `text` as it is, with no notice.
    pub fn keep_raw(&mut self, text: &[u8]) {
        if self.settings.exceeded_limit().is_some() {
            return;
        }
        let mut fields = Fields::default();
        fields.push(reserved::RAW_LOG, Span::Borrowed(text), Value::text_or_bytes(text).kind);
        self.counts.unparsed += 1;
        self.push(None, false, &fields);
    }

    #[inline]
    fn count_records(&mut self, range: Option<usize>, count: u64) {
        self.counts.lines += count;
        self.counts.records += count;
        let builder = &self.builders[range.unwrap_or(0)];
        if builder.is_overfull() || builder.record_count() >= self.batch_records_max {
            self.finish_batch(range);
        }
    }

    #[inline]
    fn check_time_field(
        &mut self,
        line: u64,
        name: &str,
        found: Option<(&[u8], Option<Timestamp>)>,
    ) -> Option<Timestamp> {
        match found {
            Some((_, Some(time))) => return Some(time),
            Some((value, None)) => self.bad_time(line, || {
                let (advice, value) = (time_advice(value), excerpt(value));
                format!("{value} in {name:?} is not read as a time; {advice}")
            }),
            None => self.bad_time(line, || format!("no field {name:?}; check --time-field")),
        }
        None
    }

    #[cold]
    pub fn bad_time(&mut self, line: u64, cause: impl FnOnce() -> String) {
        self.counts.bad_times += 1;
        self.notice(NoticeKind::Time, line, cause);
    }

    /// Moves the metadata out of `fields` into `self.own`, and returns the record's time.
    fn take_metadata(
        &mut self,
        line: u64,
        fields: &mut Fields<'_>,
        from_time_field: Option<Timestamp>,
    ) -> Option<Timestamp> {
        let Fields { list, scratch } = fields;
        let time_field = self.settings.time_field.as_deref();
        let mut time = from_time_field.filter(|_| time_field == Some(reserved::TIME));
        let is_time_field = time.is_some();
        let value_of = |name: &str| {
            let mut named = list.iter().map(|field| field.resolve(scratch));
            named.rfind(|(key, _)| *key == name.as_bytes()).map(|(_, value)| value.bytes)
        };
        if let Some(value) = value_of(reserved::TIME).filter(|_| !is_time_field) {
            time = unix_seconds(value).or_else(|| parse_time_in(value, self.settings.time_zone));
            if time.is_none() && time_field.is_none() {
                self.bad_time(line, || {
                    format!(
                        "{} in __time__ is not a time; kept as __invalid_time__",
                        excerpt(value)
                    )
                });
            }
        }
        let exact = value_of(reserved::TIME_NS_PART).and_then(|value| {
            let nanos = str::from_utf8(value).ok()?.parse().ok().filter(|&n| n < 1_000_000_000)?;
            Timestamp::from_parts(time?.seconds(), nanos)
        });

        // Overwrite `own` in place. A reserved field that is not usable stays, under another name.
        let own = &mut self.own;
        own.topic.clone_from(&self.base.topic);
        own.source.clone_from(&self.base.source);
        let mut tags = 0;
        list.retain_mut(|field| {
            let (key, value) = field.resolve(scratch);
            let Some(name) = key.starts_with(b"__").then(|| str::from_utf8(key).ok()).flatten()
            else {
                return true;
            };
            let is_taken = match (name, name.strip_prefix(reserved::TAG_PREFIX)) {
                (reserved::TIME, _) => time.is_some(),
                (reserved::TIME_NS_PART, _) => exact.is_some(),
                (reserved::TOPIC, _) => set_unless_empty(&mut own.topic, value),
                (reserved::SOURCE, _) => set_unless_empty(&mut own.source, value),
                (_, Some(tag)) => {
                    scalar(value).map(|text| set_tag(own, &mut tags, tag, text)).is_some()
                }
                _ => return true,
            };
            if !is_taken {
                field.key = renamed(field.key, scratch);
            }
            !is_taken
        });
        let brought = tags;
        for tag in &self.base.tags {
            if !own.tags[..brought].contains(tag) {
                set_tag(own, &mut tags, &tag.0, &tag.1);
            }
        }
        own.tags.truncate(tags);
        from_time_field.filter(|_| !is_time_field).or(exact).or(time)
    }
}

#[inline]
fn may_have_metadata(fields: &Fields<'_>) -> bool {
    fields.list.iter().any(|field| field.key.bytes(&fields.scratch).starts_with(b"__"))
}

/// `__time__` is in seconds by definition, even where the number could be something else.
fn unix_seconds(value: &[u8]) -> Option<Timestamp> {
    Timestamp::from_parts(str::from_utf8(value).ok()?.parse().ok()?, 0)
}

/// The text of a string, a number or a boolean.
fn scalar(value: Value<'_>) -> Option<&str> {
    let is_other = value.kind == Kind::Json && matches!(value.bytes, [b'{' | b'[' | b'n', ..]);
    str::from_utf8(value.bytes).ok().filter(|_| !is_other)
}

fn set_unless_empty(slot: &mut String, value: Value<'_>) -> bool {
    let text = scalar(value);
    if let Some(text) = text.filter(|text| !text.is_empty()) {
        text.clone_into(slot);
    }
    text.is_some()
}

fn set_tag(origin: &mut Origin, count: &mut usize, name: &str, value: &str) {
    if origin.tags.len() == *count {
        origin.tags.push(Default::default());
    }
    name.clone_into(&mut origin.tags[*count].0);
    value.clone_into(&mut origin.tags[*count].1);
    *count += 1;
}

/// `__time__` becomes `__invalid_time__`.
fn renamed<'a>(key: Span<'a>, scratch: &mut Vec<u8>) -> Span<'a> {
    let start = scratch.len();
    scratch.extend_from_slice(INVALID_PREFIX);
    match key {
        Span::Borrowed(key) => scratch.extend_from_slice(&key[2..]),
        Span::Rewritten(from, to) => scratch.extend_from_within(from as usize + 2..to as usize),
    }
    Span::since(start, scratch)
}
