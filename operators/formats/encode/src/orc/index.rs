//! The row index, by which readers skip groups of rows inside a stripe.
//!
//! For each column and each group it has statistics, and a position in every stream that has a
//! value for each row. Runs end with their group, so a position never points into one.

use std::ops::Range;

use orc_rust::proto::stream::Kind;

use crate::table::ColumnValues;

/// The rows in a group. A multiple of 8, so that a group's presence bits start a byte.
pub(super) const GROUP_ROWS: usize = 10_000;

/// One stream of a column, before compression.
pub(super) struct Stream<'a> {
    pub kind: Kind,
    pub bytes: &'a [u8],
    /// Where each group starts. It is empty for a dictionary, which is read whole.
    pub starts: &'a [Start],
}

/// Where a group's values start in a stream.
#[derive(Clone, Copy)]
pub(super) enum Start {
    /// At this byte of a stream that has no runs.
    Byte(usize),
    /// With the run at this byte.
    Run(usize),
    /// With the run at this byte, after this many bits of its first value.
    Bit(usize, usize),
}

impl Start {
    /// Appends the numbers that a reader seeks by. `locate` appends those of a byte.
    pub fn write(self, positions: &mut Vec<u64>, locate: impl FnOnce(usize, &mut Vec<u64>)) {
        let (Self::Byte(byte) | Self::Run(byte) | Self::Bit(byte, _)) = self;
        locate(byte, positions);
        match self {
            Self::Byte(_) => {}
            Self::Run(_) => positions.push(0),
            Self::Bit(_, bits) => positions.extend([0, bits as u64]),
        }
    }
}

/// The rows of each group of a stripe.
pub(super) fn row_groups(row_count: usize) -> Vec<Range<usize>> {
    (0..row_count).step_by(GROUP_ROWS).map(|row| row..row_count.min(row + GROUP_ROWS)).collect()
}

/// The values that `cells` has in each of `groups`.
pub(super) fn value_groups(cells: &ColumnValues, groups: &[Range<usize>]) -> Vec<Range<usize>> {
    let before = |row: usize| match &cells.rows {
        None => row,
        Some(rows) => rows.partition_point(|&other| (other as usize) < row),
    };
    groups.iter().map(|rows| before(rows.start)..before(rows.end)).collect()
}
