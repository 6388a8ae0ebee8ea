//! Formats that name their own fields: JSON objects, and `key=value` pairs.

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
        let members = json::members(text.trim_start_matches('\u{feff}'));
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
    Ok(Box::new(KeyValue { snippet, settings: settings.into() }))
}

impl Format for KeyValue {
    fn read(&self, text: &[u8], _time: Timestamp) -> Result<Vec<Field<'_>>, Reason> {
        if text.len() > KEY_VALUE_BYTES_MAX {
            return Err("a text of keys and values may have at most 256 KiB".into());
        }
        let pairs = self.snippet.evaluate(text, &self.settings).and_then(Value::into_object);
        let pairs = pairs.ok_or("the text is not a list of keys and values")?.into_iter();
        pairs.map(|(key, value)| to_field(String::from(key).into(), value)).collect()
    }
}
