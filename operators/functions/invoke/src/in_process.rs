//! VRL and templates over batches. They say which records fail, so nothing is tried twice.

use std::ops::ControlFlow;
use std::time::Instant;

use logferry_record::{Batch, Cursor, StoredBatch};
use logferry_transform::{Failure, Program};

use crate::attempt::{Attempt, Fault};
use crate::dead_letters::DeadLetters;
use crate::{Finished, Outcome, SpillBuffer};

/// Puts `batch` through `program` into `output`. `on_failures` decides whether the run goes on.
pub(crate) fn transform(
    attempt: &mut Attempt,
    program: &Program,
    batch: StoredBatch,
    output: &mut SpillBuffer,
    on_failures: impl FnOnce(&Attempt, &Batch, &[Failure]) -> Result<(), Fault>,
) -> Result<(), Fault> {
    if program.is_identity() {
        batch.verify()?;
        return output.push(batch);
    }
    let started = Instant::now();
    let batch = batch.decode()?;
    let made = program.run(&batch);
    attempt.spent += started.elapsed();
    for line in &made.log {
        attempt.log.write_line(line);
    }
    on_failures(attempt, &batch, &made.failures)?;
    if attempt.spent > attempt.call.timeout {
        return Err(attempt.timed_out("the function"));
    }
    output.extend(made.batches)
}

/// The output of a function's first program, whose failures are known to be input records.
pub(crate) struct Made {
    pub output: SpillBuffer,
    pub dead_letters: DeadLetters,
}

impl Made {
    pub fn new(attempt: &Attempt, is_last: bool, earlier_dead_letters: usize) -> Self {
        let dead_letters = DeadLetters::new(attempt, earlier_dead_letters);
        Self { output: attempt.output(is_last), dead_letters }
    }

    pub fn push(
        &mut self,
        attempt: &mut Attempt,
        program: &Program,
        (cursor, batch): (Cursor, StoredBatch),
    ) -> Result<(), Fault> {
        transform(attempt, program, batch, &mut self.output, |attempt, batch, failures| {
            self.dead_letters.add(&attempt.call, cursor, batch, failures)
        })
    }

    pub fn into_outcome(self) -> Outcome {
        Outcome { output: self.output, dead_letters: self.dead_letters.pile }
    }
}

/// An attempt of an in-process function. Only the time inside [`Self::push`] counts for its timeout.
pub struct Run {
    attempt: Attempt,
    program: Program,
    made: Result<Made, Fault>,
}

impl Run {
    pub(crate) fn new(attempt: Attempt, program: Program) -> Self {
        Self { made: Ok(Made::new(&attempt, true, 0)), attempt, program }
    }

    /// Takes the range's next batch, whose first group is at `cursor`. A break means it has failed.
    pub fn push(&mut self, cursor: Cursor, batch: StoredBatch) -> ControlFlow<()> {
        if let Ok(made) = &mut self.made
            && let Err(fault) = made.push(&mut self.attempt, &self.program, (cursor, batch))
        {
            self.made = Err(fault);
        }
        if self.made.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    /// Ends the range.
    pub fn finish(self) -> Finished {
        self.attempt.finish(self.made.map(Made::into_outcome))
    }
}
