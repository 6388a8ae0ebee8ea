//! Finds what a `write` command names, and reads it on threads of its own.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use logferry_parse::{Chunk, Content, Counts, Reader};
use logferry_record::HashRange;

use super::WriteError;
use crate::conveyor::{Conveyor, weight};
use crate::source::{self, Source, files, objects};

const STANDARD_INPUT: &str = "-";

pub(super) enum Input {
    Standard,
    /// A named pipe or a device.
    Pipe(String),
    Stored(Source),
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
            Self::Stored(source) => &source.name,
        }
    }

    pub fn is_pipe(&self) -> bool {
        !matches!(self, Self::Stored(_))
    }

    pub fn size(&self) -> u64 {
        if let Self::Stored(source) = self { source.stat.size } else { 0 }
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
            Self::Stored(source) => source.content(),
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
                inputs.push(Input::Stored(Source::at(path.into(), &found)))
            }
            Ok(found) if !found.is_dir() => inputs.push(Input::Pipe(path.clone())),
            found => inputs.extend(expand(path, found.err())?.into_iter().map(Input::Stored)),
        }
    }
    for input in &inputs {
        if let Input::Stored(source) = input {
            source.open().map_err(|error| WriteError::Usage(source.failure(&error)))?;
        }
    }
    Ok(inputs)
}

/// The files of a directory, or else, since `path` is `missing`, those of a glob or a URL.
fn expand(path: &str, missing: Option<io::Error>) -> Result<Vec<Source>, WriteError> {
    let mut sources = if source::is_url(path) {
        source::check_pattern(path).map_err(WriteError::Usage)?;
        objects::list(path).map_err(WriteError::before_writing)?
    } else {
        let (directory, pattern) = if missing.is_some() { ("", path) } else { (path, "") };
        let is_named = !path.is_empty();
        let mut listing = files::list(Path::new(directory), is_named.then_some(pattern), None);
        listing.failures.pop().map_or(Ok(listing.sources), |it| Err(WriteError::Usage(it)))?
    };
    if sources.is_empty() {
        let is_missing_file = missing.is_some() && !source::is_url(path);
        let fault =
            if is_missing_file { "there is no such file" } else { "there is nothing in it" };
        return Err(WriteError::Usage(format!("{path}: {fault}")));
    }
    source::put_in_order(&mut sources);
    Ok(sources)
}

/// What the reading threads share.
pub(super) struct Reading {
    pub reader: Reader,
    pub inputs: Vec<Input>,
    pub ranges: Vec<HashRange>,
    pub conveyor: Conveyor<Item>,
}

impl Reading {
    /// Nobody waits for the threads, or a silent pipe would hold up the news of a failure. They
    /// end with the inputs, or at their first chunk after the conveyor is stopped.
    pub fn start(self: &Arc<Self>) {
        let is_object = |input: &Input| matches!(input, Input::Stored(it) if it.is_object());
        for _ in 0..self.conveyor.readers(self.inputs.iter().any(is_object)) {
            let reading = self.clone();
            thread::spawn(move || {
                while let Some(index) = reading.conveyor.claim() {
                    reading.conveyor.end(index, Item::End(reading.read(index)));
                }
            });
        }
    }

    fn read(&self, index: usize) -> Result<Counts, String> {
        let input = &self.inputs[index];
        let share =
            self.conveyor.admit(index, if input.is_pipe() { u64::MAX } else { input.size() });
        let input = logferry_parse::Input {
            name: input.name().to_owned(),
            content: input.content().map_err(|error| format!("{}: {error}", input.name()))?,
            ranges: self.ranges.clone(),
            tags: Vec::new(),
            resume: None,
            finished: true,
            memory_bytes: share.memory_bytes,
        };
        let read = self.reader.read(input, share.threads, |chunk| {
            let bytes = weight(&chunk);
            self.conveyor.push(index, Item::Chunk(chunk), bytes)
        });
        read.map_err(|error| error.to_string())
    }
}
