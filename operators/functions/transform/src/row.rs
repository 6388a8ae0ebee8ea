//! A record on its way through the steps. It borrows from the batch whatever no step has changed.

use std::borrow::Cow;

use logferry_record::{Kind, Origin, Record, Timestamp, Value, parse_time, reserved};

use crate::hits::{Hits, Rules};
use crate::json;
use crate::reason::Reason;

/// A compiled step.
pub(crate) trait Stage: Send + Sync {
    /// Adds to `output` what becomes of `row`, and to `hits` what its rules find there.
    fn apply<'a>(
        &'a self,
        row: Row<'a>,
        output: &mut Vec<Row<'a>>,
        hits: &mut Hits,
    ) -> Result<(), Reason>;

    /// The rules whose hits it counts.
    fn rules(&self) -> Option<&Rules> {
        None
    }
}

#[derive(Clone)]
pub(crate) struct Field<'a> {
    pub key: Cow<'a, str>,
    pub kind: Kind,
    pub bytes: Cow<'a, [u8]>,
    /// Whether it is a line that did not parse, and so may hold any field of the record.
    pub is_unparsed: bool,
}

impl<'a> Field<'a> {
    pub fn new(key: Cow<'a, str>, kind: Kind, bytes: Cow<'a, [u8]>) -> Self {
        Self { is_unparsed: key == reserved::RAW_LOG, key, kind, bytes }
    }

    /// A field that owns its text, which need not be UTF-8.
    pub fn text(key: impl Into<Cow<'a, str>>, bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        Self::new(key.into(), Value::text_or_bytes(&bytes).kind, bytes.into())
    }

    /// A field from valid JSON on one line. A string becomes text.
    pub fn from_json(key: impl Into<Cow<'a, str>>, literal: &str) -> Self {
        if literal.starts_with('"') {
            return Self::text(key, json::unquote(literal).into_owned());
        }
        Self::new(key.into(), Kind::Json, literal.as_bytes().to_vec().into())
    }

    pub fn value(&self) -> Value<'_> {
        Value { kind: self.kind, bytes: &self.bytes }
    }

    /// The value as written, if it is a JSON literal.
    pub fn literal(&self) -> Result<Option<&str>, Reason> {
        let literal = (self.kind == Kind::Json).then(|| std::str::from_utf8(&self.bytes));
        literal.transpose().map_err(|_| json::INVALID.into())
    }

    pub fn is_null(&self) -> bool {
        self.kind == Kind::Json && *self.bytes == *b"null"
    }
}

#[derive(Clone)]
pub(crate) struct Row<'a> {
    pub time: Timestamp,
    pub origin: Cow<'a, Origin>,
    pub fields: Vec<Field<'a>>,
}

/// Whether `name` stands for metadata.
pub(crate) fn is_reserved(name: &str) -> bool {
    use reserved::{SOURCE, TAG_PREFIX, TIME, TIME_NS_PART, TOPIC};
    matches!(name, TIME | TIME_NS_PART | TOPIC | SOURCE) || name.starts_with(TAG_PREFIX)
}

impl<'a> Row<'a> {
    pub fn new(record: Record<'a>) -> Self {
        let fields =
            record.fields().map(|(key, it)| Field::new(key.into(), it.kind, it.bytes.into()));
        Self { time: record.time, origin: Cow::Borrowed(record.origin), fields: fields.collect() }
    }

    /// What a template means by `name`: the last field of that name, or else metadata, or else a
    /// member of a JSON object, with dots between the levels.
    pub fn lookup(&self, name: &str) -> Option<Cow<'_, Field<'a>>> {
        if let Some(field) = self.fields.iter().rfind(|field| field.key == name) {
            return Some(Cow::Borrowed(field));
        }
        let nested = || {
            self.fields.iter().rev().find_map(|field| {
                let path = json::path_below(name, &field.key)?;
                Some(Field::from_json("", json::member(field.literal().ok()??, path)?))
            })
        };
        self.metadata(name).or_else(nested).map(Cow::Owned)
    }

    /// The metadata that `name` stands for, if any.
    pub fn metadata(&self, name: &str) -> Option<Field<'a>> {
        let number = |number: i64| Field::from_json("", &number.to_string());
        Some(match name {
            reserved::TIME => number(self.time.seconds()),
            reserved::TIME_NS_PART => number(self.time.subsec_nanos().into()),
            reserved::TOPIC => Field::text("", self.origin.topic.as_str()),
            reserved::SOURCE => Field::text("", self.origin.source.as_str()),
            _ => Field::text("", self.origin.tag(name.strip_prefix(reserved::TAG_PREFIX)?)?),
        })
    }

    /// Sets metadata from fields with reserved names. Null clears a topic, a source or a tag.
    pub fn set_metadata(&mut self, mut fields: Vec<Field<'_>>) -> Result<(), Reason> {
        // A new time replaces the fraction of the second, so the fraction is set after it.
        fields.sort_by_key(|field| field.key == reserved::TIME_NS_PART);
        let mut tags = Vec::new();
        for field in &fields {
            let text = (!field.is_null()).then(|| String::from_utf8_lossy(&field.bytes));
            let text = text.map(Cow::into_owned);
            match &*field.key {
                reserved::TIME => {
                    self.time = parse_time(&field.bytes).ok_or("the new __time__ is no time")?;
                }
                reserved::TIME_NS_PART => {
                    let nanos = text.and_then(|text| text.parse().ok());
                    self.time = nanos
                        .filter(|&nanos| nanos < 1_000_000_000)
                        .and_then(|nanos| Timestamp::from_parts(self.time.seconds(), nanos))
                        .ok_or("the new __time_ns_part__ is not from 0 to 999999999")?;
                }
                reserved::TOPIC => self.origin.to_mut().topic = text.unwrap_or_default(),
                reserved::SOURCE => self.origin.to_mut().source = text.unwrap_or_default(),
                key => tags.extend(key.strip_prefix(reserved::TAG_PREFIX).map(|tag| (tag, text))),
            }
        }
        if !tags.is_empty() {
            let mut changes: foldhash::HashMap<_, _> = tags.iter().cloned().collect();
            // Taking a change leaves `None`, which removes the repeats of a tag that was set.
            let kept = &mut self.origin.to_mut().tags;
            kept.retain_mut(|(name, value)| match changes.get_mut(name.as_str()) {
                Some(change) => change.take().map(|new| *value = new).is_some(),
                None => true,
            });
            kept.extend(
                tags.iter().filter_map(|(name, _)| {
                    Some((name.to_string(), changes.remove(name).flatten()?))
                }),
            );
        }
        Ok(())
    }

    /// Appends `new` in place of any fields of the same names. Reserved names set metadata.
    /// After an error the fields are as they were, and the metadata may be half set.
    pub fn merge(&mut self, mut new: Vec<Field<'a>>) -> Result<(), Reason> {
        self.set_metadata(new.extract_if(.., |field| is_reserved(&field.key)).collect())?;
        if !self.fields.is_empty() {
            let names: foldhash::HashSet<&str> = new.iter().map(|field| &*field.key).collect();
            self.fields.retain(|field| !names.contains(&*field.key));
        }
        self.fields.append(&mut new);
        Ok(())
    }
}
