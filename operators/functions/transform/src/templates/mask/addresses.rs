//! Finds IP addresses in text and cuts each down to its network.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

const IPV6_LENGTH_MAX: usize = 45;

static DOTTED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[0-9]+(?:\.[0-9]+){3,}").expect("a valid pattern"));

/// Words joined by colons and dots, among which is `::` or a row of six colons.
static COLONS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)[0-9a-z:.]*(?:::|(?::[0-9a-f]{1,4}){5}:)[0-9a-z:.]*")
        .expect("a valid pattern")
});

/// How many leading bits stay.
#[derive(Clone, Copy)]
pub(super) struct Truncation {
    pub ipv4_bits: u32,
    pub ipv6_bits: u32,
}

impl Truncation {
    /// Reports each address and its replacement. Reports may overlap.
    pub fn find(self, text: &[u8], mut found: impl FnMut(Range<usize>, String)) {
        for run in DOTTED.find_iter(text) {
            // A fifth number is a port, as tcpdump writes it. More make an object identifier.
            let numbers = super::digit_groups(text, run.range());
            let address = numbers.windows(4).find_map(|four| Some((four, ipv4(text, four)?)));
            if let Some((four, address)) = address.filter(|_| numbers.len() <= 5) {
                found(four[0].start..four[3].end, self.ipv4_network(address).to_string());
            }
        }
        if !text.contains(&b':') {
            return;
        }
        for run in COLONS.find_iter(text) {
            // `client:2001:db8::1:50312` holds an address between a label and a port.
            let words = run.as_bytes();
            for start in (0..words.len()).filter(|&at| at == 0 || is_separator(words[at - 1])) {
                if let Some((length, address)) = longest_ipv6(&words[start..]) {
                    let start = run.start() + start;
                    found(start..start + length, self.ipv6_network(address).to_string());
                }
            }
        }
    }

    fn ipv4_network(self, address: Ipv4Addr) -> Ipv4Addr {
        address & Ipv4Addr::from_bits(!u32::MAX.unbounded_shr(self.ipv4_bits))
    }

    fn ipv6_network(self, address: Ipv6Addr) -> Ipv6Addr {
        match address.to_ipv4_mapped() {
            Some(mapped) => self.ipv4_network(mapped).to_ipv6_mapped(),
            None => address & Ipv6Addr::from_bits(!u128::MAX.unbounded_shr(self.ipv6_bits)),
        }
    }
}

fn is_separator(byte: u8) -> bool {
    matches!(byte, b':' | b'.')
}

/// Unlike the standard parser, this takes `010.001.002.003`, as some devices write it.
fn ipv4(text: &[u8], numbers: &[Range<usize>]) -> Option<Ipv4Addr> {
    let mut octets = [0u8; 4];
    for (octet, number) in octets.iter_mut().zip(numbers) {
        *octet = std::str::from_utf8(&text[number.clone()]).ok()?.parse().ok()?;
    }
    Some(octets.into())
}

/// The longest address at the start of `words` that ends where a word does.
fn longest_ipv6(words: &[u8]) -> Option<(usize, Ipv6Addr)> {
    let ends = (2..=words.len().min(IPV6_LENGTH_MAX)).rev();
    ends.filter(|&end| words.get(end).is_none_or(|&next| is_separator(next))).find_map(|end| {
        let candidate = std::str::from_utf8(&words[..end]).ok()?;
        let address = candidate.parse().ok()?;
        // `Face::add` is a name in a program, and pairs of digits are a key's fingerprint.
        let is_other = !candidate.contains(|c: char| c.is_ascii_digit())
            || candidate.split(':').all(|group| group.len() == 2);
        (!is_other).then_some((end, address))
    })
}
