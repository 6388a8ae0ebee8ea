//! Identifies a file that does not continue its own registry entry. In this order, it is:
//!
//! 1. already stored, if it is open but unlisted and another process has read its archive or copy;
//! 2. a copy, if it has the rotated name of a file that is still there, and is a prefix of that file;
//! 3. an orphan's successor, if it starts with all that was stored of the orphan;
//! 4. a copy, if it has an orphan's rotated name and is evidently a prefix of that orphan;
//! 5. a copy, if it is an archive of a prefix of a file that was deleted but is still open;
//! 6. new, once it has had a moment to become one of the above.
//!
//! Equal content alone never makes a copy, since two logs can say the same. A file is recorded as a
//! copy only when all of it is stored. Until then it waits, and may yet become a successor.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::io;
use std::time::Duration;

use logferry_home::Id;
use logferry_parse::ReadPosition;

use super::names;
use super::probe::Probe;
use super::registry::{KnownFile, Registry};
use super::watched::{FileOutcome, Stability, WatchedFile};
use super::watcher::Watcher;
use crate::listing::file::{FileId, has_moved};

/// An archive has to be decompressed from its start for every comparison, so one that is being written
/// is left alone for up to this long.
pub(super) const ARCHIVE_WAIT: Duration = Duration::from_secs(60);
/// Less content than this is too easily the same by chance to identify a successor by itself.
const DISTINCTIVE_BYTES: u64 = 1 << 10;
/// How long a growing file is left alone while it may be an unfinished copy.
const POSSIBLE_COPY_WAIT: Duration = Duration::from_secs(5);
/// The longest that a rotation is taken to need from the end of its copy to the truncation.
const ROTATION_TIME_MAX: Duration = Duration::from_secs(600);

/// What a file is.
pub(super) enum Identity {
    /// None of it is stored.
    New,
    /// It starts with `known`, or is just that.
    Holds { id: Id, known: KnownFile, is_complete: bool },
    /// All of it was stored from another file.
    Copy { known: KnownFile, original: String },
    /// There is nothing to read or to remember.
    NoRead(FileOutcome),
}

impl Identity {
    /// [`Self::Holds`], if the file does.
    pub fn if_holding(probe: &Probe, id: Id, known: &KnownFile) -> io::Result<Option<Self>> {
        let archive_hash = probe.archive_hash()?;
        let is_same_archive = archive_hash.is_some() && archive_hash == known.archive_hash;
        let holds = is_same_archive
            || (probe.starts_with(&known.fingerprint, &known.place)?
                && (!known.is_copy || probe.end()?.place.offset == known.place.offset));
        let is_complete = is_same_archive || known.is_copy;
        Ok(holds.then(|| {
            let archive_hash = archive_hash.filter(|_| is_complete);
            let known = KnownFile { archive_hash, is_archive: probe.is_archive, ..known.clone() };
            Self::Holds { id, known, is_complete }
        }))
    }

    fn copy(probe: &Probe, end: ReadPosition, original: &str) -> io::Result<Self> {
        let known = KnownFile {
            fingerprint: probe.fingerprint.up_to(end.offset),
            place: end,
            archive_hash: probe.archive_hash()?,
            is_archive: probe.is_archive,
            ..KnownFile::default()
        };
        Ok(Self::Copy { known, original: original.to_owned() })
    }
}

pub(super) struct Identifier<'a> {
    registry: &'a Registry,
    watcher: &'a Watcher,
    overwritten: &'a HashSet<Id>,
    by_name: HashMap<&'a str, Vec<&'a WatchedFile>>,
    /// By the first hash of their fingerprints.
    orphans: HashMap<Option<u64>, Vec<(Id, &'a KnownFile)>>,
    continued: HashSet<Id>,
    /// Deleted files that are still open, and whose content has a successor.
    pub superseded: Vec<FileId>,
}

impl<'a> Identifier<'a> {
    pub fn new(
        registry: &'a Registry,
        watcher: &'a Watcher,
        orphans: Vec<(Id, &'a KnownFile)>,
        overwritten: &'a HashSet<Id>,
    ) -> Self {
        let (by_name, by_hash, continued, superseded) = Default::default();
        let mut new = Self {
            registry,
            watcher,
            overwritten,
            by_name,
            orphans: by_hash,
            continued,
            superseded,
        };
        for watched in watcher.files.values() {
            new.by_name.entry(&watched.listed.name).or_default().push(watched);
        }
        let deleted = watcher.open_files().filter(|watched| watched.is_deleted());
        let deleted: Vec<_> = deleted.filter_map(|watched| new.known_in(watched)).collect();
        for (id, known) in orphans.into_iter().chain(deleted) {
            new.orphans.entry(known.fingerprint.first_hash()).or_default().push((id, known));
        }
        new
    }

    fn known_in(&self, watched: &WatchedFile) -> Option<(Id, &'a KnownFile)> {
        self.registry
            .last_in(watched.listed.stat.file_id)
            .filter(|(id, _)| !self.overwritten.contains(id))
    }

    pub fn identify(&mut self, file: &WatchedFile) -> io::Result<Identity> {
        let unrelated =
            if file.is_matched { Identity::New } else { Identity::NoRead(FileOutcome::Ignored) };
        if file.listed.stat.size == 0 {
            return Ok(Identity::NoRead(FileOutcome::Done));
        }
        if !file.is_listed
            && let Some(identity) = self.as_replaced(file)?
        {
            return Ok(identity);
        }
        let originals = self.originals_of(file);
        let has_candidates = !self.orphans.is_empty() || self.watcher.open_files().next().is_some();
        if originals.is_empty() && !has_candidates {
            return Ok(unrelated);
        }
        let probe = Probe::open(&file.listed)?;
        if probe.is_archive && file.can_wait(ARCHIVE_WAIT) {
            return Ok(Identity::NoRead(FileOutcome::Wait));
        }
        if probe.is_empty() {
            // An archive that has only just been created has nothing to compare yet.
            let name = &file.listed.name;
            let is_being_made =
                originals.iter().any(|it| names::is_archive_of(name, &it.listed.name));
            let is_broken = !is_being_made && probe.end()?.is_truncated;
            return Ok(Identity::NoRead(if is_broken {
                broken_archive(file, "")
            } else {
                FileOutcome::Done
            }));
        }
        for original in &originals {
            if let Some(identity) = self.as_copy_of(&probe, original)? {
                return Ok(identity);
            }
        }
        let orphans = self.orphans_like(&probe);
        if let Some(identity) = self.as_successor(file, &probe, &orphans)? {
            return Ok(identity);
        }
        if let Some(identity) = as_prefix_of_orphan(file, &probe, &orphans, &originals)? {
            return Ok(identity);
        }
        Ok(self.as_prefix_of_open_file(file, &probe)?.unwrap_or(unrelated))
    }

    /// Identifies a file that only this process can still see, through its open handle. Another
    /// process may have seen just the archive or the copy that replaced it, and stored that.
    fn as_replaced(&self, file: &WatchedFile) -> io::Result<Option<Identity>> {
        let (probe, own_id) = (Probe::open(&file.listed)?, file.listed.stat.file_id);
        let elsewhere = |known: &KnownFile| known.file_id.is_some_and(|it| it != own_id);
        for (id, known) in self.registry.iter().filter(|(_, known)| elsewhere(known)) {
            let was_here = file.content == Some(id);
            let is_related = was_here
                || (known.is_archive && file.is_deleted() && was_written_since(file, known))
                || was_rotated_to(file, known);
            if !is_related || known.is_copy || !known.fingerprint.agrees_with(&probe.fingerprint) {
                continue;
            }
            let (end, holder) = (probe.end()?.place, self.watcher.holder_of(known));
            let is_all_in_holder = match holder {
                Some(it) => Probe::open(&it.listed)?.starts_with(&probe.fingerprint, &end)?,
                None => was_here && end.offset < known.place.offset,
            };
            if is_all_in_holder {
                return Ok(Some(Identity::NoRead(FileOutcome::Done)));
            }
            if probe.starts_with(&known.fingerprint, &known.place)? {
                if holder.is_some() && !known.is_complete {
                    return Ok(Some(Identity::NoRead(FileOutcome::Wait)));
                }
                // Its writer went on after the replacement. The rest gets an entry of its own.
                let mut known = known.clone();
                known.place.drop_open_lines();
                return Identity::if_holding(&probe, Id::random(), &known);
            }
        }
        Ok(None)
    }

    /// The files that are there now and that `file` may be a rotated copy of.
    fn originals_of(&self, file: &WatchedFile) -> Vec<&'a WatchedFile> {
        let (name, modified) = (&file.listed.name, file.listed.stat.modified);
        // What was last written before the original existed is an earlier log, however alike.
        let is_older = |original: &&WatchedFile| {
            original.listed.stat.created.is_none_or(|created| created <= modified)
                || names::is_archive_of(name, &original.listed.name)
        };
        let paths = names::originals(name);
        let named = paths.iter().filter_map(|path| self.by_name.get(path.as_str())).flatten();
        named.copied().filter(is_older).collect()
    }

    /// Identifies a file as a copy of `original`, if it is a prefix of that file.
    fn as_copy_of(&self, probe: &Probe, original: &WatchedFile) -> io::Result<Option<Identity>> {
        let known = self.known_in(original).map(|(_, known)| known);
        // The comparison sees the original as it is now. If it has been truncated since it was
        // listed, a true copy would differ from it, and must not be taken for new.
        let theirs = match Probe::open(&original.listed) {
            Err(error) if known.is_none() && !has_moved(&error) => return Ok(None),
            opened => opened?,
        };
        let end = probe.may_be_start_of(&theirs).then(|| probe.end()).transpose()?;
        if let Some(end) = end.map(|end| end.place)
            && theirs.starts_with(&probe.fingerprint, &end)?
        {
            return Ok(Some(match known {
                Some(known) if known.place.offset >= end.offset && is_intact(original, known)? => {
                    Identity::copy(probe, end, &original.listed.name)?
                }
                _ => Identity::NoRead(FileOutcome::Wait),
            }));
        }
        match known {
            Some(known) if !is_intact(original, known)? => {
                Ok(Some(Identity::NoRead(FileOutcome::Wait)))
            }
            _ => Ok(None),
        }
    }

    /// The orphans whose fingerprint agrees with the file's, longest first.
    fn orphans_like(&self, probe: &Probe) -> Vec<(Id, &'a KnownFile)> {
        let groups: Vec<_> = match probe.fingerprint.first_hash() {
            None => self.orphans.values().collect(),
            hash => [hash, None].iter().filter_map(|hash| self.orphans.get(hash)).collect(),
        };
        let mut orphans: Vec<_> = groups.into_iter().flatten().copied().collect();
        orphans.retain(|(id, known)| {
            known.fingerprint.agrees_with(&probe.fingerprint) && !self.continued.contains(id)
        });
        orphans.sort_by_key(|(_, known)| (Reverse(known.place.offset), known.is_copy));
        orphans
    }

    fn as_successor(
        &mut self,
        file: &WatchedFile,
        probe: &Probe,
        orphans: &[(Id, &KnownFile)],
    ) -> io::Result<Option<Identity>> {
        for &(id, known) in orphans.iter().filter(|(_, known)| may_continue(file, probe, known)) {
            let Some(identity) = Identity::if_holding(probe, id, known)? else { continue };
            // An orphan that still has a holder is in a deleted file, which is read to its end first.
            let holder = self.watcher.holder_of(known);
            if let Some(deleted) = holder.filter(|_| !self.overwritten.contains(&id)) {
                if !deleted.is_done() {
                    return Ok(Some(Identity::NoRead(FileOutcome::Wait)));
                }
                self.superseded.push(deleted.listed.stat.file_id);
            }
            self.continued.insert(id);
            return Ok(Some(identity));
        }
        Ok(None)
    }

    /// Detects copies under unrelated names. A rotation soon truncates or removes the original.
    fn as_prefix_of_open_file(
        &self,
        file: &WatchedFile,
        probe: &Probe,
    ) -> io::Result<Option<Identity>> {
        let can_wait = file.can_wait(POSSIBLE_COPY_WAIT);
        for other in self.watcher.open_files() {
            let is_alike =
                |(_, known): (Id, &KnownFile)| known.fingerprint.agrees_with(&probe.fingerprint);
            let has_left = other.is_deleted() && probe.is_archive;
            if (can_wait || has_left)
                && other.listed.stat.file_id != file.listed.stat.file_id
                && self.known_in(other).map_or(has_left, is_alike)
                && let Some(identity) = self.as_copy_of(probe, other)?
            {
                return Ok(Some(if has_left {
                    identity
                } else {
                    Identity::NoRead(FileOutcome::Wait)
                }));
            }
        }
        Ok(None)
    }
}

/// Whether `file`, at this moment, starts with `known`.
fn is_intact(file: &WatchedFile, known: &KnownFile) -> io::Result<bool> {
    if file.listed.is_object() {
        return Ok(true);
    }
    let probe = Probe::open(&file.listed)?;
    Ok((known.archive_hash.is_some() && probe.archive_hash()? == known.archive_hash)
        || probe.starts_with(&known.fingerprint, &known.place)?)
}

/// Whether `known` has a rotated name of `file`, and was written while `file` existed.
fn was_rotated_to(file: &WatchedFile, known: &KnownFile) -> bool {
    names::is_rotation(&known.path, &file.listed.name) && was_written_since(file, known)
}

/// What was last written before `file` existed is an earlier log, however alike the two are.
fn was_written_since(file: &WatchedFile, known: &KnownFile) -> bool {
    let stat = &file.listed.stat;
    stat.created.unwrap_or(stat.modified).min(stat.modified) <= known.modified
}

/// Whether it would be more than chance for `file` to start with `known`.
fn may_continue(file: &WatchedFile, probe: &Probe, known: &KnownFile) -> bool {
    let (name, modified) = (&file.listed.name, file.listed.stat.modified);
    if !file.is_matched && modified < known.modified {
        return false;
    }
    known.place.offset >= DISTINCTIVE_BYTES
        || modified == known.modified
        || (probe.is_archive && !known.is_archive)
        || (*name == known.path && known.gone_since.is_none())
        || names::is_rotation(name, &known.path)
}

/// Identifies a file that agrees with an orphan as far as it goes, but ends sooner. Its last
/// bytes cannot be compared with anything, so it may as well be a short log with a long header.
fn as_prefix_of_orphan(
    file: &WatchedFile,
    probe: &Probe,
    orphans: &[(Id, &KnownFile)],
    originals: &[&WatchedFile],
) -> io::Result<Option<Identity>> {
    let Some((_, longest)) = orphans.first() else { return Ok(None) };
    let end = probe.prefix(longest.place.offset)?;
    if end.place.offset == longest.place.offset {
        return Ok(None);
    }
    if end.is_truncated {
        let doubt = format!(", and may repeat {}", longest.path);
        return Ok(Some(Identity::NoRead(broken_archive(file, &doubt))));
    }
    let (name, modified) = (&file.listed.name, file.listed.stat.modified);
    // A copy is made while its original is in use, and shortly before the truncation.
    let was_written_beside = |known: &KnownFile| {
        known.first_modified.max(known.modified - ROTATION_TIME_MAX) < modified
            && modified <= known.modified
    };
    // What the two share is no header if the log that has taken the orphan's name lacks it.
    let shares_lines_with = |known: &KnownFile| {
        let successors = originals.iter().filter(|it| it.listed.name == known.path);
        let mut successors = successors.filter_map(|it| Probe::open(&it.listed).ok());
        end.place.offset >= DISTINCTIVE_BYTES
            && successors.any(|it| !it.fingerprint.agrees_with(&probe.fingerprint))
    };
    let original = orphans.iter().map(|(_, known)| *known).find(|known| {
        known.place.offset > end.place.offset
            && !known.is_copy
            && names::is_rotation(name, &known.path)
            && (was_written_beside(known) || shares_lines_with(known))
    });
    if let Some(original) = original {
        return Identity::copy(probe, end.place, &original.path).map(Some);
    }
    let may_be_half_made =
        probe.fingerprint.first_hash().is_some() && file.can_wait(POSSIBLE_COPY_WAIT);
    Ok(may_be_half_made.then_some(Identity::NoRead(FileOutcome::Wait)))
}

fn broken_archive(file: &WatchedFile, doubt: &str) -> FileOutcome {
    if !file.is_matched || file.stability() == Stability::Active {
        return if file.stability() == Stability::Settled {
            FileOutcome::Ignored
        } else {
            FileOutcome::Wait
        };
    }
    let name = &file.listed.name;
    FileOutcome::Rejected(format!(
        "{name}: the archive is truncated or damaged{doubt}; replace it with a whole copy"
    ))
}
