//! Turns any value into part of one path segment, in the spelling that Hive reads back.

use std::fmt::Write;

use xxhash_rust::xxh3::xxh3_64;

/// Hive's name for a partition whose value is null.
pub(crate) const DEFAULT_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
/// A tilde and sixteen hex digits.
const HASH_BYTES: usize = 17;

/// Where in a key a value goes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    /// At least the length of [`DEFAULT_PARTITION`].
    pub bytes_max: usize,
    pub starts_segment: bool,
}

/// Hive's list, and the characters beyond ASCII that a bucket's XML listing cannot carry.
fn is_special(character: char) -> bool {
    character.is_control()
        || matches!(character, '"' | '#' | '%' | '\'' | '*' | '/' | ':' | '=' | '?' | '\\')
        || matches!(character, '{' | '[' | ']' | '^' | '\u{fffe}' | '\u{ffff}')
}

fn push_percents(bytes: &[u8], out: &mut String) {
    for byte in bytes {
        write!(out, "%{byte:02X}").expect("a string takes any text");
    }
}

/// Appends `value`, which is empty for an absent one. What is too long ends in a hash of the whole.
pub(crate) fn escape(value: &[u8], slot: Slot, out: &mut String) {
    match value {
        b"" => return out.push_str(DEFAULT_PARTITION),
        b"." | b".." => return push_percents(value, out),
        _ => {}
    }
    let start = out.len();
    let hides = slot.starts_segment && matches!(value[0], b'_' | b'.');
    let escaped_ahead = usize::from(hides || value == DEFAULT_PARTITION.as_bytes());
    push_percents(&value[..escaped_ahead], out);

    // Whatever lies further in cannot fit, even if a character is split here.
    let head = &value[escaped_ahead..value.len().min(slot.bytes_max + 1)];
    // The last character boundary that leaves room for the hash, should the value be too long.
    let mut cut = out.len();
    let mut note_boundary = |out: &String| {
        if out.len() - start + HASH_BYTES <= slot.bytes_max {
            cut = out.len();
        }
    };
    for chunk in head.utf8_chunks() {
        for character in chunk.valid().chars() {
            if is_special(character) {
                push_percents(character.encode_utf8(&mut [0; 4]).as_bytes(), out);
            } else {
                out.push(character);
            }
            note_boundary(out);
        }
        push_percents(chunk.invalid(), out);
        note_boundary(out);
    }
    if out.len() - start > slot.bytes_max {
        out.truncate(cut);
        write!(out, "~{:016x}", xxh3_64(value)).expect("a string takes any text");
    }
}

/// The value that [`escape`] was given, unless it may have been cut short.
pub(crate) fn unescape(text: &str, slot: Slot) -> Option<Vec<u8>> {
    /// The most by which a cut falls short of the room: one character, escaped.
    const SLACK_BYTES: usize = 12;
    let ends_in_hash = text.rsplit_once('~').is_some_and(|(_, hash)| hash.len() == HASH_BYTES - 1);
    if text == DEFAULT_PARTITION {
        return Some(Vec::new());
    } else if ends_in_hash && text.len() + SLACK_BYTES >= slot.bytes_max {
        return None;
    }
    let mut parts = text.split('%');
    let mut value = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (digits, plain) = part.split_at_checked(2)?;
        value.push(u8::from_str_radix(digits, 16).ok()?);
        value.extend_from_slice(plain.as_bytes());
    }
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn escaped(value: impl AsRef<[u8]>, starts_segment: bool) -> String {
        let mut out = String::new();
        escape(value.as_ref(), Slot { bytes_max: 40, starts_segment }, &mut out);
        out
    }

    #[test]
    fn values_are_spelt_as_hive_spells_them() {
        for (value, expected) in [
            ("", DEFAULT_PARTITION),
            ("eu/west", "eu%2Fwest"),
            ("k=v", "k%3Dv"),
            ("100%Y", "100%25Y"),
            ("a b+c}~", "a b+c}~"),
            ("\"#'*:?\\{[]^", "%22%23%27%2A%3A%3F%5C%7B%5B%5D%5E"),
            ("\0\n\x7f", "%00%0A%7F"),
            ("杭州", "杭州"),
            (".", "%2E"),
            ("..", "%2E%2E"),
            ("_x", "_x"),
            (DEFAULT_PARTITION, "%5F_HIVE_DEFAULT_PARTITION__"),
        ] {
            assert_eq!(escaped(value, false), expected);
        }
        assert_eq!(escaped(b"a\xffb", false), "a%FFb");
    }

    #[test]
    fn a_value_never_hides_its_directory() {
        assert_eq!(escaped("_SUCCESS", true), "%5FSUCCESS");
        assert_eq!(escaped(".git", true), "%2Egit");
    }

    #[test]
    fn long_values_are_cut_between_characters_and_stay_distinct() {
        assert_eq!(escaped("x".repeat(40), false), "x".repeat(40));
        for (unit, kept) in [("x", "x".repeat(23)), ("/", "%2F".repeat(7)), ("杭", "杭".repeat(7))]
        {
            let [a, b] = [41, 2000].map(|count| escaped(unit.repeat(count), false));
            assert_ne!(a, b);
            for text in [a, b] {
                let (head, hash) = text.split_once('~').unwrap();
                assert_eq!((head, hash.len()), (kept.as_str(), 16));
            }
        }
    }
}
