//! What a repair needs of a ledger: finding damage in its bodies, and making entries to replace
//! those that are lost.

use logferry_sequence::{Entry, Position, Sequence, StoreError};
use xxhash_rust::xxh3::xxh3_64;

use super::{EntryBody, Head, Ledger, Logged, State, parse, read_events, unstorable};
use crate::HomeError;

/// A snapshot or a large event that fails its checksum.
pub(crate) struct DamagedExtent {
    pub is_snapshot: bool,
    /// The offset in the body and the value of the one byte that makes it intact.
    pub correction: Option<(u64, u8)>,
    /// False if readers correct it by themselves.
    pub fails_reads: bool,
}

/// Checks the snapshot and the large event in the body of `entry`.
pub(crate) fn damaged_extents(
    sequence: &dyn Sequence,
    entry: &Entry,
) -> Result<Vec<DamagedExtent>, StoreError> {
    let head = parse::<Head>(&entry.head, entry.position);
    let head = head.map_err(|error| StoreError::Unusable(error.to_string()))?;
    let mut damaged = Vec::new();
    for (extent, is_snapshot) in [(head.snapshot, true), (head.large_event, false)] {
        let Some(extent) = extent else { continue };
        let mut bytes = match sequence.body(entry.position, extent.range()) {
            Err(StoreError::Damaged { .. }) => Vec::new(),
            bytes => Vec::from(bytes?),
        };
        if xxh3_64(&bytes) != extent.checksum {
            let correction =
                extent.correct(&mut bytes).map(|at| (extent.offset + at as u64, bytes[at]));
            let fails_reads = correction.is_none() || extent.parity.is_none();
            damaged.push(DamagedExtent { is_snapshot, correction, fails_reads });
        }
    }
    Ok(damaged)
}

/// The position before which the state depends on no entry.
pub(crate) fn newest_snapshot(sequence: &dyn Sequence) -> Result<Position, HomeError> {
    sequence.last()?.map_or(Ok(0), |last| Ok(parse::<Head>(&last.head, last.position)?.snapshot_at))
}

/// An entry to stand in for one that is lost.
pub(crate) struct Replacement {
    pub head: Vec<u8>,
    pub body: Vec<u8>,
}

impl Replacement {
    /// An empty list of events, for an entry before the newest snapshot.
    pub fn of_history() -> Self {
        Self { head: br#"{"snapshot_at":0,"event":[]}"#.into(), body: Vec::new() }
    }
}

impl<S: State> Ledger<S> {
    /// Gives a fresh view the state as it was before the entry at `end`.
    pub(crate) fn load_before(&mut self, end: Position) -> Result<(), HomeError> {
        let Some(previous) = end.checked_sub(1) else { return Ok(()) };
        if let Some(entry) = self.sequence.entries(previous, 1)?.pop() {
            self.load_snapshot_of(&entry)?;
        }
        let events = read_events(&*self.sequence, self.next, (end - self.next) as usize)?;
        events.into_iter().for_each(|logged| self.apply(logged));
        Ok(())
    }

    /// Gives a view `state` as the one before the entry at `next`.
    pub(crate) fn assume(&mut self, state: S, next: Position) {
        (self.state, self.next) = (state, next);
    }

    /// Applies `event` in place of the next entry, and returns that entry without storing it. It
    /// has a snapshot, since later entries may expect one there.
    pub(crate) fn replace_next(&mut self, event: S::Event) -> Result<Replacement, HomeError> {
        let (position, mut body) = (self.next, EntryBody { data: &[], trailer: Vec::new() });
        let snapshot = Some(body.add(serde_json::to_vec(&self.state).map_err(unstorable)?));
        let json = serde_json::value::to_raw_value(&event).map_err(unstorable)?;
        let head = Head { snapshot_at: position, snapshot, event: Some(&json), large_event: None };
        let head = serde_json::to_vec(&head).map_err(unstorable)?;
        self.apply(Logged { position, event, snapshot_at: position, event_bytes: 0 });
        Ok(Replacement { head, body: body.trailer.concat() })
    }
}
