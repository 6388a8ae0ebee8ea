//! JSON input: an object on each line, or objects laid out in any way.

mod documents;
mod layout;
mod non_finite;
mod scanner;
mod wrapped;

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::Level;

pub(crate) use documents::{Brackets, cut_documents, oversize, spans_lines_or_shares_them};
pub use non_finite::quote_non_finite;
pub(crate) use scanner::object;
pub(crate) use wrapped::opening;

use self::layout::LayoutReader;
use self::scanner::JsonError;
use super::{lines, replace_invalid};
use crate::collector::Collector;
use crate::fields::{Field, Fields, Span};

pub(super) fn parse_lines(text: &[u8], first_line: u64, out: &mut Collector<'_>) {
    parse_lines_with(Level::new(), text, first_line, out);
}

fn parse_lines_with(level: Level, text: &[u8], mut number: u64, out: &mut Collector<'_>) {
    let (mut fields, mut alike, mut at) = (Fields::default(), LayoutReader::new(text, level), 0);
    while at < text.len() {
        let whole = &text[at..lines::next_line(text, at)];
        match lines::strip_line_end(whole) {
            line if lines::is_blank(line) => out.blank_line(),
            line => record(number, line, &mut fields, out),
        }
        (at, number) = (at + whole.len(), number + 1);
        alike.read(whole, &mut at, &mut number, &mut fields, out);
    }
}

pub(super) fn parse_documents(
    text: &[u8],
    documents: &[Range<u32>],
    mut line: u64,
    out: &mut Collector<'_>,
) {
    let (mut fields, mut counted) = (Fields::default(), 0);
    for document in documents {
        let (start, end) = (document.start as usize, document.end as usize);
        line += lines::count_line_ends(&text[counted..start]);
        counted = start;
        match replace_invalid(text[start..end].trim_ascii_end(), line, out) {
            Cow::Borrowed(valid) => record(line, valid, &mut fields, out),
            Cow::Owned(fixed) => record(line, &fixed, &mut Fields::default(), out),
        }
    }
}

/// Reads a text that is one object, or several laid out in any way. Anything else is kept whole.
pub(crate) fn parse_message<'a>(
    text: &'a [u8],
    line: u64,
    fields: &mut Fields<'a>,
    out: &mut Collector<'_>,
) {
    let Err(error) = lenient_object(text, fields) else { return add(line, text, fields, out) };
    let documents = cut_documents(text, true, false).documents;
    let is_object =
        |at: &Range<u32>| lenient_object(&text[at.start as usize..at.end as usize], fields).is_ok();
    if !documents.is_empty() && documents.iter().all(is_object) {
        parse_documents(text, &documents, line, out);
    } else {
        unparsed(line, text, error, out);
    }
}

#[inline]
pub(crate) fn record<'a>(
    line: u64,
    text: &'a [u8],
    fields: &mut Fields<'a>,
    out: &mut Collector<'_>,
) {
    match lenient_object(text, fields) {
        Ok(()) => add(line, text, fields, out),
        Err(error) => unparsed(line, text, error, out),
    }
}

/// Adds the object `text`, which has been read into `fields`.
#[inline]
fn add<'a>(line: u64, text: &'a [u8], fields: &mut Fields<'a>, out: &mut Collector<'_>) {
    match &out.settings.records_key {
        Some(key) if wrapped::add_records(key, line, text, fields, out) => {}
        _ => out.record(line, fields),
    }
}

fn unparsed(line: u64, text: &[u8], error: JsonError, out: &mut Collector<'_>) {
    match error {
        JsonError::Nesting | JsonError::Fields => out.over_limit(line, text, error.explain(text)),
        _ => out.unparsed(line, text, error.explain(text)),
    }
}

/// As [`object`], but `NaN` and `Infinity` are read as text.
#[inline]
pub(super) fn lenient_object<'a>(text: &'a [u8], fields: &mut Fields<'a>) -> Result<(), JsonError> {
    match object(text, fields) {
        Err(error @ JsonError::Syntax(_)) => object_with_non_finite(text, fields).ok_or(error),
        result => result,
    }
}

#[cold]
fn object_with_non_finite(text: &[u8], fields: &mut Fields<'_>) -> Option<()> {
    let fixed = quote_non_finite(text)?;
    let mut found = Fields::default();
    object(&fixed, &mut found).ok()?;
    fields.clear();
    for (key, value) in found.iter() {
        let [key, copy] = [key, value.bytes].map(|bytes| {
            let start = fields.scratch.len();
            fields.scratch.extend_from_slice(bytes);
            Span::since(start, &fields.scratch)
        });
        fields.list.push(Field { key, value: copy, kind: value.kind });
    }
    Some(())
}

#[cfg(test)]
mod tests;
