//! Decides whether a query means for an object's rows what it means for the records that they were
//! made from. Where an object has dropped or respelt what a term looks for, the term would match
//! nothing without a word, so it is refused.

use logferry_encode::{ColumnType, RowContext};
use logferry_query::{Comparison, Query};
use logferry_record::reserved;

use crate::plan::ShipPlan;

/// Why `query` cannot be applied to the object at `key`. The reason has none of the query's values.
pub fn check_query(query: &Query, plan: &ShipPlan, key: &str) -> Result<(), String> {
    query.comparisons().into_iter().try_for_each(|(field, comparison)| match field {
        Some(field) => check_term(field.name(), comparison, plan, key),
        None => Ok(()),
    })
}

fn check_term(
    name: &str,
    comparison: Comparison<'_>,
    plan: &ShipPlan,
    key: &str,
) -> Result<(), String> {
    let ShipPlan { encoding, layout, .. } = plan;
    let rest = encoding.rest.as_deref().filter(|_| !encoding.columns.is_empty());
    if rest.is_some_and(|rest| name == rest || name.starts_with(&format!("{rest}."))) {
        return Err(format!(
            "`{name}` is no field of the records; name a field of the rest column by itself, as in a search"
        ));
    } else if !encoding.holds(name) && !layout.field_names().any(|field| field == name) {
        let columns = Vec::from_iter(encoding.columns.iter().map(|column| column.name.as_str()));
        let others = match columns.is_empty() {
            true => "one of the records' own fields".to_owned(),
            false => format!("one of their columns: {}", columns.join(", ")),
        };
        return Err(format!(
            "`{name}` was not shipped in them, so no row could match; use {others}"
        ));
    } else if !encoding.holds(name) && layout.field_of_key(key, name).is_none() {
        return Err(format!(
            "`{name}` is only in their keys, which do not give its whole value; use another field"
        ));
    }
    let is_time = name != reserved::TIME && encoding.type_of(name) == Some(ColumnType::Timestamp);
    let respelt = match comparison {
        Comparison::Presence => Ok(()),
        Comparison::Number | Comparison::Wildcards if is_time => Err(ColumnType::Timestamp),
        Comparison::Number | Comparison::Wildcards => Ok(()),
        Comparison::Tokens(text) if encoding.keeps_spelling(name, text).is_err() => {
            encoding.keeps_spelling(name, &text.to_lowercase())
        }
        Comparison::Tokens(_) => Ok(()),
        Comparison::Exact(text) => encoding.keeps_spelling(name, text),
    };
    respelt.map_err(|kind| {
        let fix = match kind {
            ColumnType::Timestamp => format!(
                "write {name} = \"2026-03-01T10:00:00.000000Z\" for one time, or test __time__ in Unix seconds"
            ),
            ColumnType::Boolean => format!("write {name}:true or {name}:false"),
            _ => format!("compare it as a number, as in {name} = 12"),
        };
        format!("`{name}` is stored as {kind} in them, and not as the query spells it; {fix}")
    })
}

/// What the key of an object says of its rows that they do not hold themselves.
pub(crate) fn context_of(plan: &ShipPlan, key: &str) -> RowContext {
    let ShipPlan { encoding, layout, .. } = plan;
    let mut constants: Vec<(String, Vec<u8>)> = Vec::new();
    for name in layout.field_names().filter(|name| !encoding.holds(name)) {
        let is_new = constants.iter().all(|(known, _)| known != name);
        // A record with no topic or source has an empty one.
        let may_be_empty = [reserved::TOPIC, reserved::SOURCE].contains(&name);
        let value = layout.field_of_key(key, name);
        let value = value.filter(|value| is_new && (may_be_empty || !value.is_empty()));
        constants.extend(value.map(|value| (name.to_owned(), value)));
    }
    RowContext {
        time: layout.time_of_key(key).map(|time| time.start).unwrap_or_default(),
        constants,
    }
}
