//! Checks a JSON object and finds its fields in one pass, without building its values.
//!
//! Strings are unescaped. Every other value stays as written, so numbers keep their digits. The
//! text must be valid UTF-8. What is valid is what serde_json accepts, except that a number may
//! be of any size.

use std::fmt::{self, Display};
use std::ops::Range;

use logferry_record::{Kind, append_start};

use crate::fields::{Field, Fields, Span};
use crate::limits::{FIELDS_MAX, NESTING_MAX};
use crate::swar::{below, equal, find, not_digit};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JsonError {
    NotAnObject,
    /// At this position, which is the text's length if it stops too soon.
    Syntax(usize),
    Nesting,
    Fields,
}

impl JsonError {
    /// Says what is wrong with `text`, and quotes none of it.
    pub fn explain(self, text: &[u8]) -> impl Display {
        let length = text.len();
        fmt::from_fn(move |f| match self {
            Self::NotAnObject => write!(f, "not a JSON object"),
            Self::Syntax(at) if at >= length => write!(f, "the JSON ends too soon"),
            Self::Syntax(at) => write!(f, "not valid JSON at byte {}", at + 1),
            Self::Nesting => write!(f, "nested deeper than the limit of {NESTING_MAX} levels"),
            Self::Fields => write!(f, "more fields than the limit of {FIELDS_MAX}"),
        })
    }
}

/// The position after what was read.
type Scanned = Result<usize, JsonError>;

/// Reads a text that is one object into `fields`.
#[inline]
pub(crate) fn object<'a>(text: &'a [u8], fields: &mut Fields<'a>) -> Result<(), JsonError> {
    object_with(text, fields, |_, _| {})
}

/// As [`object`], and tells `note` where each value is written.
#[inline]
pub(super) fn object_with<'a>(
    text: &'a [u8],
    fields: &mut Fields<'a>,
    note: impl FnMut(Range<usize>, Kind),
) -> Result<(), JsonError> {
    nothing_after(text, leading_object(text, fields, note)?)
}

/// As [`object_with`], for the object that `text` starts with.
#[inline]
pub(super) fn leading_object<'a>(
    text: &'a [u8],
    fields: &mut Fields<'a>,
    mut note: impl FnMut(Range<usize>, Kind),
) -> Scanned {
    fields.clear();
    let mut at = expect(text, 0, b'{').map_err(|_| JsonError::NotAnObject)?;
    if let Ok(end) = expect(text, at, b'}') {
        return Ok(end);
    }
    loop {
        let (key, value, kind);
        (key, at) = string(text, expect(text, at, b'"')?, &mut fields.scratch)?;
        let start = skip_space(text, expect(text, at, b':')?);
        (value, kind, at) = match peek(text, start) {
            b'"' => {
                let (value, end) = string(text, start + 1, &mut fields.scratch)?;
                (value, Kind::Text, end)
            }
            b'{' | b'[' => {
                let end = skip_value(text, start, NESTING_MAX - 1)?;
                (on_one_line(&text[start..end], &mut fields.scratch), Kind::Json, end)
            }
            _ => {
                let end = skip_literal(text, start)?;
                (Span::Borrowed(&text[start..end]), Kind::Json, end)
            }
        };
        if fields.list.len() == FIELDS_MAX {
            return Err(JsonError::Fields);
        }
        fields.list.push(Field { key, value, kind });
        note(start..at, kind);
        match expect(text, at, b',') {
            Ok(next) => at = next,
            Err(_) => return expect(text, at, b'}'),
        }
    }
}

#[inline]
fn nothing_after(text: &[u8], at: usize) -> Result<(), JsonError> {
    let end = skip_space(text, at);
    if end == text.len() { Ok(()) } else { Err(JsonError::Syntax(end)) }
}

/// Past the end this is zero, which is valid nowhere.
#[inline(always)]
pub(super) fn peek(text: &[u8], at: usize) -> u8 {
    text.get(at).copied().unwrap_or(0)
}

#[inline(always)]
pub(super) fn skip_space(text: &[u8], mut at: usize) -> usize {
    while matches!(peek(text, at), b' ' | b'\t' | b'\r' | b'\n') {
        at += 1;
    }
    at
}

#[inline(always)]
fn expect(text: &[u8], mut at: usize, byte: u8) -> Scanned {
    if peek(text, at) != byte {
        at = skip_space(text, at);
        if peek(text, at) != byte {
            return Err(JsonError::Syntax(at));
        }
    }
    Ok(at + 1)
}

/// The next quote, backslash or control character.
#[inline(always)]
pub(super) fn plain_run(text: &[u8], at: usize) -> usize {
    // Flipping this bit swaps the quote with the space, just above the control characters.
    const QUOTE_TO_SPACE: u64 = u64::from_ne_bytes([b'"' ^ b' '; 8]);
    find(text, at, |word| below(word ^ QUOTE_TO_SPACE, b' ' + 1) | equal(word, b'\\'))
}

/// Reads the string whose opening quote is just before `start`.
#[inline(always)]
fn string<'a>(
    text: &'a [u8],
    start: usize,
    scratch: &mut Vec<u8>,
) -> Result<(Span<'a>, usize), JsonError> {
    let end = plain_run(text, start);
    if peek(text, end) == b'"' {
        return Ok((Span::Borrowed(&text[start..end]), end + 1));
    }
    let from = scratch.len();
    let end = unescape(text, start, end, scratch)?;
    Ok((Span::since(from, scratch), end))
}

/// Appends the content of the string at `start`, whose first plain run ends at `plain_end`.
pub(super) fn unescape(text: &[u8], start: usize, plain_end: usize, out: &mut Vec<u8>) -> Scanned {
    append_start(&text[start..], plain_end - start, out);
    rest_of_string(text, plain_end, |letter, run| {
        match letter.is_ascii() {
            true => out.push(letter as u8),
            false => out.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes()),
        }
        append_start(&text[run.start..], run.len(), out);
    })
}

/// Goes on from the end of a plain run, giving `keep` each escaped letter and the run after it.
#[inline(always)]
fn rest_of_string(text: &[u8], mut at: usize, mut keep: impl FnMut(char, Range<usize>)) -> Scanned {
    while peek(text, at) == b'\\' {
        // JSON within a string has this escape many times on each line.
        let is_quote = peek(text, at + 1) == b'"';
        let (letter, start) = if is_quote { ('"', at + 2) } else { escape(text, at + 1)? };
        at = plain_run(text, start);
        keep(letter, start..at);
    }
    if peek(text, at) == b'"' { Ok(at + 1) } else { Err(JsonError::Syntax(at)) }
}

#[inline]
fn skip_string(text: &[u8], start: usize) -> Scanned {
    rest_of_string(text, plain_run(text, start), |_, _| {})
}

/// Reads the escape whose backslash is just before `at`.
#[inline]
fn escape(text: &[u8], at: usize) -> Result<(char, usize), JsonError> {
    let letter = match peek(text, at) {
        byte @ (b'"' | b'\\' | b'/') => char::from(byte),
        b'n' => '\n',
        b't' => '\t',
        b'r' => '\r',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'u' => return unicode_escape(text, at + 1),
        _ => return Err(JsonError::Syntax(at)),
    };
    Ok((letter, at + 1))
}

fn unicode_escape(text: &[u8], at: usize) -> Result<(char, usize), JsonError> {
    let unit = |start: usize| {
        (start..start + 4).try_fold(0, |unit, at| {
            let digit = char::from(peek(text, at)).to_digit(16).ok_or(JsonError::Syntax(at))?;
            Ok(unit * 16 + digit as u16)
        })
    };
    let first = unit(at)?;
    if let Some(letter) = char::from_u32(first.into()) {
        return Ok((letter, at + 4));
    }
    let second = unit(skip_word(text, at + 4, br"\u")?)?;
    match char::decode_utf16([first, second]).next() {
        Some(Ok(letter)) => Ok((letter, at + 10)),
        _ => Err(JsonError::Syntax(at)),
    }
}

#[inline]
fn skip_word(text: &[u8], at: usize, word: &[u8]) -> Scanned {
    match (at..).zip(word).find(|&(at, &byte)| peek(text, at) != byte) {
        Some((at, _)) => Err(JsonError::Syntax(at)),
        None => Ok(at + word.len()),
    }
}

#[inline(always)]
fn skip_digits(text: &[u8], start: usize) -> Scanned {
    let at = find(text, start, not_digit);
    if at > start { Ok(at) } else { Err(JsonError::Syntax(at)) }
}

/// Skips a number, a boolean or null.
#[inline(always)]
pub(super) fn skip_literal(text: &[u8], mut at: usize) -> Scanned {
    match peek(text, at) {
        b't' => return skip_word(text, at, b"true"),
        b'f' => return skip_word(text, at, b"false"),
        b'n' => return skip_word(text, at, b"null"),
        b'-' => at += 1,
        _ => {}
    }
    at = if peek(text, at) == b'0' { at + 1 } else { skip_digits(text, at)? };
    if peek(text, at) == b'.' {
        at = skip_digits(text, at + 1)?;
    }
    if matches!(peek(text, at), b'e' | b'E') {
        at = skip_digits(text, at + 1 + usize::from(matches!(peek(text, at + 1), b'+' | b'-')))?;
    }
    Ok(at)
}

/// Checks and skips any value that has at most `depth_max` levels, which is 128 or fewer.
pub(super) fn skip_value(text: &[u8], mut at: usize, depth_max: u32) -> Scanned {
    let skip_key = |at| expect(text, skip_string(text, expect(text, at, b'"')?)?, b':');
    // A bit for each open level, the innermost lowest: set for an object, clear for an array.
    let (mut levels, mut depth) = (0u128, 0);
    loop {
        at = skip_space(text, at);
        at = match peek(text, at) {
            b'"' => skip_string(text, at + 1)?,
            b'{' | b'[' if depth == depth_max => return Err(JsonError::Nesting),
            open @ (b'{' | b'[') => {
                let is_object = open == b'{';
                match expect(text, at + 1, if is_object { b'}' } else { b']' }) {
                    Ok(end) => end,
                    Err(_) => {
                        (levels, depth) = (levels << 1 | u128::from(is_object), depth + 1);
                        at = if is_object { skip_key(at + 1)? } else { at + 1 };
                        continue;
                    }
                }
            }
            _ => skip_literal(text, at)?,
        };
        loop {
            if depth == 0 {
                return Ok(at);
            }
            let is_object = levels & 1 == 1;
            if let Ok(next) = expect(text, at, b',') {
                at = if is_object { skip_key(next)? } else { next };
                break;
            }
            at = expect(text, at, if is_object { b'}' } else { b']' })?;
            (levels, depth) = (levels >> 1, depth - 1);
        }
    }
}

/// A valid array or object as written, or with its spacing removed if it has line breaks.
#[inline]
fn on_one_line<'a>(value: &'a [u8], scratch: &mut Vec<u8>) -> Span<'a> {
    if memchr::memchr2(b'\n', b'\r', value).is_none() {
        return Span::Borrowed(value);
    }
    let (from, mut at) = (scratch.len(), 0);
    while at < value.len() {
        let string_end = (value[at] == b'"').then(|| skip_string(value, at + 1).ok()).flatten();
        let end = string_end.unwrap_or(at + 1);
        scratch.extend_from_slice(&value[at..end]);
        at = skip_space(value, end);
    }
    Span::since(from, scratch)
}
