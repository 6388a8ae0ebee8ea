//! What an audit says. Its JSON form is what `verify --json` prints.

use logferry_home::Name;
use logferry_record::ShardId;
use serde::Serialize;

/// What was checked, and what is wrong.
#[derive(Debug, Serialize)]
pub struct Audit {
    /// The job.
    pub job: Name,
    /// Finished tasks.
    pub tasks: u64,
    /// Tasks that are cut and not finished, whose objects were not checked.
    pub unfinished_tasks: u64,
    /// The objects in the ledger.
    pub objects: u64,
    /// Their rows.
    pub rows: u64,
    /// Their size in the ledger.
    pub bytes: u64,
    /// Objects that have the right rows in other bytes than the journal knows.
    pub rewritten: u64,
    /// Markers that were found.
    pub markers: u64,
    /// What is wrong, or was until it was repaired.
    pub faults: Vec<Finding>,
    /// What adoption changed.
    pub changes: Vec<Change>,
    /// What the user should know besides.
    pub notes: Vec<String>,
}

/// A kind of change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    /// An object that the ledger lacked is now in it.
    Added,
    /// An object's edited rows are accepted.
    Edited,
    /// An object is known under its new key.
    Moved,
    /// A missing object is no longer in the ledger.
    Forgotten,
    /// The job will not ship records that adopted objects hold.
    Covered,
    /// The job will ship records that an adopted object may hold too.
    Doubtful,
    /// The job will not ship records that only a rewritten object's key says it held.
    Assumed,
    /// A compaction or a rewrite that the ledger lacked is now in it.
    Replaced,
    /// An object that a compaction or a rewrite had put out of the table was deleted.
    Deleted,
    /// An object was written, for records between or beside those in adopted objects.
    Written,
    /// A marker was brought up to date.
    Marker,
    /// An Iceberg table's commits that the home lacked are now known to it.
    Table,
}

/// One thing that adoption did.
#[derive(Debug, Serialize)]
pub struct Change {
    /// Its kind.
    pub kind: ChangeKind,
    /// The path or URL of the object or marker.
    pub object: Option<String>,
    /// The shard, for a change to its journal.
    pub shard: Option<ShardId>,
    /// What was done.
    pub message: String,
}

impl Change {
    pub(super) fn at(url: &str, kind: ChangeKind, message: impl Into<String>) -> Self {
        Self { kind, object: Some(url.to_owned()), shard: None, message: message.into() }
    }
}

/// A number of rows, in words.
pub(super) fn rows(count: u64) -> String {
    format!("{count} row{}", if count == 1 { "" } else { "s" })
}

/// A kind of fault.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// An object is not in the bucket.
    Missing,
    /// An object is not what was shipped.
    Damaged,
    /// An object bears the job's id and is not in the ledger, or repeats another's rows.
    Stray,
    /// A marker is missing or wrong.
    Marker,
    /// An Iceberg table's metadata is damaged, or differs from the ledger.
    Table,
    /// A journal's ranges have a gap or an overlap, or its counts do not add up.
    Journal,
}

/// One fault.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// Its kind.
    pub kind: Kind,
    /// The path or URL of the object or marker.
    pub object: Option<String>,
    /// The shard, if it is known.
    pub shard: Option<ShardId>,
    /// What is wrong, and why a repair did not fix it.
    pub message: String,
    /// Whether a repair has fixed it.
    pub repaired: bool,
}

impl Finding {
    pub(super) fn at(url: String, kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, object: Some(url), shard: None, message: message.into(), repaired: false }
    }

    pub(super) fn note_repair(&mut self, result: Result<(), impl std::fmt::Display>) {
        match result {
            Ok(()) => self.repaired = true,
            Err(why) => self.message += &format!("; not repaired: {why}"),
        }
    }
}
