//! Searches eight bytes at a time, in an ordinary register (SWAR). Log fields are short, and over short distances this beats a
//! call into a vectorised search.

const ONES: u64 = u64::MAX / 0xff;
const HIGH_BITS: u64 = ONES * 0x80;

/// Sets the high bit of the first byte below `limit`. Later bytes may be marked wrongly.
#[inline(always)]
pub(crate) fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word & HIGH_BITS
}

/// Sets the high bit of the first byte that is `byte`. Later bytes may be marked wrongly.
#[inline(always)]
pub(crate) fn equal(word: u64, byte: u8) -> u64 {
    below(word ^ (ONES * u64::from(byte)), 1)
}

/// Sets the high bit of the first byte that is no digit. Later bytes may be marked wrongly.
#[inline(always)]
pub(crate) fn not_digit(word: u64) -> u64 {
    let values = word ^ (ONES * u64::from(b'0'));
    (values.wrapping_add(ONES * (0x80 - 10)) | values) & HIGH_BITS
}

/// The first position from `at` that `marks` marks, or the end of the text.
#[inline(always)]
pub(crate) fn find(text: &[u8], mut at: usize, marks: impl Fn(u64) -> u64) -> usize {
    while let Some(&word) = text[at..].first_chunk() {
        let marked = marks(u64::from_le_bytes(word));
        if marked != 0 {
            return at + marked.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    let last = text[at..].iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    text.len().min(at + marks(last).trailing_zeros() as usize / 8)
}

/// The first position from `at` that holds one of two bytes, or the end of the text.
#[inline(always)]
pub(crate) fn find_either(text: &[u8], at: usize, one: u8, other: u8) -> usize {
    find(text, at, |word| equal(word, one) | equal(word, other))
}
