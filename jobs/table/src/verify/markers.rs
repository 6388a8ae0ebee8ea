//! Checks the markers that were found against the ledger.

use std::collections::BTreeMap;

use foldhash::HashSet;
use logferry_home::SpecVersion;
use logferry_record::{HashKey, Timestamp};

use super::report::{Finding, Kind};
use super::snapshot::Snapshot;
use crate::error::TableError;
use crate::ledger::{Action, LiveObject, Origin};
use crate::markers::MARKER_NAME;
use crate::ship_job::{ShipJob, url_of};

/// A directory that has, or should have, a marker.
pub(super) struct Period {
    pub directory: String,
    pub end: Timestamp,
    /// A version that names its bucket.
    pub version: SpecVersion,
    /// Whether the job has marked it, and does not mean to do so again.
    pub is_marked: bool,
    /// The objects that its marker should list and does not.
    unlisted: u64,
    /// Those that it lists with other rows than they have.
    miscounted: u64,
}

pub(super) struct MarkerCheck {
    /// How many periods have a marker.
    pub found: u64,
    pub faults: Vec<(Period, Finding)>,
    /// Markers that list the job's objects in a directory where it has none.
    pub misplaced: Vec<Finding>,
}

/// With `lists_adopted`, a marker that exists must list the adopted objects, even if it is due.
pub(super) fn check(
    ship_job: &ShipJob,
    snapshot: &Snapshot,
    lists_adopted: bool,
) -> Result<MarkerCheck, TableError> {
    // Each object is taken off its marker, which leaves those that should not be there.
    let (job, mut markers, mut periods) =
        (ship_job.job(), snapshot.markers.clone(), BTreeMap::new());
    let period = |directory: &str, end, version| Period {
        directory: directory.to_owned(),
        end,
        version,
        is_marked: false,
        unlisted: 0,
        miscounted: 0,
    };
    for LiveObject { version, object, origin, .. } in &snapshot.live {
        let Some((directory, end)) = &object.period else { continue };
        let spec = ship_job.spec(*version)?;
        let url = url_of(&spec, &format!("{directory}/{MARKER_NAME}"));
        let is_due = snapshot.periods.state().must_list(&job, &spec.bucket.url, directory, *origin);
        let marker = markers.get_mut(&url);
        if marker.is_none() && !is_due {
            continue;
        }
        let listed =
            marker.and_then(|marker| marker.rows.remove(&HashKey::of(object.key.as_bytes()).0));
        let period = periods.entry(url).or_insert_with(|| period(directory, *end, *version));
        let must_list = is_due || lists_adopted && matches!(origin, Origin::Amendment(..));
        period.is_marked |= is_due;
        period.unlisted += u64::from(must_list && listed.is_none());
        period.miscounted += u64::from(listed.is_some_and(|rows| rows != object.rows));
    }
    // A period whose objects have all been forgotten may still have its marker.
    for removed in snapshot.amendments.under("").filter(|it| it.action == Action::Remove) {
        let Some((directory, end)) = &removed.object.period else { continue };
        let url = url_of(&*ship_job.spec(removed.version)?, &format!("{directory}/{MARKER_NAME}"));
        if markers.contains_key(&url) {
            periods.entry(url).or_insert_with(|| period(directory, *end, removed.version));
        }
    }
    // The same goes for objects that were replaced, which a marker lists until that is settled.
    for replaced in snapshot.lineage.0.values() {
        let (Some((directory, end)), old) = (&replaced.period, &replaced.object) else { continue };
        let url = url_of(&*ship_job.spec(old.version)?, &format!("{directory}/{MARKER_NAME}"));
        if let Some(marker) = markers.get_mut(&url) {
            if replaced.position >= snapshot.settled_to && !lists_adopted {
                marker.rows.remove(&HashKey::of(old.key.as_bytes()).0);
            }
            periods.entry(url).or_insert_with(|| period(directory, *end, old.version));
        }
    }

    let mut check = MarkerCheck { found: 0, faults: Vec::new(), misplaced: Vec::new() };
    for (url, period) in periods {
        let marker = markers.remove(&url);
        check.found += u64::from(marker.is_some());
        let fault = match marker {
            None => "is missing".to_owned(),
            Some(found) => match (found.fault.filter(|_| period.is_marked), found.rows.len()) {
                (Some(fault), _) => fault.to_owned(),
                (None, unknown @ 1..) => {
                    format!("lists objects that were not shipped there: {unknown}")
                }
                _ if period.unlisted > 0 => format!("leaves out objects: {}", period.unlisted),
                _ if period.miscounted > 0 => {
                    format!("has wrong row counts: {}", period.miscounted)
                }
                _ => continue,
            },
        };
        check.faults.push((period, Finding::at(url, Kind::Marker, fault)));
    }
    // The marker beside an unknown object is judged once that object has been adopted.
    let unknown = snapshot.unknown.iter().chain(&snapshot.in_flight);
    let above = HashSet::from_iter(
        unknown.flat_map(|it| it.url.match_indices('/').map(|(end, _)| &it.url[..=end])),
    );
    let misplaced = markers.into_iter().filter(|(url, found)| {
        !found.rows.is_empty() && !above.contains(url.trim_end_matches(MARKER_NAME))
    });
    let message = "is a marker in a directory that is no period of the job; move it away";
    check.misplaced = misplaced.map(|(url, _)| Finding::at(url, Kind::Stray, message)).collect();
    check.misplaced.sort_by(|a, b| a.object.cmp(&b.object));
    Ok(check)
}
