//! One term's test of a value, and of a whole column at once.

use std::cmp::Ordering;
use std::ops::{Bound, Range};

use logferry_record::{Column, Kind, Value, is_same};
use memchr::{memchr, memmem};

use super::needle::Needle;
use crate::field::is_null;
use crate::json::{any_at, any_element, searchable};
use crate::number::{Number, parse_number};
use crate::syntax::Test;
use crate::tokens::{Pattern, Tokenizer};

#[derive(Clone, Debug)]
enum Rule {
    Present,
    /// Each pattern must match.
    Tokens(Tokenizer, Vec<Pattern>),
    /// For a term that is all delimiters, and so has no tokens.
    Contains(String),
    Equals(String),
    Range(Bound<Number>, Bound<Number>),
}

#[derive(Clone, Debug)]
pub(crate) struct Matcher {
    rule: Rule,
    /// A value can match only if it holds this, or an escape that may hide it.
    needle: Option<Needle>,
}

impl Matcher {
    pub fn new(test: &Test, tokenizer: &Tokenizer) -> Self {
        let tokens = |patterns: Vec<Pattern>, text: String| match patterns.is_empty() {
            true => Rule::Contains(text),
            false => Rule::Tokens(tokenizer.clone(), patterns),
        };
        Self::of(match test {
            Test::Present => Rule::Present,
            Test::Tokens { text, has_wildcards } => {
                let literal = if *has_wildcards { text.replace('*', "") } else { text.clone() };
                tokens(tokenizer.patterns(text, *has_wildcards), literal)
            }
            Test::Phrase(text) => tokens(Vec::from_iter(tokenizer.phrase(text)), text.clone()),
            Test::Equals(text) => Rule::Equals(text.clone()),
            Test::Range(low, high) => Rule::Range(low.clone(), high.clone()),
        })
    }

    fn of(rule: Rule) -> Self {
        let literal = match &rule {
            Rule::Tokens(_, patterns) => {
                patterns.iter().map(Pattern::literal).max_by_key(String::len)
            }
            Rule::Contains(text) | Rule::Equals(text) => Some(text.clone()),
            Rule::Present | Rule::Range(..) => None,
        };
        Self { rule, needle: literal.as_deref().and_then(Needle::new) }
    }

    /// One matcher for each token, so that they can match in different fields.
    pub fn split(self) -> Vec<Self> {
        let Rule::Tokens(tokenizer, patterns) = self.rule else { return vec![self] };
        patterns.into_iter().map(|it| Self::of(Rule::Tokens(tokenizer.clone(), vec![it]))).collect()
    }

    pub fn wants_presence(&self) -> bool {
        matches!(self.rule, Rule::Present)
    }

    /// False only if no value can match that has nothing but the bytes in `alphabet`.
    pub fn may_match_in(&self, alphabet: &[u8]) -> bool {
        alphabet.contains(&b'\\') || self.needle.as_ref().is_none_or(|it| it.is_made_of(alphabet))
    }

    #[inline]
    pub fn matches(&self, value: Value<'_>) -> bool {
        let itself_or_element = |test: &dyn Fn(&[u8]) -> bool| {
            test(value.bytes)
                || (value.kind == Kind::Json && any_element(value.bytes, |it| test(it.bytes)))
        };
        match &self.rule {
            Rule::Present => !is_null(value),
            Rule::Tokens(tokenizer, patterns) => {
                let text = searchable(value);
                patterns.iter().all(|pattern| tokenizer.matches(pattern, &text).next().is_some())
            }
            Rule::Contains(text) => memmem::find(&searchable(value), text.as_bytes()).is_some(),
            Rule::Equals(text) => itself_or_element(&|bytes| is_same(bytes, text.as_bytes())),
            Rule::Range(low, high) => itself_or_element(&|bytes| {
                parse_number(bytes).is_some_and(|nearest| {
                    let is_within = |bound: &Bound<Number>, inside: Ordering| match bound {
                        Bound::Included(end) => end.order_of(bytes, nearest) != inside.reverse(),
                        Bound::Excluded(end) => end.order_of(bytes, nearest) == inside,
                        Bound::Unbounded => true,
                    };
                    is_within(low, Ordering::Greater) && is_within(high, Ordering::Less)
                })
            }),
        }
    }

    /// Sets `rows` for the records whose value in `column`, or at `path` in it, matches. Each
    /// entry of a dictionary is tested once.
    pub fn mark(&self, column: &Column, path: Option<&str>, rows: &mut [bool]) {
        let test = |entry| match path {
            None => self.matches(column.entry(entry)),
            Some(path) => any_at(column.entry(entry), path, &mut |value| self.matches(value)),
        };
        let mut passed = Vec::new();
        let mut try_entry = |entry| {
            if test(entry) {
                passed.resize(column.entry_count(), false);
                passed[entry] = true;
            }
        };
        match &self.needle {
            None => (0..column.entry_count()).for_each(try_entry),
            Some(needle) => {
                entries_with(column, |text| needle.find(text)).for_each(&mut try_entry);
                entries_with(column, |text| memchr(b'\\', text)).for_each(try_entry);
            }
        }
        if !passed.is_empty() {
            mark_values(column, &passed, rows);
        }
    }

    /// The parts of `text` to highlight.
    pub fn places(&self, text: &str) -> Vec<Range<usize>> {
        match &self.rule {
            Rule::Present => Vec::new(),
            _ if !self.matches(Value::text(text)) => Vec::new(),
            Rule::Tokens(tokenizer, patterns) => {
                patterns.iter().flat_map(|it| tokenizer.matches(it, text.as_bytes())).collect()
            }
            Rule::Contains(part) => {
                text.match_indices(part).map(|(at, part)| at..at + part.len()).collect()
            }
            Rule::Equals(_) | Rule::Range(..) => Vec::from_iter(Some(0..text.len())),
        }
    }
}

/// The entries in which something that `find` looks for begins.
fn entries_with(
    column: &Column,
    find: impl Fn(&[u8]) -> Option<usize>,
) -> impl Iterator<Item = usize> {
    let (offsets, data, mut next) = (column.offsets(), &column.data()[..], 0);
    std::iter::from_fn(move || {
        let from = offsets[next] as usize;
        let at = from + find(&data[from..])?;
        next += offsets[next..].iter().position(|&offset| offset as usize > at)?;
        Some(next - 1)
    })
}

/// Sets `rows` for the records whose last value in `column` is an entry that has `passed`.
fn mark_values(column: &Column, passed: &[bool], rows: &mut [bool]) {
    match (column.rows(), column.codes()) {
        (None, None) => rows.iter_mut().zip(passed).for_each(|(row, passed)| *row |= passed),
        (None, Some(codes)) => {
            rows.iter_mut().zip(codes).for_each(|(row, &code)| *row |= passed[usize::from(code)]);
        }
        (Some(owners), codes) => {
            for (index, row) in owners.iter().enumerate() {
                let entry = codes.map_or(index, |codes| codes[index].into());
                rows[*row as usize] |= passed[entry] && owners.get(index + 1) != Some(row);
            }
        }
    }
}
