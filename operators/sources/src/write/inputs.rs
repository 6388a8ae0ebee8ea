//! Finds what a `write` command names, and reads it on threads of its own.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use logferry_parse::{Chunk, Content, Counts, Reader};
use logferry_record::HashRange;

use super::error::WriteError;
use crate::listing::file::{ListedFile, sort_and_dedup};
use crate::listing::patterns::{check_pattern, is_url};
use crate::listing::{local, objects};
use crate::read_queue::{Budget, Producer, ReadQueue, chunk_bytes};

const STANDARD_INPUT: &str = "-";

pub(super) enum Input {
    Standard,
    /// A named pipe or a device.
    Pipe(String),
    Stored(ListedFile),
}

pub(super) enum Item {
    Chunk(Chunk),
    /// An input's totals, or why it could not be read to its end.
    End(Result<Counts, String>),
}

impl Input {
    pub fn name(&self) -> &str {
        match self {
            Self::Standard => "standard input",
            Self::Pipe(path) => path,
            Self::Stored(file) => &file.name,
        }
    }

    pub fn is_pipe(&self) -> bool {
        !matches!(self, Self::Stored(_))
    }

    pub fn size(&self) -> u64 {
        if let Self::Stored(file) = self { file.stat.size } else { 0 }
    }

    fn content(&self) -> io::Result<Content> {
        match self {
            Self::Standard => {
                let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
                // A redirected file is read from where it stands, which need not be its start.
                let wrap =
                    if input.metadata()?.is_file() { Content::Stream } else { Content::Live };
                Ok(wrap(Box::new(input)))
            }
            Self::Pipe(path) => Ok(Content::Live(Box::new(File::open(path)?))),
            Self::Stored(file) => file.content(),
        }
    }
}

/// The inputs in order. Each path must name something, and each file must open.
pub(super) fn find(paths: &[String]) -> Result<Vec<Input>, WriteError> {
    if paths.iter().filter(|path| *path == STANDARD_INPUT).count() > 1 {
        return Err(WriteError::Usage("standard input can be read only once; give one -".into()));
    }
    let mut inputs = Vec::from_iter(paths.is_empty().then_some(Input::Standard));
    for path in paths {
        match fs::metadata(path) {
            _ if path == STANDARD_INPUT => inputs.push(Input::Standard),
            Ok(found) if found.is_file() => {
                inputs.push(Input::Stored(ListedFile::at(path.into(), &found)))
            }
            Ok(found) if !found.is_dir() => inputs.push(Input::Pipe(path.clone())),
            found => inputs.extend(expand(path, found.err())?.into_iter().map(Input::Stored)),
        }
    }
    for input in &inputs {
        if let Input::Stored(file) = input {
            file.open().map_err(|error| WriteError::Usage(file.failure(&error)))?;
        }
    }
    Ok(inputs)
}

/// The files of a directory, or else, since `path` is `missing`, those of a glob or a URL.
fn expand(path: &str, missing: Option<io::Error>) -> Result<Vec<ListedFile>, WriteError> {
    let mut files = if is_url(path) {
        check_pattern(path).map_err(WriteError::Usage)?;
        objects::list(path).map_err(WriteError::before_writing)?
    } else {
        let (directory, pattern) = if missing.is_some() { ("", path) } else { (path, "") };
        let is_named = !path.is_empty();
        let mut listing = local::list(Path::new(directory), is_named.then_some(pattern), None);
        listing.failures.pop().map_or(Ok(listing.files), |it| Err(WriteError::Usage(it)))?
    };
    if files.is_empty() {
        let is_missing_file = missing.is_some() && !is_url(path);
        let cause =
            if is_missing_file { "there is no such file" } else { "there is nothing in it" };
        return Err(WriteError::Usage(format!("{path}: {cause}")));
    }
    sort_and_dedup(&mut files);
    Ok(files)
}

/// What the reading threads budget.
pub(super) struct Reading {
    pub reader: Reader,
    pub inputs: Vec<Input>,
    pub ranges: Vec<HashRange>,
}

impl Reading {
    pub fn start(self: &Arc<Self>, budget: Budget) -> ReadQueue<Item> {
        let is_object = |input: &Input| matches!(input, Input::Stored(it) if it.is_object());
        let (reading, has_downloads) = (self.clone(), self.inputs.iter().any(is_object));
        ReadQueue::start(self.inputs.len(), budget, has_downloads, move |producer| {
            Item::End(reading.read(producer))
        })
    }

    fn read(&self, producer: &Producer<'_, Item>) -> Result<Counts, String> {
        let input = &self.inputs[producer.input];
        let budget = producer.admit(if input.is_pipe() { u64::MAX } else { input.size() });
        let input = logferry_parse::Input {
            name: input.name().to_owned(),
            content: input.content().map_err(|error| format!("{}: {error}", input.name()))?,
            ranges: self.ranges.clone(),
            tags: Vec::new(),
            resume: None,
            finished: true,
            memory_bytes: budget.memory_bytes,
        };
        let read = self.reader.read(input, budget.threads, |chunk| {
            let bytes = chunk_bytes(&chunk);
            producer.push(Item::Chunk(chunk), bytes)
        });
        read.map_err(|error| error.to_string())
    }
}
