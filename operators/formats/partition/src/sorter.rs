//! A stable external sort of fragments of a window by their partition text.
//!
//! Fragments are buffered until the memory budget is used up, and are then written out as a sorted
//! run. Nothing is remembered of a partition that has been written out, so memory does not grow
//! with the number of partitions. All runs share one unnamed file.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, btree_map};
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use logferry_record::{BatchSize, StoredBatch, Timestamp};
use serde::{Deserialize, Serialize};

/// Below this, runs would be too short to be worth writing.
const MEMORY_BYTES_MIN: usize = 64 << 10;
const BUFFER_BYTES: usize = 16 << 10;
/// Rows are kept in fragments of about this size, so that reading one back is cheap.
const ROWS_BYTES_MAX: usize = 64 << 10;
/// A partition's share of the tree's nodes, and the allocator's own cost.
const PARTITION_OVERHEAD_BYTES: usize = 192;
/// Twice its size, since the list that holds it grows by doubling.
const FRAGMENT_OVERHEAD_BYTES: usize = 2 * size_of::<Body>();

/// Some records of one partition.
pub(crate) enum Body {
    Batch(StoredBatch),
    /// In the form of [`crate::rows`].
    Rows(Vec<u8>),
}

pub(crate) struct Fragment {
    pub text: String,
    /// A time that gives `text`.
    pub time: Timestamp,
    pub body: Body,
}

/// What follows a fragment's text in a run, and comes before its bytes.
#[derive(Serialize, Deserialize)]
struct Header {
    time: Timestamp,
    batch: Option<(BatchSize, Option<Timestamp>)>,
    length: usize,
}

pub(crate) struct Buffered {
    time: Timestamp,
    bodies: Vec<Body>,
}

/// A file of sorted runs, the earliest first.
struct Runs {
    file: Arc<File>,
    ranges: Vec<Range<u64>>,
}

impl Runs {
    fn append(&mut self, mut fragments: Sorted) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, &*self.file);
        while let Some(Fragment { text, time, body }) = fragments.next()? {
            let (batch, bytes) = match &body {
                Body::Batch(batch) => (Some((batch.size, batch.default_time)), &batch.bytes[..]),
                Body::Rows(rows) => (None, &rows[..]),
            };
            let header = Header { time, batch, length: bytes.len() };
            out.write_all(&bincode::serialize(&(text, header)).map_err(io::Error::other)?)?;
            out.write_all(bytes)?;
        }
        out.flush()?;
        let start = self.ranges.last().map_or(0, |range| range.end);
        self.ranges.push(start..out.stream_position()?);
        Ok(())
    }
}

pub(crate) struct Sorter {
    buffered: BTreeMap<String, Buffered>,
    buffered_bytes: usize,
    memory_bytes: usize,
    scratch: PathBuf,
    runs: Option<Runs>,
}

impl Sorter {
    pub fn new(memory_bytes: usize, scratch: PathBuf) -> Self {
        let memory_bytes = memory_bytes.max(MEMORY_BYTES_MIN);
        Self { buffered: BTreeMap::new(), buffered_bytes: 0, memory_bytes, scratch, runs: None }
    }

    pub fn push_batch(
        &mut self,
        text: &str,
        time: Timestamp,
        batch: StoredBatch,
    ) -> io::Result<()> {
        self.add(text, time, |bodies| {
            let bytes = batch.bytes.len() + FRAGMENT_OVERHEAD_BYTES;
            bodies.push(Body::Batch(batch));
            bytes
        })
    }

    pub fn push_row(&mut self, text: &str, time: Timestamp, row: &[u8]) -> io::Result<()> {
        self.add(text, time, |bodies| match bodies.last_mut() {
            Some(Body::Rows(rows)) if rows.len() + row.len() <= ROWS_BYTES_MAX => {
                let before = rows.capacity();
                rows.extend_from_slice(row);
                rows.capacity() - before
            }
            _ => {
                bodies.push(Body::Rows(row.to_vec()));
                row.len() + FRAGMENT_OVERHEAD_BYTES
            }
        })
    }

    /// `append` returns the memory that it took.
    fn add(
        &mut self,
        text: &str,
        time: Timestamp,
        append: impl FnOnce(&mut Vec<Body>) -> usize,
    ) -> io::Result<()> {
        if let Some(buffered) = self.buffered.get_mut(text) {
            self.buffered_bytes += append(&mut buffered.bodies);
        } else {
            let mut bodies = Vec::with_capacity(1);
            self.buffered_bytes += append(&mut bodies) + text.len() + PARTITION_OVERHEAD_BYTES;
            self.buffered.insert(text.to_owned(), Buffered { time, bodies });
        }
        if self.buffered_bytes > self.memory_bytes {
            self.runs = Some(self.spill()?);
        }
        Ok(())
    }

    fn take_buffered(&mut self) -> Sorted {
        self.buffered_bytes = 0;
        Sorted::Buffered { rest: std::mem::take(&mut self.buffered).into_iter(), current: None }
    }

    fn new_runs(&self) -> io::Result<Runs> {
        Ok(Runs { file: Arc::new(tempfile::tempfile_in(&self.scratch)?), ranges: Vec::new() })
    }

    fn spill(&mut self) -> io::Result<Runs> {
        let mut runs = self.runs.take().map_or_else(|| self.new_runs(), Ok)?;
        runs.append(self.take_buffered())?;
        Ok(runs)
    }

    pub fn finish(mut self) -> io::Result<Sorted> {
        if self.runs.is_none() {
            return Ok(self.take_buffered());
        }
        let mut runs = self.spill()?;
        let merged_at_once = self.memory_bytes / BUFFER_BYTES;
        while runs.ranges.len() > merged_at_once {
            let mut longer = self.new_runs()?;
            for ranges in runs.ranges.chunks(merged_at_once) {
                longer.append(Sorted::Merged(Merge::new(&runs.file, ranges)?))?;
            }
            runs = longer;
        }
        Merge::new(&runs.file, &runs.ranges).map(Sorted::Merged)
    }
}

/// Fragments in the order of their text, and within one text in the order in which they came.
pub(crate) enum Sorted {
    Buffered {
        rest: btree_map::IntoIter<String, Buffered>,
        current: Option<(String, Timestamp, std::vec::IntoIter<Body>)>,
    },
    Merged(Merge),
}

impl Sorted {
    pub fn next(&mut self) -> io::Result<Option<Fragment>> {
        let (rest, current) = match self {
            Self::Buffered { rest, current } => (rest, current),
            Self::Merged(merge) => return merge.next(),
        };
        loop {
            if let Some((text, time, bodies)) = current
                && let Some(body) = bodies.next()
            {
                return Ok(Some(Fragment { text: text.clone(), time: *time, body }));
            }
            let Some((text, buffered)) = rest.next() else { return Ok(None) };
            *current = Some((text, buffered.time, buffered.bodies.into_iter()));
        }
    }
}

/// Reads a range of a file that others read too.
struct FileRange {
    file: Arc<File>,
    range: Range<u64>,
}

impl Read for FileRange {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (self.range.end - self.range.start).min(buffer.len() as u64);
        self.file.read_exact_at(&mut buffer[..count as usize], self.range.start)?;
        self.range.start += count;
        Ok(count as usize)
    }
}

/// Merges runs, holding only the next text of each.
pub(crate) struct Merge {
    runs: Vec<BufReader<FileRange>>,
    /// Each with its run's index, which breaks ties in favour of the earlier.
    next_texts: BinaryHeap<Reverse<(String, usize)>>,
}

impl Merge {
    fn new(file: &Arc<File>, ranges: &[Range<u64>]) -> io::Result<Self> {
        let readers =
            ranges.iter().map(|range| FileRange { file: file.clone(), range: range.clone() });
        let runs = readers.map(|run| BufReader::with_capacity(BUFFER_BYTES, run)).collect();
        let mut merge = Self { runs, next_texts: BinaryHeap::new() };
        (0..ranges.len()).try_for_each(|index| merge.read_text(index))?;
        Ok(merge)
    }

    fn read_text(&mut self, index: usize) -> io::Result<()> {
        let run = &mut self.runs[index];
        if !(run.buffer().is_empty() && run.get_ref().range.is_empty()) {
            let text = bincode::deserialize_from(run).map_err(io::Error::other)?;
            self.next_texts.push(Reverse((text, index)));
        }
        Ok(())
    }

    fn next(&mut self) -> io::Result<Option<Fragment>> {
        let Some(Reverse((text, index))) = self.next_texts.pop() else { return Ok(None) };
        let run = &mut self.runs[index];
        let header: Header = bincode::deserialize_from(&mut *run).map_err(io::Error::other)?;
        let mut bytes = vec![0; header.length];
        run.read_exact(&mut bytes)?;
        self.read_text(index)?;
        let body = match header.batch {
            Some((size, default_time)) => {
                Body::Batch(StoredBatch { size, default_time, bytes: bytes.into() })
            }
            None => Body::Rows(bytes),
        };
        Ok(Some(Fragment { text, time: header.time, body }))
    }
}
