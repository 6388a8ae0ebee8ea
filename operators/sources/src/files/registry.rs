//! The file source's position: each file's content, and how far it is stored. All of it is
//! journaled, so its serde form is permanent.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Not;
use std::time::Duration;

use logferry_home::Id;
use logferry_parse::ReadPosition;
use logferry_record::Timestamp;
use serde::{Deserialize, Serialize};

use super::probe::Fingerprint;
use crate::listing::file::{FileId, Version};
use crate::source::Position;

pub(super) const DAY: Duration = Duration::from_secs(24 * 3600);
/// How long a file that is gone is still recognised if it comes back.
const GONE_KEPT_FOR: Duration = DAY.saturating_mul(30);
/// With more gone than this, they are kept for a day.
const GONE_KEPT_MAX: usize = 100_000;

/// One log's content, through all its names and forms.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KnownFile {
    /// Of the content before `place`.
    pub(super) fingerprint: Fingerprint,
    /// Everything before it is stored.
    pub(super) place: ReadPosition,
    /// Where it was last seen.
    pub(super) path: String,
    /// The file that held it there, unless that holds something else by now.
    #[serde(rename = "slot")]
    pub(super) file_id: Option<FileId>,
    /// That file's modification time at the first read of this content.
    pub(super) first_modified: Timestamp,
    /// The same at the latest read.
    pub(super) modified: Timestamp,
    /// A version of that file which is known to start with this content.
    pub(super) version: Option<Version>,
    /// Whether nothing follows `place` in that version.
    #[serde(rename = "is_whole")]
    pub(super) is_complete: bool,
    /// Identifies the archive that was read to its end.
    #[serde(rename = "seal", skip_serializing_if = "Option::is_none")]
    pub(super) archive_hash: Option<u64>,
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) is_archive: bool,
    /// It repeats lines that were stored from another file. `place` is its end, which may be in
    /// the middle of a line, so no read resumes there.
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) is_copy: bool,
    /// Rotation has taken it out of the job's paths.
    #[serde(rename = "is_stray", skip_serializing_if = "Not::not")]
    pub(super) is_unmatched: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) gone_since: Option<Timestamp>,
}

impl KnownFile {
    /// About how much of a file of `size` bytes the next read goes through. An archive is always
    /// decompressed from its start.
    pub(super) fn bytes_to_read(&self, size: u64) -> u64 {
        size.saturating_sub(if self.is_archive { 0 } else { self.place.offset })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Put(Id, Box<KnownFile>),
    /// Its file is no longer listed.
    Vanished(Id),
    /// Its file now holds something else.
    Overwritten(Id),
    /// Its open lines are stored, or have gone on to the next file of its log.
    LinesClosed(Id),
}

#[derive(Default, Deserialize)]
#[serde(from = "BTreeMap<Id, KnownFile>")]
pub struct Registry {
    by_id: BTreeMap<Id, KnownFile>,
    by_file_id: HashMap<FileId, Id>,
    with_open_lines: BTreeSet<Id>,
}

impl Serialize for Registry {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.by_id.serialize(serializer)
    }
}

impl From<BTreeMap<Id, KnownFile>> for Registry {
    fn from(by_id: BTreeMap<Id, KnownFile>) -> Self {
        let by_file_id = by_id.iter().filter_map(|(id, it)| Some((it.file_id?, *id))).collect();
        let open = by_id.iter().filter(|(_, known)| known.place.has_open_lines());
        Self { with_open_lines: open.map(|(id, _)| *id).collect(), by_id, by_file_id }
    }
}

impl Position for Registry {
    type Change = Change;

    fn apply(&mut self, changes: Vec<Change>, at: Timestamp, previous: Option<Timestamp>) {
        self.discount_clock_step(previous.unwrap_or(at), at);
        let has_removals = changes
            .iter()
            .any(|change| matches!(change, Change::Vanished(_) | Change::Overwritten(_)));
        changes.into_iter().for_each(|change| self.change(change, at));
        if has_removals {
            self.expire(at);
        }
    }

    fn inputs(&self) -> u64 {
        self.by_id.values().filter(|known| !known.is_copy).count() as u64
    }
}

impl Registry {
    pub(super) fn iter(&self) -> impl Iterator<Item = (Id, &KnownFile)> {
        self.by_id.iter().map(|(id, known)| (*id, known))
    }

    /// The entries that hold unfinished lines of a container's log.
    pub(super) fn with_open_lines(&self) -> impl Iterator<Item = (Id, &KnownFile)> {
        self.with_open_lines.iter().map(|id| (*id, &self.by_id[id]))
    }

    /// What the file held when it was last read.
    pub(super) fn last_in(&self, file_id: FileId) -> Option<(Id, &KnownFile)> {
        self.by_file_id.get(&file_id).map(|id| (*id, &self.by_id[id]))
    }

    fn change(&mut self, change: Change, at: Timestamp) {
        match change {
            Change::Put(id, known) => {
                self.detach(id, at);
                if let Some(file_id) = known.file_id {
                    if let Some(&earlier) = self.by_file_id.get(&file_id) {
                        self.detach(earlier, at);
                    }
                    self.by_file_id.insert(file_id, id);
                }
                if known.place.has_open_lines() {
                    self.with_open_lines.insert(id);
                } else {
                    self.with_open_lines.remove(&id);
                }
                self.by_id.insert(id, *known);
            }
            Change::LinesClosed(id) => {
                self.with_open_lines.remove(&id);
                self.by_id.entry(id).and_modify(|known| known.place.drop_open_lines());
            }
            Change::Vanished(id) => {
                self.by_id.entry(id).and_modify(|known| _ = known.gone_since.get_or_insert(at));
            }
            Change::Overwritten(id) => self.detach(id, at),
        }
    }

    /// Records that the content `id` is no longer in its file.
    fn detach(&mut self, id: Id, at: Timestamp) {
        if let Some(known) = self.by_id.get_mut(&id) {
            known.gone_since.get_or_insert(at);
            known.file_id.take().and_then(|file_id| self.by_file_id.remove(&file_id));
        }
    }

    /// A file that is forgotten is stored again if it comes back, so a wrong clock must not age
    /// files. The time between two entries counts as half a day at most, in either direction.
    fn discount_clock_step(&mut self, previous: Timestamp, at: Timestamp) {
        let counted = at.clamp(previous - DAY / 2, previous + DAY / 2);
        if counted != at {
            for since in self.by_id.values_mut().filter_map(|known| known.gone_since.as_mut()) {
                *since = *since + at.since(counted) - counted.since(at);
            }
        }
    }

    fn expire(&mut self, now: Timestamp) {
        let gone = self.by_id.values().filter(|known| known.gone_since.is_some()).count();
        let kept_for = if gone > GONE_KEPT_MAX { DAY } else { GONE_KEPT_FOR };
        self.by_id.retain(|_, known| {
            known.place.has_open_lines()
                || known.gone_since.is_none_or(|at| now.since(at) < kept_for)
        });
        self.by_file_id.retain(|_, id| self.by_id.contains_key(id));
    }
}
