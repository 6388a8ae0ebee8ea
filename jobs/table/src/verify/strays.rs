//! Explains the objects that bear a job's id and are not in its ledger, and finds objects in the
//! ledger that repeat each other's rows.
//!
//! An object is called a duplicate only if its rows are known to be elsewhere in the table. Any
//! other may be the only copy of its rows, so the advice is to adopt it.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use logferry_home::Name;
use logferry_home::journal::Object;
use logferry_objects::WindowId;
use logferry_runtime::runtime;

use super::markers::MarkerCheck;
use super::objects::{Inspection, Problem, read_object};
use super::report::{Finding, Kind};
use super::snapshot::{Snapshot, Unknown};
use crate::error::TableError;
use crate::ledger::{Action, LiveObject, Origin};
use crate::replace::attempt_of;
use crate::ship_job::ShipJob;

/// What an object that the ledger lacks is.
pub(super) enum Stray {
    /// This missing object, under another key.
    Moved(LiveObject),
    /// A second copy of the rows that the object at this URL was shipped with.
    Duplicate(String),
    /// No object of the job, for this reason.
    Unreadable(String),
    /// Rows that the ledger does not know of.
    New(Object),
}

pub(super) struct Strays(pub Vec<(Unknown, Stray)>);

impl Strays {
    pub fn classify(
        ship_job: &ShipJob,
        snapshot: &Snapshot,
        inspection: &Inspection,
    ) -> Result<Self, TableError> {
        if snapshot.unknown.is_empty() {
            return Ok(Self(Vec::new()));
        }
        let wanted = BTreeSet::from_iter(snapshot.unknown.iter().filter_map(|it| it.window));
        let mut by_window = BTreeMap::<WindowId, Vec<&LiveObject>>::new();
        for live in &snapshot.live {
            let window = ship_job.plan(live.version)?.window_of(&live.object.key);
            if let Some(window) = window.filter(|it| wanted.contains(it)) {
                by_window.entry(window).or_default().push(live);
            }
        }
        let lost = inspection.faults.iter().filter(|fault| fault.problem == Problem::Missing);
        let mut missing = HashSet::from_iter(lost.map(|fault| &fault.live.url));
        let corrupt = inspection.faults.iter().filter(|fault| fault.problem == Problem::Corrupt);
        let unusable =
            HashSet::from_iter(corrupt.map(|fault| &fault.live.url).chain(missing.clone()));
        let mut forgotten = BTreeSet::new();
        for amendment in snapshot.amendments.under("").filter(|it| it.action == Action::Remove) {
            let plan = ship_job.plan(amendment.version).ok();
            let window = plan.and_then(|plan| plan.window_of(&amendment.object.key));
            forgotten.extend(window.map(|window| (window, amendment.object.checksum)));
        }

        // A replace's objects have no window, so their bytes alone say what they are a copy of.
        let job = ship_job.job().id;
        let merged = snapshot.live.iter().filter(|live| attempt_of(job, &live.url).is_some());
        let merged = HashMap::from_iter(merged.map(|live| (live.object.checksum, live)));
        let (mut replaced, mut replaced_windows) = (BTreeMap::new(), BTreeMap::new());
        for (url, ancestor) in &snapshot.lineage.0 {
            let window = ship_job.plan(ancestor.object.version)?.window_of(&ancestor.object.key);
            replaced.insert((window, ancestor.object.checksum), url);
            replaced_windows.extend(window.map(|window| (window, url)));
        }

        let mut strays = Vec::new();
        for unknown in &snapshot.unknown {
            let plan = ship_job.plan(unknown.version)?;
            let Some(found) = runtime().block_on(plan.bucket.inspect(&unknown.key))? else {
                continue;
            };
            let window =
                unknown.window.and_then(|it| by_window.get(&it)).map_or(&[][..], Vec::as_slice);
            let same_bytes = window.iter().filter(|live| live.object.checksum == found.checksum);
            let task = unknown.window.filter(|&it| snapshot.tasks.that_wrote(it).is_some());
            // A key of release 0.1.0 does not give the window's end, so the id alone proves
            // nothing.
            let is_same_window = task.is_some_and(|it| {
                (it.end.is_some() || snapshot.tasks.replanned.contains(&it))
                    && !forgotten.contains(&(it, found.checksum))
                    && window.iter().all(|live| !unusable.contains(&live.url))
            });
            let sound_copy =
                same_bytes.clone().find(|live| task.is_some() && !unusable.contains(&live.url));
            let is_merged = attempt_of(job, &unknown.url).is_some();
            let same_merge = merged.get(&found.checksum).filter(|_| is_merged);
            // It may hold rows that have been erased, so it is never adopted.
            let was_replaced = replaced.get(&(unknown.window, found.checksum)).or(task
                .filter(|it| it.end.is_some() || snapshot.tasks.replanned.contains(it))
                .and_then(|it| replaced_windows.get(&it)));
            let stray = if let Some(live) = same_merge {
                match missing.remove(&live.url) {
                    true => Stray::Moved((*live).clone()),
                    false => Stray::Duplicate(live.url.clone()),
                }
            } else if let Some(live) = same_bytes.clone().find(|live| missing.remove(&live.url)) {
                Stray::Moved((*live).clone())
            } else if let Some(url) = was_replaced {
                Stray::Duplicate((*url).clone())
            } else if let Some(live) = sound_copy.or(window.first().filter(|_| is_same_window)) {
                Stray::Duplicate(live.url.clone())
            } else {
                match read_object(&plan, &unknown.key)? {
                    Some(Ok(object)) => Stray::New(object),
                    Some(Err(why)) => Stray::Unreadable(why),
                    None => continue,
                }
            };
            strays.push((unknown.clone(), stray));
        }
        Ok(Self(strays))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn moves(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(unknown, stray)| match stray {
            Stray::Moved(live) => Some((live.url.as_str(), unknown.url.as_str())),
            _ => None,
        })
    }

    /// Drops the faults that a move explains, so that it is reported once.
    pub fn hide_moved(&self, inspection: &mut Inspection, markers: &mut MarkerCheck) {
        let sources = HashSet::from_iter(self.moves().map(|(from, _)| from));
        inspection.faults.retain(|fault| !sources.contains(fault.live.url.as_str()));
        let roots = BTreeSet::from_iter(
            self.moves().flat_map(|(from, to)| <[_; 2]>::from(moved_parts(from, to))),
        );
        let is_moved = |finding: &Finding| {
            let url = finding.object.as_deref().unwrap_or_default();
            url.match_indices('/').any(|(end, _)| roots.contains(&url[..end]))
        };
        markers.faults.retain(|(_, finding)| !is_moved(finding));
        markers.misplaced.retain(|finding| !is_moved(finding));
    }

    pub fn findings(&self, job: &Name) -> Vec<Finding> {
        let adopt = format!("`logferry verify {job} --adopt`");
        let mut moves = BTreeMap::<_, u64>::new();
        self.moves().for_each(|(from, to)| *moves.entry(moved_parts(from, to)).or_default() += 1);
        let moves = moves.into_iter().map(|((from, to), count)| {
            let objects = if count == 1 { String::new() } else { format!(" with {count} objects") };
            Finding::at(
                from.to_owned(),
                Kind::Missing,
                format!("has moved to {to}{objects}; {adopt} accepts the move"),
            )
        });
        let others = self.0.iter().filter_map(|(unknown, stray)| {
            let message = match stray {
                Stray::Moved(_) => return None,
                Stray::Duplicate(original) => format!(
                    "repeats rows that were shipped as {original}, so readers get them twice; move it out of the table"
                ),
                Stray::Unreadable(why) => {
                    format!("bears the job's id, but cannot be read: {why}; move it out of the table")
                }
                Stray::New(_) => format!(
                    "bears the job's id, but this home has no record of it. It may be the only copy of its \
                     rows, as after a restore from a backup; {adopt} takes it in"
                ),
            };
            Some(Finding::at(unknown.url.clone(), Kind::Stray, message))
        });
        moves.chain(others).collect()
    }
}

/// Both URLs without the path segments that they end with alike.
fn moved_parts<'a>(mut from: &'a str, mut to: &'a str) -> (&'a str, &'a str) {
    while let (Some(old), Some(new)) = (from.rsplit_once('/'), to.rsplit_once('/'))
        && old.1 == new.1
    {
        (from, to) = (old.0, new.0);
    }
    (from, to)
}

/// Finds adopted objects that share rows with another object in the ledger. That happens if a
/// restored job went on shipping because it may not list. Editing or removing either one ends it.
pub(super) fn overlaps(
    ship_job: &ShipJob,
    snapshot: &Snapshot,
) -> Result<Vec<Finding>, TableError> {
    let mut by_start = BTreeMap::<WindowId, Vec<(WindowId, &LiveObject)>>::new();
    // Amended objects come last in the ledger, so going backwards meets them first.
    for live in snapshot.live.iter().rev() {
        let Some(window) = ship_job.plan(live.version)?.window_of(&live.object.key) else {
            continue;
        };
        match (live.origin, by_start.get_mut(&window.start())) {
            (Origin::Amendment(Action::Edit, _), _) | (Origin::Journal(..), None) => {}
            (_, Some(group)) => group.push((window, live)),
            (Origin::Amendment(..), None) => {
                drop(by_start.insert(window.start(), vec![(window, live)]))
            }
        }
    }
    let mut findings = Vec::new();
    for group in by_start.values() {
        let mut seen = HashMap::<&str, Vec<(WindowId, &LiveObject)>>::default();
        for &(window, live) in group {
            // Objects in different partitions share no rows.
            let beside = seen.entry(live.url.rsplit_once('/').unwrap_or_default().0).or_default();
            let repeats = |(other_window, other): &&(WindowId, &LiveObject)| {
                *other_window != window || other.object.checksum == live.object.checksum
            };
            findings.extend(beside.iter().find(repeats).map(|(_, other)| {
                let message = format!(
                    "shares rows with {}, so readers get them twice. Each may have rows of its own too: \
                     take the shared ones out of either, and run --adopt again",
                    live.url
                );
                Finding::at(other.url.clone(), Kind::Stray, message)
            }));
            beside.push((window, live));
        }
    }
    Ok(findings)
}
