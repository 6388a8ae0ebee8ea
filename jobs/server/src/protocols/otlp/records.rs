//! OTLP log records as flat records, so that any part of one can be a column.
//!
//! A resource's attributes become fields of each record and not tags, since a job ships tags only
//! when it is asked to.

use logferry_record::{BatchBuilder, Kind, Origin, StoredBatch, Timestamp, Value};

use super::messages::{AnyValue, KeyValue, LogRecord, Resource, Scope};
use crate::body::over_limit;
use crate::error::ApiError;
use crate::faults::Faults;
use crate::limits::{FIELDS_MAX, FLAT_BYTES_MAX, FLAT_RECORD_BYTES};

const OWN_NAMES: [&str; 7] =
    ["body", "severity_text", "severity_number", "event_name", "trace_id", "span_id", "flags"];
const OWN_PREFIXES: [&str; 4] = ["resource.", "scope.", "attributes.", "__"];

struct Field {
    key: String,
    kind: Kind,
    bytes: Vec<u8>,
}

impl Field {
    fn of(key: String, value: AnyValue) -> Self {
        let (kind, bytes) = match value.string_value {
            Some(bytes) => (Value::text_or_bytes(&bytes).kind, bytes),
            None => match value.into_json() {
                serde_json::Value::String(text) => (Kind::Text, text.into()),
                json => (Kind::Json, json.to_string().into()),
            },
        };
        Self { key, kind, bytes }
    }

    fn text(key: &str, text: impl Into<Vec<u8>>) -> Option<Self> {
        let bytes = Some(text.into()).filter(|bytes| !bytes.is_empty())?;
        Some(Self { key: key.to_owned(), kind: Value::text_or_bytes(&bytes).kind, bytes })
    }

    fn number(key: &str, number: Option<i64>) -> Option<Self> {
        let text = Self::text(key, number.filter(|&number| number != 0)?.to_string())?;
        Some(Self { kind: Kind::Json, ..text })
    }
}

fn renamed(pairs: Vec<KeyValue>, name: impl Fn(String) -> String) -> impl Iterator<Item = Field> {
    pairs.into_iter().map(move |pair| Field::of(name(pair.name()), pair.value.unwrap_or_default()))
}

/// An attribute keeps its name unless that could be taken for another part of the record.
fn attribute_name(key: String) -> String {
    let is_taken = OWN_NAMES.contains(&&*key) || OWN_PREFIXES.iter().any(|it| key.starts_with(it));
    if is_taken || key.is_empty() { format!("attributes.{key}") } else { key }
}

/// What became of a request's records.
#[derive(Default)]
pub(crate) struct Decoded {
    pub batches: Vec<StoredBatch>,
    pub faults: Faults,
    /// Why the first record was rejected. It may quote the record.
    pub first_error: Option<ApiError>,
}

#[derive(Default)]
pub(super) struct Records {
    origin: Origin,
    of_resource: Vec<Field>,
    of_scope: Vec<Field>,
    builder: BatchBuilder,
    is_resource_lost: bool,
    is_scope_lost: bool,
    decoded: Decoded,
    flat_bytes: usize,
}

impl Records {
    pub fn begin_resource(&mut self, resource: Result<Resource, ApiError>) {
        self.is_resource_lost = resource.is_err();
        let resource = resource.unwrap_or_default();
        self.of_resource = renamed(resource.attributes, |key| format!("resource.{key}")).collect();
        let text_of = |key| {
            let field = self.of_resource.iter().rfind(|field| field.key == key);
            field
                .map(|field| String::from_utf8_lossy(&field.bytes).into_owned())
                .unwrap_or_default()
        };
        let (topic, source) = (text_of("resource.service.name"), text_of("resource.host.name"));
        self.origin = Origin { topic, source, tags: Vec::new() };
    }

    pub fn begin_scope(&mut self, scope: Result<Scope, ApiError>) {
        self.is_scope_lost = scope.is_err();
        let scope = scope.unwrap_or_default();
        let own =
            [Field::text("scope.name", scope.name), Field::text("scope.version", scope.version)];
        let attributes = renamed(scope.attributes, |key| format!("scope.attributes.{key}"));
        self.of_scope = own.into_iter().flatten().chain(attributes).collect();
    }

    /// Adds or rejects a record. An error is for the whole request.
    pub fn push(&mut self, record: Result<LogRecord, ApiError>) -> Result<(), ApiError> {
        self.flat_bytes += FLAT_RECORD_BYTES;
        match record.and_then(|record| self.add(record)) {
            Ok(()) if self.is_resource_lost || self.is_scope_lost => self
                .decoded
                .faults
                .repair("a resource or scope cannot be decoded, and was left out"),
            Ok(()) => {}
            Err(error) => {
                self.decoded.faults.reject(1, "a record is malformed or past a limit");
                self.decoded.first_error.get_or_insert(error);
            }
        }
        if self.flat_bytes > FLAT_BYTES_MAX {
            return Err(over_limit(
                "the request, with its resource in every record,",
                FLAT_BYTES_MAX,
            ));
        }
        Ok(())
    }

    fn add(&mut self, record: LogRecord) -> Result<(), ApiError> {
        let own = [
            record.body.map(|body| Field::of("body".to_owned(), body)),
            Field::text("severity_text", record.severity_text),
            Field::number("severity_number", record.severity_number.map(i64::from)),
            Field::text("event_name", record.event_name),
            Field::text("trace_id", hex::encode(record.trace_id)),
            Field::text("span_id", hex::encode(record.span_id)),
            Field::number("flags", record.flags.map(i64::from)),
        ];
        let attributes = renamed(record.attributes, attribute_name);
        let own: Vec<_> = own.into_iter().flatten().chain(attributes).collect();
        let fields = || own.iter().chain(&self.of_scope).chain(&self.of_resource);
        if own.len() + self.of_scope.len() + self.of_resource.len() > FIELDS_MAX {
            return Err(ApiError::too_large(format!("a record has over {FIELDS_MAX} attributes")));
        }
        self.flat_bytes += fields().map(|it| it.key.len() + it.bytes.len()).sum::<usize>();
        let mut times =
            [record.time_unix_nano, record.observed_time_unix_nano].into_iter().flatten();
        let nanos = times.find_map(|nanos| i64::try_from(nanos).ok().filter(|&nanos| nanos > 0));
        let values =
            fields().map(|field| (&field.key, Value { kind: field.kind, bytes: &field.bytes }));
        self.builder.push(nanos.map(Timestamp::from_nanos), &self.origin, values);
        if self.builder.is_full() {
            self.decoded.batches.extend(self.builder.finish());
        }
        Ok(())
    }

    /// A request whose records were all rejected is refused, which loses nothing more.
    pub fn finish(mut self) -> Result<Decoded, ApiError> {
        self.decoded.batches.extend(self.builder.finish());
        let refusal = self.decoded.first_error.take_if(|_| self.decoded.batches.is_empty());
        refusal.map_or(Ok(self.decoded), Err)
    }
}
