//! Finds and opens the local files and the objects that paths, globs and URLs name.

pub(crate) mod download;
pub(crate) mod file;
pub(crate) mod local;
pub(crate) mod objects;
pub(crate) mod patterns;
