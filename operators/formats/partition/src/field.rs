//! What a `{field}` names, and its value in a record.

use std::borrow::Cow;

use logferry_record::{Kind, Record, find_nested, json_text, reserved};

/// A field, a path into one, or a metadata value.
#[derive(Debug)]
pub(crate) struct Field {
    pub name: String,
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
            Some(value) if value.kind == Kind::Json => json_text(value.bytes),
            Some(value) => Cow::Borrowed(value.bytes),
            None => find_nested(&self.name, |key| record.get(key)).unwrap_or_default(),
        }
    }
}
