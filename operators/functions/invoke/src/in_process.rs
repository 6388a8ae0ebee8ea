//! VRL and templates over batches. They report each failing record, so no bisection is needed.

use std::ops::ControlFlow;

use logferry_record::{Batch, Cursor, StoredBatch};
use logferry_runtime::{Clock, SystemClock};
use logferry_transform::{Program, RecordFailure};

use crate::attempt::Attempt;
use crate::call::{CallOutput, CallResult};
use crate::dead_letters::DeadLetters;
use crate::error::CallError;
use crate::spill::SpillBuffer;

/// Puts `batch` through `program` into `output`. `on_failures` decides whether the run goes on.
pub(crate) fn transform(
    attempt: &mut Attempt,
    program: &Program,
    batch: StoredBatch,
    output: &mut SpillBuffer,
    on_failures: impl FnOnce(&Attempt, &Batch, &[RecordFailure]) -> Result<(), CallError>,
) -> Result<(), CallError> {
    if program.is_identity() {
        batch.verify()?;
        return output.push(batch);
    }
    let started = SystemClock.instant();
    let batch = batch.decode()?;
    let pass = program.run(&batch);
    attempt.spent += SystemClock.elapsed(started);
    for line in &pass.log {
        attempt.log.write_line(line);
    }
    on_failures(attempt, &batch, &pass.failures)?;
    if attempt.spent > attempt.call.timeout {
        return Err(attempt.timed_out("the function"));
    }
    output.extend(pass.batches)
}

/// The output of a function's first program, whose failures are known to be input records.
pub(crate) struct PassOutput {
    pub output: SpillBuffer,
    pub dead_letters: DeadLetters,
}

impl PassOutput {
    pub fn new(attempt: &Attempt, is_last: bool, earlier_dead_letters: usize) -> Self {
        let dead_letters = DeadLetters::new(attempt, earlier_dead_letters);
        Self { output: attempt.output(is_last), dead_letters }
    }

    pub fn push(
        &mut self,
        attempt: &mut Attempt,
        program: &Program,
        (cursor, batch): (Cursor, StoredBatch),
    ) -> Result<(), CallError> {
        transform(attempt, program, batch, &mut self.output, |attempt, batch, failures| {
            self.dead_letters.add(&attempt.call, cursor, batch, failures)
        })
    }

    pub fn into_output(self) -> CallOutput {
        CallOutput { output: self.output, dead_letters: self.dead_letters.buffer }
    }
}

/// An attempt of an in-process function. Only the time inside [`Self::push`] counts for its timeout.
pub struct InProcessCall {
    attempt: Attempt,
    program: Program,
    pass: Result<PassOutput, CallError>,
}

impl InProcessCall {
    pub(crate) fn new(attempt: Attempt, program: Program) -> Self {
        Self { pass: Ok(PassOutput::new(&attempt, true, 0)), attempt, program }
    }

    /// Takes the range's next batch, whose first group is at `cursor`. A break means it has failed.
    pub fn push(&mut self, cursor: Cursor, batch: StoredBatch) -> ControlFlow<()> {
        if let Ok(pass) = &mut self.pass
            && let Err(error) = pass.push(&mut self.attempt, &self.program, (cursor, batch))
        {
            self.pass = Err(error);
        }
        if self.pass.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    /// Ends the range.
    pub fn finish(self) -> CallResult {
        self.attempt.finish(self.pass.map(PassOutput::into_output))
    }
}
