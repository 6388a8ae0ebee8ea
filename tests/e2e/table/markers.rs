//! When `_SUCCESS` comes, when it does not, and what it says.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;

use super::*;
use crate::cluster::host_file;
use crate::support::proxy::{Fault, Proxy};
use crate::support::s3::S3;

/// Asserts that each marker's objects are there with their rows. Returns the rows of each marker.
fn check_markers(sandbox: &Sandbox) -> BTreeMap<String, u64> {
    let check = |(directory, marker): (String, Value)| {
        let mut rows = 0;
        for object in marker["objects"].as_array().unwrap() {
            let key = object["key"].as_str().unwrap();
            let found = parse_lines(&sandbox.text(&format!("out/{key}"))).len() as u64;
            assert!(key.starts_with(&directory) && object["rows"] == found, "{key}: {found} rows");
            rows += found;
        }
        assert_eq!(marker["rows"], rows, "{directory}");
        (directory, rows)
    };
    markers(sandbox).into_iter().map(check).collect()
}

/// Events that cycle through the first `hours` hours of 1 March.
fn hourly_events(numbers: std::ops::Range<u64>, hours: u64) -> String {
    numbers.map(|n| event(n, format!("2026-03-01T{:02}:30:00Z", n % hours))).collect()
}

#[test]
fn idle_shards_hold_nothing_back_2099_closes_nothing_and_a_late_event_is_added() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 4");
    let by_second = "partition = '%s/part'\npartition_time = 'event'\nmarkers = true";
    define(&sandbox, &format!("{by_second}\ngrace = '1s'\ninterval = '1s'"));
    let cluster = sandbox.spawn("cluster -n 2 -w 1 job.toml");
    let now = unix_seconds();
    let (soon, tomorrow) = (now + 2, now + 86_400);
    // They all lack the key, so one shard takes them.
    let write = |lines: String| sandbox.write("logs --key-field none", lines);
    write(event(0, soon) + &event(1, tomorrow) + &event(2, "2099-01-01T00:00:00Z"));
    wait_until("it is marked", || !markers(&sandbox).is_empty());
    assert!(unix_seconds() >= soon + 2, "before the grace was over");
    assert_eq!(marked_rows(&sandbox), json!({soon.to_string(): 1}));

    write(event(3, soon));
    wait_until("the marker is rewritten", || marked_rows(&sandbox)[soon.to_string()] == 2);
    cluster.stop();
    assert_eq!(check_markers(&sandbox), [(soon.to_string(), 2)].into());
    assert_eq!(by_directory(&sandbox).len(), 3);
    sandbox.ok("verify archive");
}

#[test]
fn by_receive_time_each_period_is_marked_once_across_a_split() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 2");
    define(&sandbox, "partition = '%s/key={key}/part'\npartition_time = 'receive'\nmarkers = true");
    let running = sandbox.spawn("run job.toml -w 2");
    let mut first_seen = BTreeMap::new();
    for round in 0..4 {
        sandbox.write_in_pieces("logs --key-field n", round * 20..(round + 1) * 20, 10);
        if round == 1 {
            sandbox.ok("logstore split logs 0");
        }
        wait_until("all is marked", || {
            for (directory, rows) in check_markers(&sandbox) {
                assert_eq!(*first_seen.entry(directory).or_insert(rows), rows, "it came early");
            }
            first_seen.values().sum::<u64>() == (round + 1) * 20
        });
    }
    running.stop();
    assert!(first_seen.keys().all(|directory| !directory.contains("key=")), "{first_seen:?}");
}

#[test]
fn a_watcher_never_sees_a_marker_before_its_data_while_processes_are_killed() {
    const HOURS: u64 = 4;
    const EACH_DAY: u64 = 240;
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 3");
    define(&sandbox, &format!("{HOURLY}\nsize = '1KiB'\ninterval = '1s'"));
    let steps = [
        "after-upload:3",
        "after-commit:2",
        "after-listing:1",
        "before-marker:2",
        "after-marker:1",
    ];
    let markers_checked = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        let kills = scope.spawn(|| {
            let mut random = fastrand::Rng::with_seed(6);
            for (day, step) in (1..).zip(steps) {
                for first in (0..EACH_DAY).step_by(60).map(|n| n + (day - 1) * EACH_DAY) {
                    let lines = hourly_events(first..first + 60, HOURS);
                    let lines = lines.replace("03-01", &format!("03-0{day}"));
                    sandbox.write("logs --key-field n", lines);
                }
                assert!(sandbox.killed_at(step, "run job.toml -w 2"), "{step}");
                let hosts = host_file(&sandbox, 2);
                let flags = format!("-w 1 -n 2 --hostfile {hosts}");
                let mut both =
                    [0, 1].map(|p| sandbox.spawn(&format!("run job.toml {flags} -p {p}")));
                std::thread::sleep(Duration::from_millis(random.u64(100..700)));
                // The other outlives it for a moment, and sees its frontier empty.
                both[day as usize % 2].child.kill().unwrap();
                std::thread::sleep(Duration::from_millis(100));
                if step == "after-marker:1" {
                    // That kill came after a marker, so the watcher has one to check before the end.
                    wait_until("a marker is checked", || {
                        markers_checked.load(Ordering::Relaxed) > 0
                    });
                }
            }
            sandbox.ok(DRAIN_ON_TWO);
        });
        let mut has_ended = false;
        while !std::mem::replace(&mut has_ended, kills.is_finished()) {
            // Each day is written whole while nothing runs, so no marker may ever have less.
            let rows = check_markers(&sandbox);
            assert!(rows.values().all(|&rows| rows == EACH_DAY / HOURS), "{rows:?}");
            markers_checked.fetch_max(rows.len(), Ordering::Relaxed);
            std::thread::sleep(Duration::from_millis(5));
        }
    });
    assert_eq!(markers_checked.into_inner(), steps.len() * HOURS as usize);
    assert_once(by_directory(&sandbox).into_values().flatten().collect(), 0..5 * EACH_DAY);
    sandbox.ok("verify archive");
}

#[test]
fn a_shutdown_marks_nothing_and_a_drain_marks_past_periods_once() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 1");
    sandbox.write("logs --receive-time 2026-03-02", hourly_events(0..4, 2));
    sandbox.write("logs", hourly_events(4..8, 2) + &event(8, "2099-01-01T00:00:00Z"));
    define(&sandbox, &format!("{HOURLY}\ninterval = '900s'"));
    let running = sandbox.spawn("run job.toml");
    wait_until("the first window is done", || {
        sandbox.json("status")[0]["totals"]["records_out"] == 4
    });
    running.stop();
    assert_eq!(marked_rows(&sandbox), json!({}));

    assert_eq!(sandbox.json(DRAIN)["jobs"][0]["markers"], 2);
    assert_eq!(Vec::from_iter(check_markers(&sandbox).into_values()), [4, 4]);
    assert_eq!(sandbox.json(DRAIN)["jobs"][0]["markers"], 0);
}

#[test]
fn a_restart_with_nothing_to_ship_writes_the_markers_that_are_due() {
    let sandbox = Sandbox::new();
    sandbox.write("logs", hourly_events(0..4, 2));
    define(&sandbox, HOURLY);
    assert!(sandbox.killed_at("before-marker:1", DRAIN));
    let running = sandbox.spawn("run job.toml");
    wait_until("both are marked", || markers(&sandbox).len() == 2);
    running.stop();
}

#[test]
fn a_drain_that_gives_up_half_way_marks_nothing() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 1");
    sandbox.write("logs", hourly_events(0..400, 1));
    sandbox.write("logs", event(400, "2026-03-01T00:40:00Z").replace("400", "\"-\""));
    let settings = format!("{HOURLY}\nsize = '1KiB'\ncolumns = [{{ name = 'n', type = 'int64' }}]");
    define(&sandbox, &format!("{settings}\non_mismatch = 'fail'"));
    let said = sandbox.exits(1, &format!("{DRAIN} --give-up-after 1s"));
    assert!(said.contains("markers wait for job archive"), "{said}");
    assert_eq!((objects(&sandbox).len(), marked_rows(&sandbox)), (1, json!({})));

    define(&sandbox, &settings);
    sandbox.ok(DRAIN);
    assert_eq!(marked_rows(&sandbox), json!({"day=2026-03-01/hour=00": 401}));
}

#[test]
fn markers_that_are_turned_on_later_cover_what_was_shipped_in_s3() {
    let s3 = S3::shared();
    let home = [("LOGFERRY_HOME", format!("{}/home", s3.url()))];
    let sandbox = Sandbox::new().with_env(s3.env()).with_env(home);
    sandbox.write("logs", hourly_events(0..9, 3));
    let job = ship_job(HOURLY).replace("'out'", &format!("'{}/out'", s3.url()));
    for (markers, written) in [("markers = false", 0), ("markers = true", 3)] {
        sandbox.file("job.toml", job.replace("markers = true", markers));
        assert_eq!(sandbox.json(DRAIN_ON_TWO)["jobs"][0]["markers"], written);
    }
    s3.download(sandbox.path(""));
    assert_eq!(Vec::from_iter(check_markers(&sandbox).into_values()), [3, 3, 3]);
}

#[test]
fn a_marker_that_a_write_once_bucket_keeps_is_reported_and_holds_no_other_back() {
    let s3 = S3::shared();
    let proxy = Proxy::start(s3.endpoint());
    let sandbox = Sandbox::new().with_env(proxy.env());
    sandbox.file("job.toml", ship_job(HOURLY).replace("'out'", &format!("'{}/out'", s3.url())));
    sandbox.write("logs", hourly_events(0..3, 1));
    sandbox.ok(DRAIN_ON_TWO);
    let first =
        proxy.requests().into_iter().find(|it| it.starts_with("PUT") && it.ends_with("_SUCCESS"));
    proxy.set_for(&first.unwrap(), Fault::Immutable);
    sandbox.write("logs", hourly_events(3..9, 3));
    let said = sandbox.exits(1, "run job.toml --drain --give-up-after 1s");
    assert!(said.contains("_SUCCESS is out of date") && said.contains("write-once"), "{said}");
    s3.download(sandbox.path(""));
    assert_eq!(Vec::from_iter(check_markers(&sandbox).into_values()), [3, 2, 2]);
}

#[test]
fn markers_are_refused_where_a_period_cannot_be_complete() {
    let sandbox = Sandbox::new();
    let second = ship_job("").replace("archive", "second");
    for (settings, reason) in [
        (HOURLY.replace("event", "first_receive"), "\"receive\" or \"event\""),
        (HOURLY.replace("day=%F/", ""), "never come round again"),
        (HOURLY.replace("day=%F", "{region}/%F"), "above any {field}"),
        (format!("{HOURLY}\n{second}"), "a marker speaks for one job only"),
    ] {
        define(&sandbox, &settings);
        let said = sandbox.exits(2, DRAIN);
        assert!(said.contains(reason) && said.contains("job.toml:"), "{said}");
    }
}
