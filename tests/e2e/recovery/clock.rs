//! A clock that was wrong.

use std::process::Command;

use serde_json::json;

use crate::ship::ship_job;
use crate::support::*;

/// `logferry` with `arguments`, on a machine whose wall clock libfaketime changes.
pub(super) fn with_clock(sandbox: &Sandbox, arguments: &str) -> Command {
    let programs = std::env::var("LOGFERRY_TEST_PROGRAMS").expect("run tests/run");
    let mut command = sandbox.command(arguments);
    command.env("LD_PRELOAD", format!("{programs}/lib/faketime/libfaketimeMT.so.1"));
    command.env("DONT_FAKE_MONOTONIC", "1");
    command
}

/// Writes `numbers` with a clock that is a year ahead, and returns what the command said.
fn write_next_year(sandbox: &Sandbox, numbers: std::ops::Range<u64>) -> String {
    sandbox.file("late.jsonl", records(numbers));
    let mut command = with_clock(sandbox, "write logs late.jsonl");
    command.env("FAKETIME", "+365d");
    Running::start(command).exits(0)
}

fn problems(sandbox: &Sandbox) -> Vec<String> {
    let status = sandbox.json("status archive");
    status["problems"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["kind"].as_str().unwrap().into())
        .collect()
}

#[test]
fn one_write_from_next_year_expires_nothing_and_a_reset_restarts_the_windows() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 1 --ttl 30d");
    sandbox.write("logs", records(0..10));
    let said = write_next_year(&sandbox, 10..11);
    assert!(said.contains("45 days"), "{said}");
    sandbox.write("logs", records(11..20));
    assert_once(numbers_of(&sandbox.read("logs")), 0..20);

    sandbox.file("job.toml", ship_job("interval = '1s'\ndelay = '1s'"));
    let running = sandbox.spawn("run job.toml");
    wait_until("the job says so", || running.stderr().contains("logstore reset-time logs"));
    wait_until("the records of this year are shipped", || sandbox.shipped("out").len() == 10);
    assert_eq!(sandbox.json("status archive")["state"], "failing");
    assert_eq!(problems(&sandbox)[0], "clock_ahead");

    assert!(sandbox.killed_at("before-seal:1", "logstore reset-time logs"));
    let shards = sandbox.json("logstore reset-time logs")["shards"].clone();
    assert_eq!(shards.as_array().unwrap().len(), 2, "a second reset changes nothing");
    sandbox.write("logs", records(20..30));
    wait_until("everything is shipped", || sandbox.shipped("out").len() == 30);
    wait_until("the job is healthy", || sandbox.output("status --check").status.success());
    running.stop();
    assert_once(numbers_of(&sandbox.shipped("out")), 0..30);
    sandbox.ok("verify archive");
}

#[test]
fn a_time_in_the_future_does_not_end_a_job() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 1");
    let tomorrow = sandbox.python("import time; print(int(time.time()) + 86400)");
    sandbox.file("job.toml", ship_job(&format!("end_at = {tomorrow}")));
    sandbox.write("logs", records(0..10));
    write_next_year(&sandbox, 10..11);
    sandbox.write("logs", records(11..20));
    let said = sandbox.exits(1, "run job.toml --drain");
    assert!(said.contains("logferry logstore reset-time logs"), "{said}");
    assert_eq!(sandbox.json("status archive")["lag"]["records"], 10);

    sandbox.ok("logstore reset-time logs");
    sandbox.write("logs", records(20..30));
    sandbox.ok("run job.toml --drain");
    assert_once(numbers_of(&sandbox.shipped("out")), 0..30);
    assert_eq!(problems(&sandbox), [""; 0]);
}

#[test]
fn records_from_the_future_expire_as_if_received_at_the_reset() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 1 --ttl 1s");
    write_next_year(&sandbox, 0..10);
    assert_eq!(sandbox.json("logstore reset-time logs")["records"], 10);
    sandbox.file("job.toml", ship_job(""));
    wait_until("they have expired", || {
        sandbox.ok("run job.toml --drain");
        sandbox.json("logstore show logs")["records"] == json!(0)
    });
    assert_once(numbers_of(&sandbox.shipped("out")), 0..10);
}

#[test]
fn a_running_process_whose_clock_leaps_pauses_expiry() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 1 --ttl 1h");
    sandbox.write("logs", records(0..10));
    sandbox
        .file("job.toml", ship_job("interval = '1s'") + "[[logstore]]\nname = 'brief'\nttl = '4s'");
    sandbox.file("clock", "+0");
    let mut command = with_clock(&sandbox, "run job.toml");
    command.env("FAKETIME_TIMESTAMP_FILE", sandbox.path("clock")).env("FAKETIME_NO_CACHE", "1");
    let running = Running::start(command);
    wait_until("they are shipped", || sandbox.shipped("out").len() == 10);

    sandbox.file("leapt", "+10d");
    std::fs::rename(sandbox.path("leapt"), sandbox.path("clock")).unwrap();
    sandbox.write("brief", records(0..1));
    wait_until("it notices", || running.stderr().contains("the clock has leapt"));
    running.stop();
    assert_eq!([sandbox.read("logs").len(), sandbox.read("brief").len()], [10, 1]);
}
