//! `backup`: the copy is a home in which jobs go on with nothing lost or doubled.

use std::fs::OpenOptions;
use std::io::Write;

use nix::sys::signal::Signal;

use crate::etl::etl_job;
use crate::old_homes::copy_of;
use crate::support::s3::S3;
use crate::support::*;

/// Starts `arguments`, and waits until it has frozen itself at `step`.
fn frozen_at(sandbox: &Sandbox, step: &str, arguments: &str) -> Running {
    let mut command = sandbox.command(arguments);
    command.env("LOGFERRY_FAULT", format!("stop:{step}"));
    let running = Running::start(command);
    wait_until("it freezes", || running.is_stopped());
    running
}

#[test]
fn copies_of_a_busy_home_each_finish_its_work_exactly_once() {
    const RECORDS: u64 = 4000;
    let sandbox = Sandbox::new();
    let ingest =
        "[[ingest]]\nname = 'in'\nlogstore = 'raw'\npaths = ['in.jsonl']\nkey_field = 'key'\n";
    let etl = etl_job("function = { template = 'replicate' }\nkey_field = 'n'\nsize = '1KiB'");
    sandbox.file("job.toml", format!("{ingest}{etl}"));
    sandbox.file("in.jsonl", records(0..100));
    let running = sandbox.spawn("run job.toml");
    wait_until("it has begun", || !sandbox.output("read logs").stdout.is_empty());
    let mut input = OpenOptions::new().append(true).open(sandbox.path("in.jsonl")).unwrap();
    for copy in 0..4 {
        let first = 100.max(copy * RECORDS / 4);
        // Many small batches keep the ETL job delivering while the copy is made.
        sandbox.write_in_pieces("raw", RECORDS + copy * 200..RECORDS + (copy + 1) * 200, 40);
        input.write_all(records(first..(copy + 1) * RECORDS / 4).as_bytes()).unwrap();
        sandbox.ok(&format!("backup copy-{copy}"));
        if copy == 1 {
            sandbox.ok("logstore split logs 0");
        }
    }
    running.stop();
    for copy in 0..4 {
        sandbox.ok(&format!("doctor --home copy-{copy}"));
        sandbox.ok(&format!("run job.toml --drain --home copy-{copy}"));
        for logstore in ["raw", "logs"] {
            let records = sandbox.read(&format!("{logstore} --home copy-{copy}"));
            assert_once(numbers_of(&records), 0..RECORDS + (copy + 1) * 200);
        }
    }
}

#[test]
fn a_delivery_during_the_snapshot_is_not_copied_without_its_journal() {
    let sandbox = Sandbox::new();
    sandbox.write("raw", records(0..10));
    sandbox.file("job.toml", etl_job("function = { template = 'replicate' }"));
    sandbox.ok("run job.toml --drain");
    let backup = frozen_at(&sandbox, "after-backup-journals:1", "backup copy");
    // A copy with the first of these tasks in the target only would cut both as that one task.
    sandbox.write("raw", records(10..20));
    sandbox.ok("run job.toml --drain");
    sandbox.write("raw", records(20..30));
    backup.signal(Signal::SIGCONT);
    backup.exits(0);
    sandbox.write("raw --home copy", records(30..40));
    sandbox.ok("run job.toml --drain --home copy");
    assert_once(numbers_of(&sandbox.read("logs --home copy")), 0..40);
}

#[test]
fn records_that_expire_during_the_copy_leave_no_gap_in_it() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create raw --shards 1 --ttl 1h");
    sandbox.file("job.toml", etl_job("function = { template = 'replicate' }"));
    sandbox.ok("run job.toml --drain");
    sandbox.write("raw --receive-time 2026-01-01", records(0..10));
    let backup = frozen_at(&sandbox, "after-backup-snapshot:1", "backup copy");
    sandbox.write("raw", records(10..20));
    sandbox.ok("run job.toml --drain");
    assert_eq!(sandbox.read("raw").len(), 10);
    backup.signal(Signal::SIGCONT);
    backup.exits(0);
    sandbox.ok("doctor --home copy");
    sandbox.ok("run job.toml --drain --home copy");
    assert_once(numbers_of(&sandbox.read("logs --home copy")), 0..20);
}

#[test]
fn an_unfinished_backup_is_no_home_and_an_occupied_place_is_refused() {
    let s3 = S3::shared();
    let sandbox = Sandbox::new().with_env(s3.env());
    assert!(sandbox.exits(1, "backup copy").contains("no home"));
    sandbox.write("logs", records(0..10));
    for step in ["after-backup-snapshot", "after-backup-sequence", "before-backup-finish"] {
        for place in [step.to_owned(), format!("{}/{step}", s3.url())] {
            assert!(sandbox.killed_at(&format!("{step}:1"), &format!("backup {place}")));
            for command in ["logstore list", "logstore create other", "doctor --repair"] {
                let said = sandbox.exits(1, &format!("{command} --home {place}"));
                assert!(said.contains("never finished"), "{said}");
            }
            assert!(sandbox.exits(1, &format!("backup {place}")).contains("not empty"));
        }
    }
    sandbox.file("taken/notes.txt", "mine");
    assert!(sandbox.exits(1, "backup taken").contains("not empty"));
    assert_eq!(sandbox.files("taken"), ["notes.txt"]);
    assert!(sandbox.exits(1, "backup .logferry/copy").contains("inside the home"));
}

#[test]
fn a_home_of_0_1_0_is_copied_as_it_is_and_migrates_in_an_object_store() {
    let s3 = S3::shared();
    let sandbox = copy_of("0.1.0").with_env(s3.env());
    assert_eq!(sandbox.json(&format!("backup {}", s3.url()))["format_version"], 1);
    assert_eq!(sandbox.text("home/format"), "logferry home 1\n");
    let sandbox = sandbox.with_env([("LOGFERRY_HOME", s3.url())]);
    let run = "run ingest.toml etl.toml ship.toml --drain";
    for step in ["after-catalog-fence:1", "after-shard-fence:2", "after-journal-fence:2"] {
        assert!(sandbox.killed_at(step, run));
    }
    assert_eq!(sandbox.json("doctor")["format_version"], 1);
    sandbox.ok(run);
    assert_eq!(sandbox.json("backup restored")["format_version"], 2);
    crate::old_homes::assert_every_record_once(&sandbox.with_env([("LOGFERRY_HOME", "restored")]));
}
