//! A batch in memory: one buffer of values per key, readable by column or by record.
//!
//! A record's *shape* lists its columns in field order, so walking a batch costs one step per
//! field however many keys or shapes it has.

use std::ops::Range;

use bytes::Bytes;

use crate::copy::append_start;
use crate::model::{Kind, Origin, Value};
use crate::time::Timestamp;

/// Decoded records.
#[derive(Clone, Debug)]
pub struct Batch {
    pub(crate) times: Vec<Timestamp>,
    pub(crate) origins: Vec<Origin>,
    /// Each group's index in `origins` and its number of records.
    pub(crate) groups: Vec<(u32, u32)>,
    pub(crate) shapes: Vec<Vec<u32>>,
    pub(crate) shape_ids: Vec<u32>,
    pub(crate) columns: Vec<Column>,
}

/// Consecutive records with one origin. It takes one cursor, and is one Log Service LogGroup.
#[derive(Clone, Debug)]
pub struct Group<'a> {
    /// What the records share.
    pub origin: &'a Origin,
    /// Their indexes in the batch.
    pub rows: Range<usize>,
}

/// Every value of one key, in record order.
///
/// Its bytes are a list of *entries*. In a plain column each value is an entry. In a dictionary
/// column each value is a code that picks an entry, so work can be done once for each entry.
#[derive(Clone, Debug)]
pub struct Column {
    pub(crate) key: String,
    pub(crate) offsets: Vec<u32>,
    pub(crate) data: Bytes,
    /// One kind for each entry, or a single one that holds for all.
    pub(crate) kinds: Vec<Kind>,
    pub(crate) codes: Option<Vec<u16>>,
    pub(crate) rows: Option<Vec<u32>>,
}

impl Column {
    /// The field name.
    #[inline]
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The number of values.
    #[inline]
    pub fn value_count(&self) -> usize {
        self.codes.as_ref().map_or(self.entry_count(), Vec::len)
    }

    /// The number of entries. A dictionary may list a value more than once.
    #[inline]
    pub fn entry_count(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Each value's entry, if this is a dictionary column. All its values then have one kind.
    #[inline]
    pub fn codes(&self) -> Option<&[u16]> {
        self.codes.as_deref()
    }

    /// Where each entry starts in [`Self::data`], then where the last one ends.
    #[inline]
    pub fn offsets(&self) -> &[u32] {
        &self.offsets
    }

    /// The entries, back to back.
    #[inline]
    pub fn data(&self) -> &Bytes {
        &self.data
    }

    /// The kind of all the values, if they have the same one.
    #[inline]
    pub fn uniform_kind(&self) -> Option<Kind> {
        if let [kind] = self.kinds[..] { Some(kind) } else { None }
    }

    /// Each value's record, ascending, with repeats where a record repeats the key.
    /// `None` means that every record has exactly one value.
    #[inline]
    pub fn rows(&self) -> Option<&[u32]> {
        self.rows.as_deref()
    }

    /// The value at `index`, which counts values and not records.
    #[inline]
    pub fn value(&self, index: usize) -> Value<'_> {
        self.entry(self.codes.as_ref().map_or(index, |codes| codes[index].into()))
    }

    /// Appends the bytes of the value at `index`.
    #[inline]
    pub fn append_value(&self, index: usize, out: &mut Vec<u8>) {
        let (text, length) = self.text_from(index);
        append_start(text, length, out);
    }

    /// The data from the value at `index` on, and that value's length.
    #[inline]
    pub(crate) fn text_from(&self, index: usize) -> (&[u8], usize) {
        let entry = self.codes.as_ref().map_or(index, |codes| codes[index].into());
        let (start, end) = (self.offsets[entry] as usize, self.offsets[entry + 1] as usize);
        (&self.data[start..], end - start)
    }

    /// The entry at `index`.
    #[inline]
    pub fn entry(&self, index: usize) -> Value<'_> {
        Value {
            kind: self.uniform_kind().unwrap_or_else(|| self.kinds[index]),
            bytes: &self.data[self.offsets[index] as usize..self.offsets[index + 1] as usize],
        }
    }
}

/// A borrowed view of one record.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    /// Its index in the batch.
    pub row: usize,
    /// The event time.
    pub time: Timestamp,
    /// Its topic, source and tags.
    pub origin: &'a Origin,
    columns: &'a [Column],
    /// The column and the value's index in it, for each field.
    places: &'a [(u32, u32)],
}

impl<'a> Record<'a> {
    /// Keys and values in their original order.
    pub fn fields(&self) -> Fields<'a> {
        Fields { columns: self.columns, places: self.places.iter() }
    }

    /// The last value of `key`.
    pub fn get(&self, key: &str) -> Option<Value<'a>> {
        self.fields().filter(|(name, _)| *name == key).last().map(|(_, value)| value)
    }
}

/// The fields of a [`Record`].
#[derive(Clone, Debug)]
pub struct Fields<'a> {
    columns: &'a [Column],
    places: std::slice::Iter<'a, (u32, u32)>,
}

impl<'a> Iterator for Fields<'a> {
    type Item = (&'a str, Value<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let &(column, index) = self.places.next()?;
        let column = &self.columns[column as usize];
        Some((column.key(), column.value(index as usize)))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.places.size_hint()
    }
}

impl Batch {
    /// The number of records.
    pub fn record_count(&self) -> usize {
        self.times.len()
    }

    /// Each record's event time.
    pub fn times(&self) -> &[Timestamp] {
        &self.times
    }

    /// The groups, which cover the records in order.
    pub fn groups(&self) -> impl Iterator<Item = Group<'_>> {
        let mut end = 0;
        self.groups.iter().map(move |&(origin, records)| {
            let begin = end;
            end += records as usize;
            Group { origin: &self.origins[origin as usize], rows: begin..end }
        })
    }

    /// One column for each distinct key.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The distinct shapes: indexes into [`Self::columns`], in field order.
    pub fn shapes(&self) -> &[Vec<u32>] {
        &self.shapes
    }

    /// Each record's index in [`Self::shapes`].
    pub fn shape_ids(&self) -> &[u32] {
        &self.shape_ids
    }

    /// Whether all records have the same keys, once each and in one order, with the same kinds.
    pub fn is_uniform(&self) -> bool {
        let is_uniform = |column: &Column| column.rows.is_none() && column.kinds.len() == 1;
        self.shapes.len() == 1 && self.columns.iter().all(is_uniform)
    }

    /// Visits each record in order.
    pub fn for_each_record(&self, mut visit: impl FnMut(Record<'_>)) {
        let mut next_value = vec![0u32; self.columns.len()];
        let mut places = Vec::new();
        for Group { origin, rows } in self.groups() {
            for row in rows {
                places.clear();
                places.extend(self.shapes[self.shape_ids[row] as usize].iter().map(|&column| {
                    let next = &mut next_value[column as usize];
                    *next += 1;
                    (column, *next - 1)
                }));
                let time = self.times[row];
                visit(Record { row, time, origin, columns: &self.columns, places: &places });
            }
        }
    }
}
