//! Finds the objects in JSON that is not one object a line: an array, pretty-printed objects, or
//! objects with nothing between them.
//!
//! The brackets and commas around the objects are skipped like spaces. So no state is needed
//! to resume, and an array that is still being written reads like a finished one.

use super::scanner::{JsonError, skip_space, skip_value};
use crate::formats::lines::{strip_bom, whole_lines};
use crate::formats::{Cut, OversizeRecord};
use crate::limits::NESTING_MAX;

/// Finds the whole documents, valid or not, at the start of `text`. If `has_wrappers`, the brace
/// that closes a wrapper whose opening was skipped is skipped too.
pub(crate) fn cut_documents(text: &[u8], is_complete: bool, has_wrappers: bool) -> Cut {
    let (mut documents, mut from) = (Vec::new(), 0);
    loop {
        let mut start = skip_gap(text, from);
        while has_wrappers && text.get(start) == Some(&b'}') {
            start = skip_gap(text, start + 1);
        }
        let end = (start < text.len())
            .then(|| end_of(text, from, start, is_complete).or(is_complete.then_some(text.len())));
        let Some(end) = end.flatten() else {
            // The indent before a document stays with it.
            let length = if is_complete { start } else { from + whole_lines(&text[from..start]) };
            return Cut { documents, ..Cut::at(length) };
        };
        documents.push(start as u32..end as u32);
        from = end;
    }
}

/// Where to cut a full window that holds no whole document, or how to skip its document.
pub(crate) fn oversize(window: &[u8], records_key: Option<&str>) -> Result<usize, OversizeRecord> {
    if let Some(opening) = records_key.and_then(|key| super::wrapped::opening(key, window)) {
        return Ok(opening);
    }
    match (skip_gap(window, 0), window[0]) {
        (0, b'{' | b'[') => Err(OversizeRecord::Json(Brackets::default())),
        (0, b'}') if records_key.is_some() => Ok(1),
        (0, _) => Err(OversizeRecord::Line),
        (gap, _) => Ok(gap),
    }
}

/// Whether `text` starts with JSON objects that are not one to a line.
pub(crate) fn spans_lines_or_shares_them(text: &[u8]) -> bool {
    let (first, start) = (skip_space(text, 0), skip_gap(text, 0));
    let in_array = text.get(first) == Some(&b'[') && start > first;
    if text.get(start) != Some(&b'{') {
        return in_array && start == text.len();
    }
    match skip_value(text, start, NESTING_MAX) {
        _ if in_array => true,
        Ok(end) => {
            let rest = text[end..].iter().find(|byte| !matches!(byte, b' ' | b'\t'));
            text[start..end].contains(&b'\n') || matches!(rest, Some(b'{' | b','))
        }
        // A line that was cut short stops being valid on the next line, which starts an object.
        Err(JsonError::Syntax(at)) => {
            let second_line = text[start..at].split(|&byte| byte == b'\n').nth(1);
            second_line.is_some_and(|line| line.trim_ascii_start().starts_with(b"\""))
        }
        Err(_) => false,
    }
}

/// Skips the spaces, commas, array brackets and byte-order marks between documents.
fn skip_gap(text: &[u8], mut at: usize) -> usize {
    loop {
        at = skip_space(text, at);
        match text[at..] {
            [b',' | b']', ..] => at += 1,
            [b'[', ..] if matches!(text.get(skip_space(text, at + 1)), Some(b'{' | b']')) => {
                at += 1
            }
            _ if strip_bom(&text[at..]).len() < text.len() - at => at += '\u{feff}'.len_utf8(),
            _ => return at,
        }
    }
}

/// Where the document at `start` ends, if that shows. The gap before it began at `from`.
fn end_of(text: &[u8], from: usize, start: usize, is_complete: bool) -> Option<usize> {
    match (text[start], skip_value(text, start, NESTING_MAX)) {
        (b'{' | b'[', Ok(end)) => Some(end),
        (_, Err(JsonError::Syntax(at))) if at >= text.len() && !is_complete => None,
        (b'{', Err(_)) => {
            let indent = text[from..start].iter().rev().take_while(|byte| is_indent(byte)).count();
            Brackets { sibling_indent: Some(indent), ..Brackets::default() }
                .end(&text[start..])
                .map(|end| start + end)
        }
        (_, Ok(end)) if matches!(text.get(end), Some(b',' | b']')) => Some(end),
        _ => memchr::memchr(b'\n', &text[start..]).map(|end| start + end),
    }
}

fn is_indent(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

/// Finds the end of a document that cannot be checked, by counting brackets.
#[derive(Debug, Default)]
pub(crate) struct Brackets {
    /// A line that opens an object, indented no more than this, starts the next document.
    sibling_indent: Option<usize>,
    depth: usize,
    in_string: bool,
    after_backslash: bool,
}

impl Brackets {
    /// Takes the document's next piece, and returns the offset in it at which the document ends.
    pub fn end(&mut self, piece: &[u8]) -> Option<usize> {
        for (at, &byte) in piece.iter().enumerate() {
            let is_escaped = std::mem::take(&mut self.after_backslash);
            match byte {
                b'\n' => {
                    self.in_string = false;
                    let line = &piece[at + 1..];
                    let indent = line.iter().take_while(|byte| is_indent(byte)).count();
                    if line.get(indent) == Some(&b'{') && Some(indent) <= self.sibling_indent {
                        return Some(at);
                    }
                }
                _ if is_escaped => {}
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => self.after_backslash = byte == b'\\',
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' if self.depth <= 1 => return Some(at + 1),
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
        }
        None
    }
}
