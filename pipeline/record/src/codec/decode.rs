//! Reads the stored form of either version. Everything is checked, and only the wanted columns are
//! decompressed.

use bincode::Options;
use bytes::{Buf, Bytes};

use super::Version;
use super::block::Block;
use super::directory::{ColumnEntry, ColumnEntryV1, Directory, Numbers};
use crate::batch::{Batch, Column};
use crate::model::NO_TIME;
use crate::time::Timestamp;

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

/// The codes, if each picks one of `entries`.
fn decode_codes(codes: &Numbers, stored: Bytes, entries: usize) -> Option<Vec<u16>> {
    let bytes = codes.block.open(stored)?;
    let codes: Vec<u16> = match codes.width {
        1 => bytes.iter().map(|&code| code.into()).collect(),
        2 => bytes.as_chunks().0.iter().map(|&code| u16::from_le_bytes(code)).collect(),
        _ => return None,
    };
    (usize::from(codes.iter().fold(0, |most, &code| most.max(code))) < entries).then_some(codes)
}

/// `stored` has the column's blocks: lengths, values and codes.
fn decode_column(entry: ColumnEntry<'_>, [lengths, values, codes]: [Bytes; 3]) -> Option<Column> {
    let lengths = entry.lengths.block.open(lengths)?;
    let data = entry.values.open(values)?;
    let offsets = match entry.lengths.width {
        1 => offsets_of::<1>(&lengths, data.len()),
        2 => offsets_of::<2>(&lengths, data.len()),
        4 => offsets_of::<4>(&lengths, data.len()),
        _ => None,
    }?;
    let entries = offsets.len() - 1;
    let codes = match &entry.codes {
        Some(numbers) => Some(decode_codes(numbers, codes, entries)?),
        None => None,
    };
    let kinds = entry.kinds.into_owned();
    let has_kinds = kinds.len() == 1 || (codes.is_none() && kinds.len() == entries);
    let key = entry.key.into_owned();
    has_kinds.then_some(Column { key, offsets, data, kinds, codes, rows: None })
}

fn decode_directory(
    version: Version,
    rest: &mut Bytes,
) -> Option<Directory<'static, ColumnEntry<'static>>> {
    let (stored, plain) = (rest.try_get_u32_le().ok()?, rest.try_get_u32_le().ok()?);
    let block = Block { stored, plain, alphabet: Vec::new() };
    let bytes = block.open(block.take(rest)?)?;
    match version {
        Version::V1 => {
            let directory = bincode::options().deserialize::<Directory<ColumnEntryV1>>(&bytes);
            directory.ok().map(Directory::convert)
        }
        Version::V2 => bincode::options().deserialize(&bytes).ok(),
    }
}

/// Decodes what follows the checksum.
pub(super) fn decode(
    version: Version,
    mut rest: Bytes,
    default_time: Timestamp,
    wanted: &dyn Fn(&str, &[u8]) -> bool,
) -> Option<Batch> {
    let directory = decode_directory(version, &mut rest)?;
    let mut columns = Vec::new();
    let mut kept_as = Vec::with_capacity(directory.columns.len());
    for entry in directory.columns {
        let lengths = entry.lengths.block.take(&mut rest)?;
        let values = entry.values.take(&mut rest)?;
        let codes =
            entry.codes.as_ref().map_or(Some(Bytes::new()), |it| it.block.take(&mut rest))?;
        let keep = wanted(&entry.key, &entry.values.alphabet);
        kept_as.push(keep.then_some(columns.len() as u32));
        if keep {
            columns.push(decode_column(entry, [lengths, values, codes])?);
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
