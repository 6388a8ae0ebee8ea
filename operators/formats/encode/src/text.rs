//! Small pieces of text that JSON and CSV share: escapes, numbers and times.

use chrono::{Datelike, Timelike};
use logferry_record::{Kind, Timestamp, Value};

use crate::settings::ColumnType;

/// The place of the first byte that is `special`. With a predicate free of branches, the search
/// compiles to vector instructions.
#[inline]
pub(crate) fn find(bytes: &[u8], special: impl Fn(u8) -> bool) -> Option<usize> {
    let (blocks, _) = bytes.as_chunks::<16>();
    let is_clean = |block: &&[u8; 16]| !block.iter().fold(false, |any, &byte| any | special(byte));
    let skipped = 16 * blocks.iter().take_while(is_clean).count();
    if skipped == 16 * blocks.len() && bytes.last_chunk().as_ref().is_some_and(is_clean) {
        return None;
    }
    bytes[skipped..].iter().position(|&byte| special(byte)).map(|index| skipped + index)
}

/// Whether a JSON string cannot hold `byte` as it is.
#[inline]
pub(crate) fn needs_escape(byte: u8) -> bool {
    (byte < 0x20) | (byte == b'"') | (byte == b'\\')
}

/// Appends UTF-8 `text` as a JSON string.
pub(crate) fn write_json_string(mut text: &[u8], out: &mut Vec<u8>) {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    out.push(b'"');
    while let Some(index) = find(text, needs_escape) {
        out.extend_from_slice(&text[..index]);
        match text[index] {
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            0x08 => out.extend_from_slice(b"\\b"),
            0x0c => out.extend_from_slice(b"\\f"),
            byte @ (b'"' | b'\\') => out.extend_from_slice(&[b'\\', byte]),
            byte => {
                out.extend_from_slice(b"\\u00");
                out.extend([byte >> 4, byte & 15].map(|digit| HEX[usize::from(digit)]));
            }
        }
        text = &text[index + 1..];
    }
    out.extend_from_slice(text);
    out.push(b'"');
}

/// Appends `,"key":`.
pub(crate) fn write_json_key(key: &str, out: &mut Vec<u8>) {
    out.push(b',');
    write_json_string(key.as_bytes(), out);
    out.push(b':');
}

/// Appends `value` as JSON, replacing invalid UTF-8.
pub(crate) fn write_json_value(value: Value<'_>, out: &mut Vec<u8>) {
    match value.kind {
        Kind::Json => out.extend_from_slice(value.bytes),
        Kind::Text => write_json_string(value.bytes, out),
        Kind::Bytes => write_json_string(String::from_utf8_lossy(value.bytes).as_bytes(), out),
    }
}

/// Makes an object of the members from `start` on, each of which begins with a comma.
#[inline]
pub(crate) fn close_json_object(start: usize, out: &mut Vec<u8>) {
    match out.get_mut(start) {
        Some(comma) => *comma = b'{',
        None => out.push(b'{'),
    }
    out.push(b'}');
}

/// Appends a boolean, integer or timestamp as text.
pub(crate) fn write_integer(value: i64, kind: ColumnType, out: &mut Vec<u8>) {
    match kind {
        ColumnType::Boolean => out.extend_from_slice(if value == 0 { b"false" } else { b"true" }),
        ColumnType::Timestamp => write_timestamp(value, out),
        _ => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
    }
}

/// Appends the shortest digits that read back as the same float or double.
pub(crate) fn write_real(value: f64, kind: ColumnType, out: &mut Vec<u8>) {
    let mut buffer = ryu::Buffer::new();
    let digits = match kind {
        ColumnType::Float => buffer.format(value as f32),
        _ => buffer.format(value),
    };
    out.extend_from_slice(digits.as_bytes());
}

/// Always six decimals, since some readers take a column's format from its first value.
fn write_timestamp(micros: i64, out: &mut Vec<u8>) {
    let time = Timestamp::from_nanos(micros.saturating_mul(1000)).datetime().naive_utc();
    let mut text = *b"0000-00-00T00:00:00.000000Z";
    let parts = [
        (0..4, time.year() as u32),
        (5..7, time.month()),
        (8..10, time.day()),
        (11..13, time.hour()),
        (14..16, time.minute()),
        (17..19, time.second()),
        (20..26, time.nanosecond() / 1000),
    ];
    for (index, mut number) in parts {
        for digit in text[index].iter_mut().rev() {
            *digit += (number % 10) as u8;
            number /= 10;
        }
    }
    out.extend_from_slice(&text);
}
