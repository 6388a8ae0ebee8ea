//! Tracks how much of a `write` command's input is durable, so that a failure can say so exactly.

use logferry_home::HomeError;
use logferry_parse::Chunk;

use super::error::WriteError;
use super::inputs::{Input, Item};
use crate::events::{counted, refusal, summarise};

/// What is durable.
#[derive(Default)]
pub(super) struct Durable {
    /// The input and the line up to which everything is; no line means all of that input.
    reached: Option<(usize, Option<u64>)>,
    /// The records up to there.
    records: u64,
    /// Later records in shards that took their part of the append that failed.
    pub beyond: u64,
    /// Records of that append which the store never answered for.
    pub in_doubt: u64,
    pub failures: Vec<String>,
}

impl Durable {
    /// Records that `item` of the input with this index and name is durable.
    pub fn add(&mut self, input: usize, name: &str, item: Item) {
        match item {
            Item::Chunk(Chunk { end, counts, .. }) => {
                self.reached = Some((input, Some(end.line)));
                self.records += counts.records;
            }
            Item::End(Ok(counts)) => {
                self.reached = Some((input, None));
                self.failures.extend((counts.refused > 0).then(|| refusal(name, counts.refused)));
            }
            Item::End(Err(cause)) => self.failures.push(match self.reached {
                Some((last, Some(line))) if last == input => {
                    format!("{cause} (it is stored up to line {line})")
                }
                _ => cause,
            }),
        }
    }

    /// The result of a write that ended with `error`.
    pub fn result(&self, error: Option<HomeError>, inputs: &[Input]) -> Result<(), WriteError> {
        let mut lines = Vec::from_iter(summarise(&self.failures));
        lines.extend(error.as_ref().map(ToString::to_string));
        if lines.is_empty() {
            return Ok(());
        }
        // Only a deleted logstore is not found, and its records have gone with it.
        let is_deleted = matches!(error, Some(HomeError::NotFound(..)));
        let durable_records = if is_deleted { 0 } else { self.records + self.beyond };
        let mut durable = counted(durable_records, "record is durable", "records are durable");
        if error.is_some() && durable_records > 0 {
            durable += ": ";
            if let Some((input, line)) = self.reached {
                let end = line.map_or("the end".into(), |line| format!("line {line}"));
                durable += &format!("everything up to {end} of {}", inputs[input].name());
            }
            if self.beyond > 0 {
                let joint = if self.reached.is_some() { ", and " } else { "" };
                durable += &format!("{joint}{} from scattered later lines", self.beyond);
            }
        }
        if self.in_doubt > 0 {
            durable += &format!("; the store never answered for {} more", self.in_doubt);
        }
        lines.push(durable);
        Err(WriteError::Failed { message: lines.join("\n"), durable_records })
    }
}
