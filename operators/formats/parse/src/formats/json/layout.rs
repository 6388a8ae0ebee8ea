//! Reads lines that are laid out like one before them: the same keys, kinds and spacing.
//!
//! A program writes its lines alike, so the text between two values is checked with one
//! comparison, and the records go to their batch a column at a time. A line that differs in any
//! way is left to the scanner, and so the records are always those that the scanner would give.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};
use logferry_record::Kind;

use super::scanner::{object_with, peek, plain_run, skip_literal, skip_value, unescape};
use crate::collector::Collector;
use crate::fields::Fields;
use crate::formats::lines;
use crate::limits::NESTING_MAX;

/// Lines are added this many bytes at a time, which are then still in the processor's cache.
const STEP_BYTES: usize = 16 << 10;
/// Fewer lines do not repay the learning of a layout.
const WORTHWHILE_LINES: u64 = 4;
/// After failures, ever more lines pass before the next try, up to this many.
const PAUSE_LINES_MAX: u32 = 64;

/// The text between two values, or before the first, or after the last.
struct Separator<'a> {
    text: &'a [u8],
    /// Its first 16 bytes, and which of them there are.
    start: u128,
    mask: u128,
}

impl<'a> Separator<'a> {
    fn new(text: &'a [u8]) -> Self {
        let (mut start, length) = ([0; 16], text.len().min(16));
        start[..length].copy_from_slice(&text[..length]);
        let mask = u128::MAX.unbounded_shr(128 - 8 * length as u32);
        Self { text, start: u128::from_le_bytes(start), mask }
    }

    /// The position after it, if it stands at `at`.
    #[inline(always)]
    fn skip(&self, text: &[u8], at: usize) -> Option<usize> {
        let rest = text.get(at..)?;
        let is_there = match rest.first_chunk() {
            Some(&word) if self.text.len() <= 16 => {
                u128::from_le_bytes(word) & self.mask == self.start
            }
            _ => rest.starts_with(self.text),
        };
        is_there.then_some(at + self.text.len())
    }
}

/// Takes the lines of one text that are like the line before them.
pub(super) struct LayoutReader<'a> {
    text: &'a [u8],
    level: Level,
    /// What stands before each value, and whether that value is a string.
    members: Vec<(Separator<'a>, bool)>,
    /// The rest of the line, with its line end.
    ending: Separator<'a>,
    /// The start and length of each value of the lines that are not added yet. Starts count on
    /// from the end of the text into `unescaped`.
    values: Vec<(u32, u32)>,
    unescaped: Vec<u8>,
    pause: u32,
    lines_to_wait: u32,
}

impl<'a> LayoutReader<'a> {
    pub fn new(text: &'a [u8], level: Level) -> Self {
        let (members, values, unescaped) = Default::default();
        let ending = Separator::new(&[]);
        Self { text, level, members, ending, values, unescaped, pause: 0, lines_to_wait: 0 }
    }

    /// Adds the lines from `at` on that are like `last`, which is the line just before and has
    /// been given to `out`. Moves `at` and the line's `number` past them.
    #[inline]
    pub fn read(
        &mut self,
        last: &'a [u8],
        at: &mut usize,
        number: &mut u64,
        fields: &mut Fields<'a>,
        out: &mut Collector<'_>,
    ) {
        if self.lines_to_wait > 0 {
            self.lines_to_wait -= 1;
            return;
        }
        let first = *number;
        if let Some(time_field) = self.learn(last, fields).then(|| out.like_last(fields)).flatten()
        {
            while let room @ 1.. = out.room_like_last() {
                let count = dispatch!(self.level, simd => self.scan_lines(simd, at, room));
                if count == 0 {
                    break;
                }
                out.add_like_last(*number, count, time_field, |field| self.column(field, count));
                *number += count as u64;
            }
        }
        let has_paid = *number - first >= WORTHWHILE_LINES;
        self.pause = if has_paid { 0 } else { (2 * self.pause + 1).min(PAUSE_LINES_MAX) };
        self.lines_to_wait = self.pause;
    }

    fn learn(&mut self, line: &'a [u8], fields: &mut Fields<'a>) -> bool {
        self.members.clear();
        let mut end = 0;
        let scanned = object_with(line, fields, |value, kind| {
            let quotes = usize::from(kind == Kind::Text);
            self.members.push((Separator::new(&line[end..value.start + quotes]), quotes == 1));
            end = value.end - quotes;
        });
        self.ending = Separator::new(&line[end..]);
        scanned.is_ok() && self.text.len() < i32::MAX as usize
    }

    /// Finds the values of up to `most` lines, and says how many lines that was.
    #[inline(always)]
    fn scan_lines<S: Simd>(&mut self, simd: S, at: &mut usize, most: usize) -> usize {
        self.unescaped.clear();
        let (mut next, stop, width) = (*at, *at + STEP_BYTES, self.members.len());
        let mut count = 0;
        while count < most && next < stop {
            if self.values.len() < (count + 1) * width {
                self.values.resize(2 * (count + 1) * width, (0, 0));
            }
            let Some(end) = self.scan_line(simd, next, count * width) else { break };
            (next, count) = (end, count + 1);
        }
        *at = next;
        count
    }

    #[inline(always)]
    fn scan_line<S: Simd>(&mut self, simd: S, mut at: usize, first: usize) -> Option<usize> {
        let text = self.text;
        for ((before, is_string), value) in self.members.iter().zip(&mut self.values[first..]) {
            let start = before.skip(text, at)?;
            at = match peek(text, start) {
                _ if *is_string => long_plain_run(simd, text, start),
                b'{' | b'[' => skip_nested(text, start)?,
                _ => skip_literal(text, start).ok()?,
            };
            *value = (start as u32, (at - start) as u32);
            if *is_string && peek(text, at) != b'"' {
                let from = self.unescaped.len();
                at = unescape(text, start, at, &mut self.unescaped).ok()? - 1;
                *value = ((text.len() + from) as u32, (self.unescaped.len() - from) as u32);
            }
        }
        self.ending.skip(text, at)
    }

    /// One field's values in the `count` lines that were scanned last.
    #[inline(always)]
    fn column(&self, field: usize, count: usize) -> impl Iterator<Item = (&[u8], usize)> {
        let (text, unescaped, width) = (self.text, &self.unescaped[..], self.members.len());
        let values = &self.values[..];
        (0..count).map(move |line| {
            let (start, length) = values[line * width + field];
            let from = match (start as usize).checked_sub(text.len()) {
                Some(start) => &unescaped[start..],
                None => &text[start as usize..],
            };
            (from, length as usize)
        })
    }
}

/// As [`plain_run`], 64 bytes at a time, so that most strings end with no branch on their length.
#[inline(always)]
fn long_plain_run<S: Simd>(simd: S, text: &[u8], mut at: usize) -> usize {
    while let Some(chunk) = text[at..].first_chunk::<64>() {
        let bytes = u8x64::from_slice(simd, chunk);
        let marks = (bytes.simd_eq(b'"') | bytes.simd_eq(b'\\') | bytes.simd_lt(b' ')).to_bitmask();
        if marks != 0 {
            return at + marks.trailing_zeros() as usize;
        }
        at += 64;
    }
    plain_run(text, at)
}

/// The end of an array or object that lies within its line and can be stored as written.
fn skip_nested(text: &[u8], start: usize) -> Option<usize> {
    let end = skip_value(&text[..lines::next_line(text, start)], start, NESTING_MAX - 1).ok()?;
    memchr::memchr(b'\r', &text[start..end]).is_none().then_some(end)
}

#[cfg(test)]
mod tests;
