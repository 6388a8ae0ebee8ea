//! What an attempt adds to the totals. This is the dataflow's *difference* type: it can be added and
//! negated, so any number of attempts with one key take the room of one.

use std::time::Duration;

use differential_dataflow::consolidation::consolidate;
use differential_dataflow::difference::{Abelian, IsZero, Monoid, Semigroup};
use logferry_home::journal::Done;
use serde::{Deserialize, Serialize};

use crate::report::{Durations, Totals};

/// The histogram has 2⁴ buckets for each doubling.
const PRECISION_BITS: u32 = 4;

/// Sums, and a log-scale histogram of durations.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Sums {
    /// In the order of the fields of [`Totals`].
    sums: [i64; 9],
    /// The middle of each bucket that is not empty, in milliseconds, and its count. Sorted.
    durations: Vec<(u64, i64)>,
}

/// The middle of the bucket that `duration` falls in.
fn bucket(duration: Duration) -> u64 {
    let millis = u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
    let dropped_bits = millis.max(1).ilog2().saturating_sub(PRECISION_BITS);
    (millis >> dropped_bits << dropped_bits) + (1 << dropped_bits) / 2
}

impl Sums {
    pub fn of_done(Done { cut, output, finished }: &Done) -> Self {
        let sums = [
            1,
            cut.records(),
            cut.raw_bytes(),
            output.records,
            output.bytes,
            output.objects.len() as u64,
            output.dead_letters,
            0,
            output.attempt.saturating_sub(1).into(),
        ];
        let durations = vec![(bucket(finished.since(output.started)), 1)];
        Self { sums: sums.map(u64::cast_signed), durations }
    }

    pub fn of_failure() -> Self {
        Self { sums: [0, 0, 0, 0, 0, 0, 0, 1, 0], durations: Vec::new() }
    }

    pub fn totals(&self) -> Totals {
        let [
            tasks,
            records_in,
            bytes_in,
            records_out,
            bytes_out,
            objects,
            dead_letters,
            failures,
            retries,
        ] = self.sums.map(i64::cast_unsigned);
        let percentile = |percent: u64| {
            let mut rank = (tasks * percent).div_ceil(100).cast_signed();
            let reached = self.durations.iter().find(|(_, count)| {
                rank -= count;
                rank <= 0
            });
            reached.map_or(0, |&(millis, _)| millis)
        };
        let [p50, p90, p99, max] = [50, 90, 99, 100].map(percentile);
        Totals {
            tasks,
            records_in,
            bytes_in,
            records_out,
            bytes_out,
            objects,
            dead_letters,
            failures,
            retries,
            duration_ms: (tasks > 0).then_some(Durations { p50, p90, p99, max }),
        }
    }
}

impl IsZero for Sums {
    fn is_zero(&self) -> bool {
        *self == Self::default()
    }
}

impl Semigroup for Sums {
    fn plus_equals(&mut self, other: &Self) {
        self.sums.iter_mut().zip(other.sums).for_each(|(sum, more)| *sum += more);
        self.durations.extend(&other.durations);
        consolidate(&mut self.durations);
    }
}

impl Monoid for Sums {
    fn zero() -> Self {
        Self::default()
    }
}

impl Abelian for Sums {
    fn negate(&mut self) {
        let counts = self.durations.iter_mut().map(|(_, count)| count);
        self.sums.iter_mut().chain(counts).for_each(|number| *number = -*number);
    }
}
