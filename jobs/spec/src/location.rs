//! Where in a file a setting is written, and errors that point there.
//!
//! A key's path has dots between its parts, and `#N` for an item of a list: `columns.#2.type`.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use logferry_record::SettingError;

use crate::hints::may_hold_secret;

const LINE_CHARS_MAX: usize = 200;

/// A job file's text.
#[derive(Debug)]
pub(crate) struct Source {
    /// As the user named it.
    pub file: PathBuf,
    /// The directory at which its relative paths start, with no symbolic link in it.
    pub directory: PathBuf,
    text: String,
    line_starts: Vec<usize>,
}

impl Source {
    pub fn new(file: &Path, directory: PathBuf, text: String) -> Self {
        let later_starts = text.match_indices('\n').map(|(offset, _)| offset + 1);
        let line_starts = [0].into_iter().chain(later_starts).collect();
        Self { file: file.to_owned(), directory, text, line_starts }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The number of the line that holds the byte at `offset`, and that line.
    pub fn line_at(&self, offset: usize) -> (usize, &str) {
        let number = self.line_starts.partition_point(|&start| start <= offset);
        (number, self.text[self.line_starts[number - 1]..].lines().next().unwrap_or_default())
    }

    pub fn locate(&self, offset: usize, error: SettingError) -> FileError {
        let (number, line) = self.line_at(offset);
        let is_shown = !line.trim().is_empty() && !may_hold_secret(line);
        let shown = line.trim().chars().take(LINE_CHARS_MAX);
        let excerpt = shown.map(|c| if c.is_control() { ' ' } else { c });
        FileError {
            file: Some(self.file.clone()),
            line: Some(number),
            excerpt: is_shown.then(|| excerpt.collect()),
            ..error.into()
        }
    }
}

/// One table of a file, and the lines of its keys.
#[derive(Clone, Debug)]
pub struct Location {
    pub(crate) source: Arc<Source>,
    /// Where the table starts, in bytes.
    pub(crate) start: usize,
    /// Where each key starts, by its path.
    pub(crate) keys: HashMap<String, usize>,
}

impl Location {
    /// The file, as an absolute path.
    pub fn file(&self) -> PathBuf {
        self.source.directory.join(self.source.file.file_name().unwrap_or_default())
    }

    /// Where `key` is written, or else the nearest table around it.
    fn offset(&self, key: &str) -> usize {
        let mut paths = std::iter::successors(Some(key), |key| Some(key.rsplit_once('.')?.0));
        paths.find_map(|path| self.keys.get(path).copied()).unwrap_or(self.start)
    }

    /// `FILE:LINE` of `key`.
    pub(crate) fn of(&self, key: &str) -> String {
        format!("{}:{}", self.source.file.display(), self.source.line_at(self.offset(key)).0)
    }

    pub(crate) fn locate(&self, error: SettingError) -> FileError {
        self.source.locate(self.offset(&error.key), error)
    }
}

/// A key's path without its list indexes, as messages show it.
pub(crate) fn plain_key(path: &str) -> String {
    path.split('.').filter(|part| !part.starts_with('#')).collect::<Vec<_>>().join(".")
}

/// Why a definition cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileError {
    /// The file, unless the definition came through the API.
    pub file: Option<PathBuf>,
    /// The line, from one.
    pub line: Option<usize>,
    /// The key that is wrong. It is empty if the error concerns no key.
    pub key: String,
    /// What is wrong, and the fix.
    pub message: String,
    /// The line's text, unless it could hold a secret.
    excerpt: Option<Box<str>>,
}

impl FileError {
    pub(crate) fn of_file(file: &Path, message: impl Into<String>) -> Self {
        Self { file: Some(file.to_owned()), ..SettingError::new("", message).into() }
    }
}

impl From<SettingError> for FileError {
    fn from(SettingError { key, message }: SettingError) -> Self {
        Self { file: None, line: None, key: plain_key(&key), message, excerpt: None }
    }
}

impl From<FileError> for SettingError {
    fn from(error: FileError) -> Self {
        Self::new(error.key, error.message)
    }
}

impl std::error::Error for FileError {}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{}:{line}: ", file.display())?,
            (Some(file), None) => write!(f, "{}: ", file.display())?,
            (None, _) => {}
        }
        if !self.key.is_empty() {
            write!(f, "{}: ", self.key)?;
        }
        f.write_str(self.message.trim_end())?;
        match (self.line, &self.excerpt) {
            (Some(line), Some(excerpt)) => write!(f, "\n{line:>5} | {excerpt}"),
            _ => Ok(()),
        }
    }
}
