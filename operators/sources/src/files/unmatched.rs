//! Finds files that rotation has taken out of a job's paths, so that their last lines are not lost.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;

use logferry_record::Timestamp;

use super::names;
use super::registry::{DAY, KnownFile};
use super::watched::WatchedFile;
use crate::listing::file::{FileId, ListedFile, Location};
use crate::listing::local::or_current;
use crate::listing::patterns::is_url;

/// Searches the folders of files that are `gone` for the same files under other names, and for
/// files whose names are rotations of theirs.
pub(super) fn find(gone: &[&KnownFile], now: Timestamp) -> Vec<ListedFile> {
    let mut by_folder = HashMap::<&str, (HashMap<FileId, &KnownFile>, HashSet<&str>)>::new();
    for known in gone.iter().filter(|known| !is_url(&known.path)) {
        let (folder, name) = names::split(&known.path);
        let (by_file_id, names) = by_folder.entry(folder).or_default();
        by_file_id.extend(known.file_id.map(|file_id| (file_id, *known)));
        names.insert(name);
    }
    let mut found = Vec::new();
    for (folder, (by_file_id, names)) in by_folder {
        for entry in fs::read_dir(or_current(Path::new(folder))).into_iter().flatten().flatten() {
            let Some(metadata) = entry.metadata().ok().filter(|it| it.is_file()) else { continue };
            let file = ListedFile::at(Path::new(folder).join(entry.file_name()), &metadata);
            let is_rotated = match by_file_id.get(&file.stat.file_id) {
                Some(known) if known.is_unmatched => {
                    !known.is_complete || now.since(file.stat.modified) < DAY
                }
                // If it has not moved, then the paths were edited to leave it out.
                Some(known) => known.path != file.name,
                None => {
                    let originals = names::before_rotation(names::split(&file.name).1);
                    originals.iter().any(|original| names.contains(original.as_str()))
                }
            };
            found.extend(is_rotated.then_some(file));
        }
    }
    found
}

/// Such a file as it is now, unless it has moved again or nobody has written to it for a day.
pub(super) fn relist(watched: &WatchedFile, now: Timestamp) -> Option<ListedFile> {
    let (Location::Path(path) | Location::Open(path, _)) = &watched.listed.location else {
        return None;
    };
    let file = ListedFile::at(path.clone(), &fs::metadata(path).ok()?);
    let before = &watched.listed.stat;
    let is_live =
        !watched.is_done() || file.stat.version != before.version || watched.is_recent(now);
    (file.stat.file_id == before.file_id && is_live).then_some(file)
}
