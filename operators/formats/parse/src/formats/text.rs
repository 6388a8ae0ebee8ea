//! Plain text: a record is a line, or the lines from one `multiline` match to the next. It goes
//! into `content`, or a `pattern` divides it.

use logferry_record::{Kind, reserved};
use regex::{CaptureLocations, Regex};

use super::lines::{self, Lines, is_blank, strip_line_end, whole_lines};
use crate::collector::Collector;
use crate::fields::{Fields, Span};
use crate::options::Settings;
use crate::pattern::Pattern;

pub(super) const CONTENT: &str = "content";

/// The length of the records before the last one, which may have more lines to come.
pub(super) fn whole_records(text: &[u8], settings: &Settings) -> usize {
    let mut end = whole_lines(text);
    while end > 0 {
        let start = whole_lines(&text[..end - 1]);
        // The parser sees the line with its invalid bytes replaced, and the two must agree.
        if starts_record(
            String::from_utf8_lossy(strip_line_end(&text[start..end])).as_bytes(),
            settings,
        ) {
            return start;
        }
        end = start;
    }
    0
}

fn starts_record(line: &[u8], settings: &Settings) -> bool {
    !is_blank(line) && settings.matches_multiline(line)
}

pub(super) fn parse(text: &[u8], first_line: u64, out: &mut Collector<'_>) {
    let settings = out.settings;
    let mut extractor =
        FieldExtractor { matcher: Matcher::new(settings), fields: Fields::default() };
    if settings.multiline.is_none() {
        return lines::parse_each(text, first_line, out, |number, line, _, out| {
            extractor.fields.clear();
            extractor.record(number, Span::Borrowed(line), out);
        });
    }
    let mut lines = (first_line..).zip(Lines::new(text));
    let mut next = lines.next();
    while let Some((number, first)) = next {
        if is_blank(first) {
            out.blank_line();
            next = lines.next();
            continue;
        }
        extractor.fields.clear();
        let joined = &mut extractor.fields.scratch;
        joined.extend_from_slice(first);
        // Blank lines belong to the record only if more of it follows them.
        let (mut length, mut last, mut seen) = (first.len(), number, number);
        next = lines.find(|&(number, line)| {
            if starts_record(line, settings) {
                return true;
            }
            joined.push(b'\n');
            joined.extend_from_slice(line);
            seen = number;
            if !is_blank(line) {
                (length, last) = (joined.len(), number);
            }
            false
        });
        extractor.record(number, Span::Rewritten(0, length as u32), out);
        out.continued_lines(last - number);
        (last..seen).for_each(|_| out.blank_line());
    }
}

/// Makes one record of `text`, however many lines it has.
pub(crate) fn parse_whole(text: &[u8], line: u64, out: &mut Collector<'_>) {
    let mut extractor =
        FieldExtractor { matcher: Matcher::new(out.settings), fields: Fields::default() };
    extractor.record(line, Span::Borrowed(text), out);
}

/// Turns a record's text into fields.
struct FieldExtractor<'a> {
    matcher: Option<Matcher<'a>>,
    fields: Fields<'a>,
}

impl<'a> FieldExtractor<'a> {
    fn record(&mut self, line: u64, record: Span<'a>, out: &mut Collector<'_>) {
        match self.matcher.as_mut().map(|it| it.divide(record, &mut self.fields, out.settings)) {
            None => self.fields.push(CONTENT, record, Kind::Text),
            Some(true) => {}
            Some(false) => {
                let text = record.bytes(&self.fields.scratch);
                return out.unparsed(line, text, "does not match --pattern");
            }
        }
        out.record(line, &mut self.fields);
    }
}

/// Applies `pattern`.
pub(super) struct Matcher<'a> {
    pattern: &'a Pattern<Regex>,
    groups: CaptureLocations,
}

impl<'a> Matcher<'a> {
    pub fn new(settings: &'a Settings) -> Option<Self> {
        let pattern = settings.pattern.as_ref()?;
        Some(Self { pattern, groups: pattern.regex.capture_locations() })
    }

    /// Adds the named groups of `record` to `fields`, and any text around the match. False if it
    /// does not match.
    pub fn divide<'text>(
        &mut self,
        record: Span<'text>,
        fields: &mut Fields<'text>,
        settings: &Settings,
    ) -> bool
    where
        'a: 'text,
    {
        let (pattern, bytes) = (self.pattern, record.bytes(&fields.scratch));
        let text = simdutf8::basic::from_utf8(bytes).ok();
        let text = text.filter(|_| settings.allows_match(pattern, bytes));
        let Some(found) = text.and_then(|text| pattern.regex.captures_read(&mut self.groups, text))
        else {
            return false;
        };
        let trimmed = |start: usize, end: usize| {
            let start = end - bytes[start..end].trim_ascii_start().len();
            (start, start + bytes[start..end].trim_ascii_end().len())
        };
        let sides = [trimmed(0, found.start()), trimmed(found.end(), bytes.len())];
        for (index, name) in pattern.regex.capture_names().enumerate() {
            if let (Some(name), Some((start, end))) = (name, self.groups.get(index)) {
                fields.push(name, record.part(start, end), Kind::Text);
            }
        }
        let from = fields.scratch.len();
        for (start, end) in sides.into_iter().filter(|(start, end)| start < end) {
            if fields.scratch.len() > from {
                fields.scratch.push(b' ');
            }
            record.part(start, end).copy_to_end(&mut fields.scratch);
        }
        if fields.scratch.len() > from {
            fields.push(reserved::UNMATCHED, Span::since(from, &fields.scratch), Kind::Text);
        }
        true
    }
}
