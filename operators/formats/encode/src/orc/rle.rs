//! Version 1 of ORC's run-length codings, which every reader has.
//!
//! A control byte announces a run of 3 to 130 values, or 1 to 128 literal values.

use prost::encoding::encode_varint;

const RUN_MIN: usize = 3;
const RUN_MAX: usize = 130;
const LITERALS_MAX: usize = 128;

/// Codes `values`. `run_length` measures the run at the start of a slice, `write_run` appends
/// what follows a run's control byte, and `write` appends one literal.
#[inline]
fn code<T: Copy>(
    values: &[T],
    run_length: impl Fn(&[T]) -> usize,
    write_run: impl Fn(&[T], &mut Vec<u8>),
    write: impl Fn(T, &mut Vec<u8>),
) -> Vec<u8> {
    let mut out = Vec::new();
    let write_literals = |literals: &[T], out: &mut Vec<u8>| {
        for literals in literals.chunks(LITERALS_MAX) {
            out.push((literals.len() as u8).wrapping_neg());
            literals.iter().for_each(|&value| write(value, out));
        }
    };
    let (mut written, mut index) = (0, 0);
    while index + RUN_MIN <= values.len() {
        let ahead = &values[index..values.len().min(index + RUN_MAX)];
        let length = run_length(ahead);
        if length < RUN_MIN {
            index += 1;
            continue;
        }
        write_literals(&values[written..index], &mut out);
        out.push((length - RUN_MIN) as u8);
        write_run(ahead, &mut out);
        index += length;
        written = index;
    }
    write_literals(&values[written..], &mut out);
    out
}

/// Codes one bit for each of `count` places, of which those in `set` are 1.
pub(super) fn bits(count: usize, set: impl Iterator<Item = usize>) -> Vec<u8> {
    let mut bytes = vec![0u8; count.div_ceil(8)];
    set.for_each(|index| bytes[index / 8] |= 0x80 >> (index % 8));
    code(
        &bytes,
        |ahead| ahead.iter().take_while(|&&byte| byte == ahead[0]).count(),
        |run, out| out.push(run[0]),
        |byte, out| out.push(byte),
    )
}

/// Codes integers of either sign.
pub(super) fn signed(values: &[i64]) -> Vec<u8> {
    integers(values, |value| (value << 1 ^ value >> 63) as u64)
}

/// Codes integers that are not negative.
pub(super) fn unsigned(values: &[i64]) -> Vec<u8> {
    integers(values, |value| value as u64)
}

/// A run of integers has one step between neighbours, which fits a signed byte.
#[inline]
fn integers(values: &[i64], to_wire: impl Fn(i64) -> u64) -> Vec<u8> {
    // A short run saves a byte or two, and breaks the patterns that a codec would gain more from.
    const WORTHWHILE_RUN: usize = 16;
    let step = |pair: &[i64]| pair[1].checked_sub(pair[0]).and_then(|step| i8::try_from(step).ok());
    let write = |value, out: &mut Vec<u8>| encode_varint(to_wire(value), out);
    code(
        values,
        |ahead| {
            let Some(first) = step(ahead) else { return 0 };
            let length = 1 + ahead.windows(2).take_while(|pair| step(pair) == Some(first)).count();
            if length >= WORTHWHILE_RUN { length } else { 0 }
        },
        |run, out| {
            out.push((run[1] - run[0]) as u8);
            write(run[0], out);
        },
        write,
    )
}
