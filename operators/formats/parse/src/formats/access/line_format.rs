//! Access logs in the layout of an nginx `log_format` or an Apache `LogFormat` string.
//!
//! A value runs to the text that the layout has after it, and nothing is tried twice, so a line
//! takes time in proportion to its length. Values that must be numbers are checked, which catches a
//! line of another layout.

use std::str::FromStr;

use logferry_record::{Kind, SettingError};

use super::variables::{self, Shape, Token, Variable};
use super::{push_number, push_unless_dash, split_request, unescape};
use crate::fields::{Fields, Span};
use crate::swar::find_either;

/// A checked `line_format`.
#[derive(Debug)]
pub struct LineFormat {
    prefix: Vec<u8>,
    slots: Vec<Slot>,
}

/// A variable, and the text after it.
#[derive(Debug)]
struct Slot {
    variable: Variable,
    /// Empty only at the end of the layout.
    after: Vec<u8>,
    is_quoted: bool,
    /// Whether it is the request line, and its parts have no variables of their own.
    is_split: bool,
}

impl FromStr for LineFormat {
    type Err = SettingError;

    fn from_str(text: &str) -> Result<Self, SettingError> {
        let refuse = |why: String| SettingError::new("line_format", why);
        let (mut prefix, mut slots) = (Vec::new(), Vec::<Slot>::new());
        for token in variables::tokens(text).map_err(refuse)? {
            match (token, slots.last_mut()) {
                (Token::Byte(byte), None) => prefix.push(byte),
                (Token::Byte(byte), Some(slot)) => slot.after.push(byte),
                (Token::Variable(next), Some(slot)) if slot.after.is_empty() => {
                    slot.variable.merge(&next);
                }
                (Token::Variable(variable), last) => {
                    let is_quoted = last.map_or(&prefix, |slot| &slot.after).ends_with(b"\"");
                    slots.push(Slot { variable, after: Vec::new(), is_quoted, is_split: false });
                }
            }
        }
        if slots.is_empty() {
            let example = r#"as in '$remote_addr "$request" $status' or '%h "%r" %>s'"#;
            return Err(refuse(format!(
                "it has no variable; give the server's own string, {example}"
            )));
        }
        let names = Vec::from_iter(slots.iter().map(|slot| slot.variable.name.clone()));
        let has_parts = names.iter().any(|name| ["method", "path", "protocol"].contains(&&**name));
        for (slot, name) in
            slots.iter_mut().zip(crate::formats::csv::distinct_names(&names, |_| {}))
        {
            slot.is_split = name == "request" && !has_parts;
            slot.variable.name = name;
        }
        Ok(Self { prefix, slots })
    }
}

impl LineFormat {
    /// Reads one line into `fields`.
    #[inline]
    pub(super) fn entry<'a>(&'a self, line: &'a [u8], fields: &mut Fields<'a>) -> Option<()> {
        fields.clear();
        let mut rest = line.strip_prefix(&self.prefix[..])?;
        for slot in &self.slots {
            let (end, has_escapes) = slot.end_in(rest)?;
            slot.push(&rest[..end], has_escapes, fields)?;
            rest = &rest[end + slot.after.len()..];
        }
        if !rest.trim_ascii().is_empty() {
            fields.push_text("extra", rest.trim_ascii());
        }
        Some(())
    }
}

impl Slot {
    /// The length of the value at the start of `text`, and whether it may have escapes.
    #[inline]
    fn end_in(&self, text: &[u8]) -> Option<(usize, bool)> {
        let Some(&first) = self.after.first() else {
            let is_one_word = matches!(self.variable.shape, Shape::Integer | Shape::Decimal);
            let end = text.iter().position(|&byte| is_one_word && byte == b' ');
            return Some((end.unwrap_or(text.trim_ascii_end().len()), true));
        };
        let (mut at, mut has_escapes) = (0, false);
        if let (Shape::Spaced(spaces), false) = (self.variable.shape, self.is_quoted)
            && first == b' '
            && !text.starts_with(b"- ")
        {
            at = memchr::memchr_iter(b' ', text).nth(spaces - 1)? + 1;
        }
        loop {
            at = match self.is_quoted {
                // Quoted values are the long ones.
                true => at + memchr::memchr2(first, b'\\', &text[at..])?,
                false => find_either(text, at, first, b'\\'),
            };
            match text[at..] {
                [] => return None,
                [b'\\', b'"' | b'\\', ..] if first != b'\\' => (at, has_escapes) = (at + 1, true),
                [b'\\', ..] if first != b'\\' => has_escapes = true,
                _ if self.is_end(text, at) => return Some((at, has_escapes)),
                _ => {}
            }
            at += 1;
        }
    }

    #[inline]
    fn is_end(&self, text: &[u8], at: usize) -> bool {
        let (value, rest) = text.split_at(at);
        // nginx writes `a, b` for several servers, and `a : b` after an internal redirect.
        let is_in_list = || {
            self.variable.shape == Shape::List
                && rest.starts_with(b" ")
                && (value.ends_with(b",") || value.ends_with(b" :") || rest.starts_with(b" : "))
        };
        rest.len() >= self.after.len()
            && self.after.iter().zip(rest).all(|(ours, theirs)| ours == theirs)
            && !is_in_list()
    }

    #[inline]
    fn push<'a>(
        &'a self,
        value: &'a [u8],
        has_escapes: bool,
        fields: &mut Fields<'a>,
    ) -> Option<()> {
        let name = &self.variable.name;
        match self.variable.shape {
            Shape::Integer | Shape::Decimal if value.is_empty() && self.is_quoted => {}
            Shape::Integer => push_number(name, value, fields)?,
            Shape::Decimal if value == b"-" => {}
            Shape::Decimal => {
                let (whole, fraction) = match memchr::memchr(b'.', value) {
                    Some(dot) => (&value[..dot], &value[dot + 1..]),
                    None => (value, &b"0"[..]),
                };
                let is_digits = |it: &[u8]| !it.is_empty() && it.iter().all(u8::is_ascii_digit);
                (is_digits(whole) && is_digits(fraction)).then_some(())?;
                let kind = if matches!(whole, [b'0', _, ..]) { Kind::Text } else { Kind::Json };
                fields.push(name, Span::Borrowed(value), kind);
            }
            _ => {
                let has_escapes = has_escapes && value.contains(&b'\\');
                let unescaped = has_escapes.then(|| unescape(value, &mut fields.scratch)).flatten();
                let value = unescaped.unwrap_or(Span::Borrowed(value));
                push_unless_dash(name, value, fields);
                if self.is_split {
                    split_request(value, fields);
                }
            }
        }
        Some(())
    }
}
