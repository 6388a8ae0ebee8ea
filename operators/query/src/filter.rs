//! A query compiled for an index's settings, and evaluated a column at a time.
//!
//! Whether a record matches depends on that record alone, never on its batch or the batch's
//! version. A job's `where` relies on that to give a cut the same rows at every attempt.

mod matcher;
mod needle;

use std::ops::Range;

use logferry_record::{Batch, Origin, Value};

use self::matcher::Matcher;
use crate::field::{Field, FieldKind};
use crate::query::Query;
use crate::syntax::{Expr, Term};
use crate::tokens::{Index, Tokenizer};

#[derive(Clone, Debug)]
enum Node {
    And(Vec<Node>),
    Or(Vec<Node>),
    Not(Box<Node>),
    InField(Field, Matcher),
    Anywhere(Matcher),
}

/// Tells which records match a query.
#[derive(Clone, Debug)]
pub struct Filter {
    root: Node,
    /// The fields that it reads, or `None` for all.
    fields: Option<Vec<Field>>,
}

impl Default for Filter {
    fn default() -> Self {
        Self::new(&Query::default())
    }
}

impl Filter {
    /// With the default delimiters, ignoring case.
    pub fn new(query: &Query) -> Self {
        Self::with_index(query, &Index::default())
    }

    /// With the delimiters and case settings of `index`.
    pub fn with_index(query: &Query, index: &Index) -> Self {
        let fields = query.expr.terms().into_iter().map(|term| term.field.clone()).collect();
        Self { root: compile(&query.expr, index), fields }
    }

    /// Whether [`Self::rows`] needs the column `key` to have been decoded.
    pub fn needs(&self, key: &str) -> bool {
        self.fields.as_ref().is_none_or(|fields| fields.iter().any(|field| field.needs(key)))
    }

    /// As [`Self::needs`], for a column whose values have only the bytes in `alphabet`, if that is
    /// not empty. This spares a search for an id the columns of numbers, times and addresses.
    pub fn needs_column(&self, key: &str, alphabet: &[u8]) -> bool {
        self.needs(key) && (alphabet.is_empty() || self.root.may_match_in(key, alphabet))
    }

    /// Whether each record of `batch` matches.
    pub fn rows(&self, batch: &Batch) -> Vec<bool> {
        self.root.rows(batch)
    }

    /// The bytes to highlight in `text`, the value of `key` in a matching record. The ranges are
    /// in order and apart.
    pub fn highlights(&self, key: &str, text: &str) -> Vec<Range<usize>> {
        let mut places = self.root.places(key, text, true);
        places.retain(|place| !place.is_empty());
        places.sort_by_key(|place| place.start);
        places.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            kept.end = if touches { kept.end.max(next.end) } else { kept.end };
            touches
        });
        places
    }
}

fn compile(expr: &Expr, index: &Index) -> Node {
    let each = |parts: &[Expr]| parts.iter().map(|part| compile(part, index)).collect();
    match expr {
        Expr::And(parts) => Node::And(each(parts)),
        Expr::Or(parts) => Node::Or(each(parts)),
        Expr::Not(inner) => Node::Not(Box::new(compile(inner, index))),
        Expr::Term(Term { field: None, test }) => {
            let tokens = Matcher::new(test, &index.full_text).split();
            Node::And(tokens.into_iter().map(Node::Anywhere).collect())
        }
        Expr::Term(Term { field: Some(field), test }) => {
            let own = index.tokenizer_of(field.name());
            let whole = Tokenizer::new([], own.case_sensitive, false);
            let is_whole = matches!(field.kind, FieldKind::Topic | FieldKind::Source);
            Node::InField(field.clone(), Matcher::new(test, if is_whole { &whole } else { own }))
        }
    }
}

impl Node {
    fn rows(&self, batch: &Batch) -> Vec<bool> {
        let mut rows = vec![matches!(self, Self::And(_)); batch.record_count()];
        match self {
            Self::And(parts) => {
                for part in parts {
                    rows.iter_mut().zip(part.rows(batch)).for_each(|(row, other)| *row &= other);
                    if !rows.contains(&true) {
                        break;
                    }
                }
            }
            Self::Or(parts) => {
                for part in parts {
                    rows.iter_mut().zip(part.rows(batch)).for_each(|(row, other)| *row |= other);
                }
            }
            Self::Not(inner) => {
                rows = inner.rows(batch);
                rows.iter_mut().for_each(|row| *row = !*row);
            }
            Self::InField(field, matcher) => mark_field(field, matcher, batch, &mut rows),
            Self::Anywhere(matcher) => mark_anywhere(matcher, batch, &mut rows),
        }
        rows
    }

    /// Whether any term may match in such a column. If none can, leaving it out changes no term.
    fn may_match_in(&self, key: &str, alphabet: &[u8]) -> bool {
        match self {
            Self::And(parts) | Self::Or(parts) => {
                parts.iter().any(|part| part.may_match_in(key, alphabet))
            }
            Self::Not(inner) => inner.may_match_in(key, alphabet),
            Self::InField(field, matcher) => field.needs(key) && matcher.may_match_in(alphabet),
            Self::Anywhere(matcher) => {
                matcher.may_match_in(alphabet) || matcher.matches(Value::text(key))
            }
        }
    }

    /// `is_wanted` is false under an odd number of `not`s.
    fn places(&self, key: &str, text: &str, is_wanted: bool) -> Vec<Range<usize>> {
        match self {
            Self::And(parts) | Self::Or(parts) => {
                parts.iter().flat_map(|part| part.places(key, text, is_wanted)).collect()
            }
            Self::Not(inner) => inner.places(key, text, !is_wanted),
            Self::InField(field, _) if field.name() != key && !field.needs(key) => Vec::new(),
            Self::InField(_, matcher) | Self::Anywhere(matcher) if is_wanted => {
                matcher.places(text)
            }
            _ => Vec::new(),
        }
    }
}

fn mark_origins(batch: &Batch, rows: &mut [bool], test: impl Fn(&Origin) -> bool) {
    batch.groups().filter(|group| test(group.origin)).for_each(|group| rows[group.rows].fill(true));
}

fn mark_field(field: &Field, matcher: &Matcher, batch: &Batch, rows: &mut [bool]) {
    match field.kind {
        FieldKind::Content => {
            field.columns(batch).for_each(|(column, path)| matcher.mark(column, path, rows));
        }
        FieldKind::Time => {
            let mut row = 0;
            for run in batch.times().chunk_by(|a, b| a.seconds() == b.seconds()) {
                let seconds = run[0].seconds().to_string();
                rows[row..][..run.len()].fill(matcher.matches(Value::json(seconds.as_bytes())));
                row += run.len();
            }
        }
        FieldKind::Topic | FieldKind::Source | FieldKind::Tag => {
            mark_origins(batch, rows, |origin| {
                // A record without a topic or a source has an empty one.
                let is_absent = |text: &str| text.is_empty() && field.kind != FieldKind::Tag;
                field.in_origin(origin).is_some_and(|text| {
                    matcher.matches(Value::text(text))
                        && !(matcher.wants_presence() && is_absent(text))
                })
            })
        }
    }
}

fn mark_anywhere(matcher: &Matcher, batch: &Batch, rows: &mut [bool]) {
    for column in batch.columns() {
        match (matcher.matches(Value::text(column.key())), column.rows()) {
            (true, None) => return rows.fill(true),
            (true, Some(owners)) => owners.iter().for_each(|&row| rows[row as usize] = true),
            (false, _) => matcher.mark(column, None, rows),
        }
    }
    mark_origins(batch, rows, |origin| {
        let tags = origin.tags.iter().map(|(_, value)| value);
        let mut texts = [&origin.topic, &origin.source].into_iter().chain(tags);
        texts.any(|text| matcher.matches(Value::text(text)))
    });
}
