//! A function's output: JSON Lines in which one bad line fails the whole. The error never quotes
//! the line, which may be the very data that the function was meant to mask.

mod documents;

use std::sync::LazyLock;
use std::{fmt, mem};

use logferry_record::{Origin, StoredBatch};

use crate::collector::Collector;
use crate::fields::Fields;
use crate::formats::json;
use crate::formats::lines::{Lines, is_blank, whole_lines};
use crate::limits::{RECORD_BYTES_MAX, WINDOW_BYTES_MAX};
use crate::options::Settings;

static NO_SETTINGS: LazyLock<Settings> = LazyLock::new(Settings::default);

/// A line that is not a record.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct LineError {
    /// The line, from one.
    pub line: u64,
    /// What is wrong with it.
    pub cause: String,
}

/// Reads JSON Lines as they come, in pieces cut anywhere. It is of no use after an error.
pub struct JsonLines {
    collector: Collector<'static>,
    /// The start of a line whose end has not come.
    partial: Vec<u8>,
    lines: u64,
}

impl Default for JsonLines {
    fn default() -> Self {
        let collector = Collector::new(&NO_SETTINGS, Origin::default(), Vec::new());
        Self { collector, partial: Vec::new(), lines: 0 }
    }
}

impl fmt::Debug for JsonLines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JsonLines").field("lines", &self.lines).finish_non_exhaustive()
    }
}

impl JsonLines {
    /// Takes the next bytes, and returns the batches that they have filled.
    pub fn push(&mut self, mut bytes: &[u8]) -> Result<Vec<StoredBatch>, LineError> {
        if !self.partial.is_empty()
            && let Some(end) = memchr::memchr(b'\n', bytes)
        {
            let mut line = mem::take(&mut self.partial);
            line.extend_from_slice(&bytes[..=end]);
            self.parse(&line)?;
            bytes = &bytes[end + 1..];
        }
        let (whole, rest) = bytes.split_at(whole_lines(bytes));
        self.parse(whole)?;
        if self.partial.len() + rest.len() >= WINDOW_BYTES_MAX {
            return Err(LineError { line: self.lines + 1, cause: too_long() });
        }
        self.partial.extend_from_slice(rest);
        Ok(self.take_batches())
    }

    /// Ends the input, whose last line needs no newline, and returns the remaining batches.
    pub fn finish(mut self) -> Result<Vec<StoredBatch>, LineError> {
        let last = mem::take(&mut self.partial);
        self.parse(&last)?;
        self.collector.flush();
        Ok(self.take_batches())
    }

    fn take_batches(&mut self) -> Vec<StoredBatch> {
        self.collector.batches.drain(..).map(|(_, batch)| batch).collect()
    }

    fn parse(&mut self, text: &[u8]) -> Result<(), LineError> {
        let is_valid = |text| simdutf8::basic::from_utf8(text).is_ok();
        let (all_valid, mut fields) = (is_valid(text), Fields::default());
        for text in Lines::new(text) {
            self.lines += 1;
            let line = self.lines;
            if text.len() > RECORD_BYTES_MAX {
                return Err(LineError { line, cause: too_long() });
            } else if !all_valid && !is_valid(text) {
                return Err(LineError { line, cause: "not valid UTF-8".into() });
            } else if !is_blank(text) {
                json::object(text, &mut fields)
                    .map_err(|error| LineError { line, cause: error.explain(text).to_string() })?;
                self.collector.record(line, &mut fields);
            }
        }
        Ok(())
    }
}

fn too_long() -> String {
    format!("longer than the limit of {} MiB", RECORD_BYTES_MAX >> 20)
}
