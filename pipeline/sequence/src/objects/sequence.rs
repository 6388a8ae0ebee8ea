//! A sequence as one object per entry, each created only if it is absent.
//!
//! Deleting an entry frees its name, and a stalled writer can then create it again. So whatever is
//! created or fetched counts only once the floor has been read after it.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::future::try_join_all;
use object_store::PutMode;

use super::client::block_on;
use super::entry::EntryObject;
use super::floor::{ClockReading, Floor, FloorObject, decode_position, encode_position};
use super::keys::{self, BODIES, ENTRIES};
use super::prefix::Prefix;
use crate::checks;
use crate::contract::{Appended, Body, Entry, Position, Sequence, StoreError, Version};

/// The writer of every this many entries updates the hint.
const HINT_EVERY: u64 = 64;
const FETCHES_AT_ONCE: u64 = 16;
const ATTEMPTS_MAX: usize = 8;

pub(super) struct ObjectSequence {
    home: Arc<Prefix>,
    folder: Arc<str>,
    floor: Floor,
    /// Every position before this one has been taken.
    known_end: AtomicU64,
    /// This handle has deleted everything before this position.
    deleted_to: AtomicU64,
    last_hole_check: Mutex<Option<ClockReading>>,
}

impl ObjectSequence {
    pub fn new(home: Arc<Prefix>, folder: String) -> Self {
        Self {
            floor: Floor::new(home.clone(), &folder),
            home,
            folder: folder.into(),
            known_end: AtomicU64::new(0),
            deleted_to: AtomicU64::new(0),
            last_hole_check: Mutex::default(),
        }
    }

    fn known_end(&self) -> Position {
        // A floor is only ever raised to an entry that exists.
        let floor = self.floor.known();
        (self.known_end.load(Ordering::Acquire)).max(floor + u64::from(floor > 0))
    }

    fn note_taken(&self, position: Position) {
        (self.known_end).fetch_max(position.saturating_add(1), Ordering::AcqRel);
    }

    /// The object at `position`, not yet checked against the floor.
    async fn fetch(&self, position: Position) -> Result<Option<EntryObject>, StoreError> {
        let (client, key) = (&self.home.client, keys::entry(&self.folder, position));
        let Some((bytes, _)) = client.get(&key).await? else {
            return Ok(None);
        };
        self.note_taken(position);
        EntryObject::read(&bytes, position, &client.url(&key)).map(Some)
    }

    async fn exists(&self, position: Position) -> Result<bool, StoreError> {
        let found = self.home.client.head(&keys::entry(&self.folder, position)).await?;
        Ok(found.inspect(|_| self.note_taken(position)).is_some())
    }

    async fn read_hint(&self) -> Result<(), StoreError> {
        let hint = self.home.client.get(&keys::hint(&self.folder)).await?;
        if let Some(position) = hint.and_then(|(bytes, _)| decode_position(&bytes)) {
            self.note_taken(position);
        }
        Ok(())
    }

    async fn write_hint(&self, position: Position) -> Result<(), StoreError> {
        let hint = encode_position(position).into();
        self.home.client.put(&keys::hint(&self.folder), hint).await
    }

    /// Now and then, makes sure that a missing entry is not a hole with more behind it.
    async fn check_for_hole(&self, missing: Position) -> Result<(), StoreError> {
        let looked = || self.last_hole_check.lock().expect("it is only copied");
        let earlier = *looked();
        if !earlier.is_some_and(|earlier| earlier.is_within(self.home.deletion_delay())) {
            self.read_hint().await?;
            self.exists(missing.saturating_add(1)).await?;
            *looked() = Some(ClockReading::now());
        }
        Ok(())
    }

    /// The error for something that is gone though it was once there.
    async fn missing_error(&self, position: Position, key: &str) -> StoreError {
        match self.floor.current().await {
            Ok(floor) if floor > position => StoreError::Trimmed { floor },
            Ok(_) => checks::damaged(position, &self.home.client.url(key), "is missing"),
            Err(error) => error,
        }
    }

    async fn read(&self, from: Position, limit: usize) -> Result<Vec<EntryObject>, StoreError> {
        let held = |floor| match from < floor {
            true => Err(StoreError::Trimmed { floor }),
            false => Ok(()),
        };
        held(self.floor.known())?;
        let cached = |position| self.home.cache().get(&self.folder, position);
        let mut found: Vec<_> = (from..Position::MAX).take(limit).map_while(cached).collect();
        let from_cache = found.len();
        while found.len() < limit {
            let (next, known_end) = (from + found.len() as u64, self.known_end());
            // One at a time at the end, and more at once the further behind this reader proves to be.
            let behind = (known_end.saturating_sub(next)).max((found.len() - from_cache) as u64);
            let width = (behind.clamp(1, FETCHES_AT_ONCE) as usize).min(limit - found.len());
            let fetches = (next..=Position::MAX).take(width).map(|at| self.fetch(at));
            found.extend(try_join_all(fetches).await?.into_iter().map_while(|one| one));

            let missing = from + found.len() as u64;
            if missing - next == width as u64 {
                continue;
            }
            if missing < known_end {
                return Err(self.missing_error(missing, &keys::entry(&self.folder, missing)).await);
            }
            self.check_for_hole(missing).await?;
            // If a later entry has shown up since, the next round finds this one or a hole.
            if missing >= self.known_end() {
                break;
            }
        }
        if found.len() > from_cache {
            held(self.floor.current().await?)?;
            let mut cache = self.home.cache();
            (found[from_cache..].iter()).for_each(|stored| cache.put(&self.folder, stored));
        } else if found.len() < limit {
            held(self.floor.recent().await?)?;
        }
        Ok(found)
    }

    /// Doubles the step until an entry is missing, then halves it. `taken` must have been taken.
    async fn gallop(&self, mut taken: Position) -> Result<Position, StoreError> {
        let mut step = 1;
        while self.exists(taken + step).await? {
            taken += step;
            step *= 2;
        }
        while step > 1 {
            step /= 2;
            if self.exists(taken + step).await? {
                taken += step;
            }
        }
        Ok(taken)
    }

    async fn newest(&self) -> Result<Option<Entry>, StoreError> {
        if self.known_end() == 0 {
            self.read_hint().await?;
            self.floor.recent().await?;
        }
        let enough = FETCHES_AT_ONCE as usize;
        loop {
            let taken = self.known_end().saturating_sub(1);
            match self.read(self.gallop(taken).await?, enough).await {
                Ok(mut found) if found.len() < enough => {
                    return Ok(found.pop().map(|stored| stored.entry));
                }
                Ok(_) | Err(StoreError::Trimmed { .. }) => {}
                Err(error) => return Err(error),
            }
        }
    }

    async fn create(&self, stored: &EntryObject) -> Result<Appended, StoreError> {
        let position = stored.entry.position;
        let (client, key, bytes) =
            (&self.home.client, keys::entry(&self.folder, position), stored.encode());
        for _ in 0..ATTEMPTS_MAX {
            let winner = match client.put_if(&key, bytes.clone(), PutMode::Create).await? {
                true => Some(stored.clone()),
                false => self.fetch(position).await?,
            };
            if self.floor.current().await? > position {
                // A real win that was trimmed since looks the same as a recreated position.
                return Err(StoreError::Unavailable(format!(
                    "{} was trimmed while it was being written; read on from the floor",
                    client.url(&key)
                )));
            }
            // S3 also refuses a create while another writer's is under way, and that one may yet fail.
            let Some(winner) = winner else { continue };
            self.note_taken(position);
            self.home.cache().put(&self.folder, &winner);
            return Ok(match winner.nonce == stored.nonce {
                true => Appended::Won,
                false => Appended::Lost,
            });
        }
        Err(StoreError::Unavailable(format!(
            "{} can neither be created nor read; another writer may be slow",
            client.url(&key)
        )))
    }

    /// Deletes what lies below a floor, unless it is too young for every reader to know of it.
    async fn delete_below_floor(&self, floor: &FloorObject) -> Result<bool, StoreError> {
        if floor.position <= self.deleted_to.load(Ordering::Acquire) {
            return Ok(true);
        }
        let (client, delay) = (&self.home.client, self.home.deletion_delay());
        if !delay.is_zero() {
            // Writing the hint is a way to read the store's clock, which dated the floor.
            let newest = self.newest().await?;
            (self.write_hint(newest.map_or(floor.position, |entry| entry.position))).await?;
            let age = (client.head(&keys::hint(&self.folder)).await?)
                .and_then(|now| (now.last_modified - floor.meta.last_modified).to_std().ok());
            if age.is_none_or(|age| age < delay) {
                return Ok(false);
            }
        }
        let end = format!("{:020}", floor.position);
        for kind in [ENTRIES, BODIES] {
            (client.delete_below(&format!("{}/{kind}", self.folder), Some(&end))).await?;
        }
        self.deleted_to.fetch_max(floor.position, Ordering::AcqRel);
        Ok(true)
    }
}

impl Sequence for ObjectSequence {
    fn append(
        &self,
        position: Position,
        head: &[u8],
        body: &dyn Body,
    ) -> Result<Appended, StoreError> {
        if position < self.known_end() || position < block_on(self.floor.recent())? {
            return Ok(Appended::Lost);
        }
        self.home.prepare()?;
        let (client, folder) = (&self.home.client, &self.folder);
        let stored = EntryObject::prepare(client, folder, Version::CURRENT, position, head, body)?;
        let outcome = block_on(self.create(&stored))?;
        // Neither of these changes the outcome: a hint saves requests, and a trim removes the blob.
        let _ = match outcome {
            Appended::Won if position > 0 && position.is_multiple_of(HINT_EVERY) => {
                block_on(self.write_hint(position))
            }
            Appended::Lost if stored.inline.is_none() => {
                block_on(client.delete(&keys::body(&self.folder, position, stored.nonce)))
            }
            _ => Ok(()),
        };
        Ok(outcome)
    }

    fn entries(&self, from: Position, limit: usize) -> Result<Vec<Entry>, StoreError> {
        let found = block_on(self.read(from, limit))?;
        Ok(found.into_iter().map(|stored| stored.entry).collect())
    }

    fn last(&self) -> Result<Option<Entry>, StoreError> {
        block_on(self.newest())
    }

    fn body(&self, position: Position, range: Range<u64>) -> Result<Bytes, StoreError> {
        let client = &self.home.client;
        let url = client.url(&keys::entry(&self.folder, position));
        let Some(stored) = block_on(self.read(position, 1))?.pop() else {
            return Err(StoreError::Missing(url));
        };
        checks::range(&range, stored.entry.body_bytes, Some(position), &url)?;
        if let Some(body) = stored.inline {
            return Ok(body.slice(range.start as usize..range.end as usize));
        }
        let key = keys::body(&self.folder, position, stored.nonce);
        block_on(client.get_range(&key, range, Some(position)))?
            .ok_or_else(|| block_on(self.missing_error(position, &key)))
    }

    fn floor(&self) -> Result<Position, StoreError> {
        block_on(self.floor.current())
    }

    fn trim(&self, floor: Position) -> Result<(), StoreError> {
        if floor <= self.deleted_to.load(Ordering::Acquire) {
            return Ok(());
        }
        block_on(async {
            let wanted = match floor < self.known_end() {
                true => floor,
                false => (self.newest().await?).map_or(0, |newest| newest.position.min(floor)),
            };
            for _ in 0..ATTEMPTS_MAX {
                let published = self.floor.read().await?;
                // Raise the floor only after its deletions, or frequent trims would keep it young.
                if let Some(published) = &published
                    && !self.delete_below_floor(published).await?
                {
                    break;
                }
                if wanted <= self.floor.known() {
                    break;
                }
                self.floor.raise(published, wanted).await?;
            }
            Ok(())
        })
    }
}
