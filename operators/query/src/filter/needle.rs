//! Finds a short text in a column's bytes at about the speed of memory, ignoring ASCII case. It
//! tells which few values are worth splitting into tokens.

/// A longer text rules out hardly any more, and would make a near miss cost more.
const NEEDLE_BYTES_MAX: usize = 32;
const BLOCK: usize = 64;
/// The bit in which an ASCII letter's two cases differ.
const CASE_BIT: u8 = 0x20;

#[derive(Clone, Debug)]
pub(crate) struct Needle(Vec<u8>);

impl Needle {
    pub fn new(text: &str) -> Option<Self> {
        let bytes = &text.as_bytes()[..text.len().min(NEEDLE_BYTES_MAX)];
        (!bytes.is_empty()).then(|| Self(bytes.to_vec()))
    }

    /// Whether it can be spelled with the bytes in `alphabet`.
    pub fn is_made_of(&self, alphabet: &[u8]) -> bool {
        self.0.iter().all(|byte| alphabet.iter().any(|other| other.eq_ignore_ascii_case(byte)))
    }

    /// Where it first occurs. `memmem` cannot ignore case, so this compares three of its bytes with
    /// a block of places at a time, in a loop that compiles to vector instructions.
    pub fn find(&self, text: &[u8]) -> Option<usize> {
        let needle = &self.0[..];
        let places = (text.len() + 1).checked_sub(needle.len())?;
        let is_at = |&at: &usize| {
            text[at] | CASE_BIT == needle[0] | CASE_BIT
                && text[at..at + needle.len()].eq_ignore_ascii_case(needle)
        };
        let offsets = [0, needle.len() / 2, needle.len() - 1];
        let [first, middle, last] = offsets.map(|offset| needle[offset] | CASE_BIT);
        let [firsts, middles, lasts] =
            offsets.map(|offset| text[offset..offset + places].as_chunks::<BLOCK>().0);
        for (block, ((a, b), c)) in firsts.iter().zip(middles).zip(lasts).enumerate() {
            let mut least = u8::MAX;
            for at in 0..BLOCK {
                let differs = |byte: u8, wanted: u8| (byte | CASE_BIT) ^ wanted;
                least = least
                    .min(differs(a[at], first) | differs(b[at], middle) | differs(c[at], last));
            }
            if least == 0
                && let Some(at) = (block * BLOCK..(block + 1) * BLOCK).find(is_at)
            {
                return Some(at);
            }
        }
        (firsts.len() * BLOCK..places).find(is_at)
    }
}
