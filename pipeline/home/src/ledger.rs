//! A state that is the fold of the events in a sequence.
//!
//! An event is appended only on top of the state that its writer saw, so no decision is made
//! from a stale state. Opening costs about one snapshot's worth of reading, however long the history.
//!
//! An entry's head is a [`Head`] in JSON. Its body is the caller's data, then the event if that
//! is too large for the head, then sometimes a snapshot of the state
//! as it was before the event.

pub(crate) mod repair;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use logferry_sequence::{Appended, Body, Entry, Position, Sequence, StoreError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64;

use crate::HomeError;

const HEAD_EVENT_BYTES_MAX: usize = 32 << 10;
/// A snapshot is due after this many entries or bytes, once they outweigh the last snapshot.
const SNAPSHOT_AFTER_ENTRIES: u64 = 32;
const SNAPSHOT_AFTER_BYTES: u64 = 1 << 20;
const PAGE_ENTRIES: usize = 128;

/// The state that a ledger stores.
pub trait State: Default + Serialize + DeserializeOwned {
    /// A change to it.
    type Event: Serialize + DeserializeOwned;

    /// Applies the event that is stored at `position`.
    fn apply(&mut self, position: Position, event: Self::Event);
}

/// A checked range of an entry's body.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Extent {
    offset: u64,
    bytes: u64,
    checksum: u64,
    /// Corrects one wrong byte. Format version 1 has none.
    parity: Option<u64>,
}

impl Extent {
    fn range(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.bytes)
    }

    fn correct(&self, bytes: &mut [u8]) -> Option<usize> {
        logferry_sequence::correct(bytes, self.checksum, self.parity)
    }
}

#[derive(Serialize, Deserialize)]
struct Head<'a> {
    /// The newest entry, up to this one, that holds a snapshot; or zero.
    snapshot_at: Position,
    #[serde(skip_serializing_if = "Option::is_none")]
    snapshot: Option<Extent>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    event: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    large_event: Option<Extent>,
}

/// An event as it was read back.
#[derive(Debug)]
pub struct Logged<Event> {
    /// Where it is stored.
    pub position: Position,
    /// What happened.
    pub event: Event,
    snapshot_at: Position,
    event_bytes: u64,
}

/// One reader's and writer's view of a stored state.
pub struct Ledger<S> {
    sequence: Arc<dyn Sequence>,
    state: S,
    next: Position,
    snapshot_at: Position,
    snapshot_bytes: u64,
    bytes_since_snapshot: u64,
}

impl<S: State> Ledger<S> {
    /// A view that is empty until [`Self::refresh`].
    pub fn new(sequence: Arc<dyn Sequence>) -> Self {
        let state = S::default();
        Self {
            sequence,
            state,
            next: 0,
            snapshot_at: 0,
            snapshot_bytes: 0,
            bytes_since_snapshot: 0,
        }
    }

    /// The state as last seen.
    pub fn state(&self) -> &S {
        &self.state
    }

    /// The position of the next event.
    pub fn next(&self) -> Position {
        self.next
    }

    /// Applies what others have appended.
    pub fn refresh(&mut self) -> Result<&S, HomeError> {
        let mut is_far_behind = self.next == 0;
        loop {
            let before = self.next;
            let jumped = if is_far_behind { self.jump_to_snapshot() } else { Ok(true) };
            let page = match jumped {
                Ok(false) => return Ok(&self.state),
                Ok(true) => read_events(&*self.sequence, self.next, PAGE_ENTRIES),
                Err(error) => Err(error),
            };
            match page {
                Ok(page) => {
                    let is_last_page = page.len() < PAGE_ENTRIES;
                    page.into_iter().for_each(|logged| self.apply(logged));
                    if is_last_page {
                        return Ok(&self.state);
                    }
                }
                // A trim overtook us, so there is a newer snapshot.
                Err(HomeError::Expired(_)) if !is_far_behind || self.next > before => {}
                Err(HomeError::Expired(message)) => return Err(HomeError::Unavailable(message)),
                Err(error) => return Err(error),
            }
            is_far_behind = true;
        }
    }

    /// Loads the newest snapshot, if it is ahead of the state. False if the sequence is empty.
    fn jump_to_snapshot(&mut self) -> Result<bool, HomeError> {
        let Some(last) = self.sequence.last()? else { return Ok(false) };
        self.load_snapshot_of(&last).map(|()| true)
    }

    fn load_snapshot_of(&mut self, entry: &Entry) -> Result<(), HomeError> {
        let position = parse::<Head>(&entry.head, entry.position)?.snapshot_at;
        if position > self.next {
            let entry = self.sequence.entries(position, 1)?.pop();
            let head = entry.as_ref().map(|entry| parse::<Head>(&entry.head, position));
            let extent = head.transpose()?.and_then(|head| head.snapshot);
            let extent = extent.ok_or_else(|| damaged(position, "has lost its snapshot"))?;
            self.state = parse(&read_extent(&*self.sequence, position, extent)?, position)?;
            self.next = position;
            self.snapshot_bytes = extent.bytes;
        }
        Ok(())
    }

    fn apply(&mut self, logged: Logged<S::Event>) {
        if logged.snapshot_at != self.snapshot_at {
            (self.snapshot_at, self.bytes_since_snapshot) = (logged.snapshot_at, 0);
        }
        self.bytes_since_snapshot += logged.event_bytes;
        self.next = logged.position + 1;
        self.state.apply(logged.position, logged.event);
    }

    /// Stores `event` unless another writer came first; the state is then brought up to date.
    /// True if it was stored.
    pub fn append(&mut self, event: S::Event) -> Result<bool, HomeError> {
        self.append_with(event, &[], false)
    }

    /// Appends the event that `decide` makes of the latest state, if it makes one.
    pub fn update<E: From<HomeError>>(
        &mut self,
        mut decide: impl FnMut(&S) -> Result<Option<S::Event>, E>,
    ) -> Result<(), E> {
        self.refresh()?;
        while let Some(event) = decide(&self.state)? {
            if self.append(event)? {
                break;
            }
        }
        Ok(())
    }

    /// As [`Self::append`], with `data` at the start of the entry's body.
    pub(crate) fn append_with(
        &mut self,
        event: S::Event,
        data: &[&dyn Body],
        force_snapshot: bool,
    ) -> Result<bool, HomeError> {
        let position = self.next;
        let mut body = EntryBody { data, trailer: Vec::new() };
        let json = serde_json::value::to_raw_value(&event).map_err(unstorable)?;
        let event_bytes = json.get().len();
        let is_large = event_bytes > HEAD_EVENT_BYTES_MAX;
        let large_event = is_large.then(|| body.add(json.get().into()));
        // Snapshots take at most as many bytes as events, however large the state is.
        let is_due = self.bytes_since_snapshot >= self.snapshot_bytes
            && (position - self.snapshot_at >= SNAPSHOT_AFTER_ENTRIES
                || self.bytes_since_snapshot >= SNAPSHOT_AFTER_BYTES);
        let snapshot = (is_due || force_snapshot).then(|| serde_json::to_vec(&self.state));
        let snapshot = snapshot.transpose().map_err(unstorable)?.map(|state| body.add(state));
        let snapshot_at = if snapshot.is_some() { position } else { self.snapshot_at };
        let head = Head { snapshot_at, snapshot, event: (!is_large).then_some(&json), large_event };
        let head = serde_json::to_vec(&head).map_err(unstorable)?;

        if self.sequence.append(position, &head, &body)? == Appended::Lost {
            self.refresh()?;
            if self.next == position {
                return Err(HomeError::Unavailable(format!("entry {position} is being written")));
            }
            return Ok(false);
        }
        self.snapshot_bytes = snapshot.map_or(self.snapshot_bytes, |extent| extent.bytes);
        self.apply(Logged { position, event, snapshot_at, event_bytes: event_bytes as u64 });
        Ok(true)
    }

    /// The position below which the state no longer depends on any entry.
    pub(crate) fn snapshot_at(&self) -> Position {
        self.snapshot_at
    }

    /// Frees the space of events before `floor`, as far as the state can do without them.
    pub fn trim(&self, floor: Position) -> Result<(), HomeError> {
        match floor.min(self.snapshot_at) {
            0 => Ok(()),
            floor => Ok(self.sequence.trim(floor)?),
        }
    }

    /// Up to `limit` past events from `from` on, or from the oldest that is still kept.
    pub fn history(
        &self,
        from: Position,
        limit: usize,
    ) -> Result<Vec<Logged<S::Event>>, HomeError> {
        match read_events(&*self.sequence, from, limit) {
            Err(HomeError::Expired(_)) => {
                read_events(&*self.sequence, self.sequence.floor()?, limit)
            }
            other => other,
        }
    }
}

/// Up to `limit` events from `from` on, with no state kept.
pub(crate) fn read_events<Event: DeserializeOwned>(
    sequence: &dyn Sequence,
    from: Position,
    limit: usize,
) -> Result<Vec<Logged<Event>>, HomeError> {
    sequence.entries(from, limit)?.iter().map(|entry| decode(sequence, entry)).collect()
}

fn decode<Event: DeserializeOwned>(
    sequence: &dyn Sequence,
    entry: &Entry,
) -> Result<Logged<Event>, HomeError> {
    let position = entry.position;
    let head: Head = parse(&entry.head, position)?;
    let json = match (head.event, head.large_event) {
        (Some(json), _) => entry.head.slice_ref(json.get().as_bytes()),
        (None, Some(extent)) => read_extent(sequence, position, extent)?,
        (None, None) => return Err(damaged(position, "has no event")),
    };
    let event = parse(&json, position)?;
    Ok(Logged { position, event, snapshot_at: head.snapshot_at, event_bytes: json.len() as u64 })
}

fn read_extent(sequence: &dyn Sequence, at: Position, extent: Extent) -> Result<Bytes, HomeError> {
    let bytes = sequence.body(at, extent.range())?;
    if xxh3_64(&bytes) == extent.checksum {
        return Ok(bytes);
    }
    let mut bytes = Vec::from(bytes);
    // Without parity, the search is too slow for anything but a repair.
    match extent.parity.and_then(|_| extent.correct(&mut bytes)) {
        Some(_) => Ok(bytes.into()),
        None => Err(damaged(at, "fails its checksum")),
    }
}

/// The bytes have passed a checksum, so a failure here means another format.
fn parse<'a, T: Deserialize<'a>>(json: &'a [u8], position: Position) -> Result<T, HomeError> {
    serde_json::from_slice(json).map_err(|error| {
        damaged(position, &format!("was written by a later release ({error}); upgrade logferry"))
    })
}

fn damaged(position: Position, problem: &str) -> HomeError {
    HomeError::Damaged(format!("entry {position} {problem}"))
}

fn unstorable(error: serde_json::Error) -> HomeError {
    HomeError::Refused(format!("cannot be stored: {error}"))
}

struct EntryBody<'a> {
    data: &'a [&'a dyn Body],
    trailer: Vec<Bytes>,
}

impl EntryBody<'_> {
    fn add(&mut self, bytes: Vec<u8>) -> Extent {
        let (offset, checksum) = (self.bytes(), xxh3_64(&bytes));
        let parity = Some(logferry_sequence::parity(&bytes));
        let extent = Extent { offset, bytes: bytes.len() as u64, checksum, parity };
        self.trailer.push(bytes.into());
        extent
    }
}

impl Body for EntryBody<'_> {
    fn bytes(&self) -> u64 {
        self.data.iter().map(|body| body.bytes()).sum::<u64>() + self.trailer.bytes()
    }

    fn chunks(&self) -> Box<dyn Iterator<Item = Result<Bytes, StoreError>> + '_> {
        Box::new(self.data.iter().flat_map(|body| body.chunks()).chain(self.trailer.chunks()))
    }
}
