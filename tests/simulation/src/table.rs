//! A seed of its own kind: one job, `table`, ships to an Iceberg table and compacts it.
//!
//! Half of these seeds have a catalog, which loses replies, takes commits long after they timed out,
//! and has a rival writer. A reader checks the table after every change to it.

mod catalog;
mod reader;
mod rival;
mod store;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

use logferry_sequence::Outage;
use logferry_spec::{CatalogSpec, Definitions, Named, Spec};
use logferry_table::{Mode, verify};
use serde_json::json;

use crate::faults::{self, FaultRates};
use crate::features::Features;
use crate::jobs::{self, name};
use crate::process;
use crate::scenario::{finish, round};
use crate::world::World;
use crate::{admin, oracle};
pub use store::TableStore;

pub const JOB: &str = "table";
pub const BUCKET: &str = "/lake";
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);

/// What a run of many such seeds must have met.
pub const MUST_HAPPEN: &[&str] = &[
    "kill",
    "stall",
    "table version",
    "catalog commit",
    "catalog conflict",
    "lost catalog reply",
    "late catalog request",
    "late table file",
    "rival append",
    "rival compaction",
    "table file deleted",
    "files leave the table",
];

/// The table and all that is known of it.
#[derive(Default)]
pub struct Lake {
    has_catalog: Cell<bool>,
    /// How many columns the job has been given beyond its first.
    pub added_columns: Cell<u64>,
    files: store::Files,
    catalog: catalog::Catalog,
    /// The records that a reader has seen in the table.
    seen: RefCell<BTreeSet<u64>>,
}

/// Keeps of `features` only what a job with one fixed destination can meet.
pub fn features(features: Features) -> Features {
    Features {
        jobs: vec![JOB],
        markers: None,
        replays: false,
        has_filters: false,
        restores: false,
        replaces: false,
        clock_jump: None,
        all_clocks_jump: false,
        max_size: None,
        has_small_disk: false,
        ..features
    }
}

/// The job's next definition. A new column comes first, so that the others move.
pub fn definitions(world: &World) -> Definitions {
    let lake = &world.lake;
    lake.added_columns.update(|count| count + u64::from(world.chance(400)));
    let added = (0..lake.added_columns.get()).rev().map(|index| json!(format!("added{index}")));
    let table = json!({
        "name": JOB,
        "logstore": "raw",
        "bucket": "lake",
        "prefix": JOB,
        "format": "parquet",
        "table": "iceberg",
        "columns": Vec::from_iter(added.chain([json!("key"), json!({ "name": "n", "type": "int64" })])),
        "partition": world.pick(&["part", "part", "{key}/part"]),
        "compression": world.pick(&["none", "snappy"]),
        "size": world.pick(&["1KiB", "1MiB"]),
        "interval": world.pick(&["1s", "1s", "3s"]),
        "keep_snapshots": world.pick(&["0s", "2s", "10m"]),
        "compact": world.chance(700),
    });
    world.log("edit", &table);
    let bucket = logferry_bucket::BucketSpec { url: BUCKET.into(), ..Default::default() };
    let named = Named { buckets: [("lake".to_owned(), bucket)].into(), ..Named::default() };
    let mut definitions = logferry_spec::from_api("ship", &table, &named).unwrap();
    if let Spec::Ship(spec) = &mut definitions.jobs[0].spec
        && lake.has_catalog.get()
    {
        let (url, table) = ("http://catalog.invalid".into(), "logs.table".into());
        spec.catalog = Some(CatalogSpec { url, warehouse: None, table, token: None });
    }
    definitions
}

pub fn run(world: &World) {
    let lake = &world.lake;
    lake.has_catalog.set(world.chance(500));
    let rival_rate = if lake.has_catalog.get() { world.pick(&[0, 150, 400]) } else { 0 };
    jobs::create_all(world);
    world.rates.set(FaultRates::draw(world));
    let rounds = world.draw(10..20);
    while world.times("round") < rounds {
        round(world);
        lake.land_late_calls(world, 300);
        if world.chance(rival_rate) {
            rival::commit(world);
        }
    }

    faults::stop(world);
    admin::fix_jobs(world);
    world.disk.suffer(Outage::PowerCut);
    let drain = || finish(world, process::Mode::Drain(GIVE_UP_AFTER));
    drain();
    lake.land_late_calls(world, 1000);
    // By then every snapshot but the last has expired, and a sweep is due.
    world.advance_time(Duration::from_secs(86_400));
    drain();

    assert!(oracle::has_caught_up(world), "a drain has finished and left records");
    reader::check_complete(world);
    let audit =
        verify(&world.open_home("the oracle").unwrap(), &name(JOB), Mode::Check, &|_, _| ());
    let faults = audit.unwrap().faults;
    assert!(faults.is_empty(), "verify finds faults: {faults:?}");
    world.log("end", "");
}

impl Lake {
    /// Lets each call that has timed out take effect after all, `per_mille` times in a thousand.
    fn land_late_calls(&self, world: &World, per_mille: u64) {
        self.files.land_late(world, per_mille);
        self.catalog.land_late(world, per_mille);
    }
}
