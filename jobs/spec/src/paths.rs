//! Paths as job files write them, and the files that they name.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

const FILE_BYTES_MAX: u64 = 4 << 20;

/// `path` from `directory`, with no `.`, `..` or final slash. It need not exist.
pub(crate) fn absolute(directory: &Path, path: &str) -> PathBuf {
    let mut result = PathBuf::new();
    for component in directory.join(path).components() {
        match component {
            Component::ParentDir => drop(result.pop()),
            other => result.push(other),
        }
    }
    result
}

/// Refuses `~` and variables, which a shell would expand but which would be taken literally here.
pub(crate) fn check(path: &str) -> Result<(), &'static str> {
    if path == "~" || path.starts_with("~/") {
        Err("`~` is not expanded in a job file; write the whole path")
    } else if path.starts_with('$') || path.contains("${") {
        Err(
            "variables are expanded only in `parameter` and Kafka's `options`; write the value itself",
        )
    } else {
        Ok(())
    }
}

/// A job file or a program, without its byte-order mark and with the same line ends everywhere.
pub(crate) fn read_text(file: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(file)?.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > FILE_BYTES_MAX {
        return Err(io::Error::other("it is over the limit of 4 MiB; is it the right file?"));
    }
    let text = String::from_utf8(bytes)
        .map_err(|_| io::Error::other("it is not UTF-8; save it in that encoding"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}
