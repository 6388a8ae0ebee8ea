//! Parquet's encodings of integers: runs and packed bits, and deltas.

use prost::encoding::encode_varint;

use crate::table::ColumnValues;

/// Shorter runs are packed with their neighbours.
const RUN_MIN: usize = 16;
/// The groups of eight that one byte of header can count.
const GROUPS_MAX: usize = 63;
const BLOCK_VALUES: usize = 128;
const MINIBLOCK_VALUES: usize = 32;

pub(super) fn bit_width(greatest: u64) -> u32 {
    u64::BITS - greatest.leading_zeros()
}

/// Appends `values` of `width` bits each, lowest bit first, then zeros up to `slots` values.
#[inline]
pub(super) fn bits(values: impl Iterator<Item = u64>, width: u32, slots: usize, out: &mut Vec<u8>) {
    let end = out.len() + (slots * width as usize).div_ceil(8);
    let (mut waiting, mut count) = (0u128, 0);
    values.for_each(|value| {
        waiting |= u128::from(value) << count;
        count += width;
        if count >= 64 {
            out.extend_from_slice(&(waiting as u64).to_le_bytes());
            (waiting, count) = (waiting >> 64, count - 64);
        }
    });
    out.extend_from_slice(&(waiting as u64).to_le_bytes());
    out.resize(end, 0);
}

/// As [`bits`], joining `N` values at a time, which must fit in a word together.
fn joined_bits<const N: usize>(values: &[u32], width: u32, slots: usize, out: &mut Vec<u8>) {
    let join = |some: &[u32]| some.iter().rfold(0, |all, &value| all << width | u64::from(value));
    let (whole, rest) = values.as_chunks::<N>();
    let words = whole.iter().map(|some| join(some)).chain([join(rest)]);
    bits(words, N as u32 * width, slots / N, out);
}

fn run(value: u32, length: usize, width: u32, out: &mut Vec<u8>) {
    encode_varint((length as u64) << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8) as usize]);
}

fn packed_header(groups: usize) -> u8 {
    (groups << 1 | 1) as u8
}

/// Appends the RLE and bit-packing hybrid. Only the last packed group may be short.
pub(super) fn hybrid(values: &[u32], width: u32, out: &mut Vec<u8>) {
    let pack = |values: &[u32], out: &mut Vec<u8>| {
        for part in values.chunks(8 * GROUPS_MAX) {
            let groups = part.len().div_ceil(8);
            out.push(packed_header(groups));
            match width {
                ..=16 => joined_bits::<4>(part, width, 8 * groups, out),
                _ => joined_bits::<2>(part, width, 8 * groups, out),
            }
        }
    };
    let (mut packed_from, mut at) = (0, 0);
    while let Some(&value) = values.get(at) {
        let length = values[at..].iter().take_while(|&&next| next == value).count();
        if length >= RUN_MIN {
            pack(&values[packed_from..at], out);
            run(value, length, width, out);
            packed_from = at + length;
            at = packed_from;
        } else {
            at += 8;
        }
    }
    pack(&values[packed_from..], out);
}

/// Appends which rows have a value, as definition levels after their length.
pub(super) fn presence(cells: &ColumnValues, row_count: usize, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; 4]);
    if [0, row_count].contains(&cells.value_count()) {
        run((cells.value_count() > 0).into(), row_count, 1, out);
    } else {
        let mut bitmap = vec![0u8; row_count.div_ceil(8)];
        cells.value_rows().for_each(|row| bitmap[row / 8] |= 1 << (row % 8));
        for part in bitmap.chunks(GROUPS_MAX) {
            out.push(packed_header(part.len()));
            out.extend_from_slice(part);
        }
    }
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// Appends `DELTA_BINARY_PACKED`. Differences wrap at the column's `type_bits`, as readers' sums do.
pub(super) fn deltas(values: &[i64], type_bits: u32, out: &mut Vec<u8>) {
    let zigzag = |value: i64| ((value << 1) ^ (value >> 63)) as u64;
    let (miniblocks, spare_bits) = (BLOCK_VALUES / MINIBLOCK_VALUES, 64 - type_bits);
    for number in [BLOCK_VALUES, miniblocks, values.len()] {
        encode_varint(number as u64, out);
    }
    encode_varint(zigzag(values.first().copied().unwrap_or(0)), out);
    let step = |pair: &[i64]| pair[1].wrapping_sub(pair[0]) << spare_bits >> spare_bits;
    for block in values.windows(2).map(step).collect::<Vec<_>>().chunks(BLOCK_VALUES) {
        let least = block.iter().copied().min().unwrap_or(0);
        encode_varint(zigzag(least), out);
        let widths_at = out.len();
        out.resize(widths_at + miniblocks, 0);
        for (index, miniblock) in block.chunks(MINIBLOCK_VALUES).enumerate() {
            let excess = miniblock.iter().map(|step| step.abs_diff(least));
            let width = bit_width(excess.clone().fold(0, |all, value| all | value));
            out[widths_at + index] = width as u8;
            bits(excess, width, MINIBLOCK_VALUES, out);
        }
    }
}
