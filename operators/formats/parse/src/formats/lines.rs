//! Lines, whichever system wrote them.

use crate::collector::Collector;
use crate::fields::Fields;

/// Files that are joined with `cat` bring their byte-order marks along.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The length of `text` up to and with its last line end.
#[inline]
pub(crate) fn whole_lines(text: &[u8]) -> usize {
    memchr::memrchr(b'\n', text).map_or(0, |end| end + 1)
}

/// The position after the line that `at` is in.
#[inline]
pub(crate) fn next_line(text: &[u8], at: usize) -> usize {
    memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |end| at + end + 1)
}

pub(crate) fn count_line_ends(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

#[inline]
pub(crate) fn is_blank(line: &[u8]) -> bool {
    line.trim_ascii_start().is_empty()
}

#[inline]
pub(crate) fn strip_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)
}

/// A line without its LF or CRLF, and without a byte-order mark.
#[inline]
pub(crate) fn strip_line_end(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    strip_bom(line.strip_suffix(b"\r").unwrap_or(line))
}

/// The [`strip_line_end`] lines of a text.
pub(crate) struct Lines<'a>(&'a [u8]);

impl<'a> Lines<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self(text)
    }
}

impl<'a> Iterator for Lines<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let line;
        (line, self.0) = self.0.split_at(next_line(self.0, 0));
        (!line.is_empty()).then(|| strip_line_end(line))
    }
}

/// Gives `parse` each line that is not blank, with its number.
#[inline]
pub(crate) fn parse_each<'a, 'settings>(
    text: &'a [u8],
    first_line: u64,
    out: &mut Collector<'settings>,
    mut parse: impl FnMut(u64, &'a [u8], &mut Fields<'a>, &mut Collector<'settings>),
) {
    let mut fields = Fields::default();
    for (number, line) in (first_line..).zip(Lines::new(text)) {
        if is_blank(line) {
            out.blank_line();
        } else {
            parse(number, line, &mut fields, out);
        }
    }
}
