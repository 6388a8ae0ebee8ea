//! A second evaluator, written for plainness: one record at a time, with no prefilter. It shares
//! no code with the real one, and has its own tree, which it writes out as a query's text.

use serde_json::Value as Json;

pub const DELIMITERS: &str = " \n\t\r,'\";=()[]{}?@&<>/:";

#[derive(Clone, Debug)]
pub struct PlainRecord {
    pub topic: String,
    pub pod: Option<String>,
    pub fields: Vec<(String, Json)>,
}

#[derive(Clone, Debug)]
pub enum Plain {
    And(Box<Plain>, Box<Plain>),
    Or(Box<Plain>, Box<Plain>),
    Not(Box<Plain>),
    Words(Option<String>, String),
    Wildcard(Option<String>, String),
    Phrase(Option<String>, String),
    Present(String),
    Equals(String, String),
    Compare(String, &'static str, f64),
}

pub fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

/// Each Chinese character is a token of its own.
fn tokens(text: &str) -> Vec<String> {
    let spaced = |c: char| if c >= '\u{4e00}' { format!(" {c} ") } else { c.to_string() };
    words(&text.chars().map(spaced).collect::<String>())
}

fn words(text: &str) -> Vec<String> {
    let words = text.split(|c| DELIMITERS.contains(c)).filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

fn glob(pattern: &[char], text: &[char]) -> bool {
    match (pattern.first(), text.first()) {
        (None, rest) => rest.is_none(),
        (Some('*'), _) => (0..=text.len()).any(|skip| glob(&pattern[1..], &text[skip..])),
        (Some(wanted), Some(c)) if wanted == c || *wanted == '?' => glob(&pattern[1..], &text[1..]),
        _ => false,
    }
}

fn is_glob(pattern: &str, text: &str) -> bool {
    glob(&Vec::from_iter(pattern.to_lowercase().chars()), &Vec::from_iter(text.chars()))
}

/// Whether `pattern` matches some tokens in a row, with no delimiter between them.
fn has_word(text: &str, pattern: &str) -> bool {
    words(text).iter().map(|word| tokens(word)).any(|parts| {
        let mut runs = (0..parts.len()).flat_map(|a| (a..parts.len()).map(move |b| a..=b));
        runs.any(|run| is_glob(pattern, &parts[run].concat()))
    })
}

fn has_phrase(text: &str, phrase: &str) -> bool {
    let wanted = tokens(phrase);
    tokens(text).windows(wanted.len()).any(|window| window == wanted)
}

pub fn text_of(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A value's text without JSON's escapes.
fn unescaped(value: &Json) -> String {
    match value {
        Json::Array(items) => Vec::from_iter(items.iter().map(unescaped)).join(","),
        Json::Object(members) => {
            Vec::from_iter(members.iter().map(|(key, it)| format!("{key}:{}", unescaped(it))))
                .join(",")
        }
        other => text_of(other),
    }
}

fn below<'a>(members: impl Iterator<Item = (&'a String, &'a Json)>, path: &str) -> Vec<Json> {
    fn inside(value: &Json, path: &str) -> Vec<Json> {
        match value {
            Json::Object(members) => below(members.iter(), path),
            Json::Array(items) => items.iter().flat_map(|item| inside(item, path)).collect(),
            _ => Vec::new(),
        }
    }
    let found = members.flat_map(|(key, value)| match path.strip_prefix(&format!("{key}.")) {
        Some(rest) => inside(value, rest),
        None => Vec::from_iter((key == path).then(|| value.clone())),
    });
    found.collect()
}

impl PlainRecord {
    fn last_values(&self) -> serde_json::Map<String, Json> {
        self.fields.iter().cloned().collect()
    }

    pub fn values(&self, field: &str) -> Vec<Json> {
        match field {
            "__tag__:pod" => Vec::from_iter(self.pod.clone().map(Json::String)),
            _ => below(self.last_values().iter(), field),
        }
    }

    fn texts(&self, field: &Option<String>) -> Vec<String> {
        let Some(field) = field else {
            let own = self.last_values().into_iter().flat_map(|(key, it)| [key, unescaped(&it)]);
            return own.chain([self.topic.clone()]).chain(self.pod.clone()).collect();
        };
        self.values(field).iter().map(unescaped).collect()
    }

    fn scalars(&self, field: &str) -> Vec<String> {
        let with_elements = |value: Json| {
            let elements = value.as_array().cloned().unwrap_or_default();
            elements.into_iter().chain([value])
        };
        self.values(field).into_iter().flat_map(with_elements).map(|it| text_of(&it)).collect()
    }
}

impl Plain {
    pub fn matches(&self, record: &PlainRecord) -> bool {
        match self {
            Self::And(a, b) => a.matches(record) && b.matches(record),
            Self::Or(a, b) => a.matches(record) || b.matches(record),
            Self::Not(inner) => !inner.matches(record),
            Self::Words(None, term) => words(term)
                .iter()
                .all(|word| record.texts(&None).iter().any(|it| has_word(it, word))),
            Self::Words(field, term) => record
                .texts(field)
                .iter()
                .any(|it| words(term).iter().all(|word| has_word(it, word))),
            Self::Wildcard(field, term) => record.texts(field).iter().any(|it| has_word(it, term)),
            Self::Phrase(field, term) => record.texts(field).iter().any(|it| has_phrase(it, term)),
            Self::Present(field) => record.values(field).iter().any(|value| !value.is_null()),
            Self::Equals(field, text) => record.scalars(field).contains(text),
            Self::Compare(field, symbol, limit) => {
                let mut numbers =
                    record.scalars(field).into_iter().flat_map(|it| it.parse::<f64>());
                numbers.any(|number| match *symbol {
                    "<" => number < *limit,
                    "<=" => number <= *limit,
                    "=" => number == *limit,
                    ">=" => number >= *limit,
                    _ => number > *limit,
                })
            }
        }
    }

    /// With only the parentheses that precedence needs.
    pub fn text(&self) -> String {
        let prefix =
            |field: &Option<String>| field.iter().map(|it| format!("{it}:")).collect::<String>();
        let operand = |part: &Self, in_not: bool| match part {
            Self::Or(..) => format!("({})", part.text()),
            Self::And(..) if in_not => format!("({})", part.text()),
            _ => part.text(),
        };
        match self {
            Self::And(a, b) => {
                let (a, b) = (operand(a, false), operand(b, false));
                format!("{a} {}{b}", if b.len() % 2 == 0 { "and " } else { "" })
            }
            Self::Or(a, b) => format!("{} OR {}", a.text(), b.text()),
            Self::Not(inner) => format!("not {}", operand(inner, true)),
            Self::Words(field, term) => format!("{}{}", prefix(field), quote(term)),
            Self::Wildcard(field, term) => format!("{}{term}", prefix(field)),
            Self::Phrase(field, term) => format!("{}#{}", prefix(field), quote(term)),
            Self::Present(field) => format!("{field}:*"),
            Self::Equals(field, text) => format!("{field} = {}", quote(text)),
            Self::Compare(field, symbol, limit) => format!("{field}{symbol}{limit}"),
        }
    }
}
