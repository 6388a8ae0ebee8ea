//! logfmt: `key=value` pairs between spaces, as Go's and Heroku's loggers write them.
//!
//! ```text
//! level=info ns= msg="a \"quoted\" text" cached
//! ```
//!
//! Every value is text, and a bare word is `true`. A line is read whole or refused.

use logferry_record::{Kind, Value};

use super::lines;
use crate::collector::Collector;
use crate::fields::{Field, Fields, Span};
use crate::limits::FIELDS_MAX;
use crate::swar::{below, equal, find, find_either};

const NO_PAIR: &str = "the text does not start with key=value";
const BAD_KEY: &str = "a key is empty or has a quote in it";
const TOO_MANY: &str = "the line has more fields than the limit of 10000";

pub(super) fn parse(text: &[u8], first_line: u64, out: &mut Collector<'_>) {
    lines::parse_each(text, first_line, out, |number, line, fields, out| {
        match entry(line, fields) {
            Ok(()) => out.record(number, fields),
            Err(TOO_MANY) => out.over_limit(number, line, TOO_MANY),
            Err(why) => out.unparsed(number, line, why),
        }
    });
}

/// What `take` makes of each field of one line, or why it is not logfmt.
pub fn logfmt_fields<T>(
    line: &[u8],
    take: impl FnMut(&str, Value<'_>) -> T,
) -> Result<Vec<T>, &'static str> {
    let mut fields = Fields::default();
    entry(line, &mut fields)?;
    fields.map(take).ok_or("a key is not UTF-8")
}

/// Reads one line into `fields`.
#[inline]
pub(crate) fn entry<'a>(line: &'a [u8], fields: &mut Fields<'a>) -> Result<(), &'static str> {
    fields.clear();
    let mut rest = line.trim_ascii_start();
    while !rest.is_empty() {
        let key;
        (key, rest) = rest.split_at(word_end(rest, |word| equal(word, b'=') | equal(word, b'"')));
        let (value, kind) = match rest {
            // Prose with a pair in it would otherwise become a field for each word.
            [] | [..=b' ' | b'"', ..] if fields.list.is_empty() => return Err(NO_PAIR),
            [b'"', ..] => return Err(BAD_KEY),
            _ if key.is_empty() => return Err(BAD_KEY),
            [b'=', b'"', inside @ ..] => {
                let value;
                (value, rest) = quoted(inside, &mut fields.scratch)?;
                (value, Kind::Text)
            }
            [b'=', after @ ..] => {
                let value;
                (value, rest) = after.split_at(word_end(after, |_| 0));
                (Span::Borrowed(value), Kind::Text)
            }
            _ => (Span::Borrowed(b"true"), Kind::Json),
        };
        if fields.list.len() == FIELDS_MAX {
            return Err(TOO_MANY);
        }
        fields.list.push(Field { key: Span::Borrowed(key), value, kind });
        rest = rest.trim_ascii_start();
    }
    if fields.list.is_empty() { Err(NO_PAIR) } else { Ok(()) }
}

/// The position of the first white space, or of the first printable byte that `also` marks.
#[inline(always)]
fn word_end(text: &[u8], also: impl Fn(u64) -> u64) -> usize {
    let mut at = 0;
    loop {
        at = find(text, at, |word| below(word, b' ' + 1) | also(word));
        match text.get(at) {
            Some(byte) if *byte < b' ' && !byte.is_ascii_whitespace() => at += 1,
            _ => return at,
        }
    }
}

/// Reads a value from after its opening quote, and returns what follows it too.
#[inline]
fn quoted<'a>(text: &'a [u8], scratch: &mut Vec<u8>) -> Result<(Span<'a>, &'a [u8]), &'static str> {
    let (mut at, mut has_escapes) = (0, false);
    loop {
        at = find_either(text, at, b'"', b'\\');
        match text[at..] {
            [] | [b'\\'] => return Err("a quote is not closed"),
            [b'\\', ..] => (at, has_escapes) = (at + 2, true),
            [_, next, ..] if !next.is_ascii_whitespace() => {
                return Err("text follows a closing quote");
            }
            _ => break,
        }
    }
    let written = &text[..at];
    let unescaped = has_escapes.then(|| unescape(written, scratch)).flatten();
    Ok((unescaped.unwrap_or(Span::Borrowed(written)), &text[at + 1..]))
}

/// Undoes the escapes of Go and JSON. A value with any other, such as `C:\new\logs`, comes from a
/// writer that does not escape, and stays as written.
fn unescape<'a>(mut written: &[u8], scratch: &mut Vec<u8>) -> Option<Span<'a>> {
    let start = scratch.len();
    while let Some(at) = memchr::memchr(b'\\', written) {
        scratch.extend_from_slice(&written[..at]);
        let (&letter, rest) = written[at + 1..].split_first()?;
        written = rest;
        let code = match letter {
            b'"' | b'\\' | b'/' => letter.into(),
            b'n' => 0x0a,
            b'r' => 0x0d,
            b't' => 0x09,
            b'x' => {
                scratch.push(hexadecimal(&mut written, 2)? as u8);
                continue;
            }
            b'u' => match hexadecimal(&mut written, 4)? {
                high @ 0xd800..0xdc00 => {
                    written = written.strip_prefix(br"\u")?;
                    let low = hexadecimal(&mut written, 4)?.checked_sub(0xdc00)?;
                    (low < 0x400).then_some(0x10000 + ((high - 0xd800) << 10) + low)?
                }
                code => code,
            },
            b'U' => hexadecimal(&mut written, 8)?,
            // `\a`, `\b`, `\f` and `\v` start the name of a directory far more often.
            _ => return None,
        };
        scratch.extend_from_slice(char::from_u32(code)?.encode_utf8(&mut [0; 4]).as_bytes());
    }
    scratch.extend_from_slice(written);
    str::from_utf8(&scratch[start..]).is_ok().then(|| Span::since(start, scratch))
}

fn hexadecimal(text: &mut &[u8], length: usize) -> Option<u32> {
    let digits = text.split_off(..length)?;
    digits.iter().try_fold(0, |code, &digit| Some(code << 4 | char::from(digit).to_digit(16)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Vec<(String, String)>, &'static str> {
        logfmt_fields(line.as_bytes(), |key, value| {
            (key.to_owned(), String::from_utf8(value.bytes.to_vec()).unwrap())
        })
    }

    #[test]
    fn pairs_keep_their_order_and_their_text() {
        for (line, expected) in [
            ("z=007 zone= next=v", "z:007|zone:|next:v"),
            ("\t a=/p?q=1&r=\"2\"  cached a= ", "a:/p?q=1&r=\"2\"|cached:true|a:"),
            (r#"m="say \"hi\"\n\u00e9\ud83d\ude00\xc3\xa9" e="""#, "m:say \"hi\"\né😀é|e:"),
            (r#"dir="C:\new\logs" raw=D:\temp"#, r"dir:C:\new\logs|raw:D:\temp"),
            (r#"a="\xff" b="\ud800" c="\u12""#, r"a:\xff|b:\ud800|c:\u12"),
            ("a=\x1b[31mred\x00 é=1", "a:\x1b[31mred\x00|é:1"),
        ] {
            let pairs = read(line).unwrap().into_iter().map(|(key, it)| format!("{key}:{it}"));
            assert_eq!(pairs.collect::<Vec<_>>().join("|"), expected);
        }
    }

    #[test]
    fn a_doubtful_line_is_refused() {
        for (line, why) in [
            ("", NO_PAIR),
            ("cannot reach host=db", NO_PAIR),
            (r#"{"a":"b=c"}"#, NO_PAIR),
            ("a=1 =2", BAD_KEY),
            (r#"a=1 "b"=2"#, BAD_KEY),
            (r#"a="cut in ha"#, "a quote is not closed"),
            (r#"a="cut\"#, "a quote is not closed"),
            (r#"a="x"y b=1"#, "text follows a closing quote"),
        ] {
            assert_eq!(read(line), Err(why), "{line}");
        }
    }

    #[test]
    fn written_pairs_come_back_and_no_cut_panics() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["a", " ", "=", "\"", "\\", "\n", "é", "\u{1}", "\\n", "0", "😀"];
        for _ in 0..2000 {
            let mut text = || (0..random.usize(..12)).map(|_| pieces[random.usize(..11)]).collect();
            let pairs: Vec<(String, String)> = (0..3).map(|n| (format!("k{n}"), text())).collect();
            let write = |(key, value): &(String, String)| {
                format!("{key}={} ", serde_json::Value::from(value.as_str()))
            };
            let line: String = pairs.iter().map(write).collect();
            assert_eq!(read(&line), Ok(pairs));
            let _ = logfmt_fields(&line.as_bytes()[..random.usize(..line.len())], |_, _| ());
        }
    }
}
