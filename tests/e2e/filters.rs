//! `where` on shipping and ETL jobs, and `end_at` on ETL jobs.

mod division;
mod etl;
mod restore;

use std::fs;

use serde_json::json;

use crate::support::*;
use crate::table::{DRAIN, HOURLY, define, event, marked_rows, objects};

fn sorted(records: &[serde_json::Value]) -> Vec<u64> {
    let mut numbers = numbers_of(records);
    numbers.sort_unstable();
    numbers
}

#[test]
fn a_window_with_no_match_writes_nothing_and_the_table_stays_sound() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 1");
    define(&sandbox, &format!("where = 'n >= 10 and n < 20'\n{HOURLY}"));
    sandbox.write("logs", event(1, "2026-03-01T09:00:00Z") + &event(2, "2026-03-01T10:00:00Z"));
    assert!(sandbox.ok(DRAIN).contains("2 records left out by `where`"));
    assert_eq!(sandbox.files("out"), [""; 0]);

    sandbox.write("logs", event(10, "2026-03-01T10:00:00Z") + &event(20, "2026-03-01T11:00:00Z"));
    sandbox.ok(DRAIN);
    assert_eq!(marked_rows(&sandbox), json!({ "day=2026-03-01/hour=10": 1 }));
    let status = sandbox.json("status archive");
    let counts =
        ["records_in", "records_out", "filtered", "objects"].map(|it| &status["totals"][it]);
    assert_eq!(json!(counts), json!([4, 1, 3, 1]));
    assert_eq!(status["needs_attention"], false);
    let tasks = sandbox.json("tasks archive");
    assert_eq!(json!([tasks[0]["filtered"], tasks[1]["filtered"]]), json!([2, 1]));

    // A repair goes by the filter that the window was cut under.
    define(&sandbox, &format!("where = 'n >= 20'\n{HOURLY}"));
    sandbox.ok(DRAIN);
    sandbox.ok("verify archive");
    let object = format!("out/{}", objects(&sandbox)[0]);
    let content = sandbox.text(&object);
    fs::remove_file(sandbox.path(&object)).unwrap();
    sandbox.exits(1, "verify archive");
    sandbox.ok("verify archive --repair");
    assert_eq!((objects(&sandbox).len(), sandbox.text(&object)), (1, content));
}

#[test]
fn an_edit_of_one_filter_applies_to_what_is_not_yet_cut() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 1");
    define(&sandbox, "where = 'key:k0'");
    sandbox.write("logs", records(0..14));
    assert!(sandbox.killed_at("after-cut:1", DRAIN));
    sandbox.write("logs", records(14..28));
    define(&sandbox, "where = 'key:k1'");
    sandbox.ok(DRAIN);
    assert_eq!(sorted(&sandbox.shipped("out")), [0, 7, 15, 22]);
    sandbox.ok("verify archive");
}

#[test]
fn columns_are_inferred_from_matches_that_a_sample_would_miss() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 32");
    sandbox.write("logs --key-field n", records(0..500));
    sandbox.write("logs", r#"{"level":"error","code":7}"#);
    define(&sandbox, "where = 'level:error'\nformat = 'parquet'");
    sandbox.ok(DRAIN);
    let rows = sandbox.duckdb("select * exclude __time__ from read_parquet('out/**/*.parquet')");
    assert_eq!(rows, json!([["error", 7, null]]));
}

#[test]
fn check_shows_what_a_filter_takes() {
    let sandbox = Sandbox::new();
    sandbox.write("logs", records(0..14));
    define(&sandbox, "where = 'key:k3 or Key:k4'\ncolumns = ['n']");
    let job = &sandbox.json("check job.toml")["jobs"][0];
    assert_eq!(job["notes"][0], "`where` takes 2 of 14 sample records");
    assert_eq!(job["notes"][1], "`where` tests the field \"Key\", which no sample record has");
    assert_eq!(job["rows"].as_array().unwrap().len(), 2);

    define(&sandbox, "where = 'key:k3 and (n >'");
    let said = sandbox.exits(2, "check job.toml");
    assert!(said.contains("job.toml:5") && said.contains("position"), "{said}");
}
