//! Looking inside a value that holds JSON, whether it was sent as JSON or as text. A value that
//! turns out not to be JSON has nothing inside it, and is no error.

use std::borrow::Cow;

use logferry_record::{Kind, Members, Value};
use serde_json::value::RawValue;

/// Each level is parsed again, so this bounds the time as well as the stack.
const DEPTH_MAX: usize = 32;

/// What is left of `path` below `key`: `Some(None)` if it names the key itself.
#[inline]
pub(crate) fn path_below<'a>(path: &'a str, key: &str) -> Option<Option<&'a str>> {
    match path.strip_prefix(key)? {
        "" => Some(None),
        rest => rest.strip_prefix('.').map(Some),
    }
}

/// Whether any value at the dotted `path` in `value` passes `test`. The path goes through every
/// element of an array.
pub(crate) fn any_at(
    value: Value<'_>,
    path: &str,
    test: &mut dyn FnMut(Value<'_>) -> bool,
) -> bool {
    descend(value.bytes, path, 0, test)
}

fn descend(json: &[u8], path: &str, depth: usize, test: &mut dyn FnMut(Value<'_>) -> bool) -> bool {
    match json.trim_ascii_start().first() {
        Some(b'{') if depth < DEPTH_MAX => {
            let Members(members) = serde_json::from_slice(json).unwrap_or_default();
            let mut seen = Vec::new();
            // Backwards, since the last of a repeated key counts.
            members.iter().rev().any(|(key, raw)| {
                let Some(rest) = path_below(path, key).filter(|_| !seen.contains(&key)) else {
                    return false;
                };
                seen.push(key);
                with_value(raw, |value| match rest {
                    Some(rest) => descend(value.bytes, rest, depth + 1, test),
                    None => test(value),
                })
            })
        }
        Some(b'[') if depth < DEPTH_MAX => {
            any_element(json, |element| descend(element.bytes, path, depth + 1, test))
        }
        _ => false,
    }
}

/// Whether `json` is an array with an element that passes `test`.
pub(crate) fn any_element(json: &[u8], mut test: impl FnMut(Value<'_>) -> bool) -> bool {
    json.starts_with(b"[")
        && serde_json::from_slice::<Vec<&RawValue>>(json)
            .is_ok_and(|elements| elements.iter().any(|raw| with_value(raw, &mut test)))
}

fn with_value(raw: &RawValue, test: impl FnOnce(Value<'_>) -> bool) -> bool {
    match raw.get().as_bytes() {
        [b'"', inner @ .., b'"'] => test(Value { kind: Kind::Text, bytes: &unescape(inner) }),
        other => test(Value::json(other)),
    }
}

/// The text in which tokens are looked for. JSON's escapes are undone, so that `\u5f20` is found as
/// 张, and a word after `\n` as itself.
#[inline]
pub(crate) fn searchable(value: Value<'_>) -> Cow<'_, [u8]> {
    match value.kind == Kind::Json || value.bytes.starts_with(b"{\"") {
        true => unescape(value.bytes),
        false => Cow::Borrowed(value.bytes),
    }
}

fn unescape(mut rest: &[u8]) -> Cow<'_, [u8]> {
    let mut text = Vec::new();
    while let Some(at) = memchr::memchr(b'\\', rest) {
        text.extend_from_slice(&rest[..at]);
        let (c, length) = escape(&rest[at..]);
        text.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
        rest = &rest[at + length..];
    }
    if text.is_empty() {
        return Cow::Borrowed(rest);
    }
    text.extend_from_slice(rest);
    Cow::Owned(text)
}

/// The character of the escape that `text` begins with, and the escape's length.
fn escape(text: &[u8]) -> (char, usize) {
    let unit = |at: usize| {
        let hex = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        hex.iter()
            .try_fold(0, |sum, &digit| Some(sum * 16 + char::from(digit).to_digit(16)? as u16))
    };
    if let Some(first) = unit(0) {
        return match char::decode_utf16([first].into_iter().chain(unit(6))).next() {
            Some(Ok(c)) => (c, 6 * c.len_utf16()),
            _ => (char::REPLACEMENT_CHARACTER, 6),
        };
    }
    match text.get(1) {
        Some(b'n') => ('\n', 2),
        Some(b't') => ('\t', 2),
        Some(b'r') => ('\r', 2),
        Some(b'b') => ('\u{8}', 2),
        Some(b'f') => ('\u{c}', 2),
        Some(&byte @ (b'"' | b'\\' | b'/')) => (byte.into(), 2),
        _ => ('\\', 1),
    }
}
