//! Objects that wrap an array of records under the key `records_key`, as CloudTrail writes them.
//! The wrapper's other fields are added to each of its records.

use logferry_record::{Kind, find_named};

use super::scanner::{leading_object, peek, skip_space};
use super::{cut_documents, lenient_object, unparsed};
use crate::collector::Collector;
use crate::fields::{Field, Fields, Span};
use crate::formats::lines::strip_bom;

/// The most that the other fields may add to a wrapper's records, as a multiple of its size.
const GROWTH_MAX: usize = 256;

/// Adds the records in `wrapper`, which was read from `text`. False if it has no such array.
pub(super) fn add_records(
    key: &str,
    line: u64,
    text: &[u8],
    wrapper: &Fields<'_>,
    out: &mut Collector<'_>,
) -> bool {
    let numbered = wrapper.iter().enumerate().map(|(index, (key, value))| (key, (index, value)));
    let found =
        find_named(numbered, key).filter(|(_, it)| it.kind == Kind::Json && it.bytes[0] == b'[');
    let Some((array_index, array)) = found else { return false };
    let others = wrapper.iter().enumerate().filter(|(index, _)| *index != array_index);
    let others = Vec::from_iter(others.map(|(_, field)| field));
    let taken = if others.is_empty() { add_leading_objects(line, array.bytes, out) } else { 0 };
    let rest = &array.bytes[taken..];
    let elements = cut_documents(rest, true, false).documents;
    if elements.is_empty() && others.is_empty() {
        if taken == 0 {
            out.blank_line();
        }
        return true;
    }
    let other_bytes: usize = others.iter().map(|(key, it)| 1 + key.len() + it.bytes.len()).sum();
    if other_bytes.saturating_mul(elements.len()) > GROWTH_MAX * text.len() {
        let why =
            format_args!("its other fields would make it more than {GROWTH_MAX} times as large");
        out.over_limit(line, text, why);
        return true;
    }
    let mut fields = Fields::default();
    for element in &elements {
        let element = &rest[element.start as usize..element.end as usize];
        if let Err(error) = lenient_object(element, &mut fields) {
            unparsed(line, element, error, out);
            continue;
        }
        // They come first, so that a record's own field of the same name is the one that counts.
        fields.list.extend(others.iter().map(|&(key, value)| Field {
            key: Span::Borrowed(key),
            value: Span::Borrowed(value.bytes),
            kind: value.kind,
        }));
        fields.list.rotate_right(others.len());
        out.record(line, &mut fields);
    }
    !elements.is_empty()
}

/// Adds the objects that `array` starts with, in one pass, and returns where the last one ends.
fn add_leading_objects(line: u64, array: &[u8], out: &mut Collector<'_>) -> usize {
    let (mut fields, mut end, mut before) = (Fields::default(), 0, 0);
    while matches!(peek(array, before), b'[' | b',')
        && let Ok(length) = leading_object(&array[before + 1..], &mut fields, |_, _| {})
    {
        out.record(line, &mut fields);
        end = before + 1 + length;
        before = skip_space(array, end);
    }
    end
}

/// The length of `{"KEY":` if `text` starts with that and an array. The rest of a wrapper that is
/// too long to hold can be read as any array.
pub(crate) fn opening(key: &str, text: &[u8]) -> Option<usize> {
    let mut rest = strip_bom(text);
    for word in ["{", &format!("\"{key}\""), ":"] {
        let (found, after) = rest[skip_space(rest, 0)..].split_at_checked(word.len())?;
        found.eq_ignore_ascii_case(word.as_bytes()).then_some(())?;
        rest = after;
    }
    rest[skip_space(rest, 0)..].starts_with(b"[").then_some(text.len() - rest.len())
}
