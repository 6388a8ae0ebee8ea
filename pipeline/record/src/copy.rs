//! A fast copy of short byte strings, such as most values.

/// How many bytes a short copy moves. Text that has this many spare at its end is always fast.
pub const SHORT_COPY_BYTES: usize = 64;

/// Appends the first `length` bytes of `text`. `memcpy` branches on the length, which varies
/// from value to value, so this moves a fixed number of bytes and gives back what is too much.
#[inline(always)]
pub fn append_start(text: &[u8], length: usize, out: &mut Vec<u8>) {
    append_start_by::<SHORT_COPY_BYTES>(text, length, out);
}

#[inline(always)]
fn append_start_by<const BYTES: usize>(text: &[u8], length: usize, out: &mut Vec<u8>) {
    match text.first_chunk::<BYTES>() {
        Some(chunk) if length <= BYTES => {
            let end = out.len() + length;
            out.extend_from_slice(chunk);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&text[..length]),
    }
}

/// As [`append_start`] for a column's `values`, moving no more bytes than their `usual` length needs.
#[inline(always)]
pub fn append_starts<'a>(
    values: impl Iterator<Item = (&'a [u8], usize)>,
    usual: usize,
    out: &mut Vec<u8>,
) {
    // In a local, the buffer's length can stay in a register.
    let mut bytes = std::mem::take(out);
    match usual {
        ..=13 => values.for_each(|(text, n)| append_start_by::<16>(text, n, &mut bytes)),
        14..=24 => values.for_each(|(text, n)| append_start_by::<32>(text, n, &mut bytes)),
        _ => values.for_each(|(text, n)| append_start(text, n, &mut bytes)),
    }
    *out = bytes;
}

#[test]
fn only_the_bytes_that_were_asked_for_stay() {
    let text = Vec::from_iter(0..150);
    for (start, length) in (0..150).flat_map(|start| (0..=150 - start).map(move |n| (start, n))) {
        let mut out = vec![200];
        append_start(&text[start..], length, &mut out);
        assert_eq!(out, [&[200], &text[start..start + length]].concat());
        for usual in [1, 20, 50] {
            let mut all = vec![200];
            append_starts([(&text[start..], length)].into_iter(), usual, &mut all);
            assert_eq!(all, out);
        }
    }
}
