//! Checking one sequence: its frames or objects, and the snapshots and large events in its bodies.

use std::ops::Range;

use logferry_record::ShardId;
use logferry_sequence::{FlawKind, Position, Sequence, StoreError};

use super::report::{Checkup, Remedy};
use crate::journal::{Event, Progress};
use crate::ledger::read_events;
use crate::ledger::repair::{self, Replacement};
use crate::store::replace_entry;
use crate::{HomeError, Ledger};

pub(super) fn check(checkup: &mut Checkup<'_>, name: &str) -> Result<(), HomeError> {
    let (home, subject) = (checkup.home, checkup.subject(name));
    let flaws = home.maintenance()?.scrub(name, checkup.repair)?;
    let sequence = home.store().sequence(name);
    let mut runs = Vec::<(Range<Position>, String)>::new();
    for flaw in flaws {
        match (flaw.kind, flaw.position) {
            (FlawKind::BodyChecksum, Some(position)) => {
                checkup.unexplained.insert((name.to_owned(), position), flaw.detail);
            }
            // An earlier repair has replaced it.
            (FlawKind::Unreadable, Some(position)) if sequence.entries(position, 1).is_ok() => {}
            (FlawKind::Unreadable, Some(position)) => match runs.last_mut() {
                Some((run, _)) if run.end == position => run.end += 1,
                _ => runs.push((position..position + 1, flaw.detail)),
            },
            (kind, _) => {
                checkup.found(&subject, flaw.detail, Remedy::Correct);
                if kind == FlawKind::Correctable && !checkup.repair {
                    checkup.unreadable.insert(name.to_owned());
                }
            }
        }
    }
    check_bodies(checkup, name, &*sequence)?;
    for (run, detail) in runs {
        set_aside(checkup, name, run, detail)?;
    }
    if name == "catalog" {
        // The caller reports a catalog that cannot be read.
        home.refresh().ok();
    }
    Ok(())
}

fn check_bodies(
    checkup: &mut Checkup<'_>,
    name: &str,
    sequence: &dyn Sequence,
) -> Result<(), HomeError> {
    const PAGE_ENTRIES: usize = 128;
    let (mut next, mut limit) = (0, PAGE_ENTRIES);
    loop {
        let checked = sequence.entries(next, limit).and_then(|page| {
            let found = page.iter().map(|entry| repair::damaged_extents(sequence, entry));
            found.collect::<Result<Vec<_>, _>>()
        });
        let page = match checked {
            Ok(page) if page.is_empty() => return Ok(()),
            Ok(page) => page,
            Err(StoreError::Trimmed { floor }) => {
                next = floor;
                continue;
            }
            // Unreadable entries have been reported, and are stepped over one at a time.
            Err(StoreError::Damaged { position: Some(_), .. }) => {
                next += u64::from(limit == 1);
                limit = 1;
                continue;
            }
            Err(StoreError::Damaged { .. } | StoreError::Missing(_)) => return Ok(()),
            Err(error) => return Err(error.into()),
        };
        for (position, extents) in (next..).zip(&page) {
            for extent in extents {
                checkup.unexplained.remove(&(name.to_owned(), position));
                if let Some((offset, byte)) = extent.correction.filter(|_| checkup.repair) {
                    checkup.home.maintenance()?.patch_body(name, position, offset, byte)?;
                } else if extent.correction.is_none()
                    && extent.is_snapshot
                    && repair::newest_snapshot(sequence).is_ok_and(|newest| newest > position)
                {
                    let subject = checkup.subject(name);
                    checkup.warn(format!("{subject}: entry {position} has a damaged snapshot, which a later one replaces"));
                    continue;
                } else if extent.fails_reads {
                    checkup.unreadable.insert(name.to_owned());
                }
                let part = if extent.is_snapshot { "snapshot" } else { "event" };
                let problem =
                    format!("the {part} in entry {position} of {name} fails its checksum");
                let remedy =
                    if extent.correction.is_some() { Remedy::Correct } else { Remedy::None };
                checkup.found(&checkup.subject(name), problem, remedy);
            }
        }
        checkup.diagnosis.entries += page.len() as u64;
        (next, limit) = (next + page.len() as u64, PAGE_ENTRIES.min(2 * limit));
    }
}

/// Replaces a run of entries that are beyond repair, if the state after them can still be known.
fn set_aside(
    checkup: &mut Checkup<'_>,
    name: &str,
    run: Range<Position>,
    detail: String,
) -> Result<(), HomeError> {
    let home = checkup.home;
    let catalog = home.catalog();
    let shard = name.rsplit_once('/').and_then(|(folder, id)| {
        let logstore = catalog.logstores.values().find(|logstore| logstore.folder() == folder)?;
        Some((logstore, logstore.shard(ShardId(id.parse().ok()?)).ok()?))
    });
    let sequence = home.store().sequence(name);
    let is_at_end = sequence.entries(run.end, 1).is_ok_and(|entries| entries.is_empty());
    let (replacements, cost) = match shard {
        // A running process may remember where the lost entry ended, and would disagree with a guess.
        Some(_) if is_at_end && checkup.repair && !home.running()?.is_empty() => {
            (Ok(None), "it ends the shard, and can be set aside only while no process runs")
        }
        Some((logstore, info)) => {
            let mut known_end = info.floor;
            for job in catalog.jobs.values().filter(|job| job.source == Some(logstore.id)) {
                let cut_to = home.journal(&job.shard_folder(info.id)).refresh().map(|it| it.cut_to);
                known_end = known_end.max(job.start_in(info.id));
                known_end = known_end.max(cut_to.ok().flatten().unwrap_or_default());
            }
            let shard = home.shard(logstore, info.id)?;
            let cost = match is_at_end {
                true => {
                    "its records are lost, and only those that a job had reached can be counted"
                }
                false => "its records are lost",
            };
            (shard.replacements(info, run.clone(), known_end).map(Some), cost)
        }
        // The amendments to a table are read from the first on, so no snapshot replaces one.
        None if name.ends_with("/objects") => (Ok(None), STATE_LOST),
        None if repair::newest_snapshot(&*sequence).is_ok_and(|newest| newest >= run.end) => {
            (Ok(Some(run.clone().map(|_| Replacement::of_history()).collect())), HISTORY_LOST)
        }
        None if name.ends_with("/journal") && is_superseded(&*sequence, run.end) => {
            let mut journal = Ledger::<Progress>::new(sequence.clone());
            let replacements = journal
                .load_before(run.start)
                .and_then(|()| run.clone().map(|_| journal.replace_next(Vec::new())).collect());
            (replacements.map(Some), HISTORY_LOST)
        }
        None => (Ok(None), STATE_LOST),
    };
    let (replacements, cost): (Option<Vec<Replacement>>, _) = match replacements {
        Err(HomeError::Damaged(_) | HomeError::Expired(_)) => (None, STATE_LOST),
        other => (other?, cost),
    };
    let remedy = if replacements.is_some() { Remedy::SetAside } else { Remedy::None };
    match replacements.filter(|_| checkup.repair) {
        Some(replacements) => {
            for (position, Replacement { head, body }) in run.clone().zip(replacements) {
                replace_entry(&**home.store(), name, position, &head, &body)?;
            }
        }
        None => drop(checkup.unreadable.insert(name.to_owned())),
    }
    let more = match run.end - run.start {
        1 => String::new(),
        count => format!(", as are the {} after it", count - 1),
    };
    checkup.found(
        &checkup.subject(name),
        format!("{detail} and is beyond repair{more}; {cost}"),
        remedy,
    );
    Ok(())
}

const HISTORY_LOST: &str =
    "later entries hold the state, so only its history is lost, with any list of shipped objects";
const STATE_LOST: &str = "the state depends on it";

/// Whether the journal, from `from` on, cuts a task and finishes it. Tasks finish in order, so no
/// earlier entry then bears on what is left to do.
fn is_superseded(sequence: &dyn Sequence, from: Position) -> bool {
    let logged = read_events::<Vec<Event>>(sequence, from, usize::MAX).unwrap_or_default();
    let mut events = logged.iter().flat_map(|logged| &logged.event);
    let first_cut =
        events.find_map(|it| if let Event::Cut(cut) = it { Some(cut.task) } else { None });
    first_cut.is_some_and(|task| {
        events.any(|it| matches!(it, Event::Done(done) if done.cut.task >= task))
    })
}
