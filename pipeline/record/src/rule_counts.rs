//! How often each rule of an ETL job's `mask` and `fields` steps has applied.
//!
//! The counts are journaled with a task's result, so each record is counted once, however many
//! attempts its task took.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::reserved;

/// One thing that a step looks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    /// The step's number, from one.
    pub step: usize,
    /// Such as `email`, `pattern 2`, or the parameter that names `field`.
    #[serde(rename = "rule")]
    pub name: String,
    /// The field that it names, as written: variables are not expanded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "step {}: {}", self.step, self.name)?;
        self.field.iter().try_for_each(|field| write!(f, " {field:?}"))
    }
}

/// What one rule did with the records that came through every step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleCount {
    /// The rule.
    #[serde(flatten)]
    pub rule: Rule,
    /// The records that it was applied to.
    pub records: u64,
    /// Its matches in text, or the fields that had its name.
    pub hits: u64,
    /// The fields whose names differed from its own only in letter case or white space.
    pub near_misses: u64,
}

impl RuleCount {
    fn warning(&self) -> Option<String> {
        let Self { rule, records, hits, near_misses } = self;
        // That every line has parsed is no cause for a warning.
        rule.field.as_ref().filter(|field| *field != reserved::RAW_LOG)?;
        match (records, hits, near_misses) {
            (_, _, 1..) => Some(format!(
                "{rule} was not applied to fields whose names differ only in letter case or \
                 spaces ({near_misses} so far); name that spelling too"
            )),
            (1.., 0, _) => Some(format!(
                "{rule} names a field that no record has had ({records} so far); check its spelling"
            )),
            _ => None,
        }
    }
}

/// A count for each rule, in the order of the steps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleCounts(pub Vec<RuleCount>);

impl RuleCounts {
    /// Whether there are no rules.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds `other` to these.
    pub fn add(&mut self, other: &Self) {
        // The two nearly always list the same rules, so each search starts after the last match.
        let mut next = 0;
        for count in &other.0 {
            let mut places = (next..self.0.len()).chain(0..next);
            let Some(place) = places.find(|&at| self.0[at].rule == count.rule) else {
                self.0.push(count.clone());
                next = self.0.len();
                continue;
            };
            let sum = &mut self.0[place];
            sum.records += count.records;
            sum.hits += count.hits;
            sum.near_misses += count.near_misses;
            next = place + 1;
        }
        self.0.sort_by_key(|count| count.rule.step);
    }

    /// A warning for each rule that seems to misspell its field.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(RuleCount::warning)
    }
}
