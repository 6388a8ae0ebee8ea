//! Copying entries and blobs to a backup, a few megabytes at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use logferry_sequence::{Body, Entry, Maintenance, Position, Store, StoreError, Version};

use super::parallel;
use super::snapshot::{Snapshot, shard_name};
use crate::fault::fault_point;
use crate::home::lock;
use crate::{Gap, Home, HomeError};

const CHUNK_BYTES: u64 = 4 << 20;
const PAGE_ENTRIES: u64 = 512;
const SEQUENCES_AT_ONCE: usize = 4;

/// A body that is read in ranges as it is copied.
struct Ranges<Read>(u64, Read);

impl<Read: Fn(Range<u64>) -> Result<Bytes, StoreError> + Sync> Body for Ranges<Read> {
    fn bytes(&self) -> u64 {
        self.0
    }

    fn chunks(&self) -> Box<dyn Iterator<Item = Result<Bytes, StoreError>> + '_> {
        let starts = (0..self.0).step_by(CHUNK_BYTES as usize);
        Box::new(starts.map(|start| self.1(start..self.0.min(start + CHUNK_BYTES))))
    }
}

/// A backup that is being made, and what it holds so far.
pub(super) struct Destination<'a> {
    home: &'a Home,
    store: &'a dyn Store,
    sequences: Mutex<BTreeMap<String, Range<Position>>>,
    blobs: Mutex<BTreeSet<String>>,
    bytes: AtomicU64,
}

impl<'a> Destination<'a> {
    pub fn new(home: &'a Home, store: &'a dyn Store) -> Self {
        let (sequences, blobs, bytes) = Default::default();
        Self { home, store, sequences, blobs, bytes }
    }

    fn maintenance(&self) -> &dyn Maintenance {
        self.store.maintenance().expect("a backup is written straight to a back end")
    }

    /// False if the blob is gone.
    pub fn copy_blob(&self, name: &str) -> Result<bool, HomeError> {
        if lock(&self.blobs).contains(name) {
            return Ok(true);
        }
        let Some(bytes) = self.home.maintenance()?.blob_bytes(name)? else { return Ok(false) };
        match self.store.put_blob(name, &Ranges(bytes, |range| self.home.store().blob(name, range)))
        {
            Err(StoreError::Missing(_)) => return Ok(false),
            result => result?,
        }
        self.bytes.fetch_add(bytes, Ordering::Relaxed);
        lock(&self.blobs).insert(name.to_owned());
        Ok(true)
    }

    /// False if some entries of `snapshot` were removed before they could be copied.
    pub fn copy_sequences(&self, snapshot: &Snapshot, version: Version) -> Result<bool, HomeError> {
        let logstores = snapshot.catalog.logstores.values();
        let lost: BTreeMap<_, _> = logstores
            .flat_map(|it| it.shards.iter().map(move |info| (shard_name(it, info), &info.lost[..])))
            .collect();
        let ranges = Vec::from_iter(&snapshot.ranges);
        let are_whole = parallel::map(&ranges, SEQUENCES_AT_ONCE, |&(name, wanted)| {
            let (lost, mut range) = (lost.get(name).copied().unwrap_or_default(), wanted.clone());
            while let Err(error) = self.copy_sequence(name, range.clone(), version, lost) {
                self.remove_sequence(name)?;
                match error {
                    // The rest is worth copying now, as the next round will need it.
                    StoreError::Trimmed { floor } => range.start = floor,
                    _ if !snapshot.has_current_definitions(self.home)? => return Ok(false),
                    error => return Err(error.into()),
                }
            }
            fault_point("after-backup-sequence");
            Ok(range == *wanted)
        });
        Ok(!are_whole?.contains(&false))
    }

    fn copy_sequence(
        &self,
        name: &str,
        wanted: Range<Position>,
        version: Version,
        lost: &[Gap],
    ) -> Result<(), StoreError> {
        let mut held =
            lock(&self.sequences).get(name).cloned().unwrap_or(wanted.start..wanted.start);
        if !(held.start..=held.end).contains(&wanted.start) {
            self.remove_sequence(name)?;
            held = wanted.start..wanted.start;
        }
        let source = self.home.store().sequence(name);
        let body_of = |entry: &Entry| {
            let (source, position) = (&source, entry.position);
            Ranges(entry.body_bytes, move |range: Range<u64>| {
                match source.body(position, range.clone()) {
                    // Readers leave out what a repair has set aside, so its bytes do not matter.
                    Err(StoreError::Damaged { .. })
                        if lost.iter().any(|it| it.begin.position == position) =>
                    {
                        Ok(vec![0; (range.end - range.start) as usize].into())
                    }
                    bytes => bytes,
                }
            })
        };
        while held.end < wanted.end {
            let entries =
                source.entries(held.end, PAGE_ENTRIES.min(wanted.end - held.end) as usize)?;
            if entries.is_empty() {
                return Err(StoreError::Missing(format!("entry {} of {name}", held.end)));
            }
            let bodies = Vec::from_iter(entries.iter().map(body_of));
            let page = Vec::from_iter(entries.iter().zip(bodies.iter().map(|it| it as &dyn Body)));
            self.maintenance().import(name, version, held.start, &page)?;
            let bytes = entries.iter().map(|entry| entry.head.len() as u64 + entry.body_bytes);
            self.bytes.fetch_add(bytes.sum(), Ordering::Relaxed);
            held.end += entries.len() as u64;
            lock(&self.sequences).insert(name.to_owned(), held.clone());
        }
        Ok(())
    }

    fn remove_sequence(&self, name: &str) -> Result<(), StoreError> {
        lock(&self.sequences).remove(name);
        self.store.remove_folder(name)
    }

    /// Removes what only earlier rounds needed, and makes the copy a home. Returns the bytes copied.
    pub fn finish(&self, snapshot: &Snapshot, version: Version) -> Result<u64, HomeError> {
        for name in lock(&self.sequences).keys().filter(|it| !snapshot.ranges.contains_key(*it)) {
            self.store.remove_folder(name)?;
        }
        lock(&self.blobs).difference(&snapshot.blobs).try_for_each(|it| self.store.remove(it))?;
        self.maintenance().set_format(version)?;
        Ok(self.bytes.load(Ordering::Relaxed))
    }
}
