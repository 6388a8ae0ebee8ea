//! Cuts an input into blocks of whole records, which can then be parsed in any order. This is the
//! only part of a read that runs one step after another.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8};

use crate::feed::Feed;
use crate::formats::{Cut, Oversize, Syntax, Tail};
use crate::limits::{RECORD_BYTES_MAX, WINDOW_BYTES_MAX};
use crate::options::Settings;
use crate::place::{Layout, Place};
use crate::report::{Concern, Counts, Failure, Notice};
use crate::survey::{self, Extent, Sample};

/// After this much silence on a pipe, a multiline record is taken to be over.
const QUIET_AFTER: Duration = Duration::from_secs(1);
/// How much of a file's start is surveyed first.
const SAMPLE_BYTES: usize = 64 << 10;

/// Whole records, with what was passed over on the way to them.
pub(crate) struct Block {
    pub text: Vec<u8>,
    pub cut: Cut,
    pub first_line: u64,
    pub end: Place,
    pub input_bytes: u64,
    pub counts: Counts,
    pub notices: Vec<Notice>,
    /// Whether the input had more to give than one block.
    pub is_busy: bool,
}

pub(crate) struct Framer<'a> {
    settings: &'a Settings,
    feed: Feed,
    layout: Arc<Layout>,
    block_bytes: usize,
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
        mut feed: Feed,
        resume: &Place,
        block_bytes: usize,
    ) -> Result<Option<Self>, Failure> {
        let mut layout = Layout::clone(&resume.layout);
        if resume.offset == 0 {
            layout.mark = take_byte_order_mark(&mut feed).map(|mark| mark.name().to_owned());
        }
        let marked = layout.mark.as_ref().and_then(|name| Encoding::for_label(name.as_bytes()));
        feed.decode_as(marked.or(settings.encoding).unwrap_or(UTF_8));
        if layout.carriage_returns {
            feed.end_lines_at_carriage_returns();
        }
        let (mut counts, mut notices) = (Counts::default(), Vec::<Notice>::new());
        if layout.syntax == Syntax::Blank {
            let Some(start) = survey_start(settings, name, &mut feed, &mut layout)? else {
                return feed.failure.map_or(Ok(None), Err);
            };
            (layout.syntax, counts, notices) = (start.syntax, start.counts, start.notices);
            notices.iter_mut().for_each(|notice| notice.line += feed.line() - 1);
            feed.discard(start.preamble_bytes);
        } else if let Some(edited) = settings.format.and_then(Syntax::without_header) {
            layout.syntax = edited;
        }
        Ok(Some(Self { settings, feed, layout: Arc::new(layout), block_bytes, counts, notices }))
    }

    /// The next block, whose text may reuse `spare`. `None` at the end, or once `stop` is set.
    pub fn next(&mut self, spare: Vec<u8>, stop: &AtomicBool) -> Option<Block> {
        // After a long record more than a block may be held; taking it at once saves copying.
        let held = self.feed.text().len();
        let mut want = if held > 16 * SAMPLE_BYTES { held } else { 0 }.max(self.block_bytes);
        let mut tried = None;
        let cut = loop {
            if stop.load(Ordering::Relaxed) {
                return None;
            }
            want = want.min(WINDOW_BYTES_MAX);
            self.feed.fill(want);
            let text = self.feed.text();
            let window = &text[..text.len().min(want)];
            let tail = if window.len() < text.len() { Tail::Open } else { self.tail() };
            if tried.replace((window.len(), tail)) != Some((window.len(), tail)) {
                let cut = self.layout.syntax.cut(self.settings, window, tail);
                if cut.length > 0 {
                    break cut;
                }
            }
            if window.len() == WINDOW_BYTES_MAX {
                match self.layout.syntax.oversize(window) {
                    Ok(cut) => break cut,
                    Err(record) => break self.refuse(record, stop).then(Cut::default)?,
                }
            } else if window.len() == want {
                want *= 2;
            } else if self.counts != Counts::default() {
                // A header with no rows yet is progress too.
                break Cut::default();
            } else if self.feed.has_ended() {
                return None;
            }
        };
        let is_busy = self.feed.text().len() >= self.block_bytes;
        Some(Block {
            first_line: self.feed.line(),
            text: self.feed.take(cut.length, spare),
            cut,
            end: self.feed.place(self.layout.clone()),
            input_bytes: self.feed.take_progress(),
            counts: mem::take(&mut self.counts),
            notices: mem::take(&mut self.notices),
            is_busy,
        })
    }

    /// Why the blocks ran out, if not because the input did.
    pub fn into_failure(self) -> Option<Failure> {
        self.feed.failure
    }

    fn tail(&self) -> Tail {
        let is_quiet = self.feed.silence() >= QUIET_AFTER && self.feed.text().ends_with(b"\n");
        if self.feed.is_complete() {
            Tail::Complete
        } else if is_quiet || self.feed.is_broken_off() {
            Tail::Quiet
        } else {
            Tail::Open
        }
    }

    /// Passes over a record that is too long, a block at a time. False if its end is not there
    /// yet, which leaves it to a later read.
    fn refuse(&mut self, mut record: Oversize, stop: &AtomicBool) -> bool {
        let line = self.feed.line();
        loop {
            let end = record.end(self.feed.text());
            self.feed.discard(end.unwrap_or(self.feed.text().len()));
            if end.is_some() || self.feed.is_complete() {
                break;
            }
            if self.feed.has_ended() || stop.load(Ordering::Relaxed) {
                self.counts = Counts::default();
                return false;
            }
            self.feed.fill(self.block_bytes.max(SAMPLE_BYTES));
        }
        self.counts.lines += 1;
        self.counts.refused += 1;
        let limit = RECORD_BYTES_MAX >> 20;
        let cause = format!("the record is longer than the limit of {limit} MiB and is not stored");
        self.notices.push(Notice::new(Concern::Refused, line, cause));
        true
    }
}

fn take_byte_order_mark(feed: &mut Feed) -> Option<&'static Encoding> {
    while feed.text().len() < 3 && !feed.text().contains(&b'\n') && !feed.has_ended() {
        feed.fill(3);
    }
    let (encoding, length) = Encoding::for_bom(feed.text())?;
    feed.discard(length);
    Some(encoding)
}

/// Shows the survey more and more of the input until it decides, or no more can be had.
fn survey_start(
    settings: &Settings,
    name: &str,
    feed: &mut Feed,
    layout: &mut Layout,
) -> Result<Option<survey::Start>, Failure> {
    let (mut want, mut tried) = (SAMPLE_BYTES, None);
    loop {
        feed.fill(want);
        survey::check_is_text(feed.text()).map_err(Failure::NothingParses)?;
        // A log that was truncated under its writer starts with a hole.
        let hole = feed.text().iter().take_while(|&&byte| byte == 0).count();
        if hole > 0 {
            feed.discard(hole);
            continue;
        }
        let length = feed.text().len().min(want);
        let extent = if feed.is_complete() && length == feed.text().len() {
            Extent::All
        } else if length < want {
            Extent::SoFar
        } else {
            Extent::Part
        };
        if extent != Extent::SoFar && survey::has_only_carriage_returns(&feed.text()[..length]) {
            layout.carriage_returns = true;
            feed.end_lines_at_carriage_returns();
        }
        if tried.replace((length, extent)) != Some((length, extent)) {
            let sample = Sample { settings, name, text: &feed.text()[..length], extent };
            if let Some(start) = sample.survey().map_err(Failure::NothingParses)? {
                return Ok(Some(start));
            }
        }
        if extent == Extent::Part {
            want = (want * 4).min(WINDOW_BYTES_MAX);
        } else if feed.has_ended() {
            return Ok(None);
        }
    }
}
