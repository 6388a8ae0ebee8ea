//! Searches one text, as written and with its escapes decoded, and replaces what is found.
//!
//! Every rule sees the original text, and findings that overlap are replaced as one, so no rule
//! can hide from another a part of what that one looks for.

use std::ops::Range;
use std::sync::LazyLock;

use foldhash::HashSet;
use logferry_record::SettingError;
use regex::bytes::Regex;

use super::addresses::Truncation;
use super::cards;
use crate::templates::settings::Settings;

/// A URL inside a URL is encoded twice. Text with more layers than this is replaced whole.
const LAYERS_MAX: usize = 8;

/// Any byte beyond ASCII counts as a letter, which covers every script and encoding.
static EMAIL: LazyLock<Regex> = LazyLock::new(|| {
    let local = r"[\w\x80-\xff][\w\x80-\xff.+'-]*";
    let domain = r"(?:[\w\x80-\xff-]+\.)+[a-z\x80-\xff][\w\x80-\xff-]*[a-z0-9\x80-\xff]";
    Regex::new(&format!("(?i-u){local}@{domain}")).expect("a valid pattern")
});

/// One byte as URLs, nginx and JSON escape it.
static ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?:%|\\x|\\u00)[0-9a-fA-F]{2}").expect("a valid pattern"));

pub(super) struct Masker {
    email: bool,
    card: bool,
    ip: Option<Truncation>,
    patterns: Vec<Regex>,
    replacement: Option<String>,
}

struct Finding {
    range: Range<usize>,
    replacement: Replacement,
    /// Whether it starts with what may be the rest of an escape, as `20bob@…` in `%20bob@…`.
    in_escape: bool,
}

enum Replacement {
    Label(&'static str),
    Truncated(String),
}

const REDACTED: &str = "[redacted]";

impl Masker {
    pub fn new(settings: &Settings<'_>) -> Result<Self, SettingError> {
        let truncation = Truncation {
            ipv4_bits: settings.number_up_to("ipv4_prefix", 32)?.unwrap_or(24),
            ipv6_bits: settings.number_up_to("ipv6_prefix", 128)?.unwrap_or(48),
        };
        let patterns = settings.list("patterns")?.into_iter().flatten();
        Ok(Self {
            email: settings.flag("email")?.unwrap_or(true),
            card: settings.flag("card")?.unwrap_or(true),
            ip: settings.flag("ip")?.unwrap_or(true).then_some(truncation),
            patterns: patterns
                .map(|it| settings.regex("patterns", it))
                .collect::<Result<_, _>>()?,
            replacement: settings.any_text("replacement")?.map(Into::into),
        })
    }

    pub fn finds_nothing(&self) -> bool {
        !self.email && !self.card && self.ip.is_none() && self.patterns.is_empty()
    }

    /// The masked text, if anything was found.
    pub fn mask(&self, text: &[u8]) -> Option<Vec<u8>> {
        let mut findings = self.search(text, 0).unwrap_or_else(|| {
            vec![Finding {
                range: 0..text.len(),
                replacement: Replacement::Label(REDACTED),
                in_escape: false,
            }]
        });
        if findings.is_empty() {
            return None;
        }
        // Merge overlapping findings into the one that starts first.
        findings.sort_by_key(|it| (it.range.start, std::cmp::Reverse(it.range.end)));
        findings.dedup_by(|next, first| {
            let overlaps = next.range.start < first.range.end;
            if overlaps {
                first.range.end = first.range.end.max(next.range.end);
                // A truncated address shows a part of the text, which a label must not.
                if let Replacement::Label(label) = next.replacement
                    && let Replacement::Truncated(_) = first.replacement
                {
                    first.replacement = Replacement::Label(label);
                }
            }
            overlaps
        });
        let mut masked = Vec::with_capacity(text.len());
        let mut done = 0;
        for Finding { range, replacement, .. } in findings {
            masked.extend_from_slice(&text[done..range.start]);
            masked.extend_from_slice(match &replacement {
                Replacement::Label(label) => {
                    self.replacement.as_deref().unwrap_or(label).as_bytes()
                }
                Replacement::Truncated(address) => address.as_bytes(),
            });
            done = range.end;
        }
        masked.extend_from_slice(&text[done..]);
        Some(masked)
    }

    /// The findings in `text` and in every decoding of it; `None` if there are too many layers.
    fn search(&self, text: &[u8], layer: usize) -> Option<Vec<Finding>> {
        // The text as written counts too: `%41` in `LIKE '%4111…'` is no escape.
        let mut findings = self.find(text);
        if let Some((decoded, offsets)) = decode(text) {
            let mut inner = (layer < LAYERS_MAX).then(|| self.search(&decoded, layer + 1))??;
            for Finding { range, .. } in &mut inner {
                *range = offsets[range.start]..offsets[range.end];
            }
            let ends: HashSet<usize> = inner.iter().map(|finding| finding.range.end).collect();
            findings.retain(|finding| !(finding.in_escape && ends.contains(&finding.range.end)));
            findings.append(&mut inner);
        }
        Some(findings)
    }

    fn find(&self, text: &[u8]) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut found = |range: Range<usize>, replacement, in_escape| {
            findings.extend((!range.is_empty()).then_some(Finding {
                range,
                replacement,
                in_escape,
            }));
        };
        let in_escape = |range: &Range<usize>| {
            let escape = ESCAPE.find(&text[range.start.saturating_sub(1)..range.end]);
            escape.is_some_and(|escape| escape.start() == 0)
        };
        if self.email && text.contains(&b'@') {
            for email in EMAIL.find_iter(text) {
                found(email.range(), Replacement::Label("[email]"), in_escape(&email.range()));
            }
        }
        if self.card {
            cards::find(text, |card| {
                found(card.clone(), Replacement::Label("[card]"), in_escape(&card))
            });
        }
        if let Some(truncation) = self.ip {
            truncation
                .find(text, |range, address| found(range, Replacement::Truncated(address), false));
        }
        for captures in self.patterns.iter().flat_map(|pattern| pattern.captures_iter(text)) {
            let hidden = captures.name("mask").unwrap_or_else(|| captures.get_match());
            found(hidden.range(), Replacement::Label(REDACTED), false);
        }
        findings
    }
}

/// `text` with one layer of escapes decoded, and where in `text` each byte and the end came from.
fn decode(text: &[u8]) -> Option<(Vec<u8>, Vec<usize>)> {
    memchr::memchr2(b'%', b'\\', text)?;
    let (mut decoded, mut offsets) = (Vec::new(), Vec::new());
    let mut done = 0;
    for escape in ESCAPE.find_iter(text) {
        let digits = std::str::from_utf8(&text[escape.end() - 2..escape.end()]).ok()?;
        decoded.extend_from_slice(&text[done..escape.start()]);
        decoded.push(u8::from_str_radix(digits, 16).ok()?);
        offsets.extend(done..=escape.start());
        done = escape.end();
    }
    (done > 0).then(|| {
        decoded.extend_from_slice(&text[done..]);
        offsets.extend(done..=text.len());
        (decoded, offsets)
    })
}
