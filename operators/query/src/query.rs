//! A parsed query: a tree of terms, and the text that it came from.

use std::fmt;
use std::ops::Bound;
use std::str::FromStr;

use logferry_record::reserved;
use serde::{Deserialize, Serialize};

use crate::field::Field;
use crate::parser::{QueryError, parse};
use crate::syntax::{Expr, Term, Test};

/// A query in Log Service's search syntax. It is stored and shown as its text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Query {
    text: String,
    pub(crate) expr: Expr,
}

/// What a term compares a value with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Comparison<'a> {
    /// Nothing: it asks whether there is one.
    Presence,
    /// Numbers, however they are spelt.
    Number,
    /// A pattern of text.
    Wildcards,
    /// The tokens of this text, in any case.
    Tokens(&'a str),
    /// Exactly this text.
    Exact(&'a str),
}

impl Query {
    /// Reads a query. An empty one matches every record.
    pub fn parse(text: &str) -> Result<Self, QueryError> {
        Ok(Self { text: text.to_owned(), expr: parse(text)? })
    }

    /// Whether it is empty or `*`.
    pub fn matches_all(&self) -> bool {
        self.expr == Expr::default()
    }

    /// How many terms it has.
    pub fn term_count(&self) -> usize {
        self.expr.terms().len()
    }

    /// Each term's field, or an empty name, and what is looked for in it.
    pub fn terms(&self) -> Vec<(String, String)> {
        let describe = |Term { field, test }: &Term| {
            let text = match test {
                Test::Present => "*".to_owned(),
                Test::Tokens { text, .. } | Test::Phrase(text) | Test::Equals(text) => text.clone(),
                Test::Range(low, high) => {
                    let low = match low {
                        Bound::Included(number) => format!("[{number}"),
                        Bound::Excluded(number) => format!("({number}"),
                        Bound::Unbounded => "(".to_owned(),
                    };
                    match high {
                        Bound::Included(number) => format!("{low} {number}]"),
                        Bound::Excluded(number) => format!("{low} {number})"),
                        Bound::Unbounded => format!("{low} )"),
                    }
                }
            };
            (field.as_ref().map(Field::to_string).unwrap_or_default(), text)
        };
        self.expr.terms().into_iter().map(describe).collect()
    }

    /// The fields that it names.
    pub fn fields(&self) -> Vec<Field> {
        self.expr.terms().into_iter().filter_map(|term| term.field.clone()).collect()
    }

    /// Each term's field, unless it may match anywhere, and how it tests a value.
    pub fn comparisons(&self) -> Vec<(Option<&Field>, Comparison<'_>)> {
        let terms = self.expr.terms().into_iter().map(|Term { field, test }| {
            let comparison = match test {
                Test::Present => Comparison::Presence,
                Test::Range(..) => Comparison::Number,
                Test::Tokens { has_wildcards: true, .. } => Comparison::Wildcards,
                Test::Tokens { text, .. } | Test::Phrase(text) => Comparison::Tokens(text),
                Test::Equals(text) => Comparison::Exact(text),
            };
            (field.as_ref(), comparison)
        });
        terms.collect()
    }

    /// The same query, for records with exactly this topic.
    pub fn with_topic(&self, topic: &str) -> Self {
        let field = Some(Field::new(reserved::TOPIC));
        let term = Expr::Term(Term { field, test: Test::Equals(topic.to_owned()) });
        let text = equals_term(reserved::TOPIC, topic);
        if self.matches_all() {
            return Self { text, expr: term };
        }
        let text = format!("{text} and ({})", self.text);
        Self { text, expr: Expr::And(vec![term, self.expr.clone()]) }
    }
}

/// The term that matches where `field` is exactly `value`, whatever characters they hold.
pub fn equals_term(field: &str, value: &str) -> String {
    let quote = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    let is_plain = !field.is_empty()
        && field.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c))
        && !["and", "or", "not"].iter().any(|word| field.eq_ignore_ascii_case(word));
    format!("{} = {}", if is_plain { field.to_owned() } else { quote(field) }, quote(value))
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl FromStr for Query {
    type Err = QueryError;

    fn from_str(text: &str) -> Result<Self, QueryError> {
        Self::parse(text)
    }
}

impl TryFrom<String> for Query {
    type Error = QueryError;

    fn try_from(text: String) -> Result<Self, QueryError> {
        Self::parse(&text)
    }
}

impl From<Query> for String {
    fn from(query: Query) -> Self {
        query.text
    }
}
