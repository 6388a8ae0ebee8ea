//! JSON input: an object on each line, or objects laid out in any way.

mod documents;
mod scanner;

use std::borrow::Cow;
use std::ops::Range;

pub(crate) use documents::{Brackets, cut_documents, oversize, spans_lines_or_shares_them};
pub(crate) use scanner::object;

use self::scanner::JsonError;
use super::{lines, replace_invalid};
use crate::collector::Collector;
use crate::fields::Fields;

pub(super) fn parse_lines(text: &[u8], first_line: u64, out: &mut Collector<'_>) {
    lines::parse_each(text, first_line, out, record);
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

#[inline]
fn record<'a>(line: u64, text: &'a [u8], fields: &mut Fields<'a>, out: &mut Collector<'_>) {
    match object(text, fields) {
        Ok(()) => out.record(line, fields),
        Err(error @ (JsonError::Nesting | JsonError::Fields)) => {
            out.over_limit(line, text, error.explain(text));
        }
        Err(error) => out.unparsed(line, text, error.explain(text)),
    }
}

#[cfg(test)]
mod tests;
