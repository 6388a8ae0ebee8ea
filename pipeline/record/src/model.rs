//! The parts of a record: values, their kinds, and where the record came from.

use serde::{Deserialize, Serialize};

/// The names under which a record's metadata appears in input and output.
pub mod reserved {
    /// The event time in Unix seconds.
    pub const TIME: &str = "__time__";
    /// The event time's nanoseconds within its second.
    pub const TIME_NS_PART: &str = "__time_ns_part__";
    /// The topic.
    pub const TOPIC: &str = "__topic__";
    /// The source.
    pub const SOURCE: &str = "__source__";
    /// The prefix of a tag's name.
    pub const TAG_PREFIX: &str = "__tag__:";
    /// The only field of a line that did not parse.
    pub const RAW_LOG: &str = "__raw_log__";
    /// The text before and after a pattern's match.
    pub const UNMATCHED: &str = "__unmatched__";
}

/// The stored time of a record that takes its batch's default time.
pub(crate) const NO_TIME: i64 = i64::MIN;

/// How a value's bytes are to be understood.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[repr(u8)]
pub enum Kind {
    /// UTF-8 text, with no quotes or escapes.
    Text = 0,
    /// A JSON number, boolean, null, array or object as written, on one line.
    Json = 1,
    /// Text that is not valid UTF-8.
    Bytes = 2,
}

/// One field's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value<'a> {
    /// How to read `bytes`.
    pub kind: Kind,
    /// The content.
    pub bytes: &'a [u8],
}

impl<'a> Value<'a> {
    /// A text value.
    #[inline]
    pub fn text(text: &'a str) -> Self {
        Self { kind: Kind::Text, bytes: text.as_bytes() }
    }

    /// A JSON literal, which the caller has found valid.
    #[inline]
    pub fn json(bytes: &'a [u8]) -> Self {
        Self { kind: Kind::Json, bytes }
    }

    /// Text if `bytes` is valid UTF-8, and bytes otherwise.
    #[inline]
    pub fn text_or_bytes(bytes: &'a [u8]) -> Self {
        std::str::from_utf8(bytes).map_or(Self { kind: Kind::Bytes, bytes }, Self::text)
    }
}

/// The metadata that the records of a group share.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Origin {
    /// The topic, or empty.
    pub topic: String,
    /// The source, or empty.
    pub source: String,
    /// Names and values, in order, without the `__tag__:` prefix.
    pub tags: Vec<(String, String)>,
}

impl Origin {
    /// The last value of the tag `name`.
    pub fn tag(&self, name: &str) -> Option<&str> {
        self.tags.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// The bytes of its topic, source and tags.
    pub fn raw_bytes(&self) -> usize {
        let tags: usize = self.tags.iter().map(|(key, value)| key.len() + value.len()).sum();
        self.topic.len() + self.source.len() + tags
    }
}
