//! What is in the places that a job has shipped to: the keys that bear its id, and its markers.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use futures::{StreamExt, TryStreamExt, stream};
use logferry_home::{Id, SpecVersion};
use logferry_objects::ShipPlan;
use logferry_record::HashKey;
use logferry_runtime::runtime;

use crate::error::TableError;
use crate::markers::{MARKER_NAME, Marker};
use crate::replace::Hidden;
use crate::ship_job::{ShipJob, destination, root_of};

/// How many objects are read at once.
pub(super) const READS_AT_ONCE: usize = 8;

/// A marker as it was found.
#[derive(Clone, Default)]
pub(super) struct FoundMarker {
    /// The rows of each of the job's objects that it lists, by the hash of the object's key.
    pub rows: HashMap<u128, u64>,
    /// What is wrong with it, whatever the ledger says.
    pub fault: Option<&'static str>,
}

#[derive(Default)]
pub(super) struct Inventory {
    /// The URLs of the objects that bear the job's id.
    pub objects: HashSet<String>,
    /// By their URLs.
    pub markers: HashMap<String, FoundMarker>,
    /// The attempts whose notes are there.
    pub noted: BTreeSet<Id>,
    /// The numbers of the replaces that have records, each with a version that names its place.
    pub records: Vec<(SpecVersion, u64)>,
    /// The places that could not be listed. It matters only if something was shipped there, since
    /// an early version may name a bucket that was never reached.
    pub unlisted: BTreeMap<String, TableError>,
}

impl Inventory {
    pub fn take(ship_job: &ShipJob) -> Result<Self, TableError> {
        let (job, mut inventory) = (ship_job.job(), Self::default());
        let mark = format!("_{}", job.id);
        for version in ship_job.places()? {
            let (place, is_present) =
                (destination(&*ship_job.spec(version)?), version >= job.version());
            match inventory.add(ship_job, version, is_present, &mark) {
                Ok(()) => {}
                Err(error) if is_present => return Err(error),
                Err(error) => drop(inventory.unlisted.insert(place, error)),
            }
        }
        Ok(inventory)
    }

    fn add(
        &mut self,
        ship_job: &ShipJob,
        version: SpecVersion,
        must_exist: bool,
        mark: &str,
    ) -> Result<(), TableError> {
        let plan: &ShipPlan = &*ship_job.plan(version)?;
        let keys = match runtime().block_on(plan.bucket.list(&root_of(plan))) {
            // An earlier bucket that has been deleted is empty, so that its objects can be
            // forgotten.
            Err(error) if error.is_missing_bucket() && !must_exist => Vec::new(),
            listed => listed?,
        };
        let (hidden, mut markers) = (Hidden::prefix(plan, ship_job.job().id), Vec::new());
        for key in keys {
            let name = key.rsplit('/').next().unwrap_or_default();
            if let Some(name) = key.strip_prefix(&hidden) {
                match Hidden::parse(name) {
                    Some(Hidden::Plan(attempt)) => drop(self.noted.insert(attempt)),
                    Some(Hidden::Record(number)) => self.records.push((version, number)),
                    Some(Hidden::Probe) | None => {}
                }
            } else if name == MARKER_NAME {
                markers.push(key);
            // Hadoop leaves a hidden checksum file beside each file that it copies.
            } else if name.contains(mark) && !(name.starts_with('.') && name.ends_with(".crc")) {
                self.objects.insert(plan.url_of(&key));
            }
        }
        let reads = stream::iter(markers).map(|key| async move {
            let bytes = plan.bucket.get(&key).await?;
            Ok::<_, TableError>(bytes.map(|bytes| (plan.url_of(&key), parse(&bytes, mark))))
        });
        let found: Vec<_> = runtime().block_on(reads.buffered(READS_AT_ONCE).try_collect())?;
        self.markers.extend(found.into_iter().flatten());
        Ok(())
    }
}

fn parse(bytes: &[u8], mark: &str) -> FoundMarker {
    let Ok(marker) = serde_json::from_slice::<Marker>(bytes) else {
        return FoundMarker {
            fault: Some("is not the JSON of a marker"),
            ..FoundMarker::default()
        };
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
    FoundMarker { rows, fault }
}
