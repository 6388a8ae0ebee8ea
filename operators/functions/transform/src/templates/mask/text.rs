//! Searches one text, as written and with its escapes decoded, and replaces what is found.
//!
//! Every rule sees the original text, and findings that overlap are replaced as one, so no rule
//! can hide from another a part of what that one looks for.

use std::ops::Range;
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use logferry_record::SettingError;
use regex::bytes::Regex;

use super::addresses::Truncation;
use super::cards;
use super::escapes::Decoded;
use crate::hits::{Hits, RuleId, Rules};
use crate::templates::settings::Settings;

/// A URL inside a URL is encoded twice. Text with more layers than this is replaced whole.
const LAYERS_MAX: usize = 8;

/// Any byte beyond ASCII counts as a letter, which covers every script and encoding.
static EMAIL: LazyLock<Regex> = LazyLock::new(|| {
    let local = r"[\w\x80-\xff][\w\x80-\xff.+'-]*";
    let domain = r"(?:[\w\x80-\xff-]+\.)+[a-z\x80-\xff][\w\x80-\xff-]*[a-z0-9\x80-\xff]";
    Regex::new(&format!("(?i-u){local}@{domain}")).expect("a valid pattern")
});

pub(super) struct Masker {
    email: Option<RuleId>,
    card: Option<RuleId>,
    ip: Option<(RuleId, Truncation)>,
    patterns: Vec<(RuleId, Regex)>,
    replacement: Option<String>,
}

struct Finding {
    rule: RuleId,
    range: Range<usize>,
    replacement: Replacement,
}

enum Replacement {
    Label(&'static str),
    Truncated(String),
}

const REDACTED: &str = "[redacted]";

impl Masker {
    pub fn new(settings: &Settings<'_>, rules: &mut Rules) -> Result<Self, SettingError> {
        let truncation = Truncation {
            ipv4_bits: settings.number_up_to("ipv4_prefix", 32)?.unwrap_or(24),
            ipv6_bits: settings.number_up_to("ipv6_prefix", 128)?.unwrap_or(48),
        };
        let mut rule = |name: &str| -> Result<_, SettingError> {
            Ok(settings.flag(name)?.unwrap_or(true).then(|| rules.add(name, None)))
        };
        let (email, card, ip) = (rule("email")?, rule("card")?, rule("ip")?);
        let mut patterns = Vec::new();
        // A pattern may spell out what it hides, so it is known by its number.
        for (number, pattern) in (1..).zip(settings.list("patterns")?.unwrap_or_default()) {
            let rule = rules.add(&format!("pattern {number}"), None);
            patterns.push((rule, settings.regex("patterns", pattern)?));
        }
        let replacement = settings.any_text("replacement")?.map(Into::into);
        Ok(Self { email, card, ip: ip.map(|rule| (rule, truncation)), patterns, replacement })
    }

    pub fn finds_nothing(&self) -> bool {
        self.email.is_none() && self.card.is_none() && self.ip.is_none() && self.patterns.is_empty()
    }

    /// The masked text, if anything was found.
    pub fn mask(&self, text: &[u8], hits: &mut Hits) -> Option<Vec<u8>> {
        let Some(mut findings) = self.search(text, 0) else {
            return Some(self.replacement.as_deref().unwrap_or(REDACTED).into());
        };
        if findings.is_empty() {
            return None;
        }
        findings.sort_by_key(|it| (it.range.start, std::cmp::Reverse(it.range.end)));
        count(&findings, hits);
        // Merge overlapping findings into the one that starts first.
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
        if let Some(decoded) = Decoded::new(text) {
            let mut inner =
                (layer < LAYERS_MAX).then(|| self.search(&decoded.text, layer + 1))??;
            for Finding { range, .. } in &mut inner {
                *range = decoded.written_range(range);
            }
            // `20bob@…` in `%20bob@…` gives way to `bob@…`. A pattern means what it matches.
            let ends: HashSet<_> = inner.iter().map(|it| (it.rule, it.range.end)).collect();
            findings.retain(|Finding { rule, range, replacement }| {
                matches!(replacement, Replacement::Label(REDACTED))
                    || !(decoded.is_inside_escape(range.start)
                        && ends.contains(&(*rule, range.end)))
            });
            findings.append(&mut inner);
        }
        let is_card = |finding: &Finding| Some(finding.rule) == self.card;
        if findings.iter().any(is_card) {
            let in_uuid = cards::in_uuid(text);
            findings.retain(|finding| !(is_card(finding) && in_uuid(&finding.range)));
        }
        Some(findings)
    }

    fn find(&self, text: &[u8]) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut found = |rule, range: Range<usize>, replacement| {
            findings.extend((!range.is_empty()).then_some(Finding { rule, range, replacement }));
        };
        if let Some(rule) = self.email.filter(|_| text.contains(&b'@')) {
            for email in EMAIL.find_iter(text) {
                found(rule, email.range(), Replacement::Label("[email]"));
            }
        }
        if let Some(rule) = self.card {
            cards::find(text, |card| found(rule, card, Replacement::Label("[card]")));
        }
        if let Some((rule, truncation)) = self.ip {
            truncation.find(text, |range, it| found(rule, range, Replacement::Truncated(it)));
        }
        for (rule, pattern) in &self.patterns {
            for captures in pattern.captures_iter(text) {
                let hidden = captures.name("mask").unwrap_or_else(|| captures.get_match());
                found(*rule, hidden.range(), Replacement::Label(REDACTED));
            }
        }
        findings
    }
}

/// Counts sorted `findings`. Those of one rule that overlap, as in two layers, are one hit.
fn count(findings: &[Finding], hits: &mut Hits) {
    let mut ends: HashMap<RuleId, usize> = HashMap::default();
    for Finding { rule, range, .. } in findings {
        let end = ends.entry(*rule).or_default();
        if range.start >= *end {
            hits.hit(*rule);
        }
        *end = range.end.max(*end);
    }
}
