//! Exact counts of matches, by period and by the values of fields. Threads can fill a [`Counter`]
//! each, and merge them.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use logferry_home::HomeError;
use logferry_record::{Kind, Value};
use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::Progress;
use super::place::Order;
use super::plan::Span;
use super::scan::{Matches, Scan};
use super::statistics::{BUCKET_BYTES, Function, Statistic, Summary};
use crate::field::{Field, FieldReader, OwnedValue};
use crate::number::parse_number;

/// In a key, the length of a value that is missing.
const MISSING: u32 = u32::MAX;
/// About what a group takes beyond its key: in the map, and again in the result.
const GROUP_BYTES: usize = 256;

/// Equal stretches of event time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    /// The length of each.
    pub seconds: i64,
    /// A Unix second at which one begins.
    pub origin: i64,
}

impl Period {
    fn start_of(self, second: i64) -> i64 {
        let length = self.seconds.max(1);
        let into = second.rem_euclid(length) - self.origin.rem_euclid(length);
        second.saturating_sub(into.rem_euclid(length))
    }
}

/// How matches are counted.
#[derive(Clone, Debug, Default)]
pub struct Grouping {
    /// Records with the same values of these are counted together. `500` and `"500"` are the same.
    pub by: Vec<Field>,
    /// Each period is counted apart.
    pub every: Option<Period>,
    /// What to compute for each group, beside its count.
    pub statistics: Vec<Statistic>,
}

impl Grouping {
    /// A count for each period.
    pub fn histogram(seconds: i64, origin: i64) -> Self {
        Self { every: Some(Period { seconds, origin }), ..Self::default() }
    }

    /// The fields that it reads.
    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.by.iter().chain(self.statistics.iter().map(|statistic| &statistic.field))
    }

    /// The statistics' distinct fields, each with whether a percentile is wanted of it.
    fn summarised(&self) -> Vec<(&Field, bool)> {
        let mut fields = Vec::<(&Field, bool)>::new();
        for Statistic { field, function, .. } in &self.statistics {
            let is_percentile = matches!(function, Function::Percentile(_));
            match fields.iter_mut().find(|(known, _)| *known == field) {
                Some((_, keeps_buckets)) => *keeps_buckets |= is_percentile,
                None => fields.push((field, is_percentile)),
            }
        }
        fields
    }
}

/// The matches with one period and one set of values.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    /// The Unix second at which its period begins.
    pub time: Option<i64>,
    /// For each field in [`Grouping::by`]: `None` where it is missing or null. A value is JSON only
    /// if every record in the group had it as JSON.
    pub values: Vec<Option<OwnedValue>>,
    /// The matches.
    pub count: u64,
    /// For each of [`Grouping::statistics`]: `None` where no record had a number.
    pub statistics: Vec<Option<Number>>,
}

/// The result of a count.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    /// By time, and then the largest first. A count by nothing always has one.
    pub groups: Vec<Group>,
    /// Whether some matches may be missing.
    pub progress: Progress,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Totals {
    count: u64,
    /// A bit for each field that has been seen as text.
    texts: u64,
    summaries: Vec<Summary>,
}

impl Totals {
    fn bytes(&self, key: &[u8]) -> usize {
        let buckets: usize = self.summaries.iter().map(Summary::bucket_count).sum();
        GROUP_BYTES + 2 * key.len() + size_of_val(&self.summaries[..]) + buckets * BUCKET_BYTES
    }
}

fn bit(field: usize) -> u64 {
    1 << field.min(63)
}

/// Counts so far.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Counter {
    /// A key is the period's start, and then each value's length and bytes.
    groups: HashMap<Box<[u8]>, Totals>,
    bytes: usize,
}

impl Counter {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn add(&mut self, grouping: &Grouping, Matches { batch, rows, .. }: Matches<'_>) {
        let reader = |field| FieldReader::new(field, batch);
        let mut by = Vec::from_iter(grouping.by.iter().map(reader));
        let summarised = grouping.summarised().into_iter();
        let mut summarised = Vec::from_iter(summarised.map(|(field, it)| (reader(field), it)));
        let (mut key, mut period) = (Vec::new(), (i64::MIN, 0));
        for group in batch.groups() {
            for row in group.rows.filter(|&row| rows[row]) {
                if let Some(every) = grouping.every {
                    let second = batch.times()[row].seconds();
                    if second != period.0 {
                        period = (second, every.start_of(second));
                    }
                }
                key.clear();
                key.extend_from_slice(&period.1.to_le_bytes());
                let mut texts = 0;
                for (field, reader) in by.iter_mut().enumerate() {
                    let value = reader.get(row, group.origin);
                    let length = value.map_or(MISSING, |value| value.bytes.len() as u32);
                    key.extend_from_slice(&length.to_le_bytes());
                    if let Some(value) = value {
                        key.extend_from_slice(value.bytes);
                        texts |= if value.kind == Kind::Json { 0 } else { bit(field) };
                    }
                }
                let totals = match self.groups.get_mut(&key[..]) {
                    Some(totals) => totals,
                    None => {
                        let summaries = vec![Summary::default(); summarised.len()];
                        let totals = Totals { summaries, ..Totals::default() };
                        self.bytes += totals.bytes(&key);
                        self.groups.entry(key[..].into()).or_insert(totals)
                    }
                };
                totals.count += 1;
                totals.texts |= texts;
                for ((reader, keeps_buckets), summary) in
                    summarised.iter_mut().zip(&mut totals.summaries)
                {
                    let number =
                        reader.get(row, group.origin).and_then(|it| parse_number(it.bytes));
                    if let Some(number) = number.filter(|number| number.is_finite()) {
                        let buckets = summary.bucket_count();
                        summary.add(number, *keeps_buckets);
                        self.bytes += (summary.bucket_count() - buckets) * BUCKET_BYTES;
                    }
                }
            }
        }
    }

    /// Adds the counts of `other`, which has the same grouping.
    pub fn merge(&mut self, other: Self) {
        for (key, totals) in other.groups {
            match self.groups.entry(key) {
                Entry::Vacant(entry) => {
                    self.bytes += totals.bytes(entry.key());
                    entry.insert(totals);
                }
                Entry::Occupied(entry) => {
                    let own = entry.into_mut();
                    own.count += totals.count;
                    own.texts |= totals.texts;
                    for (own, other) in own.summaries.iter_mut().zip(totals.summaries) {
                        let buckets = own.bucket_count();
                        own.merge(other);
                        self.bytes += (own.bucket_count() - buckets) * BUCKET_BYTES;
                    }
                }
            }
        }
    }

    /// The groups, by time and then the largest first.
    pub fn finish(self, grouping: &Grouping) -> Vec<Group> {
        let summarised = grouping.summarised();
        let group = |(key, totals): (Box<[u8]>, Totals)| {
            let (start, mut rest) = key.split_first_chunk().expect("a key begins with its period");
            let value = |field| {
                let (length, after) = rest.split_first_chunk().expect("a key has each length");
                let length = Some(u32::from_le_bytes(*length)).filter(|&it| it != MISSING);
                let bytes;
                (bytes, rest) = after.split_at(length.unwrap_or(0) as usize);
                length.map(|_| match totals.texts & bit(field) {
                    0 => Value::json(bytes).into(),
                    _ => Value::text_or_bytes(bytes).into(),
                })
            };
            let statistic = |Statistic { field, function, .. }: &Statistic| {
                let index = summarised.iter().position(|(known, _)| *known == field)?;
                totals.summaries.get(index)?.value(*function)
            };
            Group {
                time: grouping.every.map(|_| i64::from_le_bytes(*start)),
                values: (0..grouping.by.len()).map(value).collect(),
                count: totals.count,
                statistics: grouping.statistics.iter().map(statistic).collect(),
            }
        };
        let is_one_total = grouping.by.is_empty() && grouping.every.is_none();
        let zero =
            (is_one_total && self.groups.is_empty()).then(|| ([0; 8].into(), Totals::default()));
        let mut groups = Vec::from_iter(self.groups.into_iter().chain(zero).map(group));
        fn texts(group: &Group) -> impl Iterator<Item = Option<&[u8]>> {
            group.values.iter().map(|value| value.as_ref().map(|value| &value.bytes[..]))
        }
        groups.sort_unstable_by(|a, b| {
            let rank = |group: &Group| (group.time, Reverse(group.count));
            rank(a).cmp(&rank(b)).then_with(|| texts(a).cmp(texts(b)))
        });
        groups
    }
}

impl Scan {
    /// Adds the matches in `span` to `counter`.
    pub fn count_span(
        &self,
        span: &Span,
        grouping: &Grouping,
        counter: &mut Counter,
    ) -> Result<(), HomeError> {
        self.visit(span, &|key| grouping.fields().any(|field| field.needs(key)), |matches| {
            counter.add(grouping, matches);
            Ok(())
        })
    }

    /// Counts all the matches on this thread. The newest come first, in case it is cut off.
    pub fn count(&self, grouping: &Grouping) -> Result<Counts, HomeError> {
        let (mut counter, mut is_out_of_memory) = (Counter::default(), false);
        for span in self.spans(Order::NewestFirst) {
            is_out_of_memory = self.is_too_large(counter.bytes);
            if is_out_of_memory {
                break;
            }
            self.count_span(&span, grouping, &mut counter)?;
        }
        let progress = self.progress_with(is_out_of_memory);
        Ok(Counts { groups: counter.finish(grouping), progress })
    }
}
