//! Version 1 of ORC's run-length codings, which every reader has.
//!
//! A control byte announces a run of 3 to 130 values, or 1 to 128 literal values. Values are
//! coded in groups, which are ranges that cover them in order, and no run crosses into the next.

use std::ops::Range;

use prost::encoding::encode_varint;

use super::index::Start;

const RUN_MIN: usize = 3;
const RUN_MAX: usize = 130;
const LITERALS_MAX: usize = 128;

/// Appends `values`. `run_length` measures the run at the start of a slice, and is asked again after
/// `stride` literals. `write_run` appends what follows a run's control byte, and `write` literals.
#[inline]
fn code<T: Copy>(
    values: &[T],
    stride: usize,
    run_length: impl Fn(&[T]) -> usize,
    write_run: impl Fn(&[T], &mut Vec<u8>),
    write: impl Fn(&[T], &mut Vec<u8>),
    out: &mut Vec<u8>,
) {
    let write_literals = |literals: &[T], out: &mut Vec<u8>| {
        for literals in literals.chunks(LITERALS_MAX) {
            out.push((literals.len() as u8).wrapping_neg());
            write(literals, out);
        }
    };
    let (mut written, mut index) = (0, 0);
    while index + RUN_MIN <= values.len() {
        let ahead = &values[index..values.len().min(index + RUN_MAX)];
        let length = run_length(ahead);
        if length < RUN_MIN {
            index += stride;
            continue;
        }
        write_literals(&values[written..index], out);
        out.push((length - RUN_MIN) as u8);
        write_run(ahead, out);
        index += length;
        written = index;
    }
    write_literals(&values[written..], out);
}

/// A stream, and where each of its groups starts.
#[derive(Default)]
pub(super) struct Coded {
    pub bytes: Vec<u8>,
    pub starts: Vec<Start>,
}

/// Codes one bit for each place in `groups`, of which those in `set` are 1.
pub(super) fn bits(groups: &[Range<usize>], set: impl Iterator<Item = usize>) -> Coded {
    let mut bytes = vec![0u8; groups.last().map_or(0, |last| last.end).div_ceil(8)];
    set.for_each(|index| bytes[index / 8] |= 0x80 >> (index % 8));
    let mut coded = Coded::default();
    for (index, group) in groups.iter().enumerate() {
        // A byte that two groups share goes with the later one.
        let end = if index + 1 == groups.len() { bytes.len() } else { group.end / 8 };
        coded.starts.push(Start::Bit(coded.bytes.len(), group.start % 8));
        code(
            &bytes[group.start / 8..end],
            1,
            |ahead| ahead.iter().take_while(|&&byte| byte == ahead[0]).count(),
            |run, out| out.push(run[0]),
            |bytes, out| out.extend_from_slice(bytes),
            &mut coded.bytes,
        );
    }
    coded
}

/// Codes integers of either sign.
pub(super) fn signed(values: &[i64], groups: &[Range<usize>]) -> Coded {
    in_groups(values, groups, |value| (value << 1 ^ value >> 63) as u64)
}

/// Codes integers that are not negative.
pub(super) fn unsigned(values: &[i64], groups: &[Range<usize>]) -> Coded {
    in_groups(values, groups, |value| value as u64)
}

#[inline]
fn in_groups(values: &[i64], groups: &[Range<usize>], to_wire: impl Fn(i64) -> u64) -> Coded {
    let mut coded = Coded::default();
    for group in groups {
        coded.starts.push(Start::Run(coded.bytes.len()));
        integers(&values[group.clone()], &to_wire, &mut coded.bytes);
    }
    coded
}

/// Appends up to [`LITERALS_MAX`] varints. Ids, lengths and sizes take one to four bytes with no
/// pattern, so these take no branch on it.
#[inline(always)]
fn write_varints(values: impl Iterator<Item = u64> + Clone, out: &mut Vec<u8>) {
    match values.clone().fold(0, |bits, value| bits | value) {
        ..0x80 => out.extend(values.map(|value| value as u8)),
        0x80..0x1000_0000 => {
            let (mut bytes, mut end) = ([0; 4 * LITERALS_MAX], 0);
            for value in values.map(|value| value as u32) {
                let halves = value & 0x3fff | (value >> 14) << 16;
                let spread = halves + (halves & 0x3f80_3f80);
                let last = (spread | 1).ilog2() as usize / 8;
                let marks = [0, 0x80, 0x8080, 0x80_8080][last];
                bytes[end..end + 4].copy_from_slice(&(spread | marks).to_le_bytes());
                end += last + 1;
            }
            out.extend_from_slice(&bytes[..end]);
        }
        _ => values.for_each(|value| encode_varint(value, out)),
    }
}

/// A run of integers has one step between neighbours, which fits a signed byte.
#[inline]
fn integers(values: &[i64], to_wire: impl Fn(i64) -> u64, out: &mut Vec<u8>) {
    // A short run saves a byte or two, and breaks the patterns that a codec would gain more from.
    const WORTHWHILE_RUN: usize = 16;
    let step = |pair: &[i64]| pair[1].checked_sub(pair[0]).and_then(|step| i8::try_from(step).ok());
    let write =
        |some: &[i64], out: &mut Vec<u8>| write_varints(some.iter().map(|&it| to_wire(it)), out);
    code(
        values,
        WORTHWHILE_RUN / 2,
        |ahead| {
            let Some(first) = step(ahead) else { return 0 };
            let length = 1 + ahead.windows(2).take_while(|pair| step(pair) == Some(first)).count();
            if length >= WORTHWHILE_RUN { length } else { 0 }
        },
        |run, out| {
            out.push((run[1] - run[0]) as u8);
            encode_varint(to_wire(run[0]), out);
        },
        write,
        out,
    );
}

#[test]
fn varints_are_those_of_the_library() {
    for value in (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 0x55]) {
        let (mut ours, mut theirs) = (vec![9], vec![9]);
        let values = [value, value / 300, 1].repeat(LITERALS_MAX / 3);
        write_varints(values.iter().copied(), &mut ours);
        values.iter().for_each(|&value| encode_varint(value, &mut theirs));
        assert_eq!(ours, theirs, "{value}");
    }
}
