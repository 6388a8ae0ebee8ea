//! A sequence in a folder. Writers take turns under a file lock; readers take it only after a crash.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use bytes::Bytes;

use super::disk::{Access, IoContext};
use super::frame::Frame;
use super::index::{AppendPoint, Index, Location, LookupError};
use super::lock::{self, APPEND_LOCK, Lock, TRIM_LOCK};
use super::root::Root;
use super::segment::{self, Segment};
use crate::checks;
use crate::contract::{Appended, Body, Entry, Position, Sequence, StoreError, Version};
use crate::header::Header;

/// Each repeat of a look-up needs another trim to overtake it.
const LOOKUPS_MAX: usize = 16;
/// A trim splits a segment at once if no more than this has to be copied.
const SPLIT_AT_ONCE_BYTES: u64 = 1 << 20;
/// Otherwise it waits until the file is this old, which limits how often a byte is copied.
const SPLIT_AFTER: Duration = Duration::from_secs(3600);
/// The new segment, while it is being written.
const SPLIT_FILE: &str = "SPLIT";

pub(super) struct DirectorySequence {
    home: Arc<Root>,
    folder: PathBuf,
    /// Never held while waiting for the file lock or writing an entry.
    index: Mutex<Index>,
    /// Set by a failed fsync, after which this handle writes nothing.
    poisoned: OnceLock<StoreError>,
}

impl DirectorySequence {
    pub fn new(home: Arc<Root>, folder: PathBuf) -> Self {
        Self {
            index: Mutex::new(Index::new(home.clone(), folder.clone())),
            home,
            folder,
            poisoned: OnceLock::new(),
        }
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock().expect("look-ups do not panic")
    }

    fn lock(&self) -> Result<Option<Lock>, StoreError> {
        Lock::acquire(&self.home, &self.folder, APPEND_LOCK)
    }

    /// Finds `from` and hands the place to `visit`, retrying after a concurrent trim or a recovery.
    fn look_up<T>(
        &self,
        from: Position,
        limit: usize,
        held: Option<&Lock>,
        mut visit: impl FnMut(Location) -> Result<T, LookupError>,
    ) -> Result<T, StoreError> {
        let mut taken = None;
        for _ in 0..LOOKUPS_MAX {
            let place = self.index().find(from, limit, held.or(taken.as_ref()));
            match place.and_then(&mut visit) {
                Ok(value) => return Ok(value),
                Err(LookupError::Failed(error)) => return Err(error),
                Err(LookupError::NeedsRecovery) => taken = self.lock()?,
                Err(LookupError::Stale) => drop(self.index().refresh()?),
            }
        }
        Err(StoreError::Unavailable(format!(
            "the files in {} keep vanishing while they are read",
            self.folder.display()
        )))
    }

    pub fn append_point(&self, held: Option<&Lock>) -> Result<AppendPoint, StoreError> {
        self.look_up(Position::MAX, 1, held, |place| match place {
            Location::End(tail) => Ok(tail),
            Location::Run { .. } => unreachable!("no entry has the highest position"),
        })
    }

    fn open(&self, first: Position, access: Access) -> Result<Segment, LookupError> {
        let path = segment::path(&self.folder, first);
        Segment::open(&*self.home.disk, path, access)?.ok_or(LookupError::Stale)
    }

    /// Calls `visit` with the segment and the offset of the entry at `position`.
    pub fn with_frame<T>(
        &self,
        position: Position,
        access: Access,
        mut visit: impl FnMut(&mut Segment, u64) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.look_up(position, 1, None, |place| match place {
            Location::Run { first, offsets } => {
                Ok(visit(&mut self.open(first, access)?, offsets[0].into())?)
            }
            Location::End(_) => {
                let entry = format!("entry {position} in {}", self.folder.display());
                Err(StoreError::Missing(entry).into())
            }
        })
    }

    fn poison_on_error(&self, synced: Result<(), StoreError>) -> Result<(), StoreError> {
        synced.map_err(|error| {
            let message = format!("{error}; check the disk, then restart logferry");
            (self.poisoned.get_or_init(|| StoreError::Unavailable(message))).clone()
        })
    }

    /// The segment and the offset for the entry after `tail`.
    fn place_after(&self, tail: AppendPoint) -> (Position, u64) {
        let limits = self.home.limits;
        let is_full = tail.offset >= u64::from(limits.segment_bytes)
            || tail.next - tail.first >= limits.segment_entries;
        if is_full { (tail.next, 0) } else { (tail.first, tail.offset) }
    }

    fn write(
        &self,
        tail: AppendPoint,
        head: &[u8],
        body: &dyn Body,
        _: &Lock,
    ) -> Result<(), StoreError> {
        let (first, offset) = self.place_after(tail);
        let path = segment::path(&self.folder, first);
        let access = match offset {
            0 => Access::Create,
            _ => Access::Write,
        };
        let mut file = (self.home.disk.open(&path, access)).context("open", &path)?;
        // Sync the file's name before its first frame, so that later appends need not.
        if tail.next == 0 {
            self.poison_on_error(self.home.sync_path_to(&self.folder))?;
        } else if offset == 0 {
            self.poison_on_error(self.home.sync_folder(&self.folder))?;
        }
        // This second lock tells readers that the unmarked frame is not one that a crash left.
        if !lock::wait(&mut *file, &path, self.home.limits.lock_deadline)? {
            return Err(StoreError::Unavailable(format!(
                "another process keeps {} locked; resume or end it",
                path.display()
            )));
        }

        let header = Header::new(Version::CURRENT, tail.next, head, body.bytes());
        let frame = Frame { offset, header };
        (frame.write(&*file, &path, head, body))
            .and_then(|()| self.poison_on_error(file.sync().context("sync", &path)))
            .inspect_err(|_| drop(file.truncate(offset)))?;
        // The entry is durable. If it gets no mark now, the next look-up verifies and marks it.
        let _ = frame.write_mark(&*file, &path);
        Ok(())
    }

    /// Appends with one sync for each segment. Marks come before it, so nobody else may read yet.
    pub fn import(
        &self,
        version: Version,
        entries: &[(&Entry, &dyn Body)],
    ) -> Result<(), StoreError> {
        self.home.create_folders(&self.folder)?;
        let (mut tail, mut entries) = (self.append_point(None)?, entries.iter().peekable());
        while let Some((entry, _)) = entries.peek() {
            if tail.next == 0 {
                tail = AppendPoint { first: entry.position, next: entry.position, offset: 0 };
            }
            (tail.first, tail.offset) = self.place_after(tail);
            let path = segment::path(&self.folder, tail.first);
            let file = self.home.disk.open(&path, Access::Create).context("open", &path)?;
            while let Some((entry, body)) =
                entries.next_if(|_| self.place_after(tail).0 == tail.first)
            {
                assert_eq!(entry.position, tail.next, "imported entries are consecutive");
                let header = Header::new(version, entry.position, &entry.head, body.bytes());
                let frame = Frame { offset: tail.offset, header };
                frame.write(&*file, &path, &entry.head, *body)?;
                frame.write_mark(&*file, &path)?;
                (tail.next, tail.offset) = (tail.next + 1, frame.end());
            }
            file.sync().context("sync", &path)?;
        }
        self.home.sync_path_to(&self.folder)
    }

    fn remove_segment(&self, first: Position, _: &Lock) -> Result<(), StoreError> {
        let path = segment::path(&self.folder, first);
        // Earlier changes come first, or a power cut could leave a gap that reads as damage.
        self.home.sync_folder(&self.folder)?;
        self.home.disk.remove_file(&path).if_present("remove", &path).map(drop)
    }

    /// Replaces the oldest segment, which holds `positions`, by a copy of its entries from `floor` on.
    fn split(
        &self,
        positions: Range<Position>,
        floor: Position,
        lock: &Lock,
    ) -> Result<(), StoreError> {
        let (disk, count) = (&self.home.disk, (positions.end - floor) as usize);
        let mut offsets = Vec::new();
        while offsets.len() < count {
            let (from, limit) = (floor + offsets.len() as u64, count - offsets.len());
            offsets.extend(self.look_up(from, limit, None, |place| match place {
                Location::Run { offsets, .. } => Ok(offsets),
                Location::End(_) => Err(LookupError::Stale),
            })?);
        }
        let path = segment::path(&self.folder, positions.start);
        let Some(mut old) = Segment::open(&**disk, path.clone(), Access::Read)? else {
            return Ok(());
        };
        let kept_bytes = old.bytes.saturating_sub(offsets[0].into());
        let modified = disk.status(&path).context("read", &path)?.modified;
        let is_recent =
            checks::system_time().duration_since(modified).is_ok_and(|age| age < SPLIT_AFTER);
        if kept_bytes > SPLIT_AT_ONCE_BYTES && is_recent {
            return Ok(());
        }
        // The copy must not take the last free space from journals.
        let space = disk.space(&path).context("measure", &path)?;
        if space.is_some_and(|space| space.free_bytes < 2 * kept_bytes) {
            return Err(StoreError::Unavailable(format!(
                "the disk has no room to rewrite {} without its oldest entries",
                path.display()
            )));
        }
        let (partial, new) = (self.folder.join(SPLIT_FILE), segment::path(&self.folder, floor));
        let file = disk.open(&partial, Access::Create).context("create", &partial)?;
        old.copy_frames(floor, &offsets, &*file, &partial)
            .and_then(|()| self.home.sync_folder(&self.folder))
            .and_then(|()| disk.rename(&partial, &new).context("write", &new))
            .inspect_err(|_| drop(disk.remove_file(&partial)))?;
        self.remove_segment(positions.start, lock)
    }
}

impl Sequence for DirectorySequence {
    fn append(
        &self,
        position: Position,
        head: &[u8],
        body: &dyn Body,
    ) -> Result<Appended, StoreError> {
        if let Some(error) = self.poisoned.get() {
            return Err(error.clone());
        }
        if position == 0 {
            self.home.prepare()?;
            self.home.create_folders(&self.folder)?;
        }
        let place = self.folder.display();
        let lock = (self.lock()?).ok_or_else(|| StoreError::Missing(place.to_string()))?;
        let tail = self.append_point(Some(&lock))?;
        if position < tail.next {
            return Ok(Appended::Lost);
        }
        if position > tail.next {
            return Err(checks::damaged(tail.next, &place, "is missing"));
        }
        self.write(tail, head, body, &lock)?;
        Ok(Appended::Won)
    }

    fn entries(&self, from: Position, limit: usize) -> Result<Vec<Entry>, StoreError> {
        let mut entries = Vec::new();
        while entries.len() < limit {
            let from = from + entries.len() as u64;
            let run = self.look_up(from, limit - entries.len(), None, |place| {
                let Location::Run { first, offsets } = place else {
                    return Ok(Vec::new());
                };
                let mut segment = self.open(first, Access::Read)?;
                (offsets.into_iter().zip(from..))
                    .map(|(offset, position)| Ok(segment.entry(position, offset.into())?))
                    .collect()
            })?;
            if run.is_empty() {
                break;
            }
            entries.extend(run);
        }
        Ok(entries)
    }

    fn last(&self) -> Result<Option<Entry>, StoreError> {
        let mut overtaken = None;
        while let Some(newest) = self.append_point(None)?.next.checked_sub(1) {
            if overtaken == Some(newest) {
                return Err(checks::damaged(newest, &self.folder.display(), "is missing"));
            }
            match self.entries(newest, 1) {
                Err(StoreError::Trimmed { .. }) => overtaken = Some(newest),
                entries => return Ok(entries?.pop()),
            }
        }
        Ok(None)
    }

    fn body(&self, position: Position, range: Range<u64>) -> Result<Bytes, StoreError> {
        self.with_frame(position, Access::Read, |segment, at| segment.body(position, at, &range))
    }

    fn floor(&self) -> Result<Position, StoreError> {
        self.index().floor()
    }

    fn trim(&self, floor: Position) -> Result<(), StoreError> {
        if floor <= self.floor()? {
            return Ok(());
        }
        let Some(trim_lock) = Lock::acquire(&self.home, &self.folder, TRIM_LOCK)? else {
            return Ok(());
        };
        let Some(append_lock) = self.lock()? else { return Ok(()) };
        let tail = self.append_point(Some(&append_lock))?;
        let floor = floor.min(tail.next.saturating_sub(1));
        if floor > tail.first {
            // An empty successor closes the newest segment, so that it can be split. If a full disk
            // has no room for it, the removals below still go ahead.
            let path = segment::path(&self.folder, tail.next);
            let _ = self.home.disk.open(&path, Access::Create);
        }
        // Appends need not wait for the rest: they touch only the newest segment.
        drop(append_lock);
        let leftover = self.folder.join(SPLIT_FILE);
        self.home.disk.remove_file(&leftover).if_present("remove", &leftover)?;
        let segments = self.index().refresh()?.to_vec();
        for pair in segments.windows(2).take_while(|pair| pair[0] < floor) {
            match pair[1] <= floor {
                true => self.remove_segment(pair[0], &trim_lock)?,
                false => self.split(pair[0]..pair[1], floor, &trim_lock)?,
            }
        }
        self.index().refresh().map(drop)
    }
}
