//! RFC 5424's structured data, `[ID NAME="VALUE" …]…`, as a JSON object of objects.
//!
//! It is read whole or left in the message. The only escapes are `\"`, `\\` and `\]`.

use std::io::Write;

use crate::fields::Span;
use crate::swar::{below, equal, find, find_either};

/// Each name is compared with those before it, so more than this many stay in the message.
const NAMES_MAX: usize = 256;

/// The JSON for the data that `text` starts with, and the message after it. Outside RFC 5424 an
/// element needs a parameter, because messages often start with something like `[main]`.
#[inline]
pub(super) fn read<'a>(
    text: &'a [u8],
    is_rfc_5424: bool,
    json: &mut Vec<u8>,
) -> Option<(Span<'a>, &'a [u8])> {
    let (start, mut rest) = (json.len(), text);
    // Each element's id, which has no value, and then its parameters.
    let mut names: Vec<(&[u8], Option<&[u8]>)> = Vec::new();
    while let Some(inside) = rest.strip_prefix(b"[") {
        let id;
        (id, rest) = name(inside)?;
        if names.len() >= NAMES_MAX || names.contains(&(id, None)) {
            return None;
        }
        names.push((id, None));
        while let Some(after) = rest.strip_prefix(b" ").filter(|_| names.len() < NAMES_MAX) {
            let (key, after) = name(after)?;
            let value;
            (value, rest) = quoted(after.strip_prefix(b"=\"")?)?;
            names.push((key, Some(value)));
        }
        rest = rest
            .strip_prefix(b"]")
            .filter(|_| is_rfc_5424 || names[names.len() - 1].1.is_some())?;
    }
    let message = if rest.is_empty() { rest } else { rest.strip_prefix(b" ")? };
    if names.is_empty() || simdutf8::basic::from_utf8(&text[..text.len() - rest.len()]).is_err() {
        return None;
    }
    json.push(b'{');
    for element in names.chunk_by(|_, (_, value)| value.is_some()) {
        write_key(element[0].0, json);
        write_parameters(&element[1..], json);
    }
    json.push(b'}');
    Some((Span::since(start, json), message))
}

/// Reads an id or a parameter's name, neither of which needs escapes in JSON.
#[inline]
fn name(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let is_in_name = |byte: &&u8| **byte > b' ' && !matches!(byte, b'=' | b']' | b'"' | b'\\');
    let length = text.iter().take_while(is_in_name).count();
    (length > 0).then(|| text.split_at(length))
}

/// Reads a value as written, from after its opening quote.
#[inline]
fn quoted(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut at = 0;
    loop {
        at = find_either(text, at, b'"', b'\\');
        match text[at..] {
            [] | [b'\\'] => return None,
            [b'\\', ..] => at += 2,
            _ => return Some((&text[..at], &text[at + 1..])),
        }
    }
}

/// A name that is repeated gets an array, since readers of JSON would keep only one value.
fn write_parameters(parameters: &[(&[u8], Option<&[u8]>)], json: &mut Vec<u8>) {
    json.push(b'{');
    for (index, &(name, _)) in parameters.iter().enumerate() {
        if parameters[..index].iter().any(|&(earlier, _)| earlier == name) {
            continue;
        }
        write_key(name, json);
        let values = parameters[index..].iter().filter(|it| it.0 == name).filter_map(|it| it.1);
        let is_repeated = values.clone().nth(1).is_some();
        json.extend(is_repeated.then_some(b'['));
        for (place, value) in values.enumerate() {
            json.extend((place > 0).then_some(b','));
            write_value(value, json);
        }
        json.extend(is_repeated.then_some(b']'));
    }
    json.push(b'}');
}

fn write_key(name: &[u8], json: &mut Vec<u8>) {
    json.extend((!json.ends_with(b"{")).then_some(b','));
    json.push(b'"');
    json.extend_from_slice(name);
    json.extend_from_slice(b"\":");
}

fn write_value(mut written: &[u8], json: &mut Vec<u8>) {
    json.push(b'"');
    loop {
        let plain = find(written, 0, |word| equal(word, b'\\') | below(word, b' '));
        json.extend_from_slice(&written[..plain]);
        written = &written[plain..];
        let (escape, length): (&[u8], _) = match *written {
            [] => break,
            [b'\\', b'"' | b'\\', ..] => (&written[..2], 2),
            [b'\\', b']', ..] => (b"]", 2),
            [b'\\', ..] => (br"\\", 1),
            [control, ..] => {
                write!(json, "\\u{control:04x}").expect("a write to memory");
                (b"", 1)
            }
        };
        json.extend_from_slice(escape);
        written = &written[length..];
    }
    json.push(b'"');
}
