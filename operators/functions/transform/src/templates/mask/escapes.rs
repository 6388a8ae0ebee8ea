//! Decodes one layer of the escapes that logs have, and maps what is found there back to the text.
//!
//! The text is searched as written too, so decoding something that was no escape hides nothing.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

/// Each encoding as JSON doubles a backslash, and each as HTML adds `amp;`.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        // A terminal's colour codes, whose first byte is often escaped in turn.
        r"(?:(?:\x1b|#033|%1[bB]|\\+(?:033|e|x1[bB]|u001[bB]))\[[0-9;]*[mK])+",
        // URLs.
        r"%[[:xdigit:]]{2}",
        // JSON, nginx, C and regular expressions.
        r"\\+(?:x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|[0-3][0-7]{2}|[nrtbf@.:])",
        // rsyslog.
        r"#[0-3][0-7]{2}",
        // HTML and XML.
        r"&(?:amp;)*(?:#[0-9]{1,7}|#[xX][[:xdigit:]]{1,6}|nbsp);",
    ];
    Regex::new(&forms.join("|")).expect("a valid pattern")
});

struct Escape {
    written: Range<usize>,
    decoded: Range<usize>,
}

/// A text with one layer of escapes decoded.
pub(super) struct Decoded {
    pub text: Vec<u8>,
    escapes: Vec<Escape>,
}

impl Decoded {
    /// `None` if `written` has no escapes.
    pub fn new(written: &[u8]) -> Option<Self> {
        memchr::memchr3(b'%', b'\\', b'#', written)
            .or_else(|| memchr::memchr2(b'&', 0x1b, written))?;
        let (mut text, mut escapes, mut done) = (Vec::new(), Vec::new(), 0);
        let mut found = ESCAPE.find_iter(written).peekable();
        while let Some(escape) = found.next() {
            // What a colour code stands for depends on what follows, so that is decoded first.
            let precedes_escape = found.peek().is_some_and(|next| next.start() == escape.end());
            if precedes_escape && is_colour_code(escape.as_bytes()) {
                continue;
            }
            text.extend_from_slice(&written[done..escape.start()]);
            let start = text.len();
            done = escape.end();
            decode(escape.as_bytes(), written.get(done), &mut text);
            escapes.push(Escape { written: escape.range(), decoded: start..text.len() });
        }
        (done > 0).then(|| {
            text.extend_from_slice(&written[done..]);
            Self { text, escapes }
        })
    }

    /// Where `range` of the decoded text was written. It must not be empty.
    pub fn written_range(&self, range: &Range<usize>) -> Range<usize> {
        self.written_byte(range.start).start..self.written_byte(range.end - 1).end
    }

    fn written_byte(&self, at: usize) -> Range<usize> {
        let before = &self.escapes[..self.escapes.partition_point(|it| it.decoded.start <= at)];
        let start = match before.last() {
            Some(escape) if at < escape.decoded.end => return escape.written.clone(),
            Some(escape) => escape.written.end + (at - escape.decoded.end),
            None => at,
        };
        start..start + 1
    }

    /// Whether the written byte `at` continues an escape, as the `2` of `%20bob@…` does.
    pub fn is_inside_escape(&self, at: usize) -> bool {
        let before = &self.escapes[..self.escapes.partition_point(|it| it.written.start < at)];
        before.last().is_some_and(|escape| at < escape.written.end)
    }
}

fn is_colour_code(escape: &[u8]) -> bool {
    escape.contains(&b'[')
}

/// Appends what `escape` stands for. `next` is the byte that follows it.
fn decode(escape: &[u8], next: Option<&u8>, text: &mut Vec<u8>) {
    if is_colour_code(escape) {
        // A colour code separates two words, but not the parts of `bob@example.com`.
        let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii();
        if text.last().is_some_and(is_in_word) && next.is_some_and(is_in_word) {
            text.push(b' ');
        }
        return;
    }
    let number = |digits: &[u8], radix: u32| {
        let digits = digits.iter().filter_map(|&digit| char::from(digit).to_digit(radix));
        digits.fold(0, |number, digit| number * radix + digit)
    };
    let is_repeated = |byte: &&u8| b"\\&amp;".contains(byte);
    let character = match &escape[escape.iter().take_while(is_repeated).count()..] {
        [b'#', b'x' | b'X', digits @ .., b';'] | [b'u', digits @ ..] => number(digits, 16),
        [b'#', digits @ .., b';'] => number(digits, 10),
        [b'%' | b'x', digits @ ..] => return text.push(number(digits, 16) as u8),
        [b'#', digits @ ..] | digits @ [_, _, _] => return text.push(number(digits, 8) as u8),
        b"nbsp;" => 0xa0,
        b"n" => 0x0a,
        b"r" => 0x0d,
        b"t" => 0x09,
        b"b" => 0x08,
        b"f" => 0x0c,
        punctuation => return text.extend_from_slice(punctuation),
    };
    let character = char::from_u32(character).unwrap_or(char::REPLACEMENT_CHARACTER);
    text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
}
