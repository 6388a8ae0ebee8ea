//! Formats that are read by a pattern: regular expressions and grok.
//!
//! `.` matches a line feed, so that a closing `.*` takes a stack trace whole. Text before or after
//! the match becomes the last field, `__unmatched__`.

use std::ops::Range;

use logferry_record::{SettingError, Timestamp, reserved};
use regex::bytes::{Regex, RegexBuilder};

use super::{Built, Format};
use crate::reason::Reason;
use crate::row::Field;
use crate::templates::settings::{Settings, refuse};

const NO_MATCH: &str = "the text matches no pattern";
const NO_NAMES: &str = "a pattern must name what it captures";
/// The grok crate gives only named groups, so one is put around the whole pattern.
const WHOLE_MATCH: &str = "__match__";

fn patterns<'s>(settings: &'s Settings<'_>) -> Result<Vec<&'s str>, SettingError> {
    let patterns = settings.list("pattern")?.filter(|patterns| !patterns.is_empty());
    patterns.ok_or_else(|| refuse("pattern", "give a pattern, or a list to try in order"))
}

/// The field for what `text` has around `matched`, unless that is blank.
fn unmatched(text: &[u8], matched: Range<usize>) -> Option<Field<'static>> {
    let sides = [&text[..matched.start], &text[matched.end..]].map(<[u8]>::trim_ascii);
    let has_text = sides.iter().any(|side| !side.is_empty());
    has_text.then(|| Field::text(reserved::UNMATCHED, sides.join(&b' ').trim_ascii()))
}

struct Regexes(Vec<Regex>);

pub(super) fn regex(settings: &Settings<'_>) -> Built {
    let compile = |pattern| RegexBuilder::new(pattern).dot_matches_new_line(true).build();
    let regexes: Result<Vec<_>, _> = patterns(settings)?.into_iter().map(compile).collect();
    let regexes = regexes.map_err(|error| settings.bad_regex("pattern", &error))?;
    if regexes.iter().any(|regex| regex.capture_names().flatten().next().is_none()) {
        return Err(refuse("pattern", format!("{NO_NAMES}: (?<name>...)")));
    }
    Ok(Box::new(Regexes(regexes)))
}

impl Format for Regexes {
    fn read(&self, text: &[u8], _time: Timestamp) -> Result<Vec<Field<'_>>, Reason> {
        let matched = self.0.iter().find_map(|regex| Some((regex, regex.captures(text)?)));
        let (regex, captures) = matched.ok_or(NO_MATCH)?;
        let groups = regex.capture_names().zip(captures.iter());
        let fields = groups.filter_map(|(name, group)| Some(Field::text(name?, group?.as_bytes())));
        Ok(fields.chain(unmatched(text, captures.get_match().range())).collect())
    }
}

struct Grok(Vec<grok::Pattern>);

pub(super) fn grok(settings: &Settings<'_>) -> Built {
    let mut library = grok::Grok::with_default_patterns();
    for (name, definition) in settings.pairs("definitions")?.unwrap_or_default() {
        library.add_pattern(name, definition);
    }
    let compile = |written: &str| {
        let invalid = |error: grok::Error| {
            // The error shows the pattern with the definitions put in.
            let hidden = settings.has_variable("definitions");
            let name = if hidden { "definitions" } else { "pattern" };
            settings.refuse_quoting(name, "it is not valid grok", error)
        };
        let pattern = library.compile(written, true).map_err(invalid)?;
        let types = pattern.capture_names().filter_map(|name| pattern.get_extract(name));
        if types.into_iter().any(|kind| !["int", "float"].contains(&kind)) {
            return Err(refuse("pattern", "the type after a name must be int or float"));
        }
        if pattern.capture_names().next().is_none() {
            return Err(refuse("pattern", format!("{NO_NAMES}: %{{WORD:name}}")));
        }
        // Oniguruma's `m` is other engines' `s`. The line feed ends a comment, if there is one.
        library.compile(&format!("(?m)(?<{WHOLE_MATCH}>{written}(?x)\n)"), true).map_err(invalid)
    };
    Ok(Box::new(Grok(patterns(settings)?.into_iter().map(compile).collect::<Result<_, _>>()?)))
}

impl Format for Grok {
    fn read(&self, text: &[u8], _time: Timestamp) -> Result<Vec<Field<'_>>, Reason> {
        let text = String::from_utf8_lossy(text);
        let matches = self.0.iter().find_map(|it| it.match_against(&text)).ok_or(NO_MATCH)?;
        let mut found: Vec<_> = matches.iter().filter(|(name, _)| *name != WHOLE_MATCH).collect();
        let whole = matches.get(WHOLE_MATCH).ok_or(NO_MATCH)?;
        let start = whole.as_ptr().addr() - text.as_ptr().addr();
        let rest = unmatched(text.as_bytes(), start..start + whole.len());
        found.sort_by_key(|(_, value)| value.as_ptr());
        let field = |(name, value): (&str, &str)| {
            let key = without_repeat_number(name).to_owned();
            let number = match matches.pattern().get_extract(name) {
                None => return Ok(Field::text(key, value)),
                Some("int") => value.parse::<i64>().ok().map(serde_json::Number::from),
                Some(_) => value.parse().ok().and_then(serde_json::Number::from_f64),
            };
            let number = number.ok_or("a capture is not of the type that the pattern gives it")?;
            Ok(Field::from_json(key, &number.to_string()))
        };
        found.into_iter().map(field).chain(rest.map(Ok)).collect()
    }
}

/// The grok crate calls a name's second use, as in another alternative, `name[1]`.
fn without_repeat_number(name: &str) -> &str {
    let split = name.strip_suffix(']').and_then(|name| name.rsplit_once('['));
    split.filter(|(_, number)| number.parse::<u32>().is_ok()).map_or(name, |(name, _)| name)
}
