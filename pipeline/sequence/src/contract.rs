//! What every back end promises. All calls block, so they belong off the timely workers and off
//! Tokio's async threads.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;

/// An entry's number in its sequence, from zero.
pub type Position = u64;

/// What went wrong, sorted by what the caller does next.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// Try again later. An append that ends so may or may not have happened: read to find out.
    #[error("{0}")]
    Unavailable(String),
    /// Stored bytes are not those that were written. Trying again does not help.
    #[error("{detail}")]
    Damaged {
        /// The entry, where one can be named.
        position: Option<Position>,
        /// The file or object, and what is wrong with it.
        detail: String,
    },
    /// The entry was trimmed; start again from `floor`.
    #[error("entries before {floor} have been removed")]
    Trimmed {
        /// The first position that is still held.
        floor: Position,
    },
    /// There is no such blob.
    #[error("{0} is missing")]
    Missing(String),
    /// This place cannot serve as a home, or a later release wrote it. Nothing was changed.
    #[error("{0}")]
    Unusable(String),
}

/// The small part of an entry, which can be listed without touching the large one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Its number.
    pub position: Position,
    /// Checked against its checksum.
    pub head: Bytes,
    /// The length of its body.
    pub body_bytes: u64,
}

/// The outcome of an append that was decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Appended {
    /// The entry is durable at the position asked for.
    Won,
    /// The position was taken, or lies below the floor. Nothing of this entry is visible.
    Lost,
}

/// Content that may be larger than memory, and can be read more than once.
pub trait Body: Sync {
    /// The total length of the chunks.
    fn bytes(&self) -> u64;
    /// The content from its start.
    fn chunks(&self) -> Box<dyn Iterator<Item = Result<Bytes, StoreError>> + '_>;
}

impl Body for Vec<Bytes> {
    fn bytes(&self) -> u64 {
        self.iter().map(|chunk| chunk.len() as u64).sum()
    }

    fn chunks(&self) -> Box<dyn Iterator<Item = Result<Bytes, StoreError>> + '_> {
        Box::new(self.iter().cloned().map(Ok))
    }
}

/// Numbered entries with no gaps. Any number of threads and processes may use one at once.
pub trait Sequence: Send + Sync {
    /// Stores an entry at `position` if none is there. The caller has seen the entry before it.
    fn append(
        &self,
        position: Position,
        head: &[u8],
        body: &dyn Body,
    ) -> Result<Appended, StoreError>;

    /// Up to `limit` entries from `from` on. Fewer means that the end was reached during the call.
    fn entries(&self, from: Position, limit: usize) -> Result<Vec<Entry>, StoreError>;

    /// The newest entry, found without reading the history.
    fn last(&self) -> Result<Option<Entry>, StoreError>;

    /// A range of an entry's body. The caller checks it: bodies carry checksums of their own.
    fn body(&self, position: Position, range: Range<u64>) -> Result<Bytes, StoreError>;

    /// The first position that can still be read.
    fn floor(&self) -> Result<Position, StoreError>;

    /// Gives back the space of entries before `floor`, now or in a later call. The newest entry
    /// always stays, and no removed position can be appended to again.
    fn trim(&self, floor: Position) -> Result<(), StoreError>;
}

/// A place for sequences, blobs and notes. Names are `/`-separated segments of `[a-z0-9._-]`.
pub trait Store: Send + Sync + fmt::Display {
    /// The sequence `name`, which is empty until its first append. This touches no storage.
    fn sequence(&self, name: &str) -> Arc<dyn Sequence>;

    /// Durably stores a blob under a name that is never used for other content.
    fn put_blob(&self, name: &str, body: &dyn Body) -> Result<(), StoreError>;

    /// A range of a blob.
    fn blob(&self, name: &str, range: Range<u64>) -> Result<Bytes, StoreError>;

    /// Replaces a small file in one step, with no promise that it survives a power cut.
    fn put_note(&self, name: &str, content: Bytes) -> Result<(), StoreError>;

    /// A note's content, if there is one.
    fn note(&self, name: &str) -> Result<Option<Bytes>, StoreError>;

    /// The full names of the blobs and notes below `folder`, each with when it was written.
    fn list(&self, folder: &str) -> Result<Vec<(String, SystemTime)>, StoreError>;

    /// Removes one blob or note. It need not exist.
    fn remove(&self, name: &str) -> Result<(), StoreError>;

    /// Removes everything below `folder`, sequences too.
    fn remove_folder(&self, folder: &str) -> Result<(), StoreError>;

    /// A local directory for temporary files.
    fn scratch(&self) -> &Path;

    /// How long an idle reader should wait between polls of a sequence.
    fn idle_poll(&self) -> Duration;

    /// How many appends of one caller should run concurrently. They mostly wait for storage.
    fn appends_at_once(&self) -> usize {
        16
    }

    /// The operations on the home as a whole. A wrapper that injects faults may leave them out.
    fn maintenance(&self) -> Option<&dyn Maintenance> {
        None
    }
}

/// A version of the stored format that this release can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// That of release 0.1.0.
    V1 = 1,
    /// Adds parity to metadata.
    V2 = 2,
}

impl Version {
    /// The version that is written.
    pub const CURRENT: Self = Self::V2;
}

/// What a home's format file says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// The home's version.
    pub version: Version,
    /// Whether the file should be written again.
    pub is_damaged: bool,
}

/// The size of the file system that holds a home.
#[derive(Clone, Copy, Debug)]
pub struct DiskSpace {
    /// What this user can still write.
    pub free_bytes: u64,
    /// Its capacity.
    pub total_bytes: u64,
}

/// How serious a [`Flaw`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlawKind {
    /// Reads get past it, and a repair corrects it.
    Tolerated,
    /// Reads fail until a repair corrects it.
    Correctable,
    /// A body and its checksum disagree. A repair stores a new checksum, so only the checksums
    /// inside the body tell whether it is damaged.
    BodyChecksum,
    /// The entry is beyond repair.
    Unreadable,
}

/// Damage that [`Maintenance::scrub`] has found.
#[derive(Clone, Debug)]
pub struct Flaw {
    /// The entry, if it is in one.
    pub position: Option<Position>,
    /// How serious it is.
    pub kind: FlawKind,
    /// The file or object, and what is wrong with it.
    pub detail: String,
}

impl Flaw {
    pub(crate) fn in_entry(
        position: Position,
        place: &dyn fmt::Display,
        kind: FlawKind,
        problem: &str,
    ) -> Self {
        let detail = format!("entry {position} in {place} {problem}");
        Self { position: Some(position), kind, detail }
    }
}

/// What migration, repair, backup and the limit on free space need of a back end.
pub trait Maintenance: Send + Sync {
    /// The format file as it is now. A home that was never written to has none.
    fn format(&self) -> Result<Option<Format>, StoreError>;

    /// Durably replaces the format file.
    fn set_format(&self, version: Version) -> Result<(), StoreError>;

    /// The disk's size, unless the home has no limit.
    fn disk_space(&self) -> Result<Option<DiskSpace>, StoreError>;

    /// Whether the home is in a versioned bucket, where deleted objects stay as old versions.
    fn keeps_deleted_versions(&self) -> bool;

    /// The sorted names of the sequences that have entries: all, or those below `folder`.
    fn sequence_names(&self, folder: Option<&str>) -> Result<Vec<String>, StoreError>;

    /// The length of a blob or note, if it exists.
    fn blob_bytes(&self, name: &str) -> Result<Option<u64>, StoreError>;

    /// Checks everything that the back end stores for a sequence. With `repair`, it also writes
    /// back the original bytes wherever they can be worked out. Others may use the sequence meanwhile.
    fn scrub(&self, name: &str, repair: bool) -> Result<Vec<Flaw>, StoreError>;

    /// Puts back one byte of an entry's body.
    fn patch_body(
        &self,
        name: &str,
        position: Position,
        offset: u64,
        byte: u8,
    ) -> Result<(), StoreError>;

    /// Durably adds consecutive `entries` to a sequence that starts at `floor`, and that nobody else
    /// uses. After a failure the sequence has to be removed.
    fn import(
        &self,
        name: &str,
        version: Version,
        floor: Position,
        entries: &[(&Entry, &dyn Body)],
    ) -> Result<(), StoreError>;
}
