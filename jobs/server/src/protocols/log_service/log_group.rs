//! Log Service's LogGroup, straight from the wire into a batch and back, with no allocation for a
//! field. The protocol cannot reject one log, so a bad one is repaired. Only malformed protobuf
//! refuses the group.

use std::borrow::Cow;
use std::sync::Mutex;

use logferry_record::{Batch, BatchBuilder, Kind, Origin, StoredBatch, Timestamp, Value, reserved};
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};

use crate::error::ApiError;
use crate::faults::Faults;
use crate::limits::{FIELDS_MAX, TAGS_BYTES_MAX};
use crate::wire::{Field, Fields, framed_length, put_bytes, put_frame, wrong_form};

/// A topic or a source. Output can repeat it in every record.
const NAME_BYTES_MAX: usize = 4 << 10;
/// A group is one batch, and so one cursor, up to the most that the hosted service takes.
const GROUP_BYTES: usize = 10 << 20;
const GROUP_LOGS: usize = 512_000;
/// Keys that output could not tell from a record's own time, topic and source.
const RESERVED_KEYS: [&[u8]; 4] = [b"", b"__time__", b"__source__", b"__topic__"];
const RENAMED_PREFIX: &[u8] = b"field.";

/// What was changed so that a log could be stored.
type Repair = Option<&'static str>;
type LogFields<'a> = Vec<(Cow<'a, [u8]>, Value<'a>)>;

/// Empty builders, kept for their buffers. There are no more than requests that decode at once.
static SPARE_BUILDERS: Mutex<Vec<BatchBuilder>> = Mutex::new(Vec::new());

/// The records of a decompressed PutLogs body, with `added_tags` after its own.
pub(crate) fn decode_log_group(
    body: &[u8],
    added_tags: &[(String, String)],
    faults: &mut Faults,
) -> Result<Vec<StoredBatch>, ApiError> {
    let (mut origin, origin_repair) = origin(body)?;
    origin.tags.extend_from_slice(added_tags);
    let spare = SPARE_BUILDERS.lock().ok().and_then(|mut spares| spares.pop());
    let (mut builder, mut batches, mut fields) =
        (spare.unwrap_or_default(), Vec::new(), Vec::new());
    for log in Fields(body).numbered(1) {
        fields.clear();
        let (time, repair) = read_log(log?, &mut fields)?;
        if let Some(cause) = repair.or(origin_repair) {
            faults.repair(cause);
        }
        if builder.raw_bytes() > GROUP_BYTES
            || builder.record_count() >= GROUP_LOGS
            || builder.key_count() > FIELDS_MAX
        {
            batches.extend(builder.finish());
        }
        builder.push(time, &origin, fields.iter().map(|(key, value)| (key, *value)));
    }
    batches.extend(builder.finish());
    if let Ok(mut spares) = SPARE_BUILDERS.lock() {
        spares.push(builder);
    }
    Ok(batches)
}

fn origin(group: &[u8]) -> Result<(Origin, Repair), ApiError> {
    let (mut origin, mut tag_bytes, mut repair) = (Origin::default(), 0, None);
    let mut text = |bytes: &[u8], max: usize| {
        let kept = String::from_utf8_lossy(&bytes[..bytes.len().min(max)]).into_owned();
        if kept.as_bytes() != bytes {
            repair = Some("a topic, source or tag is too long or not UTF-8");
        }
        kept
    };
    for field in Fields(group) {
        match field? {
            (3, Field::Bytes(topic)) => origin.topic = text(topic, NAME_BYTES_MAX),
            (4, Field::Bytes(source)) => origin.source = text(source, NAME_BYTES_MAX),
            (6, Field::Bytes(tag)) => {
                let (key, value) = read_pair(tag)?;
                tag_bytes += framed_length(tag.len());
                if tag_bytes <= TAGS_BYTES_MAX {
                    origin.tags.push((text(key, usize::MAX), text(value, usize::MAX)));
                }
            }
            (number @ (3 | 4 | 6), _) => return Err(wrong_form(number).into()),
            (1 | 2 | 5, _) => {}
            // Some other message would otherwise be acknowledged as a group of no logs.
            _ if Fields(group).numbered(1).next().is_none() => {
                return Err(invalid("the body is not a LogGroup in protobuf"));
            }
            _ => {}
        }
    }
    let left_out = (tag_bytes > TAGS_BYTES_MAX).then_some("tags past 64 KiB were left out");
    Ok((origin, left_out.or(repair)))
}

#[inline]
fn read_log<'a>(
    log: &'a [u8],
    fields: &mut LogFields<'a>,
) -> Result<(Option<Timestamp>, Repair), ApiError> {
    let (mut seconds, mut nanos, mut repair, mut is_too_wide) = (None, 0, None, false);
    for field in Fields(log) {
        match field? {
            (1, Field::Varint(number)) => seconds = u32::try_from(number).ok(),
            (2, Field::Bytes(_)) if fields.len() == FIELDS_MAX => is_too_wide = true,
            (2, Field::Bytes(content)) => {
                let (key, bytes) = read_pair(content)?;
                let key = checked_key(key, &mut repair);
                let is_plain = bytes.is_ascii();
                let value = if is_plain {
                    Value { kind: Kind::Text, bytes }
                } else {
                    Value::text_or_bytes(bytes)
                };
                fields.push((key, value));
            }
            (4, Field::Fixed32(number)) => nanos = number,
            (number @ (1 | 2 | 4), _) => return Err(wrong_form(number).into()),
            _ => {}
        }
    }
    if is_too_wide {
        *fields = vec![(reserved::RAW_LOG.as_bytes().into(), Value::text_or_bytes(log))];
        repair = Some("a log has too many fields, and was kept as __raw_log__");
    }
    if seconds.is_none() || nanos >= 1_000_000_000 {
        nanos = 0;
        repair = repair.or(Some("a log's Time is not Unix seconds, or its Time_ns is too large"));
    }
    Ok((seconds.and_then(|seconds| Timestamp::from_parts(seconds.into(), nanos)), repair))
}

#[inline]
fn read_pair(pair: &[u8]) -> Result<(&[u8], &[u8]), ApiError> {
    // Nearly every pair is a short key and then a short value.
    if let [0x0A, length @ ..0x80, rest @ ..] = pair
        && let Some((key, [0x12, length @ ..0x80, value @ ..])) =
            rest.split_at_checked(usize::from(*length))
        && value.len() == usize::from(*length)
    {
        return Ok((key, value));
    }
    let (mut key, mut value) = (&[][..], &[][..]);
    for field in Fields(pair) {
        match field? {
            (1, Field::Bytes(bytes)) => key = bytes,
            (2, Field::Bytes(bytes)) => value = bytes,
            (number @ (1 | 2), _) => return Err(wrong_form(number).into()),
            _ => {}
        }
    }
    Ok((key, value))
}

#[inline]
fn checked_key<'a>(key: &'a [u8], repair: &mut Repair) -> Cow<'a, [u8]> {
    if key.first().is_none_or(|&first| first == b'_') && RESERVED_KEYS.contains(&key) {
        *repair = Some("a key is empty or reserved, and was renamed");
        return [RENAMED_PREFIX, key].concat().into();
    }
    // The builder replaces the invalid bytes.
    if !key.is_ascii() && str::from_utf8(key).is_err() {
        *repair = Some("a key is not UTF-8");
    }
    key.into()
}

fn invalid(message: impl Into<String>) -> ApiError {
    ApiError::bad("PostBodyInvalid", message)
}

/// Gives `visit` each of the batch's groups as a LogGroup, in order.
pub(crate) fn for_each_log_group(batch: &Batch, mut visit: impl FnMut(&[u8])) {
    let pair_length =
        |key: &str, value: &[u8]| framed_length(key.len()) + framed_length(value.len());
    let put_pair = |number, key: &str, value: &[u8], out: &mut Vec<u8>| {
        put_frame(number, pair_length(key, value), out);
        put_bytes(1, key.as_bytes(), out);
        put_bytes(2, value, out);
    };
    let (mut out, mut ends) = (Vec::new(), batch.groups().map(|group| group.rows.end).peekable());
    batch.for_each_record(|record| {
        // The wire has no room for times before 1970 or after 2106.
        let seconds = record.time.seconds().clamp(0, u32::MAX.into()) as u64;
        let nanos = record.time.subsec_nanos();
        let contents =
            record.fields().map(|(key, value)| framed_length(pair_length(key, value.bytes)));
        let time_length = 1 + encoded_len_varint(seconds) + if nanos == 0 { 0 } else { 5 };
        put_frame(1, time_length + contents.sum::<usize>(), &mut out);
        encode_key(1, WireType::Varint, &mut out);
        encode_varint(seconds, &mut out);
        record.fields().for_each(|(key, value)| put_pair(2, key, value.bytes, &mut out));
        if nanos != 0 {
            encode_key(4, WireType::ThirtyTwoBit, &mut out);
            out.extend(nanos.to_le_bytes());
        }
        if ends.next_if_eq(&(record.row + 1)).is_some() {
            let Origin { topic, source, tags } = record.origin;
            put_bytes(3, topic.as_bytes(), &mut out);
            put_bytes(4, source.as_bytes(), &mut out);
            tags.iter().for_each(|(key, value)| put_pair(6, key, value.as_bytes(), &mut out));
            visit(&out);
            out.clear();
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As the Python SDK wrote it.
    const RECORDED: &str = "0a130880e2cfaa0612060a016b12017625050000001a017422017332060a0161120162";

    fn group(keys: impl IntoIterator<Item = Vec<u8>>, value: &[u8]) -> Vec<u8> {
        let mut group = Vec::new();
        for key in keys {
            let (mut pair, mut log) = (Vec::new(), vec![0x08, 1]);
            put_bytes(1, &key, &mut pair);
            put_bytes(2, value, &mut pair);
            put_bytes(2, &pair, &mut log);
            put_bytes(1, &log, &mut group);
        }
        [group, b"\x1a\0\x22\0".to_vec()].concat()
    }

    fn pulled(body: &[u8]) -> Vec<Vec<u8>> {
        let mut groups = Vec::new();
        for batch in decode_log_group(body, &[], &mut Faults::default()).unwrap() {
            for_each_log_group(&batch.decode().unwrap(), |group| groups.push(group.to_vec()));
        }
        groups
    }

    #[test]
    fn a_group_comes_back_byte_for_byte() {
        let values: [&[u8]; 4] = [b"", b"\xff\0", &[b'x'; 127], &[b'x'; 3 << 20]];
        let made = values.map(|value| group(["k".into(), "é".into()], value));
        for body in made.into_iter().chain([hex::decode(RECORDED).unwrap()]) {
            assert!(pulled(&body) == [body]);
        }
    }

    #[test]
    fn a_bad_key_is_repaired_and_its_neighbours_are_kept() {
        for (key, expected) in
            [(&b""[..], "field."), (b"__time__", "field.__time__"), (b"\xff", "\u{fffd}")]
        {
            let (body, mut faults) = (group(["good".into(), key.into()], b"v"), Faults::default());
            decode_log_group(&body, &[], &mut faults).unwrap();
            assert_eq!((faults.repaired, faults.rejected), (1, 0));
            assert_eq!(pulled(&body), [group(["good".into(), expected.into()], b"v")]);
        }
    }

    #[test]
    fn what_is_no_log_group_is_refused() {
        let code =
            |body: &[u8]| decode_log_group(body, &[], &mut Faults::default()).unwrap_err().code;
        assert_eq!(code(br#"{"a": 1}"#), "PostBodyInvalid");
        assert_eq!(code(&hex::decode(RECORDED).unwrap()[..20]), "PostBodyInvalid");
    }

    #[test]
    fn endless_new_keys_are_stored_as_several_groups() {
        let body = group((0..25_000).map(|n| format!("k{n}").into()), b"v");
        let batches = decode_log_group(&body, &[], &mut Faults::default()).unwrap();
        assert_eq!(
            Vec::from_iter(batches.iter().map(|it| it.size.records)),
            [10_001, 10_001, 4_998]
        );
    }
}
