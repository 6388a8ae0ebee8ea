//! Compiles `pattern` and `multiline`, having first measured what matching them can cost.
//!
//! The regex crate bounds a compiled pattern, but not its match state, which holds every group's
//! position for every automaton state. A few kilobytes of pattern can make that gigabytes.

use std::sync::LazyLock;

use logferry_record::SettingError;
use regex::bytes::Regex as BytesRegex;
use regex::{Regex, RegexBuilder};
use regex_automata::nfa::thompson::{Compiler, Config};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Hir, HirKind};

/// The regex crate's own limit on a compiled pattern.
const AUTOMATON_BYTES_MAX: usize = 10 << 20;
/// Folding the case of one character class can visit all of Unicode.
const FOLDED_CLASSES_MAX: usize = 32;

/// A compiled regular expression.
#[derive(Debug)]
pub(crate) struct Pattern<Compiled> {
    pub regex: Compiled,
    /// The most steps that a match can take for each byte of text.
    pub steps_per_byte: u64,
}

/// The `pattern` setting, if its match state fits in `state_bytes_max`.
pub(crate) fn fields(text: &str, state_bytes_max: usize) -> Result<Pattern<Regex>, SettingError> {
    let steps_per_byte = measure("pattern", text, state_bytes_max)?;
    // So that a closing `(?<message>.*)` takes a stack trace whole.
    let regex = RegexBuilder::new(text).dot_matches_new_line(true).build();
    let regex = regex.map_err(|error| invalid("pattern", error))?;
    if regex.capture_names().flatten().next().is_none() {
        let message = r"it names no field; name each group, as in (?<level>\w+) (?<message>.*)";
        return Err(SettingError::new("pattern", message));
    }
    Ok(Pattern { regex, steps_per_byte })
}

/// The `multiline` setting, if its match state fits in `state_bytes_max`.
pub(crate) fn first_line(
    text: &str,
    state_bytes_max: usize,
) -> Result<Pattern<BytesRegex>, SettingError> {
    let steps_per_byte = measure("multiline", text, state_bytes_max)?;
    let regex = BytesRegex::new(text).map_err(|error| invalid("multiline", error))?;
    Ok(Pattern { regex, steps_per_byte })
}

/// Refuses a pattern that would take long to compile. It counts in the text, since parsing is the
/// slow part, and so may count an escaped bracket too.
pub(crate) fn check_compile_time(key: &str, text: &str) -> Result<(), SettingError> {
    static IGNORES_CASE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\?[msRUux]*i[-msRUux]*[:)]").expect("a valid pattern"));
    let marks = ["[", r"\p", r"\P", "&&", "--", "~~"];
    let classes: usize = marks.iter().map(|mark| text.matches(mark).count()).sum();
    if classes > FOLDED_CLASSES_MAX && IGNORES_CASE.is_match(text) {
        let message = format!(
            "with (?i) it may have {FOLDED_CLASSES_MAX} character classes in a request; name both \
             cases in each class instead"
        );
        return Err(SettingError::new(key, message));
    }
    Ok(())
}

fn invalid(key: &str, error: impl std::fmt::Display) -> SettingError {
    SettingError::new(key, format!("not a regular expression: {error}"))
}

/// Checks the size of the match state, and returns [`Pattern::steps_per_byte`].
fn measure(key: &str, text: &str, state_bytes_max: usize) -> Result<u64, SettingError> {
    let syntax = ParserBuilder::new().utf8(false).build().parse(text);
    let syntax = syntax.map_err(|error| invalid(key, error))?;
    let config = Config::new().utf8(false).nfa_size_limit(Some(AUTOMATON_BYTES_MAX));
    let automaton = Compiler::new().configure(config).build_from_hir(&syntax);
    let automaton = automaton.map_err(|error| {
        SettingError::new(key, format!("it is too large ({error}); lower its repeat counts"))
    })?;
    // The matcher keeps two tables, each with a start and an end for every group in every state.
    let (states, groups) = (automaton.states().len(), automaton.group_info().all_group_len());
    if states.saturating_mul(4 * groups * size_of::<usize>()) > state_bytes_max {
        let message = format!(
            "matching its {} groups would take more than the limit of {} MiB; write (?:…) for \
             groups that are not fields",
            groups - 1,
            state_bytes_max >> 20
        );
        return Err(SettingError::new(key, message));
    }
    // Each step also copies the groups' positions.
    Ok(positions(&syntax).saturating_mul(1 + groups as u64 / 16))
}

/// How many positions a match can be at, once repeats are written out. The parser bounds the depth.
fn positions(syntax: &Hir) -> u64 {
    match syntax.kind() {
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(_) => 1,
        HirKind::Literal(literal) => literal.0.len() as u64,
        HirKind::Capture(group) => positions(&group.sub).saturating_add(2),
        HirKind::Repetition(repeat) => {
            positions(&repeat.sub).saturating_mul(repeat.max.unwrap_or(repeat.min).max(1).into())
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(positions).fold(0, u64::saturating_add)
        }
    }
}
