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
    /// The objects of the finished tasks.
    pub objects: u64,
    /// Their rows.
    pub rows: u64,
    /// Their size as journaled.
    pub bytes: u64,
    /// Objects that have the right rows in other bytes than the journal knows.
    pub rewritten: u64,
    /// Markers that were found.
    pub markers: u64,
    /// What is wrong, or was until it was repaired.
    pub faults: Vec<Finding>,
}

/// A kind of fault.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// An object is not in the bucket.
    Missing,
    /// An object is not what was shipped.
    Damaged,
    /// An object bears the job's id, and no task wrote it.
    Stray,
    /// A marker is missing or wrong.
    Marker,
    /// A journal's ranges do not tile, or its counts do not add up.
    Journal,
}

/// One fault.
#[derive(Debug, Serialize)]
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
