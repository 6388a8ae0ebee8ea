//! Packs bytes two to a byte, as indexes into an *alphabet* of at most 16, the earlier byte in the
//! low half. Every level of vector code gives the same result.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u8x32};

const ALPHABET_BYTES_MAX: usize = 16;
/// Stands for an index where a byte is not in the alphabet.
const UNKNOWN: u8 = 0x80;

/// The bytes seen so far, and their indexes in the form that a vector lookup needs.
#[derive(Default)]
struct Alphabet {
    bytes: Vec<u8>,
    /// For each high half of a byte, the indexes by its low half.
    tables: Vec<(u8, [u8; 16])>,
}

impl Alphabet {
    /// Adds the bytes of `text` that are new, unless they are too many.
    #[cold]
    fn learn(&mut self, text: &[u8]) -> Option<()> {
        for &byte in text {
            let (high, low) = (byte >> 4, usize::from(byte & 15));
            let table = self.tables.iter().position(|it| it.0 == high).unwrap_or_else(|| {
                self.tables.push((high, [UNKNOWN; 16]));
                self.tables.len() - 1
            });
            let index = &mut self.tables[table].1[low];
            if *index == UNKNOWN {
                (self.bytes.len() < ALPHABET_BYTES_MAX).then_some(())?;
                *index = self.bytes.len() as u8;
                self.bytes.push(byte);
            }
        }
        Some(())
    }

    /// `text` packed, if all its bytes are known.
    #[inline(always)]
    fn pack<S: Simd>(&self, simd: S, text: &[u8; 64]) -> Option<u8x32<S>> {
        let (first, second) = text.split_at(32);
        let bytes = [u8x32::from_slice(simd, first), u8x32::from_slice(simd, second)];
        let mut indexes = [u8x32::splat(simd, UNKNOWN); 2];
        for (high, table) in &self.tables {
            let table = u8x32::block_splat(u8x16::from_slice(simd, table));
            for (indexes, bytes) in indexes.iter_mut().zip(bytes) {
                let found = table.swizzle_dyn_within_blocks(bytes & 15);
                *indexes = (bytes & 0xf0).simd_eq(high << 4).select(found, *indexes);
            }
        }
        if (indexes[0] | indexes[1]).simd_ge(UNKNOWN).any_true() {
            return None;
        }
        let (earlier, later) = indexes[0].deinterleave(indexes[1]);
        Some(earlier | later << 4)
    }
}

/// Packs `plain` into `out` and returns the alphabet, unless it has too many different bytes.
pub(super) fn pack(level: Level, plain: &[u8], out: &mut Vec<u8>) -> Option<Vec<u8>> {
    dispatch!(level, simd => pack_with(simd, plain, out))
}

#[inline(always)]
fn pack_with<S: Simd>(simd: S, plain: &[u8], out: &mut Vec<u8>) -> Option<Vec<u8>> {
    let (mut alphabet, (whole, rest)) = (Alphabet::default(), plain.as_chunks::<64>());
    // The first byte has the index zero, so it pads with zeros.
    let mut last = [*plain.first()?; 64];
    last[..rest.len()].copy_from_slice(rest);
    out.clear();
    out.reserve(32 * (whole.len() + 1));
    for text in whole.iter().chain([&last]) {
        let packed = loop {
            match alphabet.pack(simd, text) {
                Some(packed) => break packed,
                None => alphabet.learn(text)?,
            }
        };
        out.extend_from_slice(packed.as_slice());
    }
    out.truncate(plain.len().div_ceil(2));
    Some(alphabet.bytes)
}

/// Two bytes for each of `packed`, and then some padding.
pub(super) fn unpack(level: Level, packed: &[u8], alphabet: &[u8]) -> Option<Vec<u8>> {
    let mut table = [0; ALPHABET_BYTES_MAX];
    table.get_mut(..alphabet.len())?.copy_from_slice(alphabet);
    Some(dispatch!(level, simd => unpack_with(simd, packed, &table)))
}

#[inline(always)]
fn unpack_with<S: Simd>(simd: S, packed: &[u8], table: &[u8; 16]) -> Vec<u8> {
    let table = u8x32::block_splat(u8x16::from_slice(simd, table));
    let ((whole, rest), mut last) = (packed.as_chunks::<32>(), [0; 32]);
    last[..rest.len()].copy_from_slice(rest);
    let mut plain = Vec::with_capacity(64 * (whole.len() + 1));
    for pairs in whole.iter().chain([&last]) {
        let pairs = u8x32::from_slice(simd, pairs);
        let earlier = table.swizzle_dyn_within_blocks(pairs & 15);
        let (first, second) = earlier.interleave(table.swizzle_dyn_within_blocks(pairs >> 4));
        plain.extend_from_slice(first.combine(second).as_slice());
    }
    plain
}

#[test]
fn every_level_packs_as_the_format_says() {
    let mut rng = fastrand::Rng::with_seed(2);
    for length in 1..400 {
        let letters = Vec::from_iter((0..rng.usize(1..=18)).map(|_| rng.u8(..)));
        let plain = Vec::from_iter((0..length).map(|_| letters[rng.usize(..letters.len())]));
        let mut alphabet = Vec::new();
        for byte in &plain {
            alphabet.extend((!alphabet.contains(byte)).then_some(*byte));
        }
        let index = |byte: &u8| alphabet.iter().position(|it| it == byte).unwrap() as u8;
        let pair = |pair: &[u8]| index(&pair[0]) | pair.get(1).map_or(0, index) << 4;
        for level in [Level::new(), Level::baseline(), Level::fallback()] {
            let (mut packed, fits) = (vec![7], alphabet.len() <= 16);
            assert_eq!(pack(level, &plain, &mut packed).as_ref(), fits.then_some(&alphabet));
            if fits {
                assert_eq!(packed, Vec::from_iter(plain.chunks(2).map(pair)), "{level:?}");
                assert_eq!(unpack(level, &packed, &alphabet).unwrap()[..length], plain);
            }
        }
    }
}
