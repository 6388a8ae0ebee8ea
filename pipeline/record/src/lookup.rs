//! Finds the field that `time_field` or `key_field` names, however a file spells its header.

use std::borrow::Cow;

use foldhash::HashMap;
use serde_json::value::RawValue;

use crate::model::{Kind, Value};

/// The last of `fields` whose key is `name` or, failing that, differs from it only in ASCII case.
#[inline]
pub fn find_named<Key: AsRef<[u8]>, T>(
    fields: impl Iterator<Item = (Key, T)>,
    name: &str,
) -> Option<T> {
    let (mut exact, mut in_other_case) = (None, None);
    for (key, field) in fields {
        if key.as_ref() == name.as_bytes() {
            exact = Some(field);
        } else if key.as_ref().eq_ignore_ascii_case(name.as_bytes()) {
            in_other_case = Some(field);
        }
    }
    exact.or(in_other_case)
}

/// The text at a dotted `path` inside a JSON field, which `get` finds by its key.
pub fn find_nested<'a>(
    path: &str,
    get: impl Fn(&str) -> Option<Value<'a>>,
) -> Option<Cow<'a, [u8]>> {
    let json = splits(path).find_map(|(key, rest)| {
        descend(get(key).filter(|value| value.kind == Kind::Json)?.bytes, rest)
    })?;
    Some(json_text(json.get().as_bytes()))
}

/// A JSON value as text: a string without its quotes, and nothing for null.
pub fn json_text(json: &[u8]) -> Cow<'_, [u8]> {
    match json {
        b"null" => Cow::Borrowed(b""),
        [b'"', ..] => serde_json::from_slice::<String>(json)
            .map_or(Cow::Borrowed(json), |text| Cow::Owned(text.into_bytes())),
        _ => Cow::Borrowed(json),
    }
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
