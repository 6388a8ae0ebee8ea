//! The 48 bytes that open every stored entry in either back end, and the head that follows them.
//!
//! Every version keeps the length, the first eight bytes and the closing checksum where they are,
//! so an entry from a later release can be told from a damaged one. In version 2 a parity word
//! follows the head, and one wrong byte in the header or the head is corrected as it is read.

use std::fmt::Display;

use bytes::{Buf, BufMut};
use xxhash_rust::xxh3::xxh3_64;

use crate::checksum::{self, with_checksum};
use crate::contract::{Position, StoreError, Version};
use crate::format;

const MAGIC: [u8; 4] = *b"LFEN";
/// No real length comes near this, and sums of smaller ones cannot overflow.
const LENGTH_MAX: u64 = 1 << 56;
const PARITY_BYTES: u64 = 8;

pub(crate) const HEADER_BYTES: usize = 48;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub version: Version,
    pub position: Position,
    head_bytes: u64,
    pub body_bytes: u64,
    head_checksum: u64,
}

impl Header {
    pub fn new(version: Version, position: Position, head: &[u8], body_bytes: u64) -> Self {
        let (head_bytes, head_checksum) = (head.len() as u64, xxh3_64(head));
        Self { version, position, head_bytes, body_bytes, head_checksum }
    }

    /// The length of the head with its parity.
    pub fn stored_head_bytes(&self) -> u64 {
        self.head_bytes + if self.version == Version::V1 { 0 } else { PARITY_BYTES }
    }

    /// The header, `head` and its parity.
    pub fn encode(&self, head: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(HEADER_BYTES + self.stored_head_bytes() as usize);
        bytes.put_slice(&MAGIC);
        bytes.put_u32_le(self.version as u32);
        bytes.put_u64_le(self.position);
        bytes.put_u64_le(self.head_bytes);
        bytes.put_u64_le(self.body_bytes);
        bytes.put_u64_le(self.head_checksum);
        let mut bytes = with_checksum(bytes);
        bytes.put_slice(head);
        if self.version != Version::V1 {
            bytes.put_u64_le(checksum::parity(head));
        }
        bytes
    }

    /// The header that opens `bytes`, if it is one for `position` with at most one wrong byte.
    pub fn decode(
        bytes: &[u8],
        position: Position,
        place: &dyn Display,
    ) -> Result<Option<Self>, StoreError> {
        let Some(mut bytes) = bytes.first_chunk::<HEADER_BYTES>().copied() else { return Ok(None) };
        // Most torn writes fail this test, which saves the search.
        let is_near_magic = bytes.iter().zip(MAGIC).filter(|&(&a, b)| a != b).count() <= 1;
        if !is_near_magic || !checksum::correct_checksummed(&mut bytes) {
            return Ok(None);
        }
        let Some(mut fields) = bytes.strip_prefix(&MAGIC) else { return Ok(None) };
        let version = match fields.get_u32_le() {
            1 => Version::V1,
            2 => Version::V2,
            later => {
                return Err(format::later_version(later, &format!("entry {position} in {place}")));
            }
        };
        let header = Self {
            version,
            position: fields.get_u64_le(),
            head_bytes: fields.get_u64_le(),
            body_bytes: fields.get_u64_le(),
            head_checksum: fields.get_u64_le(),
        };
        let plausible = header.head_bytes.max(header.body_bytes) < LENGTH_MAX;
        Ok((plausible && header.position == position).then_some(header))
    }

    /// The head that opens `stored`, if it is intact or its parity corrects it.
    pub fn decode_head(&self, stored: &[u8]) -> Option<Vec<u8>> {
        let stored = stored.get(..self.stored_head_bytes() as usize)?;
        let (head, parity) = stored.split_at(self.head_bytes as usize);
        let mut head = head.to_vec();
        if xxh3_64(&head) != self.head_checksum {
            let parity = u64::from_le_bytes(*parity.first_chunk()?);
            checksum::correct(&mut head, self.head_checksum, Some(parity))?;
        }
        Some(head)
    }

    /// A damaged version 1 head, if a slow search corrects it.
    pub fn search_head(&self, stored: &[u8]) -> Option<Vec<u8>> {
        let mut head = stored.get(..self.head_bytes as usize)?.to_vec();
        let is_corrected = self.version == Version::V1
            && checksum::correct(&mut head, self.head_checksum, None).is_some();
        is_corrected.then_some(head)
    }
}
