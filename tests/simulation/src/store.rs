//! One process's access to the simulated storage. Any call may stall while the rest of the world goes
//! on, may fail, or may take effect and lose its reply. Each entry that passes goes into the mirror.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use logferry_sequence::{
    Appended, Body, Entry, Maintenance, Position, Sequence, Store, StoreError,
};

use crate::mirror::MirroredSequence;
use crate::scenario;
use crate::world::world;

type Reply<T> = Result<T, StoreError>;

/// `owner` makes one call about `name`.
fn call<T>(owner: &str, name: &str, make: impl FnOnce() -> Reply<T>) -> Reply<T> {
    let world = world();
    assert!(!world.is_stepping.get(), "a worker waits for {name}");
    let rates = world.rates.get();
    if world.chance(rates.stalls) {
        scenario::stall(&world, format_args!("{owner} at {name}"));
    }
    let fail = |what| {
        world.log(what, format_args!("of {owner} at {name}"));
        Err(StoreError::Unavailable(format!("a simulated {what}")))
    };
    if world.chance(rates.lost_calls) {
        return fail("lost request");
    }
    let reply = make();
    if reply.is_ok() && world.chance(rates.lost_calls) { fail("lost reply") } else { reply }
}

/// As [`call`], with more of its replies lost: that is where a write could happen twice.
fn write<T>(owner: &str, name: &str, make: impl FnOnce() -> Reply<T>) -> Reply<T> {
    let (reply, world) = (call(owner, name, make)?, world());
    if world.chance(8 * world.rates.get().lost_calls) {
        world.log("lost reply", format_args!("of {owner} at {name}"));
        return Err(StoreError::Unavailable("a simulated lost reply".into()));
    }
    Ok(reply)
}

pub struct FaultyStore {
    inner: Arc<dyn Store>,
    owner: String,
}

impl FaultyStore {
    pub fn new(inner: Arc<dyn Store>, owner: &str) -> Self {
        Self { inner, owner: owner.to_owned() }
    }
}

impl fmt::Display for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

impl Store for FaultyStore {
    fn sequence(&self, name: &str) -> Arc<dyn Sequence> {
        let (inner, mirror) = (self.inner.sequence(name), world().history.mirror.mirror_of(name));
        Arc::new(FaultySequence { inner, mirror, owner: self.owner.clone(), name: name.to_owned() })
    }

    fn put_blob(&self, name: &str, body: &dyn Body) -> Reply<()> {
        write(&self.owner, name, || self.inner.put_blob(name, body))
    }

    fn blob(&self, name: &str, range: Range<u64>) -> Reply<Bytes> {
        // A staged blob is read under its target's file lock, whose deadline is in real time.
        let world = world();
        match world.chance(world.rates.get().lost_calls) {
            true => Err(StoreError::Unavailable("a simulated failed read".into())),
            false => self.inner.blob(name, range),
        }
    }

    fn put_note(&self, name: &str, content: Bytes) -> Reply<()> {
        write(&self.owner, name, || self.inner.put_note(name, content))
    }

    fn note(&self, name: &str) -> Reply<Option<Bytes>> {
        call(&self.owner, name, || self.inner.note(name))
    }

    fn list(&self, folder: &str) -> Reply<Vec<(String, SystemTime)>> {
        call(&self.owner, folder, || self.inner.list(folder))
    }

    fn remove(&self, name: &str) -> Reply<()> {
        write(&self.owner, name, || self.inner.remove(name))
    }

    fn remove_folder(&self, folder: &str) -> Reply<()> {
        write(&self.owner, folder, || self.inner.remove_folder(folder))
    }

    fn scratch(&self) -> &Path {
        self.inner.scratch()
    }

    fn idle_poll(&self) -> Duration {
        self.inner.idle_poll()
    }

    fn maintenance(&self) -> Option<&dyn Maintenance> {
        self.inner.maintenance()
    }

    fn appends_at_once(&self) -> usize {
        1
    }
}

struct FaultySequence {
    inner: Arc<dyn Sequence>,
    mirror: Arc<MirroredSequence>,
    owner: String,
    name: String,
}

impl FaultySequence {
    /// Mirrors what was read, since an append that seemed to fail may have stored it.
    fn observe<Entries>(&self, entries: Entries) -> Reply<Entries>
    where
        for<'a> &'a Entries: IntoIterator<Item = &'a Entry>,
    {
        for entry in &entries {
            self.mirror.observe(&*self.inner, entry, false)?;
        }
        Ok(entries)
    }
}

impl Sequence for FaultySequence {
    fn append(&self, position: Position, head: &[u8], body: &dyn Body) -> Reply<Appended> {
        write(&self.owner, &self.name, || {
            let appended = self.inner.append(position, head, body);
            let (owner, name) = (&self.owner, &self.name);
            let place = format_args!("by {owner} at {name}, entry {position}");
            match &appended {
                Ok(Appended::Won) => world().log("append", place),
                Ok(Appended::Lost) => world().log("lost race", place),
                Err(error) => world().log("failed append", format_args!("{place}: {error}")),
            }
            if let Ok(Appended::Won) = appended {
                let is_abandon = String::from_utf8_lossy(head).contains("\"abandon\":");
                world().count("abandoned plan", u64::from(is_abandon));
                let (head, body_bytes) = (Bytes::copy_from_slice(head), body.bytes());
                self.mirror.observe(&*self.inner, &Entry { position, head, body_bytes }, true)?;
            }
            appended
        })
    }

    fn entries(&self, from: Position, limit: usize) -> Reply<Vec<Entry>> {
        call(&self.owner, &self.name, || self.observe(self.inner.entries(from, limit)?))
    }

    fn last(&self) -> Reply<Option<Entry>> {
        call(&self.owner, &self.name, || self.observe(self.inner.last()?))
    }

    fn body(&self, position: Position, range: Range<u64>) -> Reply<Bytes> {
        call(&self.owner, &self.name, || self.inner.body(position, range))
    }

    fn floor(&self) -> Reply<Position> {
        call(&self.owner, &self.name, || self.inner.floor())
    }

    fn trim(&self, floor: Position) -> Reply<()> {
        write(&self.owner, &self.name, || self.inner.trim(floor))
    }
}
