//! The distinct values of one column in one row group, for as long as a dictionary saves space.

use std::hash::{BuildHasher, Hash};
use std::hint::black_box;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use hashbrown::HashTable;
use logferry_record::is_same;

use super::plain;
use crate::bounds::Bounds;
use crate::settings::ColumnType;
use crate::table::{ColumnValues, Strings, Values};

/// Past this a dictionary grows only while most values are found in it.
const USUAL_BYTES: usize = 1 << 20;
const BYTES_MAX: usize = 4 << 20;
/// If this many values hardly repeat, the column has more than a dictionary would hold.
const SAMPLE_VALUES: usize = 2000;
const READ_AHEAD: usize = 64;

#[derive(Default)]
pub(super) struct Dictionary {
    /// The values in plain encoding, in the order of their ids.
    pub page: Vec<u8>,
    pub len: u32,
    /// Whether later pages fall back to plain encoding.
    pub is_closed: bool,
    /// Where each string lies in `page`, its id, and the last data page that has it.
    strings: HashTable<[u32; 4]>,
    data_pages: u32,
    /// By their bits.
    numbers: HashMap<u64, u32>,
    hasher: RandomState,
}

impl Dictionary {
    /// A dictionary for a column that starts with `cells`, unless it would only add ids to the values.
    /// `is_whole` says that the column will get no more.
    pub fn for_column(cells: &ColumnValues, is_whole: bool) -> Option<Self> {
        let is_representative = is_whole || cells.value_count() >= SAMPLE_VALUES / 2;
        (cells.kind != ColumnType::Boolean && !(is_representative && is_high_cardinality(cells)))
            .then(Self::default)
    }

    /// The id of each value, and their bounds.
    pub fn add(&mut self, cells: &ColumnValues) -> (Vec<u32>, Bounds) {
        let (known, kind) = (self.len, cells.kind);
        let (ids, bounds) = match &cells.values {
            Values::Strings(all) => self.add_strings(all),
            Values::Integers(all) => {
                let write = |value, out: &mut _| plain::integer(value, kind, out);
                (self.add_numbers(all, |value| value as u64, write), Bounds::of(&cells.values))
            }
            Values::Reals(all) => {
                let write = |value, out: &mut _| plain::real(value, kind, out);
                (self.add_numbers(all, f64::to_bits, write), Bounds::of(&cells.values))
            }
        };
        let finds_most = 4 * (self.len - known) as usize <= ids.len();
        if self.page.len() > if finds_most { BYTES_MAX } else { USUAL_BYTES } {
            self.close();
        }
        (ids, bounds)
    }

    /// Takes no more values, and frees what finds them.
    pub fn close(&mut self) {
        (self.is_closed, self.strings, self.numbers) = (true, HashTable::new(), HashMap::default());
    }

    fn add_strings(&mut self, all: &Strings) -> (Vec<u32>, Bounds) {
        self.data_pages += 1;
        let Self { page, len, strings, hasher, data_pages, .. } = self;
        fn text<'a>(page: &'a [u8], &[start, end, ..]: &[u32; 4]) -> &'a [u8] {
            &page[start as usize..end as usize]
        }
        // Only a value's first use in the data page is compared for the bounds.
        let mut distinct = Vec::new();
        let hashes = Vec::from_iter(all.entries().map(|value| hasher.hash_one(value)));
        if strings.is_empty() {
            *strings = HashTable::with_capacity(hashes.len());
        }
        let ids = all.entries().zip(&hashes).enumerate().map(|(index, (value, &hash))| {
            // A lookup waits for two cache misses. Reads that decide nothing can wait together.
            if index % READ_AHEAD == 0 {
                let ahead = hashes[index..].iter().take(READ_AHEAD);
                let entries = ahead.filter_map(|&hash| strings.find(hash, |_| true));
                let ends = entries.map(|it| page[it[0] as usize - 1] ^ page[it[1] as usize - 1]);
                black_box(ends.fold(0, |all, byte| all ^ byte));
            }
            let found = strings.find_mut(hash, |entry| is_same(text(page, entry), value));
            if let Some([_, _, id, last_used]) = found {
                if last_used != data_pages {
                    *last_used = *data_pages;
                    distinct.push(value);
                }
                return *id;
            }
            plain::string(value, page);
            let entry = [(page.len() - value.len()) as u32, page.len() as u32, *len, *data_pages];
            strings.insert_unique(hash, entry, |entry| hasher.hash_one(text(page, entry)));
            distinct.push(value);
            *len += 1;
            *len - 1
        });
        (all.map_entries(ids.collect()), Bounds::of_strings(distinct.into_iter()))
    }

    fn add_numbers<T: Copy>(
        &mut self,
        all: &[T],
        bits: impl Fn(T) -> u64,
        write: impl Fn(T, &mut Vec<u8>),
    ) -> Vec<u32> {
        if self.numbers.is_empty() {
            self.numbers.reserve(all.len() / 2);
        }
        let id = |&value: &T| {
            *self.numbers.entry(bits(value)).or_insert_with(|| {
                write(value, &mut self.page);
                self.len += 1;
                self.len - 1
            })
        };
        all.iter().map(id).collect()
    }

    pub fn memory_bytes(&self) -> usize {
        self.page.capacity() + self.strings.allocation_size() + 20 * self.numbers.capacity()
    }
}

fn is_high_cardinality(cells: &ColumnValues) -> bool {
    fn distinct<T: Hash + Eq>(values: impl Iterator<Item = T>) -> usize {
        values.take(SAMPLE_VALUES).collect::<HashSet<_>>().len()
    }
    let distinct = match &cells.values {
        Values::Strings(strings) if 4 * strings.entry_count() < 3 * strings.count() => {
            return false;
        }
        Values::Strings(strings) => distinct(strings.iter()),
        Values::Integers(integers) => distinct(integers.iter()),
        Values::Reals(reals) => distinct(reals.iter().map(|real| real.to_bits())),
    };
    distinct * 200 >= cells.value_count().min(SAMPLE_VALUES) * 199
}
