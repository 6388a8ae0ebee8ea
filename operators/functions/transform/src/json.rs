//! A JSON tree that keeps the source text of each scalar and key, so that a change to one member
//! leaves the digits and the order of the others alone.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::reason::Reason;

/// The deepest nesting that a step looks into or writes. It bounds every recursion.
pub(crate) const DEPTH_MAX: usize = 128;
pub(crate) const TOO_DEEP: &str = "a value is nested more than 128 levels deep";
pub(crate) const INVALID: &str = "a value is not valid JSON";

/// A JSON value.
pub(crate) enum JsonTree<'a> {
    /// A string with its quotes, a number, a boolean or null.
    Scalar(&'a str),
    Array(Vec<JsonTree<'a>>),
    /// Keys with their quotes, and values.
    Object(Vec<(&'a str, JsonTree<'a>)>),
}

impl<'a> JsonTree<'a> {
    pub fn parse(literal: &'a str) -> Result<Self, Reason> {
        Self::parse_at(literal.trim_ascii(), 0)
    }

    fn parse_at(literal: &'a str, depth: usize) -> Result<Self, Reason> {
        let below = |literal| Self::parse_at(literal, depth + 1);
        match literal.as_bytes().first() {
            Some(b'[' | b'{') if depth == DEPTH_MAX => Err(TOO_DEEP.into()),
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(literal).map_err(|_| INVALID)?;
                let items = items.into_iter().map(|item| below(item.get()));
                items.collect::<Result<_, _>>().map(Self::Array)
            }
            Some(b'{') => {
                let members = members(literal).ok_or(INVALID)?.into_iter();
                let members = members.map(|(key, value)| Ok((key, below(value)?)));
                members.collect::<Result<_, _>>().map(Self::Object)
            }
            _ => Ok(Self::Scalar(literal)),
        }
    }

    /// Appends the value, without whitespace.
    pub fn write(&self, json: &mut String) {
        match self {
            Self::Scalar(literal) => json.push_str(literal),
            Self::Array(items) => {
                json.push('[');
                for item in items {
                    separate(json);
                    item.write(json);
                }
                json.push(']');
            }
            Self::Object(members) => {
                json.push('{');
                for (key, value) in members {
                    open_member(json, key);
                    value.write(json);
                }
                json.push('}');
            }
        }
    }
}

/// The keys, with their quotes, and the values of an object. `None` if `text` is anything else.
pub(crate) fn members(text: &str) -> Option<Vec<(&str, &str)>> {
    struct Members;

    impl<'a> Visitor<'a> for Members {
        type Value = Vec<(&'a str, &'a str)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<Map: MapAccess<'a>>(self, mut map: Map) -> Result<Self::Value, Map::Error> {
            let mut members = Vec::new();
            while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                members.push((key.get(), value.get()));
            }
            Ok(members)
        }
    }

    let mut reader = serde_json::Deserializer::from_str(text);
    let members = reader.deserialize_map(Members).ok()?;
    reader.end().ok().map(|()| members)
}

/// The value at `path` in an object. A dot separates two levels or is a part of a key.
pub(crate) fn member<'a>(literal: &'a str, path: &str) -> Option<&'a str> {
    members(literal)?.into_iter().rev().find_map(|(key, value)| {
        let key = unquote(key);
        if key == path { Some(value) } else { member(value, path_below(path, &key)?) }
    })
}

/// What follows `key` and a dot in `path`.
pub(crate) fn path_below<'a>(path: &'a str, key: &str) -> Option<&'a str> {
    path.strip_prefix(key)?.strip_prefix('.')
}

/// The text of a string literal. Half a surrogate pair is replaced.
pub(crate) fn unquote(literal: &str) -> Cow<'_, str> {
    let inside = literal.get(1..literal.len().saturating_sub(1)).unwrap_or_default();
    if !inside.contains('\\') {
        return inside.into();
    }
    // Read as bytes, since serde_json refuses half a pair in a `String`.
    serde_json::from_str::<Bytes>(literal)
        .map_or(inside.into(), |bytes| String::from_utf8_lossy(&bytes).into_owned().into())
}

/// Whether `text` starts like an object or a list of them, in JSON or as Python prints it.
pub(crate) fn starts_like_object(text: &[u8]) -> bool {
    let mut marks = text.iter().filter(|byte| !byte.is_ascii_whitespace());
    marks.find(|&&byte| byte != b'[') == Some(&b'{')
        && matches!(marks.next(), Some(b'"' | b'\'' | b'\\'))
}

/// The string literal for `text`.
pub(crate) fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Appends a comma, unless an array or an object has just been opened.
pub(crate) fn separate(json: &mut String) {
    if !json.ends_with(['[', '{']) {
        json.push(',');
    }
}

/// Appends the comma, key and colon before a member's value.
pub(crate) fn open_member(json: &mut String, quoted_key: &str) {
    separate(json);
    json.push_str(quoted_key);
    json.push(':');
}
