//! A disk in memory that fills up, fails an fsync and loses power, all as its seed decides.
//!
//! The real directory back end runs on it. A crash or a power cut ends every store that was open:
//! their calls fail from then on and their locks are free, as if their processes had died.

mod tree;

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use self::tree::{NodeId, Tree};
use super::disk::{Access, Disk, DiskFile, Sharing, Status};
use super::root::Limits;
use crate::contract::{DiskSpace, Store, StoreError};

/// Segments are tiny, so that short runs roll and trim them.
const LIMITS: Limits =
    Limits { segment_bytes: 64 << 10, segment_entries: 8, lock_deadline: Duration::from_secs(2) };

thread_local!(static NONCES: RefCell<Option<fastrand::Rng>> = const { RefCell::new(None) });

/// Makes this thread's ids and temporary names follow from `seed`, so that a run can be repeated.
pub fn seed_nonces(seed: u64) {
    NONCES.set(Some(fastrand::Rng::with_seed(seed)));
}

pub(crate) fn seeded_nonce() -> Option<u128> {
    NONCES.with_borrow_mut(|random| Some(random.as_mut()?.u128(..)))
}

/// How the processes on a simulated disk fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outage {
    /// The processes die. What they wrote stays, synced or not.
    Crash,
    /// The processes die, and any part of what was not synced is lost.
    PowerCut,
}

/// A handle on one simulated disk. Its clones share the disk.
#[derive(Clone)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

struct State {
    tree: Tree,
    random: fastrand::Rng,
    /// The number of outages so far.
    era: u64,
    locks: Vec<(NodeId, Sharing)>,
    calls: u64,
    planned_outage: Option<(u64, Outage)>,
    syncs_until_failure: Option<u64>,
    ignores_syncs: bool,
    capacity_bytes: Option<u64>,
}

impl SimulatedDisk {
    /// An empty disk with no faults.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            tree: Tree::new(),
            random: fastrand::Rng::with_seed(seed),
            era: 0,
            locks: Vec::new(),
            calls: 0,
            planned_outage: None,
            syncs_until_failure: None,
            ignores_syncs: false,
            capacity_bytes: None,
        })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("the simulated disk does not panic")
    }

    /// Opens the disk's home as a new process would. Its scratch directory is the system's.
    pub fn open(&self) -> Result<Arc<dyn Store>, StoreError> {
        let (disk, era) = (self.clone(), self.state().era);
        let process = Box::new(Process { disk, era });
        super::open_on(process, "/simulated".into(), std::env::temp_dir(), LIMITS)
    }

    /// Has an outage now, in place of any that was planned.
    pub fn suffer(&self, outage: Outage) {
        self.state().suffer(outage);
    }

    /// Lets `calls` more file-system calls through, and then has an outage.
    pub fn suffer_after(&self, calls: u64, outage: Outage) {
        let mut state = self.state();
        state.planned_outage = Some((state.calls + calls, outage));
    }

    /// Lets `syncs` more syncs through and fails the next. As on Linux, the bytes that it should
    /// have saved can still be read, and no later sync saves them unless they are written again.
    pub fn fail_sync_after(&self, syncs: u64) {
        self.state().syncs_until_failure = Some(syncs);
    }

    /// Makes syncs succeed and do nothing, to show that a simulation notices a missing one.
    pub fn ignore_syncs(&self) {
        self.state().ignores_syncs = true;
    }

    /// Lets files grow by only `bytes` in all from now on, or without limit.
    pub fn set_free_bytes(&self, bytes: Option<u64>) {
        let mut state = self.state();
        state.capacity_bytes = bytes.map(|free| state.tree.used_bytes() + free);
    }

    /// The number of outages so far.
    pub fn outages(&self) -> u64 {
        self.state().era
    }

    /// Cancels the outage and the failed sync that were planned, and lifts the limit on space.
    pub fn fix(&self) {
        let mut state = self.state();
        (state.planned_outage, state.syncs_until_failure) = (None, None);
        state.capacity_bytes = None;
    }

    /// The number of file-system calls so far.
    pub fn calls(&self) -> u64 {
        self.state().calls
    }
}

impl State {
    fn suffer(&mut self, outage: Outage) {
        self.era += 1;
        self.locks.clear();
        self.planned_outage = None;
        if outage == Outage::PowerCut {
            self.tree.lose_unsynced(&mut self.random);
        }
    }

    fn sync(&mut self, node: NodeId) -> io::Result<()> {
        let fails = self.syncs_until_failure == Some(0);
        self.syncs_until_failure = (self.syncs_until_failure).and_then(|left| left.checked_sub(1));
        if fails {
            self.tree.forget_unsynced(node);
            return Err(io::Error::other("simulated input/output error"));
        }
        if !self.ignores_syncs {
            self.tree.sync(node);
        }
        Ok(())
    }
}

#[derive(Clone)]
struct Process {
    disk: SimulatedDisk,
    era: u64,
}

impl Process {
    /// Begins one file-system call, if this process is still alive.
    fn call(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.disk.state();
        if let Some((at, outage)) = state.planned_outage
            && at <= state.calls
        {
            state.suffer(outage);
        }
        if state.era != self.era {
            return Err(io::Error::other("the simulated process has died"));
        }
        state.calls += 1;
        Ok(state)
    }
}

impl Disk for Process {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let node = match access {
            Access::Create => self.call()?.tree.create_file(path)?,
            Access::Read | Access::Write => self.call()?.tree.find(path)?,
        };
        let (process, lock) = (self.clone(), None);
        Ok(Box::new(OpenFile { process, node, lock }))
    }

    fn status(&self, path: &Path) -> io::Result<Status> {
        self.call()?.tree.status(path)
    }

    fn names(&self, folder: &Path) -> io::Result<Vec<String>> {
        self.call()?.tree.names(folder)
    }

    fn create_folders(&self, folder: &Path) -> io::Result<()> {
        self.call()?.tree.create_folders(folder)
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        let mut state = self.call()?;
        let node = state.tree.find(folder)?;
        state.sync(node)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.call()?.tree.rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.call()?.tree.remove(path)
    }

    fn remove_empty_folder(&self, folder: &Path) -> io::Result<()> {
        let mut state = self.call()?;
        match state.tree.names(folder)?.is_empty() {
            true => state.tree.remove(folder),
            false => Err(ErrorKind::DirectoryNotEmpty.into()),
        }
    }

    fn remove_tree(&self, folder: &Path) -> io::Result<()> {
        self.call()?.tree.remove(folder)
    }

    fn space(&self, _: &Path) -> io::Result<Option<DiskSpace>> {
        let state = self.call()?;
        Ok(state.capacity_bytes.map(|total_bytes| {
            let free_bytes = total_bytes.saturating_sub(state.tree.used_bytes());
            DiskSpace { free_bytes, total_bytes }
        }))
    }
}

struct OpenFile {
    process: Process,
    node: NodeId,
    lock: Option<Sharing>,
}

impl DiskFile for OpenFile {
    fn bytes(&self) -> io::Result<u64> {
        Ok(self.process.call()?.tree.file(self.node)?.content.len() as u64)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let mut state = self.process.call()?;
        let content = &state.tree.file(self.node)?.content;
        io::Read::read(&mut content.get(offset as usize..).unwrap_or_default(), buffer)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.process.call()?;
        let free = (state.capacity_bytes).map(|all| all.saturating_sub(state.tree.used_bytes()));
        let file = state.tree.file(self.node)?;
        let room = free.map(|free| (file.content.len() as u64 + free).saturating_sub(offset));
        let fitting = room.map_or(bytes.len(), |room| bytes.len().min(room as usize));
        file.write(offset as usize, &bytes[..fitting]);
        match fitting < bytes.len() {
            true => Err(ErrorKind::StorageFull.into()),
            false => Ok(()),
        }
    }

    fn truncate(&self, bytes: u64) -> io::Result<()> {
        let mut state = self.process.call()?;
        state.tree.file(self.node)?.content.truncate(bytes as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.process.call()?.sync(self.node)
    }

    fn try_lock(&mut self, sharing: Sharing) -> io::Result<bool> {
        let mut state = self.process.call()?;
        let mut held = state.locks.iter().filter(|(node, _)| *node == self.node);
        let free = held.all(|&(_, other)| (other, sharing) == (Sharing::Shared, Sharing::Shared));
        if free {
            state.locks.push((self.node, sharing));
            self.lock = Some(sharing);
        }
        Ok(free)
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        let Some(sharing) = self.lock else { return };
        let mut state = self.process.disk.state();
        if state.era == self.process.era
            && let Some(own) = (state.locks.iter()).position(|&lock| lock == (self.node, sharing))
        {
            state.locks.swap_remove(own);
        }
    }
}
