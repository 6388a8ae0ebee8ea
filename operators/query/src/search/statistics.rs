//! Statistics of a numeric field, in summaries that can be merged in any order.
//!
//! A percentile comes from a histogram whose buckets are 1/256 of a power of two wide. It is always
//! a value that occurred, at or above the true one and within 0.4% of it.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Number;

use crate::field::Field;

/// The bits of a mantissa that do not tell buckets apart.
const DROPPED_BITS: u32 = 52 - 8;
/// Up to here, an `f64` holds every integer.
const INTEGER_MAX: f64 = (1u64 << 53) as f64;
/// About what one bucket takes in its map.
pub(super) const BUCKET_BYTES: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Function {
    Sum,
    Average,
    Min,
    Max,
    Percentile(f64),
}

/// A function and a field, written as in `p99:latency`.
#[derive(Clone, Debug, PartialEq)]
pub struct Statistic {
    text: String,
    pub(super) function: Function,
    /// The field whose numbers are taken. Other values are left out.
    pub field: Field,
}

impl FromStr for Statistic {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let advice = "write sum, avg, min, max, p50, p90 or p99, a colon and a field: p99:latency";
        let (name, field) = text.split_once(':').filter(|it| !it.1.is_empty()).ok_or(advice)?;
        let percent = name.strip_prefix('p').and_then(|digits| digits.parse().ok());
        let function = match (name, percent) {
            ("sum", _) => Function::Sum,
            ("avg", _) => Function::Average,
            ("min", _) => Function::Min,
            ("max", _) => Function::Max,
            (_, Some(percent @ 0.0..=100.0)) => Function::Percentile(percent),
            _ => return Err(advice.to_owned()),
        };
        Ok(Self { text: text.to_owned(), function, field: Field::new(field) })
    }
}

impl fmt::Display for Statistic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Summary {
    count: u64,
    /// Kept apart from the rest, so that a sum of integers is exact.
    integers: i128,
    others: f64,
    range: Option<(f64, f64)>,
    /// Each bucket's count and greatest value, in the order of their values.
    buckets: BTreeMap<i32, (u64, f64)>,
}

fn as_integer(number: f64) -> Option<i64> {
    let integer = number as i64;
    (integer as f64 == number && number.abs() <= INTEGER_MAX).then_some(integer)
}

impl Summary {
    #[inline]
    pub fn add(&mut self, number: f64, keeps_buckets: bool) {
        self.count += 1;
        match as_integer(number) {
            Some(integer) => self.integers += i128::from(integer),
            None => self.others += number,
        }
        self.widen((number, number));
        if keeps_buckets {
            let size = (number.abs().to_bits() >> DROPPED_BITS) as i32;
            self.add_to_bucket(if number < 0.0 { -size } else { size }, (1, number));
        }
    }

    fn widen(&mut self, (min, max): (f64, f64)) {
        self.range = Some(self.range.map_or((min, max), |own| (own.0.min(min), own.1.max(max))));
    }

    fn add_to_bucket(&mut self, bucket: i32, (count, greatest): (u64, f64)) {
        let own = self.buckets.entry(bucket).or_insert((0, greatest));
        *own = (own.0 + count, own.1.max(greatest));
    }

    pub fn bucket_count(&self) -> usize {
        self.buckets.len()
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.integers += other.integers;
        self.others += other.others;
        other.range.into_iter().for_each(|range| self.widen(range));
        other.buckets.into_iter().for_each(|(bucket, it)| self.add_to_bucket(bucket, it));
    }

    /// `None` if there were no numbers, or the result is too large for an `f64`.
    pub fn value(&self, function: Function) -> Option<Number> {
        let ((min, max), sum) = (self.range?, self.integers as f64 + self.others);
        let value = match function {
            Function::Sum => match i64::try_from(self.integers) {
                Ok(exact) if self.others == 0.0 => return Some(exact.into()),
                _ => sum,
            },
            Function::Average => sum / self.count as f64,
            Function::Min => min,
            Function::Max => max,
            Function::Percentile(percent) => {
                // The margin keeps a rounding error in 99.9% of 1,000 from choosing the next rank.
                let rank = (percent * self.count as f64 / 100.0 - 1e-7).ceil() as u64;
                let mut seen = 0;
                let reaches_rank = |(count, _): &&(u64, f64)| {
                    seen += count;
                    seen >= rank
                };
                self.buckets.values().find(reaches_rank).map_or(max, |bucket| bucket.1)
            }
        };
        as_integer(value).map(Number::from).or_else(|| Number::from_f64(value))
    }
}
