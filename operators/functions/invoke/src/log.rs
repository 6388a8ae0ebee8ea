//! A function's log: its start and its end, with the values of `${NAME}` variables masked.
//!
//! More is kept than is shown, so that a value which lies across a cut is still recognised.

use std::ops::Range;
use std::sync::Arc;

use logferry_transform::Parameter;
use memchr::memmem;
use serde_json::Value;

use crate::event::escape_to_ascii;

/// What is shown of each end.
const SHOWN_BYTES: usize = 8 << 10;
const EXCERPT_CHARS_MAX: usize = 300;
const MASK: &[u8] = b"***";

/// The values of variables, in each spelling that a function is likely to print.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Arc<[String]>);

impl Secrets {
    pub fn of<'a>(parameters: impl Iterator<Item = &'a Parameter>) -> Self {
        let mut spellings = Vec::new();
        for setting in parameters.flat_map(Parameter::values) {
            let setting = setting.to_string();
            let names = setting.split("${").skip(1).filter_map(|rest| rest.split_once('}'));
            for value in names.filter_map(|(name, _)| std::env::var(name).ok()) {
                let quoted = Value::from(value.as_str()).to_string();
                let json = &quoted[1..quoted.len() - 1];
                spellings.extend([escape_to_ascii(json), json.to_owned(), value.trim().to_owned()]);
            }
        }
        spellings.retain(|spelling| !spelling.is_empty());
        spellings.dedup();
        Self(spellings.into())
    }
}

pub(crate) struct Log {
    secrets: Secrets,
    /// The start, directly followed by the end.
    kept: Vec<u8>,
    written: usize,
}

impl Log {
    pub fn new(secrets: Secrets) -> Self {
        Self { secrets, kept: Vec::new(), written: 0 }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.written += bytes.len();
        self.kept.extend_from_slice(bytes);
        let side = SHOWN_BYTES + self.secrets.0.iter().map(String::len).max().unwrap_or(0);
        if self.kept.len() > 4 * side {
            self.kept.drain(side..self.kept.len() - side);
        }
    }

    /// Ends an unfinished line, and returns the offset for [`Self::last_line`].
    pub fn mark(&mut self) -> usize {
        if self.kept.last().is_some_and(|&last| last != b'\n') {
            self.write(b"\n");
        }
        self.written
    }

    pub fn write_line(&mut self, line: &str) {
        self.mark();
        self.write(line.as_bytes());
        self.mark();
    }

    /// The last line written since `mark`, where a failing program usually says why.
    pub fn last_line(&self, mark: usize) -> Option<String> {
        let text = self.show_last((self.written - mark).min(SHOWN_BYTES));
        let line = text.trim().lines().last()?.trim_start();
        Some(line.chars().take(EXCERPT_CHARS_MAX).collect())
    }

    pub fn text(&self) -> String {
        match self.written.saturating_sub(2 * SHOWN_BYTES) {
            0 => self.show_last(self.written),
            left_out => {
                let (start, end) = (self.show(0..SHOWN_BYTES), self.show_last(SHOWN_BYTES));
                format!("{start}\n[{left_out} bytes left out]\n{end}")
            }
        }
    }

    fn show_last(&self, count: usize) -> String {
        self.show(self.kept.len() - count..self.kept.len())
    }

    fn show(&self, range: Range<usize>) -> String {
        let mut is_secret = vec![false; self.kept.len()];
        for secret in self.secrets.0.iter() {
            for start in memmem::find_iter(&self.kept, secret) {
                is_secret[start..start + secret.len()].fill(true);
            }
        }
        let mut shown = Vec::new();
        for at in range.clone() {
            if !is_secret[at] {
                shown.push(self.kept[at]);
            } else if at == range.start || !is_secret[at - 1] {
                shown.extend_from_slice(MASK);
            }
        }
        String::from_utf8_lossy(&shown).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_secret_shows_wherever_the_log_is_cut() {
        for (shift, repeats) in (0..8).zip([10, 2300, 2400, 4000, 5000, 9000, 20_000, 20_001]) {
            let mut log = Log::new(Secrets(["QRSTUV".to_owned()].into()));
            let text = format!("start{}{}end", "-".repeat(shift), "QRSTUV ".repeat(repeats));
            text.as_bytes().chunks(999).for_each(|piece| log.write(piece));
            let shown = log.text();
            assert!(shown.starts_with("start") && shown.ends_with("*** end"));
            assert!(shown.len() < 17 << 10 && !shown.contains(char::is_uppercase), "{shown}");
            assert_eq!(shown.contains("left out"), text.len() > 16 << 10);
        }
    }
}
