//! Edits of a shipping job. One query must still read all that it has shipped to one destination.

use super::definition::{Inferred, ShipSpec};
use super::table;
use crate::reader::Read;

/// The `earlier` versions that wrote where `new` does.
fn at_same_destination<'a>(
    new: &ShipSpec,
    earlier: &[&'a ShipSpec],
) -> impl Iterator<Item = &'a ShipSpec> {
    let destination = new.destination();
    earlier.iter().copied().filter(move |version| version.destination() == destination)
}

/// Refuses a format or columns that conflict with the objects already at the destination.
pub(super) fn check(new: &ShipSpec, earlier: &[&ShipSpec]) -> Read<()> {
    table::check_edit(new, earlier)?;
    let encoding = new.full_encoding();
    encoding.validate()?;
    at_same_destination(new, earlier).try_for_each(|old| encoding.check_edit(&old.full_encoding()))
}

/// Gives a definition without columns those that the job has: inferring again could choose types
/// that conflict with its objects. Returns a warning if the columns had been given explicitly.
pub(super) fn keep_columns(new: &mut ShipSpec, earlier: &[&ShipSpec]) -> Option<String> {
    if !new.encoding.needs_inference() {
        return None;
    }
    let has_columns = |old: &&ShipSpec| !old.full_encoding().columns.is_empty();
    let Some(old) = at_same_destination(new, earlier).find(has_columns) else {
        new.inferred = earlier.first()?.inferred.clone().filter(|it| !shadows_partition(it, new));
        return None;
    };
    if old.inferred.is_some() {
        new.inferred = old.inferred.clone();
        return None;
    }
    let rest = old.encoding.rest.clone().or_else(|| Some("_rest".to_owned()));
    new.inferred = Some(Inferred { columns: old.encoding.columns.clone(), rest });
    Some("it keeps the columns that it had; a new prefix has them inferred".to_owned())
}

/// Keeps each column of an Iceberg table at its field id, wherever the list now has it.
pub(super) fn keep_field_ids(new: &mut ShipSpec, earlier: &[&ShipSpec]) {
    new.field_order.clear();
    let Some(old) = earlier.first().filter(|old| old.is_iceberg()) else { return };
    let listed = new.full_encoding().field_order;
    new.field_order = old.full_encoding().field_order;
    let kept = new.full_encoding().field_order;
    new.field_order = if kept == listed { Vec::new() } else { kept };
}

fn shadows_partition(inferred: &Inferred, ship: &ShipSpec) -> bool {
    let has_column = |name| inferred.columns.iter().any(|it| it.name.eq_ignore_ascii_case(name));
    ship.partition_names().iter().map(String::as_str).any(has_column)
}
