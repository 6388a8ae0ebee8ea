//! Column statistics, by which readers skip stripes and files.

use orc_rust::proto;

use crate::bounds::{Bounds, STRING_BYTES_MAX, StringBound};
use crate::settings::ColumnType;
use crate::table::{ColumnValues, Values};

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
    pub fn of(cells: &ColumnValues, row_count: usize) -> Self {
        let values = cells.value_count();
        let (integer_sum, real_sum) = match &cells.values {
            Values::Integers(all) => (all.iter().map(|&value| i128::from(value)).sum(), 0.0),
            Values::Reals(all) => (0, all.iter().sum()),
            Values::Strings(all) => (all.data.len() as i128, 0.0),
        };
        let (has_null, bounds) = (values < row_count, Bounds::of(&cells.values));
        Self { values: values as u64, has_null, integer_sum, real_sum, bounds }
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
                message.string_statistics =
                    Some(proto::StringStatistics { sum, ..bounds.unwrap_or_default() });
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
