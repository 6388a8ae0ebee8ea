//! A push request's streams and entries, in both encodings. This knows nothing of HTTP.

use std::borrow::Cow;

use logferry_record::{Members, StoredBatch, Timestamp};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::labels::parse_labels;
use super::records::{Entry, Pair, Records};
use crate::error::ApiError;
use crate::faults::Faults;
use crate::lenient::{check_values, count_json_values, repair_text};
use crate::limits::{FIELDS_MAX, JSON_VALUES_MAX};
use crate::wire::{Field, Fields};

type Decoded = Result<(Vec<StoredBatch>, Faults), ApiError>;

/// The records of a decompressed `logproto.PushRequest`.
pub(crate) fn decode_push_protobuf(body: &[u8]) -> Decoded {
    // Some other message would otherwise be acknowledged as a request with no streams.
    if !body.is_empty() && Fields(body).numbered(1).next().is_none() {
        return Err(invalid("it has no streams"));
    }
    let mut records = Records::default();
    for stream in Fields(body).numbered(1) {
        let stream = stream?;
        let labels = Fields(stream).numbered(1).try_fold(&[][..], |_, labels| labels)?;
        records.begin_stream(labels, parse_labels);
        for entry in Fields(stream).numbered(2) {
            let entry = entry?;
            records.push(read_entry(entry), entry)?;
        }
    }
    Ok(records.finish())
}

fn read_entry(message: &[u8]) -> Option<Entry<'_>> {
    let mut entry = Entry { time: Ok(0), line: &[], metadata: Vec::new() };
    let (mut seconds, mut nanos) = (0, 0);
    for field in Fields(message) {
        match field.ok()? {
            (1, Field::Bytes(time)) => {
                for field in Fields(time) {
                    match field.ok()? {
                        (1, Field::Varint(number)) => seconds = number as i64,
                        (2, Field::Varint(number)) => nanos = number as i32,
                        (1 | 2, _) => return None,
                        _ => {}
                    }
                }
            }
            (2, Field::Bytes(line)) => entry.line = line,
            (3, Field::Bytes(pair)) if entry.metadata.len() < FIELDS_MAX => {
                let part =
                    |number| Fields(pair).numbered(number).try_fold(&[][..], |_, it| it).ok();
                entry.metadata.push((part(1)?.into(), part(2)?.into()));
            }
            (1..=3, _) => return None,
            _ => {}
        }
    }
    let time = u32::try_from(nanos).ok().and_then(|nanos| Timestamp::from_parts(seconds, nanos));
    entry.time = time.map(Timestamp::nanos).ok_or_else(|| format!("{seconds} s and {nanos} ns"));
    Some(entry)
}

/// Both lists are required, since a body in another form would be acknowledged and lost.
#[derive(Deserialize)]
struct Push<'a, E> {
    #[serde(borrow)]
    streams: Vec<Stream<'a, E>>,
}

#[derive(Deserialize)]
struct Stream<'a, E> {
    #[serde(borrow)]
    stream: Option<&'a RawValue>,
    values: Vec<E>,
}

/// The time, the line, and structured metadata.
#[derive(Deserialize)]
struct JsonEntry<'a>(
    #[serde(borrow)] &'a RawValue,
    #[serde(borrow)] Cow<'a, str>,
    #[serde(borrow, default)] Option<Members<'a>>,
);

impl JsonEntry<'_> {
    fn entry(&self) -> Entry<'_> {
        let Self(time, line, metadata) = self;
        let time = time.get().trim_matches('"');
        let metadata =
            metadata.iter().flat_map(|members| &members.0).map(|(name, value)| -> Pair {
                (name.as_bytes().into(), text_of(value).into_bytes().into())
            });
        let time = time.parse().map_err(|_| time.to_owned());
        Entry { time, line: line.as_bytes(), metadata: metadata.collect() }
    }

    fn is_within_limits(&self) -> bool {
        self.2.as_ref().is_none_or(|metadata| metadata.0.len() < FIELDS_MAX)
    }
}

/// The records of a decompressed push request in JSON.
pub(crate) fn decode_push_json(body: &[u8]) -> Decoded {
    check_values(body, JSON_VALUES_MAX, || count_json_values(body))?;
    // One pass is enough for nearly every body. Any other is read an entry at a time.
    let whole = str::from_utf8(body).ok().and_then(|text| serde_json::from_str(text).ok());
    let is_plain = |push: &Push<JsonEntry>| {
        push.streams.iter().flat_map(|stream| &stream.values).all(JsonEntry::is_within_limits)
    };
    if let Some(push) = whole.filter(is_plain) {
        return push.decode(|entry, records| records.push(Some(entry.entry()), &[]));
    }
    let body = repair_text(body);
    let push: Push<&RawValue> = serde_json::from_slice(&body).map_err(invalid)?;
    push.decode(|raw, records| {
        let entry = serde_json::from_str::<JsonEntry>(raw.get()).ok();
        records.push(entry.as_ref().map(JsonEntry::entry), raw.get().as_bytes())
    })
}

impl<E> Push<'_, E> {
    fn decode(self, push: impl Fn(E, &mut Records) -> Result<(), ApiError>) -> Decoded {
        let mut records = Records::default();
        for Stream { stream, values } in self.streams {
            records.begin_stream(stream.map_or("{}", RawValue::get).as_bytes(), |labels| {
                let labels = serde_json::from_slice::<Members>(labels).ok()?.0.into_iter();
                Some(labels.map(|(name, value)| (name.into_owned(), text_of(value))).collect())
            });
            values.into_iter().try_for_each(|entry| push(entry, &mut records))?;
        }
        Ok(records.finish())
    }
}

/// A string's content, and any other value as it is written.
fn text_of(value: &RawValue) -> String {
    let text = serde_json::from_slice(&repair_text(value.get().as_bytes()));
    text.unwrap_or_else(|_| value.get().to_owned())
}

fn invalid(cause: impl std::fmt::Display) -> ApiError {
    ApiError::bad("PostBodyInvalid", format!("the body is not a Loki push request: {cause}"))
}
