//! What a job remembers: each file's content and how far it is stored, and the one task that may
//! be journaled but not yet delivered. All of it is stored, so its serde form is permanent.

use std::collections::{BTreeMap, HashMap};
use std::ops::Not;
use std::time::Duration;

use logferry_home::{Id, Staged, State};
use logferry_parse::{Counts, ReadPosition};
use logferry_record::Timestamp;
use serde::{Deserialize, Serialize};

use super::probe::Fingerprint;
use crate::source::{Slot, Version};

pub(super) const DAY: Duration = Duration::from_secs(24 * 3600);
/// How long a file that is gone is known again if it comes back.
const GONE_KEPT_FOR: Duration = DAY.saturating_mul(30);
/// With more gone than this, they are kept for a day.
const GONE_KEPT_MAX: usize = 100_000;

/// One log's content, through all its names and forms.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Known {
    /// Of the content before `place`.
    pub fingerprint: Fingerprint,
    /// Everything before it is stored.
    pub place: ReadPosition,
    /// Where it was last seen.
    pub path: String,
    /// What held it there, unless that holds something else by now.
    pub slot: Option<Slot>,
    /// When that file had last been written, as of the first read of this content and the latest.
    pub first_modified: Timestamp,
    pub modified: Timestamp,
    /// A version of that file which is known to start with this content.
    pub version: Option<Version>,
    /// Whether nothing follows `place` in that version.
    pub is_whole: bool,
    /// That of the archive that was read whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seal: Option<u64>,
    #[serde(skip_serializing_if = "Not::not")]
    pub is_archive: bool,
    /// It repeats lines that were stored from another file. `place` is its end, which may be in
    /// the middle of a line, so no read resumes there.
    #[serde(skip_serializing_if = "Not::not")]
    pub is_copy: bool,
    /// Rotation has taken it out of the job's paths.
    #[serde(skip_serializing_if = "Not::not")]
    pub is_stray: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gone_since: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Change {
    Put(Id, Box<Known>),
    /// Its file is nowhere to be seen.
    Vanished(Id),
    /// Its file now holds something else.
    Overwritten(Id),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Event {
    /// An attempt has won. Its position numbers the task. With nothing staged, it is also done.
    Result { at: Timestamp, changes: Vec<Change>, counts: Counts, staged: Option<Staged> },
    /// The last result is delivered.
    Done { at: Timestamp },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Undelivered {
    pub task: u64,
    pub staged: Staged,
    pub counts: Counts,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Registry {
    pub files: Files,
    pub undelivered: Option<Undelivered>,
    /// Of all that is delivered.
    pub counts: Counts,
    pub last_stored: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(from = "BTreeMap<Id, Known>")]
pub(super) struct Files {
    by_id: BTreeMap<Id, Known>,
    by_slot: HashMap<Slot, Id>,
}

impl Serialize for Files {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.by_id.serialize(serializer)
    }
}

impl From<BTreeMap<Id, Known>> for Files {
    fn from(by_id: BTreeMap<Id, Known>) -> Self {
        let by_slot = by_id.iter().filter_map(|(id, known)| Some((known.slot?, *id))).collect();
        Self { by_id, by_slot }
    }
}

impl Files {
    pub fn iter(&self) -> impl Iterator<Item = (Id, &Known)> {
        self.by_id.iter().map(|(id, known)| (*id, known))
    }

    /// What `slot` held when it was last looked at.
    pub fn last_in(&self, slot: Slot) -> Option<(Id, &Known)> {
        self.by_slot.get(&slot).map(|id| (*id, &self.by_id[id]))
    }

    fn change(&mut self, change: Change, at: Timestamp) {
        match change {
            Change::Put(id, known) => {
                self.leave_slot(id, at);
                if let Some(slot) = known.slot {
                    if let Some(&earlier) = self.by_slot.get(&slot) {
                        self.leave_slot(earlier, at);
                    }
                    self.by_slot.insert(slot, id);
                }
                self.by_id.insert(id, *known);
            }
            Change::Vanished(id) => {
                self.by_id.entry(id).and_modify(|known| _ = known.gone_since.get_or_insert(at));
            }
            Change::Overwritten(id) => self.leave_slot(id, at),
        }
    }

    fn leave_slot(&mut self, id: Id, at: Timestamp) {
        if let Some(known) = self.by_id.get_mut(&id) {
            known.gone_since.get_or_insert(at);
            known.slot.take().and_then(|slot| self.by_slot.remove(&slot));
        }
    }

    fn forget_the_long_gone(&mut self, now: Timestamp) {
        let gone = self.by_id.values().filter(|known| known.gone_since.is_some()).count();
        let kept_for = if gone > GONE_KEPT_MAX { DAY } else { GONE_KEPT_FOR };
        self.by_id.retain(|_, known| known.gone_since.is_none_or(|at| now.since(at) < kept_for));
        self.by_slot.retain(|_, id| self.by_id.contains_key(id));
    }
}

impl State for Registry {
    type Event = Event;

    fn apply(&mut self, task: u64, event: Event) {
        match event {
            Event::Result { at, changes, counts, staged } => {
                let has_losses = changes.iter().any(|change| !matches!(change, Change::Put(..)));
                changes.into_iter().for_each(|change| self.files.change(change, at));
                if has_losses {
                    self.files.forget_the_long_gone(at);
                }
                match staged {
                    Some(staged) => self.undelivered = Some(Undelivered { task, staged, counts }),
                    None => self.counts += counts,
                }
            }
            Event::Done { at } => {
                self.counts += self.undelivered.take().map(|it| it.counts).unwrap_or_default();
                self.last_stored = Some(at);
            }
        }
    }
}
