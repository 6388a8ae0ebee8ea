//! The one filter language, which is Log Service's search syntax, and searching a logstore with it.
//!
//! A [`Query`] is parsed once, and compiled to a [`Filter`] that tests a batch a column at a time.
//!
//! This crate is a part of the `logferry` binary and offers no interface of its own.
#![doc(hidden)]

mod field;
mod filter;
mod json;
mod number;
mod parser;
mod query;
mod syntax;
mod tokens;

pub use field::{Field, OwnedValue};
pub use filter::Filter;
pub use parser::{QueryError, QueryErrorKind};
pub use query::{Query, equals_term};
pub use tokens::{Index, Tokenizer};

#[cfg(test)]
mod tests;
