//! Delimited values under a header. Values are text, as written.

mod header;
pub(super) mod row;

use std::io::Write;

use logferry_record::Kind;
use serde::{Deserialize, Serialize};

pub(crate) use self::header::{distinct_names, find_header, looks_like_table};
use super::lines::{count_line_ends, is_blank, strip_line_end, whole_lines};
use crate::collector::Collector;
use crate::fields::{Field, Fields, Span};
use crate::limits::FIELDS_MAX;
use crate::report::NoticeKind;

/// What a file's header says. It is stored as a part of a position.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Table {
    delimiter: u8,
    /// Whether a space follows each delimiter, and so is no part of the value.
    spaced: bool,
    /// Each column's field name, which is empty where the header gives none.
    names: Vec<String>,
    /// Recognises a repeated header, as in concatenated files.
    header_hash: u64,
}

impl Table {
    /// The length of the whole rows at the start of `text`.
    pub(super) fn whole_rows(&self, text: &[u8]) -> usize {
        let Some(first_quote) = memchr::memchr(b'"', text) else { return whole_lines(text) };
        let mut end = whole_lines(&text[..first_quote]);
        while let Some(next) = row::end(text, end, self.delimiter) {
            end = next;
        }
        end
    }

    /// The length of the first row, where a quote that does not close in `text` never will.
    pub(super) fn first_row(&self, text: &[u8]) -> usize {
        row::split(text, 0, self.delimiter, self.spaced, &mut Vec::new(), |_| {}).end
    }

    pub(super) fn parse(&self, text: &[u8], mut line: u64, out: &mut Collector<'_>) {
        let mut fields = Fields::default();
        let has_unnamed = self.names.iter().any(String::is_empty);
        let mut start = 0;
        while start < text.len() {
            fields.clear();
            let Fields { list, scratch } = &mut fields;
            let row = row::split(text, start, self.delimiter, self.spaced, scratch, |value| {
                if list.len() <= FIELDS_MAX {
                    let name = self.names.get(list.len()).map_or(&[][..], String::as_bytes);
                    list.push(Field { key: Span::Borrowed(name), value, kind: Kind::Text });
                }
            });
            let written = strip_line_end(&text[start..row.end]);
            if row.has_bad_quote {
                out.unparsed(line, written, "a quoted value does not end at its closing quote");
            } else if fields.list.len() > FIELDS_MAX {
                let why = format_args!("more values than the limit of {FIELDS_MAX}");
                out.over_limit(line, written, why);
            } else if fields.iter().all(|(_, value)| is_blank(value.bytes)) {
                out.blank_line();
            } else if self.is_header(&fields) {
                out.counts.lines += 1;
                out.counts.skipped += 1;
            } else {
                if has_unnamed || fields.list.len() != self.names.len() {
                    self.fit(line, &mut fields, out);
                }
                out.record(line, &mut fields);
            }
            let continued = if row.spans_lines { count_line_ends(written) } else { 0 };
            out.continued_lines(continued);
            (start, line) = (row.end, line + 1 + continued);
        }
    }

    #[inline]
    fn is_header(&self, fields: &Fields<'_>) -> bool {
        // Under a single name, a value that equals it is as likely to be data.
        self.names.len() > 1
            && fields.iter().next().is_some_and(|(name, value)| name == value.bytes.trim_ascii())
            && header::hash(fields.iter().map(|(_, value)| value.bytes)) == self.header_hash
    }

    /// Names the values that the header does not, or drops them if they are empty.
    fn fit(&self, line: u64, fields: &mut Fields<'_>, out: &mut Collector<'_>) {
        let Fields { list, scratch } = fields;
        let (names, values) = (self.names.len(), list.len());
        let mut is_ragged = self.names.iter().skip(values).any(|name| !name.is_empty());
        let mut column = 0;
        list.retain_mut(|field| {
            column += 1;
            let (name, value) = field.resolve(scratch);
            if !name.is_empty() || value.bytes.is_empty() {
                return !name.is_empty();
            }
            is_ragged |= column > names;
            let start = scratch.len();
            write!(scratch, "column_{column}").expect("a vector takes any write");
            field.key = Span::since(start, scratch);
            true
        });
        if is_ragged {
            out.counts.ragged += 1;
            out.notice(NoticeKind::Ragged, line, || {
                let outcome =
                    if values < names { "the last are absent" } else { "the rest are column_N" };
                format!("{values} values under {names} names, so {outcome}; check --delimiter")
            });
        }
    }
}
