//! A marker: a copy, in the bucket, of a period's listing.

use logferry_home::{Home, HomeError, Job, SpecVersion, TaskError, fault_point};
use logferry_record::{ShardId, Timestamp};
use logferry_sequence::Position;
use logferry_spec::ship_plan;
use serde::{Deserialize, Serialize};

use super::periods::{Listing, Periods, listing_name};

/// A marker's file name.
pub const MARKER_NAME: &str = "_SUCCESS";

/// What a marker holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    /// The job that wrote it.
    pub job: String,
    /// When the period ended, in RFC 3339.
    pub period_end: String,
    /// The rows in all its objects.
    pub rows: u64,
    /// The objects, by key.
    pub objects: Vec<MarkedObject>,
}

/// An object that a marker lists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MarkedObject {
    /// Its key in the bucket.
    pub key: String,
    /// Its rows.
    pub rows: u64,
}

impl Marker {
    /// Tells whether, from now on, the objects journaled at a shard's position must be listed by
    /// the marker of a bucket's directory. They need not while that marker is still due.
    pub fn promised(
        home: &Home,
        job: &Job,
    ) -> Result<impl Fn(ShardId, Position, &str, &str) -> bool + use<>, HomeError> {
        let (mut periods, folder) = (Periods::of(home, job), job.folder());
        periods.refresh()?;
        Ok(move |shard, position, url: &str, directory: &str| {
            let Periods { read_to, unmarked } = periods.state();
            read_to.get(&shard).is_some_and(|&read_to| position < read_to)
                && !unmarked.contains_key(&listing_name(&folder, url, directory))
        })
    }

    /// Writes the marker of a complete period, in the bucket that `version` names.
    pub fn write(
        home: &Home,
        job: &Job,
        version: SpecVersion,
        directory: &str,
        end: Timestamp,
    ) -> Result<(), TaskError> {
        let plan = ship_plan(home, job, version)?;
        let key = format!("{directory}/{MARKER_NAME}");
        let listing = listing_name(&job.folder(), &plan.bucket.to_string(), directory);
        let mut listing = home.ledger::<Listing>(&listing);
        listing.refresh()?;
        // A process that stalls here could replace a newer marker, so each looks again after
        // writing.
        loop {
            let (written, Listing(objects)) = (listing.next(), listing.state());
            let marker = Marker {
                job: job.name.to_string(),
                period_end: end.to_string(),
                rows: objects.values().sum(),
                objects: objects
                    .iter()
                    .map(|(key, &rows)| MarkedObject { key: key.clone(), rows })
                    .collect(),
            };
            let json = serde_json::to_string(&marker).expect("plain data serialises") + "\n";
            fault_point("before-marker");
            logferry_runtime::runtime().block_on(plan.bucket.put(
                &key,
                "application/json",
                json.into(),
            ))?;
            fault_point("after-marker");
            listing.refresh()?;
            if listing.next() == written {
                return Ok(());
            }
        }
    }
}
