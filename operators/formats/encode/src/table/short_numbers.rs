//! Reads the numbers that fit in eight bytes, with no branch on their length. Whatever is read here
//! has the value that [`crate::convert`] gives it, and fits exactly.

const ONES: u64 = u64::MAX / 0xff;
const ZEROS: u64 = ONES * b'0' as u64;
const POWERS_OF_TEN: [f64; 8] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];

/// The first `length` bytes of `text`, as digits' values at the high end of a word.
#[inline(always)]
fn load(text: &[u8], length: usize) -> Option<u64> {
    let word = u64::from_le_bytes(*text.first_chunk()?) ^ ZEROS;
    (1..=8).contains(&length).then(|| word << (64 - 8 * length))
}

/// Sets the high bit of each byte that is no digit's value.
#[inline(always)]
fn not_digits(word: u64) -> u64 {
    (((word & (ONES * 0x7f)) + ONES * (0x80 - 10)) | word) & (ONES * 0x80)
}

#[inline(always)]
fn value_of(digits: u64) -> u64 {
    let pairs = (digits.wrapping_mul(10) + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100) + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000) + (fours >> 32)) & 0xffff_ffff
}

/// Digits with no leading zero, in the first `length` bytes of `text`.
#[inline(always)]
pub(super) fn integer(text: &[u8], length: usize) -> Option<i64> {
    let word = load(text, length)?;
    let is_padded = (text[0] == b'0') & (length > 1);
    (not_digits(word) == 0 && !is_padded).then(|| value_of(word) as i64)
}

/// Digits with no leading zero and perhaps a point among them, in the first `length` bytes of `text`.
#[inline(always)]
pub(super) fn double(text: &[u8], length: usize) -> Option<f64> {
    let word = load(text, length)?;
    let marks = not_digits(word);
    if marks == 0 {
        return integer(text, length).map(|it| it as f64);
    }
    let point = marks.trailing_zeros() - 7;
    let places = 7 - point as usize / 8;
    let whole_digits = length - places - 1;
    let is_plain = marks.is_power_of_two()
        & ((word >> point) as u8 == b'.' ^ b'0')
        & ((whole_digits == 1) | (whole_digits > 1) & (text[0] != b'0'));
    let whole = word & ((1 << point) - 1);
    let digits = whole << 8 | word & (!0xff << point);
    // Both are exact as doubles, so one division rounds rightly.
    is_plain.then(|| value_of(digits) as i64 as f64 / POWERS_OF_TEN[places])
}

#[test]
fn short_numbers_are_those_that_the_general_readers_give() {
    use crate::convert::{self, Fit};
    let (mut rng, mut read) = (fastrand::Rng::with_seed(4), [0; 2]);
    for _ in 0..200_000 {
        let byte = |_| match rng.u8(..20) {
            0 => rng.u8(..),
            1..=2 => b'.',
            3..=5 => b'0',
            _ => rng.u8(b'0'..=b'9'),
        };
        let (text, length) = (Vec::from_iter((0..10).map(byte)), rng.usize(..10));
        if let Some(value) = integer(&text, length) {
            assert_eq!(convert::integer(&text[..length]), Fit::Exact(value));
            read[0] += 1;
        }
        if let Some(value) = double(&text, length) {
            let general = convert::real(&text[..length], crate::ColumnType::Double);
            assert_eq!(general, Fit::Exact(value), "{:?}", &text[..length]);
            read[1] += 1;
        }
    }
    assert!(read[0] > 50_000 && read[1] > read[0] + 20_000, "{read:?}");
}
