//! A sequence's floor: the object that says which positions are gone for good.
//!
//! It only rises, and is published before anything below it is deleted. So an entry that was created
//! or read is real if the floor, read *afterwards*, is not above it. No clock takes part in that.
//!
//! Time saves one request: a floor that was read lately lets an idle reader take a missing entry for
//! the end, because deleting waits until the floor is several times older than that.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use logferry_runtime::{Clock, SystemClock};
use object_store::{ObjectMeta, PutMode, UpdateVersion};

use super::keys;
use super::prefix::Prefix;
use crate::checks;
use crate::checksum::{correct_checksummed, with_checksum};
use crate::contract::{Position, StoreError};

/// The bytes of a floor or a hint.
pub(super) fn encode_position(position: Position) -> Bytes {
    with_checksum(position.to_le_bytes().to_vec()).into()
}

/// The position in a floor or a hint, if at most one of its bytes is wrong.
pub(super) fn decode_position(bytes: &[u8]) -> Option<Position> {
    let mut bytes: [u8; 16] = bytes.try_into().ok()?;
    correct_checksummed(&mut bytes).then_some(())?;
    Some(Position::from_le_bytes(*bytes.first_chunk()?))
}

/// A reading of both clocks: one stops while the machine sleeps, and the other can be set back.
#[derive(Clone, Copy)]
pub(super) struct ClockReading(Instant, SystemTime);

impl ClockReading {
    pub fn now() -> Self {
        Self(SystemClock.instant(), checks::system_time())
    }

    pub fn is_within(self, span: Duration) -> bool {
        SystemClock.elapsed(self.0) < span
            && checks::system_time().duration_since(self.1).is_ok_and(|elapsed| elapsed < span)
    }
}

pub(super) struct FloorObject {
    pub position: Position,
    pub meta: ObjectMeta,
}

#[derive(Default)]
struct Seen {
    position: Position,
    asked: Option<ClockReading>,
}

pub(super) struct Floor {
    home: Arc<Prefix>,
    key: String,
    seen: Mutex<Seen>,
}

impl Floor {
    pub fn new(home: Arc<Prefix>, folder: &str) -> Self {
        let (key, seen) = (keys::floor(folder), Mutex::default());
        Self { home, key, seen }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().expect("nothing panics under this lock")
    }

    /// The floor is at least this.
    pub fn known(&self) -> Position {
        self.seen().position
    }

    /// Nothing from this position on has been deleted.
    pub async fn recent(&self) -> Result<Position, StoreError> {
        let asked = self.seen().asked;
        match asked.is_some_and(|asked| asked.is_within(self.home.floor_ttl)) {
            true => Ok(self.known()),
            false => self.current().await,
        }
    }

    pub async fn current(&self) -> Result<Position, StoreError> {
        self.read().await?;
        Ok(self.known())
    }

    pub async fn read(&self) -> Result<Option<FloorObject>, StoreError> {
        let asked = ClockReading::now();
        let mut published = None;
        if let Some((bytes, meta)) = self.home.client.get(&self.key).await? {
            let position = decode_position(&bytes).ok_or_else(|| StoreError::Damaged {
                position: None,
                detail: format!("{} does not match its checksum", self.home.client.url(&self.key)),
            })?;
            published = Some(FloorObject { position, meta });
        }
        let mut seen = self.seen();
        seen.position = (seen.position).max(published.as_ref().map_or(0, |floor| floor.position));
        seen.asked = Some(asked);
        Ok(published)
    }

    /// Raises the floor to `position` if it still is as `from` found it.
    pub async fn raise(
        &self,
        from: Option<FloorObject>,
        position: Position,
    ) -> Result<(), StoreError> {
        let mode = from.map_or(PutMode::Create, |FloorObject { meta, .. }| {
            PutMode::Update(UpdateVersion { e_tag: meta.e_tag, version: meta.version })
        });
        let put = self.home.client.put_if(&self.key, encode_position(position), mode);
        put.await.map(drop)
    }
}
