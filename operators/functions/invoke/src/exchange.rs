//! JSON Lines to a function outside the process and back, a batch at a time in each direction.
//!
//! Input is read and encoded on a thread of its own, so a slow read delays neither the function's
//! output nor its timeout.

use std::time::Instant;
use std::{io, panic, thread};

use bytes::Bytes;
use logferry_encode::{JsonOptions, write_json_lines};
use logferry_parse::{JsonLines, LineError};
use logferry_record::{StoredBatch, Timestamp};
use logferry_runtime::runtime;
use tokio::sync::{mpsc, oneshot};

use crate::SpillBuffer;
use crate::attempt::{Attempt, Fault};
use crate::log::Log;

pub(crate) type Batches<'a> = Box<dyn Iterator<Item = Result<StoredBatch, Fault>> + Send + 'a>;
/// The function's input. After an error it must be cut off, not ended as if it were whole.
pub(crate) type Lines = mpsc::Receiver<io::Result<Bytes>>;

pub(crate) fn lines_of(batch: &StoredBatch) -> Result<Bytes, Fault> {
    let options = JsonOptions { metadata: true, tags: true, nanos: true };
    let mut lines = Vec::new();
    write_json_lines(&batch.decode()?, &options, &mut lines);
    Ok(lines.into())
}

/// Collects what a function returns.
pub(crate) struct Answer<'a> {
    label: &'a str,
    parser: JsonLines,
    default_time: Timestamp,
    output: &'a mut SpillBuffer,
}

impl<'a> Answer<'a> {
    pub fn new(label: &'a str, default_time: Timestamp, output: &'a mut SpillBuffer) -> Self {
        Self { label, parser: JsonLines::default(), default_time, output }
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        if !self.output.keeps() {
            return Ok(());
        }
        let parsed = self.parser.push(bytes);
        self.keep(parsed)
    }

    pub fn finish(mut self) -> Result<(), Fault> {
        let parsed = std::mem::take(&mut self.parser).finish();
        self.keep(parsed)
    }

    fn keep(&mut self, parsed: Result<Vec<StoredBatch>, LineError>) -> Result<(), Fault> {
        let batches = parsed.map_err(|LineError { line, cause }| {
            Fault::Function(format!(
                "{} returned a line that is no record (line {line}: {cause}); \
                 it must return one JSON object a line and nothing else",
                self.label
            ))
        })?;
        let default_time = Some(self.default_time);
        self.output.extend(batches.into_iter().map(|batch| StoredBatch { default_time, ..batch }))
    }
}

fn feed(
    batches: &mut Batches<'_>,
    lines: mpsc::Sender<io::Result<Bytes>>,
    mut over: oneshot::Receiver<()>,
) -> Result<(), Fault> {
    let mut send = |piece| {
        runtime().block_on(async {
            tokio::select! {
                sent = lines.send(piece) => sent.is_ok(),
                _ = &mut over => false,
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

/// Runs `talk` with the lines of `batches`, and drops it at the timeout or at shutdown.
pub(crate) fn exchange(
    attempt: &mut Attempt,
    label: &str,
    mut batches: Batches<'_>,
    talk: impl AsyncFnOnce(Lines, &mut Log) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let (sender, lines) = mpsc::channel(1);
    let (talking, over) = oneshot::channel();
    let (started, time_left) = (Instant::now(), attempt.call.timeout.saturating_sub(attempt.spent));
    let talked = thread::scope(|scope| {
        let feeder = thread::Builder::new().name("logferry-feed".into());
        let feeder = feeder
            .spawn_scoped(scope, || feed(&mut batches, sender, over))
            .map_err(|error| Fault::Other(format!("cannot start a thread: {error}")))?;
        let talked = runtime().block_on(async {
            tokio::select! {
                biased;
                () = attempt.shutdown.clone().begins() => None,
                talked = tokio::time::timeout(time_left, talk(lines, &mut attempt.log)) => talked.ok(),
            }
        });
        drop(talking);
        feeder.join().unwrap_or_else(|panic| panic::resume_unwind(panic)).map(|()| talked)
    })?;
    attempt.spent += started.elapsed();
    if attempt.shutdown.has_begun() {
        return Err(Fault::Other(format!("{label} was stopped by a shutdown; it will run again")));
    }
    talked.ok_or_else(|| attempt.timed_out(label))??;
    // Whether an unreadable range fails must not depend on how soon the function stopped reading.
    batches.try_for_each(|batch| batch.map(drop))
}
