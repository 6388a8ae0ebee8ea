//! One column of a stripe, as its streams.

use std::io;

use foldhash::HashMap;
use orc_rust::proto::ColumnEncoding;
use orc_rust::proto::column_encoding::Kind as EncodingKind;
use orc_rust::proto::stream::Kind;

use super::runs;
use crate::ColumnType;
use crate::table::{Cells, Strings, Values};

const MICROS_PER_SECOND: i64 = 1_000_000;
/// ORC counts seconds from 2015.
const EPOCH_SECONDS: i64 = 1_420_070_400;
/// A dictionary is given up once this many values have shown that few repeat.
const TRIAL_VALUES: usize = 10_000;

/// Takes a stream's kind and its bytes, before compression.
type WriteStream<'a> = &'a mut dyn FnMut(Kind, &[u8]) -> io::Result<()>;

/// Whether readers get this time back. They take a second off a negative time that has a
/// millisecond or more of fraction. In the last second of 1969 the stored second would have to be
/// zero, which is not negative.
pub(crate) fn can_store_time(micros: i64) -> bool {
    !(-999_000..0).contains(&micros)
}

pub(super) fn direct() -> ColumnEncoding {
    ColumnEncoding { kind: Some(EncodingKind::Direct as _), ..Default::default() }
}

/// Writes the streams of `cells`, and returns how they are encoded.
pub(super) fn write(
    cells: &Cells,
    row_count: usize,
    write: WriteStream<'_>,
) -> io::Result<ColumnEncoding> {
    if cells.rows.is_some() {
        write(Kind::Present, &runs::bits(row_count, cells.value_rows()))?;
    }
    let data = match (&cells.values, cells.kind) {
        (Values::Strings(strings), _) => return write_strings(strings, write),
        (Values::Integers(micros), ColumnType::Timestamp) => {
            let (seconds, nanos): (Vec<_>, Vec<_>) = micros.iter().map(|&t| split_time(t)).unzip();
            write(Kind::Data, &runs::signed(&seconds))?;
            write(Kind::Secondary, &runs::unsigned(&nanos))?;
            return Ok(direct());
        }
        (Values::Integers(bits), ColumnType::Boolean) => {
            runs::bits(bits.len(), (0..bits.len()).filter(|&place| bits[place] != 0))
        }
        (Values::Integers(integers), _) => runs::signed(integers),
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
    runs::unsigned(&values.map(|value| value.len() as i64).collect::<Vec<_>>())
}

fn write_strings(strings: &Strings, write: WriteStream<'_>) -> io::Result<ColumnEncoding> {
    let Some((words, ids)) = dictionary(strings) else {
        write(Kind::Data, &strings.data)?;
        write(Kind::Length, &lengths(strings.iter()))?;
        return Ok(direct());
    };
    write(Kind::Data, &runs::unsigned(&ids))?;
    write(Kind::Length, &lengths(words.iter().copied()))?;
    write(Kind::DictionaryData, &words.concat())?;
    let (kind, dictionary_size) = (Some(EncodingKind::Dictionary as _), Some(words.len() as u32));
    Ok(ColumnEncoding { kind, dictionary_size, ..Default::default() })
}

/// The distinct values, sorted as ORC asks, and each value's place among them; if enough repeat.
fn dictionary(strings: &Strings) -> Option<(Vec<&[u8]>, Vec<i64>)> {
    // An entry costs some 64 bytes while the dictionary is made, which short values must not
    // turn into a multiple of the stripe's size.
    let words_max = TRIAL_VALUES.max(strings.data.len() / 32);
    let pays = |words: usize, values: usize| words * 5 < values * 4 && words <= words_max;
    let mut first_seen: HashMap<&[u8], u32> = HashMap::default();
    let mut ids = Vec::with_capacity(strings.iter().len());
    for value in strings.iter() {
        let next = first_seen.len() as u32;
        ids.push(i64::from(*first_seen.entry(value).or_insert(next)));
        if ids.len() % TRIAL_VALUES == 0 && !pays(first_seen.len(), ids.len()) {
            return None;
        }
    }
    if !pays(first_seen.len(), ids.len()) {
        return None;
    }
    let mut words: Vec<_> = first_seen.into_iter().collect();
    words.sort_unstable();
    let mut sorted_ids = vec![0; words.len()];
    (0u32..).zip(&words).for_each(|(sorted, &(_, id))| sorted_ids[id as usize] = sorted);
    ids.iter_mut().for_each(|id| *id = sorted_ids[*id as usize].into());
    Some((words.into_iter().map(|(word, _)| word).collect(), ids))
}
