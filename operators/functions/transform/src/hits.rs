//! Counts what the rules of one step find in a batch.
//!
//! A record's hits count only once it has passed the last step, so the counts describe the output.

use logferry_record::{Rule, RuleCount};

/// Counts are journaled with each task, so a step has no more than this many. Later rules apply,
/// but are not counted.
const RULES_MAX: usize = 1000;

/// A rule's place among those of its step.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct RuleId(usize);

/// The rules of one step: each one's name, and the field that it names.
#[derive(Default)]
pub(crate) struct Rules(Vec<(String, Option<String>)>);

impl Rules {
    pub fn add(&mut self, name: &str, field: Option<&str>) -> RuleId {
        self.0.push((name.to_owned(), field.map(str::to_owned)));
        RuleId(self.0.len() - 1)
    }
}

#[derive(Default)]
pub(crate) struct Hits {
    counts: Vec<RuleCount>,
    records: u64,
    /// Of the input record under way, which may have become several.
    pending_records: u64,
    pending_hits: Vec<RuleId>,
    pending_near_misses: Vec<RuleId>,
}

impl Hits {
    pub fn new(step: usize, rules: Option<&Rules>) -> Self {
        let rules = rules.into_iter().flat_map(|rules| &rules.0).take(RULES_MAX).cloned();
        let count = |(name, field)| RuleCount {
            rule: Rule { step, name, field },
            records: 0,
            hits: 0,
            near_misses: 0,
        };
        Self { counts: rules.map(count).collect(), ..Self::default() }
    }

    pub fn hit(&mut self, rule: RuleId) {
        self.pending_hits.push(rule);
    }

    pub fn near_miss(&mut self, rule: RuleId) {
        self.pending_near_misses.push(rule);
    }

    pub fn saw(&mut self, records: usize) {
        self.pending_records += records as u64;
    }

    /// Ends an input record, and counts its hits if it `has_passed`.
    pub fn end_record(&mut self, has_passed: bool) {
        let is_counted = |RuleId(at): &RuleId| has_passed && *at < RULES_MAX;
        for RuleId(at) in self.pending_hits.drain(..).filter(is_counted) {
            self.counts[at].hits += 1;
        }
        for RuleId(at) in self.pending_near_misses.drain(..).filter(is_counted) {
            self.counts[at].near_misses += 1;
        }
        self.records += std::mem::take(&mut self.pending_records) * u64::from(has_passed);
    }

    pub fn finish(self) -> impl Iterator<Item = RuleCount> {
        self.counts.into_iter().map(move |count| RuleCount { records: self.records, ..count })
    }
}
