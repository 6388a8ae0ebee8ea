//! The syntax of the paths, globs and URLs that name input.

use glob::Pattern;
use logferry_bucket::BucketSpec;

pub(super) const WILDCARDS: [char; 3] = ['*', '?', '['];

/// The URL of the bucket, and the pattern for its keys.
pub(super) fn split_url(url: &str) -> (&str, &str) {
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
