//! Follows a container's unfinished lines from one file of its log to the next.
//!
//! Such lines are a part of one registry entry at a time. They leave it in the journal entry that
//! stores them, or that stores the next file's first chunk, so each is stored once.

use std::cmp;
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
pub(super) fn link<'a>(
    mut reads: Vec<PlannedRead>,
    registry: &'a Registry,
    watcher: &'a Watcher,
) -> Vec<PlannedRead> {
    let planned: HashSet<_> = reads.iter().map(|read| read.file_id).collect();
    // A file that cannot be identified yet is read a little later, and the next file after it.
    let unread = watcher.pending().filter(|file| watcher.follows && is_unread(file, watcher));
    let waiting = Vec::from_iter(unread.filter(|it| !planned.contains(&it.listed.stat.file_id)));
    let mut awaited = HashMap::<&str, Vec<&str>>::new();
    for file in &waiting {
        awaited.entry(log_of(&file.listed.name)).or_default().push(latest_name(file));
    }
    // A file that is only open, or gone, may have had the live name when it was last listed. If its
    // archive is not known, it comes before every listed file of its log that is yet to be started.
    let mut first_unread = HashMap::<&str, &str>::new();
    let new = reads.iter().filter(|read| read.known.place.offset == 0);
    let new = new.map(|read| &*watcher.files[&read.file_id]);
    for file in new.chain(waiting.iter().copied()).filter(|file| file.is_listed) {
        let name = &*file.listed.name;
        let first = first_unread.entry(log_of(name)).or_insert(name);
        *first = cmp::min_by_key(*first, name, |name| rotation_order(name));
    }
    let sort_name = |name: &'a str, is_listed: bool| match first_unread.get(log_of(name)) {
        Some(&first) if !is_listed && name == log_of(name) => first,
        _ => name,
    };
    let place = |read: &PlannedRead| {
        let file = &watcher.files[&read.file_id];
        (sort_name(latest_name(file), file.is_listed), file.is_listed)
    };
    reads.retain(|read| {
        let (name, _) = place(read);
        let mut others = awaited.get(log_of(name)).into_iter().flatten();
        read.known.place.offset > 0 || others.all(|it| rotation_order(it) >= rotation_order(name))
    });

    let (mut reads, previous) = sort_within_logs(reads, place);
    let being_read: HashSet<_> = reads.iter().map(|read| read.id).collect();
    let mut stored = HashMap::<&str, Vec<_>>::new();
    for (id, known) in registry.with_open_lines().filter(|(id, _)| !being_read.contains(id)) {
        let name = match watcher.holder_of(known) {
            Some(file) => sort_name(latest_name(file), file.is_listed),
            None => sort_name(&known.path, false),
        };
        stored.entry(log_of(name)).or_default().push((rotation_order(name), id, known));
    }
    let orders = Vec::from_iter(reads.iter().map(|read| rotation_order(place(read).0)));
    for (read, previous) in reads.iter_mut().zip(previous) {
        if read.known.place.offset > 0 {
            continue;
        }
        let name = latest_name(&watcher.files[&read.file_id]);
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

fn latest_name(file: &WatchedFile) -> &str {
    file.rotated_name.as_ref().unwrap_or(&file.listed.name)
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
