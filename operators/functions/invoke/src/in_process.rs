//! VRL and templates over batches. They report each failing record, so no bisection is needed.

use std::ops::ControlFlow;

use logferry_record::{Batch, Cursor, RuleCounts, StoredBatch};
use logferry_transform::RecordFailure;

use crate::attempt::Attempt;
use crate::call::{CallOutput, CallResult};
use crate::dead_letters::DeadLetters;
use crate::error::CallError;
use crate::spill::SpillBuffer;
use crate::steps::Steps;

/// Puts `batch` through `steps` into `output`. `on_failures` decides whether the run goes on.
pub(crate) fn transform(
    attempt: &mut Attempt,
    steps: &Steps,
    batch: StoredBatch,
    output: &mut SpillBuffer,
    on_failures: impl FnOnce(&Attempt, &Batch, &[RecordFailure]) -> Result<(), CallError>,
) -> Result<RuleCounts, CallError> {
    if steps.is_identity() {
        batch.verify()?;
        return output.push(batch).map(|()| RuleCounts::default());
    }
    let result = steps.run(attempt, &batch, output)?;
    for line in &result.log {
        attempt.log.write_line(line);
    }
    if !result.failures.is_empty() {
        on_failures(attempt, &batch.decode()?, &result.failures)?;
    }
    if result.timed_out || attempt.time_left().is_zero() {
        return Err(attempt.timed_out("the function"));
    }
    Ok(result.rules)
}

/// The output of a function's first program, whose failures are known to be input records.
pub(crate) struct PassOutput {
    pub output: SpillBuffer,
    pub dead_letters: DeadLetters,
    pub rules: RuleCounts,
}

impl PassOutput {
    pub fn new(attempt: &Attempt, is_last: bool, earlier_dead_letters: usize) -> Self {
        let dead_letters = DeadLetters::new(attempt, earlier_dead_letters);
        Self { output: attempt.output(is_last), dead_letters, rules: RuleCounts::default() }
    }

    pub fn push(
        &mut self,
        attempt: &mut Attempt,
        steps: &Steps,
        (cursor, batch): (Cursor, StoredBatch),
    ) -> Result<(), CallError> {
        let rules =
            transform(attempt, steps, batch, &mut self.output, |attempt, batch, failures| {
                self.dead_letters.add(&attempt.call, cursor, batch, failures)
            })?;
        self.rules.add(&rules);
        Ok(())
    }

    pub fn into_output(self) -> CallOutput {
        CallOutput {
            output: self.output,
            dead_letters: self.dead_letters.buffer,
            rules: self.rules,
        }
    }
}

/// An attempt of an in-process function. Only the time inside [`Self::push`] counts for its timeout.
pub struct InProcessCall {
    attempt: Attempt,
    steps: Steps,
    pass: Result<PassOutput, CallError>,
}

impl InProcessCall {
    pub(crate) fn new(attempt: Attempt, steps: Steps) -> Self {
        Self { pass: Ok(PassOutput::new(&attempt, true, 0)), attempt, steps }
    }

    /// Takes the range's next batch, whose first group is at `cursor`. A break means it has failed.
    pub fn push(&mut self, cursor: Cursor, batch: StoredBatch) -> ControlFlow<()> {
        if let Ok(pass) = &mut self.pass
            && let Err(error) = pass.push(&mut self.attempt, &self.steps, (cursor, batch))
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
