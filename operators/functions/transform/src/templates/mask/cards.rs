//! Finds payment card numbers: 13 to 19 digits with an issuer's prefix that pass the Luhn check.
//!
//! One number in ten passes that check by chance, so times, fractions and hexadecimal ids are
//! told apart by their shape.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

const DIGITS: Range<usize> = 13..20;
/// The lengths of a printed number's groups; the last may be shorter.
const GROUP_DIGITS: Range<usize> = 4..9;
/// A hexadecimal word this long is an id or a digest.
const HEX_ID_LENGTH: usize = 24;

/// Digits in groups. `+` is a space in a URL's query. Then come the no-break space, in UTF-8 and
/// in Latin-1, and the narrow spaces and dashes of word processors.
static RUN: LazyLock<Regex> = LazyLock::new(|| {
    let separator = r"[ +.-]|\xc2?\xa0|\xe2\x80[\x87\x89\xaf\x90-\x93]";
    Regex::new(&format!("(?-u)[0-9](?:(?:{separator})?[0-9]){{12,}}")).expect("a valid pattern")
});

static UUID: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}").expect("a valid pattern")
});

/// Reports every stretch of whole groups that is a card number. Stretches may overlap.
pub(super) fn find(text: &[u8], mut found: impl FnMut(Range<usize>)) {
    let mut digits = Vec::new();
    for run in RUN.find_iter(text) {
        let groups = super::digit_groups(text, run.range());
        for (index, first) in groups.iter().enumerate() {
            digits.clear();
            let mut dots = 0;
            for (gaps, group) in groups[index..].iter().enumerate() {
                let alone = gaps == 0;
                dots += usize::from(!alone && text[group.start - 1] == b'.');
                if digits.len() + group.len() >= DIGITS.end
                    || (!alone && group.len() >= GROUP_DIGITS.end)
                {
                    break;
                }
                digits.extend(text[group.clone()].iter().map(|digit| digit - b'0'));
                // One dot, or dots among spaces, are decimal points.
                let has_fraction = dots > 0 && (dots == 1 || dots < gaps);
                if is_card(&digits) && !has_fraction && !(alone && is_part_of_other(text, group)) {
                    found(first.start..group.end);
                }
                if !GROUP_DIGITS.contains(&group.len()) {
                    break;
                }
            }
        }
    }
}

/// A test of whether a range of `text` touches a UUID, whose groups can look like a card's.
pub(super) fn in_uuid(text: &[u8]) -> impl Fn(&Range<usize>) -> bool {
    let uuids: Vec<_> = UUID.find_iter(text).map(|uuid| uuid.range()).collect();
    move |range| {
        let next = uuids.get(uuids.partition_point(|uuid| uuid.end <= range.start));
        next.is_some_and(|uuid| uuid.start < range.end)
    }
}

fn is_card(digits: &[u8]) -> bool {
    let issued = match digits {
        [3..=6, ..] => DIGITS.contains(&digits.len()),
        [2, 2..=7, ..] | [8, 1..=2, ..] | [9, 7, 9, 2, ..] => digits.len() >= 16,
        _ => false,
    };
    let weigh = |(position, &digit): (usize, &u8)| {
        let weighted = u32::from(digit) << (position % 2);
        weighted / 10 + weighted % 10
    };
    issued && digits.iter().rev().enumerate().map(weigh).sum::<u32>() % 10 == 0
}

/// Whether the digits at `range` are a decimal fraction or lie in a long hexadecimal word.
fn is_part_of_other(text: &[u8], range: &Range<usize>) -> bool {
    let (before, after) = (&text[..range.start], &text[range.end..]);
    let hex = |bytes: &mut dyn Iterator<Item = &u8>| {
        bytes.take(HEX_ID_LENGTH).take_while(|byte| byte.is_ascii_hexdigit()).count()
    };
    matches!(before, [.., b'0'..=b'9', b'.'])
        || hex(&mut before.iter().rev()) + range.len() + hex(&mut after.iter()) >= HEX_ID_LENGTH
}
