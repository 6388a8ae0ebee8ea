//! The W3C extended log format, as IIS, Exchange, CloudFront and proxies write it. Each `#Fields:`
//! line names the values of the rows below it, and a `-` is an absent value.
//!
//! A row with another number of values is unparsed, since any of them may be under the wrong name.

use logferry_record::{Kind, Timestamp, parse_time_in};
use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::csv;
use super::lines::{Lines, is_blank, next_line, strip_bom, strip_line_end, whole_lines};
use crate::collector::Collector;
use crate::event_time::time_advice;
use crate::fields::{Field, Fields, Span};
use crate::limits::FIELDS_MAX;
use crate::options::Settings;
use crate::report::excerpt;
use crate::swar::{equal, find};

const FIELDS: &[u8] = b"#Fields:";
/// What may separate names, besides spaces.
const DELIMITERS: [u8; 4] = *b"\t,;|";

/// The `#Fields:` line in force. It is stored as a part of a position.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Header {
    /// Empty before the first such line.
    names: Vec<String>,
    /// Without one, a row is divided at its tabs if it has any, and else at its spaces.
    delimiter: Option<u8>,
}

/// What the directives at the start of some whole lines show.
#[derive(PartialEq)]
pub(crate) enum Start {
    HasFields,
    /// A row comes before any `#Fields:`.
    LacksFields,
    Undecided,
}

pub(crate) fn start_of(text: &[u8]) -> Start {
    let mut lines = Lines::new(text).filter(|line| !is_blank(line));
    match lines.find(|line| line.starts_with(FIELDS) || !line.starts_with(b"#")) {
        Some(line) if line.starts_with(FIELDS) => Start::HasFields,
        Some(_) => Start::LacksFields,
        None => Start::Undecided,
    }
}

/// Where a row's time is.
#[derive(Clone, Copy)]
enum TimeColumns {
    Apart(usize, usize),
    Together(usize),
}

impl Header {
    fn of_line(line: &[u8], settings: &Settings) -> Option<Self> {
        let list = String::from_utf8_lossy(line.strip_prefix(FIELDS)?);
        let list = list.trim();
        let mut candidates = settings.delimiter.into_iter().chain(DELIMITERS);
        let in_header = candidates.find(|byte| list.as_bytes().contains(byte));
        let names = list.split(char::from(in_header.unwrap_or(b' '))).map(str::trim);
        let names = names.filter(|name| !name.is_empty()).take(FIELDS_MAX + 1);
        let names = Vec::from_iter(names.map(str::to_owned));
        let names = csv::distinct_names(&names, |_| {});
        Some(Self { names, delimiter: settings.delimiter.or(in_header) })
    }

    /// The last header in `text`, if it has one.
    pub(super) fn last_in(text: &[u8], settings: &Settings) -> Option<Self> {
        let (mut last, mut at) = (None, 0);
        let finder = memmem::Finder::new(FIELDS);
        while let Some(found) = finder.find(&text[at..]).map(|found| at + found) {
            let start = whole_lines(&text[..found]);
            at = next_line(text, found);
            if strip_bom(&text[start..]).starts_with(FIELDS) {
                last = Some(strip_line_end(&text[start..at]));
            }
        }
        Self::of_line(last?, settings)
    }

    fn time_columns(&self) -> Option<TimeColumns> {
        let column = |name| self.names.iter().position(|it| it.eq_ignore_ascii_case(name));
        match (column("date"), column("time")) {
            (Some(date), Some(time)) => Some(TimeColumns::Apart(date, time)),
            _ => column("date-time").or_else(|| column("datetime")).map(TimeColumns::Together),
        }
    }

    /// Parses lines that follow this header.
    pub(super) fn parse(&self, text: &[u8], first_line: u64, out: &mut Collector<'_>) {
        let mut lines = (first_line..).zip(Lines::new(text));
        let mut next = self.parse_rows(&mut lines, out);
        while let Some(header) = next {
            next = header.parse_rows(&mut lines, out);
        }
    }

    /// Parses up to the next header, and returns that.
    fn parse_rows<'text>(
        &self,
        lines: &mut impl Iterator<Item = (u64, &'text [u8])>,
        out: &mut Collector<'_>,
    ) -> Option<Self> {
        let (mut fields, time_columns) = (Fields::default(), self.time_columns());
        for (number, line) in lines {
            if is_blank(line) {
                out.blank_line();
                continue;
            }
            if is_directive(line) {
                out.counts.lines += 1;
                out.counts.skipped += 1;
                match Self::of_line(line, out.settings) {
                    None => continue,
                    header => return header,
                }
            }
            self.split(line, &mut fields);
            let (values, names) = (fields.list.len(), self.names.len());
            if values > FIELDS_MAX {
                out.over_limit(
                    number,
                    line,
                    format_args!("more values than the limit of {FIELDS_MAX}"),
                );
            } else if values != names {
                out.unparsed(number, line, format_args!("{values} values under {names} names"));
            } else {
                let time = time_columns.and_then(|it| time_of(it, number, &mut fields, out));
                fields.list.retain(|field| !matches!(field.value, Span::Borrowed(b"-")));
                out.record_at(number, &mut fields, time);
            }
        }
        None
    }

    #[inline]
    fn split<'a>(&'a self, line: &'a [u8], fields: &mut Fields<'a>) {
        let by_row = || if memchr::memchr(b'\t', line).is_some() { b'\t' } else { b' ' };
        let delimiter = self.delimiter.unwrap_or_else(by_row);
        let add = |list: &mut Vec<Field<'a>>, value: Span<'a>| {
            if list.len() <= FIELDS_MAX {
                let name = self.names.get(list.len()).map_or(&[][..], String::as_bytes);
                list.push(Field { key: Span::Borrowed(name), value, kind: Kind::Text });
            }
        };
        fields.clear();
        let Fields { list, scratch } = fields;
        let line = if delimiter == b' ' { line.trim_ascii() } else { line };
        if memchr::memchr(b'"', line).is_some() {
            let row = csv::row::split(line, 0, delimiter, false, scratch, |value| add(list, value));
            // IIS does not quote, and so a quote in its rows is text.
            if !row.has_bad_quote && list.len() == self.names.len() {
                return;
            }
            list.clear();
        }
        let mut start = 0;
        while start <= line.len() {
            let end = find(line, start, |word| equal(word, delimiter));
            if end > start || delimiter != b' ' {
                add(list, Span::Borrowed(&line[start..end]));
            }
            start = end + 1;
        }
    }
}

/// Whether a line is like `#Version: 1.0`.
#[inline]
fn is_directive(line: &[u8]) -> bool {
    line.strip_prefix(b"#").is_some_and(|rest| {
        let is_in_name = |byte: &&u8| byte.is_ascii_alphabetic() || matches!(byte, b'-' | b' ');
        rest.get(rest.iter().take_while(is_in_name).count()) == Some(&b':')
    })
}

/// The row's time. If it cannot be read, that is reported unless `time_field` replaces it.
#[inline]
fn time_of(
    columns: TimeColumns,
    line: u64,
    fields: &mut Fields<'_>,
    out: &mut Collector<'_>,
) -> Option<Timestamp> {
    let Fields { list, scratch } = fields;
    let written = match columns {
        TimeColumns::Together(column) => list[column].value,
        TimeColumns::Apart(date, time) => {
            let start = scratch.len();
            list[date].value.copy_to_end(scratch);
            scratch.push(b' ');
            list[time].value.copy_to_end(scratch);
            Span::since(start, scratch)
        }
    };
    let (written, settings) = (written.bytes(scratch), out.settings);
    let time = match settings.time_field {
        Some(_) => parse_time_in(written, settings.time_zone),
        None => settings.time_of(written),
    };
    if time.is_none() && settings.time_field.is_none() {
        out.bad_time(line, || {
            format!("{} is not read as a time; {}", excerpt(written), time_advice(written))
        });
    }
    time
}
