//! What an object's key says of the window that it holds.
//!
//! ```text
//! PARTITION_<first receive time>_<job: 15><shard: 5><begin: n><end: n><last receive time: 20>
//! ```
//!
//! Times are in nanoseconds, and both cursors are as wide as the end cursor. Keys of release 0.1.0
//! stop after the first cursor, which then has at most 20 digits, so the two cannot be confused.

use logferry_home::Id;
use logferry_home::journal::{Cut, KeyFormat};
use logferry_record::{Cursor, ShardId, Timestamp};

const SHARD_DIGITS: usize = 5;
/// The width of any 64-bit number.
const NUMBER_DIGITS: usize = 20;

/// Identifies one set of rows of a job. A restored home reuses cursors, but not at the same times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WindowId {
    /// Its shard.
    pub shard: ShardId,
    /// When its first batch was received.
    pub first_time: Timestamp,
    /// That batch's cursor.
    pub begin: Cursor,
    /// Its end cursor and last receive time, unless release 0.1.0 cut it.
    pub end: Option<(Cursor, Timestamp)>,
}

impl WindowId {
    /// The id that the keys of `cut` have.
    pub fn of(shard: ShardId, cut: &Cut) -> Self {
        let end = (cut.key_format == KeyFormat::Range).then_some((cut.end.cursor, cut.last_time));
        Self { shard, first_time: cut.first_time, begin: cut.begin.cursor, end }
    }

    /// The id without its end. Windows with the same start share at least their first batch.
    pub fn start(self) -> Self {
        Self { end: None, ..self }
    }

    /// Reads the id in a key of `job`. `suffix` is removed first, as it may start with a digit.
    pub fn parse(job: Id, key: &str, suffix: &str) -> Option<Self> {
        let name = key.strip_suffix(suffix).unwrap_or(key).rsplit('/').next()?;
        let (before, after) = name.rsplit_once(&format!("_{job}"))?;
        let first_time = Timestamp::from_nanos(before.rsplit('_').next()?.parse().ok()?);
        let digits = after.split(|c: char| !c.is_ascii_digit()).next()?;
        let (shard, range) = digits.split_at_checked(SHARD_DIGITS)?;
        let cursor = |text: &str| text.parse().ok().map(Cursor);
        let (begin, end) = match range.len().saturating_sub(NUMBER_DIGITS) {
            0 => (range, None),
            both if both % 2 == 1 => return None,
            both => {
                let last_time = range[both..].parse::<u64>().ok()?.cast_signed();
                let end = cursor(&range[both / 2..both])?;
                (&range[..both / 2], Some((end, Timestamp::from_nanos(last_time))))
            }
        };
        Some(Self { shard: ShardId(shard.parse().ok()?), first_time, begin: cursor(begin)?, end })
    }

    /// The digits that all windows of `job` in this shard start with.
    pub(crate) fn shard_digits(&self, job: Id) -> String {
        format!("{job}{:0SHARD_DIGITS$}", self.shard.0)
    }

    pub(crate) fn digits(&self, job: Id) -> String {
        let (start, begin) = (self.shard_digits(job), self.begin.0);
        let Some((end, last_time)) = self.end else { return format!("{start}{begin}") };
        let (end, last_time) = (end.to_string(), last_time.nanos().cast_unsigned());
        format!("{start}{begin:0width$}{end}{last_time:0NUMBER_DIGITS$}", width = end.len())
    }
}

#[cfg(test)]
mod tests {
    use logferry_partition::DIGITS_MAX;

    use super::*;

    #[test]
    fn every_id_fits_in_a_key_and_is_read_back_from_it() {
        let job = Id::random();
        let cursors = [(0, 1), (9, 10), (99, 12_345), (u64::MAX - 1, u64::MAX)];
        for nanos in [i64::MIN, -1, 0, 1_642_679_443_351_525_351, i64::MAX] {
            let time = Timestamp::from_nanos(nanos);
            for (begin, end) in cursors.map(|(begin, end)| (Cursor(begin), Cursor(end))) {
                let new =
                    WindowId { shard: ShardId(7), first_time: time, begin, end: Some((end, time)) };
                for id in [new, new.start()] {
                    let digits = id.digits(job);
                    assert!(
                        digits.len() <= DIGITS_MAX && digits.bytes().all(|b| b.is_ascii_digit())
                    );
                    let key = format!("a_{job}/b_{job}_{nanos}_{digits}7z");
                    assert_eq!(WindowId::parse(job, &key, "7z"), Some(id), "{key}");
                }
            }
        }
        for key in ["", "_SUCCESS", &format!("p_1_{job}"), &format!("p_x_{job}000000")] {
            assert_eq!(WindowId::parse(job, key, ""), None);
        }
    }
}
