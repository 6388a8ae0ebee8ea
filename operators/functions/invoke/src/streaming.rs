//! Streams JSON Lines to a command or a URL and back, a batch at a time in each direction.
//!
//! Input is read and encoded on a thread of its own, so a slow read delays neither the function's
//! output nor its timeout.

use std::{io, panic, thread};

use bytes::Bytes;
use logferry_encode::{JsonOptions, write_json_lines};
use logferry_parse::{JsonLines, LineError};
use logferry_record::{Cursor, StoredBatch, Timestamp};
use logferry_runtime::{Clock, SystemClock, runtime};
use tokio::sync::{mpsc, oneshot};

use crate::attempt::Attempt;
use crate::error::CallError;
use crate::log::Log;
use crate::spill::SpillBuffer;

pub(crate) type Batches<'a> = Box<dyn Iterator<Item = Result<StoredBatch, CallError>> + Send + 'a>;
/// Batches, each with the cursor of its first group.
pub(crate) type CursorBatches<'a> =
    Box<dyn Iterator<Item = Result<(Cursor, StoredBatch), CallError>> + Send + 'a>;

/// The function's input. After an error it must be cut off, not ended as if it were whole.
pub(crate) type Lines = mpsc::Receiver<io::Result<Bytes>>;

pub(crate) fn lines_of(batch: &StoredBatch) -> Result<Bytes, CallError> {
    let options = JsonOptions { metadata: true, tags: true, nanos: true };
    let mut lines = Vec::new();
    write_json_lines(&batch.decode()?, &options, &mut lines);
    Ok(lines.into())
}

/// Parses what a function returns into batches.
pub(crate) struct OutputParser<'a> {
    label: &'a str,
    parser: JsonLines,
    default_time: Timestamp,
    output: &'a mut SpillBuffer,
}

impl<'a> OutputParser<'a> {
    pub fn new(label: &'a str, default_time: Timestamp, output: &'a mut SpillBuffer) -> Self {
        Self { label, parser: JsonLines::default(), default_time, output }
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<(), CallError> {
        if !self.output.keeps() {
            return Ok(());
        }
        let parsed = self.parser.push(bytes);
        self.keep(parsed)
    }

    pub fn finish(mut self) -> Result<(), CallError> {
        let parsed = std::mem::take(&mut self.parser).finish();
        self.keep(parsed)
    }

    fn keep(&mut self, parsed: Result<Vec<StoredBatch>, LineError>) -> Result<(), CallError> {
        let batches = parsed.map_err(|LineError { line, cause }| {
            CallError::Function(format!(
                "{} returned a line that is no record (line {line}: {cause}); \
                 it must return one JSON object a line and nothing else",
                self.label
            ))
        })?;
        let default_time = Some(self.default_time);
        self.output.extend(batches.into_iter().map(|batch| StoredBatch { default_time, ..batch }))
    }
}

/// Encodes `batches` into `lines`, until they end or the call is `done`.
fn feed(
    batches: &mut Batches<'_>,
    lines: mpsc::Sender<io::Result<Bytes>>,
    mut done: oneshot::Receiver<()>,
) -> Result<(), CallError> {
    let mut send = |piece| {
        runtime().block_on(async {
            tokio::select! {
                sent = lines.send(piece) => sent.is_ok(),
                _ = &mut done => false,
            }
        })
    };
    for batch in batches {
        let piece = batch.and_then(|batch| lines_of(&batch)).inspect_err(|_| {
            send(Err(io::Error::other("the input could not be read")));
        })?;
        if !send(Ok(piece)) {
            break;
        }
    }
    Ok(())
}

/// Runs `communicate` with the lines of `batches`, and drops it at the timeout or at shutdown.
pub(crate) fn exchange(
    attempt: &mut Attempt,
    label: &str,
    mut batches: Batches<'_>,
    communicate: impl AsyncFnOnce(Lines, &mut Log) -> Result<(), CallError>,
) -> Result<(), CallError> {
    let (sender, lines) = mpsc::channel(1);
    let (running, done) = oneshot::channel();
    let (started, time_left) = (SystemClock.instant(), attempt.time_left());
    let result = thread::scope(|scope| {
        let feeder = thread::Builder::new().name("logferry-feed".into());
        let feeder = feeder
            .spawn_scoped(scope, || feed(&mut batches, sender, done))
            .map_err(|error| CallError::External(format!("cannot start a thread: {error}")))?;
        let result = runtime().block_on(async {
            tokio::select! {
                biased;
                () = attempt.shutdown.clone().cancelled() => None,
                result = tokio::time::timeout(time_left, communicate(lines, &mut attempt.log)) => result.ok(),
            }
        });
        drop(running);
        feeder.join().unwrap_or_else(|panic| panic::resume_unwind(panic)).map(|()| result)
    })?;
    attempt.spent += SystemClock.elapsed(started);
    if attempt.shutdown.is_cancelled() {
        return Err(CallError::External(format!(
            "{label} was stopped by a shutdown; it will run again"
        )));
    }
    result.ok_or_else(|| attempt.timed_out(label))??;
    // Whether an unreadable range fails must not depend on how soon the function stopped reading.
    batches.try_for_each(|batch| batch.map(drop))
}
