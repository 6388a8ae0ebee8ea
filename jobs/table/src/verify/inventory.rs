//! What is in the places that a job has shipped to: the keys that bear its id, and its markers.

use std::collections::BTreeMap;
use std::thread;

use foldhash::{HashMap, HashSet};
use logferry_home::SpecVersion;
use logferry_objects::ShipPlan;
use logferry_record::HashKey;
use logferry_runtime::runtime;

use super::READERS;
use crate::error::TableError;
use crate::markers::{MARKER_NAME, Marker};
use crate::ship_job::{ShipJob, destination};

/// A marker as it was found.
#[derive(Default)]
pub(super) struct Found {
    /// The rows of each of the job's objects that it lists, by the hash of the object's key.
    pub rows: HashMap<u128, u64>,
    /// What is wrong with it on its face.
    pub fault: Option<&'static str>,
}

#[derive(Default)]
pub(super) struct Inventory {
    /// The URLs of the objects that bear the job's id.
    pub objects: HashSet<String>,
    /// By their URLs.
    pub markers: HashMap<String, Found>,
    /// The places that could not be listed. It matters only if something was shipped there, since
    /// an early version may name a bucket that never existed.
    pub unlisted: BTreeMap<String, TableError>,
}

impl Inventory {
    pub fn take(ship_job: &mut ShipJob) -> Result<Self, TableError> {
        let (job, mut inventory, mut seen) = (ship_job.job(), Self::default(), HashSet::default());
        let mark = format!("_{}", job.id);
        for version in (0..=job.version().0).rev().map(SpecVersion) {
            let place = destination(&*ship_job.spec(version)?);
            if !seen.insert(place.clone()) {
                continue;
            }
            match ship_job.plan(version).and_then(|plan| inventory.add(&plan, &mark)) {
                Ok(()) => {}
                Err(error) if version == job.version() => return Err(error),
                Err(error) => drop(inventory.unlisted.insert(place, error)),
            }
        }
        Ok(inventory)
    }

    fn add(&mut self, plan: &ShipPlan, mark: &str) -> Result<(), TableError> {
        let prefix = match plan.prefix.trim_end_matches('/') {
            "" => String::new(),
            directory => format!("{directory}/"),
        };
        let mut markers = Vec::new();
        for key in runtime().block_on(plan.bucket.list(&prefix))? {
            let name = key.rsplit('/').next().unwrap_or_default();
            if name == MARKER_NAME {
                markers.push(key);
            // Hadoop leaves a hidden checksum file beside each file that it copies.
            } else if name.contains(mark) && !(name.starts_with('.') && name.ends_with(".crc")) {
                self.objects.insert(plan.url_of(&key));
            }
        }
        let read = |key: &String| -> Result<_, TableError> {
            let bytes = runtime().block_on(plan.bucket.get(key))?;
            Ok(bytes.map(|bytes| (plan.url_of(key), parse(&bytes, mark))))
        };
        thread::scope(|scope| {
            let shares = markers.chunks(markers.len().div_ceil(READERS).max(1));
            let readers = shares
                .map(|keys| scope.spawn(|| Result::<Vec<_>, _>::from_iter(keys.iter().map(read))));
            for reader in Vec::from_iter(readers) {
                self.markers
                    .extend(reader.join().expect("a reader does not panic")?.into_iter().flatten());
            }
            Ok(())
        })
    }
}

fn parse(bytes: &[u8], mark: &str) -> Found {
    let Ok(marker) = serde_json::from_slice::<Marker>(bytes) else {
        return Found { fault: Some("is not the JSON of a marker"), ..Found::default() };
    };
    let ours = marker.objects.iter().filter(|object| object.key.contains(mark));
    let rows =
        HashMap::from_iter(ours.map(|object| (HashKey::of(object.key.as_bytes()).0, object.rows)));
    let sum: u128 = marker.objects.iter().map(|object| u128::from(object.rows)).sum();
    let fault = if rows.len() != marker.objects.len() {
        Some("lists an object twice, or one of another job")
    } else {
        (sum != u128::from(marker.rows))
            .then_some("has a total that is not the sum of its objects' rows")
    };
    Found { rows, fault }
}
