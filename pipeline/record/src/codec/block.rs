//! A block: some bytes as they are stored, packed and compressed where that makes them smaller.
//!
//! Numbers, times, addresses and hexadecimal ids use at most 16 different bytes. LZ4 is slow on
//! them and gains little, so they are first packed two to a byte, as indexes into an *alphabet*.

use bytes::Bytes;
use fearless_simd::Level;
use lz4::block::CompressionMode;
use serde::{Deserialize, Serialize};

use super::alphabet::{pack, unpack};

/// LZ4 cannot expand further, which bounds what a damaged size can make a reader allocate.
const LZ4_RATIO_MAX: usize = 255;
/// An eighth faster than the default, for blocks about a twentieth larger.
const LZ4_MODE: CompressionMode = CompressionMode::FAST(4);
/// Shorter blocks are not worth the compressor's set-up time.
const COMPRESS_BYTES_MIN: usize = 96;
/// Nor do shorter ones repay the search for their alphabet.
const PACK_BYTES_MIN: usize = 512;

/// How a block is stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Block {
    pub stored: u32,
    pub plain: u32,
    /// Empty unless the bytes were packed.
    pub alphabet: Vec<u8>,
}

/// Appends blocks to one buffer.
#[derive(Default)]
pub(super) struct BlockWriter {
    pub out: Vec<u8>,
    packed: Vec<u8>,
    compressed: Vec<u8>,
}

impl BlockWriter {
    /// Appends `plain`, which may be packed if `may_pack`.
    pub fn append(&mut self, plain: &[u8], may_pack: bool) -> Block {
        let may_pack = may_pack && plain.len() >= PACK_BYTES_MIN;
        let alphabet = may_pack.then(|| pack(Level::new(), plain, &mut self.packed)).flatten();
        let mut stored = if alphabet.is_some() { &self.packed } else { plain };
        if stored.len() >= COMPRESS_BYTES_MIN {
            // A buffer as large as LZ4's worst case selects its faster, unchecked loop.
            let bound = stored.len() + stored.len() / LZ4_RATIO_MAX + 16;
            self.compressed.resize(bound.max(self.compressed.len()), 0);
            match lz4::block::compress_to_buffer(
                stored,
                Some(LZ4_MODE),
                false,
                &mut self.compressed,
            ) {
                Ok(size) if size < stored.len() => stored = &self.compressed[..size],
                _ => {}
            }
        }
        self.out.extend_from_slice(stored);
        let alphabet = alphabet.unwrap_or_default();
        Block { stored: stored.len() as u32, plain: plain.len() as u32, alphabet }
    }
}

impl Block {
    /// Takes the block's stored bytes off the front of `rest`.
    pub fn take(&self, rest: &mut Bytes) -> Option<Bytes> {
        (self.stored as usize <= rest.len()).then(|| rest.split_to(self.stored as usize))
    }

    /// The plain bytes of `stored`.
    pub fn open(&self, stored: Bytes) -> Option<Bytes> {
        let plain = self.plain as usize;
        if self.alphabet.is_empty() {
            return decompress(stored, plain);
        }
        let packed = decompress(stored, plain.div_ceil(2))?;
        let mut bytes = unpack(Level::new(), &packed, &self.alphabet)?;
        bytes.truncate(plain);
        Some(bytes.into())
    }
}

fn decompress(stored: Bytes, size: usize) -> Option<Bytes> {
    if stored.len() == size {
        return Some(stored);
    }
    if size > stored.len() * LZ4_RATIO_MAX {
        return None;
    }
    let bytes = lz4::block::decompress(&stored, Some(size.try_into().ok()?)).ok()?;
    (bytes.len() == size).then(|| bytes.into())
}
