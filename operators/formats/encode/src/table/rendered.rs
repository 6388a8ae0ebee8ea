//! A column as the pieces of text that JSON and CSV join into rows. Each entry is spelled once,
//! in a loop that sees only one type, and making a row is then only copying.

use logferry_record::{SHORT_COPY_BYTES, append_start};

use super::{ColumnValues, Values};

pub(crate) struct Rendered<'a> {
    rows: Option<&'a [u32]>,
    codes: Option<&'a [u32]>,
    /// Zero, then where each entry's piece ends.
    offsets: Vec<usize>,
    text: Vec<u8>,
    /// The index of the next value.
    next: usize,
}

impl<'a> Rendered<'a> {
    /// `write` appends the piece for one entry. Every number is an entry.
    #[inline]
    pub fn new(cells: &'a ColumnValues, mut write: impl FnMut(usize, &mut Vec<u8>)) -> Self {
        let (entries, codes, bytes) = match &cells.values {
            Values::Strings(all) => (all.entry_count(), all.codes(), all.data().len()),
            numbers => (numbers.count(), None, 0),
        };
        let mut text = Vec::with_capacity(bytes + 40 * entries + SHORT_COPY_BYTES);
        let mut offsets = Vec::with_capacity(entries + 1);
        offsets.push(0);
        offsets.extend((0..entries).map(|entry| {
            write(entry, &mut text);
            text.len()
        }));
        text.extend([0; SHORT_COPY_BYTES]);
        Self { rows: cells.rows.as_deref(), codes, offsets, text, next: 0 }
    }

    /// Appends the piece for `row`, or returns false if it has no value. The caller asks for
    /// every row in order.
    #[inline(always)]
    pub fn write(&mut self, row: usize, out: &mut Vec<u8>) -> bool {
        let index = match self.rows {
            None => row,
            Some(rows) if rows.get(self.next) == Some(&(row as u32)) => {
                self.next += 1;
                self.next - 1
            }
            Some(_) => return false,
        };
        let entry = self.codes.map_or(index, |codes| codes[index] as usize);
        let (start, end) = (self.offsets[entry], self.offsets[entry + 1]);
        append_start(&self.text[start..], end - start, out);
        true
    }
}
