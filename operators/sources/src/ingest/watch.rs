//! Keeps the list of a job's files up to date, and says which of them need a look.
//!
//! A *scan* lists everything, at a pace set by its own cost. Between scans a *glance* looks only
//! at the newest files and folders, so that following is prompt and still cheap among very many.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, mem};

use logferry_home::Home;
use logferry_record::Timestamp;

use super::names;
use super::registry::{DAY, Known};
use super::watched::{Calm, Outcome, Watched};
use crate::IngestSpec;
use crate::source::objects::{self, ListError};
use crate::source::{self, Location, Opened, Slot, Source, Stat, files};

/// How many of the newest files are kept open, and how many that have left may be besides.
const OPEN_FILES_MAX: usize = 64;
const GLANCED_FOLDERS_MAX: usize = 128;
/// How long a file that has left the paths stays open after its last change.
const HELD_FOR: Duration = Duration::from_secs(30);

/// When one kind of scan is due.
struct Pace {
    /// The shortest pause when nothing is happening, and the same in multiples of a scan's cost.
    idle: (Duration, u32),
    last: Option<(Instant, Duration)>,
    is_wanted: bool,
    /// When the last scan that succeeded began.
    as_of: Timestamp,
}

impl Pace {
    const IDLE_PAUSE_MAX: Duration = Duration::from_secs(60);
    const BUSY_COST_FACTOR: u32 = 10;

    fn new(pause: Duration, cost_factor: u32) -> Self {
        let as_of = Timestamp::default();
        Self { idle: (pause, cost_factor), last: None, is_wanted: false, as_of }
    }

    fn is_due(&self) -> bool {
        self.last.is_none_or(|(ended, cost)| {
            let idle = (cost * self.idle.1).clamp(self.idle.0, Self::IDLE_PAUSE_MAX);
            let busy = idle.min(cost * Self::BUSY_COST_FACTOR);
            ended.elapsed() >= if self.is_wanted { busy } else { idle }
        })
    }

    fn ran(&mut self, began: Instant) {
        (self.last, self.is_wanted) = (Some((Instant::now(), began.elapsed())), false);
    }
}

pub(super) struct Watch<'a> {
    spec: &'a IngestSpec,
    home: &'a Home,
    follow: bool,
    pub files: HashMap<Slot, Watched>,
    /// The files on which something is owed.
    pending: HashSet<Slot>,
    open: Vec<Slot>,
    folders: Vec<(PathBuf, Stat)>,
    local: Pace,
    remote: Pace,
    /// Whether the last look was a scan. Only then can a file be called new or gone.
    pub is_fresh: bool,
    /// Whether files may have gone since the registry last heard.
    pub has_losses: bool,
    file_failures: HashMap<Slot, String>,
    folder_failures: Vec<String>,
    bucket_failures: Vec<ListError>,
}

impl<'a> Watch<'a> {
    pub fn new(spec: &'a IngestSpec, home: &'a Home, follow: bool) -> Self {
        Self {
            spec,
            home,
            follow,
            files: HashMap::new(),
            pending: HashSet::new(),
            open: Vec::new(),
            folders: Vec::new(),
            local: Pace::new(Duration::from_secs(1), 200),
            remote: Pace::new(Duration::from_secs(5), 20),
            is_fresh: false,
            has_losses: true,
            file_failures: HashMap::new(),
            folder_failures: Vec::new(),
            bucket_failures: Vec::new(),
        }
    }

    pub fn look(&mut self) {
        self.glance();
        let is_remote_due =
            self.spec.urls().next().is_some() && (!self.follow || self.remote.is_due());
        if is_remote_due {
            self.scan_buckets();
        }
        self.is_fresh = !self.follow || is_remote_due || self.local.is_due();
        if self.is_fresh {
            self.scan_folders();
        }
    }

    pub fn want_scan(&mut self) {
        self.local.is_wanted = true;
    }

    fn glance(&mut self) {
        let now = self.home.now();
        for slot in &self.open {
            if let Some(watched) = self.files.get_mut(slot)
                && let Some(Ok(metadata)) = watched.handle().map(fs::File::metadata)
                && watched.observe(Stat::of(&metadata), true, now)
            {
                self.pending.insert(*slot);
            }
        }
        let has_changed = |(path, stat): &(PathBuf, Stat)| {
            !fs::metadata(path).is_ok_and(|now| Stat::of(&now).version == stat.version)
        };
        self.local.is_wanted = self.local.is_wanted || self.folders.iter().any(has_changed);
    }

    fn scan_buckets(&mut self) {
        let (began, now) = (Instant::now(), self.home.now());
        let mut listed = HashSet::new();
        self.bucket_failures.clear();
        for url in self.spec.urls() {
            match objects::list(url) {
                Ok(sources) => {
                    listed.extend(sources.into_iter().map(|it| self.take_in(it, true, now)))
                }
                Err(error) => self.bucket_failures.push(error),
            }
        }
        if self.bucket_failures.is_empty() {
            self.remove(|slot, watched| watched.source.is_object() && !listed.contains(&slot));
            self.remote.as_of = now;
        }
        self.remote.ran(began);
    }

    fn scan_folders(&mut self) {
        let (began, now, home) = (Instant::now(), self.home.now(), self.home.to_string());
        let listing =
            files::list(&self.spec.directory, self.spec.local_paths(), Some(home.as_ref()));
        let mut listed = HashSet::with_capacity(listing.sources.len());
        for source in listing.sources {
            if listed.insert(source.stat.slot) {
                self.take_in(source, true, now);
            }
        }
        let strays =
            self.files.iter().filter(|(slot, it)| !it.is_matched && !listed.contains(slot));
        let strays: Vec<_> = strays.filter_map(|(_, watched)| stray_again(watched, now)).collect();
        listed.extend(strays.into_iter().map(|source| self.take_in(source, false, now)));

        let mut held = 0;
        self.remove(|slot, watched| {
            watched.is_listed = watched.source.is_object() || listed.contains(&slot);
            if watched.is_listed || watched.handle().is_none() {
                return !watched.is_listed;
            }
            held += 1;
            watched.is_done() && (watched.silence() >= HELD_FOR || held > OPEN_FILES_MAX)
        });
        self.folder_failures = listing.failures;
        if self.follow {
            self.folders = listing.folders;
            self.folders.sort_by_key(|(_, stat)| Reverse(stat.touched));
            self.folders.truncate(GLANCED_FOLDERS_MAX);
            self.open_the_newest(OPEN_FILES_MAX.min((2 * OPEN_FILES_MAX).saturating_sub(held)));
        }
        self.local.as_of = now;
        self.local.ran(began);
    }

    fn take_in(&mut self, source: Source, is_matched: bool, now: Timestamp) -> Slot {
        let (slot, may_grow) = (source.stat.slot, self.follow && !source.is_object());
        let Some(watched) = self.files.get_mut(&slot) else {
            let absent_at = if source.is_object() { self.remote.as_of } else { self.local.as_of };
            let mut watched = Watched::new(source, may_grow, absent_at, now);
            watched.is_matched = is_matched;
            self.files.insert(slot, watched);
            self.pending.insert(slot);
            return slot;
        };
        if watched.observe(source.stat, may_grow, now) {
            self.pending.insert(slot);
        }
        (watched.source.name, watched.is_matched) = (source.name, is_matched);
        match (&mut watched.source.location, source.location) {
            (Location::Held(held_at, _), Location::Path(path)) => *held_at = path,
            (location, new) => *location = new,
        }
        slot
    }

    fn remove(&mut self, mut is_gone: impl FnMut(Slot, &mut Watched) -> bool) {
        for (slot, _) in self.files.extract_if(|slot, watched| is_gone(*slot, watched)) {
            self.pending.remove(&slot);
            self.file_failures.remove(&slot);
            self.has_losses = true;
        }
    }

    fn open_the_newest(&mut self, count: usize) {
        let listed = self.files.iter().filter(|(_, it)| it.is_listed && !it.source.is_object());
        let mut newest: Vec<_> =
            listed.map(|(slot, it)| (it.source.stat.modified, *slot)).collect();
        if newest.len() > count {
            newest.select_nth_unstable_by_key(count, |(modified, _)| Reverse(*modified));
        }
        let mut wanted: Vec<Slot> = newest.iter().take(count).map(|(_, slot)| *slot).collect();
        for slot in mem::take(&mut self.open) {
            match self.files.get_mut(&slot) {
                Some(watched) if !watched.is_listed => wanted.push(slot),
                Some(Watched { source, .. }) if !wanted.contains(&slot) => {
                    if let Location::Held(path, _) = &mut source.location {
                        source.location = Location::Path(mem::take(path));
                    }
                }
                _ => {}
            }
        }
        for slot in &wanted {
            // A file that does not open is reported when it is read.
            if let Some(Watched { source, .. }) = self.files.get_mut(slot)
                && let Location::Path(path) = &source.location
                && let Ok(Opened::File(file)) = source.open()
            {
                source.location = Location::Held(path.clone(), Arc::new(file));
            }
        }
        self.open = wanted;
    }

    /// Looks beside files that have gone for the same files under names that the paths do not
    /// match, and for what rotation may have made of them.
    pub fn adopt_strays(&mut self, gone: &[&Known]) {
        let mut by_folder = HashMap::<&str, (HashMap<Slot, &Known>, HashSet<&str>)>::new();
        for known in gone.iter().filter(|known| !source::is_url(&known.path)) {
            let (folder, name) = names::split(&known.path);
            let (slots, names) = by_folder.entry(folder).or_default();
            slots.extend(known.slot.map(|slot| (slot, *known)));
            names.insert(name);
        }
        let now = self.home.now();
        for (folder, (slots, names)) in by_folder {
            let entries = fs::read_dir(files::or_current(Path::new(folder))).into_iter().flatten();
            for entry in entries.flatten() {
                let Some(metadata) = entry.metadata().ok().filter(|it| it.is_file()) else {
                    continue;
                };
                let source = Source::at(Path::new(folder).join(entry.file_name()), &metadata);
                let is_stray = match slots.get(&source.stat.slot) {
                    _ if self.files.contains_key(&source.stat.slot) => false,
                    Some(known) if known.is_stray => {
                        !known.is_whole || now.since(source.stat.modified) < DAY
                    }
                    // If it has not moved, then the paths were edited to leave it out.
                    Some(known) => known.path != source.name,
                    None => {
                        let originals = names::before_rotation(names::split(&source.name).1);
                        originals.iter().any(|original| names.contains(original.as_str()))
                    }
                };
                if is_stray {
                    self.take_in(source, false, now);
                }
            }
        }
    }

    pub fn due(&self) -> impl Iterator<Item = &Watched> {
        self.pending().filter(|watched| watched.is_due())
    }

    /// The files that are kept open: the newest, and those that have just left.
    pub fn open_files(&self) -> impl Iterator<Item = &Watched> {
        self.open.iter().filter_map(|slot| self.files.get(slot))
    }

    pub fn settle(&mut self, slot: Slot, outcome: Outcome) {
        let Some(watched) = self.files.get_mut(&slot) else { return };
        match outcome {
            Outcome::Done => {
                watched.was_read(Calm::Settled, true);
                self.file_failures.remove(&slot);
            }
            Outcome::Partly { calm, has_advanced } => {
                watched.was_read(calm, has_advanced);
                if has_advanced {
                    self.file_failures.remove(&slot);
                }
            }
            // A run that does not follow paces its rounds, and needs no pause for each file.
            Outcome::Wait if !self.follow => {}
            Outcome::Wait => {
                watched.put_off();
                self.remote.is_wanted |= watched.source.is_object();
                self.local.is_wanted = true;
            }
            Outcome::Rejected(failure) => {
                watched.was_read(Calm::Settled, false);
                self.file_failures.insert(slot, failure);
            }
            Outcome::Unreadable(failure) => {
                if self.follow {
                    watched.put_off();
                } else if !watched.source.is_object() {
                    watched.was_read(Calm::Settled, false);
                }
                self.file_failures.insert(slot, failure);
            }
            Outcome::Dismissed => {
                self.files.remove(&slot);
                self.file_failures.remove(&slot);
            }
        }
        if self.files.get(&slot).is_none_or(Watched::is_done) {
            self.pending.remove(&slot);
        }
    }

    /// The files on which something is owed.
    pub fn pending(&self) -> impl Iterator<Item = &Watched> {
        self.pending.iter().map(|slot| &self.files[slot])
    }

    pub fn is_bucket_unavailable(&self) -> bool {
        self.bucket_failures.iter().any(|error| matches!(error, ListError::Unavailable(_)))
            || self.pending().any(|watched| {
                watched.source.is_object()
                    && self.file_failures.contains_key(&watched.source.stat.slot)
            })
    }

    pub fn failures(&self) -> Vec<String> {
        let local = self.file_failures.values().chain(&self.folder_failures).cloned();
        local.chain(self.bucket_failures.iter().map(ToString::to_string)).collect()
    }

    /// Everything that was in the readable files at this time is delivered.
    pub fn caught_up(&self) -> Option<Timestamp> {
        let listed = self.spec.urls().next().map_or(self.local.as_of, |_| self.remote.as_of);
        let owed = self.pending().filter_map(Watched::holds_back_to);
        Some(owed.fold(listed.min(self.local.as_of), Ord::min))
            .filter(|it| *it != Timestamp::default())
    }
}

/// A stray as it is now, unless it has moved on or nobody has written to it for a day.
fn stray_again(watched: &Watched, now: Timestamp) -> Option<Source> {
    let (Location::Path(path) | Location::Held(path, _)) = &watched.source.location else {
        return None;
    };
    let source = Source::at(path.clone(), &fs::metadata(path).ok()?);
    let is_alive = !watched.is_done() || now.since(source.stat.modified) < DAY;
    (source.stat.slot == watched.source.stat.slot && is_alive).then_some(source)
}
