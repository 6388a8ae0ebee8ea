//! The journal of a job's commits to its table, `jobs/ID/iceberg`.
//!
//! A commit is stored here before it is sent, with all that decides its effect, and at most one is
//! unsettled at a time. So any process can send it again, or find out what became of it.

use std::collections::VecDeque;
use std::sync::Arc;

use logferry_home::{Home, Job, Ledger, State};
use logferry_record::Timestamp;
use logferry_sequence::Position;
use serde::{Deserialize, Serialize};

use super::metadata::{Metadata, Properties, Schema, Snapshot, position_in};
use crate::ledger::LedgerPosition;

/// One change to a table.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Commit {
    /// Each commit has a higher one than the last, from one.
    pub number: u64,
    /// Without a catalog, the N of the `vN.metadata.json` that it makes. Otherwise zero.
    pub version: u64,
    pub time_ms: i64,
    /// Without a catalog, the empty table that it starts from, in place of the last version.
    pub fresh: Option<Metadata>,
    pub uuid: String,
    /// The snapshot that must still be the current one.
    pub parent: Option<i64>,
    /// The id that the current schema must still have, and the schema that replaces it.
    pub schema: Option<(i32, Schema)>,
    pub snapshot: Option<Snapshot>,
    pub properties: Properties,
    pub expired: Vec<i64>,
    /// The URLs of the job's files that `snapshot` no longer needs.
    pub retired: Vec<String>,
    /// Whether it mends the table, whose history may then differ from the journal's.
    pub is_repair: bool,
}

/// Files that only the snapshots before a sequence number refer to.
#[derive(Serialize, Deserialize)]
pub(super) struct Retired {
    pub before: i64,
    pub urls: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Commits {
    /// The highest number that a commit has been given.
    pub last_number: u64,
    /// The highest version that a commit has been given.
    pub last_version: u64,
    /// The number of the last commit that is known to have added a snapshot.
    pub last_snapshot: u64,
    /// When that was found out.
    pub last_snapshot_at: Option<Timestamp>,
    /// How much of the ledger that snapshot holds. Only the table's own record decides a commit.
    pub position: LedgerPosition,
    /// The version of the last commit that is known to have taken effect.
    pub version: u64,
    pub pending: Option<Arc<Commit>>,
    /// Oldest first.
    pub retired: VecDeque<Retired>,
    /// When the table's directory was last swept, and how many files it had.
    pub swept: Option<(Timestamp, u64)>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CommitEvent {
    Begin(Arc<Commit>),
    /// The pending commit has taken effect.
    Committed(Timestamp),
    /// The pending commit has not taken effect, and never can.
    Abandoned,
    /// This many of the oldest `retired` are dealt with.
    Cleared(usize),
    Swept(Timestamp, u64),
}

impl Commits {
    pub fn of(home: &Home, job: &Job) -> Ledger<Self> {
        home.ledger(&format!("{}/iceberg", job.folder()))
    }
}

impl State for Commits {
    type Event = CommitEvent;

    fn apply(&mut self, _: Position, event: CommitEvent) {
        match event {
            CommitEvent::Begin(commit) => {
                (self.last_number, self.last_version) = (commit.number, commit.version);
                self.pending = Some(commit);
            }
            CommitEvent::Committed(now) => {
                let Some(commit) = self.pending.take() else { return };
                self.version = commit.version;
                if commit.is_repair {
                    // After a rollback, retired files can be in use again. The sweep finds the others.
                    self.retired.clear();
                }
                if let Some(snapshot) = &commit.snapshot {
                    (self.last_snapshot, self.last_snapshot_at) = (commit.number, Some(now));
                    self.position = position_in(&commit.properties).unwrap_or_default();
                    let (before, urls) = (snapshot.sequence_number, commit.retired.clone());
                    self.retired.extend((!urls.is_empty()).then_some(Retired { before, urls }));
                }
            }
            CommitEvent::Abandoned => self.pending = None,
            CommitEvent::Cleared(count) => {
                drop(self.retired.drain(..count.min(self.retired.len())))
            }
            CommitEvent::Swept(time, files) => self.swept = Some((time, files)),
        }
    }
}
