//! JSON Lines. Fields keep their order and their digits, and no line has a key twice.

use logferry_record::{Batch, Column, Kind, SHORT_COPY_BYTES, append_start, reserved};

use crate::metadata::{Metadata, distinct_tags, unreserved_name};
use crate::schema::Schema;
use crate::settings::{ColumnType, JsonOptions};
use crate::summary::Encoded;
use crate::table::{Rendered, Table, Values};
use crate::text::{
    close_json_object, find, needs_escape, write_json_key, write_json_string, write_json_value,
};

/// Appends each record of `batch` as a line of shipped JSON.
pub fn write_json_lines(batch: &Batch, options: &JsonOptions, out: &mut Vec<u8>) {
    write_records(batch, options, &mut Encoded::default(), out);
}

/// How much work a column's values need, which is found once for the whole column.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// JSON literals, which are copied.
    Literal,
    /// Text with nothing to escape, which is copied between quotes.
    Clean,
    /// Anything.
    Mixed,
    /// Anything, under a key that metadata may take.
    Renamed,
}

/// What stands before a value: the comma, the key, the colon, and perhaps a quote.
struct Opening {
    padded: Vec<u8>,
    length: usize,
}

impl Opening {
    fn new(key: &str, has_quote: bool) -> Self {
        let mut padded = Vec::with_capacity(SHORT_COPY_BYTES);
        write_json_key(key, &mut padded);
        padded.extend(has_quote.then_some(b'"'));
        let length = padded.len();
        padded.resize(length.max(SHORT_COPY_BYTES), 0);
        Self { padded, length }
    }

    #[inline(always)]
    fn write(&self, out: &mut Vec<u8>) {
        append_start(&self.padded, self.length, out);
    }
}

struct Field<'a> {
    column: &'a Column,
    opening: Opening,
    style: Style,
    next: usize,
}

impl<'a> Field<'a> {
    fn new(column: &'a Column, options: &JsonOptions) -> Self {
        let collides = Metadata::named(column.key()).is_some_and(|metadata| match metadata {
            Metadata::Tag(_) => options.tags,
            Metadata::Nanos => options.metadata || options.nanos,
            _ => options.metadata,
        });
        let style = match column.uniform_kind() {
            _ if collides => Style::Renamed,
            Some(Kind::Json) => Style::Literal,
            Some(Kind::Text) if find(column.data(), needs_escape).is_none() => Style::Clean,
            _ => Style::Mixed,
        };
        let opening = Opening::new(column.key(), style == Style::Clean);
        Self { column, opening, style, next: 0 }
    }

    /// Appends the column's next value, unless the record gives the key another one later.
    #[inline]
    fn write_next(&mut self, batch: &Batch, row: usize, totals: &mut Encoded, out: &mut Vec<u8>) {
        let index = self.next;
        self.next += 1;
        if self.column.rows().is_some_and(|rows| rows.get(self.next) == Some(&(row as u32))) {
            totals.repeated_keys += 1;
            return;
        }
        match self.style {
            Style::Renamed => write_json_key(&unreserved_name(batch, row, self.column.key()), out),
            _ => self.opening.write(out),
        }
        match self.style {
            Style::Literal => self.column.append_value(index, out),
            Style::Clean => {
                self.column.append_value(index, out);
                out.push(b'"');
            }
            Style::Mixed | Style::Renamed => {
                let value = self.column.value(index);
                totals.invalid_utf8 += u64::from(value.kind == Kind::Bytes);
                write_json_value(value, out);
            }
        }
    }
}

/// Appends whole records, and counts them in `totals`.
pub(crate) fn write_records(
    batch: &Batch,
    options: &JsonOptions,
    totals: &mut Encoded,
    out: &mut Vec<u8>,
) {
    let mut fields: Vec<_> = batch.columns().iter().map(|c| Field::new(c, options)).collect();
    let bytes = |field: &Field<'_>| {
        let Field { column, opening, .. } = field;
        let usual = column.data().len().div_ceil(column.entry_count().max(1));
        column.value_count() * (usual + opening.length + 3)
    };
    let line_bytes = if options.metadata { 64 } else { 3 };
    out.reserve(fields.iter().map(bytes).sum::<usize>() + batch.record_count() * line_bytes);
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for group in batch.groups() {
        before.clear();
        after.clear();
        if options.metadata {
            write_text_member(reserved::TOPIC, &group.origin.topic, &mut before);
            write_text_member(reserved::SOURCE, &group.origin.source, &mut before);
        }
        if options.tags {
            let tags = distinct_tags(group.origin);
            tags.iter().for_each(|(name, text)| write_text_member(name, text, &mut after));
            let repeats = group.origin.tags.len() - tags.len();
            totals.repeated_keys += (repeats * group.rows.len()) as u64;
        }
        for row in group.rows {
            let (start, time) = (out.len(), batch.times()[row]);
            if options.metadata {
                write_number_member(reserved::TIME, time.seconds(), out);
            }
            if options.nanos && time.subsec_nanos() != 0 {
                write_number_member(reserved::TIME_NS_PART, time.subsec_nanos().into(), out);
            }
            out.extend_from_slice(&before);
            for &column in &batch.shapes()[batch.shape_ids()[row] as usize] {
                fields[column as usize].write_next(batch, row, totals, out);
            }
            out.extend_from_slice(&after);
            close_json_object(start, out);
            out.push(b'\n');
        }
    }
    totals.rows += batch.record_count() as u64;
}

fn write_text_member(key: &str, text: &str, out: &mut Vec<u8>) {
    write_json_key(key, out);
    write_json_string(text.as_bytes(), out);
}

/// Log Service quotes the numbers of a record's time.
#[inline(always)]
fn write_number_member(plain_key: &str, number: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(b",\"");
    out.extend_from_slice(plain_key.as_bytes());
    out.extend_from_slice(b"\":\"");
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    out.push(b'"');
}

/// Appends a line for each row, with the columns that are not null.
pub(crate) fn write_table(schema: &Schema, table: &Table, out: &mut Vec<u8>) {
    let columns = table.columns.iter().enumerate().map(|(index, cells)| {
        let (is_quoted, is_clean) = match &cells.values {
            Values::Strings(_) if schema.rest == Some(index) => (false, true),
            Values::Strings(strings) => (true, find(strings.data(), needs_escape).is_none()),
            _ => (cells.kind == ColumnType::Timestamp, true),
        };
        let opening = Opening::new(&schema.columns[index].name, is_quoted && is_clean);
        Rendered::new(cells, |entry, out| {
            opening.write(out);
            match &cells.values {
                Values::Strings(all) if !is_clean => {
                    return write_json_string(all.entry(entry), out);
                }
                Values::Strings(all) => all.write_entry(entry, out),
                _ => cells.write_text(entry, out),
            }
            out.extend(is_quoted.then_some(b'"'));
        })
    });
    let mut columns: Vec<_> = columns.collect();
    let keys = table.columns.iter().zip(&schema.columns);
    let keys = keys.map(|(cells, column)| cells.value_count() * (column.name.len() + 6));
    out.reserve(table.bytes() + keys.sum::<usize>());
    for row in 0..table.row_count {
        let start = out.len();
        for column in &mut columns {
            column.write(row, out);
        }
        close_json_object(start, out);
        out.push(b'\n');
    }
}
