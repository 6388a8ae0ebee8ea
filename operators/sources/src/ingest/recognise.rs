//! Decides, for each file that needs a look, where reading it starts.
//!
//! A file that still starts with what was stored from it goes on from there. Any other is a
//! newcomer, and `newcomers` decides what it is. A known content that no file is seen to hold any
//! more is an *orphan*, which a newcomer may carry on.

use std::collections::HashSet;
use std::io;
use std::time::Duration;

use logferry_home::Id;
use logferry_record::Timestamp;

use super::journal::Halt;
use super::newcomers::{Newcomers, Verdict};
use super::probe::Probe;
use super::registry::{Change, DAY, Files, Known};
use super::watch::Watch;
use super::watched::{Outcome, Watched};
use crate::source::Slot;

/// An archive has to be unpacked from its start at every look, so one that is being written is
/// left alone for up to this long.
pub(super) const ARCHIVE_WAIT: Duration = Duration::from_secs(60);

/// A file to read.
pub(super) struct Work {
    pub slot: Slot,
    pub id: Id,
    /// What is stored of it; the default for a new file.
    pub known: Known,
}

#[derive(Default)]
pub(super) struct Plan {
    /// To be journaled before anything else is done.
    pub changes: Vec<Change>,
    /// The files that need no reading.
    pub outcomes: Vec<(Slot, Outcome)>,
    /// Oldest first.
    pub works: Vec<Work>,
    pub notices: Vec<String>,
}

pub(super) struct Recogniser<'a> {
    pub files: &'a Files,
    pub should_stop: &'a dyn Fn() -> bool,
    pub now: Timestamp,
    /// Whether an earlier run may have been killed before it had looked for every stray.
    pub is_first: bool,
}

/// What the files that need a look turned out to be, short of judging the newcomers.
#[derive(Default)]
struct Sorting {
    plan: Plan,
    looked_at: HashSet<Slot>,
    newcomers: Vec<Slot>,
    /// Contents whose file now holds something else.
    overwritten: HashSet<Id>,
    /// Whether a file has moved since it was listed.
    is_stale: bool,
}

impl Recogniser<'_> {
    pub fn plan(&self, watch: &mut Watch) -> Result<Plan, Halt> {
        let mut sorting = Sorting::default();
        self.sort_due_files(watch, &mut sorting)?;
        if watch.is_fresh && !sorting.is_stale {
            let may_have_strays = |known: &&Known| {
                known.gone_since.is_none_or(|at| self.is_first && self.now.since(at) < DAY)
            };
            let orphans = self.orphans(watch, &sorting).into_iter().map(|(_, known)| known);
            watch.adopt_strays(&Vec::from_iter(orphans.filter(may_have_strays)));
            self.sort_due_files(watch, &mut sorting)?;
        }
        if watch.is_fresh && !sorting.is_stale {
            self.judge_newcomers(watch, &mut sorting)?;
            watch.has_losses = false;
        } else if !sorting.newcomers.is_empty() || watch.has_losses {
            watch.want_scan();
        }
        let mut plan = sorting.plan;
        plan.works.sort_by_key(|work| {
            let source = &watch.files[&work.slot].source;
            (source.stat.modified, &source.name)
        });
        Ok(plan)
    }

    fn sort_due_files(&self, watch: &Watch, sorting: &mut Sorting) -> Result<(), Halt> {
        for watched in watch.due() {
            let slot = watched.source.stat.slot;
            if !sorting.looked_at.insert(slot) {
                continue;
            }
            let Some((id, known)) = self.files.last_in(slot) else {
                sorting.newcomers.push(slot);
                continue;
            };
            self.check_for_stop()?;
            match judge_known(watched, id, known) {
                Ok(Some(verdict)) => sorting.plan.take(watched, verdict, Some(known)),
                Ok(None) => {
                    sorting.overwritten.insert(id);
                    sorting.newcomers.push(slot);
                }
                Err(error) => {
                    let outcome = Outcome::of_error(&watched.source, &error);
                    sorting.is_stale |= matches!(outcome, Outcome::Wait);
                    sorting.plan.outcomes.push((slot, outcome));
                }
            }
        }
        Ok(())
    }

    fn orphans(&self, watch: &Watch, sorting: &Sorting) -> Vec<(Id, &Known)> {
        let is_held =
            |known: &Known| known.slot.is_some_and(|slot| watch.files.contains_key(&slot));
        let is_orphan =
            |(id, known): &(Id, &Known)| !is_held(known) || sorting.overwritten.contains(id);
        self.files.iter().filter(is_orphan).collect()
    }

    fn judge_newcomers(&self, watch: &Watch, sorting: &mut Sorting) -> Result<(), Halt> {
        let orphans = self.orphans(watch, sorting);
        let Sorting { plan, newcomers, overwritten, .. } = sorting;
        for &(id, known) in &orphans {
            if overwritten.contains(&id) {
                plan.changes.push(Change::Overwritten(id));
            } else if known.gone_since.is_none() {
                plan.changes.push(Change::Vanished(id));
            }
        }
        if newcomers.is_empty() {
            return Ok(());
        }
        let mut judge = Newcomers::new(self.files, watch, orphans, overwritten);
        let mut newcomers: Vec<&Watched> =
            newcomers.iter().map(|slot| &watch.files[slot]).collect();
        newcomers.sort_by_key(|watched| (watched.source.stat.modified, &watched.source.name));
        for watched in newcomers {
            self.check_for_stop()?;
            let verdict = judge.judge(watched);
            let failure = |error| Verdict::Just(Outcome::of_error(&watched.source, &error));
            plan.take(watched, verdict.unwrap_or_else(failure), None);
        }
        plan.outcomes.extend(judge.superseded.into_iter().map(|slot| (slot, Outcome::Dismissed)));
        Ok(())
    }

    fn check_for_stop(&self) -> Result<(), Halt> {
        if (self.should_stop)() { Err(Halt::Stopped) } else { Ok(()) }
    }
}

/// What to do with a file that held `known`; `None` if it holds something else now.
fn judge_known(watched: &Watched, id: Id, known: &Known) -> io::Result<Option<Verdict>> {
    let source = &watched.source;
    if known.version == Some(source.stat.version) {
        return Ok(Some(Verdict::Holds { id, known: known.clone(), is_whole: known.is_whole }));
    }
    let probe = Probe::open(source)?;
    if probe.is_archive && watched.can_wait(ARCHIVE_WAIT) && probe.seal()? != known.seal {
        return Ok(Some(Verdict::Just(Outcome::Wait)));
    }
    Verdict::if_holding(&probe, id, known)
}

impl Plan {
    /// `before` is what the registry has for the file's slot, if the file still holds that.
    fn take(&mut self, watched: &Watched, verdict: Verdict, before: Option<&Known>) {
        let slot = watched.source.stat.slot;
        match verdict {
            Verdict::Just(outcome) => self.outcomes.push((slot, outcome)),
            Verdict::New => {
                self.works.push(Work { slot, id: Id::random(), known: Known::default() });
            }
            Verdict::Copy { known, original } => {
                let name = &watched.source.name;
                self.notices
                    .push(format!("{name}: a copy of {original}, so it is not stored again"));
                let known = Known { is_copy: true, ..known };
                self.take(
                    watched,
                    Verdict::Holds { id: Id::random(), known, is_whole: true },
                    None,
                );
            }
            Verdict::Holds { id, known, is_whole } => {
                let now = Known { is_whole, ..watched.holding(&known) };
                // A file that is about to be read is journaled with its lines.
                if before.is_none_or(|before| is_whole && *before != now) {
                    self.changes.push(Change::Put(id, Box::new(now.clone())));
                }
                if is_whole {
                    self.outcomes.push((slot, Outcome::Done));
                } else {
                    self.works.push(Work { slot, id, known: before.cloned().unwrap_or(now) });
                }
            }
        }
    }
}
