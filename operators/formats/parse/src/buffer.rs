//! An input as a buffer of text that is filled at one end and consumed at the other. It keeps the
//! position of the consumed end in the input's own bytes, whatever their encoding.

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;
use std::{mem, thread};

use encoding_rs::{Encoding, UTF_8};
use xxhash_rust::xxh3::xxh3_64;

use crate::clock::WallClock;
use crate::content::{ArchiveState, Content, Opened, Stream, read_some};
use crate::formats::lines::count_line_ends;
use crate::position::{Layout, ReadPosition};
use crate::report::InputError;
use crate::transcode::Transcoder;

/// The longest that one fill waits on a pipe.
const LIVE_WAIT: Duration = Duration::from_millis(100);
/// A pipe's usual capacity, and how many such reads may wait to be taken.
const LIVE_READ_BYTES: usize = 64 << 10;
const LIVE_READS_MAX: usize = 16;

enum Source {
    Blocking(Stream),
    Live(Receiver<io::Result<Vec<u8>>>),
    /// No more bytes will come in this read.
    Ended,
}

pub(crate) struct InputBuffer {
    source: Source,
    archive: Option<Arc<ArchiveState>>,
    finished: bool,
    /// Why the source ended, if not by reaching its end.
    pub failure: Option<InputError>,
    /// Read and not yet consumed.
    text: Vec<u8>,
    clock: WallClock,
    /// How long fills have waited on the pipe since it last gave bytes.
    idle_time: Duration,
    transcoder: Option<Transcoder>,
    carriage_returns: bool,
    offset: u64,
    line: u64,
    /// The bytes just before `offset`.
    checked: Vec<u8>,
    reported_bytes: u64,
}

impl InputBuffer {
    /// Opens `content` at `resume`, having checked that the position belongs to it.
    pub fn open(
        content: Content,
        resume: &ReadPosition,
        finished: bool,
        clock: WallClock,
    ) -> Result<Self, InputError> {
        let checked_from = resume.offset.saturating_sub(ReadPosition::CHECKED_BYTES as u64);
        let Opened { mut stream, offset, archive, is_live } =
            Opened::new(content, checked_from).map_err(InputError::Io)?;
        let mut checked = Vec::new();
        let reached = io::copy(&mut (&mut stream).take(checked_from - offset), &mut io::sink())
            .and_then(|_| {
                (&mut stream).take(resume.offset - checked_from).read_to_end(&mut checked)
            });
        let mut input = Self {
            source: Source::Ended,
            reported_bytes: if archive.is_some() { 0 } else { resume.offset },
            archive,
            finished,
            failure: None,
            text: Vec::new(),
            clock,
            idle_time: Duration::ZERO,
            transcoder: None,
            carriage_returns: false,
            offset: resume.offset,
            line: resume.line,
            checked,
        };
        match reached {
            Err(error) => input.fail(error),
            Ok(_) if resume.offset > 0 && xxh3_64(&input.checked) != resume.checksum => {
                return Err(InputError::NotTheSameContent);
            }
            Ok(_) if is_live => {
                input.source = Source::Live(spawn_pipe_reader(stream).map_err(InputError::Io)?)
            }
            Ok(_) => input.source = Source::Blocking(stream),
        }
        Ok(input)
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// Whether this read will see no more text.
    pub fn has_ended(&self) -> bool {
        matches!(self.source, Source::Ended)
    }

    /// Whether the text runs to the true end of the input, which ends a last line too.
    pub fn is_complete(&self) -> bool {
        self.has_ended() && self.finished && self.failure.is_none()
    }

    /// Whether the input is finished, but its end cannot be read.
    pub fn is_truncated(&self) -> bool {
        self.finished && matches!(self.failure, Some(InputError::BrokenArchive(_)))
    }

    /// How long a pipe has given no bytes. Zero for other inputs.
    pub fn idle_time(&self) -> Duration {
        self.idle_time
    }

    /// Reads until there are `want` bytes of text, the input ends, or `LIVE_WAIT` has passed on a pipe.
    pub fn fill(&mut self, want: usize) {
        let started = self.clock.now();
        while self.text.len() < want {
            let held = self.text.len();
            let more = match &mut self.source {
                Source::Ended => return,
                Source::Blocking(stream) => {
                    let missing = want - held;
                    let count = stream.take(missing as u64).read_to_end(&mut self.text);
                    count.map(|count| count == missing)
                }
                Source::Live(reads) => {
                    // If the wall clock steps, either way, this fill only ends early.
                    let waited = self.clock.now().nanos().abs_diff(started.nanos());
                    let Some(wait) = LIVE_WAIT.checked_sub(Duration::from_nanos(waited)) else {
                        return;
                    };
                    match reads.recv_timeout(wait) {
                        Ok(read) => read.map(|bytes| {
                            self.text.extend_from_slice(&bytes);
                            self.idle_time = Duration::ZERO;
                            !bytes.is_empty()
                        }),
                        Err(RecvTimeoutError::Timeout) => {
                            self.idle_time += wait;
                            return;
                        }
                        Err(RecvTimeoutError::Disconnected) => Err(ErrorKind::BrokenPipe.into()),
                    }
                }
            };
            match more {
                Ok(true) => {}
                Ok(false) => self.source = Source::Ended,
                Err(error) => self.fail(error),
            }
            self.translate_from(held);
        }
    }

    fn fail(&mut self, error: io::Error) {
        self.source = Source::Ended;
        self.failure = match &self.archive {
            Some(archive) if !self.finished && archive.is_cut_off(&error) => None,
            Some(archive) => Some(archive.classify(error)),
            None => Some(InputError::Io(error)),
        };
    }

    /// Takes the text that is held, and all that follows, to be in `encoding`.
    pub fn decode_as(&mut self, encoding: &'static Encoding) {
        if encoding != UTF_8 {
            self.transcoder = Some(Transcoder::new(encoding));
            self.translate_from(0);
        }
    }

    /// From here on a carriage return reads as a line feed.
    pub fn end_lines_at_carriage_returns(&mut self) {
        self.carriage_returns = true;
        if self.transcoder.is_some() {
            replace_carriage_returns(&mut self.text);
        } else {
            // The checksum is of the bytes as they were, and a transcoder keeps those.
            self.transcoder = Some(Transcoder::new(UTF_8));
            self.translate_from(0);
        }
    }

    fn translate_from(&mut self, start: usize) {
        let is_last = self.is_complete();
        if let Some(transcoder) = &mut self.transcoder {
            transcoder.decode_in_place(&mut self.text, start, is_last);
        }
        if self.carriage_returns {
            replace_carriage_returns(&mut self.text[start..]);
        }
    }

    /// Consumes `length` bytes of text and returns them. `spare` is reused to hold the rest.
    pub fn take(&mut self, length: usize, mut spare: Vec<u8>) -> Vec<u8> {
        spare.clear();
        spare.extend_from_slice(&self.text[length..]);
        let mut taken = mem::replace(&mut self.text, spare);
        taken.truncate(length);
        self.line += count_line_ends(&taken);

        let original = self.transcoder.as_mut().map(|transcoder| transcoder.consume(length));
        let bytes = original.as_ref().unwrap_or(&taken);
        self.offset += bytes.len() as u64;
        self.checked
            .extend_from_slice(&bytes[bytes.len().saturating_sub(ReadPosition::CHECKED_BYTES)..]);
        self.checked.drain(..self.checked.len().saturating_sub(ReadPosition::CHECKED_BYTES));
        taken
    }

    pub fn discard(&mut self, length: usize) {
        if length > 0 {
            self.take(length, Vec::new());
        }
    }

    /// The number of the line in which the text starts.
    pub fn line(&self) -> u64 {
        self.line + 1
    }

    /// The position at which the text starts.
    pub fn position(&self, layout: Arc<Layout>) -> ReadPosition {
        ReadPosition {
            offset: self.offset,
            line: self.line,
            checksum: xxh3_64(&self.checked),
            layout,
        }
    }

    /// The bytes of the input, as it is stored, that have been used since the last call.
    pub fn take_progress(&mut self) -> u64 {
        let used = self.archive.as_ref().map_or(self.offset, |archive| archive.bytes_read());
        used - mem::replace(&mut self.reported_bytes, used)
    }
}

fn replace_carriage_returns(text: &mut [u8]) {
    text.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
}

/// Reads a pipe on a thread of its own, since a read cannot be given a deadline. An empty read is
/// the end. Nobody waits for the thread: it stops at its first read after the receiver has gone.
fn spawn_pipe_reader(mut pipe: Stream) -> io::Result<Receiver<io::Result<Vec<u8>>>> {
    let (sender, reads) = sync_channel(LIVE_READS_MAX);
    thread::Builder::new().name("read-pipe".into()).spawn(move || {
        let mut buffer = vec![0; LIVE_READ_BYTES];
        loop {
            let read = read_some(&mut pipe, &mut buffer).map(|count| buffer[..count].to_vec());
            let more = read.as_ref().is_ok_and(|bytes| !bytes.is_empty());
            if sender.send(read).is_err() || !more {
                return;
            }
        }
    })?;
    Ok(reads)
}
