//! A marker never claims a period before it is complete, and in the end lists exactly its objects.

use std::collections::BTreeMap;
use std::time::Duration;

use logferry_home::Job;
use logferry_home::journal::Object;
use logferry_record::{Timestamp, parse_time_in};
use serde_json::Value;

use crate::bucket::{Location, is_replacement, job_of};
use crate::jobs::name;
use crate::world::World;

pub const NAME: &str = "_SUCCESS";
/// More than `grace`, `delay` and the most that clocks can be behind.
const DUE_WITHIN: Duration = Duration::from_secs(500);

/// The rows of objects, by key.
type Listing = BTreeMap<String, u64>;

fn parse(marker: &[u8]) -> (Timestamp, Listing) {
    let marker: Value = serde_json::from_slice(marker).unwrap();
    let end = parse_time_in(marker["period_end"].as_str().unwrap().as_bytes(), None).unwrap();
    let entry = |it: &Value| (it["key"].as_str().unwrap().to_owned(), it["rows"].as_u64().unwrap());
    let listing = Listing::from_iter(marker["objects"].as_array().unwrap().iter().map(entry));
    assert_eq!(marker["rows"], listing.values().sum::<u64>(), "a marker's rows do not add up");
    (end, listing)
}

/// What is stored in the directory of the marker at this location.
fn objects_beside(world: &World, (url, marker): &Location) -> Listing {
    let (directory, rows) = (marker.strip_suffix(NAME).unwrap(), world.buckets.rows.borrow());
    let inside =
        rows.iter().filter(|((bucket, key), _)| bucket == url && key.starts_with(directory));
    inside.map(|((_, key), rows)| (key.clone(), rows.len() as u64)).collect()
}

/// Checks a marker as it arrives.
pub fn check_written(world: &World, location @ (_, key): &Location, marker: &[u8]) {
    let (end, listed) = parse(marker);
    let (url, directory) = (&location.0, key.strip_suffix(NAME).unwrap());
    let catalog = world.history.refresh(world);
    let job = catalog.job(&name(job_of(key))).unwrap();
    // A process that has stalled may list objects that have been replaced since.
    let (uploaded, mut rows) = (world.buckets.uploaded.borrow().clone(), Vec::<u64>::new());
    for (object, &count) in &listed {
        let found = uploaded.get(&(url.clone(), object.clone()));
        let found = found.filter(|it| it.len() as u64 == count && object.starts_with(directory));
        rows.extend(found.unwrap_or_else(|| panic!("{key} lists {object}, which never was so")));
    }
    // Receive time starts afresh after a reset, so a period can then get more records.
    let was_reset = catalog.logstore_by_id(job.source.unwrap()).unwrap().epoch() > 0;
    let is_ledger_complete =
        world.times("restore") == 0 && !world.buckets.is_overridden(job_of(key));
    if !was_reset && is_ledger_complete && matches!(world.features.markers, Some((_, "receive"))) {
        let is_inside = |(bucket, object): &Location| {
            bucket == url && object.starts_with(directory) && !is_replacement(object)
        };
        let shipped = uploaded.iter().filter(|(it, _)| is_inside(it)).flat_map(|(_, rows)| rows);
        let mut shipped = Vec::from_iter(shipped.copied());
        shipped.retain(|&n| rows.contains(&n) || !world.replaces.was_requested(job_of(key), n));
        shipped.sort_unstable();
        rows.sort_unstable();
        assert_eq!(rows, shipped, "{key} does not list its whole period, once");
    }
    // Adoption updates markers from before the restore, whose promises the shards have lost.
    if world.times("restore") == 0 {
        world.history.claim(world, job.id, false, (0, end), key);
    }
}

/// Each period that was over when the last drain `started` has a marker that lists all its objects.
pub fn check_final<'a>(
    world: &World,
    job: &Job,
    objects: impl Iterator<Item = &'a Object>,
    started: Timestamp,
) {
    if world.features.markers.is_none() || job.name.name() == "late" {
        return;
    }
    let is_overridden = world.buckets.is_overridden(job.name.name());
    for object in objects {
        let (directory, end) = object.period.as_ref().unwrap();
        if *end + DUE_WITHIN <= started {
            let rows = world.buckets.uploaded.borrow();
            // After `job replan` the same key can be in two buckets.
            let mut copies = rows.keys().filter(|(_, key)| *key == object.key);
            let is_marked = copies.any(|(url, _)| {
                let location = (url.clone(), format!("{directory}/{NAME}"));
                let Some(marker) = world.buckets.content(&location) else {
                    // Every row was erased before the period was complete.
                    let is_empty = objects_beside(world, &location).is_empty();
                    return world.features.replaces && (is_empty || is_overridden);
                };
                let (_, listed) = parse(&marker);
                listed == objects_beside(world, &location)
                    || is_overridden
                        && (listed.contains_key(&object.key) || world.features.replaces)
            });
            assert!(is_marked, "the marker beside {} is missing or out of date", object.key);
        }
    }
}
