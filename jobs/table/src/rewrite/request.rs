//! What a rewrite is asked to do, and what of that may be stored. The values in a query can name a
//! person, so they never are.

use std::collections::BTreeSet;

use logferry_home::Id;
use logferry_objects::RowChange;
use logferry_query::Query;
use logferry_record::HashKey;

use super::selection::PartitionRange;

/// How to treat an earlier rewrite.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Repeat {
    /// Go on with an unfinished one that is the same, and never apply a function a second time.
    #[default]
    Never,
    /// Go on with the unfinished one, though the query or the function has been changed.
    Resume,
    /// Apply a function although it has been applied before.
    Again,
}

/// One call of [`rewrite`](super::rewrite).
pub struct RewriteRequest<'a> {
    /// Chooses partitions.
    pub range: PartitionRange,
    /// Chooses rows.
    pub query: &'a Query,
    /// What happens to them.
    pub change: RowChange<'a>,
    /// The definition of the function, by which a later call is known to be the same.
    pub function_text: &'a str,
    /// How to treat an earlier call.
    pub repeat: Repeat,
    /// Whether to read and count only.
    pub is_dry_run: bool,
    /// The memory for rows, over all threads.
    pub memory_bytes: usize,
    /// How many objects are read at once. With one, everything runs on the caller's thread.
    pub threads: usize,
    /// Told how many more bytes lie ahead, and how many more have been read.
    pub progress: &'a (dyn Fn(u64, u64) + Sync),
    /// Waits a moment for the job's unfinished windows. False if there is to be no more waiting.
    pub wait: &'a dyn Fn() -> bool,
}

impl RewriteRequest<'_> {
    /// Whether doing it twice gives the same as doing it once.
    pub(super) fn is_repeatable(&self) -> bool {
        !matches!(self.change, RowChange::Function(_))
    }

    pub(super) fn action(&self) -> &'static str {
        match self.change {
            RowChange::Delete => "delete",
            RowChange::Function(_) => "function",
            RowChange::Columns => "columns",
        }
    }

    /// For the history. It names the query's fields.
    pub(super) fn description(&self) -> String {
        let comparisons = self.query.comparisons();
        let fields = comparisons.iter().map(|(field, _)| field.map_or("any field", |it| it.name()));
        let fields = Vec::from_iter(BTreeSet::from_iter(fields)).join(", ");
        let parts = [
            Some(self.action().to_owned()),
            (!fields.is_empty()).then(|| format!("by {fields}")),
            self.range.from.map(|from| format!("from {from}")),
            self.range.to.map(|to| format!("to {to}")),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(" ")
    }

    /// The query has only 16 bits of it. They tell two commands apart, and are too few to find a
    /// value by trying candidates.
    pub(super) fn fingerprint(&self, job: Id) -> String {
        let hash = |text: &str| HashKey::of(format!("{job}\n{text}").as_bytes()).0;
        let settings = hash(&format!("{}\n{}", self.description(), self.function_text));
        format!("{:016x}{:04x}", settings as u64, hash(&self.query.to_string()) as u16)
    }
}
