//! The directory of a stored batch: all of it but the columns' values. It is stored in bincode, so
//! the order of these fields is a part of the format.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::block::Block;
use crate::model::{Kind, Origin};

#[derive(Serialize, Deserialize)]
pub(super) struct Directory<'a, Entry> {
    /// Each time less the one before, wrapping.
    pub time_steps: Vec<i64>,
    pub origins: Cow<'a, [Origin]>,
    pub groups: Cow<'a, [(u32, u32)]>,
    pub shapes: Cow<'a, [Vec<u32>]>,
    /// One for each record, or none if there is a single shape.
    pub shape_ids: Cow<'a, [u32]>,
    pub columns: Vec<Entry>,
}

/// A block of little-endian numbers.
#[derive(Serialize, Deserialize)]
pub(super) struct Numbers {
    /// The bytes that each takes: 1, 2 or 4.
    pub width: u8,
    pub block: Block,
}

/// A column in version 2.
#[derive(Serialize, Deserialize)]
pub(super) struct ColumnEntry<'a> {
    pub key: Cow<'a, str>,
    /// One for each value, or one for all.
    pub kinds: Cow<'a, [Kind]>,
    pub lengths: Numbers,
    pub values: Block,
    /// If present, the lengths and values are those of a dictionary, and these pick from it.
    pub codes: Option<Numbers>,
}

/// A column in version 1, which has no dictionaries or alphabets. Sizes are stored, then plain.
#[derive(Serialize, Deserialize)]
pub(super) struct ColumnEntryV1<'a> {
    key: Cow<'a, str>,
    kinds: Cow<'a, [Kind]>,
    length_width: u8,
    lengths: (u32, u32),
    values: (u32, u32),
}

impl<'a> From<ColumnEntryV1<'a>> for ColumnEntry<'a> {
    fn from(entry: ColumnEntryV1<'a>) -> Self {
        let block = |(stored, plain)| Block { stored, plain, alphabet: Vec::new() };
        Self {
            key: entry.key,
            kinds: entry.kinds,
            lengths: Numbers { width: entry.length_width, block: block(entry.lengths) },
            values: block(entry.values),
            codes: None,
        }
    }
}

impl<'a> From<ColumnEntry<'a>> for ColumnEntryV1<'a> {
    fn from(ColumnEntry { key, kinds, lengths, values, codes }: ColumnEntry<'a>) -> Self {
        let sizes = |block: Block| {
            assert!(
                block.alphabet.is_empty() && codes.is_none(),
                "version 1 has only plain blocks"
            );
            (block.stored, block.plain)
        };
        let length_width = lengths.width;
        Self { key, kinds, length_width, lengths: sizes(lengths.block), values: sizes(values) }
    }
}

impl<'a, Entry> Directory<'a, Entry> {
    /// The same directory in another version.
    pub fn convert<Other: From<Entry>>(self) -> Directory<'a, Other> {
        let Self { time_steps, origins, groups, shapes, shape_ids, columns } = self;
        let columns = columns.into_iter().map(Other::from).collect();
        Directory { time_steps, origins, groups, shapes, shape_ids, columns }
    }
}
