//! A copy in memory of every entry that any process has appended or read. It is never trimmed and
//! has no faults, so the oracle can read it at any step without disturbing the simulated disk.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use logferry_sequence::{Appended, Body, Entry, Position, Sequence, Store, StoreError};

type Reply<T> = Result<T, StoreError>;

#[derive(Default)]
pub struct Mirror {
    sequences: Mutex<BTreeMap<String, Arc<MirroredSequence>>>,
    has_grown: Arc<AtomicBool>,
}

pub struct MirroredSequence {
    name: String,
    /// With their bodies.
    entries: Mutex<Vec<(Entry, Bytes)>>,
    has_grown: Arc<AtomicBool>,
}

impl Mirror {
    pub fn mirror_of(&self, name: &str) -> Arc<MirroredSequence> {
        let mut sequences = self.sequences.lock().unwrap();
        let (name, has_grown) = (name.to_owned(), self.has_grown.clone());
        let new = |name: &String| {
            MirroredSequence { name: name.clone(), entries: Mutex::default(), has_grown }.into()
        };
        sequences.entry(name).or_insert_with_key(new).clone()
    }

    /// Whether it has grown since the last call.
    pub fn take_growth(&self) -> bool {
        self.has_grown.swap(false, Ordering::Relaxed)
    }

    /// How many entries each sequence has.
    pub fn lengths(&self) -> BTreeMap<String, usize> {
        let sequences = self.sequences.lock().unwrap();
        sequences
            .iter()
            .map(|(name, it)| (name.clone(), it.entries.lock().unwrap().len()))
            .collect()
    }

    /// Cuts the sequences back to earlier `lengths`, and makes `store` hold just that.
    pub fn rewind(&self, lengths: &BTreeMap<String, usize>, store: &dyn Store) {
        ["catalog", "logstores", "jobs"].iter().for_each(|it| store.remove_folder(it).unwrap());
        for (name, mirror) in &*self.sequences.lock().unwrap() {
            let (mut entries, sequence) = (mirror.entries.lock().unwrap(), store.sequence(name));
            entries.truncate(lengths.get(name).copied().unwrap_or_default());
            for (Entry { position, head, .. }, body) in &*entries {
                let appended = sequence.append(*position, head, &vec![body.clone()]).unwrap();
                assert_eq!(appended, Appended::Won);
            }
        }
        self.has_grown.store(true, Ordering::Relaxed);
    }

    /// Checks that no sequence in `store` has lost its newest entries.
    pub fn check_is_in(&self, store: &dyn Store) {
        for (name, mirror) in &*self.sequences.lock().unwrap() {
            let (seen, stored) = (mirror.last().unwrap(), store.sequence(name).last().unwrap());
            let position = |entry: Option<Entry>| entry.map(|entry| entry.position);
            assert!(position(stored) >= position(seen), "{name} has lost an entry that was seen");
        }
    }
}

impl MirroredSequence {
    /// Takes in an entry that a process has found in `stored`, or that it `has_appended` there.
    pub fn observe(&self, stored: &dyn Sequence, entry: &Entry, has_appended: bool) -> Reply<()> {
        let (mut entries, position) = (self.entries.lock().unwrap(), entry.position);
        if let Some((seen, _)) = entries.get(position as usize) {
            let is_kept = seen == entry && !has_appended;
            assert!(is_kept, "{} has lost entry {position}, which was seen", self.name);
            return Ok(());
        }
        assert_eq!(position as usize, entries.len(), "{} has a hole", self.name);
        let body = match entry.body_bytes {
            0 => Bytes::new(),
            bytes => stored.body(position, 0..bytes)?,
        };
        entries.push((entry.clone(), body));
        self.has_grown.store(true, Ordering::Relaxed);
        Ok(())
    }
}

fn read_only<T>() -> Reply<T> {
    unreachable!("the oracle only reads sequences")
}

impl Sequence for MirroredSequence {
    fn append(&self, _: Position, _: &[u8], _: &dyn Body) -> Reply<Appended> {
        read_only()
    }

    fn entries(&self, from: Position, limit: usize) -> Reply<Vec<Entry>> {
        let entries = self.entries.lock().unwrap();
        Ok(entries.iter().skip(from as usize).take(limit).map(|(entry, _)| entry.clone()).collect())
    }

    fn last(&self) -> Reply<Option<Entry>> {
        Ok(self.entries.lock().unwrap().last().map(|(entry, _)| entry.clone()))
    }

    fn body(&self, position: Position, range: Range<u64>) -> Reply<Bytes> {
        let (_, body) = &self.entries.lock().unwrap()[position as usize];
        Ok(body.slice(range.start as usize..range.end as usize))
    }

    fn floor(&self) -> Reply<Position> {
        Ok(0)
    }

    fn trim(&self, _: Position) -> Reply<()> {
        read_only()
    }
}

impl fmt::Display for Mirror {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the mirror")
    }
}

impl Store for Mirror {
    fn sequence(&self, name: &str) -> Arc<dyn Sequence> {
        self.mirror_of(name)
    }

    fn put_blob(&self, _: &str, _: &dyn Body) -> Reply<()> {
        read_only()
    }

    fn blob(&self, _: &str, _: Range<u64>) -> Reply<Bytes> {
        read_only()
    }

    fn put_note(&self, _: &str, _: Bytes) -> Reply<()> {
        read_only()
    }

    fn note(&self, _: &str) -> Reply<Option<Bytes>> {
        Ok(None)
    }

    fn list(&self, _: &str) -> Reply<Vec<(String, SystemTime)>> {
        Ok(Vec::new())
    }

    fn remove(&self, _: &str) -> Reply<()> {
        read_only()
    }

    fn remove_folder(&self, _: &str) -> Reply<()> {
        read_only()
    }

    fn scratch(&self) -> &Path {
        Path::new("")
    }

    fn idle_poll(&self) -> Duration {
        Duration::ZERO
    }
}
