//! The commonest values of every field, in a sample of the newest matches.

use std::cmp::Reverse;

use foldhash::HashMap;
use logferry_home::HomeError;
use logferry_record::{Batch, Value, reserved};

use super::Progress;
use super::place::Order;
use super::scan::Scan;
use crate::field::{Field, is_null};

/// A longer value is no use as a filter to click on.
const VALUE_BYTES_MAX: usize = 256;
/// About what an entry takes in a map, beside its text.
const ENTRY_BYTES: usize = 64;

/// One field's commonest values.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldValues {
    /// As a query names it.
    pub name: String,
    /// How many of the sampled records have it.
    pub records: u64,
    /// The commonest first. Values that are long, or not UTF-8, are left out.
    pub values: Vec<(String, u64)>,
}

/// The result of [`Scan::top_values`].
#[derive(Clone, Debug, Default)]
pub struct TopValues {
    /// Those that most records have come first.
    pub fields: Vec<FieldValues>,
    /// How many matches were looked at.
    pub sampled: u64,
    /// Whether the sample was cut short.
    pub progress: Progress,
}

#[derive(Default)]
struct Tally {
    fields: HashMap<String, (u64, HashMap<String, u64>)>,
    bytes: usize,
}

impl Tally {
    fn add<'a>(&mut self, name: &str, values: impl Iterator<Item = (Value<'a>, u64)>) {
        let mut values = values.filter(|&(value, count)| count > 0 && !is_null(value)).peekable();
        if values.peek().is_none() {
            return;
        }
        let (records, counts) = self.fields.entry(name.to_owned()).or_insert_with(|| {
            self.bytes += 2 * ENTRY_BYTES + name.len();
            Default::default()
        });
        for (value, count) in values {
            *records += count;
            if value.bytes.len() <= VALUE_BYTES_MAX
                && let Ok(text) = str::from_utf8(value.bytes)
            {
                *counts.entry(text.to_owned()).or_insert_with(|| {
                    self.bytes += ENTRY_BYTES + text.len();
                    0
                }) += count;
            }
        }
    }

    fn add_batch(&mut self, batch: &Batch, rows: &[bool]) {
        // A key with a reserved name cannot be searched by that name.
        for column in batch.columns().iter().filter(|it| !Field::new(it.key()).is_metadata()) {
            let mut counts = vec![0; column.entry_count()];
            for index in 0..column.value_count() {
                let is_wanted = column.rows().map_or_else(
                    || rows[index],
                    |it| rows[it[index] as usize] && it.get(index + 1) != Some(&it[index]),
                );
                counts[column.codes().map_or(index, |it| it[index].into())] += u64::from(is_wanted);
            }
            let entries = counts.into_iter().enumerate();
            self.add(column.key(), entries.map(|(entry, count)| (column.entry(entry), count)));
        }
        for group in batch.groups() {
            let count = rows[group.rows].iter().filter(|&&row| row).count() as u64;
            let origin = group.origin;
            let own = [(reserved::TOPIC, &origin.topic), (reserved::SOURCE, &origin.source)];
            for (name, text) in own.into_iter().filter(|(_, text)| !text.is_empty()) {
                self.add(name, [(Value::text(text), count)].into_iter());
            }
            let tags: HashMap<_, _> = origin.tags.iter().map(|(name, text)| (name, text)).collect();
            for (name, text) in tags {
                let name = format!("{}{name}", reserved::TAG_PREFIX);
                self.add(&name, [(Value::text(text), count)].into_iter());
            }
        }
    }
}

impl Scan {
    /// The `top` values of each field, in up to `sample` matches from the newest batches.
    pub fn top_values(&self, sample: usize, top: usize) -> Result<TopValues, HomeError> {
        let (mut tally, mut room, mut is_out_of_memory) = (Tally::default(), sample, false);
        for span in self.spans(Order::NewestFirst) {
            is_out_of_memory = room > 0 && self.is_too_large(tally.bytes);
            if room == 0 || is_out_of_memory {
                break;
            }
            self.visit(&span, &|_| false, |matches| {
                let mut rows = matches.rows.to_vec();
                for row in rows.iter_mut().rev().filter(|row| **row) {
                    *row = room > 0;
                    room = room.saturating_sub(1);
                }
                if rows.contains(&true) {
                    tally.add_batch(&self.decode_whole(&matches)?, &rows);
                }
                Ok(())
            })?;
        }
        let fields = tally.fields.into_iter().map(|(name, (records, counts))| {
            let mut values = Vec::from_iter(counts);
            values.sort_unstable_by(|a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
            values.truncate(top);
            FieldValues { name, records, values }
        });
        let mut fields = Vec::from_iter(fields);
        fields.sort_unstable_by(|a, b| b.records.cmp(&a.records).then(a.name.cmp(&b.name)));
        let (sampled, progress) = ((sample - room) as u64, self.progress_with(is_out_of_memory));
        Ok(TopValues { fields, sampled, progress })
    }
}
