//! Turns records into a stored batch, in time linear in their fields.
//!
//! Logs mostly repeat the previous record's keys, so those are compared before any hashing.

use std::ops::Range;

use foldhash::HashMap;

use crate::batch::{Batch, Record};
use crate::compare::is_same;
use crate::copy::append_starts;
use crate::model::{Kind, NO_TIME, Origin, Value};
use crate::time::Timestamp;

/// A batch is full at about this many bytes in memory.
const TARGET_BYTES: usize = 1 << 20;
/// What a record or a value costs beyond its content, so that empty ones fill a batch too.
const RECORD_OVERHEAD_BYTES: usize = 12;
const VALUE_OVERHEAD_BYTES: usize = 1;

#[inline]
fn is_same_origin(known: &Origin, Origin { topic, source, tags }: &Origin) -> bool {
    is_same(known.topic.as_bytes(), topic.as_bytes())
        && is_same(known.source.as_bytes(), source.as_bytes())
        && known.tags == *tags
}

#[inline]
fn stored_time(time: Option<Timestamp>) -> i64 {
    time.map_or(NO_TIME, |time| time.nanos().max(NO_TIME + 1))
}

#[derive(Debug, Default)]
pub(crate) struct ColumnBuilder {
    pub key: Vec<u8>,
    pub lengths: Vec<u32>,
    /// One kind for each value, or a single one while it holds for all.
    pub kinds: Vec<Kind>,
    pub data: Vec<u8>,
}

impl ColumnBuilder {
    #[inline(always)]
    fn push(&mut self, value: Value<'_>) {
        if self.kinds[..] != [value.kind] {
            self.push_kind(value.kind);
        }
        self.lengths.push(value.bytes.len() as u32);
        self.data.extend_from_slice(value.bytes);
    }

    fn push_kind(&mut self, kind: Kind) {
        if let [so_far] = self.kinds[..] {
            self.kinds.resize(self.lengths.len(), so_far);
        }
        self.kinds.push(kind);
    }
}

/// Collects records until [`BatchBuilder::finish`] encodes them, and is then empty again.
#[derive(Debug, Default)]
pub struct BatchBuilder {
    pub(crate) times: Vec<i64>,
    pub(crate) origins: Vec<Origin>,
    pub(crate) groups: Vec<(u32, u32)>,
    pub(crate) shapes: Vec<Vec<u32>>,
    pub(crate) shape_ids: Vec<u32>,
    pub(crate) columns: Vec<ColumnBuilder>,
    origin_ids: HashMap<Origin, u32>,
    column_ids: HashMap<Vec<u8>, u32>,
    shape_lookup: HashMap<Vec<u32>, u32>,
    /// The last record's shape, which is overwritten where the next one differs.
    shape: Vec<u32>,
    /// Emptied columns of the last batch, kept for their allocations.
    spare_columns: Vec<ColumnBuilder>,
    raw_bytes: usize,
    overhead_bytes: usize,
}

impl BatchBuilder {
    /// Adds a record. With no `time`, it takes the time at which a shard receives the batch.
    /// Invalid UTF-8 in a key is replaced. A record must be smaller than 2 GiB.
    #[inline]
    pub fn push<'a, Key: AsRef<[u8]>>(
        &mut self,
        time: Option<Timestamp>,
        origin: &Origin,
        fields: impl IntoIterator<Item = (Key, Value<'a>)>,
    ) {
        let mut count = 0;
        let mut same_shape = !self.times.is_empty();
        for (key, value) in fields {
            let key = key.as_ref();
            let column = match self.shape.get(count) {
                Some(&guess) if is_same(&self.columns[guess as usize].key, key) => guess,
                _ => {
                    same_shape = false;
                    self.change_shape_at(count, key)
                }
            };
            self.columns[column as usize].push(value);
            self.raw_bytes += key.len() + value.bytes.len();
            count += 1;
        }
        let shape_id = match self.shape_ids.last() {
            Some(&last) if same_shape && count == self.shape.len() => last,
            _ => self.intern_shape(count),
        };
        self.shape_ids.push(shape_id);
        self.times.push(stored_time(time));
        self.overhead_bytes += RECORD_OVERHEAD_BYTES + count * VALUE_OVERHEAD_BYTES;
        match self.groups.last_mut() {
            Some((id, records)) if is_same_origin(&self.origins[*id as usize], origin) => {
                *records += 1
            }
            _ => self.start_group(origin),
        }
    }

    /// Whether there is a last record, and it has no key twice, as [`Self::push_like_last`] needs.
    pub fn can_push_like_last(&self) -> bool {
        let mut columns = self.shape.clone();
        columns.sort_unstable();
        !self.times.is_empty() && columns.windows(2).all(|pair| pair[0] != pair[1])
    }

    /// Adds records with the last one's origin, keys and kinds, a column at a time. For a field's
    /// place, `values` gives each record's value: a text that starts with it, and its length.
    #[inline]
    pub fn push_like_last<'a, Values: Iterator<Item = (&'a [u8], usize)>>(
        &mut self,
        times: &[Option<Timestamp>],
        values: impl Fn(usize) -> Values,
    ) {
        let count = times.len();
        for (field, &column) in self.shape.iter().enumerate() {
            let ColumnBuilder { key, lengths, kinds, data } = &mut self.columns[column as usize];
            let (before, usual) = (data.len(), data.len() / lengths.len());
            lengths.extend(values(field).map(|(_, length)| length as u32));
            append_starts(values(field), usual, data);
            if let [_, .., last] = kinds[..] {
                kinds.resize(lengths.len(), last);
            }
            self.raw_bytes += count * key.len() + data.len() - before;
        }
        self.times.extend(times.iter().copied().map(stored_time));
        self.shape_ids.resize(self.times.len(), self.shape_ids[self.shape_ids.len() - 1]);
        self.groups.last_mut().expect("there is a last record").1 += count as u32;
        self.overhead_bytes +=
            count * (RECORD_OVERHEAD_BYTES + self.shape.len() * VALUE_OVERHEAD_BYTES);
    }

    /// Adds a copy of a record from another batch.
    pub fn push_record(&mut self, record: Record<'_>) {
        self.push(Some(record.time), record.origin, record.fields());
    }

    /// Adds copies of some records of a batch that [`Batch::is_uniform`], a column at a time.
    pub fn push_uniform_rows(&mut self, batch: &Batch, rows: Range<usize>) {
        let column = |field: usize| &batch.columns[batch.shapes[0][field] as usize];
        for group in batch.groups() {
            let (first, end) = (rows.start.max(group.rows.start), rows.end.min(group.rows.end));
            if first < end {
                let fields = (0..batch.shapes[0].len()).map(column);
                let fields = fields.map(|column| (column.key(), column.value(first)));
                self.push(Some(batch.times[first]), group.origin, fields);
                let times = Vec::from_iter(batch.times[first + 1..end].iter().copied().map(Some));
                self.push_like_last(&times, |field| {
                    let column = column(field);
                    (first + 1..end).map(move |row| column.text_from(row))
                });
            }
        }
    }

    fn change_shape_at(&mut self, field: usize, key: &[u8]) -> u32 {
        let column = self.column_ids.get(key).copied().unwrap_or_else(|| self.add_column(key));
        match self.shape.get_mut(field) {
            Some(slot) => *slot = column,
            None => self.shape.push(column),
        }
        column
    }

    fn add_column(&mut self, key: &[u8]) -> u32 {
        let key = String::from_utf8_lossy(key).into_owned().into_bytes();
        *self.column_ids.entry(key).or_insert_with_key(|key| {
            let spare = self.spare_columns.pop().unwrap_or_default();
            self.columns.push(ColumnBuilder { key: key.clone(), ..spare });
            self.overhead_bytes += size_of::<ColumnBuilder>();
            self.columns.len() as u32 - 1
        })
    }

    fn intern_shape(&mut self, fields: usize) -> u32 {
        self.shape.truncate(fields);
        if let Some(&id) = self.shape_lookup.get(&self.shape) {
            return id;
        }
        let id = self.shapes.len() as u32;
        self.shapes.push(self.shape.clone());
        self.shape_lookup.insert(self.shape.clone(), id);
        id
    }

    fn start_group(&mut self, origin: &Origin) {
        let id = self.origin_ids.get(origin).copied().unwrap_or_else(|| {
            let id = self.origins.len() as u32;
            self.origins.push(origin.clone());
            self.origin_ids.insert(origin.clone(), id);
            self.overhead_bytes += size_of::<Origin>() + origin.raw_bytes();
            id
        });
        self.groups.push((id, 1));
    }

    /// The number of records so far.
    #[inline]
    pub fn record_count(&self) -> usize {
        self.times.len()
    }

    /// The number of distinct keys so far.
    #[inline]
    pub fn key_count(&self) -> usize {
        self.columns.len()
    }

    /// The bytes of keys and values so far.
    #[inline]
    pub fn raw_bytes(&self) -> usize {
        self.raw_bytes
    }

    /// Whether the batch has reached the size at which it should be finished.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.raw_bytes + self.overhead_bytes >= TARGET_BYTES
    }

    /// Whether the batch is twice full. A caller whose input comes in pieces of about a batch
    /// asks this instead, so that a piece does not leave a tiny batch behind.
    #[inline]
    pub fn is_overfull(&self) -> bool {
        self.raw_bytes + self.overhead_bytes >= 2 * TARGET_BYTES
    }

    /// Empties the builder, and keeps its columns' allocations for the next batch.
    pub(crate) fn reset(&mut self) {
        let mut spare_columns = std::mem::take(&mut self.columns);
        // Keys come and go; without a cap every spare would grow to the size of the largest column.
        let held: usize = spare_columns.iter().map(|column| column.data.capacity()).sum();
        if held > 4 * TARGET_BYTES {
            spare_columns.clear();
        }
        spare_columns.reverse();
        for column in &mut spare_columns {
            column.lengths.clear();
            column.kinds.clear();
            column.data.clear();
        }
        *self = Self { spare_columns, ..Self::default() };
    }
}
