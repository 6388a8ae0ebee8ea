//! The stored form of a batch. Decoding checks everything, so damaged bytes are an error and
//! never a panic or a wrong record.
//!
//! | Bytes | Content |
//! |---|---|
//! | 1 | format version, 1 |
//! | 8 | XXH3-64 of all that follows, little-endian |
//! | 4, 4 | stored and plain size of the directory |
//! | | the directory block: a [`Directory`] in bincode with variable-length integers |
//! | | per column, a block of value lengths, then a block of values |
//!
//! A block is one LZ4 block, or its plain bytes if the two sizes are equal. Columns are compressed
//! apart so that a reader pays only for those it wants.

use std::borrow::Cow;

use bincode::Options;
use bytes::Bytes;
use lz4::block::CompressionMode;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::batch::{Batch, Column};
use crate::builder::BatchBuilder;
use crate::model::{Kind, NO_TIME, Origin};
use crate::time::Timestamp;

const VERSION: u8 = 1;
const CHECKED_FROM: usize = 9;
/// LZ4 cannot expand further, which bounds what a damaged size can make a reader allocate.
const LZ4_RATIO_MAX: usize = 255;
/// An eighth faster than the default, for blocks about a twentieth larger.
const LZ4_MODE: CompressionMode = CompressionMode::FAST(4);
/// Shorter blocks are not worth the compressor's set-up time.
const COMPRESS_BYTES_MIN: usize = 96;

/// How much a batch holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchSize {
    /// The number of groups, and so of cursors.
    pub groups: u32,
    /// The number of records.
    pub records: u32,
    /// The bytes of keys and values.
    pub raw_bytes: u64,
}

/// A compressed batch.
#[derive(Clone, Debug)]
pub struct StoredBatch {
    /// What is inside.
    pub size: BatchSize,
    /// The time of the records that have none: the first receive time, once there has been one.
    pub default_time: Option<Timestamp>,
    /// The stored form.
    pub bytes: Bytes,
}

/// Why stored bytes are not a batch.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    /// The bytes are not those that were written.
    #[error("the batch fails its checksum")]
    Checksum,
    /// The checksum holds but the content contradicts itself.
    #[error("the batch is malformed")]
    Malformed,
    /// A later release wrote it, or its first byte is damaged.
    #[error("the batch has format version {0}, which this release cannot read")]
    Version(u8),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct BlockSize {
    stored: u32,
    plain: u32,
}

#[derive(Serialize, Deserialize)]
struct ColumnEntry<'a> {
    key: Cow<'a, str>,
    /// One for each value, or one for all.
    kinds: Cow<'a, [Kind]>,
    /// The bytes that each little-endian length takes: 1, 2 or 4.
    length_width: u8,
    lengths: BlockSize,
    values: BlockSize,
}

#[derive(Serialize, Deserialize)]
struct Directory<'a> {
    /// Each time less the one before, wrapping.
    time_steps: Vec<i64>,
    origins: Cow<'a, [Origin]>,
    groups: Cow<'a, [(u32, u32)]>,
    shapes: Cow<'a, [Vec<u32>]>,
    /// One for each record, or none if there is a single shape.
    shape_ids: Cow<'a, [u32]>,
    columns: Vec<ColumnEntry<'a>>,
}

fn append_block(plain: &[u8], scratch: &mut Vec<u8>, out: &mut Vec<u8>) -> BlockSize {
    let mut stored = plain;
    if plain.len() >= COMPRESS_BYTES_MIN {
        // A buffer as large as LZ4's worst case selects its faster, unchecked loop.
        let bound = plain.len() + plain.len() / LZ4_RATIO_MAX + 16;
        scratch.resize(bound.max(scratch.len()), 0);
        match lz4::block::compress_to_buffer(plain, Some(LZ4_MODE), false, scratch) {
            Ok(size) if size < plain.len() => stored = &scratch[..size],
            _ => {}
        }
    }
    out.extend_from_slice(stored);
    BlockSize { stored: stored.len() as u32, plain: plain.len() as u32 }
}

/// Writes `lengths` in as few bytes each as the largest needs, and returns that width.
fn narrow_lengths(lengths: &[u32], out: &mut Vec<u8>) -> u8 {
    out.clear();
    match lengths.iter().fold(0, |bits, length| bits | length) {
        0..=0xff => out.extend(lengths.iter().map(|&length| length as u8)),
        0x100..=0xffff => out.extend(lengths.iter().flat_map(|&n| (n as u16).to_le_bytes())),
        _ => out.extend(lengths.iter().flat_map(|length| length.to_le_bytes())),
    }
    (out.len() / lengths.len()) as u8
}

impl BatchBuilder {
    /// Compresses the records so far into a batch, if there are any.
    pub fn finish(&mut self) -> Option<StoredBatch> {
        if self.times.is_empty() {
            return None;
        }
        let size = BatchSize {
            groups: self.groups.len() as u32,
            records: self.times.len() as u32,
            raw_bytes: self.raw_bytes() as u64,
        };
        let bytes = encode(self);
        self.reset();
        Some(StoredBatch { size, default_time: None, bytes })
    }
}

fn encode(batch: &BatchBuilder) -> Bytes {
    let (mut scratch, mut lengths) = (Vec::new(), Vec::new());
    let mut blocks = Vec::with_capacity(batch.raw_bytes() / 2);
    let columns = batch.columns.iter().map(|column| {
        let first = column.kinds[0];
        let uniform = column.kinds.iter().fold(true, |same, &kind| same & (kind == first));
        ColumnEntry {
            key: String::from_utf8_lossy(&column.key),
            kinds: Cow::Borrowed(if uniform { &column.kinds[..1] } else { &column.kinds }),
            length_width: narrow_lengths(&column.lengths, &mut lengths),
            lengths: append_block(&lengths, &mut scratch, &mut blocks),
            values: append_block(&column.data, &mut scratch, &mut blocks),
        }
    });
    let mut previous = 0;
    let step = |&time: &i64| time.wrapping_sub(std::mem::replace(&mut previous, time));
    let directory = Directory {
        time_steps: batch.times.iter().map(step).collect(),
        origins: Cow::Borrowed(&batch.origins),
        groups: Cow::Borrowed(&batch.groups),
        shapes: Cow::Borrowed(&batch.shapes),
        shape_ids: Cow::Borrowed(if batch.shapes.len() == 1 { &[] } else { &batch.shape_ids }),
        columns: columns.collect(),
    };
    let directory = bincode::options().serialize(&directory).expect("plain data serialises");

    let mut out = vec![0; CHECKED_FROM + 8];
    let size = append_block(&directory, &mut scratch, &mut out);
    out.reserve_exact(blocks.len());
    out.extend_from_slice(&blocks);
    out[0] = VERSION;
    out[CHECKED_FROM..][..4].copy_from_slice(&size.stored.to_le_bytes());
    out[CHECKED_FROM + 4..][..4].copy_from_slice(&size.plain.to_le_bytes());
    let checksum = xxh3_64(&out[CHECKED_FROM..]);
    out[1..CHECKED_FROM].copy_from_slice(&checksum.to_le_bytes());
    out.into()
}

impl StoredBatch {
    /// Checks the version and the checksum without decoding.
    pub fn verify(&self) -> Result<(), BatchError> {
        match self.bytes.split_first_chunk::<CHECKED_FROM>() {
            Some(([VERSION, sum @ ..], rest)) if xxh3_64(rest).to_le_bytes() == *sum => Ok(()),
            Some(([version, ..], _)) if *version != VERSION => Err(BatchError::Version(*version)),
            _ => Err(BatchError::Checksum),
        }
    }

    /// The records, with all their fields.
    pub fn decode(&self) -> Result<Batch, BatchError> {
        self.decode_keys(&|_| true)
    }

    /// The records with only the fields whose key is `wanted`.
    pub fn decode_keys(&self, wanted: &dyn Fn(&str) -> bool) -> Result<Batch, BatchError> {
        self.verify()?;
        let default_time = self.default_time.unwrap_or_default();
        decode(self.bytes.slice(CHECKED_FROM..), default_time, wanted).ok_or(BatchError::Malformed)
    }
}

fn take(rest: &mut Bytes, count: u32) -> Option<Bytes> {
    (count as usize <= rest.len()).then(|| rest.split_to(count as usize))
}

fn decompress(stored: Bytes, plain: u32) -> Option<Bytes> {
    if stored.len() == plain as usize {
        return Some(stored);
    }
    if plain as usize > stored.len() * LZ4_RATIO_MAX {
        return None;
    }
    let bytes = lz4::block::decompress(&stored, Some(plain.try_into().ok()?)).ok()?;
    (bytes.len() == plain as usize).then(|| bytes.into())
}

/// The running sums of `lengths`, if they add up to `total`.
fn offsets_of<const WIDTH: usize>(lengths: &[u8], total: usize) -> Option<Vec<u32>> {
    let (lengths, _) = lengths.as_chunks::<WIDTH>();
    let mut offsets = Vec::with_capacity(lengths.len() + 1);
    let mut end = 0u64;
    offsets.push(0);
    offsets.extend(lengths.iter().map(|length| {
        let mut word = [0; 8];
        word[..WIDTH].copy_from_slice(length);
        end += u64::from_le_bytes(word);
        end as u32
    }));
    (end == total as u64).then_some(offsets)
}

fn decode_column(entry: ColumnEntry<'_>, lengths: Bytes, values: Bytes) -> Option<Column> {
    let lengths = decompress(lengths, entry.lengths.plain)?;
    let data = decompress(values, entry.values.plain)?;
    let offsets = match entry.length_width {
        1 => offsets_of::<1>(&lengths, data.len()),
        2 => offsets_of::<2>(&lengths, data.len()),
        4 => offsets_of::<4>(&lengths, data.len()),
        _ => None,
    }?;
    let kinds = entry.kinds.into_owned();
    (kinds.len() == 1 || kinds.len() == offsets.len() - 1).then(|| Column {
        key: entry.key.into_owned(),
        offsets,
        data,
        kinds,
        rows: None,
    })
}

fn decode(
    mut rest: Bytes,
    default_time: Timestamp,
    wanted: &dyn Fn(&str) -> bool,
) -> Option<Batch> {
    let mut word = || Some(u32::from_le_bytes(*take(&mut rest, 4)?.first_chunk()?));
    let (stored, plain) = (word()?, word()?);
    let directory = decompress(take(&mut rest, stored)?, plain)?;
    let directory: Directory = bincode::options().deserialize(&directory).ok()?;

    let mut columns = Vec::new();
    let mut kept_as = Vec::with_capacity(directory.columns.len());
    for entry in directory.columns {
        let lengths = take(&mut rest, entry.lengths.stored)?;
        let values = take(&mut rest, entry.values.stored)?;
        let keep = wanted(&entry.key);
        kept_as.push(keep.then_some(columns.len() as u32));
        if keep {
            columns.push(decode_column(entry, lengths, values)?);
        }
    }
    // Renumber the shapes' columns, leaving out those that are not wanted.
    let mut shapes = directory.shapes.into_owned();
    for shape in &mut shapes {
        let kept = shape.iter().map(|&column| kept_as.get(column as usize).copied());
        *shape = kept.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect();
    }
    let mut time = 0i64;
    let times = directory.time_steps.iter().map(|&step| {
        time = time.wrapping_add(step);
        if time == NO_TIME { default_time } else { Timestamp::from_nanos(time) }
    });
    let mut batch = Batch {
        times: times.collect(),
        origins: directory.origins.into_owned(),
        groups: directory.groups.into_owned(),
        shapes,
        shape_ids: directory.shape_ids.into_owned(),
        columns,
    };
    if batch.shapes.len() == 1 {
        batch.shape_ids = vec![0; batch.times.len()];
    }
    let grouped: u64 = batch.groups.iter().map(|&(_, records)| u64::from(records)).sum();
    let consistent = grouped == batch.times.len() as u64
        && batch.shape_ids.len() == batch.times.len()
        && batch.shape_ids.iter().all(|&id| (id as usize) < batch.shapes.len())
        && batch.groups.iter().all(|&(origin, _)| (origin as usize) < batch.origins.len());
    (consistent && assign_rows(&mut batch)).then_some(batch)
}

/// Finds the record of each value in sparse columns. False if shapes and columns disagree.
fn assign_rows(batch: &mut Batch) -> bool {
    // A column is dense if each shape names it once: the count then equals the shape's index.
    let mut shapes_naming = vec![0; batch.columns.len()];
    for (index, shape) in batch.shapes.iter().enumerate() {
        for &column in shape {
            let count = &mut shapes_naming[column as usize];
            *count = if *count == index { index + 1 } else { usize::MAX };
        }
    }
    for (column, count) in batch.columns.iter_mut().zip(shapes_naming) {
        if count != batch.shapes.len() {
            column.rows = Some(Vec::with_capacity(column.value_count()));
        }
    }
    if batch.columns.iter().any(|column| column.rows.is_some()) {
        for (row, &shape) in batch.shape_ids.iter().enumerate() {
            for &column in &batch.shapes[shape as usize] {
                let column = &mut batch.columns[column as usize];
                let values = column.value_count();
                match &mut column.rows {
                    Some(rows) if rows.len() == values => return false,
                    Some(rows) => rows.push(row as u32),
                    None => {}
                }
            }
        }
    }
    let records = batch.times.len();
    batch.columns.iter().all(|c| c.value_count() == c.rows.as_ref().map_or(records, Vec::len))
}

#[cfg(test)]
mod tests;
