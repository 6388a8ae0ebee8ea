//! Decides what a file is that does not go on from its own past. In this order, it is:
//!
//! 1. a copy, if it has the rotated name of a file that is still there, and is that file's start;
//! 2. an orphan's heir, if it starts with all that was stored of the orphan;
//! 3. a copy, if it has an orphan's rotated name and is evidently that orphan's start;
//! 4. a copy, if it is an archive of the start of a file that was deleted but is still open;
//! 5. new, once it has had a moment to become one of the above.
//!
//! Equal content alone never makes a copy, since two logs can say the same. A file is put down as
//! a copy only when all of it is stored; until then it waits, and may yet become an heir.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::io;
use std::time::Duration;

use logferry_home::Id;
use logferry_parse::ReadPosition;

use super::names;
use super::probe::Probe;
use super::recognise::ARCHIVE_WAIT;
use super::registry::{Files, Known};
use super::watch::Watch;
use super::watched::{Calm, Outcome, Watched};
use crate::source::Slot;

/// Less content than this is too easily the same by chance to mark an heir by itself.
const DISTINCTIVE_BYTES: u64 = 1 << 10;
/// How long a growing file that may be a half-made copy is left to show what it is.
const LOOKALIKE_WAIT: Duration = Duration::from_secs(5);
/// The longest that a rotation is taken to need from the end of its copy to the truncation.
const ROTATION_TIME_MAX: Duration = Duration::from_secs(600);

pub(super) enum Verdict {
    /// None of it is stored.
    New,
    /// It starts with `known`, or is just that.
    Holds { id: Id, known: Known, is_whole: bool },
    /// All of it was stored from another file.
    Copy { known: Known, original: String },
    /// There is nothing to read or to remember.
    Just(Outcome),
}

impl Verdict {
    /// [`Self::Holds`], if the file does.
    pub fn if_holding(probe: &Probe, id: Id, known: &Known) -> io::Result<Option<Self>> {
        let seal = probe.seal()?;
        let is_same_archive = seal.is_some() && seal == known.seal;
        let holds = is_same_archive
            || (probe.starts_with(&known.fingerprint, &known.place)?
                && (!known.is_copy || probe.end()?.place.offset == known.place.offset));
        let is_whole = is_same_archive || known.is_copy;
        Ok(holds.then(|| {
            let seal = seal.filter(|_| is_whole);
            let known = Known { seal, is_archive: probe.is_archive, ..known.clone() };
            Self::Holds { id, known, is_whole }
        }))
    }

    fn copy(probe: &Probe, end: ReadPosition, original: &str) -> io::Result<Self> {
        let known = Known {
            fingerprint: probe.fingerprint.up_to(end.offset),
            place: end,
            seal: probe.seal()?,
            is_archive: probe.is_archive,
            ..Known::default()
        };
        Ok(Self::Copy { known, original: original.to_owned() })
    }
}

pub(super) struct Newcomers<'a> {
    files: &'a Files,
    watch: &'a Watch<'a>,
    overwritten: &'a HashSet<Id>,
    by_name: HashMap<&'a str, Vec<&'a Watched>>,
    /// By the first mark of their fingerprints.
    orphans: HashMap<Option<u64>, Vec<(Id, &'a Known)>>,
    inherited: HashSet<Id>,
    /// Deleted files that are still open, and whose content has found an heir.
    pub superseded: Vec<Slot>,
}

impl<'a> Newcomers<'a> {
    pub fn new(
        files: &'a Files,
        watch: &'a Watch<'a>,
        orphans: Vec<(Id, &'a Known)>,
        overwritten: &'a HashSet<Id>,
    ) -> Self {
        let (by_name, by_mark, inherited, superseded) = Default::default();
        let mut new =
            Self { files, watch, overwritten, by_name, orphans: by_mark, inherited, superseded };
        for watched in watch.files.values() {
            new.by_name.entry(&watched.source.name).or_default().push(watched);
        }
        let deleted = watch.open_files().filter(|watched| watched.is_deleted());
        let deleted: Vec<_> = deleted.filter_map(|watched| new.known_in(watched)).collect();
        for (id, known) in orphans.into_iter().chain(deleted) {
            new.orphans.entry(known.fingerprint.first_mark()).or_default().push((id, known));
        }
        new
    }

    fn known_in(&self, watched: &Watched) -> Option<(Id, &'a Known)> {
        self.files
            .last_in(watched.source.stat.slot)
            .filter(|(id, _)| !self.overwritten.contains(id))
    }

    pub fn judge(&mut self, file: &Watched) -> io::Result<Verdict> {
        let unrelated =
            if file.is_matched { Verdict::New } else { Verdict::Just(Outcome::Dismissed) };
        if file.source.stat.size == 0 {
            return Ok(Verdict::Just(Outcome::Done));
        }
        let originals = self.originals_of(file);
        let has_rivals = !self.orphans.is_empty() || self.watch.open_files().next().is_some();
        if originals.is_empty() && !has_rivals {
            return Ok(unrelated);
        }
        let probe = Probe::open(&file.source)?;
        if probe.is_archive && file.can_wait(ARCHIVE_WAIT) {
            return Ok(Verdict::Just(Outcome::Wait));
        }
        if probe.is_empty() {
            // An archive that is only begun has nothing to compare yet.
            let name = &file.source.name;
            let is_being_made =
                originals.iter().any(|it| names::is_archive_of(name, &it.source.name));
            let is_broken = !is_being_made && probe.end()?.is_cut_off;
            return Ok(Verdict::Just(if is_broken {
                broken_archive(file, "")
            } else {
                Outcome::Done
            }));
        }
        for original in &originals {
            if let Some(verdict) = self.as_copy_of(&probe, original)? {
                return Ok(verdict);
            }
        }
        let orphans = self.orphans_like(&probe);
        if let Some(verdict) = self.as_heir(file, &probe, &orphans)? {
            return Ok(verdict);
        }
        if let Some(verdict) = as_start_of_orphan(file, &probe, &orphans, &originals)? {
            return Ok(verdict);
        }
        Ok(self.as_start_of_open_file(file, &probe)?.unwrap_or(unrelated))
    }

    /// The files that are there now and that `file` may be a rotated copy of.
    fn originals_of(&self, file: &Watched) -> Vec<&'a Watched> {
        let (name, modified) = (&file.source.name, file.source.stat.modified);
        // What was last written before the original existed is an earlier log, however alike.
        let is_older = |original: &&Watched| {
            original.source.stat.born.is_none_or(|born| born <= modified)
                || names::is_archive_of(name, &original.source.name)
        };
        let paths = names::originals(name);
        let named = paths.iter().filter_map(|path| self.by_name.get(path.as_str())).flatten();
        named.copied().filter(is_older).collect()
    }

    /// The verdict on a file that would be a copy of `original` if it is that file's start.
    fn as_copy_of(&self, probe: &Probe, original: &Watched) -> io::Result<Option<Verdict>> {
        let known = self.known_in(original).map(|(_, known)| known);
        // The comparison sees the original as it is now. If it has been truncated since it was
        // listed, a true copy would differ from it, and must not be taken for new.
        let theirs = match Probe::open(&original.source) {
            Err(error) if known.is_none() && !crate::source::has_moved(&error) => return Ok(None),
            opened => opened?,
        };
        let end = probe.may_be_start_of(&theirs).then(|| probe.end()).transpose()?;
        if let Some(end) = end.map(|end| end.place)
            && theirs.starts_with(&probe.fingerprint, &end)?
        {
            return Ok(Some(match known {
                Some(known) if known.place.offset >= end.offset && is_intact(original, known)? => {
                    Verdict::copy(probe, end, &original.source.name)?
                }
                _ => Verdict::Just(Outcome::Wait),
            }));
        }
        match known {
            Some(known) if !is_intact(original, known)? => Ok(Some(Verdict::Just(Outcome::Wait))),
            _ => Ok(None),
        }
    }

    /// The orphans whose fingerprint agrees with the file's, longest first.
    fn orphans_like(&self, probe: &Probe) -> Vec<(Id, &'a Known)> {
        let groups: Vec<_> = match probe.fingerprint.first_mark() {
            None => self.orphans.values().collect(),
            mark => [mark, None].iter().filter_map(|mark| self.orphans.get(mark)).collect(),
        };
        let mut orphans: Vec<_> = groups.into_iter().flatten().copied().collect();
        orphans.retain(|(id, known)| {
            known.fingerprint.agrees_with(&probe.fingerprint) && !self.inherited.contains(id)
        });
        orphans.sort_by_key(|(_, known)| (Reverse(known.place.offset), known.is_copy));
        orphans
    }

    fn as_heir(
        &mut self,
        file: &Watched,
        probe: &Probe,
        orphans: &[(Id, &Known)],
    ) -> io::Result<Option<Verdict>> {
        for &(id, known) in orphans.iter().filter(|(_, known)| may_inherit(file, probe, known)) {
            let Some(verdict) = Verdict::if_holding(probe, id, known)? else { continue };
            let holder = known.slot.and_then(|slot| self.watch.files.get(&slot));
            if let Some(deleted) = holder.filter(|_| !self.overwritten.contains(&id)) {
                if !deleted.is_done() {
                    return Ok(Some(Verdict::Just(Outcome::Wait)));
                }
                self.superseded.push(deleted.source.stat.slot);
            }
            self.inherited.insert(id);
            return Ok(Some(verdict));
        }
        Ok(None)
    }

    /// Catches copies whose names say nothing. A rotation soon truncates or removes the original.
    fn as_start_of_open_file(&self, file: &Watched, probe: &Probe) -> io::Result<Option<Verdict>> {
        let can_wait = file.can_wait(LOOKALIKE_WAIT);
        for other in self.watch.open_files() {
            let is_alike =
                |(_, known): (Id, &Known)| known.fingerprint.agrees_with(&probe.fingerprint);
            let has_left = other.is_deleted() && probe.is_archive;
            if (can_wait || has_left)
                && other.source.stat.slot != file.source.stat.slot
                && self.known_in(other).map_or(has_left, is_alike)
                && let Some(verdict) = self.as_copy_of(probe, other)?
            {
                return Ok(Some(if has_left { verdict } else { Verdict::Just(Outcome::Wait) }));
            }
        }
        Ok(None)
    }
}

/// Whether `file`, at this moment, starts with `known`.
fn is_intact(file: &Watched, known: &Known) -> io::Result<bool> {
    if file.source.is_object() {
        return Ok(true);
    }
    let probe = Probe::open(&file.source)?;
    Ok((known.seal.is_some() && probe.seal()? == known.seal)
        || probe.starts_with(&known.fingerprint, &known.place)?)
}

/// Whether it would be more than chance for `file` to start with `known`.
fn may_inherit(file: &Watched, probe: &Probe, known: &Known) -> bool {
    let (name, modified) = (&file.source.name, file.source.stat.modified);
    if !file.is_matched && modified < known.modified {
        return false;
    }
    known.place.offset >= DISTINCTIVE_BYTES
        || modified == known.modified
        || (probe.is_archive && !known.is_archive)
        || (*name == known.path && known.gone_since.is_none())
        || names::is_rotation(name, &known.path)
}

/// The verdict on a file that agrees with an orphan as far as it goes, but ends sooner. Its last
/// bytes cannot be compared with anything, so it may as well be a short log with a long header.
fn as_start_of_orphan(
    file: &Watched,
    probe: &Probe,
    orphans: &[(Id, &Known)],
    originals: &[&Watched],
) -> io::Result<Option<Verdict>> {
    let Some((_, longest)) = orphans.first() else { return Ok(None) };
    let end = probe.reach(longest.place.offset)?;
    if end.place.offset == longest.place.offset {
        return Ok(None);
    }
    if end.is_cut_off {
        let doubt = format!(", and may repeat {}", longest.path);
        return Ok(Some(Verdict::Just(broken_archive(file, &doubt))));
    }
    let (name, modified) = (&file.source.name, file.source.stat.modified);
    let was_written_beside = |known: &Known| {
        known.first_modified.max(known.modified - ROTATION_TIME_MAX) < modified
            && modified <= known.modified
    };
    // What the two share is no header if the log that has taken the orphan's name lacks it.
    let shares_lines_with = |known: &Known| {
        let successors = originals.iter().filter(|it| it.source.name == known.path);
        let mut successors = successors.filter_map(|it| Probe::open(&it.source).ok());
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
        return Verdict::copy(probe, end.place, &original.path).map(Some);
    }
    let may_be_half_made =
        probe.fingerprint.first_mark().is_some() && file.can_wait(LOOKALIKE_WAIT);
    Ok(may_be_half_made.then_some(Verdict::Just(Outcome::Wait)))
}

fn broken_archive(file: &Watched, doubt: &str) -> Outcome {
    if !file.is_matched || file.calm() == Calm::Active {
        return if file.calm() == Calm::Settled { Outcome::Dismissed } else { Outcome::Wait };
    }
    let name = &file.source.name;
    Outcome::Rejected(format!(
        "{name}: the archive is truncated or damaged{doubt}; replace it with a whole copy"
    ))
}
