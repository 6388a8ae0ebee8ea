//! The real operators, home and storage back ends, run on one thread under seeded faults. Each seed
//! takes some of these jobs:
//!
//! ```text
//! producer ───────┬─ raw ─┬─ ship `archive` and `twin`; ship `late`, which may start late and end
//! ingest `files` ─┘       └─ ETL `parse` ─┬─ clean ─ ship `tidy`
//!                                         └─ dead, triggers
//! ```
//!
//! `LOGFERRY_SEEDS` is one seed, whose trace is then printed, or a range such as `0..10000`.

mod admin;
mod bucket;
mod faults;
mod features;
mod filters;
mod history;
mod jobs;
mod log_files;
mod mirror;
mod oracle;
mod process;
mod producer;
mod replaces;
mod restore;
mod scenario;
mod store;
mod table;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::{panic, thread};

use world::{Backend, Trace, World};

const SEEDS_DEFAULT: Range<u64> = 0..100;
const TABLE_SEEDS_DEFAULT: Range<u64> = 0..40;
const TABLE_TEST: &str = "iceberg";
const LONG_RUN_SEEDS: u64 = 1000;

/// What a run of many seeds must have met, or it has proved little.
const MUST_HAPPEN: &[&str] = &[
    "kill",
    "lost reply",
    "lost race",
    "stall",
    "clock steps back",
    "bucket refuses",
    "object written again",
    "edit",
    "split",
    "merge",
    "automatic replan",
    "dead letter",
    "shard with expired records",
    "shard with many open tasks",
    "write sent again",
    "process with several workers",
    "watermark advances",
    "drain gives up",
    "marker",
    "rotation",
    "replayed letter",
    "clock jumps forward",
    "reset-time",
    "edit of end_at",
    "fence",
    "write refused as full",
    "late upload",
    "edit of columns",
    "bucket appears",
    "restore",
    "replacement",
    "deletion",
    "erased row",
    "function applied",
    "abandoned plan",
];
const MUST_HAPPEN_TO_A_DISK: &[&str] = &["power cut", "crash", "full disk", "failed fsync"];
/// These are too rare to demand of fewer than [`LONG_RUN_SEEDS`].
const RARE: &[&str] =
    &["job skip", "verify --adopt", "replaced object comes back", "adopted replace"];
const RARE_ON_A_DISK: &[&str] = &["disk filled by its backlog"];

fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("LOGFERRY_SEEDS") else { return usual };
    let number = |text: &str| text.parse::<u64>().expect("LOGFERRY_SEEDS is SEED or FIRST..END");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

/// A seed's trace, and whether the promises held. A panic has printed what was broken.
fn run(seed: u64, backend: Backend, has_table: bool, keeps_lines: bool) -> (Trace, bool) {
    let simulate = move || {
        let world = World::begin(seed, backend, has_table, keeps_lines);
        let scenario = if has_table { table::run } else { scenario::run };
        let held = panic::catch_unwind(panic::AssertUnwindSafe(|| scenario(&world))).is_ok();
        (world.end(), held)
    };
    thread::Builder::new().name(format!("seed {seed}")).spawn(simulate).unwrap().join().unwrap()
}

/// Runs every seed, also after one has failed.
fn run_all(backend: Backend, test: &str, must_happen: &[&str], rare: &[&str]) {
    let has_table = test == TABLE_TEST;
    let usual = if has_table { TABLE_SEEDS_DEFAULT } else { SEEDS_DEFAULT };
    let seeds = seeds(usual.clone());
    let count = seeds.end - seeds.start;
    let shared = Mutex::new((seeds, BTreeMap::<_, u64>::new(), Vec::new()));
    let next = || shared.lock().unwrap().0.next();
    let work = || {
        while let Some(seed) = next() {
            let (trace, held) = run(seed, backend, has_table, count == 1);
            trace.lines.iter().flatten().for_each(|line| println!("{line}"));
            let (_, counts, failed) = &mut *shared.lock().unwrap();
            trace.counts.into_iter().for_each(|(what, n)| *counts.entry(what).or_default() += n);
            failed.extend((!held).then_some(seed));
            if (seed + 1).is_multiple_of(LONG_RUN_SEEDS) {
                println!("up to seed {seed}, {} have failed", failed.len());
            }
        }
    };
    let threads = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));

    let (_, counts, mut failed) = shared.into_inner().unwrap();
    println!("{count} seeds: {counts:#?}");
    failed.sort_unstable();
    if let Some(seed) = failed.first() {
        panic!(
            "seed {seed} fails, among {failed:?}; replay it with\n  \
             LOGFERRY_SEEDS={seed} cargo test --workspace --test simulation {test}"
        );
    }
    if count >= usual.end {
        let demanded = must_happen.iter().chain(rare.iter().filter(|_| count >= LONG_RUN_SEEDS));
        let missed = Vec::from_iter(demanded.filter(|&&what| !counts.contains_key(what)));
        assert!(missed.is_empty(), "no seed met {missed:?}");
    }
}

#[test]
fn the_promises_hold_in_a_directory() {
    let must_happen = [MUST_HAPPEN, MUST_HAPPEN_TO_A_DISK].concat();
    run_all(Backend::Directory, "directory", &must_happen, &[RARE, RARE_ON_A_DISK].concat());
}

#[test]
fn the_promises_hold_in_an_object_store() {
    run_all(Backend::Objects, "object_store", MUST_HAPPEN, RARE);
}

#[test]
fn the_promises_hold_for_an_iceberg_table() {
    run_all(Backend::Directory, TABLE_TEST, table::MUST_HAPPEN, &[]);
}

#[test]
fn a_seed_gives_the_same_trace_each_time() {
    for seed in 0..8 {
        let backend = if seed < 6 { Backend::Directory } else { Backend::Objects };
        let lines = || run(seed, backend, seed == 5, true).0.lines;
        assert_eq!(lines(), lines(), "seed {seed}");
    }
}
