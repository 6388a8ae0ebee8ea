//! Shipped objects are edited, removed or moved by hand.

use std::fs;

use serde_json::json;

use crate::ship::ship_job;
use crate::support::*;
use crate::table::verify::{contents, faults};
use crate::table::{DRAIN, HOURLY, define, event, marked_rows, objects};

const ADOPT: &str = "verify archive --adopt";

/// Two records for each of `hours` hours, numbered from `first`.
fn events(first: u64, hours: u64) -> String {
    (0..2 * hours).map(|n| event(first + n, format!("2026-03-01T{:02}:30:00Z", n / 2))).collect()
}

#[test]
fn an_adopted_edit_or_deletion_is_never_undone() {
    let parquet = "import pyarrow.parquet as pq\npq.write_table(pq.ParquetFile(f).read()[1:], f)";
    let gzip = "import gzip\nrows = gzip.open(f).readlines()[1:]\n\
                open(f, 'wb').write(gzip.compress(b''.join(rows)))";
    for (settings, erase) in [("format = 'parquet'", parquet), ("compression = 'gzip'", gzip)] {
        let sandbox = Sandbox::new();
        sandbox.ok("logstore create logs --shards 1");
        sandbox.write("logs", events(0, 3));
        define(&sandbox, &format!("{HOURLY}\n{settings}"));
        sandbox.ok(DRAIN);
        let keys = objects(&sandbox);
        let path = |key: &str| sandbox.path("out").join(key);
        sandbox.python(&format!("f = 'out/{}'\n{erase}", keys[0]));
        fs::remove_file(path(&keys[1])).unwrap();
        sandbox.file(&format!("out/{}", keys[2]), "not a file of this job");

        let words = String::from_utf8(sandbox.output("verify archive").stdout).unwrap();
        assert!(
            words.contains("--adopt accepts that") && words.contains("brings back rows"),
            "{words}"
        );
        assert_eq!(faults(&sandbox, "--adopt", 1), json!({&keys[2]: "damaged"}));
        let edited = fs::read(path(&keys[0])).unwrap();
        assert_eq!(faults(&sandbox, "--repair", 0), json!({&keys[2]: "damaged, repaired"}));
        assert!(fs::read(path(&keys[0])).unwrap() == edited && !path(&keys[1]).exists());

        // A late record makes the job write the marker again, from the amended ledger.
        sandbox.write("logs", event(6, "2026-03-01T00:40:00Z"));
        sandbox.ok(DRAIN);
        let rows = Vec::from_iter(marked_rows(&sandbox).as_object().unwrap().values().cloned());
        assert_eq!(rows, [2, 0, 2]);
        let sql = sandbox.ok("ddl archive --for duckdb") + "select list(n order by n) from archive";
        assert_eq!(sandbox.duckdb(&sql), json!([[[1, 4, 5, 6]]]));

        fs::remove_file(path(&keys[0])).unwrap();
        assert_eq!(faults(&sandbox, "--repair", 1), json!({&keys[0]: "missing"}));
    }
}

#[test]
fn a_renamed_object_is_one_fault_and_is_repaired_under_its_new_key() {
    let sandbox = Sandbox::new();
    sandbox.write("logs", events(0, 1));
    define(&sandbox, HOURLY);
    sandbox.ok(DRAIN);
    let old = objects(&sandbox).remove(0);
    let new = sandbox.path("out").join(old.replace("part_", "part-kept_"));
    fs::rename(sandbox.path("out").join(&old), &new).unwrap();
    let before = contents(&sandbox);
    assert_eq!(faults(&sandbox, "--repair", 1), json!({&old: "missing"}));
    assert!(contents(&sandbox) == before, "a repair would have doubled its rows");

    assert_eq!(sandbox.json(ADOPT)["changes"][0]["kind"], "moved");
    let adopted = contents(&sandbox);
    fs::remove_file(&new).unwrap();
    sandbox.ok("verify archive --repair");
    assert!(contents(&sandbox) == adopted);
}

#[test]
fn a_folder_with_the_home_the_job_file_and_the_bucket_can_be_moved_or_copied() {
    for command in [&["mv", "a", "b"][..], &["cp", "-R", "a", "b"]] {
        let sandbox = Sandbox::new();
        sandbox.file("a/job.toml", ship_job(HOURLY));
        let drain = |folder| format!("run {folder}/job.toml --drain --home {folder}/home");
        sandbox.write("logs --home a/home", events(0, 2));
        sandbox.ok(&drain("a"));
        sandbox.write("logs --home a/home", events(4, 2));
        assert!(sandbox.killed_at("after-cut:1", &drain("a")));
        assert!(sandbox.program(command[0]).args(&command[1..]).status().unwrap().success());
        let left_behind = sandbox.files("a");

        let words =
            String::from_utf8(sandbox.output("verify archive --home b/home").stdout).unwrap();
        assert_eq!(words.contains("if it has moved"), left_behind.is_empty(), "{words}");
        sandbox.write("logs --home b/home", events(8, 1));
        assert!(sandbox.exits(0, &drain("b")).contains("its bucket has moved from"));
        assert_eq!(sandbox.files("a"), left_behind);
        let audit = sandbox.json("verify archive --home b/home");
        assert_eq!(json!([audit["rows"], audit["markers"]]), json!([10, 2]));
        assert!(sandbox.text("b/out/day=2026-03-01/hour=00/_SUCCESS").contains("\"rows\":6,"));
    }
}

#[test]
fn a_move_that_the_job_could_not_follow_is_one_message() {
    let sandbox = Sandbox::new();
    let ship_to = |bucket: &str| {
        sandbox.file("job.toml", ship_job(HOURLY).replace("'out'", &format!("'{bucket}'")));
        sandbox.ok(DRAIN);
    };
    sandbox.write("logs", events(0, 3));
    ship_to("old");
    ship_to("out");
    fs::rename(sandbox.path("old"), sandbox.path("out")).unwrap();
    let words = String::from_utf8(sandbox.output("verify archive").stdout).unwrap();
    assert!(
        words.contains("/old has moved to")
            && words.contains("--adopt")
            && words.contains(": 1 fault"),
        "{words}"
    );

    sandbox.ok(ADOPT);
    sandbox.write("logs", events(6, 1));
    sandbox.ok(DRAIN);
    assert_eq!(marked_rows(&sandbox)["day=2026-03-01/hour=00"], 4);
    assert_eq!(sandbox.json("verify archive")["rows"], 8);
    assert!(!sandbox.path("old").exists());
}

#[test]
fn the_rows_of_an_edited_csv_object_are_counted_across_quoted_line_breaks() {
    let sandbox = Sandbox::new();
    sandbox.write("logs", records(0..5));
    define(&sandbox, "format = 'csv'\ncolumns = ['n', 'text']\ncsv = { header = true }");
    sandbox.ok(DRAIN);
    let path = format!("out/{}", objects(&sandbox)[0]);
    sandbox.file(&path, "n,text\n0,\"a\n\"\"b\"\",\nc\"\n1,5\" nail\n2,\"open");
    sandbox.exits(1, ADOPT);
    sandbox.file(&path, sandbox.text(&path) + "\"");
    assert_eq!(sandbox.json(ADOPT)["rows"], 3);
}
