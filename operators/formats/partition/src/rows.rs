//! A row-wise encoding, for partitions that get too few records from a batch for a columnar one.
//!
//! The form never leaves this process: a time, then counts and strings with 32-bit lengths.

use bytes::{Buf, BufMut};
use logferry_record::{BatchBuilder, Kind, Origin, Record, Timestamp, Value};

const KINDS: [Kind; 3] = [Kind::Text, Kind::Json, Kind::Bytes];
/// Stands where the next field's kind would.
const END_OF_RECORD: u8 = KINDS.len() as u8;

fn put(bytes: &[u8], out: &mut Vec<u8>) {
    out.put_u32_le(bytes.len() as u32);
    out.extend_from_slice(bytes);
}

fn take<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = rest.try_get_u32_le().ok()?;
    rest.split_off(..length as usize)
}

fn take_text<'a>(rest: &mut &'a [u8]) -> Option<&'a str> {
    str::from_utf8(take(rest)?).ok()
}

/// Appends `record` to `out`.
pub(crate) fn write(record: &Record<'_>, out: &mut Vec<u8>) {
    let Origin { topic, source, tags } = record.origin;
    out.put_i64_le(record.time.nanos());
    put(topic.as_bytes(), out);
    put(source.as_bytes(), out);
    out.put_u32_le(tags.len() as u32);
    for (name, value) in tags {
        put(name.as_bytes(), out);
        put(value.as_bytes(), out);
    }
    for (key, value) in record.fields() {
        out.push(value.kind as u8);
        put(key.as_bytes(), out);
        put(value.bytes, out);
    }
    out.push(END_OF_RECORD);
}

/// Adds the records in `rest` to `builder`. `None` means that they are not as they were written.
pub(crate) fn read(mut rest: &[u8], builder: &mut BatchBuilder) -> Option<()> {
    let rest = &mut rest;
    let mut origin = Origin::default();
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let time = Timestamp::from_nanos(rest.try_get_i64_le().ok()?);
        take_text(rest)?.clone_into(&mut origin.topic);
        take_text(rest)?.clone_into(&mut origin.source);
        origin.tags.clear();
        for _ in 0..rest.try_get_u32_le().ok()? {
            origin.tags.push((take_text(rest)?.to_owned(), take_text(rest)?.to_owned()));
        }
        while let Some(&kind) = KINDS.get(usize::from(rest.try_get_u8().ok()?)) {
            fields.push((take(rest)?, Value { kind, bytes: take(rest)? }));
        }
        builder.push(Some(time), &origin, fields.drain(..));
    }
    Some(())
}
