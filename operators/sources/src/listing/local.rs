//! Finds the local files that patterns name.
//!
//! The walk is our own because it has to report the folders it looked in, and because `glob`'s
//! skips names that are not UTF-8.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::file::{FileId, ListedFile, Stat};
use super::patterns::{Exclusions, WILDCARDS, is_ignored};

const AS_A_SHELL: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

#[derive(Default)]
pub(crate) struct Listing {
    pub files: Vec<ListedFile>,
    /// Where a new match would appear, each as it was before it was read.
    pub folders: Vec<(PathBuf, Stat)>,
    /// What could not be looked at.
    pub failures: Vec<String>,
}

/// The regular files that `patterns` match, with everything below the directories that they
/// match. The walk never enters `excluded`, or what `exclusions` name.
pub(crate) fn list<'a>(
    directory: &Path,
    patterns: impl IntoIterator<Item = &'a str>,
    exclusions: &Exclusions,
    excluded: Option<&Path>,
) -> Listing {
    let excluded =
        excluded.and_then(|path| fs::metadata(path).ok()).map(|it| Stat::of(&it).file_id);
    let mut walk =
        Walk { listing: Listing::default(), exclusions, excluded, entered: HashSet::new() };
    for pattern in patterns {
        let start = if pattern.starts_with('/') { Path::new("/") } else { directory };
        let parts = pattern.split('/').filter(|part| !matches!(*part, "" | "."));
        walk.entered.clear();
        walk.visit(start.to_owned(), &parts.collect::<Vec<_>>());
    }
    walk.listing
}

struct Walk<'a> {
    listing: Listing,
    exclusions: &'a Exclusions,
    excluded: Option<FileId>,
    /// Each folder with the number of parts left to match there, so that links cannot loop.
    entered: HashSet<(FileId, usize)>,
}

impl Walk<'_> {
    fn visit(&mut self, path: PathBuf, parts: &[&str]) {
        if self.exclusions.names(&path.to_string_lossy()) {
            return;
        }
        let metadata = fs::metadata(or_current(&path));
        match self.unless_missing(&path, metadata) {
            Some(it) if it.is_dir() && self.exclusions.names(&format!("{}/", path.display())) => {}
            Some(metadata) if metadata.is_dir() => self.enter(&path, &metadata, parts),
            Some(metadata) if metadata.is_file() && matches!(parts, [] | ["**"]) => {
                self.listing.files.push(ListedFile::at(path, &metadata));
            }
            _ => {}
        }
    }

    fn enter(&mut self, folder: &Path, metadata: &Metadata, parts: &[&str]) {
        let stat = Stat::of(metadata);
        if Some(stat.file_id) == self.excluded || !self.entered.insert((stat.file_id, parts.len()))
        {
            return;
        }
        self.listing.folders.push((or_current(folder).to_owned(), stat));
        match parts {
            [] | ["**"] => self.visit_each(folder, parts, |name, _| !is_ignored(name)),
            ["**", rest @ ..] => {
                self.enter(folder, metadata, rest);
                self.visit_each(folder, parts, |name, is_file| !is_file && !is_ignored(name));
            }
            [part, rest @ ..] => match Pattern::new(part) {
                Ok(pattern) if part.contains(WILDCARDS) => {
                    self.visit_each(folder, rest, |name, _| {
                        name == *part || pattern.matches_with(name, AS_A_SHELL)
                    });
                }
                _ => self.visit(folder.join(part), rest),
            },
        }
    }

    /// `is_wanted` gets each name, and whether it is known to be a regular file.
    fn visit_each(
        &mut self,
        folder: &Path,
        parts: &[&str],
        is_wanted: impl Fn(&str, bool) -> bool,
    ) {
        let entries = fs::read_dir(or_current(folder)).and_then(|entries| {
            let mut names = Vec::new();
            for entry in entries {
                let entry = entry?;
                let (name, kind) = (entry.file_name(), entry.file_type());
                if is_wanted(&name.to_string_lossy(), kind.is_ok_and(|kind| kind.is_file())) {
                    names.push(name);
                }
            }
            Ok(names)
        });
        let mut names = self.unless_missing(folder, entries).unwrap_or_default();
        names.sort_unstable();
        names.into_iter().for_each(|name| self.visit(folder.join(name), parts));
    }

    fn unless_missing<T>(&mut self, path: &Path, result: io::Result<T>) -> Option<T> {
        if let Err(error) = &result
            && !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        {
            self.listing.failures.push(format!("{}: {error}", path.display()));
        }
        result.ok()
    }
}

pub(crate) fn or_current(path: &Path) -> &Path {
    if path.as_os_str() == OsStr::new("") { Path::new(".") } else { path }
}
