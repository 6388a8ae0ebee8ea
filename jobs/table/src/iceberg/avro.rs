//! Avro container files, as manifests and manifest lists use them.
//!
//! The library writes the blocks but not the header. It would write the schema from its own parsed
//! form, which loses attributes that Iceberg readers need, so the header gets the schema's text.

use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{Codec, DeflateSettings, Reader, Schema, Writer};

use super::error::{IcebergError, Result};
use super::storage::random;

const MAGIC: &[u8] = b"Obj\x01";
const BLOCK_BYTES: usize = 256 << 10;

/// The schema of a kind of file.
pub(super) struct FileSchema {
    text: String,
    parsed: Schema,
}

impl FileSchema {
    pub fn new(schema: &serde_json::Value) -> Self {
        let text = schema.to_string();
        Self { parsed: Schema::parse_str(&text).expect("the schema is a constant"), text }
    }
}

/// A file that is being written to memory.
pub(super) struct AvroWriter(Writer<'static, Vec<u8>>);

fn unwritable(error: apache_avro::Error) -> IcebergError {
    IcebergError::Failed(format!("cannot write a manifest: {error}"))
}

impl AvroWriter {
    pub fn new(schema: &'static FileSchema, metadata: &[(&str, String)]) -> Result<Self> {
        let own = [("avro.schema", schema.text.clone()), ("avro.codec", "deflate".to_owned())];
        let pairs = Vec::from_iter(own.iter().chain(metadata).map(|(key, text)| {
            record([("key", Value::String((*key).to_owned())), ("value", text.as_str().into())])
        }));
        // A map has the bytes of an array of pairs, whose order, unlike a map's, is the same each time.
        let pairs_schema = Schema::parse_str(
            r#"{"type": "array", "items": {"type": "record", "name": "pair", "fields": [
                {"name": "key", "type": "string"}, {"name": "value", "type": "string"}]}}"#,
        );
        let (mut header, marker) = (MAGIC.to_vec(), random().to_le_bytes());
        GenericDatumWriter::builder(&pairs_schema.map_err(unwritable)?)
            .build()
            .and_then(|writer| writer.write_value(&mut header, Value::Array(pairs)))
            .map_err(unwritable)?;
        header.extend(marker);
        let writer = Writer::builder()
            .schema(&schema.parsed)
            .writer(header)
            .codec(Codec::Deflate(DeflateSettings::default()))
            .block_size(BLOCK_BYTES)
            .marker(marker)
            .has_header(true)
            .build();
        writer.map(Self).map_err(unwritable)
    }

    pub fn add(&mut self, record: &Value) -> Result<()> {
        self.0.unvalidated_append_value_ref(record).map(drop).map_err(unwritable)
    }

    /// The bytes so far, without the block that is being filled.
    pub fn len(&self) -> usize {
        self.0.get_ref().len()
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        self.0.into_inner().map_err(unwritable)
    }
}

/// Reads the file at `path`. `convert` gives `None` for a record that lacks a required field.
pub(super) fn read<T>(
    path: &str,
    bytes: &[u8],
    mut convert: impl FnMut(Record<'_>) -> Option<T>,
) -> Result<Vec<T>> {
    let damaged = |why: String| IcebergError::Damaged(format!("{path} cannot be read: {why}"));
    let reader = Reader::new(bytes).map_err(|error| damaged(error.to_string()))?;
    let items = reader.map(|value| {
        let value = value.map_err(|error| damaged(error.to_string()))?;
        Record::of(&value)
            .and_then(&mut convert)
            .ok_or_else(|| damaged("a field is missing".into()))
    });
    items.collect()
}

pub(super) fn record<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Record(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

/// The value of a field whose type is a union of null and another.
pub(super) fn optional(value: Option<Value>) -> Value {
    Value::Union(value.is_some().into(), Box::new(value.unwrap_or(Value::Null)))
}

/// A record that was read. Each getter gives `None` for a null, an absent field or another type.
#[derive(Clone, Copy)]
pub(super) struct Record<'a>(&'a [(String, Value)]);

impl<'a> Record<'a> {
    pub fn of(value: &'a Value) -> Option<Self> {
        if let Value::Record(fields) = value { Some(Self(fields)) } else { None }
    }

    pub fn get(self, name: &str) -> Option<&'a Value> {
        let value = match &self.0.iter().find(|(field, _)| field == name)?.1 {
            Value::Union(_, inner) => inner,
            value => value,
        };
        (*value != Value::Null).then_some(value)
    }

    pub fn long(self, name: &str) -> Option<i64> {
        match *self.get(name)? {
            Value::Long(number) => Some(number),
            Value::Int(number) => Some(number.into()),
            _ => None,
        }
    }

    pub fn int(self, name: &str) -> Option<i32> {
        self.long(name)?.try_into().ok()
    }

    pub fn text(self, name: &str) -> Option<String> {
        if let Value::String(text) = self.get(name)? { Some(text.clone()) } else { None }
    }

    pub fn bytes(self, name: &str) -> Option<Vec<u8>> {
        if let Value::Bytes(bytes) = self.get(name)? { Some(bytes.clone()) } else { None }
    }

    pub fn array(self, name: &str) -> &'a [Value] {
        if let Some(Value::Array(items)) = self.get(name) { items } else { &[] }
    }
}
