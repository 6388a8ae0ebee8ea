//! A home is put back from a copy, and the bucket has objects that were shipped after it was made.

use std::fs;

use serde_json::{Value, json};

use super::clock::with_clock;
use crate::ship::ship_job;
use crate::support::proxy::{Fault, Proxy};
use crate::support::s3::S3;
use crate::support::*;
use crate::table::verify::contents;
use crate::table::{DRAIN, HOURLY, define, event, marked_rows, objects};

pub const ADOPT: &str = "verify archive --adopt";

/// A sandbox whose job exists, with one shard and these settings.
pub fn with_job(settings: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 1");
    define(&sandbox, settings);
    sandbox.ok(DRAIN);
    sandbox
}

pub fn back_up(sandbox: &Sandbox) {
    assert!(sandbox.program("cp").args(["-R", ".logferry", "backup"]).status().unwrap().success());
}

pub fn restore(sandbox: &Sandbox) {
    fs::remove_dir_all(sandbox.path(".logferry")).unwrap();
    assert!(sandbox.program("cp").args(["-R", "backup", ".logferry"]).status().unwrap().success());
}

fn write(sandbox: &Sandbox, n: u64) {
    sandbox.write("logs", records(n..n + 1));
}

/// The backup has record 0. One object has 0 and 1, and the next has 2.
fn lose_two_records(sandbox: &Sandbox) {
    write(sandbox, 0);
    back_up(sandbox);
    for n in 1..3 {
        write(sandbox, n);
        sandbox.ok(DRAIN);
    }
    restore(sandbox);
}

#[track_caller]
fn assert_held(sandbox: &Sandbox) {
    let before = contents(sandbox);
    let said = sandbox.exits(1, DRAIN);
    assert!(said.contains("logferry verify archive --adopt"), "{said}");
    assert!(contents(sandbox) == before, "a held job has written something");
}

fn numbers(sandbox: &Sandbox) -> Vec<u64> {
    let read = |key: &String| numbers_of(&parse_lines(&sandbox.text(&format!("out/{key}"))));
    objects(sandbox).iter().flat_map(read).collect()
}

fn change_kinds(audit: &Value) -> Vec<&str> {
    audit["changes"].as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap()).collect()
}

/// Gives each object the key that release 0.1.0 would have given it.
fn use_old_keys(sandbox: &Sandbox) {
    for key in objects(sandbox) {
        let (start, name) = key.rsplit_once('_').unwrap();
        let (digits, suffix) = name.split_once('.').unwrap();
        let cursors = &digits[20..digits.len() - 20];
        let begin: u64 = cursors[..cursors.len() / 2].parse().unwrap();
        let old = format!("out/{start}_{}{begin}.{suffix}", &digits[..20]);
        fs::rename(sandbox.path("out").join(&key), sandbox.path(&old)).unwrap();
    }
}

#[test]
fn a_new_record_with_the_cursor_and_time_of_a_lost_one_is_shipped() {
    let columns = "columns = [{ name = 'n', type = 'int64' }]";
    for (is_shipped_before_the_backup, edit) in [(false, ""), (true, ""), (false, columns)] {
        let sandbox = with_job("");
        // Every later record gets this one's time.
        sandbox.file("ahead.jsonl", records(0..1));
        let mut ahead = with_clock(&sandbox, "write logs ahead.jsonl");
        ahead.env("FAKETIME", "+10m");
        Running::start(ahead).exits(0);
        if is_shipped_before_the_backup {
            sandbox.ok(DRAIN);
        }
        back_up(&sandbox);
        define(&sandbox, edit);
        // With this many, the last stamp is after the new record's.
        (1..12).for_each(|n| write(&sandbox, n));
        sandbox.ok(DRAIN);
        restore(&sandbox);

        write(&sandbox, 12);
        let said = sandbox.exits(0, ADOPT);
        // A window whose first batch is lost holds nothing of this home.
        assert_eq!(said.contains("check for duplicates"), !is_shipped_before_the_backup, "{said}");
        // This one begins inside the window.
        sandbox.ok(ADOPT);
        sandbox.ok(DRAIN);
        assert_once(numbers(&sandbox), 0..13);
    }
}

#[test]
fn a_record_that_a_clock_set_back_stamps_inside_a_lost_window_is_shipped() {
    let typed = "on_mismatch = 'fail'\ncolumns = [{ name = 'n', type = 'int64' }]";
    // The settings in the backup, those that write the window, and those after the restore.
    for (backed_up, lost, restored) in
        [("", typed, ""), ("", "", ""), ("", typed, typed), (typed, typed, "")]
    {
        let sandbox = with_job(backed_up);
        let write_at = |offset: &str, line: String| {
            sandbox.file("line.jsonl", line);
            let mut command = with_clock(&sandbox, "write logs line.jsonl");
            command.env("FAKETIME", offset);
            Running::start(command).exits(0);
        };
        let long = |settings| format!("interval = '15m'\npartition = '%Y'\n{settings}");
        define(&sandbox, &long(backed_up));
        sandbox.ok(DRAIN);
        write_at("-10m", records(0..1));
        back_up(&sandbox);
        (1..3).for_each(|n| write(&sandbox, n));
        define(&sandbox, &long(lost));
        sandbox.ok(DRAIN);
        assert_eq!(objects(&sandbox).len(), 1);
        restore(&sandbox);

        define(&sandbox, &long(restored));
        assert_held(&sandbox);
        // The typed columns cannot encode it.
        let odd = backed_up == typed;
        write_at("-5m", if odd { "{\"n\": \"three\"}\n".into() } else { records(3..4) });
        let audit = sandbox.json(ADOPT);
        sandbox.ok(DRAIN);
        let text = String::from_iter(
            objects(&sandbox).iter().map(|key| sandbox.text(&format!("out/{key}"))),
        );
        let found = Vec::from_iter(parse_lines(&text).iter().map(|row| row["n"].clone()));
        assert_eq!(json!(found), json!([0, 1, 2, if odd { json!("three") } else { json!(3) }]));
        assert!(change_kinds(&audit).contains(&"doubtful"), "{audit}");
    }
}

#[test]
fn records_that_only_a_lost_definition_would_match_are_shipped_again_with_a_warning() {
    let (before, lost) = ("columns = ['other']", "columns = ['other', 'key']");
    for is_edited_again in [false, true] {
        let sandbox = with_job(before);
        // Both definitions give this record the same row.
        sandbox.write("logs", "{\"other\": 1}\n");
        write(&sandbox, 1);
        back_up(&sandbox);
        write(&sandbox, 2);
        define(&sandbox, lost);
        sandbox.ok(DRAIN);
        restore(&sandbox);

        if is_edited_again {
            define(&sandbox, lost);
            assert_held(&sandbox);
        }
        let audit = sandbox.json(ADOPT);
        assert_eq!(change_kinds(&audit).contains(&"doubtful"), !is_edited_again, "{audit}");
        sandbox.ok(DRAIN);
        assert_eq!(objects(&sandbox).len(), if is_edited_again { 1 } else { 2 });
    }
}

#[test]
fn the_job_holds_until_the_bucket_is_adopted_and_then_ships_nothing_twice() {
    let sandbox = with_job("");
    lose_two_records(&sandbox);
    assert_held(&sandbox);
    let before = contents(&sandbox);
    for command in ["verify archive", "verify archive --repair"] {
        let output = sandbox.output(command);
        let words = String::from_utf8(output.stdout).unwrap();
        assert_eq!(output.status.code(), Some(1), "{words}");
        assert!(
            words.contains("only copy") && words.contains("--adopt") && !words.contains("move it"),
            "{words}"
        );
    }
    let audit = sandbox.json(ADOPT);
    assert_eq!(
        (change_kinds(&audit), &audit["rows"]),
        (vec!["added", "added", "covered"], &json!(3))
    );
    assert_eq!(sandbox.json(ADOPT)["changes"], json!([]));
    sandbox.ok(DRAIN);
    assert!(contents(&sandbox) == before);

    // These get the cursors that records 1 and 2 had.
    for n in 3..5 {
        write(&sandbox, n);
        sandbox.ok(DRAIN);
    }
    assert_once(numbers(&sandbox), 0..5);
    assert_eq!(sandbox.json("verify archive")["rows"], 5);
}

#[test]
fn records_that_reuse_cursors_before_the_adoption_are_shipped_with_keys_of_either_release() {
    for (format, has_old_keys, is_cut_first) in [
        ("json", false, true),
        ("json", true, true),
        ("csv", true, false),
        ("parquet", true, true),
        ("parquet", false, false),
    ] {
        let sandbox = with_job(&format!("format = '{format}'\ncsv = {{ header = true }}"));
        lose_two_records(&sandbox);
        if has_old_keys {
            use_old_keys(&sandbox);
        }
        (3..6).for_each(|n| write(&sandbox, n));
        if is_cut_first {
            assert_held(&sandbox);
        }
        sandbox.ok(ADOPT);
        sandbox.ok(DRAIN);
        let sql = sandbox.ok("ddl archive --for duckdb") + "select list(n order by n) from archive";
        assert_eq!(sandbox.duckdb(&sql), json!([[[0, 1, 2, 3, 4, 5]]]), "{format} {has_old_keys}");
        assert_eq!(sandbox.json("verify archive")["rows"], 6);
    }
}

#[test]
fn a_conflict_is_found_behind_many_windows_that_are_cut_the_same_way_again() {
    let sandbox = with_job("size = '1KiB'");
    sandbox.write_in_pieces("logs", 0..160, 20);
    write(&sandbox, 160);
    back_up(&sandbox);
    write(&sandbox, 161);
    sandbox.ok(DRAIN);
    assert_eq!(objects(&sandbox).len(), 9);
    restore(&sandbox);
    assert_held(&sandbox);
    sandbox.ok(ADOPT);
    sandbox.ok(DRAIN);
    assert_once(numbers(&sandbox), 0..162);
}

#[test]
fn an_interrupted_upload_and_an_interrupted_adoption_lose_nothing_and_markers_end_up_right() {
    let hour = |n, hour| event(n, format!("2026-03-01T{hour:02}:30:00Z"));
    for has_old_keys in [false, true] {
        let sandbox = with_job(HOURLY);
        sandbox.write("logs", hour(0, 1) + &hour(1, 2));
        back_up(&sandbox);
        sandbox.write("logs", hour(2, 1) + &hour(3, 3));
        assert!(sandbox.killed_at("before-commit:1", DRAIN));
        // As if the upload of this partition had not ended before the kill.
        fs::remove_dir_all(sandbox.path("out/day=2026-03-01/hour=02")).unwrap();
        if has_old_keys {
            use_old_keys(&sandbox);
        }
        restore(&sandbox);
        sandbox.write("logs", hour(4, 0) + &hour(5, 1));
        for step in ["before-adopt:1", "after-adopt:1"] {
            assert_held(&sandbox);
            assert!(sandbox.killed_at(step, ADOPT), "{step}");
        }
        assert_held(&sandbox);
        sandbox.ok(ADOPT);
        sandbox.ok(DRAIN);
        assert_once(numbers(&sandbox), 0..6);
        let rows = Vec::from_iter(marked_rows(&sandbox).as_object().unwrap().values().cloned());
        assert_eq!(rows, [1, 3, 1, 1]);
        sandbox.ok("verify archive");
    }
}

#[test]
fn a_marker_that_lists_objects_from_after_the_backup_is_not_overwritten() {
    let sandbox = with_job(HOURLY);
    let write = |n| sandbox.write("logs", event(n, "2026-03-01T01:30:00Z"));
    back_up(&sandbox);
    write(0);
    sandbox.ok(DRAIN);
    let marked = marked_rows(&sandbox);
    restore(&sandbox);
    write(1);
    assert!(sandbox.exits(1, DRAIN).contains("verify archive --adopt"));
    assert_eq!(marked_rows(&sandbox), marked);
    sandbox.ok(ADOPT);
    sandbox.ok(DRAIN);
    assert_eq!(marked_rows(&sandbox), json!({"day=2026-03-01/hour=01": 2}));
    sandbox.ok("verify archive");
}

#[test]
fn adoption_says_that_a_job_upstream_will_repeat_its_records() {
    let sandbox = with_job("");
    define(&sandbox, "[[ingest]]\nname = 'files'\nlogstore = 'logs'\npaths = ['in/*']");
    sandbox.file("in/empty.jsonl", "");
    sandbox.ok(DRAIN);
    back_up(&sandbox);
    sandbox.file("in/a.jsonl", records(0..1));
    sandbox.ok(DRAIN);
    restore(&sandbox);
    assert!(sandbox.ok(ADOPT).contains("job files stores again"));
}

#[test]
fn a_running_job_goes_on_once_another_process_has_adopted() {
    let sandbox = with_job("interval = '1h'");
    lose_two_records(&sandbox);
    define(&sandbox, "interval = '1s'\ncompression = 'none'\nsuffix = '.jsonl'");
    let running = sandbox.spawn("run job.toml");
    wait_until("it is held", || sandbox.ok("status archive").contains("--adopt"));
    write(&sandbox, 3);
    sandbox.ok(ADOPT);
    wait_until("it has shipped", || numbers(&sandbox).contains(&3));
    wait_until("it is idle", || sandbox.json("status archive")["state"] == "idle");
    running.stop();
    assert_once(numbers(&sandbox), 0..4);
}

#[test]
fn in_s3_the_check_is_a_few_narrow_listings_and_a_job_that_may_not_list_overwrites_nothing() {
    let s3 = S3::shared();
    let proxy = Proxy::start(s3.endpoint());
    let sandbox = Sandbox::new().with_env(proxy.env());
    sandbox.ok("logstore create logs --shards 1");
    sandbox
        .file("job.toml", ship_job("size = '1KiB'").replace("'out'", &format!("'{}'", s3.url())));
    sandbox.write_in_pieces("logs", 3..163, 20);
    sandbox.ok(&format!("{DRAIN} -w 1"));
    let listings =
        Vec::from_iter(proxy.requests().into_iter().filter(|it| it.contains("list-type")));
    assert_eq!((proxy.count("PUT"), listings.len()), (8, 4));
    assert!(listings.iter().all(|listing| listing.ends_with("00000")), "{listings:?}");

    lose_two_records(&sandbox);
    proxy.set(Fault::Forbidden);
    assert!(sandbox.exits(1, &format!("{DRAIN} --give-up-after 0s")).contains("403"));
    proxy.set(Fault::Pass);
    assert!(sandbox.exits(1, DRAIN).contains("--adopt"));

    restore(&sandbox);
    proxy.set_for("list-type", Fault::Forbidden);
    sandbox.ok(DRAIN);
    proxy.set(Fault::Pass);
    let keys = s3.keys();
    assert_eq!(keys.len(), 11);
    let words = String::from_utf8(sandbox.output(ADOPT).stdout).unwrap();
    assert!(words.contains("shares rows with") && words.contains("1 fault"), "{words}");
    // Of the two that start at cursor 8, this one ends at 9 and has only the shared record.
    s3.delete(&keys[9]);
    sandbox.ok(ADOPT);
    s3.download(sandbox.path("out"));
    assert_once(numbers(&sandbox), 0..163);
}

#[test]
fn a_restored_job_holds_before_it_ships_lines_that_were_ingested_again() {
    for settings in ["", "partition = '{key}/%Y'"] {
        let sandbox = Sandbox::new();
        let ingest = "[[ingest]]\nname = 'files'\nlogstore = 'logs'\npaths = ['*.log']";
        sandbox.ok("logstore create logs --shards 1");
        sandbox.file("a.log", records(0..7));
        sandbox.file("job.toml", ship_job(settings) + ingest);
        sandbox.ok(DRAIN);
        back_up(&sandbox);
        sandbox.file("b.log", records(7..14));
        sandbox.ok(DRAIN);
        restore(&sandbox);
        assert_held(&sandbox);
        assert_held(&sandbox);

        let said = sandbox.output(ADOPT);
        let said = String::from_utf8([said.stdout, said.stderr].concat()).unwrap();
        assert!(said.contains("shipped a second time"), "{said}");
        sandbox.ok(DRAIN);
        assert_eq!(numbers(&sandbox).len(), 21);
    }
}
