//! Column statistics, by which readers skip groups of rows, stripes and files.

use std::ops::Range;

use orc_rust::proto;

use crate::bounds::{Bounds, STRING_BYTES_MAX, StringBound};
use crate::settings::ColumnType;
use crate::table::Values;

#[derive(Default)]
pub(super) struct Statistics {
    values: u64,
    has_null: bool,
    /// Of the integers, or of the strings' lengths.
    integer_sum: i128,
    real_sum: f64,
    bounds: Bounds,
}

/// The statistics of the root struct.
pub(super) fn of_rows(rows: u64) -> proto::ColumnStatistics {
    proto::ColumnStatistics {
        number_of_values: Some(rows),
        has_null: Some(false),
        ..Default::default()
    }
}

impl Statistics {
    /// Of `row_count` rows that have the values in `range`, which lie within `bounds`.
    pub fn of(values: &Values, range: Range<usize>, row_count: usize, bounds: Bounds) -> Self {
        let (count, has_null) = (range.len() as u64, range.len() < row_count);
        let (integer_sum, real_sum) = match values {
            Values::Integers(all) => (all[range].iter().map(|&it| i128::from(it)).sum(), 0.0),
            Values::Reals(all) => (0, all[range].iter().sum()),
            Values::Strings(all) => (all.lengths(range).map(u64::from).sum::<u64>().into(), 0.0),
        };
        Self { values: count, has_null, integer_sum, real_sum, bounds }
    }

    pub fn merge(&mut self, other: Self) {
        self.values += other.values;
        self.has_null |= other.has_null;
        self.integer_sum += other.integer_sum;
        self.real_sum += other.real_sum;
        self.bounds.merge(other.bounds);
    }

    pub fn message(&self, kind: ColumnType) -> proto::ColumnStatistics {
        let mut message =
            proto::ColumnStatistics { has_null: Some(self.has_null), ..of_rows(self.values) };
        let sum = i64::try_from(self.integer_sum).ok();
        let (minimum, maximum) = self.bounds.integers.unzip();
        match kind {
            ColumnType::Boolean => {
                let count = vec![self.integer_sum as u64];
                message.bucket_statistics = Some(proto::BucketStatistics { count });
            }
            ColumnType::Int32 | ColumnType::Int64 => {
                message.int_statistics = Some(proto::IntegerStatistics { minimum, maximum, sum });
            }
            ColumnType::Float | ColumnType::Double => {
                let (minimum, maximum) = self.bounds.reals().unzip();
                let sum = Some(self.real_sum);
                message.double_statistics = Some(proto::DoubleStatistics { minimum, maximum, sum });
            }
            ColumnType::Timestamp => {
                let millis = |micros: i64| micros.div_euclid(1000);
                // The nanoseconds within the millisecond are stored plus one.
                let nanos = |micros: i64| micros.rem_euclid(1000) as i32 * 1000 + 1;
                message.timestamp_statistics = Some(proto::TimestampStatistics {
                    minimum_utc: minimum.map(millis),
                    maximum_utc: maximum.map(millis),
                    minimum_nanos: minimum.map(nanos),
                    maximum_nanos: maximum.map(nanos),
                    ..Default::default()
                });
            }
            ColumnType::String => {
                let bounds = self.bounds.strings(STRING_BYTES_MAX).map(string_statistics);
                // Readers take string statistics without bounds to mean that all rows are null.
                let bounds = bounds.or_else(|| (self.values == 0).then(Default::default));
                message.string_statistics = bounds.map(|it| proto::StringStatistics { sum, ..it });
            }
        }
        message
    }
}

fn string_statistics((least, most): (StringBound, StringBound)) -> proto::StringStatistics {
    let split = |StringBound { text, is_exact }| match is_exact {
        true => (Some(text), None),
        false => (None, Some(text)),
    };
    let ((minimum, lower_bound), (maximum, upper_bound)) = (split(least), split(most));
    proto::StringStatistics { minimum, maximum, lower_bound, upper_bound, sum: None }
}
