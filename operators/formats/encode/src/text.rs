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
    if kind == ColumnType::Double && write_short_decimal(value, out) {
        return;
    }
    let mut buffer = ryu::Buffer::new();
    let digits = match kind {
        ColumnType::Float => buffer.format(value as f32),
        _ => buffer.format(value),
    };
    out.extend_from_slice(digits.as_bytes());
}

/// Appends a double that has at most six decimals and 15 digits, as most in logs do. No two such
/// numbers are the same double, so these are the shortest digits that read back as it.
#[inline]
fn write_short_decimal(value: f64, out: &mut Vec<u8>) -> bool {
    let millionths = (value * 1e6 + 0.5) as i64;
    if !(1e-4..1e9).contains(&value) || millionths as f64 / 1e6 != value {
        return false;
    }
    out.extend_from_slice(itoa::Buffer::new().format(millionths / 1_000_000).as_bytes());
    let [a, b, c, d, e, f] = six_digits((millionths % 1_000_000) as u32);
    // The first decimal stays even if it is a zero.
    let zeros =
        (u64::from_be_bytes([0, 0, 1, b, c, d, e, f]) ^ 0x30_3030_3030).trailing_zeros() / 8;
    out.extend_from_slice(&[b'.', a, b, c, d, e, f]);
    out.truncate(out.len() - zeros as usize);
    true
}

#[inline(always)]
fn two_digits(number: u32) -> [u8; 2] {
    [b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]
}

#[inline(always)]
fn six_digits(number: u32) -> [u8; 6] {
    let [[a, b], [c, d], [e, f]] =
        [number / 10_000, number / 100 % 100, number % 100].map(two_digits);
    [a, b, c, d, e, f]
}

/// Always six decimals, since some readers take a column's format from its first value.
fn write_timestamp(micros: i64, out: &mut Vec<u8>) {
    let time = Timestamp::from_nanos(micros.saturating_mul(1000)).datetime().naive_utc();
    let (mut text, year) = (*b"0000-00-00T00:00:00.000000Z", time.year() as u32);
    let mut put = |at: usize, number| text[at..at + 2].copy_from_slice(&two_digits(number));
    put(0, year / 100);
    put(2, year % 100);
    put(5, time.month());
    put(8, time.day());
    put(11, time.hour());
    put(14, time.minute());
    put(17, time.second());
    text[20..26].copy_from_slice(&six_digits(time.nanosecond() / 1000));
    out.extend_from_slice(&text);
}

#[test]
fn short_decimals_are_spelled_as_the_library_spells_them() {
    let (mut rng, mut short) = (fastrand::Rng::with_seed(6), 0);
    for _ in 0..100_000 {
        let digits = rng.u32(1..=17);
        let value = rng.i64(0..10i64.pow(digits)) as f64 / 10f64.powi(rng.i32(0..10));
        let mut text = vec![b' '];
        if write_short_decimal(value, &mut text) {
            assert_eq!(text[1..], *ryu::Buffer::new().format(value).as_bytes(), "{value}");
            short += 1;
        }
    }
    assert!(short > 30_000, "{short}");
}
