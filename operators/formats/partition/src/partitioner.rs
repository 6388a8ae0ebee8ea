//! Gives each record of a window its partition text.
//!
//! A time is formatted once for each calendar interval, not for each record, and a record like the
//! one before it costs only a comparison.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;
use logferry_record::{Batch, BatchError, Record, StoredBatch, Timestamp};
use xxhash_rust::xxh3::xxh3_64;

use crate::escape::escape;
use crate::layout::Layout;
use crate::pattern::PLACEHOLDER;

const CACHED_INTERVALS_MAX: usize = 512;
/// A field with more values than this in one window earns a warning.
const VALUES_MAX: usize = 1000;

/// The formatted time of some Unix seconds, with placeholders for the fields.
#[derive(Clone, Default)]
struct TimeText {
    seconds: Range<i64>,
    text: Arc<str>,
}

#[derive(Clone, Default)]
struct FieldValues {
    last: Vec<u8>,
    /// Stops growing just past [`VALUES_MAX`].
    hashes: HashSet<u64>,
}

/// The partitions of the records in `batch`, in a window that was first received at `first_time`.
pub fn partitions_of(
    layout: &Layout,
    first_time: Timestamp,
    batch: &StoredBatch,
) -> Result<BTreeSet<String>, BatchError> {
    let (mut partitioner, mut texts) =
        (Partitioner::new(layout.clone(), first_time), BTreeSet::new());
    partitioner.decode_keys(batch)?.for_each_record(|record| {
        if partitioner.advance(&record) {
            texts.insert(partitioner.text().to_owned());
        }
    });
    Ok(texts)
}

pub(crate) struct Partitioner {
    layout: Layout,
    /// The time of every record, unless each has its own.
    window_time: Option<Timestamp>,
    interval: TimeText,
    /// By their first second.
    intervals: BTreeMap<i64, TimeText>,
    fields: Vec<FieldValues>,
    text: String,
    time: Timestamp,
}

impl Partitioner {
    pub fn new(layout: Layout, first_time: Timestamp) -> Self {
        Self {
            window_time: (!layout.follows_events()).then_some(first_time),
            interval: TimeText::default(),
            intervals: BTreeMap::new(),
            fields: vec![FieldValues::default(); layout.pattern().fields.len()],
            text: String::new(),
            time: first_time,
            layout,
        }
    }

    /// Decodes only what decides the partitions of `batch`.
    pub fn decode_keys(&self, batch: &StoredBatch) -> Result<Batch, BatchError> {
        let fields = &self.layout.pattern().fields;
        batch.decode_keys(&|key| fields.iter().any(|(field, _)| field.reads(key)))
    }

    /// The partition of the last record.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// A time that gives [`Self::text`].
    pub fn time(&self) -> Timestamp {
        self.time
    }

    /// Moves on to `record`. False means that its partition is that of the last one.
    #[inline]
    pub fn advance(&mut self, record: &Record<'_>) -> bool {
        let time = self.window_time.unwrap_or(record.time);
        let mut changed = !self.interval.seconds.contains(&time.seconds());
        if changed {
            self.enter_interval(time);
        }
        for ((field, _), values_seen) in self.layout.pattern().fields.iter().zip(&mut self.fields) {
            let value = field.value(record);
            if *value != values_seen.last {
                changed = true;
                (*value).clone_into(&mut values_seen.last);
                if values_seen.hashes.len() <= VALUES_MAX {
                    values_seen.hashes.insert(xxh3_64(&value));
                }
            }
        }
        if changed {
            self.fill_placeholders();
        }
        changed
    }

    fn enter_interval(&mut self, time: Timestamp) {
        self.time = time;
        let second = time.seconds();
        let before = self.intervals.range(..=second).next_back().map(|(_, interval)| interval);
        if let Some(interval) = before.filter(|interval| interval.seconds.contains(&second)) {
            self.interval = interval.clone();
            return;
        }
        let calendar = &self.layout.pattern().calendar;
        self.interval =
            TimeText { seconds: calendar.interval(second), text: calendar.text(time).into() };
        if self.intervals.len() == CACHED_INTERVALS_MAX {
            self.intervals.clear();
        }
        self.intervals.insert(self.interval.seconds.start, self.interval.clone());
    }

    fn fill_placeholders(&mut self) {
        self.text.clear();
        let mut values = self.layout.pattern().fields.iter().zip(&self.fields);
        for between in self.interval.text.split(PLACEHOLDER) {
            self.text.push_str(between);
            if let Some(((_, slot), values_seen)) = values.next() {
                escape(&values_seen.last, *slot, &mut self.text);
            }
        }
    }

    /// Names the first field that has had very many values.
    pub fn warning(&self) -> Option<String> {
        let index =
            self.fields.iter().position(|values_seen| values_seen.hashes.len() > VALUES_MAX)?;
        let name = &self.layout.pattern().fields[index].0.name;
        Some(format!(
            "the partition field {{{name}}} has over {VALUES_MAX} values in one window, and each \
             makes an object; partition by a field with fewer values"
        ))
    }
}
