//! The store as the rest of the crate sees it: every write migrates the home first, and an entry
//! that is damaged beyond repair reads as its replacement, if a repair has stored one.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use bytes::{Buf, Bytes};
use logferry_sequence::{
    Appended, Body, Entry, Maintenance, Position, Sequence, Store, StoreError,
};
use xxhash_rust::xxh3::xxh3_64;

use crate::HomeError;
use crate::home::lock;

type Migration = Box<dyn Fn() -> Result<(), HomeError> + Send>;

#[derive(Clone)]
pub(crate) struct HomeStore {
    pub inner: Arc<dyn Store>,
    /// `None` once the home is known to be of the current version.
    migration: Arc<Mutex<Option<Migration>>>,
}

impl HomeStore {
    pub fn new(inner: Arc<dyn Store>, migration: Option<Migration>) -> Self {
        Self { inner, migration: Arc::new(Mutex::new(migration)) }
    }

    /// The store to write to, after the migration.
    fn writable(&self) -> Result<&dyn Store, StoreError> {
        let mut pending = lock(&self.migration);
        if let Some(migrate) = &*pending {
            migrate().map_err(|error| {
                let detail = format!("cannot migrate {self} to format version 2: {error}");
                match error {
                    HomeError::Damaged(_) => StoreError::Damaged { position: None, detail },
                    _ => StoreError::Unavailable(detail),
                }
            })?;
            *pending = None;
        }
        Ok(&*self.inner)
    }
}

/// The folder, below a sequence's name, of the blobs that replace its entries.
const REPLACEMENTS: &str = "replaced";

/// Makes the unreadable entry at `position` of the sequence `name` read as `head` and `body`. The
/// damaged bytes stay where they are.
pub(crate) fn replace_entry(
    store: &dyn Store,
    name: &str,
    position: Position,
    head: &[u8],
    body: &[u8],
) -> Result<(), StoreError> {
    let content = [&(head.len() as u64).to_le_bytes(), head, body].concat();
    let checksum = xxh3_64(&content).to_le_bytes().to_vec();
    let blob = vec![Bytes::from(checksum), content.into()];
    store.put_blob(&format!("{name}/{REPLACEMENTS}/{position}"), &blob)
}

struct HomeSequence {
    store: HomeStore,
    name: String,
    inner: Arc<dyn Sequence>,
}

impl HomeSequence {
    /// The replacement of the entry at `position` with its body, or else `error`.
    fn replacement(
        &self,
        position: Position,
        error: StoreError,
    ) -> Result<(Entry, Bytes), StoreError> {
        let blob = self.store.note(&format!("{}/{REPLACEMENTS}/{position}", self.name))?;
        let decode = |mut body: Bytes| {
            (body.try_get_u64_le().ok()? == xxh3_64(&body)).then_some(())?;
            let head_bytes = body.try_get_u64_le().ok()?;
            let head = body.split_to(head_bytes as usize);
            Some((Entry { position, head, body_bytes: body.len() as u64 }, body))
        };
        blob.and_then(decode).ok_or(error)
    }

    fn entry(&self, position: Position) -> Result<Option<Entry>, StoreError> {
        match self.inner.entries(position, 1) {
            Err(error @ StoreError::Damaged { .. }) => {
                Ok(Some(self.replacement(position, error)?.0))
            }
            entries => Ok(entries?.pop()),
        }
    }
}

impl Sequence for HomeSequence {
    fn append(
        &self,
        position: Position,
        head: &[u8],
        body: &dyn Body,
    ) -> Result<Appended, StoreError> {
        self.store.writable()?;
        self.inner.append(position, head, body)
    }

    fn entries(&self, from: Position, limit: usize) -> Result<Vec<Entry>, StoreError> {
        match self.inner.entries(from, limit) {
            Err(StoreError::Damaged { .. }) => {
                (from..).take(limit).map_while(|at| self.entry(at).transpose()).collect()
            }
            entries => entries,
        }
    }

    fn last(&self) -> Result<Option<Entry>, StoreError> {
        match self.inner.last() {
            Err(StoreError::Damaged { position: Some(position), .. }) => {
                Ok(self.entries(position, usize::MAX)?.pop())
            }
            last => last,
        }
    }

    fn body(&self, position: Position, range: Range<u64>) -> Result<Bytes, StoreError> {
        match self.inner.body(position, range.clone()) {
            Err(error @ StoreError::Damaged { .. }) => {
                let (_, body) = self.replacement(position, error.clone())?;
                let is_inside = range.start <= range.end && range.end <= body.len() as u64;
                is_inside.then(|| body.slice(range.start as usize..range.end as usize)).ok_or(error)
            }
            body => body,
        }
    }

    fn floor(&self) -> Result<Position, StoreError> {
        self.inner.floor()
    }

    fn trim(&self, floor: Position) -> Result<(), StoreError> {
        self.store.writable()?;
        self.inner.trim(floor)
    }
}

impl fmt::Display for HomeStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

impl Store for HomeStore {
    fn sequence(&self, name: &str) -> Arc<dyn Sequence> {
        let inner = self.inner.sequence(name);
        Arc::new(HomeSequence { store: self.clone(), name: name.to_owned(), inner })
    }

    fn put_blob(&self, name: &str, body: &dyn Body) -> Result<(), StoreError> {
        self.writable()?.put_blob(name, body)
    }

    fn blob(&self, name: &str, range: Range<u64>) -> Result<Bytes, StoreError> {
        self.inner.blob(name, range)
    }

    fn put_note(&self, name: &str, content: Bytes) -> Result<(), StoreError> {
        self.writable()?.put_note(name, content)
    }

    fn note(&self, name: &str) -> Result<Option<Bytes>, StoreError> {
        self.inner.note(name)
    }

    fn list(&self, folder: &str) -> Result<Vec<(String, SystemTime)>, StoreError> {
        self.inner.list(folder)
    }

    fn remove(&self, name: &str) -> Result<(), StoreError> {
        self.writable()?.remove(name)
    }

    fn remove_folder(&self, folder: &str) -> Result<(), StoreError> {
        self.writable()?.remove_folder(folder)
    }

    fn scratch(&self) -> &Path {
        self.inner.scratch()
    }

    fn idle_poll(&self) -> Duration {
        self.inner.idle_poll()
    }

    fn appends_at_once(&self) -> usize {
        self.inner.appends_at_once()
    }

    fn maintenance(&self) -> Option<&dyn Maintenance> {
        self.inner.maintenance()
    }
}
