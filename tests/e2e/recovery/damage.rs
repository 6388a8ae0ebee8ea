//! Damaged bytes in a home, and `doctor`.

use std::fs;

use serde_json::{Value, json};

use crate::old_homes::copy_of;
use crate::ship::ship_job;
use crate::support::s3::S3;
use crate::support::*;

/// The first file below `folder` whose path has `part`, and that holds `text`; and where it last does.
fn find(sandbox: &Sandbox, folder: &str, part: &str, text: &str) -> (String, usize) {
    let mut files = sandbox.files(folder).into_iter().filter(|file| file.contains(part));
    let found = files.find_map(|file| {
        let bytes = fs::read(sandbox.path(&format!("{folder}/{file}"))).unwrap();
        let offset = bytes.windows(text.len()).rposition(|it| it == text.as_bytes())?;
        Some((format!("{folder}/{file}"), offset))
    });
    found.unwrap_or_else(|| panic!("no {text} in {part}"))
}

/// Flips a bit in each of `count` bytes.
fn flip(sandbox: &Sandbox, (file, offset): (String, usize), count: usize) {
    let mut bytes = fs::read(sandbox.path(&file)).unwrap();
    bytes[offset..][..count].iter_mut().for_each(|byte| *byte ^= 1);
    sandbox.file(&file, bytes);
}

/// Asserts that `doctor` finds damage and repairs it, and returns the repair's list of it.
#[track_caller]
fn repair(sandbox: &Sandbox) -> Vec<Value> {
    let found = sandbox.output("doctor");
    let said = String::from_utf8_lossy(&found.stdout);
    assert!(found.status.code() == Some(1) && said.contains("doctor --repair"), "{found:?}");
    let repaired = sandbox.json("doctor --repair");
    assert_eq!(sandbox.json("doctor")["damage"], json!([]));
    repaired["damage"].as_array().unwrap().clone()
}

/// The records 0 to 20 in three entries of one shard, with the record 10 alone in the second.
fn three_entries() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 1");
    sandbox.write("logs", records(0..10));
    sandbox.write("logs", "{\"n\":10,\"mark\":\"qzjxvkwp\"}\n");
    sandbox.write("logs", records(11..20));
    sandbox.file("job.toml", ship_job(""));
    sandbox
}

fn assert_all_but_record_10(sandbox: &Sandbox, damage: &[Value], end: u64) {
    let lost = Vec::from_iter(damage.iter().map(|it| &it["lost"]).filter(|it| !it.is_null()));
    let named =
        json!({ "logstore": "logs", "shard": 0, "begin_cursor": 1, "end_cursor": 2, "records": 1 });
    assert_eq!(lost, [&named]);
    assert_eq!(sandbox.json("doctor")["lost_earlier"], json!([named]));
    sandbox.write("logs", records(20..end));
    sandbox.ok("run job.toml --drain");
    for records in [sandbox.read("logs"), sandbox.shipped("out")] {
        assert_once([numbers_of(&records), vec![10]].concat(), 0..end);
    }
    sandbox.ok("verify archive");
}

#[test]
fn a_damaged_batch_is_lost_alone_and_by_name() {
    let sandbox = three_entries();
    assert_eq!(sandbox.json("doctor")["records"], 20);
    flip(&sandbox, find(&sandbox, ".logferry", "logstores", "qzjxvkwp"), 1);
    assert!(sandbox.exits(1, "read logs").contains("logferry doctor"));
    sandbox.exits(1, "run job.toml --drain");
    let damage = repair(&sandbox);
    assert_eq!(damage.len(), 1, "{damage:?}");
    assert_all_but_record_10(&sandbox, &damage, 25);
}

#[test]
fn a_wrong_byte_in_a_recent_head_stops_nothing() {
    let sandbox = three_entries();
    flip(&sandbox, find(&sandbox, ".logferry", "logstores", "\"batches\""), 1);
    sandbox.ok("logstore list");
    sandbox.ok("logstore split logs 0");
    sandbox.write("logs", records(20..30));
    let damage = repair(&sandbox);
    assert_eq!((damage.len(), &damage[0]["remedy"]), (1, &json!("correct")));
    assert_eq!(damage[0]["subject"], "logstore logs, shard 0");
    assert_once(numbers_of(&sandbox.read("logs")), 0..30);
}

#[test]
fn a_head_that_is_beyond_correction_is_set_aside_and_writes_go_on() {
    let sandbox = three_entries();
    flip(&sandbox, find(&sandbox, ".logferry", "logstores", "\"records\":1,"), 9);
    sandbox.file("more.jsonl", records(20..21));
    sandbox.exits(1, "write logs more.jsonl");
    sandbox.ok("write other more.jsonl");
    assert_all_but_record_10(&sandbox, &repair(&sandbox), 25);
    sandbox.ok("backup copy");
    assert_eq!(sandbox.read("logs --home copy").len(), 24);
}

#[test]
fn a_lost_last_entry_keeps_the_cursors_that_a_job_has_passed() {
    let sandbox = three_entries();
    sandbox.ok("run job.toml --drain");
    flip(&sandbox, find(&sandbox, ".logferry", "logstores", "\"batches\""), 9);
    assert_eq!(repair(&sandbox)[1]["lost"]["records"], 9);
    sandbox.write("logs", records(20..25));
    sandbox.ok("run job.toml --drain");
    assert_once(numbers_of(&sandbox.shipped("out")), 0..25);
}

#[test]
fn a_wrong_byte_in_a_journal_the_catalog_or_the_format_file_costs_nothing() {
    let sandbox = three_entries();
    sandbox.ok("run job.toml --drain");
    for _ in 0..16 {
        sandbox.ok("job stop archive");
        sandbox.ok("job start archive");
    }
    // The last is in the catalog's snapshot.
    for (part, text) in [
        ("format", "2"),
        ("journal", "\"done\""),
        ("catalog", "put_job"),
        ("catalog", "deleted_jobs"),
    ] {
        flip(&sandbox, find(&sandbox, ".logferry", part, text), 1);
    }
    sandbox.write("logs", records(20..25));
    sandbox.ok("run job.toml --drain");
    let damage = repair(&sandbox);
    assert!(damage.len() == 4 && damage.iter().all(|it| it["remedy"] == "correct"), "{damage:?}");
    assert_once(numbers_of(&sandbox.shipped("out")), 0..25);
    sandbox.ok("verify archive");
}

#[test]
fn a_journal_entry_beyond_correction_is_set_aside_only_if_later_ones_hold_the_state() {
    let sandbox = three_entries();
    sandbox.ok("run job.toml --drain");
    let first_done = find(&sandbox, ".logferry", "journal", "\"done\"");
    sandbox.write("logs", records(20..25));
    sandbox.ok("run job.toml --drain");
    flip(&sandbox, first_done, 6);
    assert_eq!(repair(&sandbox)[0]["remedy"], "set_aside");
    sandbox.write("logs", records(25..30));
    sandbox.ok("run job.toml --drain");
    assert_once(numbers_of(&sandbox.shipped("out")), 0..30);

    flip(&sandbox, find(&sandbox, ".logferry", "journal", "\"done\""), 6);
    let output = sandbox.output("doctor --repair");
    let said = String::from_utf8_lossy(&output.stdout);
    assert_eq!(output.status.code(), Some(1));
    assert!(said.contains("job archive, shard 0") && said.contains("restore a backup"), "{said}");
}

#[test]
fn a_damaged_staged_batch_is_left_out_of_its_delivery() {
    let sandbox = Sandbox::new();
    sandbox.file("in.jsonl", records(0..40));
    sandbox.file(
        "job.toml",
        "[[ingest]]\nname = 'in'\nlogstore = 'logs'\npaths = ['in.jsonl']\nkey_field = 'n'",
    );
    assert!(sandbox.killed_at("ingest-after-result:1", "run job.toml --drain"));
    flip(&sandbox, find(&sandbox, ".logferry", "staged", "record"), 1);
    let lost = repair(&sandbox)[0]["lost"]["records"].as_u64().unwrap();
    sandbox.ok("run job.toml --drain");
    assert!((1..40).contains(&lost));
    assert_eq!(sandbox.read("logs").len() as u64, 40 - lost);
    sandbox.ok("doctor");
}

#[test]
fn damage_in_version_1_entries_is_searched_for_and_announced() {
    let sandbox = copy_of("0.1.0");
    assert!(sandbox.exits(0, "doctor").contains("format version 1"));
    let places = [("catalog", "put_job"), ("journal", "\"cut\""), ("logstores", "\"batches\"")];
    let places = places.map(|(part, text)| find(&sandbox, "home", part, text));
    let contents = || places.each_ref().map(|(file, _)| fs::read(sandbox.path(file)).unwrap());
    let before = contents();
    places.iter().for_each(|place| flip(&sandbox, place.clone(), 1));
    assert!(sandbox.exits(1, "logstore list").contains("logferry doctor"));
    assert_eq!(repair(&sandbox).len(), 3);
    assert!(contents() == before);
    assert_eq!(sandbox.json("doctor")["format_version"], 1);
}

#[test]
fn damage_in_an_object_store_is_repaired_too() {
    let (s3, local) = (S3::shared(), three_entries());
    let sandbox = local.with_env(s3.env());
    sandbox.ok(&format!("backup {}", s3.url()));
    let sandbox = sandbox.with_env([("LOGFERRY_HOME", s3.url())]);
    s3.download(sandbox.path("objects"));
    for (part, text) in [("logstores", "qzjxvkwp"), ("catalog", "put_logstore")] {
        let (file, offset) = find(&sandbox, "objects", part, text);
        flip(&sandbox, (file.clone(), offset), 1);
        s3.put(&file["objects/".len()..], &fs::read(sandbox.path(&file)).unwrap());
    }
    let damage = repair(&sandbox);
    assert_eq!(damage.len(), 2);
    assert_all_but_record_10(&sandbox, &damage, 25);
}
