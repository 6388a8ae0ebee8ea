//! Which of a partition's small objects are merged. This does no I/O.
//!
//! After [`FREE_MERGES`], an object is merged only into one with at least twice its rows. So however
//! records trickle in, a row is rewritten at most that many times plus the base 2 logarithm of its
//! partition's rows. Only a [`Effort::Full`] merge is exempt.

use std::cmp::Reverse;

/// So many merges of a row are allowed whatever the sizes.
const FREE_MERGES: u32 = 3;
/// A partition that is still getting objects is merged once it has this many to merge.
pub(super) const BUSY_OBJECTS_MIN: usize = 10;
/// It bounds the size of an entry in the ledger.
pub(super) const OBJECTS_MAX: usize = 20_000;

/// How hard to try.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Effort {
    /// More objects are about to come.
    Busy,
    /// More may come.
    Quiet,
    /// As few objects as the size allows.
    Full,
}

/// What the choice needs to know of an object.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub bytes: u64,
    pub rows: u64,
    pub merges: u32,
}

/// Whether an object of this size is worth merging into one of up to `size_max`.
pub(super) fn is_small(bytes: u64, size_max: u64) -> bool {
    bytes <= size_max / 2
}

/// The indexes of the objects in each merge, in order.
pub(super) fn choose(objects: &[Candidate], size_max: u64, effort: Effort) -> Vec<Vec<usize>> {
    let keep_worthwhile = |indexes: &mut Vec<usize>| {
        if effort == Effort::Full {
            return;
        }
        indexes.sort_by_key(|&index| Reverse(objects[index].rows));
        let mut others: u64 = indexes.iter().map(|&index| objects[index].rows).sum();
        let too_large = indexes.iter().map(|&index| objects[index]).take_while(|largest| {
            others -= largest.rows;
            largest.merges >= FREE_MERGES && largest.rows > others
        });
        indexes.drain(..too_large.count());
        indexes.sort_unstable();
    };
    let mut indexes = Vec::from_iter(0..objects.len());
    keep_worthwhile(&mut indexes);
    if effort == Effort::Busy && indexes.len() < BUSY_OBJECTS_MIN {
        return Vec::new();
    }
    let (mut groups, mut bytes) = (Vec::<Vec<usize>>::new(), 0);
    for index in indexes {
        bytes += objects[index].bytes;
        match groups.last_mut().filter(|it| bytes <= size_max && it.len() < OBJECTS_MAX) {
            Some(group) => group.push(index),
            None => {
                groups.push(vec![index]);
                bytes = objects[index].bytes;
            }
        }
    }
    groups.iter_mut().for_each(keep_worthwhile);
    groups.retain(|group| group.len() > 1);
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Merges until nothing is chosen.
    fn merge_all(objects: &mut Vec<Candidate>, size_max: u64, effort: Effort) {
        loop {
            let (small, large): (Vec<_>, _) =
                objects.iter().partition(|it| is_small(it.bytes, size_max));
            let Some(group) = choose(&small, size_max, effort).pop() else { return };
            let inputs = group.iter().map(|&index| small[index]);
            let merged = Candidate {
                bytes: inputs.clone().map(|it| it.bytes).sum(),
                rows: inputs.clone().map(|it| it.rows).sum(),
                merges: inputs.map(|it| it.merges).max().unwrap() + 1,
            };
            assert!(merged.bytes <= size_max);
            let others = (0..small.len()).filter(|it| !group.contains(it)).map(|it| small[it]);
            *objects = large.into_iter().chain([merged]).chain(others).collect();
        }
    }

    #[test]
    fn a_trickle_of_objects_rewrites_no_row_often_and_leaves_few() {
        for (effort, size_max) in
            [(Effort::Quiet, 1 << 30), (Effort::Busy, 1 << 30), (Effort::Quiet, 900)]
        {
            let mut objects = Vec::new();
            for index in 0..4096 {
                let rows = 1 + index % 3;
                objects.push(Candidate { bytes: rows, rows, merges: 0 });
                merge_all(&mut objects, size_max, effort);
            }
            let rows: u64 = objects.iter().map(|it| it.rows).sum();
            assert!(objects.iter().all(|it| it.merges <= FREE_MERGES + rows.ilog2()));
            assert!(objects.len() < 30, "{effort:?} leaves {}", objects.len());
            merge_all(&mut objects, size_max, Effort::Full);
            assert!(objects.iter().filter(|it| is_small(it.bytes, size_max)).count() <= 1);
        }
    }
}
