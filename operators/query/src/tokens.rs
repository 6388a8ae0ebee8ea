//! Tokens, and the patterns that match them.
//!
//! A token ends at a delimiter. Chinese and Japanese have none between words, so a token may also
//! begin or end beside any of their characters, and a term in them matches as a substring.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::json::path_below;

const DEFAULT_DELIMITERS: &str = " \n\t\r,'\";=()[]{}?@&<>/:";

/// How text is split into tokens and compared.
#[derive(Clone, Debug, PartialEq)]
pub struct Tokenizer {
    /// One bit for each ASCII delimiter.
    ascii: u128,
    /// The other delimiters, sorted.
    others: Vec<char>,
    pub(crate) case_sensitive: bool,
    chinese: bool,
}

/// The settings of a Log Service index that change what a term matches.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Index {
    /// For terms without a field, and for fields that have no settings of their own.
    pub full_text: Tokenizer,
    /// By field. A JSON field's settings hold for the paths in it too.
    pub fields: BTreeMap<String, Tokenizer>,
}

impl Index {
    pub(crate) fn tokenizer_of(&self, field: &str) -> &Tokenizer {
        let mut own = self.fields.iter().filter(|(key, _)| path_below(field, key).is_some());
        own.next_back().map_or(&self.full_text, |(_, tokenizer)| tokenizer)
    }
}

impl Default for Tokenizer {
    fn default() -> Self {
        Self::new(DEFAULT_DELIMITERS.chars(), false, true)
    }
}

/// Han characters, kana, and the punctuation and full-width forms that go with them.
pub(crate) fn is_chinese(c: char) -> bool {
    matches!(c,
        '\u{2014}'..='\u{2026}' | '\u{2e80}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}'
        | '\u{f900}'..='\u{faff}' | '\u{ff00}'..='\u{ff0f}' | '\u{ff1a}'..='\u{ff20}'
        | '\u{ff5b}'..='\u{ff9f}' | '\u{20000}'..='\u{3ffff}')
}

/// The character at `at` and its length. A byte that is not UTF-8 is a replacement character.
#[inline]
fn char_at(text: &[u8], at: usize) -> Option<(char, usize)> {
    let byte = *text.get(at)?;
    if byte.is_ascii() {
        return Some((byte.into(), 1));
    }
    let encoded = text.get(at..at + byte.leading_ones() as usize);
    let c = encoded.and_then(|bytes| str::from_utf8(bytes).ok()?.chars().next());
    Some(c.map_or((char::REPLACEMENT_CHARACTER, 1), |c| (c, c.len_utf8())))
}

impl Tokenizer {
    /// With no delimiters and `chinese` off, a whole value is one token.
    pub fn new(
        delimiters: impl IntoIterator<Item = char>,
        case_sensitive: bool,
        chinese: bool,
    ) -> Self {
        let (ascii, mut others): (Vec<_>, Vec<_>) =
            delimiters.into_iter().partition(char::is_ascii);
        others.sort_unstable();
        let ascii = ascii.into_iter().fold(0, |bits, c| bits | 1 << c as u32);
        Self { ascii, others, case_sensitive, chinese }
    }

    #[inline]
    fn is_delimiter(&self, c: char) -> bool {
        match c.is_ascii() {
            true => self.ascii >> c as u32 & 1 == 1,
            false => self.others.binary_search(&c).is_ok(),
        }
    }

    /// Whether a token can begin or end on either side of `c`.
    #[inline]
    fn breaks(&self, c: char) -> bool {
        self.is_delimiter(c) || (!c.is_ascii() && self.chinese && is_chinese(c))
    }

    /// Nothing else folds to ASCII, which lets a search for ASCII look at bytes.
    #[inline]
    fn fold(&self, c: char) -> char {
        match c {
            _ if self.case_sensitive => c,
            _ if c.is_ascii() => c.to_ascii_lowercase(),
            _ => c.to_lowercase().next().filter(|lower| !lower.is_ascii()).unwrap_or(c),
        }
    }

    /// One pattern for each token of a term. A token of nothing but `*` asks for nothing.
    pub(crate) fn patterns(&self, term: &str, has_wildcards: bool) -> Vec<Pattern> {
        let atom = |c| match c {
            '*' if has_wildcards => Atom::AnyRun,
            '?' if has_wildcards => Atom::AnyOne,
            _ if self.is_delimiter(c) => Atom::Gap,
            _ => Atom::Char(self.fold(c)),
        };
        let atoms = Vec::from_iter(term.chars().map(atom));
        let tokens = atoms.split(|&atom| atom == Atom::Gap);
        let tokens = tokens.filter(|atoms| atoms.iter().any(|&atom| atom != Atom::AnyRun));
        tokens.map(|atoms| Pattern(atoms.to_vec())).collect()
    }

    /// The pattern for a phrase's tokens in a row, if it has any.
    pub(crate) fn phrase(&self, phrase: &str) -> Option<Pattern> {
        let tokens = Vec::from_iter(self.patterns(phrase, false).into_iter().map(|it| it.0));
        (!tokens.is_empty()).then(|| Pattern(tokens.join(&Atom::Gap)))
    }

    /// The places in `text` that `pattern` matches, in order.
    pub(crate) fn matches<'a>(
        &'a self,
        pattern: &'a Pattern,
        text: &'a [u8],
    ) -> impl Iterator<Item = Range<usize>> + 'a {
        // Once a `*` has run to the end of a token in vain, a later start in it would too.
        let (mut at, mut may_begin, mut tried_until) = (0, true, 0);
        std::iter::from_fn(move || {
            while let Some((c, length)) = char_at(text, at) {
                let (begin, breaks) = (at, self.breaks(c));
                let is_start = (may_begin || breaks) && begin >= tried_until;
                (at, may_begin) = (at + length, breaks);
                if is_start && !self.is_delimiter(c) {
                    match self.match_at(&pattern.0, text, begin) {
                        Ok(end) => {
                            tried_until = end;
                            return Some(begin..end);
                        }
                        Err(reached) => tried_until = reached,
                    }
                }
            }
            None
        })
    }

    /// Where a match from `at` ends, or else how far a `*` has run.
    #[inline]
    fn match_at(&self, atoms: &[Atom], text: &[u8], mut at: usize) -> Result<usize, usize> {
        let in_token = |at| char_at(text, at).filter(|&(c, _)| !self.is_delimiter(c));
        let (mut next, mut after_break, mut last_run) = (0, false, None);
        loop {
            let found = in_token(at);
            let is_boundary = || after_break || found.is_none_or(|(c, _)| self.breaks(c));
            let taken = match atoms.get(next) {
                None if is_boundary() => return Ok(at),
                Some(Atom::Gap) if is_boundary() => {
                    while let Some((_, length)) =
                        char_at(text, at).filter(|_| in_token(at).is_none())
                    {
                        at += length;
                    }
                    next += 1;
                    continue;
                }
                Some(Atom::AnyRun) => {
                    next += 1;
                    last_run = Some((next, at));
                    continue;
                }
                Some(&Atom::Char(wanted)) => found.filter(|&(c, _)| self.fold(c) == wanted),
                Some(Atom::AnyOne) => found,
                None | Some(Atom::Gap) => None,
            };
            if let Some((c, length)) = taken {
                (next, at, after_break) = (next + 1, at + length, self.breaks(c));
                continue;
            }
            // Let the last `*` take one more character.
            let (after_run, run_end) = last_run.ok_or(0usize)?;
            let (c, length) = in_token(run_end).ok_or(run_end)?;
            (next, at, after_break) = (after_run, run_end + length, self.breaks(c));
            last_run = Some((next, at));
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Atom {
    Char(char),
    /// `?`
    AnyOne,
    /// `*`
    AnyRun,
    /// What lies between two tokens of a phrase.
    Gap,
}

/// One token of a term, or a whole phrase.
#[derive(Clone, Debug)]
pub(crate) struct Pattern(Vec<Atom>);

impl Pattern {
    /// The longest text that every match holds, apart from the case of ASCII letters.
    pub fn literal(&self) -> String {
        let plain = |atom: &Atom| match *atom {
            Atom::Char(c) if c.is_ascii() || is_chinese(c) => Some(c),
            _ => None,
        };
        let runs = self.0.split(|atom| plain(atom).is_none());
        let texts = runs.map(|run| run.iter().filter_map(plain).collect::<String>());
        texts.max_by_key(String::len).unwrap_or_default()
    }
}
