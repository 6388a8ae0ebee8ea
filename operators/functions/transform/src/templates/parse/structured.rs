//! Formats that name their own fields: JSON objects, and `key=value` pairs.

use logferry_parse::quote_non_finite;
use logferry_record::Timestamp;
use vrl::value::Value;

use super::{Built, Format};
use crate::json;
use crate::reason::Reason;
use crate::row::Field;
use crate::script::{Snippet, to_field};
use crate::templates::settings::{Settings, refuse};

/// From each word that has no value, the parser searches the rest of the text.
const KEY_VALUE_BYTES_MAX: usize = 256 << 10;

struct Json;

pub(super) fn json(_settings: &Settings<'_>) -> Built {
    Ok(Box::new(Json))
}

impl Format for Json {
    fn read(&self, text: &[u8], _time: Timestamp) -> Result<Vec<Field<'_>>, Reason> {
        let text = String::from_utf8_lossy(text);
        let text = text.trim_start_matches('\u{feff}');
        let mut quoted = None;
        let members = json::members(text).or_else(|| {
            let quoted = quoted.insert(quote_non_finite(text.as_bytes())?);
            json::members(str::from_utf8(quoted).ok()?)
        });
        let members = members.ok_or("the text is not a JSON object")?.into_iter();
        // Valid JSON has line breaks only between tokens, and a stored value is one line.
        let field = |(key, value): (_, &str)| {
            Field::from_json(json::unquote(key).into_owned(), &value.replace(['\n', '\r'], ""))
        };
        Ok(members.map(field).collect())
    }
}

struct KeyValue {
    snippet: Snippet,
    settings: Value,
    separator: String,
}

pub(super) fn key_value(settings: &Settings<'_>) -> Built {
    let delimiter = settings.text("delimiter")?.unwrap_or(" ");
    let separator = settings.text("separator")?.unwrap_or("=");
    if delimiter == separator {
        return Err(refuse("separator", "it must differ from the delimiter"));
    }
    // Unless whitespace is strict, `a= b=2` gives `a` the value `b=2`.
    let snippet = Snippet::new(
        r#"if !contains!(., %separator) { abort }
           parse_key_value!(strip_whitespace(.), %separator, %delimiter, whitespace: "strict")"#,
    );
    let settings = serde_json::json!({ "delimiter": delimiter, "separator": separator });
    Ok(Box::new(KeyValue { snippet, settings: settings.into(), separator: separator.into() }))
}

impl KeyValue {
    /// Whether `value` opens a quote that `text` never closes. The library then makes a key of each
    /// later word, where no rule for that value would find it.
    fn is_cut(&self, value: &Value, text: &[u8]) -> bool {
        if let Some(repeats) = value.as_array() {
            return repeats.iter().any(|value| self.is_cut(value, text));
        }
        let Some(value @ [quote @ (b'"' | b'\''), rest @ ..]) = value.as_bytes().map(|it| &it[..])
        else {
            return false;
        };
        // A quote that was itself quoted does not follow the separator.
        let follows_separator =
            |at: usize| text[..at].trim_ascii_end().ends_with(self.separator.trim_end().as_bytes());
        !rest.contains(quote) && memchr::memmem::find_iter(text, value).any(follows_separator)
    }
}

impl Format for KeyValue {
    fn read(&self, text: &[u8], _time: Timestamp) -> Result<Vec<Field<'_>>, Reason> {
        if text.len() > KEY_VALUE_BYTES_MAX {
            return Err("a text of keys and values may have at most 256 KiB".into());
        }
        let pairs = self.snippet.evaluate(text, &self.settings).and_then(Value::into_object);
        let pairs = pairs.ok_or("the text is not a list of keys and values")?.into_iter();
        let field = |(key, value)| {
            if self.is_cut(&value, text) {
                return Err("a quote is not closed".into());
            }
            to_field(String::from(key).into(), value)
        };
        pairs.map(field).collect()
    }
}
