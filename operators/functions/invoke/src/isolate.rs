//! Finds the records on which a function fails, by bisecting a range that failed as a whole.
//!
//! A record becomes a dead letter only if it fails alone and a call with no records succeeds straight after.
//! Only successful calls' output is kept, in input order. Each call on a part has a `taskId` of its
//! own, so that a function which drops repeats or names files by it loses nothing.

use std::iter;
use std::ops::Range;

use logferry_record::{Batch, BatchBuilder, Cursor, StoredBatch};
use logferry_transform::RecordFailure;

use crate::attempt::Attempt;
use crate::call::Call;
use crate::dead_letters::cursor_of;
use crate::error::CallError;
use crate::in_process::PassOutput;
use crate::spill::SpillBuffer;
use crate::streaming::CursorBatches;

/// Runs the whole function: `(attempt, what the event describes, input, dead letters so far)`.
pub(crate) type Pass<'a> = &'a dyn for<'b> Fn(
    &mut Attempt,
    &Call,
    &dyn Fn() -> CursorBatches<'b>,
    usize,
) -> Result<PassOutput, CallError>;

/// A local copy of some records, for random access.
struct Records {
    buffer: SpillBuffer,
    /// Each batch's cursors, and its records' numbers.
    spans: Vec<(Range<Cursor>, Range<usize>)>,
    /// The batch that was last cut, with its index: the next cut is usually in it too.
    decoded: Option<(usize, Batch)>,
}

impl Records {
    fn new(attempt: &Attempt) -> Self {
        Self { buffer: attempt.spill_buffer(), spans: Vec::new(), decoded: None }
    }

    fn count(&self) -> usize {
        self.spans.last().map_or(0, |(_, numbers)| numbers.end)
    }

    fn cursors(&self) -> Option<Range<Cursor>> {
        Some(self.spans.first()?.0.start..self.spans.last()?.0.end)
    }

    fn push(&mut self, (cursor, batch): (Cursor, StoredBatch)) -> Result<(), CallError> {
        let numbers = self.count()..self.count() + batch.size.records as usize;
        self.spans.push((cursor..cursor.after(batch.size.groups), numbers));
        self.buffer.push(batch)
    }

    fn read(&self) -> CursorBatches<'_> {
        let batches = self.spans.iter().zip(self.buffer.batches());
        Box::new(batches.map(|((cursors, _), batch)| Ok((cursors.start, batch?))))
    }

    /// A copy of the records `wanted`. Batches at its ends are cut; the rest are copied as stored.
    fn part(&mut self, attempt: &Attempt, wanted: &Range<usize>) -> Result<Self, CallError> {
        let mut part = Self::new(attempt);
        let first = self.spans.partition_point(|(_, numbers)| numbers.end <= wanted.start);
        let after = self.spans.partition_point(|(_, numbers)| numbers.start < wanted.end);
        for index in first..after {
            let (cursors, numbers) = &self.spans[index];
            let rows = wanted.start.saturating_sub(numbers.start)..wanted.end - numbers.start;
            if rows.start == 0 && rows.end >= numbers.len() {
                part.push((cursors.start, self.buffer.read(index)?))?;
                continue;
            }
            let batch = match self.decoded.take() {
                Some((decoded, batch)) if decoded == index => batch,
                _ => self.buffer.read(index)?.decode()?,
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

struct Bisection<'a> {
    pass: Pass<'a>,
    attempt: &'a mut Attempt,
    records: Records,
    output: PassOutput,
}

/// Splits `input`, which has failed with `cause`, into output and dead letters.
pub(crate) fn isolate(
    pass: Pass<'_>,
    attempt: &mut Attempt,
    input: CursorBatches<'_>,
    cause: String,
) -> Result<PassOutput, CallError> {
    let (records, output) = (Records::new(attempt), PassOutput::new(attempt, true, 0));
    let mut bisection = Bisection { pass, attempt, records, output };
    bisection.rule_out_outage()?;
    for placed in input {
        bisection.records.push(placed?)?;
    }
    bisection.bisect(0..bisection.records.count(), cause)?;
    Ok(bisection.output)
}

impl Bisection<'_> {
    /// What the event says of the records `numbers`, which lie within `cursors`.
    fn event_call(&self, numbers: &Range<usize>, cursors: Option<Range<Cursor>>) -> Call {
        let call = &self.attempt.call;
        Call {
            task_id: format!("{}.{}-{}", call.task_id, numbers.start, numbers.end),
            cursors: cursors.unwrap_or(call.cursors.start..call.cursors.start),
            ..call.clone()
        }
    }

    fn rule_out_outage(&mut self) -> Result<(), CallError> {
        let event_call = self.event_call(&(0..0), None);
        match (self.pass)(self.attempt, &event_call, &|| Box::new(iter::empty()), 0) {
            Err(CallError::Function(cause)) => Err(CallError::External(format!(
                "a call with no records fails too, so this is an outage and no record is set \
                 aside: {cause}"
            ))),
            other => other.map(drop),
        }
    }

    /// Calls the function on each half of the records `numbers`, which have failed together.
    fn bisect(&mut self, numbers: Range<usize>, cause: String) -> Result<(), CallError> {
        if numbers.len() <= 1 {
            return self.dead_letter(&numbers, cause);
        }
        let middle = numbers.start.midpoint(numbers.end);
        for half in [numbers.start..middle, middle..numbers.end] {
            match self.call(&half) {
                Err(CallError::Function(cause)) => self.bisect(half, cause)?,
                other => other?,
            }
        }
        Ok(())
    }

    fn call(&mut self, numbers: &Range<usize>) -> Result<(), CallError> {
        let part = self.records.part(self.attempt, numbers)?;
        let event_call = self.event_call(numbers, part.cursors());
        let PassOutput { output, dead_letters, rules } = &mut self.output;
        let pass = (self.pass)(self.attempt, &event_call, &|| part.read(), dead_letters.count)?;
        rules.add(&pass.rules);
        dead_letters.count = pass.dead_letters.count;
        dead_letters.buffer.append(&pass.dead_letters.buffer)?;
        output.append(&pass.output)
    }

    fn dead_letter(&mut self, number: &Range<usize>, reason: String) -> Result<(), CallError> {
        // The function may have gone down since the search began.
        self.rule_out_outage()?;
        let part = self.records.part(self.attempt, number)?;
        let Some(placed) = part.read().next() else { return Err(CallError::Function(reason)) };
        let (cursor, record) = placed?;
        let failure = RecordFailure { row: 0, reason };
        self.output.dead_letters.add(&self.attempt.call, cursor, &record.decode()?, &[failure])
    }
}
