//! Chooses columns from a sample of records.
//!
//! A column gets a type other than string only if every value seen comes back from it unchanged.
//! A field that gets no column is kept in `rest`, so no choice made here can lose a value.

use std::cmp::Reverse;

use chrono::DateTime;
use foldhash::{HashMap, HashSet};
use logferry_record::{Batch, Kind, Value, reserved};

use crate::convert::{self, Decimal, Fit};
use crate::metadata::{Metadata, distinct_tags};
use crate::settings::{ColumnSpec, ColumnType, Encoding};

const DEFAULT_REST: &str = "_rest";
/// Keys can be data, such as user ids. These two keep memory and the table's width in bounds.
const KEYS_MAX: usize = 20_000;
const COLUMNS_MAX: usize = 1000;
/// The longest name that Glue's catalogue takes.
const NAME_BYTES_MAX: usize = 255;
/// Longer runs of digits in text are identifiers.
const TEXT_DIGITS_MAX: usize = 15;

/// The types that a column may get, the preferred first.
const CANDIDATES: [ColumnType; 4] =
    [ColumnType::Boolean, ColumnType::Int64, ColumnType::Double, ColumnType::Timestamp];

/// What the records seen so far say about their keys.
#[derive(Debug, Default)]
pub struct Inference {
    keys: HashMap<String, KeyStats>,
}

#[derive(Debug)]
struct KeyStats {
    /// How many other keys were seen before this one.
    order: usize,
    count: usize,
    /// The types that hold every value so far; `None` until one is neither null nor empty.
    types: Option<Vec<ColumnType>>,
}

impl Inference {
    /// Adds `batch` to the sample.
    pub fn observe(&mut self, batch: &Batch) {
        for group in batch.groups() {
            let origin = group.origin;
            let named = [(reserved::TOPIC, &origin.topic), (reserved::SOURCE, &origin.source)];
            for (name, _) in named.into_iter().filter(|(_, text)| !text.is_empty()) {
                self.count(name, group.rows.len());
            }
            for (name, _) in distinct_tags(origin) {
                self.count(&name, group.rows.len());
            }
        }
        for column in batch.columns().iter().filter(|c| Metadata::named(c.key()).is_none()) {
            let Some(stats) = self.count(column.key(), column.value_count()) else { continue };
            for value in (0..column.value_count()).map(|index| column.value(index)) {
                if !value.bytes.is_empty() && value != Value::json(b"null") {
                    let types = stats.types.get_or_insert_with(|| CANDIDATES.to_vec());
                    types.retain(|&kind| holds(kind, value));
                }
            }
        }
    }

    fn count(&mut self, key: &str, count: usize) -> Option<&mut KeyStats> {
        let order = self.keys.len();
        let is_name = (1..=NAME_BYTES_MAX).contains(&key.len()) && !key.contains(char::is_control);
        if is_name && order < KEYS_MAX && !self.keys.contains_key(key) {
            self.keys.insert(key.to_owned(), KeyStats { order, count: 0, types: None });
        }
        let stats = self.keys.get_mut(key)?;
        stats.count += count;
        Some(stats)
    }

    /// `encoding` with its columns and `rest` filled in, if it needs them. No column is given one
    /// of `taken_names`, or a name that differs from another only in case.
    pub fn finish(self, encoding: &Encoding, taken_names: &[String]) -> Encoding {
        if !encoding.needs_inference() {
            return encoding.clone();
        }
        let mut taken: HashSet<String> = taken_names.iter().map(|n| n.to_lowercase()).collect();
        let rest = encoding.rest.clone().unwrap_or_else(|| {
            let mut name = DEFAULT_REST.to_owned();
            while taken.contains(&name) {
                name.push('_');
            }
            name
        });
        taken.extend([rest.to_lowercase(), reserved::TIME.to_owned()]);

        let mut keys: Vec<_> = self.keys.into_iter().collect();
        let is_field = |name: &str| Metadata::named(name).is_none();
        keys.sort_by_key(|(name, seen)| (is_field(name), Reverse(seen.count), seen.order));
        keys.retain(|(name, _)| taken.insert(name.to_lowercase()));
        keys.truncate(COLUMNS_MAX);
        keys.sort_by_key(|(name, seen)| (is_field(name), seen.order));

        let time = ColumnSpec::new(reserved::TIME, ColumnType::Timestamp);
        let others = keys.into_iter().map(|(name, seen)| {
            let kind = seen.types.and_then(|types| types.first().copied()).unwrap_or_default();
            ColumnSpec { name, kind }
        });
        let columns = [time].into_iter().chain(others).collect();
        Encoding { columns, rest: Some(rest), ..encoding.clone() }
    }
}

/// Whether `value` is plainly of the type `kind`. This is stricter than what a column accepts.
fn holds(kind: ColumnType, value: Value<'_>) -> bool {
    let text = value.bytes;
    match kind {
        ColumnType::Boolean => text == b"true" || text == b"false",
        ColumnType::Timestamp => {
            str::from_utf8(text).is_ok_and(|text| DateTime::parse_from_rfc3339(text).is_ok())
                && convert::timestamp(text) != Fit::Misfit
        }
        _ if value.kind != Kind::Json && !is_quantity(text) => false,
        // `1.0` is from a source that will also send `1.5`.
        ColumnType::Int64 => {
            !text.iter().any(|byte| b".eE".contains(byte))
                && matches!(convert::integer(text), Fit::Exact(_))
        }
        _ => matches!(convert::real(text, kind), Fit::Exact(_)),
    }
}

/// Whether text is spelled as a number would be printed, unlike `00420`, `1e5` or version `1.10`.
fn is_quantity(text: &[u8]) -> bool {
    let plain_ends = !text.starts_with(b".") && !text.ends_with(b".") && text != b"-0";
    plain_ends
        && Decimal::parse(text).is_some_and(|number| {
            !number.padded
                && number.exponent.is_none()
                && !number.fraction.ends_with(b"0")
                && (number.digit_count() <= TEXT_DIGITS_MAX || !number.fraction.is_empty())
        })
}
