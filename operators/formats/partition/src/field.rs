//! What a `{field}` names, and its value in a record.

use std::borrow::Cow;

use foldhash::HashMap;
use logferry_record::{Kind, Record, reserved};
use serde_json::value::RawValue;

/// A field, a path into one, or a metadata value.
#[derive(Debug)]
pub(crate) struct Field {
    pub name: String,
}

/// Each way to read `path` as a key and a path within its value, the longest key first.
fn splits(path: &str) -> impl Iterator<Item = (&str, &str)> {
    path.rmatch_indices('.').map(move |(dot, _)| (&path[..dot], &path[dot + 1..]))
}

fn descend<'a>(json: &'a [u8], path: &str) -> Option<&'a RawValue> {
    let members: HashMap<String, &RawValue> = serde_json::from_slice(json).ok()?;
    members.get(path).copied().or_else(|| {
        splits(path).find_map(|(key, rest)| descend(members.get(key)?.get().as_bytes(), rest))
    })
}

fn literal_text(json: &[u8]) -> Cow<'_, [u8]> {
    match json {
        b"null" => Cow::Borrowed(b""),
        [b'"', ..] => serde_json::from_slice::<String>(json)
            .map_or(Cow::Borrowed(json), |text| Cow::Owned(text.into_bytes())),
        _ => Cow::Borrowed(json),
    }
}

impl Field {
    /// Whether the value can come from the record's field `key`.
    pub fn reads(&self, key: &str) -> bool {
        self.name.strip_prefix(key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// The value as text: empty if it is absent or null. A key with dots comes before a path.
    pub fn value<'a>(&self, record: &Record<'a>) -> Cow<'a, [u8]> {
        let metadata = match self.name.as_str() {
            reserved::TOPIC => Some(record.origin.topic.as_str()),
            reserved::SOURCE => Some(record.origin.source.as_str()),
            name => name.strip_prefix(reserved::TAG_PREFIX).and_then(|tag| record.origin.tag(tag)),
        };
        if let Some(text) = metadata {
            return Cow::Borrowed(text.as_bytes());
        }
        match record.get(&self.name) {
            Some(value) if value.kind == Kind::Json => literal_text(value.bytes),
            Some(value) => Cow::Borrowed(value.bytes),
            None => splits(&self.name)
                .find_map(|(key, rest)| {
                    descend(record.get(key).filter(|value| value.kind == Kind::Json)?.bytes, rest)
                })
                .map_or(Cow::Borrowed(b""), |json| literal_text(json.get().as_bytes())),
        }
    }
}
