//! Cuts an input into blocks of whole records, which can then be parsed in any order. This is the
//! only sequential part of a read.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8};

use crate::buffer::InputBuffer;
use crate::detect::{self, Extent, Sample};
use crate::formats::containers::Closing;
use crate::formats::{Continuation, Cut, OversizeRecord, Preamble, Syntax};
use crate::limits::{RECORD_BYTES_MAX, WINDOW_BYTES_MAX};
use crate::options::Settings;
use crate::position::{Layout, ReadPosition};
use crate::reader::Ending;
use crate::report::{Counts, InputError, Notice, NoticeKind};

/// A multiline record ends once its pipe has been idle for this long.
const QUIET_AFTER: Duration = Duration::from_secs(1);
/// How much of a file's start is sampled first.
const SAMPLE_BYTES: usize = 64 << 10;

/// Whole records, with what was skipped on the way to them.
pub(crate) struct Block {
    pub text: Vec<u8>,
    pub cut: Cut,
    pub first_line: u64,
    /// As it is before the text.
    pub layout: Arc<Layout>,
    pub end: ReadPosition,
    pub input_bytes: u64,
    pub counts: Counts,
    pub notices: Vec<Notice>,
    /// Whether at least a full block was buffered, so that more threads would help.
    pub is_busy: bool,
}

pub(crate) struct Framer<'a> {
    settings: &'a Settings,
    input: InputBuffer,
    layout: Arc<Layout>,
    block_bytes: usize,
    ending: Ending,
    /// For the next block.
    counts: Counts,
    notices: Vec<Notice>,
}

impl<'a> Framer<'a> {
    /// Learns the input's layout, from `resume` or from its start. `None` means that too little
    /// has been written to tell.
    pub fn start(
        settings: &'a Settings,
        name: &str,
        mut input: InputBuffer,
        resume: &ReadPosition,
        block_bytes: usize,
        ending: Ending,
    ) -> Result<Option<Self>, InputError> {
        let mut layout = Layout::clone(&resume.layout);
        if resume.offset == 0 {
            layout.mark = take_byte_order_mark(&mut input).map(|mark| mark.name().to_owned());
        }
        let marked = layout.mark.as_ref().and_then(|name| Encoding::for_label(name.as_bytes()));
        input.decode_as(marked.or(settings.encoding).unwrap_or(UTF_8));
        if layout.carriage_returns {
            input.end_lines_at_carriage_returns();
        }
        let (mut counts, mut notices) = (Counts::default(), Vec::<Notice>::new());
        if layout.syntax == Syntax::Blank {
            let Some(start) = detect_start(settings, name, &mut input, &mut layout)? else {
                return input.failure.map_or(Ok(None), Err);
            };
            (layout.syntax, counts, notices) = (start.syntax, start.counts, start.notices);
            notices.iter_mut().for_each(|notice| notice.line += input.line() - 1);
            input.discard(start.preamble_bytes);
        } else if let Some(edited) = settings.format.and_then(Syntax::without_header) {
            layout.syntax = edited;
        }
        Ok(Some(Self {
            settings,
            input,
            layout: layout.shared(),
            block_bytes,
            ending,
            counts,
            notices,
        }))
    }

    /// The next block, whose text may reuse `spare`. `None` at the end, or once `stop` is set.
    pub fn next(&mut self, spare: Vec<u8>, stop: &AtomicBool) -> Option<Block> {
        // After a long record more than a block may be held; taking it at once saves copying.
        let held = self.input.text().len();
        let mut want = if held > 16 * SAMPLE_BYTES { held } else { 0 }.max(self.block_bytes);
        let mut tried = None;
        // Double the window until it holds a whole record. `tried` avoids scanning the same text
        // again while a pipe is idle.
        let cut = loop {
            if stop.load(Ordering::Relaxed) {
                return None;
            }
            want = want.min(WINDOW_BYTES_MAX);
            self.input.fill(want);
            let text = self.input.text();
            let window = &text[..text.len().min(want)];
            let continuation =
                if window.len() < text.len() { Continuation::Open } else { self.continuation() };
            let closing = if window.len() < text.len() { Closing::Nothing } else { self.closing() };
            if tried.replace((window.len(), continuation)) != Some((window.len(), continuation)) {
                let mut cut = self.layout.syntax.cut(self.settings, window, continuation);
                if cut.length > 0 {
                    cut.closing = closing;
                    break cut;
                }
            }
            if self.layout.open.is_changed_by(closing) {
                break Cut::closing(closing);
            }
            if window.len() == WINDOW_BYTES_MAX {
                match self.layout.syntax.oversize(self.settings, window) {
                    Ok(cut) => break cut,
                    Err(record) => break self.refuse(record, stop).then(Cut::default)?,
                }
            } else if window.len() == want {
                want *= 2;
            } else if self.counts != Counts::default() {
                // A header with no rows yet is progress too.
                break Cut::default();
            } else if self.input.has_ended() {
                return None;
            }
        };
        let is_busy = self.input.text().len() >= self.block_bytes;
        let (first_line, layout) = (self.input.line(), self.layout.clone());
        let text = self.input.take(cut.length, spare);
        let after = layout.syntax.after(self.settings, &text, &cut, first_line, &layout.open);
        if let Some((syntax, open)) = after {
            self.layout = Arc::new(Layout { syntax, open, mark: layout.mark.clone(), ..*layout });
        }
        Some(Block {
            first_line,
            text,
            cut,
            layout,
            end: self.input.position(self.layout.clone()),
            input_bytes: self.input.take_progress(),
            counts: mem::take(&mut self.counts),
            notices: mem::take(&mut self.notices),
            is_busy,
        })
    }

    /// Why the blocks ran out, if not because the input did.
    pub fn into_failure(self) -> Option<InputError> {
        self.input.failure
    }

    fn continuation(&self) -> Continuation {
        let is_quiet = self.input.idle_time() >= QUIET_AFTER && self.input.text().ends_with(b"\n");
        if self.input.is_complete() {
            Continuation::Complete
        } else if is_quiet || self.input.is_truncated() {
            Continuation::Quiet
        } else {
            Continuation::Open
        }
    }

    /// What the end of the buffered text ends in a container's log.
    fn closing(&self) -> Closing {
        let is_at_end = self.input.is_complete() || self.input.is_truncated();
        match self.ending {
            _ if !matches!(self.layout.syntax, Syntax::Container(_)) => Closing::Nothing,
            Ending::Final if is_at_end => Closing::All,
            Ending::Pause if is_at_end => Closing::Records,
            _ if self.input.idle_time() >= QUIET_AFTER => Closing::Records,
            _ => Closing::Nothing,
        }
    }

    /// Skips a record that is too long, a block at a time. False if its end is not there
    /// yet, which leaves it to a later read.
    fn refuse(&mut self, mut record: OversizeRecord, stop: &AtomicBool) -> bool {
        let line = self.input.line();
        loop {
            let end = record.end(self.input.text());
            self.input.discard(end.unwrap_or(self.input.text().len()));
            if end.is_some() || self.input.is_complete() {
                break;
            }
            if self.input.has_ended() || stop.load(Ordering::Relaxed) {
                self.counts = Counts::default();
                return false;
            }
            self.input.fill(self.block_bytes.max(SAMPLE_BYTES));
        }
        self.counts.lines += 1;
        self.counts.refused += 1;
        let limit = RECORD_BYTES_MAX >> 20;
        let cause = format!("the record is longer than the limit of {limit} MiB and is not stored");
        self.notices.push(Notice::new(NoticeKind::Refused, line, cause));
        true
    }
}

fn take_byte_order_mark(input: &mut InputBuffer) -> Option<&'static Encoding> {
    while input.text().len() < 3 && !input.text().contains(&b'\n') && !input.has_ended() {
        input.fill(3);
    }
    let (encoding, length) = Encoding::for_bom(input.text())?;
    input.discard(length);
    Some(encoding)
}

/// Samples more and more of the input until its syntax is detected, or the input ends.
fn detect_start(
    settings: &Settings,
    name: &str,
    input: &mut InputBuffer,
    layout: &mut Layout,
) -> Result<Option<Preamble>, InputError> {
    let (mut want, mut tried) = (SAMPLE_BYTES, None);
    loop {
        input.fill(want);
        detect::check_is_text(input.text()).map_err(InputError::NothingParses)?;
        // A log that was truncated under its writer starts with a hole.
        let hole = input.text().iter().take_while(|&&byte| byte == 0).count();
        if hole > 0 {
            input.discard(hole);
            continue;
        }
        let length = input.text().len().min(want);
        let extent = if input.is_complete() && length == input.text().len() {
            Extent::All
        } else if length < want {
            Extent::SoFar
        } else {
            Extent::Part
        };
        if extent != Extent::SoFar && detect::has_only_carriage_returns(&input.text()[..length]) {
            layout.carriage_returns = true;
            input.end_lines_at_carriage_returns();
        }
        if tried.replace((length, extent)) != Some((length, extent)) {
            let sample = Sample { settings, name, text: &input.text()[..length], extent };
            if let Some(start) = sample.detect().map_err(InputError::NothingParses)? {
                return Ok(Some(start));
            }
        }
        if extent == Extent::Part {
            want = (want * 4).min(WINDOW_BYTES_MAX);
        } else if input.has_ended() {
            return Ok(None);
        }
    }
}
