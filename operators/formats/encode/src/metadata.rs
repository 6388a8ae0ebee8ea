//! The names that a record's time, topic, source and tags have in a file.

use foldhash::HashSet;
use logferry_record::{Batch, Origin, reserved};

/// A part of a record that is not a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Metadata<'a> {
    Time,
    Nanos,
    Topic,
    Source,
    Tag(&'a str),
}

impl<'a> Metadata<'a> {
    /// The metadata that `name` is reserved for.
    pub fn named(name: &'a str) -> Option<Self> {
        match name {
            reserved::TIME => Some(Self::Time),
            reserved::TIME_NS_PART => Some(Self::Nanos),
            reserved::TOPIC => Some(Self::Topic),
            reserved::SOURCE => Some(Self::Source),
            _ => name.strip_prefix(reserved::TAG_PREFIX).map(Self::Tag),
        }
    }
}

/// Each tag's name in a file, with its last value.
pub(crate) fn distinct_tags(origin: &Origin) -> Vec<(String, &str)> {
    let mut seen = HashSet::default();
    let last = origin.tags.iter().rev().filter(|(name, _)| seen.insert(name));
    let mut tags: Vec<_> =
        last.map(|(name, text)| ([reserved::TAG_PREFIX, name].concat(), text.as_str())).collect();
    tags.reverse();
    tags
}

/// A key for a field whose own is reserved for metadata, which the record at `row` does not use.
pub(crate) fn unreserved_name(batch: &Batch, row: usize, key: &str) -> String {
    let shape = &batch.shapes()[batch.shape_ids()[row] as usize];
    let mut name = format!("_{key}");
    while shape.iter().any(|&column| batch.columns()[column as usize].key() == name) {
        name.insert(0, '_');
    }
    name
}
