//! Follows a directory bucket that was moved or copied together with its objects.
//!
//! Definitions hold absolute paths, so a moved folder looks like an edit that starts a new table.
//! Here the job's earlier versions are pointed at the new place instead. Unfinished windows,
//! markers, the audit and the table definition then go on as if nothing had moved.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use logferry_home::{HomeError, Job, SpecVersion};

use crate::definitions::Definition;
use crate::kinds::ship::ShipSpec;
use crate::spec::Spec;

/// The search for one of the job's objects gives up after this many directory entries.
const ENTRIES_MAX: usize = 100_000;

/// `job` with its buckets at their new paths, and a notice, if `definition` shows that they moved.
pub(crate) fn follow_move(
    job: &Job,
    definition: &Definition,
) -> Result<Option<(Job, String)>, HomeError> {
    let (Some(new), Ok(old)) =
        (definition.spec.downcast::<ShipSpec>(), ShipSpec::at(job, job.version()))
    else {
        return Ok(None);
    };
    let (from, to) = (Path::new(&old.bucket.url), Path::new(&new.bucket.url));
    if !from.is_absolute() || !to.is_absolute() || from.starts_with(to) || to.starts_with(from) {
        return Ok(None);
    }
    let versions = (0..=job.version().0).map(|version| ShipSpec::at(job, SpecVersion(version)));
    let mut versions = versions.collect::<Result<Vec<_>, _>>()?;
    let used = BTreeSet::from_iter(versions.iter().map(|spec| PathBuf::from(&spec.bucket.url)));

    let (old_root, new_root) = differing_parts(from, to);
    let rebase =
        |path: &Path| Some(new_root.join(path.strip_prefix(old_root).ok()?).components().collect());
    let old_file = job.file.as_deref().map(Path::new);
    let has_file_moved = old_file.and_then(rebase).is_some_and(|moved: PathBuf| {
        definition.file().is_some_and(|file| moved == Path::new(&file))
    });
    // Without a job file that moved along, objects at the new path could be from any bucket.
    if !has_file_moved && used.len() > 1 {
        return Ok(None);
    }
    let is_folder_gone = has_file_moved && old_file.is_some_and(|file| !file.exists());
    let moves = BTreeMap::from_iter(used.iter().filter_map(|from| {
        let to = rebase(from).filter(|to| !used.contains(to))?;
        let has_moved = is_folder_gone && !from.exists() || holds_object_of(job, &to);
        has_moved.then(|| (from.display().to_string(), to.display().to_string()))
    }));
    if !moves.contains_key(&old.bucket.url) {
        return Ok(None);
    }

    let mut job =
        Job { file: definition.file().or(job.file.clone()), specs: Vec::new(), ..job.clone() };
    // The extra version makes running processes compile their plans again.
    versions.push(old.clone());
    for mut spec in versions {
        spec.bucket.url = moves.get(&spec.bucket.url).unwrap_or(&spec.bucket.url).clone();
        job.specs.push(Arc::new(Spec::Ship(spec.into()).stored()?));
    }
    for (from, to) in moves {
        // Should the job ship to the old path again, that is a new table.
        let unused = format!("{from}\n{}", job.specs.len());
        let alias = job.bucket_aliases.insert(from.clone(), unused).unwrap_or(from);
        job.bucket_aliases.insert(to, alias);
    }
    Ok(Some((job, format!("its bucket has moved from {} to {}", from.display(), to.display()))))
}

/// Both paths without the ending that they share.
fn differing_parts<'a>(a: &'a Path, b: &'a Path) -> (&'a Path, &'a Path) {
    let mut pairs = a.ancestors().zip(b.ancestors());
    pairs.find(|(a, b)| a.file_name() != b.file_name()).unwrap_or((a, b))
}

fn holds_object_of(job: &Job, root: &Path) -> bool {
    let (mark, mut directories, mut seen) = (format!("_{}", job.id), vec![root.to_owned()], 0);
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            seen += 1;
            if seen > ENTRIES_MAX {
                return false;
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                directories.push(entry.path());
            } else if entry.file_name().to_string_lossy().contains(&mark) {
                return true;
            }
        }
    }
    false
}
