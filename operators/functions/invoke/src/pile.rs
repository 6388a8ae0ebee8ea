//! Stored batches in order: the first in memory, the rest in an unnamed temporary file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use logferry_record::{BatchSize, Routing, StoredBatch, Timestamp};

use crate::attempt::Fault;

const MEMORY_BYTES_MAX: usize = 2 << 20;

#[derive(Debug)]
enum Place {
    Memory(Bytes),
    File { offset: u64, length: usize },
}

/// Batches that wait to be delivered. Dropping it frees their memory and their disk space.
#[derive(Debug, Default)]
pub struct SpillBuffer {
    entries: Vec<(BatchSize, Option<Timestamp>, Place)>,
    memory_bytes: usize,
    /// `None` for a pile that keeps nothing.
    scratch: Option<PathBuf>,
    file: Option<File>,
    file_bytes: u64,
}

fn scratch_fault(scratch: Option<&Path>, error: io::Error) -> Fault {
    let directory = scratch.unwrap_or(Path::new("")).display();
    Fault::Other(format!("cannot use a temporary file in {directory}: {error}; make room there"))
}

impl SpillBuffer {
    pub(crate) fn new(scratch: Option<&Path>) -> Self {
        Self { scratch: scratch.map(Path::to_owned), ..Self::default() }
    }

    /// Each batch's size, default time and stored bytes.
    pub fn sizes(&self) -> Vec<(BatchSize, Option<Timestamp>, u64)> {
        let length = |place: &Place| match place {
            Place::Memory(bytes) => bytes.len() as u64,
            Place::File { length, .. } => *length as u64,
        };
        self.entries.iter().map(|(size, time, place)| (*size, *time, length(place))).collect()
    }

    /// The batch at `index` in [`Self::sizes`].
    pub fn get(&self, index: usize) -> io::Result<StoredBatch> {
        let (size, default_time, place) = self.entries.get(index).ok_or(io::ErrorKind::NotFound)?;
        let bytes = match *place {
            Place::Memory(ref bytes) => bytes.clone(),
            Place::File { offset, length } => {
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
        let mut route = |batch: Result<StoredBatch, Fault>| {
            for (range, piece) in routing.split(&batch?).map_err(Fault::unreadable)? {
                routed.push(piece)?;
                ranges.push(range);
            }
            Ok(())
        };
        match self.batches().try_for_each(&mut route) {
            Ok(()) => Ok((routed, ranges)),
            Err(Fault::Function(cause) | Fault::Other(cause)) => Err(cause),
        }
    }

    pub(crate) fn keeps(&self) -> bool {
        self.scratch.is_some()
    }

    pub(crate) fn read(&self, index: usize) -> Result<StoredBatch, Fault> {
        self.get(index).map_err(|error| scratch_fault(self.scratch.as_deref(), error))
    }

    pub(crate) fn batches(&self) -> impl Iterator<Item = Result<StoredBatch, Fault>> + Send {
        (0..self.entries.len()).map(|index| self.read(index))
    }

    pub(crate) fn push(&mut self, batch: StoredBatch) -> Result<(), Fault> {
        let Some(scratch) = self.scratch.as_deref() else { return Ok(()) };
        let (offset, length) = (self.file_bytes, batch.bytes.len());
        let place = if self.memory_bytes + length <= MEMORY_BYTES_MAX {
            self.memory_bytes += length;
            Place::Memory(batch.bytes)
        } else {
            let fault = |error| scratch_fault(Some(scratch), error);
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(tempfile::tempfile_in(scratch).map_err(fault)?),
            };
            file.write_all_at(&batch.bytes, offset).map_err(fault)?;
            self.file_bytes += length as u64;
            Place::File { offset, length }
        };
        self.entries.push((batch.size, batch.default_time, place));
        Ok(())
    }

    pub(crate) fn extend(
        &mut self,
        batches: impl IntoIterator<Item = StoredBatch>,
    ) -> Result<(), Fault> {
        batches.into_iter().try_for_each(|batch| self.push(batch))
    }

    pub(crate) fn append(&mut self, other: &Self) -> Result<(), Fault> {
        other.batches().try_for_each(|batch| self.push(batch?))
    }
}
