//! Splits JSON Lines or CSV into rows, and leaves each row's text as it is up to its line end.

use std::mem;

use crate::settings::{CsvOptions, Encoding, Format};
use crate::text::find;

/// Far more than any record, and keeps a file with no line ends from filling the memory.
const ROW_BYTES_MAX: usize = 128 << 20;

/// Rows of text, each with its line feed.
#[derive(Default)]
pub(crate) struct Lines {
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl Lines {
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// A row without its line feed.
    pub fn get(&self, row: usize) -> &[u8] {
        &self.text[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row] - 1]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.count()).map(|row| self.get(row))
    }

    pub fn push(&mut self, row: &[u8]) {
        self.text.extend_from_slice(row);
        self.text.push(b'\n');
        self.ends.push(self.text.len());
    }
}

/// The delimiter and the quote.
pub(super) fn marks(CsvOptions { delimiter, quote, .. }: &CsvOptions) -> (u8, u8) {
    (delimiter.bytes().next().unwrap_or(b','), quote.bytes().next().unwrap_or(b'"'))
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// A quote here opens a value, or is the second of a doubled one.
    MayQuote,
    Plain,
    Quoted,
}

/// Takes a file's text in pieces of any size. Empty lines are no rows.
pub(crate) struct LineSplitter {
    /// The delimiter and the quote, unless it is JSON.
    csv: Option<(u8, u8)>,
    awaits_header: bool,
    header: Option<Vec<u8>>,
    state: State,
    /// Its text goes on with the start of the next row.
    lines: Lines,
}

impl LineSplitter {
    pub fn new(Encoding { format, csv, .. }: &Encoding) -> Self {
        let is_csv = *format == Format::Csv;
        Self {
            csv: is_csv.then(|| marks(csv)),
            awaits_header: is_csv && csv.header,
            header: None,
            state: State::MayQuote,
            lines: Lines::default(),
        }
    }

    pub fn push(&mut self, mut bytes: &[u8]) -> Result<(), String> {
        while let Some(end) = self.find_end(bytes) {
            self.lines.text.extend_from_slice(&bytes[..end]);
            self.end_row();
            bytes = &bytes[end + 1..];
        }
        self.lines.text.extend_from_slice(bytes);
        match self.lines.text.len() - self.complete_bytes() {
            ..=ROW_BYTES_MAX => Ok(()),
            _ => Err("a row has no end".to_owned()),
        }
    }

    /// Ends a last row that has no line feed.
    pub fn finish(&mut self) -> Result<(), String> {
        if self.state == State::Quoted {
            return Err("it ends inside a quoted value".to_owned());
        }
        self.end_row();
        Ok(())
    }

    /// The length of the complete rows that have not been taken.
    pub fn complete_bytes(&self) -> usize {
        self.lines.ends.last().copied().unwrap_or(0)
    }

    pub fn take_lines(&mut self) -> Lines {
        if self.lines.ends.is_empty() {
            return Lines::default();
        }
        let text = self.lines.text.split_off(self.complete_bytes());
        mem::replace(&mut self.lines, Lines { text, ends: Vec::new() })
    }

    pub fn take_header(&mut self) -> Option<Vec<u8>> {
        self.header.take()
    }

    fn find_end(&mut self, bytes: &[u8]) -> Option<usize> {
        let Some((delimiter, quote)) = self.csv else { return find(bytes, |byte| byte == b'\n') };
        bytes.iter().position(|&byte| {
            let is_end = byte == b'\n' && self.state != State::Quoted;
            self.state = match self.state {
                State::Quoted if byte == quote => State::MayQuote,
                State::Quoted => State::Quoted,
                State::MayQuote if byte == quote => State::Quoted,
                _ if byte == delimiter || is_end => State::MayQuote,
                _ => State::Plain,
            };
            is_end
        })
    }

    fn end_row(&mut self) {
        // A value's own is quoted or escaped, so this is from an editor. Readers refuse mixed line ends.
        self.lines.text.pop_if(|last| *last == b'\r');
        if self.lines.text.len() == self.complete_bytes() {
            return;
        }
        if mem::take(&mut self.awaits_header) {
            self.header = Some(mem::take(&mut self.lines.text));
        } else {
            self.lines.push(b"");
        }
    }
}
