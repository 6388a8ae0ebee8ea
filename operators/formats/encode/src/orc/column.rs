//! One column of a stripe, as its streams.

use std::io;
use std::ops::Range;
use std::slice;

use foldhash::HashMap;
use orc_rust::proto::ColumnEncoding;
use orc_rust::proto::column_encoding::Kind as EncodingKind;
use orc_rust::proto::stream::Kind;

use super::index::{Start, Stream};
use super::rle::{self, Coded};
use crate::bounds::{Bounds, sort_key};
use crate::settings::ColumnType;
use crate::table::{ColumnValues, Strings, Values};

const MICROS_PER_SECOND: i64 = 1_000_000;
/// ORC counts seconds from 2015.
const EPOCH_SECONDS: i64 = 1_420_070_400;
/// A dictionary is abandoned once this many values have shown that few repeat.
const TRIAL_VALUES: usize = 10_000;

/// Takes a column's streams, in the order in which a reader expects their positions.
type WriteStream<'a> = &'a mut dyn FnMut(Stream<'_>) -> io::Result<()>;

pub(super) fn direct() -> ColumnEncoding {
    ColumnEncoding { kind: Some(EncodingKind::Direct as _), ..Default::default() }
}

fn write_coded(kind: Kind, coded: Coded, write: WriteStream<'_>) -> io::Result<()> {
    write(Stream { kind, bytes: &coded.bytes, starts: &coded.starts })
}

/// Writes the streams of `cells`, whose rows are in `row_groups` and whose values are in `groups`.
/// Returns how they are encoded, and each group's bounds.
pub(super) fn write(
    cells: &ColumnValues,
    row_groups: &[Range<usize>],
    groups: &[Range<usize>],
    write: WriteStream<'_>,
) -> io::Result<(ColumnEncoding, Vec<Bounds>)> {
    if cells.rows.is_some() {
        write_coded(Kind::Present, rle::bits(row_groups, cells.value_rows()), write)?;
    }
    let fixed = |width: usize, bytes| {
        let starts = groups.iter().map(|group| Start::Byte(group.start * width)).collect();
        Coded { bytes, starts }
    };
    let mut secondary = None;
    let data = match (&cells.values, cells.kind) {
        (Values::Strings(strings), _) => return write_strings(strings, groups, write),
        (Values::Integers(micros), ColumnType::Timestamp) => {
            let (seconds, nanos): (Vec<_>, Vec<_>) = micros.iter().map(|&t| split_time(t)).unzip();
            secondary = Some(rle::unsigned(&nanos, groups));
            rle::signed(&seconds, groups)
        }
        (Values::Integers(bits), ColumnType::Boolean) => {
            rle::bits(groups, (0..bits.len()).filter(|&index| bits[index] != 0))
        }
        (Values::Integers(integers), _) => rle::signed(integers, groups),
        (Values::Reals(reals), ColumnType::Float) => {
            fixed(4, reals.iter().flat_map(|&real| (real as f32).to_le_bytes()).collect())
        }
        (Values::Reals(reals), _) => {
            fixed(8, reals.iter().flat_map(|real| real.to_le_bytes()).collect())
        }
    };
    write_coded(Kind::Data, data, write)?;
    secondary.map_or(Ok(()), |nanos| write_coded(Kind::Secondary, nanos, write))?;
    let bounds = groups.iter().map(|group| Bounds::of_range(&cells.values, group.clone()));
    Ok((direct(), bounds.collect()))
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

fn lengths<'a>(values: impl Iterator<Item = &'a [u8]>, groups: &[Range<usize>]) -> Coded {
    rle::unsigned(&values.map(|value| value.len() as i64).collect::<Vec<_>>(), groups)
}

fn write_strings(
    strings: &Strings,
    groups: &[Range<usize>],
    write: WriteStream<'_>,
) -> io::Result<(ColumnEncoding, Vec<Bounds>)> {
    let Some((entries, ids)) = dictionary(strings) else {
        let strings = strings.to_plain();
        let start = |group: &Range<usize>| Start::Byte(strings.offsets()[group.start] as usize);
        let starts = Vec::from_iter(groups.iter().map(start));
        write(Stream { kind: Kind::Data, bytes: strings.data(), starts: &starts })?;
        write_coded(Kind::Length, lengths(strings.iter(), groups), write)?;
        let bounds = groups.iter().map(|group| Bounds::of_strings(strings.range(group.clone())));
        return Ok((direct(), bounds.collect()));
    };
    write_coded(Kind::Data, rle::unsigned(&ids, groups), write)?;
    let lengths = lengths(entries.iter().copied(), slice::from_ref(&(0..entries.len())));
    write(Stream { kind: Kind::Length, bytes: &lengths.bytes, starts: &[] })?;
    write(Stream { kind: Kind::DictionaryData, bytes: &entries.concat(), starts: &[] })?;
    // The entries are sorted, so the ids give the bounds with no string compared.
    let bounds = groups.iter().map(|group| {
        let ids = ids[group.clone()].iter().copied();
        let ends = ids.clone().min().into_iter().chain(ids.max());
        Bounds::of_strings(ends.map(|id| entries[id as usize]))
    });
    let (kind, dictionary_size) = (Some(EncodingKind::Dictionary as _), Some(entries.len() as u32));
    Ok((ColumnEncoding { kind, dictionary_size, ..Default::default() }, bounds.collect()))
}

/// The distinct values, sorted as ORC asks, and each value's place among them; if enough repeat.
fn dictionary(strings: &Strings) -> Option<(Vec<&[u8]>, Vec<i64>)> {
    // An entry costs some 64 bytes while the dictionary is made, which short values must not
    // turn into a multiple of the stripe's size.
    let entries_max = TRIAL_VALUES.max(strings.text_bytes() / 32);
    let is_worthwhile =
        |entries: usize, values: usize| entries * 5 < values * 4 && entries <= entries_max;
    let mut first_seen: HashMap<&[u8], u32> = HashMap::default();
    first_seen.reserve(strings.entry_count().min(TRIAL_VALUES));
    let mut ids = Vec::with_capacity(strings.entry_count());
    for entry in strings.entries() {
        let next = first_seen.len() as u32;
        ids.push(i64::from(*first_seen.entry(entry).or_insert(next)));
        let values = || ids.len() * strings.count() / strings.entry_count();
        if ids.len() % TRIAL_VALUES == 0 && !is_worthwhile(first_seen.len(), values()) {
            return None;
        }
    }
    if !is_worthwhile(first_seen.len(), strings.count()) {
        return None;
    }
    let entries = first_seen.into_iter().map(|(entry, id)| (sort_key(entry), id));
    let mut entries: Vec<_> = entries.collect();
    entries.sort_unstable();
    let mut sorted_ids = vec![0; entries.len()];
    (0u32..).zip(&entries).for_each(|(sorted, &(_, id))| sorted_ids[id as usize] = sorted);
    ids.iter_mut().for_each(|id| *id = sorted_ids[*id as usize].into());
    Some((entries.into_iter().map(|((_, entry), _)| entry).collect(), strings.map_entries(ids)))
}
