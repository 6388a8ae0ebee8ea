//! Decides, for each file that is due, where reading it starts.
//!
//! A file that still starts with what was stored from it goes on from there. Any other is
//! *unidentified*, and `identify` decides what it is. Known content that no listed file holds any
//! more is an *orphan*, which an unidentified file may continue.

use std::collections::HashSet;
use std::io;

use logferry_home::Id;

use super::identify::{ARCHIVE_WAIT, Identifier, Identity};
use super::open_lines::Predecessor;
use super::probe::Probe;
use super::registry::{Change, DAY, KnownFile, Registry};
use super::watched::{FileOutcome, WatchedFile};
use super::watcher::Watcher;
use crate::listing::file::FileId;

/// A file to read.
pub(super) struct PlannedRead {
    pub file_id: FileId,
    /// The key of its content in the registry.
    pub id: Id,
    /// What is stored of it; the default for a new file.
    pub known: KnownFile,
    /// For a new file of a container's log, the file whose open lines it continues.
    pub predecessor: Option<Predecessor>,
}

/// What a batch means for the source's own state, once the batch is journaled.
#[derive(Default)]
pub(super) struct Effects {
    /// The files that this round has finished with.
    pub outcomes: Vec<(FileId, FileOutcome)>,
    pub notices: Vec<String>,
    pub bytes_stored: Vec<(FileId, u64)>,
    /// The paths that had lines refused, and how many.
    pub refused: Vec<(String, u64)>,
}

#[derive(Default)]
pub(super) struct Plan {
    /// To be journaled before any file is read.
    pub changes: Vec<Change>,
    pub effects: Effects,
    /// Oldest first.
    pub reads: Vec<PlannedRead>,
}

struct Planner<'a> {
    registry: &'a Registry,
    plan: Plan,
    checked: HashSet<FileId>,
    unidentified: Vec<FileId>,
    /// Contents whose file now holds something else.
    overwritten: HashSet<Id>,
    /// Whether a file has moved since it was listed.
    is_stale: bool,
}

/// Plans a round. Before the first one, an earlier run may have been killed after it journaled that
/// a file was gone and before it found where rotation had put it.
pub(super) fn plan(registry: &Registry, watcher: &mut Watcher, is_first_round: bool) -> Plan {
    let (plan, checked, unidentified, overwritten) = Default::default();
    let mut planner =
        Planner { registry, plan, checked, unidentified, overwritten, is_stale: false };
    watcher.remember_contents(registry);
    planner.check_due_files(watcher);
    if watcher.is_fresh && !planner.is_stale {
        let now = watcher.clock.now();
        let may_be_rotated = |known: &&KnownFile| {
            known.gone_since.is_none_or(|at| is_first_round && now.since(at) < DAY)
        };
        let orphans = planner.orphans(watcher).into_iter().map(|(_, known)| known);
        watcher.add_rotated_files(&Vec::from_iter(orphans.filter(may_be_rotated)));
        planner.check_due_files(watcher);
    }
    if watcher.is_fresh && !planner.is_stale {
        planner.identify(watcher);
        watcher.has_removals = false;
    } else if !planner.unidentified.is_empty() || watcher.has_removals {
        watcher.request_scan();
    }
    let mut plan = planner.plan;
    plan.reads.sort_by_key(|read| watcher.files[&read.file_id].listed.age_order());
    plan
}

impl<'a> Planner<'a> {
    /// Plans the files that go on from their own entries, and sets the others aside.
    fn check_due_files(&mut self, watcher: &Watcher) {
        for file in watcher.due() {
            let file_id = file.listed.stat.file_id;
            if !self.checked.insert(file_id) {
                continue;
            }
            let Some((id, known)) = self.registry.last_in(file_id) else {
                self.unidentified.push(file_id);
                continue;
            };
            match check_known(file, id, known) {
                Ok(Some(identity)) => self.plan.add(file, identity, Some(known)),
                Ok(None) => {
                    self.overwritten.insert(id);
                    self.unidentified.push(file_id);
                }
                Err(error) => {
                    let outcome = FileOutcome::of_error(&file.listed, &error);
                    self.is_stale |= matches!(outcome, FileOutcome::Wait);
                    self.plan.effects.outcomes.push((file_id, outcome));
                }
            }
        }
    }

    fn orphans(&self, watcher: &Watcher) -> Vec<(Id, &'a KnownFile)> {
        let is_orphan = |(id, known): &(Id, &KnownFile)| {
            watcher.holder_of(known).is_none() || self.overwritten.contains(id)
        };
        self.registry.iter().filter(is_orphan).collect()
    }

    fn identify(&mut self, watcher: &Watcher) {
        let orphans = self.orphans(watcher);
        let Self { registry, plan, unidentified, overwritten, .. } = self;
        for &(id, known) in &orphans {
            if overwritten.contains(&id) {
                plan.changes.push(Change::Overwritten(id));
            } else if known.gone_since.is_none() {
                plan.changes.push(Change::Vanished(id));
            }
        }
        if unidentified.is_empty() {
            return;
        }
        let mut identifier = Identifier::new(registry, watcher, orphans, overwritten);
        let mut files = Vec::from_iter(unidentified.iter().map(|it| &watcher.files[it]));
        files.sort_by_key(|file| file.listed.age_order());
        for file in files {
            let failure = |error| Identity::NoRead(FileOutcome::of_error(&file.listed, &error));
            plan.add(file, identifier.identify(file).unwrap_or_else(failure), None);
        }
        let superseded = identifier.superseded.into_iter();
        plan.effects.outcomes.extend(superseded.map(|file_id| (file_id, FileOutcome::Ignored)));
    }
}

/// What to do with a file that held `known`; `None` if it holds something else now.
fn check_known(file: &WatchedFile, id: Id, known: &KnownFile) -> io::Result<Option<Identity>> {
    if known.version == Some(file.listed.stat.version) {
        let is_complete = known.is_complete;
        return Ok(Some(Identity::Holds { id, known: known.clone(), is_complete }));
    }
    let probe = Probe::open(&file.listed)?;
    if probe.is_archive
        && file.can_wait(ARCHIVE_WAIT)
        && probe.archive_hash()? != known.archive_hash
    {
        return Ok(Some(Identity::NoRead(FileOutcome::Wait)));
    }
    Identity::if_holding(&probe, id, known)
}

impl Plan {
    /// `before` is the registry's entry for the file, if the file still holds that content.
    fn add(&mut self, file: &WatchedFile, identity: Identity, before: Option<&KnownFile>) {
        let file_id = file.listed.stat.file_id;
        match identity {
            Identity::NoRead(outcome) => self.effects.outcomes.push((file_id, outcome)),
            Identity::New => {
                let (id, known) = (Id::random(), KnownFile::default());
                self.reads.push(PlannedRead { file_id, id, known, predecessor: None });
            }
            Identity::Copy { known, original } => {
                let name = &file.listed.name;
                let notice = format!("{name}: a copy of {original}, so it is not stored again");
                self.effects.notices.push(notice);
                let (id, known) = (Id::random(), KnownFile { is_copy: true, ..known });
                self.add(file, Identity::Holds { id, known, is_complete: true }, None);
            }
            Identity::Holds { id, known, is_complete } => {
                let now = KnownFile { is_complete, ..file.holding(&known) };
                // A file that is about to be read is journaled with its lines.
                if before.is_none_or(|before| is_complete && *before != now) {
                    self.changes.push(Change::Put(id, Box::new(now.clone())));
                }
                if is_complete {
                    self.effects.outcomes.push((file_id, FileOutcome::Done));
                } else {
                    let known = before.cloned().unwrap_or(now);
                    self.reads.push(PlannedRead { file_id, id, known, predecessor: None });
                }
            }
        }
    }
}
