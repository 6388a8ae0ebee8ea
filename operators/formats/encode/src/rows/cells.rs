//! One row of any format as its columns' values, in text.

use std::borrow::Cow;

use super::lines::marks;
use super::{Form, Rows, index_of};
use crate::csv::FORMULA_STARTS;
use crate::nested::{self, Members};
use crate::schema::Schema;
use crate::settings::{ColumnType, CsvOptions, Encoding, Format};
use crate::table::Values;
use crate::text::find;

/// A value that is not null, and the place of its column in the schema.
pub(super) type Cell<'a> = (usize, Cow<'a, [u8]>);

/// The cells of `row` in the columns that are `wanted`.
pub(super) fn cells_of<'a>(
    (schema, csv): (&Schema, &CsvOptions),
    wanted: &[bool],
    rows: &'a Rows,
    row: usize,
) -> Result<Vec<Cell<'a>>, String> {
    let mut cells = Vec::new();
    match &rows.0 {
        Form::Table(table) => {
            for (column, values) in table.columns.iter().enumerate().filter(|it| wanted[it.0]) {
                cells.extend(index_of(values, row).map(|index| match &values.values {
                    Values::Strings(all) => (column, Cow::Borrowed(all.get(index))),
                    _ => {
                        let mut text = Vec::with_capacity(32);
                        values.write_text(index, &mut text);
                        (column, Cow::Owned(text))
                    }
                }));
            }
        }
        Form::Lines(lines) if schema.format == Format::Json => {
            // Members come in the order of the columns, so the search for each starts after the last.
            let (count, mut next) = (schema.columns.len(), 0);
            for (key, json) in members_of(lines.get(row))? {
                let is_named = |&column: &usize| *schema.columns[column].name.as_bytes() == *key;
                let column = (next..count).chain(0..next).find(is_named);
                let column = column.ok_or("a line has a field that is no column")?;
                if wanted[column] && json != b"null" {
                    cells.push((column, nested::unquoted(json)));
                }
                next = column + 1;
            }
        }
        Form::Lines(lines) => {
            let values = split_csv(csv, lines.get(row));
            if values.len() != schema.columns.len() {
                return Err("a row has another number of columns".to_owned());
            }
            for (column, value) in values.into_iter().enumerate().filter(|it| wanted[it.0]) {
                let is_string = schema.columns[column].kind == ColumnType::String;
                cells.extend(value.unescaped(csv, is_string).map(|text| (column, text)));
            }
        }
    }
    Ok(cells)
}

pub(super) fn members_of(json: &[u8]) -> Result<Members<'_>, String> {
    nested::parse_object(json).ok_or_else(|| "a row holds text that is no JSON object".to_owned())
}

/// Fails unless a CSV file's first line has the names of the columns.
pub(super) fn check_header(encoding: &Encoding, line: &[u8]) -> Result<(), String> {
    let columns = encoding.file_columns();
    let values = split_csv(&encoding.csv, line);
    let is_named = |(value, name): (&CsvValue<'_>, &[u8])| {
        value.text == name || value.text.strip_prefix(b"'") == Some(name)
    };
    let names = columns.iter().map(|column| column.name.as_bytes());
    match values.len() == columns.len() && values.iter().zip(names).all(is_named) {
        true => Ok(()),
        false => Err("it has other columns".to_owned()),
    }
}

struct CsvValue<'a> {
    text: Cow<'a, [u8]>,
    is_quoted: bool,
}

impl<'a> CsvValue<'a> {
    /// What the value was before it was written, unless it is null.
    fn unescaped(self, options: &CsvOptions, is_string: bool) -> Option<Cow<'a, [u8]>> {
        match &self.text[..] {
            text if !self.is_quoted && text == options.null.as_bytes() => None,
            [] if !is_string => None,
            [b'\'', first, ..]
                if options.spreadsheet && self.is_quoted && FORMULA_STARTS.contains(first) =>
            {
                Some(self.text[1..].to_vec().into())
            }
            _ => Some(self.text),
        }
    }
}

fn split_csv<'a>(options: &CsvOptions, line: &'a [u8]) -> Vec<CsvValue<'a>> {
    let (delimiter, quote) = marks(options);
    let (mut rest, mut values) = (line, Vec::new());
    loop {
        let is_quoted = rest.first() == Some(&quote);
        let mut quoted = Vec::new();
        while let Some(inside) = rest.strip_prefix(&[quote]) {
            let end = find(inside, |byte| byte == quote).unwrap_or(inside.len());
            quoted.extend_from_slice(&inside[..end]);
            rest = inside.get(end + 1..).unwrap_or_default();
            quoted.extend(rest.first().filter(|&&next| next == quote));
        }
        let end = find(rest, |byte| byte == delimiter);
        let plain = &rest[..end.unwrap_or(rest.len())];
        quoted.extend(plain.iter().filter(|_| is_quoted));
        let text = if is_quoted { Cow::Owned(quoted) } else { Cow::Borrowed(plain) };
        values.push(CsvValue { text, is_quoted });
        let Some(end) = end else { return values };
        rest = &rest[end + 1..];
    }
}
