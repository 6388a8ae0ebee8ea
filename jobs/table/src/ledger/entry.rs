//! The entries of `jobs/ID/objects` as they are stored, and the little state that decides which
//! entry may come next.
//!
//! Replaces take turns: `plan`, then `replace` or `abandon`, then `settled`.

use std::collections::BTreeMap;

use logferry_home::journal::Object;
use logferry_home::{Id, SpecVersion, State};
use logferry_record::{ShardId, Timestamp};
use logferry_sequence::Position;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What an amendment says of its object.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    /// It is in the table.
    Add,
    /// It is in the table, with other rows than it was shipped with.
    Edit,
    /// It is no longer in the table.
    Remove,
    /// It holds the rows of other objects, one object after another.
    Merge {
        /// The most compactions that any of its rows has been through.
        merges: u32,
        /// Whether its partition was complete.
        is_final: bool,
    },
    /// It holds what a rewrite made of another object.
    Rewrite,
}

/// One change to the set of objects.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Amendment {
    pub action: Action,
    /// A version that names the object's bucket and format.
    pub version: SpecVersion,
    pub object: Object,
}

/// Objects that are about to be uploaded, and are not in the table.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Plan {
    /// Every key of `outputs` holds it.
    pub attempt: Id,
    /// A version that names their bucket and prefix.
    pub version: SpecVersion,
    /// The size of the objects that they are to replace.
    pub bytes: u64,
    pub outputs: Vec<(SpecVersion, String)>,
}

/// Why objects are replaced.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Purpose {
    Compaction { is_final: bool },
    Rewrite { id: Position, progress: Value },
}

/// An object that has been replaced.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OldObject {
    pub version: SpecVersion,
    pub key: String,
    pub rows: u64,
    pub checksum: u64,
}

/// Objects of one partition, and the one that takes their place unless no row is left.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Group {
    pub old: Vec<OldObject>,
    /// The period of the first old object.
    pub period: Option<(String, Timestamp)>,
    pub new: Option<Amendment>,
}

/// One atomic change to the objects under one bucket and prefix.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Replace {
    pub attempt: Id,
    /// A version that names that bucket and prefix.
    pub version: SpecVersion,
    /// How many replaces were made there before it. This names its record in the bucket.
    pub number: u64,
    pub at: Timestamp,
    pub purpose: Purpose,
    pub groups: Vec<Group>,
    /// Whether it was read from that record, and not made by this home.
    #[serde(default)]
    pub is_adopted: bool,
}

/// A rewrite that has begun.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Rewrite {
    /// The position of the entry that began it.
    pub id: Position,
    /// Tells it from another request.
    pub fingerprint: String,
    pub description: String,
    pub began: Timestamp,
    /// What its latest replace stored.
    pub progress: Value,
    /// Where each shard's journal ended when it began.
    pub journals: BTreeMap<ShardId, Position>,
}

/// One entry of the sequence.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    /// The bucket was accepted as it was found.
    Adopt(Vec<Amendment>),
    Plan(Plan),
    /// The open plan has taken effect.
    Replace(Replace),
    /// The open plan will never take effect, so its outputs may be deleted.
    Abandon(Plan),
    /// The bucket reflects the latest `replace` or `abandon`.
    Settled,
    /// The journals have moved past the windows that adopted replaces name.
    CaughtUp,
    BeginRewrite(Rewrite),
    EndRewrite {
        at: Timestamp,
        is_complete: bool,
        progress: Value,
    },
}

impl Entry {
    /// Whether it changes which objects are in the table.
    pub fn changes_table(&self) -> bool {
        matches!(self, Self::Adopt(_) | Self::Replace(_))
    }
}

/// What is under way. The objects are not in it, since they are read from the first entry on.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    pub plan: Option<Plan>,
    /// The position of a `replace` or an `abandon` that the bucket may not reflect yet.
    pub unsettled: Option<Position>,
    /// For the version in each plan, the number that its next replace would have.
    pub next_numbers: BTreeMap<SpecVersion, u64>,
    pub rewrite: Option<Rewrite>,
    /// The latest replace that adoption has taken in, until it has moved the journals. The replaced
    /// objects are not there to hold the job, so this does.
    pub adopting: Option<Position>,
}

impl State for Status {
    type Event = Entry;

    fn apply(&mut self, position: Position, entry: Entry) {
        match entry {
            Entry::Adopt(_) => {}
            Entry::Plan(plan) => {
                self.next_numbers.entry(plan.version).or_default();
                self.plan = Some(plan);
            }
            Entry::Replace(Replace { version, number, purpose, is_adopted, .. }) => {
                (self.plan, self.unsettled) = (None, (!is_adopted).then_some(position));
                self.adopting = is_adopted.then_some(position).or(self.adopting);
                self.next_numbers.insert(version, number + 1);
                if let Purpose::Rewrite { id, progress } = purpose
                    && let Some(rewrite) = self.rewrite.as_mut().filter(|it| it.id == id)
                {
                    rewrite.progress = progress;
                }
            }
            Entry::Abandon(_) => (self.plan, self.unsettled) = (None, Some(position)),
            Entry::Settled => self.unsettled = None,
            Entry::CaughtUp => self.adopting = None,
            Entry::BeginRewrite(rewrite) => self.rewrite = Some(rewrite),
            Entry::EndRewrite { .. } => self.rewrite = None,
        }
    }
}
