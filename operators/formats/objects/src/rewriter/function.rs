//! Puts matching rows through a function, and finds out which of them it has changed.
//!
//! A function may drop, add or reorder records, so its output is compared with its input by value:
//! both are encoded as rows, and where two are equal the stored row stays.

use std::collections::{BTreeSet, HashMap};

use logferry_encode::{Encoded, Lacking, Rows};
use logferry_partition::partitions_of;
use logferry_record::{Batch, StoredBatch};

use super::{Pass, RowCounts, RowFunction};
use crate::object_reader::MergeError;

/// Keys can be data, so there is no end to their number.
const FIELDS_NOT_STORED_MAX: usize = 16;

impl Pass<'_> {
    /// What takes the place of `rows`, of which those at `matches` go through `function`.
    pub(super) fn apply(
        &mut self,
        function: RowFunction<'_>,
        mut rows: Rows,
        matches: &[usize],
    ) -> Result<Rows, MergeError> {
        let (given, lacking) = self.records(&rows.pick(matches), &|_| true)?;
        let returned = function(given.clone()).map_err(|why| self.failure(why))?;
        self.check_partitions(&given, &returned)?;

        let (mut totals_before, mut totals) = (Encoded::default(), Encoded::default());
        let before = self.encode(&self.decode(&given)?, &lacking, &mut totals_before)?;
        let count = returned.iter().map(|batch| batch.size.records as usize).sum();
        let (lacking, mut after) = (lacking_of_output(lacking, count), rows.pick(&[]));
        for batch in &returned {
            let batch = self.decode(batch)?;
            self.note_fields_not_stored(&batch);
            let lacking = &lacking[after.count()..][..batch.record_count()];
            after.append(&self.encode(&batch, lacking, &mut totals)?);
        }
        for (column, count) in &mut totals.misfits {
            *count = count.saturating_sub(totals_before.misfits.get(column).copied().unwrap_or(0));
        }
        totals.misfits.retain(|_, count| *count > 0);

        // New rows take the places of the ones that are gone, and any further ones come last.
        let (gone, new) = differences(&before, &after);
        let stored = rows.count();
        let mut picks = Vec::from_iter((0..stored).map(Some));
        for pair in 0..gone.len().max(new.len()) {
            let (old, new) = (gone.get(pair).map(|&given| matches[given]), new.get(pair).copied());
            self.sample(old.map(|row| (&rows, row)), new.map(|row| (&after, row)))?;
            match old {
                Some(old) => picks[old] = new.map(|row| stored + row),
                None => picks.push(new.map(|row| stored + row)),
            }
        }
        let changed = gone.len().min(new.len()) as u64;
        let (deleted, added) = (gone.len() as u64 - changed, new.len() as u64 - changed);
        self.result.counts.add(&RowCounts {
            matched: 0,
            deleted,
            changed,
            added,
            misfits: totals.misfits,
        });
        rows.append(&after);
        Ok(rows.pick(&Vec::from_iter(picks.into_iter().flatten())))
    }

    /// A row that belonged elsewhere would be missed by readers that skip partitions.
    fn check_partitions(
        &self,
        given: &StoredBatch,
        returned: &[StoredBatch],
    ) -> Result<(), MergeError> {
        let partitions = |batch| -> Result<BTreeSet<String>, MergeError> {
            partitions_of(&self.output.layout, self.context.time, batch)
                .map_err(|it| self.failure(it))
        };
        let own = partitions(given)?;
        for batch in returned {
            if !partitions(batch)?.is_subset(&own) {
                return Err(self.failure(
                    "the function changes or removes a field or a time that `partition` uses, and a \
                     row cannot move to another partition; keep those as they are",
                ));
            }
        }
        Ok(())
    }

    fn note_fields_not_stored(&mut self, batch: &Batch) {
        let found = &mut self.result.fields_not_stored;
        for key in batch.columns().iter().map(|column| column.key()) {
            let is_stored = self.output.encoding.holds(key)
                || self.output.layout.field_names().any(|it| it == key);
            found.extend(
                (!is_stored && found.len() < FIELDS_NOT_STORED_MAX).then(|| key.to_owned()),
            );
        }
    }
}

/// With another number of records, which came from which is not known. They then lack what all of
/// the input lacks.
fn lacking_of_output(input: Vec<Lacking>, count: usize) -> Vec<Lacking> {
    match input.iter().copied().reduce(Lacking::shared_with) {
        Some(shared) if input.len() != count => vec![shared; count],
        _ => input,
    }
}

/// The rows of `before` that `after` lacks, and those of `after` that `before` lacks.
fn differences(before: &Rows, after: &Rows) -> (Vec<usize>, Vec<usize>) {
    if before.count() == after.count() {
        let differs = |&row: &usize| before.identity(row) != after.identity(row);
        let changed = Vec::from_iter((0..before.count()).filter(differs));
        return (changed.clone(), changed);
    }
    let mut unmatched: HashMap<Vec<u8>, Vec<usize>> = HashMap::new();
    for row in (0..before.count()).rev() {
        unmatched.entry(before.identity(row)).or_default().push(row);
    }
    let is_new =
        |&row: &usize| unmatched.get_mut(&after.identity(row)).and_then(Vec::pop).is_none();
    let new = Vec::from_iter((0..after.count()).filter(is_new));
    let mut gone = Vec::from_iter(unmatched.into_values().flatten());
    gone.sort_unstable();
    (gone, new)
}
