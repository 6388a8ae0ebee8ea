//! The syntax of the paths, globs and URLs that name input.

use std::path::Path;

use glob::{MatchOptions, Pattern};
use logferry_bucket::BucketSpec;

pub(super) const WILDCARDS: [char; 3] = ['*', '?', '['];

/// The URL of the bucket, and the pattern for its keys.
pub(crate) fn split_url(url: &str) -> (&str, &str) {
    let name_at = url.find("://").map_or(0, |at| at + "://".len());
    match url[name_at..].split_once('/') {
        Some((name, keys)) => (&url[..name_at + name.len()], keys),
        None => (url, ""),
    }
}

pub(crate) fn is_url(path: &str) -> bool {
    path.split_once("://").is_some_and(|(scheme, _)| !scheme.contains('/'))
}

/// Whether a directory or a prefix leaves out the file of this name.
pub(super) fn is_ignored(name: &str) -> bool {
    name.starts_with('.') || name == "_SUCCESS"
}

/// The globs of `exclude`. One that matches a directory leaves out all that is below it.
#[derive(Default)]
pub(crate) struct Exclusions(Vec<Pattern>);

impl Exclusions {
    /// A glob with no slash is for a name at any depth. Other relative ones start at `directory`,
    /// unless they start with `**`. The globs must have been checked.
    pub fn new(globs: &[String], directory: &Path) -> Self {
        let anchored = |glob: &str| {
            if is_url(glob) || glob.starts_with('/') || glob.starts_with("**") {
                glob.to_owned()
            } else if glob.contains('/') {
                let directory = Pattern::escape(&directory.to_string_lossy());
                let parts = glob.split('/').filter(|part| !matches!(*part, "" | "."));
                Path::new(&directory).join(Vec::from_iter(parts).join("/")).display().to_string()
            } else {
                format!("**/{glob}")
            }
        };
        let pattern = |glob: &String| {
            let name = glob.trim_end_matches("/**").trim_end_matches('/');
            let inside = if name.len() < glob.len() { "/*" } else { "" };
            Pattern::new(&(anchored(name) + inside)).ok()
        };
        Self(globs.iter().filter_map(pattern).collect())
    }

    /// Whether this very path or URL is left out.
    pub fn names(&self, path: &str) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        self.0.iter().any(|pattern| pattern.matches_with(path, options))
    }

    /// Whether it is, or a directory above it.
    pub fn covers(&self, path: &str) -> bool {
        let mut ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
        !self.0.is_empty() && ends.any(|end| self.names(&path[..end]))
    }
}

pub(crate) fn check_pattern(path: &str) -> Result<(), String> {
    if path.is_empty() || path == "-" || path.contains('\0') {
        return Err(format!("{path:?} is not a path; give a file, a glob, a directory or a URL"));
    }
    if is_url(path) {
        let spec = BucketSpec { url: split_url(path).0.to_owned(), ..BucketSpec::default() };
        spec.validate().map_err(|error| error.message)?;
    }
    match path.split('/').find_map(|part| Pattern::new(part).err()) {
        None => Ok(()),
        Some(error) => {
            Err(format!("{path:?} is not a glob: {}; write a plain [ as [[]", error.msg))
        }
    }
}
