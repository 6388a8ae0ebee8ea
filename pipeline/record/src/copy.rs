//! A fast copy of short byte strings, such as most values.

/// How many bytes a short copy moves. Text that has this many spare at its end is always fast.
pub const SHORT_COPY_BYTES: usize = 64;

/// Appends the first `length` bytes of `text`. `memcpy` branches on the length, which varies
/// from value to value, so this moves a fixed number of bytes and gives back what is too much.
#[inline(always)]
pub fn append_start(text: &[u8], length: usize, out: &mut Vec<u8>) {
    match text.first_chunk::<SHORT_COPY_BYTES>() {
        Some(chunk) if length <= SHORT_COPY_BYTES => {
            let end = out.len() + length;
            out.extend_from_slice(chunk);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&text[..length]),
    }
}

#[test]
fn only_the_bytes_that_were_asked_for_stay() {
    let text = Vec::from_iter(0..150);
    for (start, length) in (0..150).flat_map(|start| (0..=150 - start).map(move |n| (start, n))) {
        let mut out = vec![200];
        append_start(&text[start..], length, &mut out);
        assert_eq!(out, [&[200], &text[start..start + length]].concat());
    }
}
