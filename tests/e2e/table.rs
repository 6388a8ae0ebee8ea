//! The bucket as a table: partitions, markers, schemas, the printed definition and the audit.

mod ddl;
mod markers;
mod markers_upstream;
mod partitions;
mod replace;
mod schema;
pub mod verify;

use std::collections::BTreeMap;

use logferry_runtime::{Clock, SystemClock};
use serde_json::Value;

use crate::ship::ship_job;
use crate::support::*;

/// Settings for a marked directory for each hour of event time.
pub const HOURLY: &str =
    "partition = 'day=%F/hour=%H/part'\npartition_time = 'event'\nmarkers = true";
pub const DRAIN: &str = "run job.toml --drain";
const DRAIN_ON_TWO: &str = "cluster -n 2 -w 1 job.toml --drain";

pub fn define(sandbox: &Sandbox, settings: &str) {
    sandbox.file("job.toml", ship_job(settings));
}

/// A line with the number `n` and the event time `time`.
pub fn event(n: u64, time: impl std::fmt::Display) -> String {
    format!("{{\"n\":{n},\"__time__\":\"{time}\"}}\n")
}

fn unix_seconds() -> u64 {
    SystemClock.now().seconds() as u64
}

/// Ships what is new through two kills, and ends on two processes.
fn drain_through_kills(sandbox: &Sandbox) {
    for step in ["after-upload:1", "before-commit:1"] {
        assert!(sandbox.killed_at(step, DRAIN), "{step}");
    }
    sandbox.ok(DRAIN_ON_TWO);
    sandbox.ok("verify archive");
}

/// The rows that DuckDB gives for `sql` after it has run the printed definition.
#[track_caller]
fn query(sandbox: &Sandbox, sql: &str) -> Value {
    sandbox.duckdb(&(sandbox.ok("ddl archive --for duckdb") + sql))
}

/// The keys in `out` that are not markers.
pub fn objects(sandbox: &Sandbox) -> Vec<String> {
    sandbox.files("out").into_iter().filter(|key| !key.ends_with("_SUCCESS")).collect()
}

/// The sorted numbers of the JSON records in each directory of `out`.
fn by_directory(sandbox: &Sandbox) -> BTreeMap<String, Vec<u64>> {
    let mut directories = BTreeMap::<_, Vec<_>>::new();
    for key in objects(sandbox) {
        let numbers = directories.entry(key.rsplit_once('/').unwrap().0.to_owned()).or_default();
        numbers.extend(numbers_of(&parse_lines(&sandbox.text(&format!("out/{key}")))));
        numbers.sort_unstable();
    }
    directories
}

/// The content of each marker in `out`, by its directory.
fn markers(sandbox: &Sandbox) -> BTreeMap<String, Value> {
    let marker = |key: String| {
        let directory = key.strip_suffix("/_SUCCESS")?.to_owned();
        Some((directory, serde_json::from_str(&sandbox.text(&format!("out/{key}"))).unwrap()))
    };
    sandbox.files("out").into_iter().filter_map(marker).collect()
}

/// The rows that each marker in `out` claims, by its directory.
pub fn marked_rows(sandbox: &Sandbox) -> Value {
    markers(sandbox).into_iter().map(|(place, marker)| (place, marker["rows"].clone())).collect()
}
