//! Reads a query by recursive descent. Any text gives a tree or an error with a position, in time
//! linear in its length.
//!
//! ```text
//! or    = and {"or" and}
//! and   = not {["and"] not}
//! not   = "not" not | "(" or ")" | term
//! term  = value | name ":" (value | "(" or ")") | name comparison text | name "in" range
//! value = word | quoted | "#" quoted
//! ```

use std::ops::Bound;

use logferry_record::reserved;

use crate::field::Field;
use crate::number::Number;
use crate::syntax::{Expr, Term, Test};

const QUERY_BYTES_MAX: usize = 64 << 10;
const TERMS_MAX: usize = 1000;
const DEPTH_MAX: usize = 64;
/// For terms that are matched as tokens, which can take the term's length times the value's.
const TERM_CHARS_MAX: usize = 1024;

/// Why a query is refused.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("at position {position} of the query: {message}")]
pub struct QueryError {
    /// The character at fault, counted from 1.
    pub position: usize,
    /// What is wrong, and what to write instead.
    pub message: String,
    /// For callers that answer with an error code.
    pub kind: QueryErrorKind,
}

/// The kinds of [`QueryError`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QueryErrorKind {
    /// It does not follow the grammar.
    Syntax,
    /// It has a bar, which introduces SQL or SPL.
    Sql,
    /// It is past a limit on length, terms or nesting.
    TooLarge,
}

type Parsed<T> = Result<T, QueryError>;

pub(crate) fn parse(text: &str) -> Parsed<Expr> {
    let mut parser = Parser { text, at: 0, depth: 0, terms: 0 };
    if text.len() > QUERY_BYTES_MAX {
        let at = text.floor_char_boundary(QUERY_BYTES_MAX);
        return Err(parser.too_large(at, "a query may have at most 64 KiB"));
    }
    if parser.peek().is_none() {
        return Ok(Expr::default());
    }
    let expr = parser.or(None)?;
    match parser.peek() {
        None => Ok(expr),
        Some(')') => Err(parser.error(parser.at, "this ) closes nothing")),
        Some(_) => Err(parser.expected("and, or or the end")),
    }
}

struct Parser<'a> {
    text: &'a str,
    /// The next byte.
    at: usize,
    depth: usize,
    terms: usize,
}

/// A word or a quoted text, and where it begins.
struct Text {
    at: usize,
    text: String,
    is_quoted: bool,
}

fn ends_value(c: char) -> bool {
    c.is_whitespace() || "()\"|=<>".contains(c)
}

fn joined(mut parts: Vec<Expr>, join: fn(Vec<Expr>) -> Expr) -> Expr {
    if parts.len() == 1 { parts.remove(0) } else { join(parts) }
}

impl<'a> Parser<'a> {
    fn error(&self, at: usize, message: impl Into<String>) -> QueryError {
        let position = self.text[..at].chars().count() + 1;
        QueryError { position, message: message.into(), kind: QueryErrorKind::Syntax }
    }

    fn too_large(&self, at: usize, message: impl Into<String>) -> QueryError {
        QueryError { kind: QueryErrorKind::TooLarge, ..self.error(at, message) }
    }

    fn expected(&mut self, what: &str) -> QueryError {
        let message = match self.peek() {
            Some('|') => {
                let message = "SQL after a bar is not supported; count with `logferry search \
                               --count`, or query a bucket through `logferry ddl`";
                return QueryError { kind: QueryErrorKind::Sql, ..self.error(self.at, message) };
            }
            Some(c) => format!("expected {what}; put {c:?} in double quotes to search for it"),
            None => format!("expected {what}, but the query ends"),
        };
        self.error(self.at, message)
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// Skips white space, and returns the next character.
    fn peek(&mut self) -> Option<char> {
        self.at = self.text.len() - self.rest().trim_start().len();
        self.rest().chars().next()
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let is_next = self.peek().is_some() && self.rest().starts_with(symbol);
        self.at += if is_next { symbol.len() } else { 0 };
        is_next
    }

    /// `not:x` names a field, so an operator must end at a space, a parenthesis or a quote.
    fn is_at(&mut self, operator: &str) -> bool {
        self.peek();
        self.rest().split_at_checked(operator.len()).is_some_and(|(word, after)| {
            word.eq_ignore_ascii_case(operator)
                && after.chars().next().is_none_or(|c| c.is_whitespace() || "()\"|".contains(c))
        })
    }

    fn eat_operator(&mut self, operator: &str) -> bool {
        let is_next = self.is_at(operator);
        self.at += if is_next { operator.len() } else { 0 };
        is_next
    }

    /// `field` is given inside `field:( … )`.
    fn or(&mut self, field: Option<&Field>) -> Parsed<Expr> {
        let mut parts = vec![self.and(field)?];
        while self.eat_operator("or") {
            parts.push(self.and(field)?);
        }
        Ok(joined(parts, Expr::Or))
    }

    fn and(&mut self, field: Option<&Field>) -> Parsed<Expr> {
        let mut parts = vec![self.not(field)?];
        while !matches!(self.peek(), None | Some(')')) && !self.is_at("or") {
            self.eat_operator("and");
            parts.push(self.not(field)?);
        }
        Ok(joined(parts, Expr::And))
    }

    fn not(&mut self, field: Option<&Field>) -> Parsed<Expr> {
        if self.eat_operator("not") {
            return Ok(Expr::Not(Box::new(self.nested(|parser| parser.not(field))?)));
        }
        if self.peek() == Some('(') { self.parenthesised(field) } else { self.term(field) }
    }

    fn nested(&mut self, inner: impl FnOnce(&mut Self) -> Parsed<Expr>) -> Parsed<Expr> {
        if self.depth == DEPTH_MAX {
            return Err(self.too_large(self.at, format!("a query may nest {DEPTH_MAX} deep")));
        }
        self.depth += 1;
        let expr = inner(self);
        self.depth -= 1;
        expr
    }

    fn parenthesised(&mut self, field: Option<&Field>) -> Parsed<Expr> {
        let opening = self.at;
        self.at += 1;
        let expr = self.nested(|parser| parser.or(field))?;
        if self.eat(")") { Ok(expr) } else { Err(self.error(opening, "this ( is never closed")) }
    }

    fn term(&mut self, field: Option<&Field>) -> Parsed<Expr> {
        self.refuse_operator("a term")?;
        self.terms += 1;
        if self.terms > TERMS_MAX {
            return Err(self.too_large(self.at, format!("a query may have {TERMS_MAX} terms")));
        }
        if field.is_some() || self.rest().starts_with("#\"") {
            return self.value(field);
        }
        let mut name = self.text("a term", |c| c == ':' || ends_value(c))?;
        if !name.is_quoted && self.text[name.at..].starts_with(reserved::TAG_PREFIX) {
            self.at += 1;
            let tag = self.text("a tag's name", |c| c == ':' || ends_value(c))?;
            name.text = format!("{}{}", reserved::TAG_PREFIX, tag.text);
        }
        if self.eat(":") {
            let field = self.field(&name)?;
            return match self.peek() {
                Some('(') => self.parenthesised(Some(&field)),
                Some('<' | '>' | '=') => {
                    Err(self.error(self.at, "a comparison has no colon, as in status >= 500"))
                }
                _ => self.refuse_operator("a value").and_then(|()| self.value(Some(&field))),
            };
        }
        let symbols = ["!=", ">=", "<=", "==", ">", "<", "="];
        if let Some(symbol) = symbols.into_iter().find(|symbol| self.eat(symbol)) {
            let term = Term { field: Some(self.field(&name)?), test: self.comparison(symbol)? };
            let term = Expr::Term(term);
            return Ok(if symbol == "!=" { Expr::Not(Box::new(term)) } else { term });
        }
        let after_in = self.rest().strip_prefix("in").unwrap_or_default();
        if after_in.trim_start().starts_with(['[', '(']) {
            self.at += "in".len();
            return Ok(Expr::Term(Term { field: Some(self.field(&name)?), test: self.range()? }));
        }
        self.tokens(None, name)
    }

    fn refuse_operator(&mut self, what: &str) -> Parsed<()> {
        match ["and", "or", "not"].into_iter().find(|operator| self.is_at(operator)) {
            Some(operator) => Err(self.error(
                self.at,
                format!("expected {what}; write \"{operator}\" in quotes to search for that word"),
            )),
            None => Ok(()),
        }
    }

    fn field(&self, name: &Text) -> Parsed<Field> {
        if !name.is_quoted && name.text.contains(['*', '?']) {
            let message = "a field's name cannot have wildcards; leave it out to search them all";
            return Err(self.error(name.at, message));
        }
        Ok(Field::new(&name.text))
    }

    fn value(&mut self, field: Option<&Field>) -> Parsed<Expr> {
        if !self.rest().starts_with("#\"") {
            let value = self.text("a value", ends_value)?;
            return self.tokens(field, value);
        }
        self.at += 1;
        let phrase = self.quoted()?;
        self.check_length(&phrase)?;
        if phrase.text.is_empty() {
            return Err(self.error(phrase.at, "a phrase cannot be empty"));
        }
        Ok(Expr::Term(Term { field: field.cloned(), test: Test::Phrase(phrase.text) }))
    }

    fn tokens(&self, field: Option<&Field>, value: Text) -> Parsed<Expr> {
        self.check_length(&value)?;
        let Text { at, text, is_quoted } = value;
        let test = match (text.as_str(), field) {
            ("*", None) if !is_quoted => return Ok(Expr::default()),
            ("*", Some(_)) if !is_quoted => Test::Present,
            ("", None) => return Err(self.error(at, "an empty term needs a field, as in k:\"\"")),
            ("", Some(_)) => Test::Equals(text),
            _ if !is_quoted && text.starts_with(['*', '?']) => {
                return Err(self.error(at, "a term cannot begin with a wildcard"));
            }
            ("&&" | "!", None) if !is_quoted => {
                return Err(self.error(at, "the operators are and, or and not"));
            }
            _ => Test::Tokens { has_wildcards: !is_quoted && text.contains(['*', '?']), text },
        };
        Ok(Expr::Term(Term { field: field.cloned(), test }))
    }

    fn check_length(&self, value: &Text) -> Parsed<()> {
        if value.text.chars().count() <= TERM_CHARS_MAX {
            return Ok(());
        }
        let message =
            format!("a term may have {TERM_CHARS_MAX} characters; use = for a longer one");
        Err(self.too_large(value.at, message))
    }

    fn comparison(&mut self, symbol: &str) -> Parsed<Test> {
        use Bound::{Excluded, Included, Unbounded};
        self.refuse_operator("a value")?;
        let Text { at, text, is_quoted } = self.text("a value", ends_value)?;
        Ok(match (symbol, Number::parse(&text)) {
            (">", Some(number)) => Test::Range(Excluded(number), Unbounded),
            (">=", Some(number)) => Test::Range(Included(number), Unbounded),
            ("<", Some(number)) => Test::Range(Unbounded, Excluded(number)),
            ("<=", Some(number)) => Test::Range(Unbounded, Included(number)),
            (">" | ">=" | "<" | "<=", None) => {
                return Err(self.error(at, format!("{symbol} needs a number")));
            }
            _ if is_quoted => Test::Equals(text),
            (_, Some(number)) => Test::Range(Included(number.clone()), Included(number)),
            _ if text.contains(['*', '?']) => {
                let message = "= takes no wildcards; use a colon, or quote the exact text";
                return Err(self.error(at, message));
            }
            _ => Test::Equals(text),
        })
    }

    fn range(&mut self) -> Parsed<Test> {
        const FORM: &str = "a range is two numbers and a space between them, as in [200 300)";
        let includes_low = self.eat("[") || !self.eat("(");
        let mut number = || {
            self.peek();
            let word = self.word(|c| c == ']' || ends_value(c));
            Number::parse(&word.text).ok_or_else(|| self.error(word.at, FORM))
        };
        let (low, high) = (number()?, number()?);
        let includes_high = self.eat("]");
        if !includes_high && !self.eat(")") {
            return Err(self.error(self.at, FORM));
        }
        let bound = |number, is_included| match is_included {
            true => Bound::Included(number),
            false => Bound::Excluded(number),
        };
        Ok(Test::Range(bound(low, includes_low), bound(high, includes_high)))
    }

    /// A quoted text, or a word that is not empty.
    fn text(&mut self, what: &str, ends: impl Fn(char) -> bool) -> Parsed<Text> {
        if self.peek() == Some('"') {
            return self.quoted();
        }
        let word = self.word(ends);
        if word.text.is_empty() { Err(self.expected(what)) } else { Ok(word) }
    }

    fn word(&mut self, ends: impl Fn(char) -> bool) -> Text {
        let (at, rest) = (self.at, self.rest());
        let mut length = rest.find(ends).unwrap_or(rest.len());
        if rest[..length].ends_with('!') && rest[length..].starts_with('=') {
            length -= 1;
        }
        self.at += length;
        Text { at, text: rest[..length].to_owned(), is_quoted: false }
    }

    /// Only `\"` and `\\` are escapes, so that a Windows path can be pasted.
    fn quoted(&mut self) -> Parsed<Text> {
        let (at, mut text) = (self.at, String::new());
        let mut chars = self.rest().char_indices().skip(1).peekable();
        while let Some((offset, c)) = chars.next() {
            if c == '"' {
                self.at += offset + 1;
                return Ok(Text { at, text, is_quoted: true });
            }
            let escaped = chars.next_if(|&(_, next)| c == '\\' && matches!(next, '"' | '\\'));
            text.push(escaped.map_or(c, |(_, next)| next));
        }
        Err(self.error(at, "this quote is never closed"))
    }
}
