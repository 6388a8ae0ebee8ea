//! The tree that the parser builds. It does not yet depend on an index's delimiters.

use std::ops::Bound;

use crate::field::Field;
use crate::number::Number;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Expr {
    /// With no parts, it matches everything.
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Not(Box<Expr>),
    Term(Term),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Term {
    /// `None` for a term that may match anywhere in a record.
    pub field: Option<Field>,
    pub test: Test,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Test {
    /// `k:*`
    Present,
    /// `k:a`, `k:a*` or `k:"a b"`
    Tokens { text: String, has_wildcards: bool },
    /// `k:#"a b"`
    Phrase(String),
    /// `k = "a"`
    Equals(String),
    /// `k > 1`, `k = 1` or `k in [1 5)`
    Range(Bound<Number>, Bound<Number>),
}

impl Default for Expr {
    fn default() -> Self {
        Self::And(Vec::new())
    }
}

impl Expr {
    pub fn terms(&self) -> Vec<&Term> {
        match self {
            Self::And(parts) | Self::Or(parts) => parts.iter().flat_map(Self::terms).collect(),
            Self::Not(inner) => inner.terms(),
            Self::Term(term) => vec![term],
        }
    }
}
