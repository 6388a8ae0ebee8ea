//! The common and combined log formats of Apache and nginx:
//!
//! ```text
//! [VHOST] CLIENT IDENT USER [TIME] "REQUEST" STATUS BYTES ["REFERER" ["AGENT"]] [EXTRA]
//! ```

mod line_format;
mod variables;

use std::net::IpAddr;

use logferry_record::{Kind, Value};

pub use self::line_format::LineFormat;
use super::lines;
use crate::collector::Collector;
use crate::fields::{Fields, Span};
use crate::swar::{equal, find, find_either};

pub(super) fn parse(text: &[u8], first_line: u64, out: &mut Collector<'_>) {
    let format = out.settings.line_format.as_ref();
    lines::parse_each(text, first_line, out, |number, line, fields, out| {
        match (entry_in(format, line, fields), format) {
            (Some(()), _) => out.record(number, fields),
            (None, None) => out.unparsed(number, line, "not in the common or combined log format"),
            (None, Some(_)) => out.unparsed(number, line, "does not match --line-format"),
        }
    });
}

#[inline]
fn entry_in<'a>(
    format: Option<&'a LineFormat>,
    line: &'a [u8],
    fields: &mut Fields<'a>,
) -> Option<()> {
    match format {
        Some(format) => format.entry(line, fields),
        None => entry(line, fields),
    }
}

/// What `take` makes of each field of one line, or `None` if it is not an access log line.
pub fn access_fields<T>(
    format: Option<&LineFormat>,
    line: &[u8],
    take: impl FnMut(&str, Value<'_>) -> T,
) -> Option<Vec<T>> {
    let mut fields = Fields::default();
    entry_in(format, line, &mut fields)?;
    fields.map(take)
}

/// Reads one line into `fields`.
#[inline]
pub(crate) fn entry<'a>(line: &'a [u8], fields: &mut Fields<'a>) -> Option<()> {
    fields.clear();
    let line = line.trim_ascii();
    let time_start = find(line, 0, |word| equal(word, b'['));
    let (time_start, time_end) = time_brackets(line, time_start)?;
    client_fields(line[..time_start].strip_suffix(b" ")?, fields)?;
    fields.push_text("time", &line[time_start + 1..time_end]);

    let (request, rest) = quoted(&line[time_end + 2..], &mut fields.scratch)?;
    push_unless_dash("request", request, fields);
    split_request(request, fields);
    let (status, rest) = first_word(rest);
    let (bytes, mut rest) = first_word(rest);
    push_number("status", status, fields)?;
    push_number("bytes", bytes, fields)?;
    for name in ["referer", "agent"] {
        if rest.starts_with(b"\"") {
            let value;
            (value, rest) = quoted(rest, &mut fields.scratch)?;
            push_unless_dash(name, value, fields);
        }
    }
    if !matches!(rest, b"" | b"-" | b"\"-\"") {
        fields.push_text("extra", rest);
    }
    Some(())
}

/// The brackets just before the request. An address or a user's name may have brought others.
#[inline]
fn time_brackets(line: &[u8], mut open: usize) -> Option<(usize, usize)> {
    let mut at = open;
    loop {
        at = find_either(line, line.len().min(at + 1), b'[', b']');
        match line[at..] {
            [] => return None,
            [b'[', ..] => open = at,
            [b']', b' ', b'"', ..] if at > open + 1 && line[open + 1] != b']' => {
                return Some((open, at));
            }
            _ => {}
        }
    }
}

#[inline]
fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let (word, rest) = text.split_at(find(text, 0, |word| equal(word, b' ')));
    (word, rest.trim_ascii_start())
}

/// Reads the fields before the time: virtual host, client, ident and user.
#[inline]
fn client_fields<'a>(mut text: &'a [u8], fields: &mut Fields<'a>) -> Option<()> {
    let (mut word, mut rest) = first_word(text);
    if rest != b"- -" && !word.ends_with(b",") && is_address(first_word(rest).0) {
        fields.push_text("vhost", word);
        text = rest;
        (word, rest) = first_word(text);
    }
    // Behind proxies the client is a list: `10.0.0.1, 10.0.0.2`.
    while word.ends_with(b",") {
        (word, rest) = first_word(rest);
    }
    let client = text[..text.len() - rest.len()].trim_ascii_end();
    let (ident, user) = first_word(rest);
    // Other words here, such as a syslog prefix, mean that this is no access log line.
    if user.is_empty() || (ident != b"-" && user.contains(&b' ')) {
        return None;
    }
    push_unless_dash("client", Span::Borrowed(client), fields);
    push_unless_dash("ident", Span::Borrowed(ident), fields);
    // Apache writes an empty name as a pair of quotes.
    push_unless_dash("user", Span::Borrowed(if user == b"\"\"" { b"" } else { user }), fields);
    Some(())
}

fn is_address(word: &[u8]) -> bool {
    str::from_utf8(word).is_ok_and(|word| word.trim_end_matches(',').parse::<IpAddr>().is_ok())
}

#[inline]
fn push_unless_dash<'a>(name: &'a str, value: Span<'a>, fields: &mut Fields<'a>) {
    if !matches!(value, Span::Borrowed(b"-")) {
        fields.push(name, value, Kind::Text);
    }
}

#[inline]
fn push_number<'a>(name: &'a str, word: &'a [u8], fields: &mut Fields<'a>) -> Option<()> {
    if word != b"-" {
        (!word.is_empty() && word.iter().all(u8::is_ascii_digit)).then_some(())?;
        // nginx's status `000` is no JSON number.
        let kind = if matches!(word, [b'0', _, ..]) { Kind::Text } else { Kind::Json };
        fields.push(name, Span::Borrowed(word), kind);
    }
    Some(())
}

/// Adds `method`, `path` and `protocol`, if the client sent a request and not something else.
#[inline]
fn split_request<'a>(request: Span<'a>, fields: &mut Fields<'a>) {
    let text = request.bytes(&fields.scratch);
    let is_method = |byte: &&u8| matches!(byte, b'A'..=b'Z' | b'-' | b'_');
    let (method_end, end) = (text.iter().take_while(is_method).count(), text.len());
    if method_end == 0 || !matches!(text[method_end..], [b' ', _, ..]) {
        return;
    }
    let last_space = text.iter().rposition(|&byte| byte == b' ');
    let path_end = last_space.filter(|&at| at > method_end && text[at + 1..].starts_with(b"HTTP/"));
    fields.push("method", request.part(0, method_end), Kind::Text);
    fields.push("path", request.part(method_end + 1, path_end.unwrap_or(end)), Kind::Text);
    if let Some(path_end) = path_end {
        fields.push("protocol", request.part(path_end + 1, end), Kind::Text);
    }
}

/// Reads the quoted value at the start of `text`, and returns what follows it too.
#[inline]
fn quoted<'a>(text: &'a [u8], scratch: &mut Vec<u8>) -> Option<(Span<'a>, &'a [u8])> {
    let (mut at, mut has_escapes) = (1, false);
    loop {
        at += memchr::memchr2(b'"', b'\\', &text[at..])?;
        match text[at..] {
            [b'\\'] => return None,
            [b'\\', ..] => (at, has_escapes) = (at + 2, true),
            [b'"'] | [b'"', b' ' | b'\t', ..] => break,
            // Some servers leave quotes unescaped.
            _ => at += 1,
        }
    }
    let written = &text[1..at];
    let unescaped = has_escapes.then(|| unescape(written, scratch)).flatten();
    Some((unescaped.unwrap_or(Span::Borrowed(written)), text[at + 1..].trim_ascii_start()))
}

/// Undoes `\"`, `\\` and `\xHH`, unless the result is not printable text.
fn unescape<'a>(mut written: &[u8], scratch: &mut Vec<u8>) -> Option<Span<'a>> {
    let start = scratch.len();
    let hex = |digit: u8| char::from(digit).to_digit(16);
    while let Some(plain) = memchr::memchr(b'\\', written) {
        scratch.extend_from_slice(&written[..plain]);
        let (byte, length) = match written[plain..] {
            [b'\\', byte @ (b'"' | b'\\'), ..] => (byte, 2),
            [b'\\', b'x', high, low, ..] => ((hex(high)? * 16 + hex(low)?) as u8, 4),
            _ => return None,
        };
        scratch.push(byte);
        written = &written[plain + length..];
    }
    scratch.extend_from_slice(written);
    let text = str::from_utf8(&scratch[start..]).ok()?;
    (!text.contains(char::is_control)).then(|| Span::since(start, scratch))
}
