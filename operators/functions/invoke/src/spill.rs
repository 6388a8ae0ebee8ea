//! Stored batches in order: the first in memory, and the rest spilled to an unnamed temporary file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use logferry_record::{BatchSize, Routing, StoredBatch, Timestamp};

use crate::error::CallError;

const MEMORY_BYTES_MAX: usize = 2 << 20;

#[derive(Debug)]
enum Location {
    Memory(Bytes),
    File { offset: u64, length: usize },
}

/// Batches that wait to be delivered. Dropping it frees their memory and their disk space.
#[derive(Debug, Default)]
pub struct SpillBuffer {
    entries: Vec<(BatchSize, Option<Timestamp>, Location)>,
    memory_bytes: usize,
    /// `None` for a spill buffer that keeps nothing.
    scratch: Option<PathBuf>,
    file: Option<File>,
    file_bytes: u64,
}

fn scratch_error(scratch: Option<&Path>, error: io::Error) -> CallError {
    let directory = scratch.unwrap_or(Path::new("")).display();
    CallError::External(format!(
        "cannot use a temporary file in {directory}: {error}; make room there"
    ))
}

impl SpillBuffer {
    pub(crate) fn new(scratch: Option<&Path>) -> Self {
        Self { scratch: scratch.map(Path::to_owned), ..Self::default() }
    }

    /// Each batch's size, default time and stored bytes.
    pub fn sizes(&self) -> Vec<(BatchSize, Option<Timestamp>, u64)> {
        let length = |location: &Location| match location {
            Location::Memory(bytes) => bytes.len() as u64,
            Location::File { length, .. } => *length as u64,
        };
        self.entries.iter().map(|(size, time, location)| (*size, *time, length(location))).collect()
    }

    /// The batch at `index` in [`Self::sizes`].
    pub fn get(&self, index: usize) -> io::Result<StoredBatch> {
        let (size, default_time, location) =
            self.entries.get(index).ok_or(io::ErrorKind::NotFound)?;
        let bytes = match *location {
            Location::Memory(ref bytes) => bytes.clone(),
            Location::File { offset, length } => {
                let mut bytes = vec![0; length];
                let file = self.file.as_ref().expect("an entry in the file has made it");
                file.read_exact_at(&mut bytes, offset)?;
                bytes.into()
            }
        };
        Ok(StoredBatch { size: *size, default_time: *default_time, bytes })
    }

    /// The same records in batches that each lie in one range, with the index of each one's range.
    pub fn route(&self, routing: &Routing) -> Result<(Self, Vec<usize>), String> {
        let (mut routed, mut ranges) = (Self::new(self.scratch.as_deref()), Vec::new());
        let mut route = |batch: Result<StoredBatch, CallError>| {
            for (range, piece) in routing.split(&batch?).map_err(CallError::unreadable)? {
                routed.push(piece)?;
                ranges.push(range);
            }
            Ok(())
        };
        match self.batches().try_for_each(&mut route) {
            Ok(()) => Ok((routed, ranges)),
            Err(CallError::Function(cause) | CallError::External(cause)) => Err(cause),
        }
    }

    pub(crate) fn keeps(&self) -> bool {
        self.scratch.is_some()
    }

    pub(crate) fn read(&self, index: usize) -> Result<StoredBatch, CallError> {
        self.get(index).map_err(|error| scratch_error(self.scratch.as_deref(), error))
    }

    pub(crate) fn batches(&self) -> impl Iterator<Item = Result<StoredBatch, CallError>> + Send {
        (0..self.entries.len()).map(|index| self.read(index))
    }

    pub(crate) fn push(&mut self, batch: StoredBatch) -> Result<(), CallError> {
        let Some(scratch) = self.scratch.as_deref() else { return Ok(()) };
        let (offset, length) = (self.file_bytes, batch.bytes.len());
        let location = if self.memory_bytes + length <= MEMORY_BYTES_MAX {
            self.memory_bytes += length;
            Location::Memory(batch.bytes)
        } else {
            let error = |error| scratch_error(Some(scratch), error);
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(tempfile::tempfile_in(scratch).map_err(error)?),
            };
            file.write_all_at(&batch.bytes, offset).map_err(error)?;
            self.file_bytes += length as u64;
            Location::File { offset, length }
        };
        self.entries.push((batch.size, batch.default_time, location));
        Ok(())
    }

    pub(crate) fn extend(
        &mut self,
        batches: impl IntoIterator<Item = StoredBatch>,
    ) -> Result<(), CallError> {
        batches.into_iter().try_for_each(|batch| self.push(batch))
    }

    pub(crate) fn append(&mut self, other: &Self) -> Result<(), CallError> {
        other.batches().try_for_each(|batch| self.push(batch?))
    }
}
