//! Dead letters: an input record, whole, followed by four fields that say why it is one.
//!
//! The four always come last, so they are told from an original's fields of the same names.

use logferry_record::{Batch, BatchBuilder, BatchError, Cursor, Record, StoredBatch, Value};
use logferry_transform::RecordFailure;

use crate::attempt::Attempt;
use crate::call::Call;
use crate::error::CallError;
use crate::spill::SpillBuffer;

const JOB: &str = "__job__";
const ADDED: [&str; 4] = ["__error__", JOB, "__shard__", "__cursor__"];

/// The cursor of the group that holds `row`, in a batch that starts at `first`.
pub(crate) fn cursor_of(batch: &Batch, first: Cursor, row: usize) -> Cursor {
    first.after(batch.groups().take_while(|group| group.rows.end <= row).count() as u32)
}

pub(crate) struct DeadLetters {
    pub buffer: SpillBuffer,
    /// These, and those that the attempt had before them.
    pub count: usize,
}

impl DeadLetters {
    pub fn new(attempt: &Attempt, earlier: usize) -> Self {
        Self { buffer: attempt.spill_buffer(), count: earlier }
    }

    /// Sets `failures` aside, or fails if the call allows no more. `batch` starts at `first`.
    pub fn add(
        &mut self,
        call: &Call,
        first: Cursor,
        batch: &Batch,
        failures: &[RecordFailure],
    ) -> Result<(), CallError> {
        let Some(RecordFailure { row, reason }) = failures.first() else { return Ok(()) };
        self.count += failures.len();
        let example = || format!("at cursor {}: {reason}", cursor_of(batch, first, *row));
        match call.dead_letters_max {
            Some(max) if self.count <= max => {}
            Some(max) => {
                return Err(CallError::External(format!(
                    "more than {max} records fail, one {}; fix the function or raise \
                     max_dead_letters",
                    example()
                )));
            }
            None => {
                return Err(CallError::Function(format!(
                    "a record fails {}; fix the function or set on_failure = \"dead_letter\"",
                    example()
                )));
            }
        }

        let (mut builder, mut batches) = (BatchBuilder::default(), Vec::new());
        let mut failures = failures.iter().peekable();
        let group_ends: Vec<usize> = batch.groups().map(|group| group.rows.end).collect();
        let shard = call.shard.to_string();
        batch.for_each_record(|record| {
            let Some(failure) = failures.next_if(|it| it.row == record.row) else { return };
            let group = group_ends.partition_point(|&end| end <= record.row);
            let cursor = first.after(group as u32).to_string();
            let [shard, cursor] = [&shard, &cursor].map(|number| Value::json(number.as_bytes()));
            let values = [Value::text(&failure.reason), Value::text(&call.job), shard, cursor];
            let fields = record.fields().chain(ADDED.into_iter().zip(values));
            builder.push(Some(record.time), record.origin, fields);
            if builder.is_full() {
                batches.extend(builder.finish());
            }
        });
        self.buffer.extend(batches.into_iter().chain(builder.finish()))
    }
}

/// The fields that `record` had before `job` made a dead letter of it, if it did.
fn original<'a>(record: Record<'a>, job: &str) -> Option<Vec<(&'a str, Value<'a>)>> {
    let mut fields: Vec<_> = record.fields().collect();
    for name in ADDED {
        let (_, value) = fields.remove(fields.iter().rposition(|(key, _)| *key == name)?);
        if name == JOB && value.bytes != job.as_bytes() {
            return None;
        }
    }
    Some(fields)
}

/// The original records of those dead letters that are `job`'s, in order.
pub fn original_records(
    dead_letters: &StoredBatch,
    job: &str,
) -> Result<Vec<StoredBatch>, BatchError> {
    let mut builder = BatchBuilder::default();
    dead_letters.decode()?.for_each_record(|record| {
        if let Some(fields) = original(record, job) {
            builder.push(Some(record.time), record.origin, fields);
        }
    });
    Ok(builder.finish().into_iter().collect())
}
