//! One entry as an object: header, nonce, head, and the body if it is small.
//!
//! In version 2 the nonce counts as the start of the head, so the head's parity covers it. Version 1
//! has no parity, and ends with a checksum of the whole object. Bodies are checked by their readers.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;

use super::client::{Client, gather};
use super::keys;
use crate::checks;
use crate::checksum::{CHECKSUM_BYTES, correct_checksummed, with_checksum};
use crate::contract::{Body, Entry, Position, StoreError, Version};
use crate::header::{HEADER_BYTES, Header};

/// A larger body goes to a blob. This is part of the stored format.
const INLINE_BYTES_MAX: u64 = 32 << 10;
const NONCE_BYTES: usize = 16;
const CACHE_BYTES_MAX: usize = 8 << 20;
/// About what keeping an entry costs beyond its bytes.
const CACHE_OVERHEAD_BYTES: usize = 256;

#[derive(Clone)]
pub(super) struct EntryObject {
    version: Version,
    pub entry: Entry,
    /// Tells a writer's own entry from another writer's, and names its blob.
    pub nonce: u128,
    /// The body, unless it is in a blob.
    pub inline: Option<Bytes>,
}

impl EntryObject {
    /// A new entry for the sequence in `folder`. This uploads its body if that is large.
    pub fn prepare(
        client: &Client,
        folder: &str,
        version: Version,
        position: Position,
        head: &[u8],
        body: &dyn Body,
    ) -> Result<Self, StoreError> {
        let (nonce, body_bytes, mut inline) = (checks::nonce()?, body.bytes(), None);
        match body_bytes <= INLINE_BYTES_MAX {
            true => inline = Some(gather(body)?.concat().into()),
            false => client.upload(&keys::body(folder, position, nonce), body)?,
        }
        let entry = Entry { position, head: Bytes::copy_from_slice(head), body_bytes };
        Ok(Self { version, entry, nonce, inline })
    }

    pub fn encode(&self) -> Bytes {
        let Entry { position, head, body_bytes } = &self.entry;
        let header = |head| Header::new(self.version, *position, head, *body_bytes);
        let nonce_and_head = [&self.nonce.to_le_bytes(), &head[..]].concat();
        let body = self.inline.as_deref().unwrap_or_default();
        Bytes::from(match self.version {
            Version::V1 => with_checksum([&header(head).encode(&nonce_and_head), body].concat()),
            Version::V2 => [&header(&nonce_and_head).encode(&nonce_and_head), body].concat(),
        })
    }

    pub fn read(bytes: &[u8], position: Position, url: &str) -> Result<Self, StoreError> {
        Self::decode(bytes, position, url)?
            .ok_or_else(|| checks::damaged(position, &url, "does not match its checksum"))
    }

    /// The entry in `bytes`, unless its header, head or length is wrong beyond correction.
    pub fn decode(bytes: &[u8], position: Position, url: &str) -> Result<Option<Self>, StoreError> {
        let header = Header::decode(bytes, position, &url)?;
        Ok(header.and_then(|header| Self::after_header(header, &bytes[HEADER_BYTES..], false)))
    }

    /// A damaged version 1 entry, if a slow search corrects it.
    pub fn search(bytes: &[u8], position: Position, url: &str) -> Result<Option<Self>, StoreError> {
        let header = Header::decode(bytes, position, &url)?;
        let Some(header) = header.filter(|it| it.version == Version::V1) else { return Ok(None) };
        let mut bytes = bytes.to_vec();
        // The object may be too long for this search, and its head short enough for the next.
        correct_checksummed(&mut bytes);
        Ok(Self::after_header(header, &bytes[HEADER_BYTES..], true))
    }

    /// Copies, so that what a caller or the cache keeps does not pin a network buffer.
    fn after_header(header: Header, rest: &[u8], searches: bool) -> Option<Self> {
        let Header { version, position, body_bytes, .. } = header;
        let head_in = |stored| {
            header.decode_head(stored).or_else(|| searches.then(|| header.search_head(stored))?)
        };
        let (nonce, head, rest) = match version {
            Version::V1 => {
                let (nonce, rest) = rest.split_first_chunk()?;
                (*nonce, head_in(rest)?, rest.split_last_chunk::<CHECKSUM_BYTES>()?.0)
            }
            Version::V2 => {
                let mut head = head_in(rest)?;
                (*head.first_chunk()?, head.split_off(NONCE_BYTES), rest)
            }
        };
        let body = rest.get(header.stored_head_bytes() as usize..)?;
        let is_inline = body_bytes <= INLINE_BYTES_MAX;
        (body.len() as u64 == if is_inline { body_bytes } else { 0 }).then(|| Self {
            version,
            entry: Entry { position, head: head.into(), body_bytes },
            nonce: u128::from_le_bytes(nonce),
            inline: is_inline.then(|| Bytes::copy_from_slice(body)),
        })
    }

    fn cached_bytes(&self) -> usize {
        CACHE_OVERHEAD_BYTES + self.entry.head.len() + self.inline.as_ref().map_or(0, Bytes::len)
    }
}

/// The entries that a home most recently wrote or read, by their sequence's folder. Only entries
/// that were checked against the floor may be put in.
#[derive(Default)]
pub(super) struct Cache {
    entries: HashMap<(Arc<str>, Position), EntryObject>,
    oldest_first: VecDeque<(Arc<str>, Position)>,
    bytes: usize,
}

impl Cache {
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    pub fn get(&self, folder: &Arc<str>, position: Position) -> Option<EntryObject> {
        self.entries.get(&(folder.clone(), position)).cloned()
    }

    pub fn put(&mut self, folder: &Arc<str>, stored: &EntryObject) {
        let key = (folder.clone(), stored.entry.position);
        if self.entries.contains_key(&key) {
            return;
        }
        self.bytes += stored.cached_bytes();
        self.entries.insert(key.clone(), stored.clone());
        self.oldest_first.push_back(key);
        while self.bytes > CACHE_BYTES_MAX
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.bytes -= (self.entries.remove(&oldest)).map_or(0, |gone| gone.cached_bytes());
        }
    }
}
