//! Finds values inside a field that holds a JSON object, keeping numbers as they were written.

use std::borrow::Cow;
use std::fmt;

use logferry_record::{Kind, Value};
use serde::de::{DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::schema::splits;

/// An object's keys, unescaped, and its values as written.
pub(crate) type Members<'a> = Vec<(Cow<'a, [u8]>, &'a [u8])>;

/// Reads a string as bytes, which lets through the lone surrogates that logs sometimes hold.
struct Unescaped;

impl<'a> Visitor<'a> for Unescaped {
    type Value = Cow<'a, [u8]>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'a [u8]) -> Result<Self::Value, E> {
        Ok(Cow::Borrowed(bytes))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        Ok(Cow::Owned(bytes.to_vec()))
    }
}

impl<'a> DeserializeSeed<'a> for Unescaped {
    type Value = Cow<'a, [u8]>;

    fn deserialize<D: Deserializer<'a>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_bytes(self)
    }
}

struct Object;

impl<'a> Visitor<'a> for Object {
    type Value = Members<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Members<'a>, A::Error> {
        let mut members = Vec::new();
        while let Some(key) = map.next_key_seed(Unescaped)? {
            members.push((key, map.next_value::<&RawValue>()?.get().as_bytes()));
        }
        Ok(members)
    }
}

/// The members of `json`; none if it is not an object.
pub(crate) fn members(json: &[u8]) -> Members<'_> {
    if !json.starts_with(b"{") {
        return Vec::new();
    }
    serde_json::Deserializer::from_slice(json).deserialize_map(Object).unwrap_or_default()
}

/// The members of `json`, if it is one object and nothing else.
pub(crate) fn parse_object(json: &[u8]) -> Option<Members<'_>> {
    let mut parser = serde_json::Deserializer::from_slice(json);
    let members = parser.deserialize_map(Object).ok()?;
    parser.end().is_ok().then_some(members)
}

pub(crate) fn is_json(text: &[u8]) -> bool {
    serde_json::from_slice::<&RawValue>(text).is_ok()
}

/// A JSON string without its quotes and escapes, and any other value as it is.
pub(crate) fn unquoted(json: &[u8]) -> Cow<'_, [u8]> {
    unescaped(json).unwrap_or(Cow::Borrowed(json))
}

fn unescaped(json: &[u8]) -> Option<Cow<'_, [u8]>> {
    let unescape = || Unescaped.deserialize(&mut serde_json::Deserializer::from_slice(json)).ok();
    json.starts_with(b"\"").then(unescape).flatten()
}

/// The JSON at a dotted `path`. At each level a key that holds the dots itself wins.
pub(crate) fn find<'a>(object: &Members<'a>, path: &str) -> Option<&'a [u8]> {
    let get = |key: &str| object.iter().rfind(|member| *member.0 == *key.as_bytes()).map(|m| m.1);
    get(path).or_else(|| splits(path).find_map(|(key, below)| find(&members(get(key)?), below)))
}

/// Visits `json` as a field's value, in which a string has no quotes or escapes.
pub(crate) fn with_value<T>(json: &[u8], visit: impl FnOnce(Value<'_>) -> T) -> T {
    match unescaped(json) {
        Some(text) => visit(Value::text_or_bytes(&text)),
        None => visit(Value { kind: Kind::Json, bytes: json }),
    }
}
