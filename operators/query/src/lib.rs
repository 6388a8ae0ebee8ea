//! The one filter language, which is Log Service's search syntax, and searching a logstore with it.
//!
//! A [`Query`] is parsed once, and compiled to a [`Filter`] that tests a batch a column at a time.
//! A [`Search`] is planned into a [`Scan`], which pages and counts on the caller's thread, or a
//! [`Span`] at a time on many.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]
#![cfg_attr(not(feature = "search"), allow(dead_code))]

mod field;
mod filter;
mod job_filter;
mod json;
mod number;
mod parser;
mod query;
#[cfg(feature = "search")]
mod search;
mod syntax;
mod tokens;

pub use field::{Field, OwnedValue};
pub use filter::Filter;
pub use job_filter::{Boundary, EarlierQuery, FilterSpec, JobFilter};
pub use parser::{QueryError, QueryErrorKind};
pub use query::{Comparison, Query, equals_term};
#[cfg(feature = "search")]
pub use search::{
    CutOff, Ends, Limits, Progress, Search,
    count::{Counter, Counts, Group, Grouping, Period},
    hits::{Found, Hit, PageRequest, neighbours},
    merge::{Merger, Run},
    place::{FirstPlaces, Order, Place, Times},
    plan::Span,
    scan::Scan,
    statistics::Statistic,
    top_values::{FieldValues, TopValues},
};
pub use tokens::{Index, Tokenizer};

#[cfg(test)]
mod tests;
