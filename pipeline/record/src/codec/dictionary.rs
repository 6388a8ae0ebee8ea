//! Finds the values that a column repeats, so that each is stored, and later handled, once.
//!
//! The table keeps one entry for each hash and never searches further. A collision lists a value
//! twice, which is harmless, and no input can make it slow.

use crate::compare::is_same;

/// Codes are 16 bits, and the table keeps zero for an empty slot.
const ENTRIES_MAX: usize = u16::MAX as usize;
/// A column is stored plain if nearly all of its first so many values differ.
const SAMPLE_VALUES: usize = 384;

/// One column's entries and codes. It is reused from column to column for its allocations.
#[derive(Default)]
pub(super) struct Dictionary {
    pub lengths: Vec<u32>,
    pub data: Vec<u8>,
    /// Each value's entry.
    pub codes: Vec<u16>,
    /// Where each entry first stands in the column.
    starts: Vec<u32>,
    /// By hash, one more than the entry.
    slots: Vec<u16>,
}

impl Dictionary {
    /// Takes in a column's values. False if too few repeat for a dictionary to pay.
    pub fn fill(&mut self, lengths: &[u32], data: &[u8]) -> bool {
        let Self { lengths: entry_lengths, data: entry_data, codes, starts, slots } = self;
        let slot_count = (4 * lengths.len().min(ENTRIES_MAX)).next_power_of_two();
        let entries_max = (lengths.len() * 2 / 3).min(ENTRIES_MAX);
        slots.clear();
        slots.resize(slot_count, 0);
        codes.clear();
        codes.resize(lengths.len(), 0);
        entry_lengths.clear();
        starts.clear();
        let mut start = 0;
        for (index, (code, &length)) in codes.iter_mut().zip(lengths).enumerate() {
            let value = &data[start..start + length as usize];
            let slot = &mut slots[hash(data, start, value.len()) as usize & (slot_count - 1)];
            let known = usize::from(*slot).wrapping_sub(1);
            let entry = |(&from, &length): (&u32, &u32)| &data[from as usize..][..length as usize];
            if !starts
                .get(known)
                .zip(entry_lengths.get(known))
                .is_some_and(|it| is_same(entry(it), value))
            {
                let is_hopeless = index >= SAMPLE_VALUES && starts.len() * 16 > index * 15;
                if is_hopeless || starts.len() == entries_max {
                    return false;
                }
                starts.push(start as u32);
                entry_lengths.push(length);
                *slot = starts.len() as u16;
            }
            *code = *slot - 1;
            start += value.len();
        }
        entry_data.clear();
        for (&start, &length) in starts.iter().zip(&*entry_lengths) {
            entry_data.extend_from_slice(&data[start as usize..][..length as usize]);
        }
        true
    }
}

/// Hashes four words of the value at `start`, with no branch on its length.
#[inline(always)]
fn hash(data: &[u8], start: usize, length: usize) -> u64 {
    let mask = u64::MAX.unbounded_shr(64 - 8 * length.min(8) as u32);
    let word = |at: usize| match data[start + at..].first_chunk() {
        Some(&bytes) => u64::from_le_bytes(bytes) & mask,
        None => {
            data[start + at..].iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)) & mask
        }
    };
    let fold = |a: u64, b: u64| {
        let product = u128::from(a) * u128::from(b);
        product as u64 ^ (product >> 64) as u64
    };
    let last = length.saturating_sub(8);
    fold(word(0) ^ 0x9e37_79b9_7f4a_7c15, word(last) ^ 0xc2b2_ae3d_27d4_eb4f)
        ^ fold(
            word(last / 2) ^ 0x1656_67b1_9e37_79f9,
            word(last.saturating_sub(8)) ^ !(length as u64),
        )
}
