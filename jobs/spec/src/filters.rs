//! The `where` of shipping and ETL jobs: reading it, editing it, and sampling what it takes.

pub(crate) mod boundary;
pub(crate) mod sample;

use logferry_query::{FilterSpec, Query};

use crate::values::{ValueType, read_with};

pub(crate) fn query() -> ValueType<Query> {
    read_with(|item| {
        let text = item.any_text()?;
        if text.trim().is_empty() {
            return Err(
                item.error("this is empty; give a query, or remove it to take every record")
            );
        }
        Query::parse(&text).map_err(|error| item.error(error.to_string()))
    })
}

/// Whether two jobs that read one logstore are sure to take some of the same records.
pub(crate) fn overlap(one: &FilterSpec, other: &FilterSpec) -> bool {
    one.query.is_none() || other.query.is_none() || one.query == other.query
}
