//! Calls a function that has a command or a URL on sample records, for `check --call-functions`.
//!
//! What it returns is shown and then dropped. Each call has a task id that no task will have, so a
//! function that ignores repeats of an id loses nothing to a preview.

use std::iter;

use logferry_home::Job;
use logferry_invoke::{Admission, Call, CallResult, Function, Input};
use logferry_record::{Cursor, ShardId, StoredBatch, Timestamp};
use logferry_transform::{Output, RecordFailure};

use super::definition::EtlSpec;
use crate::sampling::select;

/// The function may have side effects, so it is given few records.
pub(super) const RECORDS_MAX: usize = 100;
const BATCHES_KEPT: usize = 4;

pub(super) fn call(spec: &EtlSpec, job: &Job, now: Timestamp) -> Call {
    Call {
        job: job.name.to_string(),
        project: spec.logstore.project().to_owned(),
        logstore: spec.logstore.name().to_owned(),
        shard: ShardId(0),
        cursors: Cursor(0)..Cursor(0),
        task_id: String::new(),
        first_time: now,
        last_time: now,
        timeout: spec.timeout,
        keeps_output: spec.target.is_some(),
        dead_letters_max: None,
        scratch: std::env::temp_dir(),
    }
}

/// The output for `input`, and how many records that has. The `failures` of the VRL and templates
/// at the start of the list are left out of the call, since one would fail all of it.
pub(super) fn run(
    function: &Function,
    call: &mut Call,
    input: &StoredBatch,
    failures: Vec<RecordFailure>,
) -> Result<(Output, u64), String> {
    let records = input.decode().map_err(|error| error.to_string())?;
    let Some(passing) = select(&records, |row| failures.iter().all(|it| it.row != row)) else {
        return Ok((Output { failures, ..Output::default() }, 0));
    };
    let begin = call.cursors.end;
    call.cursors = begin..begin.after(passing.size.groups);
    call.task_id = format!("preview-{}-{begin}", call.first_time.nanos());
    let input = || -> Input { Box::new(iter::once(Ok((begin, passing.clone())))) };
    let CallResult { result, log } = function.call(call.clone(), Admission::default(), &input);
    let made = result.map_err(|error| format!("on the sample, {error}"))?;
    let sizes = made.output.sizes();
    let batches = (0..sizes.len().min(BATCHES_KEPT)).map(|index| made.output.get(index));
    let output = Output {
        batches: batches.collect::<Result<_, _>>().map_err(|error| error.to_string())?,
        failures,
        rules: made.rules,
        log: log.lines().map(str::to_owned).collect(),
        timed_out: false,
    };
    Ok((output, sizes.iter().map(|(size, ..)| u64::from(size.records)).sum()))
}
