//! The one filter language, which is Log Service's search syntax, and searching a logstore with it.
//!
//! A [`Query`] is parsed once, and compiled to a [`Filter`] that tests a batch a column at a time.
//! A [`Search`] is planned into a [`Scan`], which pages and counts on the caller's thread, or a
//! [`Span`] at a time on many.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod field;
mod filter;
mod job_filter;
mod json;
mod number;
mod parser;
mod query;
mod search;
mod syntax;
mod tokens;

pub use field::{Field, OwnedValue};
pub use filter::Filter;
pub use job_filter::{Boundary, EarlierQuery, FilterSpec, JobFilter};
pub use parser::{QueryError, QueryErrorKind};
pub use query::{Query, equals_term};
pub use search::count::{Counter, Counts, Group, Grouping, Period};
pub use search::hits::{Found, Hit, PageRequest, neighbours};
pub use search::merge::{Merger, Run};
pub use search::place::{FirstPlaces, Order, Place, Times};
pub use search::plan::Span;
pub use search::scan::Scan;
pub use search::statistics::Statistic;
pub use search::top_values::{FieldValues, TopValues};
pub use search::{CutOff, Ends, Limits, Progress, Search};
pub use tokens::{Index, Tokenizer};

#[cfg(test)]
mod tests;
