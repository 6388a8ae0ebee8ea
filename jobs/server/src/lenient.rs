//! JSON as clients really send it: numbers in quotes, objects in strings, null for "unset", and
//! strings that were cut inside a character.

use std::borrow::Cow;
use std::str::FromStr;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::error::ApiError;

/// Refuses more than `max` values. `count` is only called if `bytes` could hold that many.
pub(crate) fn check_values(
    bytes: &[u8],
    max: usize,
    count: impl FnOnce() -> usize,
) -> Result<(), ApiError> {
    if bytes.len() / 2 > max && count() > max {
        return Err(ApiError::too_large(format!("the body has over {max} values in one place")));
    }
    Ok(())
}

/// The commas and the lists outside strings, which is about the number of values.
pub(crate) fn count_json_values(json: &[u8]) -> usize {
    let (mut count, mut is_in_string, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => is_in_string = !is_in_string,
            b',' | b'[' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}

/// `json` with U+FFFD for invalid UTF-8, and for each escape that is half of a surrogate pair.
pub(crate) fn repair_text(json: &[u8]) -> Cow<'_, [u8]> {
    let mut json = match str::from_utf8(json) {
        Ok(_) => Cow::Borrowed(json),
        Err(_) => String::from_utf8_lossy(json).into_owned().into_bytes().into(),
    };
    let unit_at = |json: &[u8], at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut at = 0;
    while let Some(gap) = json.get(at..).and_then(|rest| rest.iter().position(|&it| it == b'\\')) {
        at += gap;
        match unit_at(&json, at) {
            Some(0xD800..0xDC00) if matches!(unit_at(&json, at + 6), Some(0xDC00..0xE000)) => {
                at += 6
            }
            Some(0xD800..0xE000) => json.to_mut()[at..at + 6].copy_from_slice(br"\ufffd"),
            _ => {}
        }
        at += 2;
    }
    json
}

/// A number, in quotes or not. It is read from its digits, so no precision is lost on the way.
pub(crate) fn number<'de, D: Deserializer<'de>, T: FromStr>(
    json: D,
) -> Result<Option<T>, D::Error> {
    match Box::<RawValue>::deserialize(json)?.get().trim_matches('"') {
        "" | "null" => Ok(None),
        text => text
            .parse()
            .map(Some)
            .map_err(|_| D::Error::custom("a number is malformed or out of range")),
    }
}

/// A value for which null stands for the default.
pub(crate) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    json: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(json)?.unwrap_or_default())
}

/// An object, or a string that holds one.
pub(crate) fn object<'de, D: Deserializer<'de>>(json: D) -> Result<Map<String, Value>, D::Error> {
    match Value::deserialize(json)? {
        Value::String(text) if text.is_empty() => Ok(Map::new()),
        Value::String(text) => serde_json::from_str(&text).map_err(D::Error::custom),
        other => or_default(other).map_err(D::Error::custom),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_half_characters_are_replaced() {
        for (json, expected) in [
            (&br#""a\ud83d\ude00""#[..], "a😀"),
            (br#""a\ud83d""#, "a\u{fffd}"),
            (br#""\ude00\ud83d\ud83d\ude00\u00e9""#, "\u{fffd}\u{fffd}😀é"),
            (br#""\\ud83d\\""#, r"\ud83d\"),
            (b"\"\xf0\x9f\"", "\u{fffd}"),
        ] {
            assert_eq!(serde_json::from_slice::<String>(&repair_text(json)).unwrap(), expected);
        }
        assert_eq!(*repair_text(br"\ud8\"), *br"\ud8\");
    }
}
