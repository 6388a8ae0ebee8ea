//! Expired and damaged records in a job's way, and `job skip`.

use std::fs;

use serde_json::json;

use crate::ship::ship_job;
use crate::support::*;

#[test]
fn moving_the_end_past_expired_records_holds_the_job_until_they_are_skipped() {
    for later_end in [
        "",
        "end_at = 2026-01-02T06:00:00Z",
        "end_at = 2026-01-03T00:00:00Z",
        "end_at = 2200-01-01T00:00:00Z",
    ] {
        let sandbox = Sandbox::new();
        sandbox.ok("logstore create logs --shards 1 --ttl 1h");
        sandbox.file("job.toml", ship_job("end_at = 2026-01-02T00:00:00Z"));
        sandbox.ok("run job.toml --drain");
        sandbox.write("logs --receive-time 2026-01-01T12:00:00Z", records(0..10));
        sandbox.write("logs --receive-time 2026-01-02T12:00:00Z", records(10..15));
        sandbox.write("logs", records(15..20));
        sandbox.ok("run job.toml --drain");
        assert_eq!(
            numbers_of(&sandbox.read("logs")),
            Vec::from_iter(15..20),
            "the rest has expired"
        );
        sandbox.ok("run job.toml --drain");
        sandbox.ok("status --check");

        sandbox.file("job.toml", ship_job(later_end));
        for said in [sandbox.exits(1, "run job.toml --drain"), sandbox.ok("status archive")] {
            assert!(said.contains("5 expired records in shard 0, cursors 1 to 2"), "{said}");
            assert!(said.contains("logferry job skip archive"), "{said}");
        }
        sandbox.exits(1, "status --check");
        let gap = json!({ "shard": 0, "begin_cursor": 1, "end_cursor": 2, "records": 5, "cause": "expired" });
        assert_eq!(sandbox.json("job skip archive")["gaps"], json!([gap]));
        assert_eq!(sandbox.json("job skip archive")["gaps"], json!([]));
        assert_eq!(sandbox.json("run job.toml --drain")["jobs"][0]["skipped"], 5);

        let mut shipped = numbers_of(&sandbox.shipped("out"));
        shipped.sort_unstable();
        let after = if later_end.contains("2026") { 15..15 } else { 15..20 };
        assert_eq!(shipped, Vec::from_iter((0..10).chain(after)), "{later_end}");
        sandbox.ok("status --check");
        sandbox.ok("verify archive");
    }
}

#[test]
fn a_running_job_loses_only_the_damaged_batch_and_only_when_told_to() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 1");
    sandbox.write("logs", records(0..10));
    sandbox.write("logs", "{\"n\":99,\"mark\":\"qzjxvkwp\"}\n");
    sandbox.write("logs", records(10..20));
    let segment = sandbox
        .files(".logferry")
        .into_iter()
        .find(|it| it.contains("logstores") && it.ends_with(".segment"));
    let segment = sandbox.path(&format!(".logferry/{}", segment.unwrap()));
    let mut bytes = fs::read(&segment).unwrap();
    let place = bytes.windows(8).position(|it| it == b"qzjxvkwp").unwrap();
    bytes[place] ^= 1;
    fs::write(&segment, bytes).unwrap();

    let copy = "[[etl]]\nname = 'clean'\nlogstore = 'logs'\ntarget = 'clean'\ninterval = '1s'\n\
                function = { template = 'replicate' }";
    sandbox.file("job.toml", ship_job("interval = '1s'") + copy);
    let running = sandbox.spawn("run job.toml");
    for job in ["archive", "clean"] {
        let advice = format!("logferry job skip {job}");
        wait_until("it holds", || {
            String::from_utf8_lossy(&sandbox.output("status").stdout).contains(&advice)
        });
    }
    sandbox.exits(1, "job skip archive --shard 7");
    let said = sandbox.ok("job skip archive --shard 0");
    assert_eq!(said.trim(), "job archive skips 1 damaged record in shard 0, cursors 1 to 2");
    wait_until("the rest is shipped", || sandbox.shipped("out").len() == 20);
    assert_eq!(sandbox.json("status clean")["state"], "failing", "the other job was not told");

    sandbox.ok("job skip clean");
    wait_until("both are healthy", || sandbox.output("status --check").status.success());
    wait_until("the rest is copied", || sandbox.json("status clean")["lag"]["records"] == 0);
    running.stop();
    assert_once(numbers_of(&sandbox.shipped("out")), 0..20);
    assert_once(numbers_of(&sandbox.read("clean")), 0..20);
    assert_eq!(sandbox.json("status clean")["totals"]["skipped"], 1);
    sandbox.ok("verify archive");
}

#[test]
fn a_job_that_never_cut_a_window_holds_too_and_expired_records_do_not_come_back() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 1 --ttl 1h");
    let job = |end: &str| ship_job(&format!("interval = '1s'\nstart_at = 2026-01-01\n{end}"));
    sandbox.file("job.toml", job("end_at = 2026-01-02"));
    let running = sandbox.spawn("run job.toml");
    wait_until("it runs", || running.stderr().contains("running"));
    sandbox.write("logs --receive-time 2026-01-02T12:00:00Z", records(0..5));
    sandbox.write("logs", records(5..10));
    assert_eq!(sandbox.read("logs").len(), 5, "the others have expired");

    sandbox.file("job.toml", job(""));
    assert!(sandbox.exits(1, "run job.toml --drain").contains("5 expired records"));
    wait_until("the first process holds too", || running.stderr().contains("5 expired records"));
    assert_eq!(sandbox.shipped("out").len(), 0);
    sandbox.ok("job skip archive");
    wait_until("the rest is shipped", || sandbox.shipped("out").len() == 5);
    running.stop();
    assert_once(numbers_of(&sandbox.shipped("out")), 5..10);
}
