//! Finds what a `write` command names, and reads it on threads of its own.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use logferry_parse::{Chunk, Content, Counts, Ending, ReadPosition, Reader};
use logferry_record::HashRange;

use super::error::WriteError;
use crate::files::sort_within_logs;
use crate::listing::file::{ListedFile, sort_and_dedup};
use crate::listing::patterns::{Exclusions, check_pattern, is_url};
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
        objects::list(path, &Default::default(), &Exclusions::default())
            .map_err(WriteError::before_writing)?
    } else {
        let (directory, pattern) = if missing.is_some() { ("", path) } else { (path, "") };
        let is_named = !path.is_empty();
        let mut listing = local::list(
            Path::new(directory),
            is_named.then_some(pattern),
            &Exclusions::default(),
            None,
        );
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
    /// For each input, the one before it in a container's rotated log.
    previous: Vec<Option<usize>>,
    /// For each input that another follows, where that one starts.
    next_starts: Vec<Option<OnceLock<Option<ReadPosition>>>>,
}

impl Reading {
    pub fn new(reader: Reader, mut inputs: Vec<Input>, ranges: Vec<HashRange>) -> Self {
        let mut previous = vec![None; inputs.len()];
        if reader.joins_files() {
            let names = Vec::from_iter(inputs.iter().map(|input| input.name().to_owned()));
            let sorted;
            (sorted, previous) =
                sort_within_logs(names.iter().zip(inputs).collect(), |it| (it.0, ()));
            inputs = sorted.into_iter().map(|(_, input)| input).collect();
        }
        let mut next_starts = vec![None; inputs.len()];
        previous.iter().flatten().for_each(|&index| next_starts[index] = Some(OnceLock::new()));
        Self { reader, inputs, ranges, previous, next_starts }
    }

    pub fn start(self: &Arc<Self>, budget: Budget) -> ReadQueue<Item> {
        let is_object = |input: &Input| matches!(input, Input::Stored(it) if it.is_object());
        let (reading, has_downloads) = (self.clone(), self.inputs.iter().any(is_object));
        ReadQueue::start(self.inputs.len(), budget, has_downloads, move |producer| {
            Item::End(reading.read(producer))
        })
    }

    /// Reads one input. Lines that it leaves open go to the next file, or are stored as they are.
    fn read(&self, producer: &Producer<'_, Item>) -> Result<Counts, String> {
        let previous = self.previous[producer.input].and_then(|it| self.next_starts[it].as_ref());
        let mut position = previous.and_then(|start| start.wait().clone());
        let next_start = &self.next_starts[producer.input];
        let ending = if next_start.is_some() { Ending::Rotation } else { Ending::Final };
        let result = self.read_chunks(producer, ending, &mut position);
        let mut open = position.filter(ReadPosition::has_open_lines);
        if let Some(next_start) = next_start {
            next_start
                .get_or_init(|| open.take_if(|_| result.is_ok()).map(|it| it.start_of_next_file()));
        }
        if let Some(open) = open {
            let name = self.inputs[producer.input].name();
            let chunk = self.reader.close_lines(&open, name, Vec::new(), &self.ranges);
            let bytes = chunk_bytes(&chunk);
            producer.push(Item::Chunk(chunk), bytes).map_err(|error| error.to_string())?;
        }
        result
    }

    /// Keeps `position` at the end of the last chunk.
    fn read_chunks(
        &self,
        producer: &Producer<'_, Item>,
        ending: Ending,
        position: &mut Option<ReadPosition>,
    ) -> Result<Counts, String> {
        let input = &self.inputs[producer.input];
        let budget = producer.admit(if input.is_pipe() { u64::MAX } else { input.size() });
        let input = logferry_parse::Input {
            name: input.name().to_owned(),
            content: input.content().map_err(|error| format!("{}: {error}", input.name()))?,
            ranges: self.ranges.clone(),
            tags: Vec::new(),
            resume: position.clone(),
            finished: true,
            memory_bytes: budget.memory_bytes,
        };
        let read = self.reader.read_until(ending, input, budget.threads, |chunk| {
            *position = Some(chunk.end.clone());
            let bytes = chunk_bytes(&chunk);
            producer.push(Item::Chunk(chunk), bytes)
        });
        read.map_err(|error| error.to_string())
    }
}
