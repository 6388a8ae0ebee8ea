//! The audit names each kind of fault, and `--repair` fixes what can be fixed.

use std::fs;

use logferry_home::Home;
use logferry_home::journal::{Cut, Done, Event};
use logferry_record::{Cursor, ShardId};
use serde_json::json;

use super::*;
use crate::support::s3::S3;

/// Writes three records for each of `hours` hours.
fn write_hours(sandbox: &Sandbox, flags: &str, hours: u64) {
    let lines = (0..3 * hours).map(|n| event(n, format!("2026-03-01T{:02}:00:00Z", n / 3)));
    sandbox.write(&format!("logs {flags}"), String::from_iter(lines));
}

/// The kind of each fault, by its key below `out`, from an audit that must exit with `code`.
#[track_caller]
pub fn faults(sandbox: &Sandbox, flags: &str, code: i32) -> Value {
    let output = sandbox.output(&format!("verify archive --json {flags}"));
    assert_eq!(output.status.code(), Some(code), "{output:?}");
    let audit: Value = serde_json::from_slice(&output.stdout).unwrap();
    let named = |fault: &Value| {
        let key = fault["object"].as_str().unwrap().split_once("/out/").unwrap().1;
        let repaired = if fault["repaired"] == true { ", repaired" } else { "" };
        (key.to_owned(), format!("{}{repaired}", fault["kind"].as_str().unwrap()))
    };
    audit["faults"].as_array().unwrap().iter().map(named).collect()
}

pub fn contents(sandbox: &Sandbox) -> BTreeMap<String, Vec<u8>> {
    let read = |key: String| (key.clone(), fs::read(sandbox.path("out").join(key)).unwrap());
    sandbox.files("out").into_iter().map(read).collect()
}

#[test]
fn each_fault_is_named_and_repaired_in_every_format() {
    for encoding in ["json", "csv'\ncompression = 'gzip", "parquet'\ncompression = 'zstd", "orc"] {
        let sandbox = Sandbox::new();
        write_hours(&sandbox, "", 8);
        define(&sandbox, &format!("{HOURLY}\nformat = '{encoding}'"));
        sandbox.ok(DRAIN);
        let audit = sandbox.json("verify archive");
        assert_eq!(json!([audit["rows"], audit["objects"], audit["markers"]]), json!([24, 8, 8]));

        let (sound, keys) = (contents(&sandbox), objects(&sandbox));
        let marker = |hour| format!("day=2026-03-01/hour=0{hour}/_SUCCESS");
        let put = |key: &str, bytes: &[u8]| sandbox.file(&format!("out/{key}"), bytes);
        let remove = |key: &str| fs::remove_file(sandbox.path("out").join(key)).unwrap();
        remove(&keys[0]);
        put(&keys[1], &sound[&keys[1]][..20]);
        put(&keys[2], &sound[&keys[3]]);
        let mut flipped = sound[&keys[3]].clone();
        flipped[sound[&keys[3]].len() / 2] ^= 1;
        put(&keys[3], &flipped);
        remove(&marker(4));
        put(&marker(5), b"");
        let text = |hour| sandbox.text(&format!("out/{}", marker(hour)));
        put(&marker(6), text(6).replace("\"rows\":3", "\"rows\":4").as_bytes());
        put(&marker(7), text(0).as_bytes());
        let stray = keys[4].replace("part_", "copy_");
        put(&stray, &sound[&keys[4]]);
        put("notes.txt", b"not the job's");

        let expected = |fixed: &str| {
            let objects = keys.iter().cloned().zip(["missing", "damaged", "damaged", "damaged"]);
            let all = objects.chain((4..8).map(|hour| (marker(hour), "marker")));
            let all = all.map(|(key, kind)| (key, format!("{kind}{fixed}")));
            Value::from_iter(all.chain([(stray.clone(), "stray".to_owned())]))
        };
        assert_eq!(faults(&sandbox, "", 1), expected(""), "{encoding}");
        let words = String::from_utf8(sandbox.output("verify archive").stdout).unwrap();
        assert!(words.contains(&format!("{} is missing", keys[0])), "{words}");
        assert!(words.contains("9 faults"), "{words}");

        let before = contents(&sandbox);
        assert_eq!(faults(&sandbox, "--repair", 1), expected(""), "{encoding}");
        assert!(contents(&sandbox) == before, "nothing is written while there is a stray");
        remove(&stray);
        let mut repaired = expected(", repaired");
        repaired.as_object_mut().unwrap().remove(&stray);
        assert_eq!(faults(&sandbox, "--repair", 0), repaired, "{encoding}");
        remove("notes.txt");
        assert_eq!(faults(&sandbox, "", 0), json!({}));
        assert!(contents(&sandbox) == sound, "{encoding}");
    }
}

#[test]
fn a_journal_that_does_not_add_up_is_named() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 1");
    sandbox.write("logs", records(0..3));
    define(&sandbox, "");
    sandbox.ok(DRAIN);

    // No command does this, so the tasks are forged: one after a gap, and one over both.
    let home = Home::open(sandbox.path(".logferry").to_str().unwrap()).unwrap();
    let job = home.refresh().unwrap().job(&"archive".parse().unwrap()).unwrap().clone();
    let mut journal = home.journal(&job.shard_folder(ShardId(0)));
    journal.refresh().unwrap();
    let Event::Cut(first) = journal.history(0, 1).unwrap()[0].event[0] else { panic!("a cut") };
    for (task, begin) in [(1, 4), (2, 3)] {
        let mut cut = Cut { task, ..first };
        (cut.begin.cursor, cut.end.cursor) = (Cursor(begin), Cursor(5));
        let done = Done { cut, output: Default::default(), finished: home.now() };
        assert!(journal.append(vec![Event::Cut(cut), Event::Done(done.into())]).unwrap());
    }
    let output = sandbox.output("verify archive");
    let words = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1), "{words}");
    for fault in [
        "no task has cursors 1 to 4",
        "two tasks have cursors 3 to 5",
        "cursors 4 to 5 hold 3 records, and their objects 0 rows",
    ] {
        assert!(words.contains(&format!("shard 0: {fault}")), "{words}");
    }
}

#[test]
fn other_bytes_with_the_same_rows_are_no_fault() {
    let sandbox = Sandbox::new();
    write_hours(&sandbox, "", 1);
    define(&sandbox, "compression = 'gzip'");
    sandbox.ok(DRAIN);
    sandbox.python(&format!(
        "import gzip, pathlib\n\
         file = pathlib.Path('out/{}')\n\
         file.write_bytes(gzip.compress(gzip.decompress(file.read_bytes()), 0))",
        objects(&sandbox)[0]
    ));
    assert_eq!(sandbox.json("verify archive")["rewritten"], 1);
}

#[test]
fn what_a_killed_task_has_uploaded_is_no_stray() {
    let sandbox = Sandbox::new();
    write_hours(&sandbox, "", 2);
    define(&sandbox, HOURLY);
    assert!(sandbox.killed_at("before-commit:1", DRAIN));
    assert_eq!(objects(&sandbox).len(), 2);
    let audit = sandbox.json("verify archive");
    assert_eq!(json!([audit["tasks"], audit["unfinished_tasks"]]), json!([0, 1]));
}

#[test]
fn the_record_outlives_snapshots_edits_and_retention() {
    let sandbox = Sandbox::new();
    let logstore = "[[logstore]]\nname = 'logs'\nshards = 1\nttl = '1d'\n";
    sandbox.file("job.toml", logstore.to_owned() + &ship_job(HOURLY));
    sandbox.ok(DRAIN);
    write_hours(&sandbox, "--receive-time 2026-03-02", 1);
    sandbox.ok(DRAIN);
    let expired = objects(&sandbox).remove(0);
    assert_eq!(sandbox.ok("read logs"), "", "it has expired");

    // Each drain adds two entries to the journal, and a snapshot comes every 32.
    let mut kept = String::new();
    for n in 0..20 {
        let codec = if n == 0 { "none" } else { "gzip" };
        let job = ship_job(&format!("{HOURLY}\ncompression = '{codec}'"));
        sandbox.file("job.toml", logstore.to_owned() + &job);
        sandbox.write("logs", event(n, "2099-01-01T00:00:00Z"));
        sandbox.ok(DRAIN);
        kept = objects(&sandbox).remove(1);
    }
    assert_eq!(sandbox.json("verify archive")["rows"], 23);
    let sound = contents(&sandbox);
    fs::remove_dir_all(sandbox.path("out/day=2026-03-01")).unwrap();
    fs::remove_file(sandbox.path("out").join(&kept)).unwrap();
    let marker = "day=2026-03-01/hour=00/_SUCCESS";
    let expected = json!({&expired: "missing", marker: "marker", &kept: "missing, repaired"});
    assert_eq!(faults(&sandbox, "--repair", 1), expected);
    let words = String::from_utf8(sandbox.output("verify archive --repair").stdout).unwrap();
    assert!(words.contains("has expired") && words.contains("would vouch"), "{words}");

    sandbox.file(&format!("out/{expired}"), &sound[&expired]);
    assert_eq!(faults(&sandbox, "--repair", 0), json!({marker: "marker, repaired"}));
    assert!(contents(&sandbox) == sound);
}

#[test]
fn objects_in_s3_are_audited_and_repaired() {
    let s3 = S3::shared();
    let sandbox = Sandbox::new().with_env(s3.env());
    write_hours(&sandbox, "", 2);
    let job = ship_job(&format!("{HOURLY}\nprefix = 'out'\nformat = 'parquet'"));
    sandbox.file("job.toml", job.replace("bucket = 'out'", &format!("bucket = '{}'", s3.url())));
    sandbox.ok(DRAIN);
    let keys = s3.keys();
    let [marker, first, _, second] = &keys[..] else { panic!("{keys:?}") };
    s3.delete(marker);
    s3.delete(first);
    s3.put(second, b"PAR1");
    let kinds = [(marker, "marker"), (first, "missing"), (second, "damaged")];
    let expected = kinds.map(|(key, kind)| (&key[4..], format!("{kind}, repaired")));
    assert_eq!(faults(&sandbox, "--repair", 0), Value::from_iter(expected));
    assert_eq!((faults(&sandbox, "", 0), s3.keys()), (json!({}), keys));
    s3.download(sandbox.path(""));
    let numbers = sandbox.duckdb("select list(n order by n) from 'out/**/*.parquet'");
    assert_eq!(numbers, json!([[[0, 1, 2, 3, 4, 5]]]));
}
