//! Formats that are read by a pattern: regular expressions and grok.

use logferry_record::{SettingError, Timestamp};
use regex::bytes::Regex;

use super::{Built, Format};
use crate::reason::Reason;
use crate::row::Field;
use crate::templates::settings::{Settings, refuse};

const NO_MATCH: &str = "the text matches no pattern";
const NO_NAMES: &str = "a pattern must name what it captures";

fn patterns<'s>(settings: &'s Settings<'_>) -> Result<Vec<&'s str>, SettingError> {
    let patterns = settings.list("pattern")?.filter(|patterns| !patterns.is_empty());
    patterns.ok_or_else(|| refuse("pattern", "give a pattern, or a list to try in order"))
}

/// The named groups of `regex` that took part in a match of `text`.
fn captured<'r, 't>(
    regex: &'r Regex,
    text: &'t [u8],
) -> Option<impl Iterator<Item = (&'r str, &'t [u8])>> {
    let captures = regex.captures(text)?;
    let names = regex.capture_names().enumerate();
    Some(names.filter_map(move |(index, name)| Some((name?, captures.get(index)?.as_bytes()))))
}

struct Regexes(Vec<Regex>);

pub(super) fn regex(settings: &Settings<'_>) -> Built {
    let regexes = patterns(settings)?.into_iter().map(|it| settings.regex("pattern", it));
    let regexes: Vec<_> = regexes.collect::<Result<_, _>>()?;
    if regexes.iter().any(|regex| regex.capture_names().flatten().next().is_none()) {
        return Err(refuse("pattern", format!("{NO_NAMES}: (?<name>...)")));
    }
    Ok(Box::new(Regexes(regexes)))
}

impl Format for Regexes {
    fn read(&self, text: &[u8], _time: Timestamp) -> Result<Vec<Field<'_>>, Reason> {
        let groups = self.0.iter().find_map(|regex| captured(regex, text)).ok_or(NO_MATCH)?;
        Ok(groups.map(|(name, value)| Field::text(name, value)).collect())
    }
}

struct Grok(Vec<grok::Pattern>);

pub(super) fn grok(settings: &Settings<'_>) -> Built {
    let mut library = grok::Grok::with_default_patterns();
    for (name, definition) in settings.pairs("definitions")?.unwrap_or_default() {
        library.add_pattern(name, definition);
    }
    let compile = |pattern| {
        let pattern = library.compile(pattern, true).map_err(|error| {
            // The error shows the pattern with the definitions put in.
            let hidden = settings.has_variable("definitions");
            let name = if hidden { "definitions" } else { "pattern" };
            settings.refuse_quoting(name, "it is not valid grok", error)
        })?;
        let types = pattern.capture_names().filter_map(|name| pattern.get_extract(name));
        if types.into_iter().any(|kind| !["int", "float"].contains(&kind)) {
            return Err(refuse("pattern", "the type after a name must be int or float"));
        }
        if pattern.capture_names().next().is_none() {
            return Err(refuse("pattern", format!("{NO_NAMES}: %{{WORD:name}}")));
        }
        Ok(pattern)
    };
    Ok(Box::new(Grok(patterns(settings)?.into_iter().map(compile).collect::<Result<_, _>>()?)))
}

impl Format for Grok {
    fn read(&self, text: &[u8], _time: Timestamp) -> Result<Vec<Field<'_>>, Reason> {
        let text = String::from_utf8_lossy(text);
        let matches = self.0.iter().find_map(|it| it.match_against(&text)).ok_or(NO_MATCH)?;
        let mut found: Vec<_> = matches.iter().collect();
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
        found.into_iter().map(field).collect()
    }
}

/// The grok crate calls a name's second use, as in another alternative, `name[1]`.
fn without_repeat_number(name: &str) -> &str {
    let split = name.strip_suffix(']').and_then(|name| name.rsplit_once('['));
    split.filter(|(_, number)| number.parse::<u32>().is_ok()).map_or(name, |(name, _)| name)
}
