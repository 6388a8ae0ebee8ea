//! Writes a builder's records in the stored form.

use std::borrow::Cow;

use bincode::Options;
use bytes::Bytes;
use fearless_simd::Level;

use super::block::BlockWriter;
use super::dictionary::Dictionary;
use super::directory::{ColumnEntry, ColumnEntryV1, Directory, Numbers};
use super::{CHECKED_FROM, Version, checksum};
use crate::builder::{BatchBuilder, ColumnBuilder};

/// Fewer records gain nothing from version 2, whose directory is a little larger.
const V2_RECORDS_MIN: usize = 32;

#[derive(Default)]
struct ColumnWriter {
    blocks: BlockWriter,
    dictionary: Dictionary,
    narrowed: Vec<u8>,
}

/// Appends `numbers` in as few bytes each as the largest needs.
fn append_numbers<N: Copy + Into<u32>>(
    numbers: &[N],
    may_pack: bool,
    scratch: &mut Vec<u8>,
    blocks: &mut BlockWriter,
) -> Numbers {
    let wide = numbers.iter().map(|&number| number.into());
    scratch.clear();
    match wide.clone().fold(0, |bits, number| bits | number) {
        0..=0xff => scratch.extend(wide.map(|number| number as u8)),
        0x100..=0xffff => scratch.extend(wide.flat_map(|number| (number as u16).to_le_bytes())),
        _ => scratch.extend(wide.flat_map(u32::to_le_bytes)),
    }
    Numbers {
        width: (scratch.len() / numbers.len()) as u8,
        block: blocks.append(scratch, may_pack),
    }
}

impl ColumnWriter {
    fn append<'a>(&mut self, column: &'a ColumnBuilder, version: Version) -> ColumnEntry<'a> {
        let Self { blocks, dictionary, narrowed } = self;
        let is_v2 = version == Version::V2;
        let has_dictionary = is_v2
            && column.kinds.len() == 1
            && column.lengths.len() >= V2_RECORDS_MIN
            && dictionary.fill(Level::new(), &column.lengths, &column.data);
        let (lengths, data) = match has_dictionary {
            true => (&dictionary.lengths, &dictionary.data),
            false => (&column.lengths, &column.data),
        };
        ColumnEntry {
            key: String::from_utf8_lossy(&column.key),
            kinds: Cow::Borrowed(&column.kinds),
            lengths: append_numbers(lengths, is_v2, narrowed, blocks),
            values: blocks.append(data, is_v2),
            codes: has_dictionary
                .then(|| append_numbers(&dictionary.codes, true, narrowed, blocks)),
        }
    }
}

pub(super) fn encode(batch: &BatchBuilder) -> Bytes {
    let version = if batch.times.len() < V2_RECORDS_MIN { Version::V1 } else { Version::V2 };
    let mut writer = ColumnWriter::default();
    writer.blocks.out.reserve(batch.raw_bytes() / 3);
    let mut previous = 0;
    let step = |&time: &i64| time.wrapping_sub(std::mem::replace(&mut previous, time));
    let directory = Directory {
        time_steps: batch.times.iter().map(step).collect(),
        origins: Cow::Borrowed(&batch.origins),
        groups: Cow::Borrowed(&batch.groups),
        shapes: Cow::Borrowed(&batch.shapes),
        shape_ids: Cow::Borrowed(if batch.shapes.len() == 1 { &[] } else { &batch.shape_ids }),
        columns: batch.columns.iter().map(|column| writer.append(column, version)).collect(),
    };
    let mut plain = Vec::with_capacity(batch.times.len() + 1024);
    match version {
        Version::V1 => {
            bincode::options().serialize_into(&mut plain, &directory.convert::<ColumnEntryV1>())
        }
        Version::V2 => bincode::options().serialize_into(&mut plain, &directory),
    }
    .expect("plain data serialises");

    let mut blocks = writer.blocks;
    let column_bytes = blocks.out.len();
    let size = blocks.append(&plain, false);
    let (columns, directory) = blocks.out.split_at(column_bytes);
    let (stored, plain) = (size.stored.to_le_bytes(), size.plain.to_le_bytes());
    let mut out =
        [&[version as u8; CHECKED_FROM][..], &stored, &plain, directory, columns].concat();
    let sum = checksum(version, &out[CHECKED_FROM..]);
    out[1..CHECKED_FROM].copy_from_slice(&sum);
    out.into()
}
