//! One column of a stripe, as its streams.

use std::io;

use foldhash::HashMap;
use orc_rust::proto::ColumnEncoding;
use orc_rust::proto::column_encoding::Kind as EncodingKind;
use orc_rust::proto::stream::Kind;

use super::rle;
use crate::settings::ColumnType;
use crate::table::{ColumnValues, Strings, Values};

const MICROS_PER_SECOND: i64 = 1_000_000;
/// ORC counts seconds from 2015.
const EPOCH_SECONDS: i64 = 1_420_070_400;
/// A dictionary is abandoned once this many values have shown that few repeat.
const TRIAL_VALUES: usize = 10_000;

/// Takes a stream's kind and its bytes, before compression.
type WriteStream<'a> = &'a mut dyn FnMut(Kind, &[u8]) -> io::Result<()>;

pub(super) fn direct() -> ColumnEncoding {
    ColumnEncoding { kind: Some(EncodingKind::Direct as _), ..Default::default() }
}

/// Writes the streams of `cells`, and returns how they are encoded.
pub(super) fn write(
    cells: &ColumnValues,
    row_count: usize,
    write: WriteStream<'_>,
) -> io::Result<ColumnEncoding> {
    if cells.rows.is_some() {
        write(Kind::Present, &rle::bits(row_count, cells.value_rows()))?;
    }
    let data = match (&cells.values, cells.kind) {
        (Values::Strings(strings), _) => return write_strings(strings, write),
        (Values::Integers(micros), ColumnType::Timestamp) => {
            let (seconds, nanos): (Vec<_>, Vec<_>) = micros.iter().map(|&t| split_time(t)).unzip();
            write(Kind::Data, &rle::signed(&seconds))?;
            write(Kind::Secondary, &rle::unsigned(&nanos))?;
            return Ok(direct());
        }
        (Values::Integers(bits), ColumnType::Boolean) => {
            rle::bits(bits.len(), (0..bits.len()).filter(|&index| bits[index] != 0))
        }
        (Values::Integers(integers), _) => rle::signed(integers),
        (Values::Reals(reals), ColumnType::Float) => {
            reals.iter().flat_map(|&real| (real as f32).to_le_bytes()).collect()
        }
        (Values::Reals(reals), _) => reals.iter().flat_map(|real| real.to_le_bytes()).collect(),
    };
    write(Kind::Data, &data)?;
    Ok(direct())
}

/// The stored seconds, and the nanoseconds with the count of their trailing zeros in three bits.
fn split_time(micros: i64) -> (i64, i64) {
    let seconds = micros.div_euclid(MICROS_PER_SECOND);
    let mut fraction = micros.rem_euclid(MICROS_PER_SECOND);
    let taken_off = i64::from(seconds < 0 && fraction >= 1000);
    let mut zeros = 3;
    while fraction != 0 && fraction % 10 == 0 {
        fraction /= 10;
        zeros += 1;
    }
    let nanos = if fraction == 0 { 0 } else { fraction << 3 | (zeros - 1) };
    (seconds + taken_off - EPOCH_SECONDS, nanos)
}

fn lengths<'a>(values: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    rle::unsigned(&values.map(|value| value.len() as i64).collect::<Vec<_>>())
}

fn write_strings(strings: &Strings, write: WriteStream<'_>) -> io::Result<ColumnEncoding> {
    let Some((entries, ids)) = dictionary(strings) else {
        write(Kind::Data, &strings.data)?;
        write(Kind::Length, &lengths(strings.iter()))?;
        return Ok(direct());
    };
    write(Kind::Data, &rle::unsigned(&ids))?;
    write(Kind::Length, &lengths(entries.iter().copied()))?;
    write(Kind::DictionaryData, &entries.concat())?;
    let (kind, dictionary_size) = (Some(EncodingKind::Dictionary as _), Some(entries.len() as u32));
    Ok(ColumnEncoding { kind, dictionary_size, ..Default::default() })
}

/// The distinct values, sorted as ORC asks, and each value's place among them; if enough repeat.
fn dictionary(strings: &Strings) -> Option<(Vec<&[u8]>, Vec<i64>)> {
    // An entry costs some 64 bytes while the dictionary is made, which short values must not
    // turn into a multiple of the stripe's size.
    let entries_max = TRIAL_VALUES.max(strings.data.len() / 32);
    let is_worthwhile =
        |entries: usize, values: usize| entries * 5 < values * 4 && entries <= entries_max;
    let mut first_seen: HashMap<&[u8], u32> = HashMap::default();
    let mut ids = Vec::with_capacity(strings.iter().len());
    for value in strings.iter() {
        let next = first_seen.len() as u32;
        ids.push(i64::from(*first_seen.entry(value).or_insert(next)));
        if ids.len() % TRIAL_VALUES == 0 && !is_worthwhile(first_seen.len(), ids.len()) {
            return None;
        }
    }
    if !is_worthwhile(first_seen.len(), ids.len()) {
        return None;
    }
    let mut entries: Vec<_> = first_seen.into_iter().collect();
    entries.sort_unstable();
    let mut sorted_ids = vec![0; entries.len()];
    (0u32..).zip(&entries).for_each(|(sorted, &(_, id))| sorted_ids[id as usize] = sorted);
    ids.iter_mut().for_each(|id| *id = sorted_ids[*id as usize].into());
    Some((entries.into_iter().map(|(entry, _)| entry).collect(), ids))
}
