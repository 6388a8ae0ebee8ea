//! The grammar of a row: RFC 4180, with spaces allowed around a quoted value.
//!
//! A quote that is not closed properly spoils only its own line. A lenient reader would let it
//! swallow the rows that follow, silently.

use crate::fields::Span;
use crate::formats::lines::{next_line, strip_bom};
use crate::swar::{equal, find, find_either};

pub(crate) struct Row {
    /// Where the next row starts.
    pub end: usize,
    /// Whether a quoted value holds a line end.
    pub spans_lines: bool,
    pub has_bad_quote: bool,
}

enum Quoted {
    Closed {
        /// The closing quote's position.
        close: usize,
        /// That of the delimiter or line end after it, or the end of the text.
        next: usize,
        has_doubled_quotes: bool,
        spans_lines: bool,
    },
    /// Something other than a delimiter follows the closing quote.
    Malformed,
    /// The text ends first.
    Open,
}

#[inline]
fn skip_padding(text: &[u8], mut at: usize, delimiter: u8) -> usize {
    while delimiter != b' ' && text.get(at) == Some(&b' ') {
        at += 1;
    }
    at
}

#[inline]
fn quoted(text: &[u8], open: usize, delimiter: u8) -> Quoted {
    let (mut at, mut has_doubled_quotes, mut spans_lines) = (open + 1, false, false);
    loop {
        at = find(text, at, |word| equal(word, b'"') | equal(word, b'\n'));
        match text[at..] {
            [] => return Quoted::Open,
            [b'\n', ..] => (at, spans_lines) = (at + 1, true),
            [b'"', b'"', ..] => (at, has_doubled_quotes) = (at + 2, true),
            _ => break,
        }
    }
    let after = skip_padding(text, at + 1, delimiter);
    let next = match text[after..] {
        [b'\r'] | [b'\r', b'\n', ..] => after + 1,
        [byte, ..] if byte != delimiter && byte != b'\n' => return Quoted::Malformed,
        _ => after,
    };
    Quoted::Closed { close: at, next, has_doubled_quotes, spans_lines }
}

/// Whether a quote that does not enclose its value is plain text. Tab-separated files seldom
/// quote, and strict CSV gives no meaning to a quote after a space.
#[inline]
fn may_be_text(delimiter: u8, is_padded: bool) -> bool {
    delimiter == b'\t' || is_padded
}

#[inline]
fn after_bom(text: &[u8], start: usize) -> usize {
    text.len() - strip_bom(&text[start..]).len()
}

/// Gives `value` each value of the row at `start`. The end of the text ends the row.
/// If `spaced`, an unquoted value loses a leading space.
#[inline]
pub(crate) fn split<'a>(
    text: &'a [u8],
    start: usize,
    delimiter: u8,
    spaced: bool,
    scratch: &mut Vec<u8>,
    mut value: impl FnMut(Span<'a>),
) -> Row {
    let (mut at, mut row_spans_lines) = (after_bom(text, start), false);
    loop {
        let open = skip_padding(text, at, delimiter);
        let next = match (text.get(open) == Some(&b'"')).then(|| quoted(text, open, delimiter)) {
            Some(Quoted::Closed { close, next, has_doubled_quotes, spans_lines }) => {
                let inner = &text[open + 1..close];
                value(if has_doubled_quotes {
                    unescape_quotes(inner, scratch)
                } else {
                    Span::Borrowed(inner)
                });
                row_spans_lines |= spans_lines;
                next
            }
            Some(_) if !may_be_text(delimiter, open > at) => {
                let end = next_line(text, open);
                return Row { end, spans_lines: row_spans_lines, has_bad_quote: true };
            }
            _ => {
                let next = find_either(text, at, delimiter, b'\n');
                value(Span::Borrowed(match &text[at + usize::from(spaced && open > at)..next] {
                    [last @ .., b'\r'] if text.get(next) != Some(&delimiter) => last,
                    whole => whole,
                }));
                next
            }
        };
        at = next + 1;
        if text.get(next) != Some(&delimiter) {
            return Row {
                end: at.min(text.len()),
                spans_lines: row_spans_lines,
                has_bad_quote: false,
            };
        }
    }
}

fn unescape_quotes<'a>(inner: &[u8], scratch: &mut Vec<u8>) -> Span<'a> {
    let (start, mut at) = (scratch.len(), 0);
    while at < inner.len() {
        let quote = find(inner, at, |word| equal(word, b'"'));
        scratch.extend_from_slice(&inner[at..inner.len().min(quote + 1)]);
        at = quote + 2;
    }
    Span::since(start, scratch)
}

/// Where [`split`] will end the row at `start`, unless that depends on text that is yet to come.
/// It stops only at quotes, so it is several times as fast.
#[inline]
pub(super) fn end(text: &[u8], start: usize, delimiter: u8) -> Option<usize> {
    let start = after_bom(text, start);
    let mut at = start;
    loop {
        let found = at + memchr::memchr2(b'"', b'\n', &text[at..])?;
        if text[found] == b'\n' {
            return Some(found + 1);
        }
        at = found + 1;
        let is_padding = |byte: &&u8| **byte == b' ' && delimiter != b' ';
        let value = found - text[start..found].iter().rev().take_while(is_padding).count();
        if value == start || text[value - 1] == delimiter {
            match quoted(text, found, delimiter) {
                Quoted::Closed { next, .. } => at = next,
                Quoted::Open => return None,
                Quoted::Malformed if may_be_text(delimiter, found > value) => {}
                Quoted::Malformed => {
                    return memchr::memchr(b'\n', &text[at..]).map(|end| at + end + 1);
                }
            }
        }
    }
}
