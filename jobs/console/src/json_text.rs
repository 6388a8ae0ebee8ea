//! Makes nested JSON readable without changing what it means. It is rewritten a character at a time,
//! since parsing it would round long numbers and drop repeated keys.

use std::borrow::Cow;

use serde::de::IgnoredAny;

/// Deeper levels stay on one line, which keeps the result within a few times the input's size.
const DEPTH_MAX: usize = 6;
const INDENTED_BYTES_MAX: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    AsWritten,
    Indented,
}

/// A JSON object or array with letters in place of their `\u` escapes. Other text stays as it is.
pub(crate) fn readable(text: &str, layout: Layout) -> Cow<'_, str> {
    let indents = layout == Layout::Indented && text.len() <= INDENTED_BYTES_MAX;
    if !text.starts_with(['{', '['])
        || !indents && !text.contains("\\u")
        || serde_json::from_str::<IgnoredAny>(text).is_err()
    {
        return text.into();
    }
    let (mut out, mut rest, mut depth, mut is_quoted) = (String::new(), text, 0, false);
    let new_line = |out: &mut String, depth| {
        out.push('\n');
        out.extend(std::iter::repeat_n("  ", depth));
    };
    while let Some(next) = rest.chars().next() {
        let mut length = next.len_utf8();
        match next {
            '\\' => match escaped(rest) {
                Some(letter) => {
                    out.push(letter);
                    length = 6 * letter.len_utf16();
                }
                None => {
                    out.push_str(&rest[..2]);
                    length = 2;
                }
            },
            '"' => {
                is_quoted = !is_quoted;
                out.push(next);
            }
            _ if is_quoted || !indents => out.push(next),
            '{' | '[' => {
                depth += 1;
                out.push(next);
                if depth <= DEPTH_MAX && !rest[1..].trim_start().starts_with(['}', ']']) {
                    new_line(&mut out, depth);
                }
            }
            '}' | ']' => {
                if depth <= DEPTH_MAX && !out.ends_with(['{', '[']) {
                    new_line(&mut out, depth - 1);
                }
                depth -= 1;
                out.push(next);
            }
            ',' if depth <= DEPTH_MAX => {
                out.push(next);
                new_line(&mut out, depth);
            }
            ':' => out.push_str(": "),
            _ if next.is_whitespace() => {}
            _ => out.push(next),
        }
        rest = &rest[length..];
    }
    out.into()
}

/// The character beyond ASCII that the one or two `\u` escapes at the start of `text` stand for.
fn escaped(text: &str) -> Option<char> {
    let unit = |at| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let letter = char::decode_utf16([unit(0)?].into_iter().chain(unit(6))).next()?.ok()?;
    (!letter.is_ascii()).then_some(letter)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_become_letters_and_all_else_keeps_its_meaning() {
        let written =
            r#"{"a":"\u9519\ud83d\ude00 \\u9519 \u0022\",[", "a":[12345678901234567890123,{ }]}"#;
        let line = r#"{"a":"错😀 \\u9519 \u0022\",[", "a":[12345678901234567890123,{ }]}"#;
        let indented = r#"{
  "a": "错😀 \\u9519 \u0022\",[",
  "a": [
    12345678901234567890123,
    {}
  ]
}"#;
        assert_eq!(readable(written, Layout::AsWritten), line);
        assert_eq!(readable(written, Layout::Indented), indented);
        for other in [r"[warn] \u9519", r#"{"cut": "\u95"#, r"C:\u9519", ""] {
            assert_eq!(readable(other, Layout::Indented), other);
        }
        assert_eq!(readable(r#"["\ud83d"]"#, Layout::AsWritten), r#"["\ud83d"]"#);
        let deep = "[".repeat(10_000) + &"]".repeat(10_000);
        assert!(readable(&deep, Layout::Indented).len() < deep.len() + 200);
    }
}
