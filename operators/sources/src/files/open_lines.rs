//! Follows a container's unfinished lines from one file of its log to the next.
//!
//! Such lines are a part of one registry entry at a time. They leave it in the journal entry that
//! stores them, or that stores the next file's first chunk, so each is stored once.

use std::collections::{HashMap, HashSet};

use logferry_home::Id;
use logferry_parse::{ReadPosition, Reader};
use logferry_record::HashRange;

use super::names::{log_of, rotation_order, sort_within_logs};
use super::plan::PlannedRead;
use super::registry::{Change, KnownFile, Registry};
use super::watched::{SETTLED_AFTER, WatchedFile};
use super::watcher::Watcher;
use crate::events::ProgressReporter;
use crate::listing::file::PATH_TAG;
use crate::source::SourceBatch;

/// Lines that are open in the registry entry `id`.
#[derive(Clone)]
pub(super) struct Handover {
    pub id: Id,
    pub place: ReadPosition,
}

/// What comes before a new file in its log.
pub(super) enum Predecessor {
    /// An earlier read of the same round, by its index.
    Read(usize),
    Stored(Handover),
}

/// Puts each log's reads in the order of its rotation, and gives its new files their predecessors.
pub(super) fn link(
    mut reads: Vec<PlannedRead>,
    registry: &Registry,
    watcher: &Watcher,
) -> Vec<PlannedRead> {
    let listed = |read: &PlannedRead| &watcher.files[&read.file_id].listed;
    let planned: HashSet<_> = reads.iter().map(|read| read.file_id).collect();
    // A file that cannot be identified yet is read a little later, and the next file after it.
    let mut awaited = HashMap::<&str, Vec<&str>>::new();
    for file in watcher.pending().filter(|file| watcher.follows && is_unread(file, watcher)) {
        if !planned.contains(&file.listed.stat.file_id) {
            awaited.entry(log_of(&file.listed.name)).or_default().push(&file.listed.name);
        }
    }
    reads.retain(|read| {
        let name = &listed(read).name;
        let mut others = awaited.get(log_of(name)).into_iter().flatten();
        read.known.place.offset > 0 || others.all(|it| rotation_order(it) >= rotation_order(name))
    });

    // A file that is only open may still have the name of the one that has replaced it.
    let place = |read: &PlannedRead| (&*listed(read).name, watcher.files[&read.file_id].is_listed);
    let (mut reads, previous) = sort_within_logs(reads, place);
    let being_read: HashSet<_> = reads.iter().map(|read| read.id).collect();
    let mut stored = HashMap::<&str, Vec<_>>::new();
    for (id, known) in registry.with_open_lines().filter(|(id, _)| !being_read.contains(id)) {
        let name = watcher.holder_of(known).map_or(&known.path, |file| &file.listed.name);
        stored.entry(log_of(name)).or_default().push((rotation_order(name), id, known));
    }
    let orders = Vec::from_iter(reads.iter().map(|read| rotation_order(&listed(read).name)));
    for (read, previous) in reads.iter_mut().zip(previous) {
        if read.known.place.offset > 0 {
            continue;
        }
        let name = &listed(read).name;
        let earlier = stored.get(log_of(name)).into_iter().flatten();
        let latest = earlier
            .filter(|(order, ..)| *order <= rotation_order(name))
            .max_by_key(|(order, _, known)| (*order, known.modified));
        // A file that is not read in this round may lie between this one and the previous read.
        let previous = previous.filter(|&it| latest.is_none_or(|(order, ..)| *order <= orders[it]));
        let latest = latest.map(|&(_, id, known)| Handover { id, place: known.place.clone() });
        read.predecessor = previous.map(Predecessor::Read).or(latest.map(Predecessor::Stored));
    }
    reads
}

fn is_unread(file: &WatchedFile, watcher: &Watcher) -> bool {
    watcher.is_deferred(file) || (file.read_in.is_none() && !file.is_stuck())
}

/// A batch of open lines that nothing has continued for a minute, if there are any.
pub(super) fn close_abandoned(
    reader: &Reader,
    registry: &Registry,
    watcher: &Watcher,
    ranges: &[HashRange],
    reporter: &mut ProgressReporter,
) -> Option<SourceBatch<Change>> {
    let now = watcher.clock.now();
    let is_silent = |(_, known): &(Id, &KnownFile)| {
        now.since(known.modified).max(known.modified.since(now)) >= SETTLED_AFTER
    };
    let mut silent = registry.with_open_lines().filter(is_silent).peekable();
    silent.peek()?;
    let unread = watcher.pending().filter(|file| is_unread(file, watcher));
    let unread_logs: HashSet<_> = unread.map(|file| log_of(&file.listed.name)).collect();
    let (id, known) = silent.find(|(_, known)| {
        let name = watcher.holder_of(known).map_or(&known.path, |file| &file.listed.name);
        !unread_logs.contains(log_of(name))
    })?;
    let tags = vec![(PATH_TAG.into(), known.path.clone())];
    let chunk = reader.close_lines(&known.place, &known.path, tags, ranges);
    chunk.notices.iter().for_each(|notice| reporter.notice(notice));
    Some(SourceBatch {
        batches: chunk.batches,
        counts: chunk.counts,
        ranges: ranges.to_vec(),
        ..SourceBatch::of_changes(vec![Change::LinesClosed(id)])
    })
}

/// Says, at the end of a drain, which lines are left to a later run.
pub(super) fn report_held(registry: &Registry, reporter: &mut ProgressReporter) {
    for (_, known) in registry.with_open_lines() {
        reporter.notice(format_args!(
            "{}: its last line is unfinished and is not stored yet; a later run stores it once the \
             rest has come, or the file has been silent for {SETTLED_AFTER:?}",
            known.path
        ));
    }
}
