//! The inner messages of OTLP logs, readable from protobuf and from JSON. Both decoders limit
//! nesting, and ignore fields that they do not know.
//!
//! Text is held as bytes, since agents pass on what they read from files, valid UTF-8 or not.

use std::num::ParseFloatError;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use prost::Message;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::lenient::{number, or_default};

#[derive(Message, Deserialize)]
#[serde(default)]
pub(super) struct Resource {
    #[prost(message, repeated, tag = "1")]
    #[serde(deserialize_with = "or_default")]
    pub attributes: Vec<KeyValue>,
}

#[derive(Message, Deserialize)]
#[serde(default)]
pub(super) struct Scope {
    #[prost(bytes = "vec", tag = "1")]
    #[serde(deserialize_with = "from_text")]
    pub name: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    #[serde(deserialize_with = "from_text")]
    pub version: Vec<u8>,
    #[prost(message, repeated, tag = "3")]
    #[serde(deserialize_with = "or_default")]
    pub attributes: Vec<KeyValue>,
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct LogRecord {
    #[prost(fixed64, optional, tag = "1")]
    #[serde(deserialize_with = "number", alias = "time_unix_nano")]
    pub time_unix_nano: Option<u64>,
    #[prost(fixed64, optional, tag = "11")]
    #[serde(deserialize_with = "number", alias = "observed_time_unix_nano")]
    pub observed_time_unix_nano: Option<u64>,
    #[prost(int32, optional, tag = "2")]
    #[serde(deserialize_with = "number", alias = "severity_number")]
    pub severity_number: Option<i32>,
    #[prost(bytes = "vec", tag = "3")]
    #[serde(deserialize_with = "from_text", alias = "severity_text")]
    pub severity_text: Vec<u8>,
    #[prost(message, optional, tag = "5")]
    pub body: Option<AnyValue>,
    #[prost(message, repeated, tag = "6")]
    #[serde(deserialize_with = "or_default")]
    pub attributes: Vec<KeyValue>,
    #[prost(fixed32, optional, tag = "8")]
    #[serde(deserialize_with = "number")]
    pub flags: Option<u32>,
    #[prost(bytes = "vec", tag = "9")]
    #[serde(deserialize_with = "from_hex", alias = "trace_id")]
    pub trace_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "10")]
    #[serde(deserialize_with = "from_hex", alias = "span_id")]
    pub span_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "12")]
    #[serde(deserialize_with = "from_text", alias = "event_name")]
    pub event_name: Vec<u8>,
}

#[derive(Message, Deserialize)]
#[serde(default)]
pub(super) struct KeyValue {
    #[prost(bytes = "vec", tag = "1")]
    #[serde(deserialize_with = "from_text")]
    key: Vec<u8>,
    #[prost(message, optional, tag = "2")]
    pub value: Option<AnyValue>,
}

impl KeyValue {
    pub fn name(&self) -> String {
        String::from_utf8_lossy(&self.key).into_owned()
    }
}

/// At most one field is set.
#[derive(Message, Deserialize)]
#[serde(try_from = "JsonAnyValue")]
pub(super) struct AnyValue {
    #[prost(bytes = "vec", optional, tag = "1")]
    pub string_value: Option<Vec<u8>>,
    #[prost(bool, optional, tag = "2")]
    bool_value: Option<bool>,
    #[prost(int64, optional, tag = "3")]
    int_value: Option<i64>,
    #[prost(double, optional, tag = "4")]
    double_value: Option<f64>,
    #[prost(message, optional, tag = "5")]
    array_value: Option<ArrayValue>,
    #[prost(message, optional, tag = "6")]
    kvlist_value: Option<KeyValueList>,
    #[prost(bytes = "vec", optional, tag = "7")]
    bytes_value: Option<Vec<u8>>,
}

/// In JSON an integer can be past 64 bits, since JavaScript calls every whole number one.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct JsonAnyValue {
    #[serde(alias = "string_value")]
    string_value: Option<String>,
    #[serde(alias = "bool_value")]
    bool_value: Option<bool>,
    #[serde(deserialize_with = "number", alias = "int_value")]
    int_value: Option<Integer>,
    #[serde(deserialize_with = "number", alias = "double_value")]
    double_value: Option<f64>,
    #[serde(alias = "array_value")]
    array_value: Option<ArrayValue>,
    #[serde(alias = "kvlist_value")]
    kvlist_value: Option<KeyValueList>,
    #[serde(alias = "bytes_value")]
    bytes_value: Option<String>,
}

enum Integer {
    Fits(i64),
    Double(f64),
    /// More digits than a double holds.
    Digits(String),
}

impl FromStr for Integer {
    type Err = ParseFloatError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self::Fits).or_else(|_| {
            let double: f64 = text.parse()?;
            let is_exact = text.contains(['.', 'e', 'E']) || double.to_string() == text;
            Ok(if is_exact { Self::Double(double) } else { Self::Digits(text.to_owned()) })
        })
    }
}

impl TryFrom<JsonAnyValue> for AnyValue {
    type Error = base64::DecodeError;

    fn try_from(json: JsonAnyValue) -> Result<Self, Self::Error> {
        let mut value = Self {
            string_value: json.string_value.map(String::into_bytes),
            bool_value: json.bool_value,
            int_value: None,
            double_value: json.double_value,
            array_value: json.array_value,
            kvlist_value: json.kvlist_value,
            bytes_value: json.bytes_value.map(|text| BASE64_STANDARD.decode(text)).transpose()?,
        };
        match json.int_value {
            Some(Integer::Fits(number)) => value.int_value = Some(number),
            Some(Integer::Double(number)) => value.double_value = Some(number),
            Some(Integer::Digits(text)) => value.string_value = Some(text.into()),
            None => {}
        }
        Ok(value)
    }
}

#[derive(Message, Deserialize)]
#[serde(default)]
struct ArrayValue {
    #[prost(message, repeated, tag = "1")]
    #[serde(deserialize_with = "or_default")]
    values: Vec<AnyValue>,
}

#[derive(Message, Deserialize)]
#[serde(default)]
struct KeyValueList {
    #[prost(message, repeated, tag = "1")]
    #[serde(deserialize_with = "or_default")]
    values: Vec<KeyValue>,
}

impl AnyValue {
    /// Bytes become base64, and a number that JSON lacks becomes its name.
    pub fn into_json(self) -> Value {
        let member = |pair: KeyValue| (pair.name(), pair.value.unwrap_or_default().into_json());
        match self {
            Self { string_value: Some(text), .. } => String::from_utf8_lossy(&text).into(),
            Self { bool_value: Some(flag), .. } => flag.into(),
            Self { int_value: Some(number), .. } => number.into(),
            Self { double_value: Some(number), .. } if number.is_finite() => number.into(),
            Self { double_value: Some(number), .. } => {
                json!(number.to_string().replace("inf", "Infinity"))
            }
            Self { array_value: Some(array), .. } => {
                array.values.into_iter().map(Self::into_json).collect()
            }
            Self { kvlist_value: Some(list), .. } => list.values.into_iter().map(member).collect(),
            Self { bytes_value: Some(bytes), .. } => BASE64_STANDARD.encode(bytes).into(),
            _ => Value::Null,
        }
    }
}

fn from_text<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<u8>, D::Error> {
    or_default(json).map(String::into_bytes)
}

fn from_hex<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<u8>, D::Error> {
    hex::decode(from_text(json)?).map_err(|_| D::Error::custom("a trace or span id must be in hex"))
}
