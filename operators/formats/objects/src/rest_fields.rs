//! Notices the fields that have no column and so go to the rest column, where no query of the
//! table's columns would show them.

use std::collections::{BTreeSet, HashSet};

use logferry_encode::Encoding;
use logferry_home::journal::REST_FIELDS_MAX;

/// A longer key is data more than a name, and is not worth storing in a journal.
const NAME_BYTES_MAX: usize = 100;

/// The keys that a table with a rest column has a place for.
pub(crate) struct KnownFields(Option<HashSet<String>>);

impl KnownFields {
    /// `names` are those of its columns and partitions.
    pub fn new<'a>(encoding: &Encoding, names: impl Iterator<Item = &'a str>) -> Self {
        // A dotted name may be a key, or a path into the field before any of its dots.
        let keys =
            |name: &'a str| name.match_indices('.').map(|(dot, _)| &name[..dot]).chain([name]);
        Self(encoding.rest.is_some().then(|| names.flat_map(keys).map(str::to_owned).collect()))
    }

    /// Adds the first few of `keys` that go to the rest column to `found`.
    pub fn add_others(&self, keys: &[String], found: &mut BTreeSet<String>) {
        let Some(known) = &self.0 else { return };
        for key in keys.iter().filter(|key| key.len() <= NAME_BYTES_MAX && !known.contains(*key)) {
            if found.len() < REST_FIELDS_MAX && !found.contains(key) {
                found.insert(key.clone());
            }
        }
    }
}
