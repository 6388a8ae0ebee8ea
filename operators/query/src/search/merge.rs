//! Puts the matches of many spans in order, as lines of text, in bounded memory.
//!
//! Each span gives a sorted run. Where spans overlap in time, their runs have to wait, and those
//! that do not fit in memory are merged into one run in a temporary file.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use bincode::{deserialize_from, serialize_into};
use logferry_home::HomeError;
use logferry_record::Batch;
use serde::{Deserialize, Serialize};

use super::place::{Place, Times};
use super::plan::Span;
use super::scan::Scan;

/// A span's matches, oldest first: each one's place, the length of its line, and the line.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Run {
    lines: usize,
    bytes: Vec<u8>,
}

fn write_line(mut out: impl Write, place: Place, line: &[u8]) -> io::Result<()> {
    serialize_into(&mut out, &(place, line.len())).map_err(io::Error::other)?;
    out.write_all(line)
}

impl Scan {
    /// The matches in `span` from the place `first` on. `render` writes one line for each record.
    pub fn run(
        &self,
        span: &Span,
        first: Option<Place>,
        render: &dyn Fn(&Batch, &mut Vec<u8>),
    ) -> Result<Run, HomeError> {
        let (mut text, mut lines) = (Vec::new(), Vec::new());
        self.visit(span, &|_| false, |matches| {
            let mut ends = vec![text.len()];
            render(&self.decode_whole(&matches)?, &mut text);
            let start = ends[0];
            ends.extend(memchr::memchr_iter(b'\n', &text[start..]).map(|at| start + at + 1));
            assert_eq!(ends.len(), matches.rows.len() + 1, "each record is one line");
            let places = matches.places().filter(|&place| first <= Some(place));
            lines.extend(places.map(|it| (it, ends[it.row as usize]..ends[it.row as usize + 1])));
            Ok(())
        })?;
        lines.sort_by_key(|(place, _)| *place);
        let size = lines.iter().map(|(_, range)| size_of::<(Place, usize)>() + range.len()).sum();
        let mut run = Run { lines: lines.len(), bytes: Vec::with_capacity(size) };
        for (place, range) in lines {
            write_line(&mut run.bytes, place, &text[range]).expect("memory takes any write");
        }
        Ok(run)
    }
}

/// Reads the spill file from an offset, whatever its other readers do.
struct FilePart(Rc<File>, u64);

impl Read for FilePart {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|&count| self.1 += count as u64)
    }
}

/// The unread part of a run.
struct Source {
    reader: Box<dyn Read>,
    lines_left: usize,
    /// Of the line that comes next in `reader`.
    length: usize,
}

/// Some runs, and which has the oldest line.
#[derive(Default)]
struct Runs {
    /// Each with the memory that it holds.
    sources: Vec<Option<(Source, usize)>>,
    heads: BinaryHeap<Reverse<(Place, usize)>>,
    bytes: usize,
}

impl Runs {
    fn add(&mut self, reader: Box<dyn Read>, lines: usize, bytes: usize) -> io::Result<()> {
        self.sources.push(Some((Source { reader, lines_left: lines, length: 0 }, bytes)));
        self.bytes += bytes;
        self.read_head(self.sources.len() - 1)
    }

    fn read_head(&mut self, index: usize) -> io::Result<()> {
        let Some((source, bytes)) = &mut self.sources[index] else { return Ok(()) };
        if source.lines_left == 0 {
            self.bytes -= *bytes;
            self.sources[index] = None;
            return Ok(());
        }
        let (place, length) = deserialize_from(&mut source.reader).map_err(io::Error::other)?;
        (source.length, source.lines_left) = (length, source.lines_left - 1);
        self.heads.push(Reverse((place, index)));
        Ok(())
    }

    fn oldest(&self) -> Option<Place> {
        self.heads.peek().map(|head| head.0.0)
    }

    /// Takes the oldest line into `line`.
    fn pop(&mut self, line: &mut Vec<u8>) -> io::Result<Option<Place>> {
        let Some(Reverse((place, index))) = self.heads.pop() else { return Ok(None) };
        let (source, _) = self.sources[index].as_mut().expect("a head has its source");
        line.resize(source.length, 0);
        source.reader.read_exact(line)?;
        self.read_head(index).map(|()| Some(place))
    }
}

/// Merges runs by place.
pub struct Merger {
    in_memory: Runs,
    spilled: Runs,
    file: Option<Rc<File>>,
    memory: usize,
    line: Vec<u8>,
}

impl Merger {
    /// It holds about `memory` bytes of lines at most.
    pub fn new(memory: usize) -> Self {
        let (in_memory, spilled, file, line) = Default::default();
        Self { in_memory, spilled, file, memory, line }
    }

    /// Takes in a run. An error is the temporary file's.
    pub fn add(&mut self, Run { lines, bytes }: Run) -> io::Result<()> {
        if self.in_memory.bytes > self.memory {
            self.spill()?;
        }
        let size = bytes.len();
        self.in_memory.add(Box::new(io::Cursor::new(bytes)), lines, size)
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = self.file.take().map_or_else(|| tempfile::tempfile().map(Rc::new), Ok)?;
        let file = self.file.insert(file);
        let (start, mut lines) = ((&**file).stream_position()?, 0);
        let (mut runs, mut out) = (std::mem::take(&mut self.in_memory), BufWriter::new(&**file));
        while let Some(place) = runs.pop(&mut self.line)? {
            write_line(&mut out, place, &self.line)?;
            lines += 1;
        }
        out.flush()?;
        self.spilled.add(Box::new(BufReader::new(FilePart(file.clone(), start))), lines, 0)
    }

    /// Takes out the oldest line, unless a run that starts at `next_start` could come before it.
    pub fn pop_before(&mut self, next_start: Option<Times>) -> io::Result<Option<&[u8]>> {
        let heads = [&mut self.in_memory, &mut self.spilled].into_iter();
        match heads.filter_map(|runs| Some((runs.oldest()?, runs))).min_by_key(|head| head.0) {
            Some((place, runs)) if next_start.is_none_or(|start| place.times() < start) => {
                runs.pop(&mut self.line)?;
                Ok(Some(&self.line))
            }
            _ => Ok(None),
        }
    }
}
