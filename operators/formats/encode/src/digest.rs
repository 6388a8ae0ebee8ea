//! A fingerprint of a file's rows that is the same however they were cut into batches, and that
//! can be worked out again from the file alone.
//!
//! Digests are stored in journals, so what is hashed here must never change.

use xxhash_rust::xxh3::Xxh3Default;

use crate::settings::Encoding;
use crate::table::{Table, Values};

/// Each kind ignores what the other takes in.
pub(crate) enum Digest {
    /// JSON and CSV spell the same rows one way, so their text is hashed, before any codec.
    Text(Box<Xxh3Default>),
    /// Parquet and ORC can group the same rows in many ways, so their values are hashed.
    Values(TableDigest),
}

impl Digest {
    pub fn new(encoding: &Encoding) -> Self {
        if encoding.format.is_text() {
            Self::Text(Box::default())
        } else {
            Self::Values(TableDigest::new(encoding.file_columns().len()))
        }
    }

    pub fn add_bytes(&mut self, bytes: &[u8]) {
        if let Self::Text(digest) = self {
            digest.update(bytes);
        }
    }

    pub fn add_table(&mut self, table: &Table) {
        if let Self::Values(digest) = self {
            digest.update(table);
        }
    }

    pub fn finish(&self) -> u64 {
        match self {
            Self::Text(digest) => digest.digest(),
            Self::Values(digest) => digest.finish(),
        }
    }
}

/// Each stream is a plain sequence over the whole file, so that a cut leaves no trace in it.
#[derive(Default)]
struct ColumnDigest {
    /// The numbers, or the strings' lengths.
    words: Xxh3Default,
    text: Xxh3Default,
    /// Where each run of nulls that a value follows begins and ends.
    gaps: Xxh3Default,
    /// The row after the last value.
    next_row: u64,
}

pub(crate) struct TableDigest {
    columns: Vec<ColumnDigest>,
    row_count: u64,
    /// The values of a column that has codes.
    text: Vec<u8>,
}

impl TableDigest {
    fn new(column_count: usize) -> Self {
        let columns = (0..column_count).map(|_| ColumnDigest::default()).collect();
        Self { columns, row_count: 0, text: Vec::new() }
    }

    fn update(&mut self, table: &Table) {
        for (digest, cells) in self.columns.iter_mut().zip(&table.columns) {
            match &cells.values {
                Values::Strings(strings) => {
                    let lengths = strings.lengths(0..strings.count());
                    hash_words(&mut digest.words, lengths.map(u32::to_le_bytes));
                    if strings.codes().is_some() {
                        self.text.clear();
                        strings.write_text(0..strings.count(), &mut self.text);
                        digest.text.update(&self.text);
                    } else {
                        digest.text.update(strings.data());
                    }
                }
                Values::Integers(all) => {
                    hash_words(&mut digest.words, all.iter().map(|value| value.to_le_bytes()));
                }
                Values::Reals(all) => {
                    hash_words(&mut digest.words, all.iter().map(|value| value.to_le_bytes()));
                }
            }
            let mut note_values = |row: u64, count: u64| {
                if row != digest.next_row {
                    digest.gaps.update([digest.next_row, row].map(u64::to_le_bytes).as_flattened());
                }
                digest.next_row = row + count;
            };
            match &cells.rows {
                None => note_values(self.row_count, table.row_count as u64),
                Some(rows) => {
                    rows.iter().for_each(|&row| note_values(self.row_count + u64::from(row), 1));
                }
            }
        }
        self.row_count += table.row_count as u64;
    }

    fn finish(&self) -> u64 {
        let parts = self.columns.iter().flat_map(|c| [&c.words, &c.text, &c.gaps]);
        let mut whole = Xxh3Default::new();
        let words = parts.map(Xxh3Default::digest).chain([self.row_count]);
        hash_words(&mut whole, words.map(u64::to_le_bytes));
        whole.digest()
    }
}

fn hash_words<const N: usize>(hasher: &mut Xxh3Default, words: impl Iterator<Item = [u8; N]>) {
    hasher.update(words.collect::<Vec<_>>().as_flattened());
}
