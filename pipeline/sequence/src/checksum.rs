//! Checksums, and the correction of one wrong byte.
//!
//! A checksum says whether bytes are intact. To find which byte is wrong, a few bytes are searched,
//! and anything longer carries a [`parity`] word. A correction counts only if the checksum then holds.

use bytes::BufMut;
use xxhash_rust::xxh3::xxh3_64;

pub(crate) const CHECKSUM_BYTES: usize = 8;
/// A search gives up after hashing this much, which takes a few seconds.
const SEARCH_BYTES_MAX: u64 = 1 << 35;

/// `bytes`, followed by their checksum.
pub(crate) fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.put_u64_le(xxh3_64(&bytes));
    bytes
}

/// What was given to [`with_checksum`], if it is intact.
pub(crate) fn verified(bytes: &[u8]) -> Option<&[u8]> {
    let (content, checksum) = bytes.split_last_chunk::<CHECKSUM_BYTES>()?;
    (xxh3_64(content) == u64::from_le_bytes(*checksum)).then_some(content)
}

/// Corrects the output of [`with_checksum`] in place. False if more than one byte is wrong.
pub(crate) fn correct_checksummed(bytes: &mut [u8]) -> bool {
    verified(bytes).is_some() || search(bytes, |bytes| verified(bytes).is_some()).is_some()
}

/// The sum of each byte times its place, counted from one.
pub fn parity(bytes: &[u8]) -> u64 {
    (bytes.iter().zip(1u64..))
        .fold(0, |sum: u64, (&byte, place)| sum.wrapping_add(u64::from(byte) * place))
}

/// Corrects the one wrong byte in `bytes`, which fail their `checksum`, and returns its offset.
///
/// Without `parity`, as in format version 1, this is a search that can take seconds. It finds any
/// wrong byte in 8 KiB, and one flipped bit in 64 KiB.
pub fn correct(bytes: &mut [u8], checksum: u64, parity: Option<u64>) -> Option<usize> {
    let is_intact = |bytes: &[u8]| xxh3_64(bytes) == checksum;
    let Some(expected) = parity else { return search(bytes, is_intact) };
    // A byte that is too large by `excess` adds that times its place, so only divisors are tried.
    let surplus = self::parity(bytes).wrapping_sub(expected) as i64;
    (-255..=255).find_map(|excess: i64| {
        let place = surplus.checked_div(excess).filter(|_| surplus % excess == 0)?;
        let offset = usize::try_from(place).ok()?.checked_sub(1)?;
        let original = u8::try_from(i64::from(*bytes.get(offset)?) - excess).ok()?;
        try_byte(bytes, offset, original, is_intact)
    })
}

/// Tries other values for each byte, with the likeliest damage first.
fn search(bytes: &mut [u8], is_intact: impl Fn(&[u8]) -> bool) -> Option<usize> {
    let single_bits = (0..8).map(|bit| 1 << bit);
    let others = (1..=u8::MAX).rev().filter(|mask| !mask.is_power_of_two());
    let masks_max = SEARCH_BYTES_MAX / (bytes.len() as u64).saturating_pow(2).max(1);
    single_bits.chain(others).take(masks_max.min(255) as usize).find_map(|mask| {
        (0..bytes.len()).find_map(|at| try_byte(bytes, at, bytes[at] ^ mask, &is_intact))
    })
}

/// Keeps `value` at `offset` only if that makes `bytes` intact.
fn try_byte(
    bytes: &mut [u8],
    offset: usize,
    value: u8,
    is_intact: impl Fn(&[u8]) -> bool,
) -> Option<usize> {
    let found = std::mem::replace(&mut bytes[offset], value);
    if is_intact(bytes) {
        return Some(offset);
    }
    bytes[offset] = found;
    None
}

#[test]
fn one_wrong_byte_is_corrected_and_two_are_not() {
    let mut random = fastrand::Rng::with_seed(1);
    for (length, has_parity) in [(1, true), (1, false), (90, false), (90, true), (70_000, true)] {
        for _ in 0..10 {
            let original = Vec::from_iter((0..length).map(|_| random.u8(..)));
            let (checksum, parity) = (xxh3_64(&original), has_parity.then(|| parity(&original)));
            let (mut bytes, offset) = (original.clone(), random.usize(..length));
            bytes[offset] ^= random.u8(1..);
            let mut worse = bytes.clone();
            assert_eq!(correct(&mut bytes, checksum, parity), Some(offset));
            assert_eq!(bytes, original);
            if length > 1 {
                worse[(offset + 1) % length] ^= random.u8(1..);
                let before = worse.clone();
                assert_eq!(correct(&mut worse, checksum, parity), None);
                assert_eq!(worse, before);
            }
        }
    }
}
