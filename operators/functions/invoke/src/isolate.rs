//! Finds the records on which a function fails, by halving a range that failed as a whole.
//!
//! A record is blamed only if it fails alone and a call with no records succeeds straight after.
//! Only successful calls' output is kept, in input order. Each call on a part has a `taskId` of its
//! own, so that a function which drops repeats or names files by it loses nothing.

use std::iter;
use std::ops::Range;

use logferry_record::{Batch, BatchBuilder, Cursor, StoredBatch};
use logferry_transform::Failure;

use crate::attempt::{Attempt, Fault};
use crate::dead_letters::cursor_of;
use crate::function::Placed;
use crate::in_process::Made;
use crate::{Call, Function, SpillBuffer};

/// A local copy of some records, so that any of them can be had without reading from the start.
struct Records {
    pile: SpillBuffer,
    /// Each batch's cursors, and its records' numbers.
    places: Vec<(Range<Cursor>, Range<usize>)>,
    /// The batch that was last cut, with its index: the next cut is usually in it too.
    decoded: Option<(usize, Batch)>,
}

impl Records {
    fn new(attempt: &Attempt) -> Self {
        Self { pile: attempt.pile(), places: Vec::new(), decoded: None }
    }

    fn count(&self) -> usize {
        self.places.last().map_or(0, |(_, numbers)| numbers.end)
    }

    fn cursors(&self) -> Option<Range<Cursor>> {
        Some(self.places.first()?.0.start..self.places.last()?.0.end)
    }

    fn push(&mut self, (cursor, batch): (Cursor, StoredBatch)) -> Result<(), Fault> {
        let numbers = self.count()..self.count() + batch.size.records as usize;
        self.places.push((cursor..cursor.after(batch.size.groups), numbers));
        self.pile.push(batch)
    }

    fn read(&self) -> Placed<'_> {
        let batches = self.places.iter().zip(self.pile.batches());
        Box::new(batches.map(|((cursors, _), batch)| Ok((cursors.start, batch?))))
    }

    fn part(&mut self, attempt: &Attempt, wanted: &Range<usize>) -> Result<Self, Fault> {
        let mut part = Self::new(attempt);
        let first = self.places.partition_point(|(_, numbers)| numbers.end <= wanted.start);
        let after = self.places.partition_point(|(_, numbers)| numbers.start < wanted.end);
        for index in first..after {
            let (cursors, numbers) = &self.places[index];
            let rows = wanted.start.saturating_sub(numbers.start)..wanted.end - numbers.start;
            if rows.start == 0 && rows.end >= numbers.len() {
                part.push((cursors.start, self.pile.read(index)?))?;
                continue;
            }
            let batch = match self.decoded.take() {
                Some((decoded, batch)) if decoded == index => batch,
                _ => self.pile.read(index)?.decode()?,
            };
            let mut builder = BatchBuilder::default();
            batch.for_each_record(|record| {
                if rows.contains(&record.row) {
                    builder.push_record(record);
                }
            });
            if let Some(cut) = builder.finish() {
                part.push((cursor_of(&batch, cursors.start, rows.start), cut))?;
            }
            self.decoded = Some((index, batch));
        }
        Ok(part)
    }
}

struct Search<'a> {
    function: &'a Function,
    attempt: &'a mut Attempt,
    records: Records,
    made: Made,
}

/// Gets through all that can be got through of `input`, which has failed with `cause`.
pub(crate) fn isolate(
    function: &Function,
    attempt: &mut Attempt,
    input: Placed<'_>,
    cause: String,
) -> Result<Made, Fault> {
    let (records, made) = (Records::new(attempt), Made::new(attempt, true, 0));
    let mut search = Search { function, attempt, records, made };
    search.rule_out_outage()?;
    for placed in input {
        search.records.push(placed?)?;
    }
    search.narrow(0..search.records.count(), cause)?;
    Ok(search.made)
}

impl Search<'_> {
    /// What the event says of the records `numbers`, which lie within `cursors`.
    fn told(&self, numbers: &Range<usize>, cursors: Option<Range<Cursor>>) -> Call {
        let call = &self.attempt.call;
        Call {
            task_id: format!("{}.{}-{}", call.task_id, numbers.start, numbers.end),
            cursors: cursors.unwrap_or(call.cursors.start..call.cursors.start),
            ..call.clone()
        }
    }

    fn rule_out_outage(&mut self) -> Result<(), Fault> {
        let told = self.told(&(0..0), None);
        match self.function.pass(self.attempt, &told, &|| Box::new(iter::empty()), 0) {
            Err(Fault::Function(cause)) => Err(Fault::Other(format!(
                "a call with no records fails too, so this is an outage and no record is set \
                 aside: {cause}"
            ))),
            other => other.map(drop),
        }
    }

    /// Deals with the records `numbers`, which have failed together.
    fn narrow(&mut self, numbers: Range<usize>, cause: String) -> Result<(), Fault> {
        if numbers.len() <= 1 {
            return self.blame(&numbers, cause);
        }
        let middle = numbers.start.midpoint(numbers.end);
        for half in [numbers.start..middle, middle..numbers.end] {
            match self.call(&half) {
                Err(Fault::Function(cause)) => self.narrow(half, cause)?,
                other => other?,
            }
        }
        Ok(())
    }

    fn call(&mut self, numbers: &Range<usize>) -> Result<(), Fault> {
        let part = self.records.part(self.attempt, numbers)?;
        let told = self.told(numbers, part.cursors());
        let Made { output, dead_letters } = &mut self.made;
        let made = self.function.pass(self.attempt, &told, &|| part.read(), dead_letters.count)?;
        dead_letters.count = made.dead_letters.count;
        dead_letters.pile.append(&made.dead_letters.pile)?;
        output.append(&made.output)
    }

    fn blame(&mut self, number: &Range<usize>, reason: String) -> Result<(), Fault> {
        // The function may have gone down since the search began.
        self.rule_out_outage()?;
        let part = self.records.part(self.attempt, number)?;
        let Some(placed) = part.read().next() else { return Err(Fault::Function(reason)) };
        let (cursor, record) = placed?;
        let failure = Failure { row: 0, reason };
        self.made.dead_letters.add(&self.attempt.call, cursor, &record.decode()?, &[failure])
    }
}
