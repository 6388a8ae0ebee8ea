//! Says which fields and metadata of a sample come out of a job without being masked.

use std::collections::BTreeSet;

use logferry_invoke::Stage;
use logferry_record::{StoredBatch, reserved};

/// The most distinct names that are looked at, and that a note lists.
const NAMES_MAX: usize = 1000;
const NAMES_SHOWN: usize = 20;

/// The names in `output` that no rule covers. If there are any, a note lists them.
pub(super) fn report(
    stages: &[Stage],
    output: &[StoredBatch],
    notes: &mut Vec<String>,
) -> Vec<String> {
    let steps = stages.iter().filter_map(|stage| match stage {
        Stage::InProcess(step) => Some(step),
        _ => None,
    });
    let (fields, metadata) = names_in(output);
    let names = metadata.iter().take(NAMES_MAX).chain(fields.iter().take(NAMES_MAX));
    let names: Vec<_> = names.map(String::as_str).collect();
    let Some(left) = logferry_transform::unmasked(&Vec::from_iter(steps), &names) else {
        return Vec::new();
    };
    let shown: Vec<_> = left.iter().take(NAMES_SHOWN).map(|name| format!("{name:?}")).collect();
    let more = if left.len() > NAMES_SHOWN { " and more" } else { "" };
    let fix = match left.iter().any(|name| metadata.contains(*name)) {
        true => "; metadata = true applies the step to the topic, source and tags too",
        false => "",
    };
    if !left.is_empty() {
        notes.push(format!("passes unmasked: {}{more}{fix}", shown.join(", ")));
    }
    left.into_iter().map(str::to_owned).collect()
}

/// The names of the fields, and of the metadata that is not empty.
fn names_in(output: &[StoredBatch]) -> (BTreeSet<String>, BTreeSet<String>) {
    let (mut fields, mut metadata) = (BTreeSet::new(), BTreeSet::new());
    for batch in output.iter().filter_map(|batch| batch.decode().ok()) {
        fields.extend(batch.columns().iter().map(|column| column.key().to_owned()));
        for origin in batch.groups().map(|group| group.origin) {
            let named = [(reserved::TOPIC, &origin.topic), (reserved::SOURCE, &origin.source)];
            let present = named.into_iter().filter(|(_, text)| !text.is_empty());
            metadata.extend(present.map(|(name, _)| name.to_owned()));
            let tags = origin.tags.iter();
            metadata.extend(tags.map(|(name, _)| format!("{}{name}", reserved::TAG_PREFIX)));
        }
    }
    (fields, metadata)
}
