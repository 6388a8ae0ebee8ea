//! Finds the values that a column repeats, so that each is stored, and later handled, once.
//!
//! The table keeps one entry for each hash and never searches further. A collision lists a value
//! twice, which is harmless, and no input can make it slow.
//!
//! Whether a value is new cannot be predicted, so no branch depends on it: values are hashed, given
//! codes by their hashes alone, and then compared with their entries, each in a loop of its own.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u8x64};

use crate::copy::append_starts;

/// How many values pass through the loops together. A column is stored plain as soon as nearly
/// all of its values so far differ.
const STEP_VALUES: usize = 384;
/// Codes are 16 bits, and a step can add two entries for each value.
const ENTRIES_MAX: usize = u16::MAX as usize - 2 * STEP_VALUES;
/// A column of values that are all shorter than this has cheaper loops.
const SHORT_BYTES: u32 = 16;

/// One column's entries and codes. It is reused from column to column for its allocations.
#[derive(Default)]
pub(super) struct Dictionary {
    pub lengths: Vec<u32>,
    pub data: Vec<u8>,
    /// Each value's entry.
    pub codes: Vec<u16>,
    /// The start and length of each entry's first value in the column, and then spare places.
    entries: Vec<(u32, u32)>,
    /// By the low bits of a hash, its high 16 bits and an entry.
    slots: Vec<u32>,
}

impl Dictionary {
    /// Takes in a column's values. False if too few repeat for a dictionary to pay.
    pub fn fill(&mut self, level: Level, lengths: &[u32], data: &[u8]) -> bool {
        let count = match lengths.iter().fold(0, |bits, length| bits | length) < SHORT_BYTES {
            true => dispatch!(level, simd => self.find_codes::<_, true>(simd, lengths, data)),
            false => dispatch!(level, simd => self.find_codes::<_, false>(simd, lengths, data)),
        };
        let Some(entries) = count.map(|count| self.entries[..count].iter()) else { return false };
        self.lengths.clear();
        self.lengths.extend(entries.clone().map(|&(_, length)| length));
        let values = entries.map(|&(start, length)| (&data[start as usize..], length as usize));
        self.data.clear();
        append_starts(values, data.len() / lengths.len(), &mut self.data);
        true
    }

    /// Returns the number of entries.
    #[inline(always)]
    fn find_codes<S: Simd, const IS_SHORT: bool>(
        &mut self,
        simd: S,
        lengths: &[u32],
        data: &[u8],
    ) -> Option<usize> {
        let slot_count = (4 * lengths.len().min(ENTRIES_MAX)).next_power_of_two();
        let entries_max = (lengths.len() * 2 / 3).min(ENTRIES_MAX);
        self.slots.clear();
        self.slots.resize(slot_count, 0);
        self.codes.resize(lengths.len(), 0);
        self.entries.resize(self.entries.len().max(entries_max + 2 * STEP_VALUES), (0, 0));
        let (slots, entries) = (&mut self.slots[..slot_count], &mut self.entries[..]);
        let (mut count, mut seen, mut end) = (0, 0, 0);
        let mut values = [(0, (0, 0)); STEP_VALUES];
        for (codes, lengths) in self.codes.chunks_mut(STEP_VALUES).zip(lengths.chunks(STEP_VALUES))
        {
            for (value, &length) in values.iter_mut().zip(lengths) {
                let hash = hash::<IS_SHORT>(&data[end as usize..], length as usize);
                *value = (hash, (end, length));
                end += length;
            }
            // No tag is zero, which marks an empty slot.
            let tag_of = |hash: u64| (hash >> 32) as u32 & 0xffff_0000 | 0x1_0000;
            for (code, &(hash, value)) in codes.iter_mut().zip(&values) {
                let (slot, tag) = (&mut slots[hash as usize & (slot_count - 1)], tag_of(hash));
                let is_new = *slot & 0xffff_0000 != tag;
                *slot = std::hint::select_unpredictable(is_new, tag | count as u32, *slot);
                (*code, entries[count]) = (*slot as u16, value);
                count += usize::from(is_new);
            }
            seen += lengths.len();
            if count * 16 > seen * 15 {
                return None;
            }
            for (code, &(hash, value)) in codes.iter_mut().zip(&values) {
                if is_same::<_, IS_SHORT>(simd, data, entries[usize::from(*code)], value) {
                    continue;
                }
                // Values that differ only where the hash does not look often come in runs.
                let slot = &mut slots[hash as usize & (slot_count - 1)];
                if !is_same::<_, IS_SHORT>(simd, data, entries[usize::from(*slot as u16)], value) {
                    (*slot, entries[count]) = (tag_of(hash) | count as u32, value);
                    count += 1;
                }
                *code = *slot as u16;
            }
            if count > entries_max || count * 16 > seen * 15 {
                return None;
            }
        }
        Some(count)
    }
}

/// Whether two values, each a start and a length in `data`, are equal.
#[inline(always)]
fn is_same<S: Simd, const IS_SHORT: bool>(
    simd: S,
    data: &[u8],
    (first, length): (u32, u32),
    (second, other_length): (u32, u32),
) -> bool {
    if length != other_length {
        return false;
    }
    let (mut a, mut b) = (&data[first as usize..], &data[second as usize..]);
    let mut left = length;
    if IS_SHORT {
        if let (Some(a), Some(b)) = (a.first_chunk::<16>(), b.first_chunk::<16>()) {
            let same = u8x16::from_slice(simd, a).simd_eq(u8x16::from_slice(simd, b));
            return same.to_bitmask().trailing_ones() >= left;
        }
    } else {
        while let (Some(x), Some(y)) = (a.split_first_chunk::<64>(), b.split_first_chunk::<64>()) {
            let same = u8x64::from_slice(simd, x.0).simd_eq(u8x64::from_slice(simd, y.0));
            let same = same.to_bitmask().trailing_ones();
            if left <= 64 || same < 64 {
                return same >= left;
            }
            (a, b, left) = (x.1, y.1, left - 64);
        }
    }
    a[..left as usize] == b[..left as usize]
}

/// Hashes two or four words of the first `length` bytes of `text`, with no branch on that length.
#[inline(always)]
fn hash<const IS_SHORT: bool>(text: &[u8], length: usize) -> u64 {
    let mask = u64::MAX.unbounded_shr(64 - 8 * length.min(8) as u32);
    let word = |at: usize| match text[at..].first_chunk() {
        Some(&bytes) => u64::from_le_bytes(bytes) & mask,
        None => text[at..].iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)) & mask,
    };
    let fold = |a: u64, b: u64| {
        let product = u128::from(a) * u128::from(b);
        product as u64 ^ (product >> 64) as u64
    };
    let last = length.saturating_sub(8);
    let ends = fold(word(0) ^ 0x9e37_79b9_7f4a_7c15, word(last) ^ 0xc2b2_ae3d_27d4_eb4f);
    if IS_SHORT {
        return ends ^ length as u64;
    }
    ends ^ fold(
        word(last / 2) ^ 0x1656_67b1_9e37_79f9,
        word(last.saturating_sub(8)) ^ !(length as u64),
    )
}

#[test]
fn every_level_gives_codes_that_pick_each_value_and_every_entry() {
    let mut rng = fastrand::Rng::with_seed(5);
    for round in 0..60 {
        // Long values differ in one byte, which the hash mostly does not see.
        let longest = [8, 16, 70, 200][round % 4];
        let distinct = Vec::from_iter((0..rng.usize(1..30)).map(|_| {
            let mut value = vec![b'a'; rng.usize(longest - 8..longest)];
            let place = rng.usize(..longest);
            value.iter_mut().skip(place).take(1).for_each(|byte| *byte = rng.u8(..));
            value
        }));
        let runs = (0..rng.usize(100..400)).map(|_| &distinct[rng.usize(..distinct.len())][..]);
        let values = Vec::from_iter(runs.flat_map(|value| [value; 4]));
        let lengths = Vec::from_iter(values.iter().map(|value| value.len() as u32));
        let results = [Level::new(), Level::baseline(), Level::fallback()].map(|level| {
            let mut dictionary = Dictionary::default();
            assert!(dictionary.fill(level, &lengths, &values.concat()), "round {round}");
            (dictionary.lengths, dictionary.data, dictionary.codes)
        });
        assert!(results.iter().all(|it| *it == results[0]));
        let ((lengths, data, codes), mut start) = (&results[0], 0);
        let entries = Vec::from_iter(lengths.iter().map(|&length| {
            start += length as usize;
            &data[start - length as usize..start]
        }));
        assert!(codes.iter().map(|&code| entries[usize::from(code)]).eq(values), "round {round}");
        assert!((0..entries.len() as u16).all(|code| codes.contains(&code)), "round {round}");
    }
}
