//! Replacing objects: through kills, beside rivals and stalled uploaders, on S3 and after a restore.

use std::fs;
use std::ops::Range;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::verify::contents;
use super::{DRAIN, HOURLY, define, event, markers};
use crate::old_homes;
use crate::recovery::restored_home::{ADOPT, back_up, restore};
use crate::ship::ship_job;
use crate::support::proxy::{Fault, Proxy};
use crate::support::s3::S3;
use crate::support::*;

const COMPACT: &str = "compact archive";
const VERIFY: &str = "verify archive";
const REPAIR: &str = "verify archive --repair";
const SMALL_WINDOWS: &str = "size = '1KiB'";
const STEPS: [&str; 6] = [
    "after-plan",
    "after-output",
    "after-replace",
    "after-record",
    "before-delete",
    "after-delete",
];

/// A job with a marked directory for each of two hours, whose windows are small.
fn with_job(shards: u32, settings: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok(&format!("logstore create logs --shards {shards}"));
    define(&sandbox, &format!("{HOURLY}\n{settings}"));
    sandbox.ok(DRAIN);
    sandbox
}

fn write(sandbox: &Sandbox, numbers: Range<u64>) {
    let line = |n| event(n, format_args!("2024-03-01T0{}:30:00Z", n % 2));
    sandbox.write("logs", String::from_iter(numbers.map(line)));
}

/// Ships `numbers` in windows of four, each of which has an object in both hours.
fn ship(sandbox: &Sandbox, numbers: Range<u64>) {
    for first in numbers.step_by(4) {
        write(sandbox, first..first + 4);
        sandbox.ok(DRAIN);
    }
}

fn data_keys(sandbox: &Sandbox) -> Vec<String> {
    sandbox.files("out").into_iter().filter(|key| key.ends_with(".json")).collect()
}

fn numbers_in(sandbox: &Sandbox, keys: impl IntoIterator<Item = String>) -> Vec<u64> {
    let read = |key| numbers_of(&parse_lines(&sandbox.text(&format!("out/{key}"))));
    let mut numbers = Vec::from_iter(keys.into_iter().flat_map(read));
    numbers.sort_unstable();
    numbers
}

fn numbers(sandbox: &Sandbox) -> Vec<u64> {
    numbers_in(sandbox, data_keys(sandbox))
}

fn marked_keys(sandbox: &Sandbox) -> Vec<String> {
    let keys = |marker: Value| {
        let objects = marker["objects"].as_array().unwrap();
        Vec::from_iter(objects.iter().map(|it| it["key"].as_str().unwrap().to_owned()))
    };
    markers(sandbox).into_values().flat_map(keys).collect()
}

/// The bucket and its markers have these records once, in so many objects, and the audit agrees.
#[track_caller]
fn assert_table(sandbox: &Sandbox, expected: impl IntoIterator<Item = u64>, objects: usize) {
    assert_eq!(numbers(sandbox), Vec::from_iter(expected));
    assert_eq!(marked_keys(sandbox), data_keys(sandbox));
    let audit = sandbox.json(VERIFY);
    assert_eq!((&audit["objects"], &audit["notes"]), (&json!(objects), &json!([])));
    assert_eq!(data_keys(sandbox).len(), objects);
}

fn stall(sandbox: &Sandbox, step: &str, arguments: &str) -> Running {
    let mut command = sandbox.command(arguments);
    command.env("LOGFERRY_FAULT", format!("stop:{step}:1"));
    let stalled = Running::start(command);
    wait_until("it has stalled", || stalled.is_stopped());
    stalled
}

fn erase(number: u64) -> String {
    format!("rewrite archive --where n={number} --delete")
}

#[test]
fn a_kill_at_any_step_loses_no_row_and_whatever_runs_next_finishes_the_work() {
    for (index, step) in STEPS.into_iter().enumerate() {
        let sandbox = with_job(2, "");
        ship(&sandbox, 0..12);
        assert!(sandbox.killed_at(&format!("{step}:1"), COMPACT), "{step}");
        let mut found = numbers(&sandbox);
        found.dedup();
        assert_once(found, 0..12);
        assert_once(numbers_in(&sandbox, marked_keys(&sandbox)), 0..12);
        let audit = sandbox.json(VERIFY);
        let is_doubled = numbers(&sandbox).len() > 12;
        assert_eq!(audit["notes"] != json!([]), is_doubled, "{step}: {audit}");

        let is_undone = index < 2;
        assert_eq!(sandbox.killed_at("after-abandon:1", [DRAIN, REPAIR][index % 2]), is_undone);
        sandbox.ok([REPAIR, DRAIN][index % 2]);
        assert_table(&sandbox, 0..12, if is_undone { 6 } else { 2 });
        sandbox.ok(COMPACT);
        assert_table(&sandbox, 0..12, 2);
    }
}

#[test]
fn a_stalled_compactor_that_another_overtakes_leaves_nothing() {
    for step in ["after-plan", "after-output", "after-replace", "before-delete"] {
        let sandbox = with_job(2, "");
        ship(&sandbox, 0..8);
        let stalled = stall(&sandbox, step, COMPACT);
        ship(&sandbox, 8..12);
        sandbox.ok(COMPACT);
        sandbox.ok(&erase(3));
        stalled.signal(Signal::SIGCONT);
        stalled.exits(0);
        assert_table(&sandbox, (0..12).filter(|&n| n != 3), 2);
    }
}

#[test]
fn two_compactors_and_an_audit_can_run_beside_a_job_that_compacts() {
    let sandbox = with_job(2, "");
    define(&sandbox, &format!("{HOURLY}\ncompact = true\ninterval = '1s'\n{SMALL_WINDOWS}"));
    let job = sandbox.spawn("run job.toml");
    for first in (0..48).step_by(8) {
        write(&sandbox, first..first + 4);
        write(&sandbox, first + 4..first + 8);
        let rivals = [COMPACT, COMPACT, VERIFY].map(|command| sandbox.spawn(command));
        rivals.into_iter().for_each(|rival| drop(rival.exits(0)));
    }
    job.stop();
    sandbox.ok(DRAIN);
    sandbox.ok(COMPACT);
    assert_table(&sandbox, 0..48, 2);
}

#[test]
fn a_period_is_compacted_before_its_first_marker() {
    for command in [DRAIN, "run job.toml"] {
        let sandbox = with_job(2, &format!("compact = true\ninterval = '1s'\n{SMALL_WINDOWS}"));
        (0..6).for_each(|piece| write(&sandbox, piece * 40..piece * 40 + 40));
        assert!(sandbox.killed_at("after-marker:1", command));
        let (marked, all) = (marked_keys(&sandbox), data_keys(&sandbox));
        assert_eq!((marked.len(), all.len()), (1, 2), "{all:?}");
        assert_eq!(numbers_in(&sandbox, marked).len(), 120);

        // Late records join the period.
        ship(&sandbox, 240..244);
        assert_table(&sandbox, 0..244, 2);
        let definition = sandbox.ok("ddl archive --for duckdb");
        let sql = definition + "select count(*), count(distinct n) from archive";
        assert_eq!(sandbox.duckdb(&sql), json!([[244, 244]]));
    }
}

#[test]
fn a_running_job_merges_a_partition_that_keeps_growing() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 2");
    define(&sandbox, "partition = 'part'\ncompact = true\nsize = '1KiB'\ninterval = '1h'");
    sandbox.write_in_pieces("logs", 0..280, 20);
    let job = sandbox.spawn("run job.toml");
    wait_until("objects are merged", || sandbox.path("out/_logferry").exists());
    wait_until("the old ones are deleted", || data_keys(&sandbox).len() < 10);
    job.stop();
    sandbox.ok(DRAIN);
    assert_once(numbers(&sandbox), 0..280);
    assert_eq!(data_keys(&sandbox).len(), 1);
}

#[test]
fn an_object_that_a_stalled_uploader_brings_back_is_deleted() {
    for remedy in [REPAIR, ADOPT, DRAIN, "run job.toml"] {
        let sandbox = with_job(1, "");
        write(&sandbox, 0..4);
        let stalled = stall(&sandbox, "before-upload", DRAIN);
        sandbox.ok(DRAIN);
        let before = contents(&sandbox);
        sandbox.ok(&erase(2));
        sandbox.ok(&erase(3));
        stalled.signal(Signal::SIGCONT);
        drop(stalled.output());
        // It may have cleaned up after itself, which a process that is then killed does not.
        for (key, content) in before.iter().filter(|(key, _)| key.ends_with(".json")) {
            sandbox.file(&format!("out/{key}"), content);
        }
        let said = String::from_utf8(sandbox.output(VERIFY).stdout).unwrap();
        assert!(said.contains("is not in the table") && said.contains("2 faults"), "{said}");

        if remedy == "run job.toml" {
            let job = sandbox.spawn(remedy);
            wait_until("they are deleted", || data_keys(&sandbox).len() == 2);
            job.stop();
        } else {
            sandbox.ok(remedy);
        }
        assert_table(&sandbox, 0..2, 2);
    }
}

#[test]
fn no_repair_or_adoption_brings_an_erased_row_back() {
    let sandbox = with_job(1, "");
    ship(&sandbox, 0..4);
    let (key, content) = contents(&sandbox).into_iter().find(|it| it.0.ends_with(".json")).unwrap();
    sandbox.ok(&erase(2));
    fs::remove_file(sandbox.path("out").join(&data_keys(&sandbox)[0])).unwrap();
    let said = String::from_utf8(sandbox.output(REPAIR).stdout).unwrap();
    assert!(said.contains("it was rewritten"), "{said}");
    assert_eq!(numbers(&sandbox), [1, 3]);

    // Neither under its own key nor under another is the old object adopted, or deleted.
    for place in [key.clone(), key.replace("hour=00", "hour=05")] {
        sandbox.file(&format!("out/{place}"), &content);
        sandbox.exits(1, ADOPT);
        assert!(!marked_keys(&sandbox).contains(&place));
        fs::remove_file(sandbox.path("out").join(place)).unwrap();
    }
    sandbox.ok(ADOPT);
    assert_table(&sandbox, [1, 3], 1);
}

#[test]
fn objects_that_are_restored_because_the_merged_one_is_lost_are_kept() {
    let sandbox = with_job(1, "");
    ship(&sandbox, 0..8);
    let before = contents(&sandbox);
    sandbox.ok(COMPACT);
    data_keys(&sandbox)
        .iter()
        .for_each(|key| fs::remove_file(sandbox.path("out").join(key)).unwrap());
    for (key, content) in before.iter().filter(|(key, _)| key.ends_with(".json")) {
        sandbox.file(&format!("out/{key}"), content);
    }
    let said = sandbox.exits(1, DRAIN);
    assert!(said.contains("took its place and is missing"), "{said}");
    sandbox.exits(1, REPAIR);
    sandbox.ok(ADOPT);
    sandbox.ok(DRAIN);
    assert_table(&sandbox, 0..8, 4);
}

#[test]
fn an_object_that_is_missing_or_edited_is_left_out_and_named() {
    let sandbox = with_job(1, "");
    ship(&sandbox, 0..20);
    let keys = data_keys(&sandbox);
    fs::remove_file(sandbox.path("out").join(&keys[2])).unwrap();
    sandbox.file(&format!("out/{}", keys[7]), "{\"n\":100}\n");
    let output = sandbox.output(COMPACT);
    let said = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1), "{said}");
    assert!(said.contains(&keys[2]) && said.contains(&keys[7]), "{said}");
    assert_eq!(data_keys(&sandbox).len(), 3);
    sandbox.ok(REPAIR);
    assert_table(&sandbox, 0..20, 4);
}

#[test]
fn a_restored_home_holds_and_then_adopts_what_was_compacted_and_erased() {
    for erased in [None, Some(5)] {
        let sandbox = with_job(1, "");
        ship(&sandbox, 0..4);
        // The backup has the first two of one window's three batches.
        write(&sandbox, 4..5);
        write(&sandbox, 5..8);
        back_up(&sandbox);
        ship(&sandbox, 8..16);
        sandbox.ok(COMPACT);
        erased.inspect(|&number| drop(sandbox.ok(&erase(number))));
        restore(&sandbox);

        let before = contents(&sandbox);
        let assert_held = || {
            for command in [DRAIN, COMPACT] {
                let said = sandbox.exits(1, command);
                assert!(said.contains("logferry verify archive --adopt"), "{said}");
            }
            sandbox.exits(1, REPAIR);
            assert!(contents(&sandbox) == before, "a held job has written something");
        };
        assert_held();
        assert!(sandbox.killed_at("before-adopt:1", ADOPT));
        assert_held();
        let changes = sandbox.json(ADOPT)["changes"].to_string();
        assert!(!changes.contains("doubtful"), "{changes}");
        assert_eq!(changes.contains("assumed"), erased.is_some(), "{changes}");
        ship(&sandbox, 16..20);
        sandbox.ok(COMPACT);
        assert_table(&sandbox, (0..20).filter(|&n| Some(n) != erased), 2);
    }
}

#[test]
fn a_home_that_is_lost_or_copied_in_the_middle_of_a_replace_loses_nothing() {
    // The copy has an open plan, which the lost home went on to carry out.
    let sandbox = with_job(1, "");
    ship(&sandbox, 0..8);
    let stalled = stall(&sandbox, "after-plan", COMPACT);
    back_up(&sandbox);
    stalled.signal(Signal::SIGCONT);
    stalled.exits(0);
    restore(&sandbox);
    [DRAIN, REPAIR].into_iter().for_each(|command| drop(sandbox.exits(1, command)));
    sandbox.ok(ADOPT);
    assert_table(&sandbox, 0..8, 2);

    // The copy knows nothing of a plan whose objects are in the bucket.
    for step in STEPS {
        let sandbox = with_job(1, "");
        ship(&sandbox, 0..8);
        back_up(&sandbox);
        assert!(sandbox.killed_at(&format!("{step}:1"), COMPACT));
        restore(&sandbox);
        sandbox.ok(ADOPT);
        sandbox.ok(COMPACT);
        assert_table(&sandbox, 0..8, 2);
    }
}

#[test]
fn what_0_1_0_shipped_is_compacted() {
    let sandbox = old_homes::copy_of("0.1.0");
    sandbox.ok(COMPACT);
    sandbox.file("ship.toml", sandbox.text("ship.toml") + "compact = true\n");
    sandbox.ok("run ingest.toml etl.toml ship.toml --drain");
    old_homes::assert_every_record_once(&sandbox);
    assert_eq!((data_keys(&sandbox).len(), marked_keys(&sandbox)), (5, data_keys(&sandbox)));
}

#[test]
fn on_s3_and_oss_it_is_refused_without_the_rights_and_works_with_them() {
    for scheme in ["s3", "oss"] {
        let s3 = S3::shared();
        let proxy = Proxy::start(s3.endpoint());
        let keys = proxy.env();
        let key = |name| keys.iter().find(|it| it.0 == name).unwrap().1.clone();
        let oss = [
            ("OSS_ACCESS_KEY_ID", key("AWS_ACCESS_KEY_ID")),
            ("OSS_ACCESS_KEY_SECRET", key("AWS_SECRET_ACCESS_KEY")),
        ];
        let sandbox = Sandbox::new().with_env(keys.clone()).with_env(oss);
        let define = |settings: &str| {
            let (url, endpoint) = (s3.url().replacen("s3", scheme, 1), proxy.endpoint());
            let place = format!("'{url}'\nendpoint = '{endpoint}'\naddressing = 'path'");
            let job = ship_job(&format!("{HOURLY}\nregion = 'us-east-1'\n{settings}"));
            sandbox.file("job.toml", job.replace("'out'", &place));
        };
        define("");
        ship(&sandbox, 0..8);
        let before = s3.keys();
        for (request, right) in [("DELETE ", "delete"), ("list-type", "list"), ("GET /", "")] {
            proxy.set_for(request, Fault::Forbidden);
            let said = sandbox.exits(1, COMPACT);
            assert!(said.contains(&format!("cannot {right}")), "{said}");
            assert_eq!(s3.keys(), before);
        }

        // A job that cannot compact still ships and marks, and says why.
        proxy.set_for("DELETE ", Fault::Forbidden);
        define("compact = true");
        sandbox.write("logs", event(8, "2024-03-01T07:30:00Z"));
        let said = sandbox.exits(1, DRAIN);
        assert!(said.contains("cannot delete"), "{said}");
        assert_eq!(s3.keys().len(), before.len() + 2);

        proxy.set(Fault::Pass);
        assert!(sandbox.killed_at("after-output:1", DRAIN));
        sandbox.ok(DRAIN);
        s3.download(sandbox.path("out"));
        assert_table(&sandbox, 0..9, 3);
    }
}
