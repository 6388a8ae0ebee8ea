//! Keeps the list of a job's files up to date, and says which of them are due to be read.
//!
//! A *scan* lists everything, at an interval that follows its own cost. Between scans only the
//! newest files and folders are polled, so that following is prompt and still cheap among very many.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, mem};

use logferry_home::Home;
use logferry_record::Timestamp;
use logferry_runtime::Clock;

use super::registry::{KnownFile, Registry};
use super::watched::{FileOutcome, Stability, WatchedFile};
use super::{names, unmatched};
use crate::listing::file::{FileId, ListedFile, Location, Opened, Stat, Version};
use crate::listing::local;
use crate::listing::objects::{self, ListError};
use crate::listing::patterns::Exclusions;
use crate::spec::IngestSpec;

/// How many of the newest files are kept open, and how many unlisted ones may be open besides.
const OPEN_FILES_MAX: usize = 64;
const POLLED_FOLDERS_MAX: usize = 128;
/// How long a file that is no longer listed stays open after its last change.
const UNLISTED_KEPT_FOR: Duration = Duration::from_secs(30);

/// When one kind of scan is due.
#[derive(Default)]
struct ScanSchedule {
    /// The shortest interval when nothing is happening, and the same in multiples of a scan's cost.
    idle: (Duration, u32),
    /// When the last scan ended, and how long it took.
    last: Option<(Instant, Duration)>,
    is_requested: bool,
    /// When the last scan that succeeded began.
    as_of: Timestamp,
}

impl ScanSchedule {
    const IDLE_INTERVAL_MAX: Duration = Duration::from_secs(60);
    const REQUESTED_COST_FACTOR: u32 = 10;

    fn is_due(&self, now: Instant) -> bool {
        self.last.is_none_or(|(ended, cost)| {
            let idle = (cost * self.idle.1).clamp(self.idle.0, Self::IDLE_INTERVAL_MAX);
            let requested = idle.min(cost * Self::REQUESTED_COST_FACTOR);
            now - ended >= if self.is_requested { requested } else { idle }
        })
    }

    fn ran(&mut self, began: Instant, ended: Instant) {
        (self.last, self.is_requested) = (Some((ended, ended - began)), false);
    }
}

struct FileFailure {
    message: String,
    /// Whether it could not be opened or fetched, as opposed to having bad content.
    is_unreadable: bool,
}

pub(super) struct Watcher {
    spec: IngestSpec,
    /// The home's place, which a scan leaves out.
    home: PathBuf,
    pub clock: Arc<dyn Clock>,
    pub follows: bool,
    /// Boxed, since up to half of a map's places are empty.
    pub files: HashMap<FileId, Box<WatchedFile>>,
    /// The files that have not been read to their end.
    pending: HashSet<FileId>,
    /// The pending files that no round is to read, as they were when a backfill took them.
    pub deferred: HashMap<FileId, Version>,
    exclusions: Exclusions,
    open: Vec<FileId>,
    folders: Vec<(PathBuf, Stat)>,
    local: ScanSchedule,
    remote: ScanSchedule,
    /// Whether the last refresh was a scan. Only then can a file be called new or gone.
    pub is_fresh: bool,
    /// Whether files may have gone that the registry still has.
    pub has_removals: bool,
    file_failures: HashMap<FileId, FileFailure>,
    folder_failures: Vec<String>,
    bucket_failures: Vec<ListError>,
}

impl Watcher {
    pub fn new(spec: IngestSpec, home: &Home, follows: bool) -> Self {
        let schedule = |seconds, cost_factor| ScanSchedule {
            idle: (Duration::from_secs(seconds), cost_factor),
            ..ScanSchedule::default()
        };
        Self {
            exclusions: spec.exclusions(),
            deferred: HashMap::new(),
            spec,
            home: home.to_string().into(),
            clock: home.clock().clone(),
            follows,
            files: HashMap::new(),
            pending: HashSet::new(),
            open: Vec::new(),
            folders: Vec::new(),
            local: schedule(1, 200),
            remote: schedule(5, 20),
            is_fresh: false,
            has_removals: true,
            file_failures: HashMap::new(),
            folder_failures: Vec::new(),
            bucket_failures: Vec::new(),
        }
    }

    /// Polls the newest files, and scans if that is due. A drain always scans.
    pub fn refresh(&mut self) {
        self.poll_newest();
        let (now, has_urls) = (self.clock.instant(), self.spec.urls().next().is_some());
        let is_remote_due = has_urls && (!self.follows || self.remote.is_due(now));
        if is_remote_due {
            self.scan_buckets();
        }
        self.is_fresh = !self.follows || is_remote_due || self.local.is_due(now);
        if self.is_fresh {
            self.scan_folders();
        }
    }

    /// Brings the next scan forward.
    pub fn request_scan(&mut self) {
        self.local.is_requested = true;
    }

    /// Makes the next refresh a scan. With a listing older than the registry, files that another
    /// process has just found would seem to be gone.
    pub fn invalidate(&mut self) {
        (self.local.last, self.remote.last, self.has_removals) = (None, None, true);
        // Another process may have stored what a file held before it was truncated. Only a new look
        // at it shows that this content has moved, and that its copy is not a new file.
        for (file_id, file) in &mut self.files {
            if file.listed.stat.size == 0 && file.read_in.take().is_some() {
                self.pending.insert(*file_id);
            }
        }
    }

    fn poll_newest(&mut self) {
        let now = self.clock.now();
        for file_id in &self.open {
            if let Some(file) = self.files.get_mut(file_id)
                && let Some(Ok(metadata)) = file.handle().map(fs::File::metadata)
                && file.observe(Stat::of(&metadata), true, now)
            {
                self.pending.insert(*file_id);
            }
        }
        let has_changed = |(path, stat): &(PathBuf, Stat)| {
            !fs::metadata(path).is_ok_and(|now| Stat::of(&now).version == stat.version)
        };
        self.local.is_requested = self.local.is_requested || self.folders.iter().any(has_changed);
    }

    fn scan_buckets(&mut self) {
        let (began, now) = (self.clock.instant(), self.clock.now());
        let mut listed = HashSet::new();
        self.bucket_failures.clear();
        for result in Vec::from_iter(
            self.spec.urls().map(|url| objects::list(url, &self.spec.bucket, &self.exclusions)),
        ) {
            match result {
                Ok(files) => listed.extend(files.into_iter().map(|it| self.upsert(it, true, now))),
                Err(error) => self.bucket_failures.push(error),
            }
        }
        if self.bucket_failures.is_empty() {
            self.remove(|file_id, file| file.listed.is_object() && !listed.contains(&file_id));
            self.remote.as_of = now;
        }
        self.remote.ran(began, self.clock.instant());
    }

    fn scan_folders(&mut self) {
        let (began, now) = (self.clock.instant(), self.clock.now());
        let listing = local::list(
            &self.spec.directory,
            self.spec.local_paths(),
            &self.exclusions,
            Some(&self.home),
        );
        self.name_rotated_files(&listing.files);
        let mut listed = HashSet::with_capacity(listing.files.len());
        for file in listing.files {
            if listed.insert(file.stat.file_id) {
                self.upsert(file, true, now);
            }
        }
        let rotated = self.files.iter().filter(|(id, it)| !it.is_matched && !listed.contains(id));
        let rotated = Vec::from_iter(rotated.filter_map(|(_, it)| unmatched::relist(it, now)));
        listed.extend(rotated.into_iter().map(|file| self.upsert(file, false, now)));

        // An unlisted file that is open stays until it has been read, and its writer has left it.
        let mut unlisted = 0;
        self.remove(|file_id, file| {
            file.is_listed = file.listed.is_object() || listed.contains(&file_id);
            if file.is_listed || file.handle().is_none() {
                return !file.is_listed;
            }
            unlisted += 1;
            file.is_done() && (file.silence() >= UNLISTED_KEPT_FOR || unlisted > OPEN_FILES_MAX)
        });
        self.folder_failures = listing.failures;
        if self.follows {
            self.folders = listing.folders;
            self.folders.sort_by_key(|(_, stat)| Reverse(stat.touched));
            self.folders.truncate(POLLED_FOLDERS_MAX);
            self.open_newest(OPEN_FILES_MAX.min((2 * OPEN_FILES_MAX).saturating_sub(unlisted)));
        }
        if self.folder_failures.is_empty() {
            self.local.as_of = now;
        }
        self.local.ran(began, self.clock.instant());
    }

    /// Notes the place in its log of each open file that the new `listing` lacks. Later scans could
    /// not tell, since the file still has the live name.
    fn name_rotated_files(&mut self, listing: &[ListedFile]) {
        let mut gone: HashSet<_> = self.open.iter().copied().collect();
        listing.iter().for_each(|file| _ = gone.remove(&file.stat.file_id));
        for file_id in gone {
            let Some(file) = self.files.get(&file_id).filter(|it| it.is_listed) else { continue };
            let before = self.files.values().map(|it| &*it.listed.name);
            let now = listing.iter().map(|it| &*it.name);
            let name = names::rotated_to(&file.listed.name, before, now).map(String::from);
            self.files.entry(file_id).and_modify(|file| file.rotated_name = name);
        }
    }

    fn upsert(&mut self, listed: ListedFile, is_matched: bool, now: Timestamp) -> FileId {
        let (file_id, may_grow) = (listed.stat.file_id, self.follows && !listed.is_object());
        let Some(file) = self.files.get_mut(&file_id) else {
            let absent_at = if listed.is_object() { self.remote.as_of } else { self.local.as_of };
            let mut file = WatchedFile::new(listed, may_grow, absent_at, now, &self.clock);
            file.is_matched = is_matched;
            self.files.insert(file_id, file.into());
            self.pending.insert(file_id);
            return file_id;
        };
        if file.observe(listed.stat, may_grow, now) {
            self.pending.insert(file_id);
        }
        (file.listed.name, file.is_matched, file.rotated_name) = (listed.name, is_matched, None);
        match (&mut file.listed.location, listed.location) {
            (Location::Open(old_path, _), Location::Path(path)) => *old_path = path,
            (location, new) => *location = new,
        }
        file_id
    }

    fn remove(&mut self, mut is_gone: impl FnMut(FileId, &mut WatchedFile) -> bool) {
        for (file_id, _) in self.files.extract_if(|file_id, file| is_gone(*file_id, file)) {
            self.pending.remove(&file_id);
            self.file_failures.remove(&file_id);
            self.has_removals = true;
        }
    }

    /// Keeps the `count` newest files and the unlisted ones open, and closes the others.
    fn open_newest(&mut self, count: usize) {
        let local = self.files.iter().filter(|(_, it)| it.is_listed && !it.listed.is_object());
        let mut newest = Vec::from_iter(local.map(|(id, it)| (it.listed.stat.modified, *id)));
        if newest.len() > count {
            newest.select_nth_unstable_by_key(count, |(modified, _)| Reverse(*modified));
        }
        let mut wanted = Vec::from_iter(newest.iter().take(count).map(|(_, file_id)| *file_id));
        for file_id in mem::take(&mut self.open) {
            match self.files.get_mut(&file_id).map(Box::as_mut) {
                Some(file) if !file.is_listed => wanted.push(file_id),
                Some(WatchedFile { listed, .. }) if !wanted.contains(&file_id) => {
                    if let Location::Open(path, _) = &mut listed.location {
                        listed.location = Location::Path(mem::take(path));
                    }
                }
                _ => {}
            }
        }
        for file_id in &wanted {
            // A file that does not open is reported when it is read.
            if let Some(listed) = self.files.get_mut(file_id).map(|it| &mut it.listed)
                && let Location::Path(path) = &listed.location
                && let Ok(Opened::File(file)) = listed.open()
            {
                listed.location = Location::Open(path.clone(), Arc::new(file));
            }
        }
        self.open = wanted;
    }

    /// Adds what rotation may have made of files that are `gone`, outside the job's paths.
    pub fn add_rotated_files(&mut self, gone: &[&KnownFile]) {
        let now = self.clock.now();
        for file in unmatched::find(gone, now) {
            if !self.files.contains_key(&file.stat.file_id) {
                self.upsert(file, false, now);
            }
        }
    }

    /// Notes each open file's registry entry, in case another process moves it to another file.
    pub fn remember_contents(&mut self, registry: &Registry) {
        for file_id in &self.open {
            if let (Some(file), Some((id, _))) =
                (self.files.get_mut(file_id), registry.last_in(*file_id))
            {
                file.content = Some(id);
            }
        }
    }

    /// Takes in how a round ended for a file.
    pub fn record(&mut self, file_id: FileId, outcome: FileOutcome) {
        self.deferred.remove(&file_id);
        let Some(file) = self.files.get_mut(&file_id) else { return };
        match outcome {
            FileOutcome::Unfinished => {}
            FileOutcome::Done => {
                file.was_read(Stability::Settled, true);
                self.file_failures.remove(&file_id);
            }
            FileOutcome::Partial { stability, has_advanced } => {
                file.was_read(stability, has_advanced);
                if has_advanced || self.is_unreadable(file_id) {
                    self.file_failures.remove(&file_id);
                }
            }
            // A drain backs off between its rounds, and needs no backoff for each file.
            FileOutcome::Wait if !self.follows => {}
            FileOutcome::Wait => {
                file.postpone();
                self.remote.is_requested |= file.listed.is_object();
                self.local.is_requested = true;
            }
            FileOutcome::Rejected(message) => {
                file.was_read(Stability::Settled, false);
                self.file_failures.insert(file_id, FileFailure { message, is_unreadable: false });
            }
            FileOutcome::Unreadable(message) => {
                if self.follows {
                    file.postpone();
                } else if !file.listed.is_object() {
                    file.was_read(Stability::Settled, false);
                }
                self.file_failures.insert(file_id, FileFailure { message, is_unreadable: true });
            }
            FileOutcome::Ignored => {
                self.files.remove(&file_id);
                self.file_failures.remove(&file_id);
            }
        }
        if self.files.get(&file_id).is_none_or(|it| it.is_done()) {
            self.pending.remove(&file_id);
        }
    }

    /// The files that have not been read to their end.
    pub fn pending(&self) -> impl Iterator<Item = &WatchedFile> {
        self.pending.iter().map(|file_id| &*self.files[file_id])
    }

    pub fn due(&self) -> impl Iterator<Item = &WatchedFile> {
        self.pending().filter(|file| file.is_due() && !self.is_deferred(file))
    }

    pub fn is_deferred(&self, file: &WatchedFile) -> bool {
        self.deferred.contains_key(&file.listed.stat.file_id)
    }

    /// The pending files, and those that have failed.
    pub fn unfinished(&self) -> impl Iterator<Item = &WatchedFile> {
        let failed = self.file_failures.keys().filter(|file_id| !self.pending.contains(file_id));
        self.pending().chain(failed.map(|file_id| &*self.files[file_id]))
    }

    /// The files that are kept open: the newest, and those that were listed until just now.
    pub fn open_files(&self) -> impl Iterator<Item = &WatchedFile> {
        self.open.iter().filter_map(|file_id| self.files.get(file_id).map(Box::as_ref))
    }

    /// The file in which `known` was last seen, if that is still there.
    pub fn holder_of(&self, known: &KnownFile) -> Option<&WatchedFile> {
        self.files.get(&known.file_id?).map(Box::as_ref)
    }

    fn is_unreadable(&self, file_id: FileId) -> bool {
        self.file_failures.get(&file_id).is_some_and(|failure| failure.is_unreadable)
    }

    pub fn is_bucket_unavailable(&self) -> bool {
        let has_failed = |file: &WatchedFile| {
            file.listed.is_object() && self.file_failures.contains_key(&file.listed.stat.file_id)
        };
        self.bucket_failures.iter().any(|error| matches!(error, ListError::Unavailable(_)))
            || self.pending().any(has_failed)
    }

    /// Whether every folder and bucket could be listed, and every file opened.
    pub fn could_read_all(&self) -> bool {
        self.folder_failures.is_empty()
            && self.bucket_failures.is_empty()
            && !self.file_failures.values().any(|failure| failure.is_unreadable)
    }

    pub fn failures(&self) -> Vec<String> {
        let files = self.file_failures.values().map(|failure| &failure.message);
        let local = files.chain(&self.folder_failures).cloned();
        local.chain(self.bucket_failures.iter().map(ToString::to_string)).collect()
    }

    /// A message, if the last scan found no file.
    pub fn no_match(&self) -> Option<String> {
        let has_match = self.files.values().any(|file| file.is_matched && file.is_listed);
        (self.local.last.is_some() && !has_match).then(|| {
            let IngestSpec { paths, directory, .. } = &self.spec;
            let is_relative = self.spec.local_paths().any(|path| !path.starts_with('/'));
            let place = is_relative.then(|| format!(" in {}", directory.display()));
            let apart = if self.spec.exclude.is_empty() { "" } else { ", apart from `exclude`" };
            format!("no file matches {}{}{apart}", paths.join(", "), place.unwrap_or_default())
        })
    }

    /// The watermark: all that was in the files at this time is stored, apart from bad content.
    pub fn caught_up(&self) -> Option<Timestamp> {
        let listed = self.spec.urls().next().map_or(self.local.as_of, |_| self.remote.as_of);
        let holds_back =
            |file: &&WatchedFile| !file.is_stuck() || self.is_unreadable(file.listed.stat.file_id);
        let pending = self.pending().filter(holds_back).map(|file| file.delivered_as_of);
        Some(pending.fold(listed.min(self.local.as_of), Ord::min))
            .filter(|time| *time != Timestamp::default())
    }
}
