//! CSV as RFC 4180 quotes it, with `\n` after every row. Null is never quoted, and a value that
//! looks like null always is.

use crate::settings::{ColumnSpec, CsvOptions};
use crate::table::{ColumnValues, Rendered, Table, Values};
use crate::text::find;

/// What makes a spreadsheet take a cell for a formula.
pub(crate) const FORMULA_STARTS: &[u8] = b"=+-@\t\r";

pub(crate) struct CsvWriter {
    delimiter: u8,
    quote: u8,
    /// Whether a quote inside a value is reason enough to quote it.
    quotes_quotes: bool,
    null: Vec<u8>,
    spreadsheet: bool,
    /// With one column, a row of blanks would be a line that readers skip.
    one_column: bool,
    /// The header, until it is written.
    header: Vec<u8>,
}

impl CsvWriter {
    /// `options` must be valid.
    pub fn new(options: &CsvOptions, columns: &[ColumnSpec]) -> Self {
        let one_column = columns.len() == 1;
        let quote = options.quote.bytes().next().unwrap_or(b'"');
        let null = match options.null.as_bytes() {
            null if one_column && null.is_empty() => vec![quote; 2],
            null => null.to_vec(),
        };
        let mut writer = Self {
            delimiter: options.delimiter.as_bytes()[0],
            quote,
            quotes_quotes: !options.quote.is_empty(),
            null,
            spreadsheet: options.spreadsheet,
            one_column,
            header: Vec::new(),
        };
        if options.header {
            let mut header = Vec::new();
            for column in columns {
                writer.write_value(column.name.as_bytes(), true, false, &mut header);
                header.push(writer.delimiter);
            }
            end_row(&mut header);
            writer.header = header;
        }
        writer
    }

    /// Appends the header, if there is one and it is still to be written.
    pub fn write_header(&mut self, out: &mut Vec<u8>) {
        out.append(&mut self.header);
    }

    pub fn write(&mut self, table: &Table, out: &mut Vec<u8>) {
        self.write_header(out);
        out.reserve(table.bytes() + table.row_count * table.columns.len());
        let mut columns: Vec<_> = table.columns.iter().map(|cells| self.render(cells)).collect();
        for row in 0..table.row_count {
            for column in &mut columns {
                if !column.write(row, out) {
                    out.extend_from_slice(&self.null);
                }
                out.push(self.delimiter);
            }
            end_row(out);
        }
    }

    fn render<'a>(&self, cells: &'a ColumnValues) -> Rendered<'a> {
        // One pass over a column's buffer usually spares the search in each of its values.
        if let Values::Strings(all) = &cells.values {
            let clean = !self.has_special(all.data());
            return Rendered::new(cells, |entry, out| {
                self.write_value(all.entry(entry), true, clean, out);
            });
        }
        let (clean, mut number) = (!self.has_special(b"+-.:"), Vec::new());
        Rendered::new(cells, |entry, out| {
            number.clear();
            cells.write_text(entry, &mut number);
            self.write_value(&number, false, clean, out);
        })
    }

    #[inline]
    fn has_special(&self, text: &[u8]) -> bool {
        let delimiter = self.delimiter;
        let quote = if self.quotes_quotes { self.quote } else { delimiter };
        let special = |b| (b == delimiter) | (b == quote) | (b == b'\n') | (b == b'\r');
        find(text, special).is_some()
    }

    /// `clean` says that `text` is known to have no special byte.
    #[inline]
    fn write_value(&self, text: &[u8], is_string: bool, clean: bool, out: &mut Vec<u8>) {
        let Some(first) = text.first() else { return out.extend([self.quote; 2]) };
        if self.spreadsheet && is_string && FORMULA_STARTS.contains(first) {
            return self.write_quoted(&[b"'", text].concat(), out);
        }
        let needs_quotes = (!clean && self.has_special(text))
            || *first == self.quote
            || text == self.null
            || (self.one_column && text.trim_ascii().is_empty());
        if needs_quotes { self.write_quoted(text, out) } else { out.extend_from_slice(text) }
    }

    fn write_quoted(&self, mut text: &[u8], out: &mut Vec<u8>) {
        let quote = self.quote;
        out.push(quote);
        while let Some(index) = find(text, |byte| byte == quote) {
            out.extend_from_slice(&text[..=index]);
            out.push(quote);
            text = &text[index + 1..];
        }
        out.extend_from_slice(text);
        out.push(quote);
    }
}

/// Puts a line feed in place of the delimiter after a row's last value.
#[inline]
fn end_row(out: &mut Vec<u8>) {
    out.pop();
    out.push(b'\n');
}
