//! A fast comparison of short byte strings, such as field names.

/// `a == b`, with no call for short texts. For an empty `String` that call can take 100 ns, since
/// glibc's AVX-512 `memcmp` makes a masked load at its dangling address.
#[inline(always)]
pub fn is_same(a: &[u8], b: &[u8]) -> bool {
    fn ends<const N: usize>(text: &[u8]) -> Option<(&[u8; N], &[u8; N])> {
        text.first_chunk().zip(text.last_chunk())
    }
    a.len() == b.len()
        && match a.len() {
            0..=3 => a.iter().zip(b).all(|(a, b)| a == b),
            4..=7 => ends::<4>(a) == ends::<4>(b),
            8..=16 => ends::<8>(a) == ends::<8>(b),
            _ => a == b,
        }
}

#[test]
fn texts_differ_wherever_a_byte_does() {
    for length in 0..20 {
        let text = vec![b'a'; length];
        assert!(is_same(&text, &text.clone()) && !is_same(&text, &vec![b'a'; length + 1]));
        for place in 0..length {
            let mut other = text.clone();
            other[place] = b'b';
            assert!(!is_same(&text, &other), "byte {place} of {length}");
        }
    }
}
