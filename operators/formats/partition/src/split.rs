//! Sorts a window's records into partitions.
//!
//! Partitions come out once each, in the order of their text, with their records in input order.
//! None of that depends on the memory budget. A batch takes the cheapest of three paths:
//!
//! | Its records lie in | It is |
//! |---|---|
//! | one partition | passed on as stored; only times and partition fields were decoded |
//! | a few, with many in each | split into a stored batch for each |
//! | more | scattered as rows, which are gathered into full batches on the way out |

use std::io;
use std::path::{Path, PathBuf};

use logferry_record::{Batch, BatchBuilder, BatchError, StoredBatch, Timestamp};

use crate::layout::{Layout, Partition, Period};
use crate::partitioner::Partitioner;
use crate::rows;
use crate::sorter::{Body, Fragment, Sorted, Sorter};

const BATCH_PARTITIONS_MAX: usize = 16;
/// The average below which a stored batch for each partition costs more than it saves.
const RECORDS_PER_PARTITION_MIN: usize = 64;

/// Why a window could not be split. The attempt is over, and must start again.
#[derive(Debug, thiserror::Error)]
pub enum SplitError {
    /// The input is damaged.
    #[error(transparent)]
    Batch(#[from] BatchError),
    /// Records that do not fit in memory could not be written or read back.
    #[error("cannot use a temporary file in {}: {cause}; make room there or raise --memory", directory.display())]
    Scratch {
        /// Where the file was.
        directory: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

fn in_scratch<T>(directory: &Path, result: io::Result<T>) -> Result<T, SplitError> {
    result.map_err(|cause| SplitError::Scratch { directory: directory.to_owned(), cause })
}

/// The few partitions of a batch.
#[derive(Default)]
struct BatchPartitions {
    partitions: Vec<(String, Timestamp)>,
    /// The first row of each run of records in one partition, and that partition's index.
    runs: Vec<(usize, usize)>,
}

/// Takes a window's batches, in order.
pub struct Splitter {
    layout: Layout,
    partitioner: Partitioner,
    sorter: Sorter,
    scratch: PathBuf,
}

impl Splitter {
    /// Starts on a window. It buffers about `memory` bytes beside the current batch, and spills the
    /// rest to unnamed files in the directory `scratch`.
    pub fn new(layout: Layout, first_time: Timestamp, memory: usize, scratch: &Path) -> Self {
        Self {
            partitioner: Partitioner::new(layout.clone(), first_time),
            sorter: Sorter::new(memory, scratch.to_owned()),
            scratch: scratch.to_owned(),
            layout,
        }
    }

    /// Adds the window's next batch.
    pub fn push(&mut self, batch: StoredBatch) -> Result<(), SplitError> {
        let keys = self.partitioner.decode_keys(&batch)?;
        let result = match self.find_partitions(keys) {
            Some(BatchPartitions { partitions, .. }) if partitions.len() == 1 => {
                let (text, time) = &partitions[0];
                self.sorter.push_batch(text, *time, batch)
            }
            Some(found) => self.split_batch(&batch.decode()?, &found),
            None => self.scatter(&batch.decode()?),
        };
        in_scratch(&self.scratch, result)
    }

    /// `None` if the batch has too many partitions for its size.
    fn find_partitions(&mut self, keys: Batch) -> Option<BatchPartitions> {
        let partitions_max =
            (keys.record_count() / RECORDS_PER_PARTITION_MIN).clamp(1, BATCH_PARTITIONS_MAX);
        let mut found = BatchPartitions::default();
        keys.for_each_record(|record| {
            let BatchPartitions { partitions, runs } = &mut found;
            if partitions.len() <= partitions_max
                && (self.partitioner.advance(&record) || record.row == 0)
            {
                let known = partitions.iter().position(|(text, _)| text == self.partitioner.text());
                runs.push((record.row, known.unwrap_or(partitions.len())));
                if known.is_none() {
                    partitions.push((self.partitioner.text().to_owned(), self.partitioner.time()));
                }
            }
        });
        (found.partitions.len() <= partitions_max).then_some(found)
    }

    fn split_batch(&mut self, batch: &Batch, found: &BatchPartitions) -> io::Result<()> {
        let mut builders: Vec<_> =
            found.partitions.iter().map(|_| BatchBuilder::default()).collect();
        if batch.is_uniform() && found.runs.len() <= BATCH_PARTITIONS_MAX {
            let ends = found.runs[1..].iter().map(|&(row, _)| row).chain([batch.record_count()]);
            for (&(start, partition), end) in found.runs.iter().zip(ends) {
                builders[partition].push_uniform_rows(batch, start..end);
            }
        } else {
            let (mut runs, mut current) = (found.runs.iter().peekable(), 0);
            batch.for_each_record(|record| {
                if let Some(&(_, next)) = runs.next_if(|&&(row, _)| row == record.row) {
                    current = next;
                }
                builders[current].push_record(record);
            });
        }
        for ((text, time), mut builder) in found.partitions.iter().zip(builders) {
            if let Some(batch) = builder.finish() {
                self.sorter.push_batch(text, *time, batch)?;
            }
        }
        Ok(())
    }

    fn scatter(&mut self, batch: &Batch) -> io::Result<()> {
        let mut result = Ok(());
        let mut row = Vec::new();
        batch.for_each_record(|record| {
            if result.is_ok() {
                self.partitioner.advance(&record);
                row.clear();
                rows::write(&record, &mut row);
                result =
                    self.sorter.push_row(self.partitioner.text(), self.partitioner.time(), &row);
            }
        });
        result
    }

    /// Ends the window.
    pub fn finish(self) -> Result<Split, SplitError> {
        Ok(Split {
            fragments: in_scratch(&self.scratch, self.sorter.finish())?,
            waiting: None,
            builder: BatchBuilder::default(),
            text: None,
            period: None,
            warning: self.partitioner.warning(),
            layout: self.layout,
            scratch: self.scratch,
        })
    }
}

/// A window's records, partition by partition.
pub struct Split {
    fragments: Sorted,
    /// A fragment that was read but belongs to the next batch.
    waiting: Option<Fragment>,
    builder: BatchBuilder,
    /// The partition that was last returned, and its period.
    text: Option<String>,
    period: Option<Period>,
    warning: Option<String>,
    layout: Layout,
    scratch: PathBuf,
}

impl Split {
    /// Names a field with very many values.
    pub fn warning(&self) -> Option<String> {
        self.warning.clone()
    }

    /// The next batch, with its partition if it is the first of that partition.
    pub fn next_batch(&mut self) -> Result<Option<(Option<Partition>, StoredBatch)>, SplitError> {
        let result = self.read_batch();
        in_scratch(&self.scratch, result)
    }

    fn read_batch(&mut self) -> io::Result<Option<(Option<Partition>, StoredBatch)>> {
        let first = self.waiting.take().map_or_else(|| self.fragments.next(), |p| Ok(Some(p)))?;
        let Some(Fragment { text, time, body }) = first else { return Ok(None) };
        let batch = match body {
            Body::Batch(batch) => batch,
            Body::Rows(rows) => self.gather(&text, rows)?,
        };
        let partition = (self.text.as_ref() != Some(&text)).then(|| {
            self.text = Some(text.clone());
            self.period = self.layout.period(time, self.period.as_ref());
            Partition { text, period: self.period.clone() }
        });
        Ok(Some((partition, batch)))
    }

    /// Builds a batch from `rows` and from those of the same partition that follow.
    fn gather(&mut self, text: &str, mut rows: Vec<u8>) -> io::Result<StoredBatch> {
        let damaged = || io::Error::from(io::ErrorKind::InvalidData);
        loop {
            rows::read(&rows, &mut self.builder).ok_or_else(damaged)?;
            match self.fragments.next()? {
                Some(Fragment { text: next, body: Body::Rows(more), .. })
                    if next == text && !self.builder.is_full() =>
                {
                    rows = more;
                }
                other => {
                    self.waiting = other;
                    return self.builder.finish().ok_or_else(damaged);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests;
