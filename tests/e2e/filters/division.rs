//! Jobs whose filters divide a logstore deliver each record to exactly one of them.

use nix::sys::signal::Signal;

use super::sorted;
use crate::support::*;
use crate::table::DRAIN;

const FIRST: [&str; 3] = ["key:k0", "key:k1 or key:k2", "not key:(k0 or k1 or k2)"];
const SECOND: [&str; 3] = ["key:k1 or key:k3", "not key:(k0 or k1 or k3)", "key:k0"];

/// Two shipping jobs and an ETL job.
fn jobs([a, b, c]: [&str; 3]) -> [String; 3] {
    let common = "logstore = 'logs'\ninterval = '1s'";
    [
        format!("[[ship]]\nname = 'a'\nbucket = 'a'\n{common}\nsize = '1KiB'\nwhere = '{a}'\n"),
        format!(
            "[[ship]]\nname = 'b'\nbucket = 'b'\n{common}\nsize = '9KiB'\nwhere = '{b}'\n\
             partition = '{{key}}/part'\n"
        ),
        format!(
            "[[etl]]\nname = 'c'\ntarget = 'c'\n{common}\nsize = '5KiB'\nwhere = '{c}'\n\
             function = {{ template = 'replicate' }}\n"
        ),
    ]
}

fn with_jobs(shards: u32) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok(&format!("logstore create logs --shards {shards}"));
    sandbox.file("job.toml", jobs(FIRST).concat());
    sandbox.ok(DRAIN);
    sandbox
}

/// The numbers that each job has delivered, which must be `0..count` together.
#[track_caller]
fn delivered(sandbox: &Sandbox, count: u64) -> [Vec<u64>; 3] {
    let all = [sandbox.shipped("a"), sandbox.shipped("b"), sandbox.read("c")].map(|it| sorted(&it));
    assert_once(all.concat(), 0..count);
    for (job, numbers) in ["a", "b", "c"].into_iter().zip(&all) {
        let totals = &sandbox.json(&format!("status {job}"))["totals"];
        assert_eq!(totals["filtered"], count - numbers.len() as u64, "{job}");
    }
    sandbox.ok("verify a");
    sandbox.ok("verify b");
    all
}

/// What job `a` gets of `0..count` if the filters change at the number `edit`.
fn expected_in_a(edit: u64, count: u64) -> Vec<u64> {
    let is_taken =
        |n: &u64| if *n < edit { n.is_multiple_of(7) } else { [1, 3].contains(&(n % 7)) };
    (0..count).filter(is_taken).collect()
}

#[test]
fn through_kills_and_edits_while_the_jobs_are_at_different_cursors() {
    let (sandbox, mut written) = (with_jobs(2), 0);
    let steps =
        ["after-cut:2", "after-fence:1", "after-upload:2", "after-result:1", "before-commit:2"];
    for (round, step) in steps.into_iter().chain(["before-cut:2"]).enumerate() {
        sandbox.write_in_pieces("logs --key-field n", written..written + 280, 70);
        written += 280;
        // One job after another is left behind.
        let behind = ["a", "b", "a"][round % 3];
        sandbox.ok(&format!("job stop {behind}"));
        sandbox.file("job.toml", jobs([FIRST, SECOND][round % 2]).concat());
        assert!(sandbox.killed_at(step, &format!("{DRAIN} -w {}", 1 + round % 2)), "{step}");
        sandbox.ok(&format!("job start {behind}"));
        if round == 2 {
            sandbox.ok("logstore split logs 0");
        }
    }
    sandbox.ok("cluster -n 2 -w 1 job.toml --drain");
    let [a, ..] = delivered(&sandbox, written);
    assert!(a.iter().any(|n| n % 7 == 0) && a.iter().any(|n| n % 7 == 3), "{a:?}");
}

#[test]
fn the_edit_applies_from_the_furthest_record_that_any_job_has_reached() {
    let sandbox = with_jobs(1);
    sandbox.write("logs", records(0..70));
    sandbox.file("b.toml", &jobs(FIRST)[1]);
    sandbox.ok("run b.toml --drain");
    sandbox.write("logs", records(70..140));
    sandbox.file("job.toml", jobs(SECOND).concat());
    assert!(sandbox.ok("check job.toml").contains("changes together with another job's"));
    let said = sandbox.exits(0, DRAIN);
    assert!(said.contains("jobs a, b, c apply from cursor 1 of shard 0"), "{said}");
    assert_eq!(delivered(&sandbox, 140)[0], expected_in_a(70, 140));
    assert!(!sandbox.exits(0, DRAIN).contains("apply from"));
}

#[test]
fn a_frozen_process_cannot_cut_by_the_old_filter_once_it_wakes() {
    let sandbox = with_jobs(1);
    sandbox.write("logs", records(0..70));
    sandbox.file("a.toml", &jobs(FIRST)[0]);
    let mut command = sandbox.command("run a.toml --drain");
    command.env("LOGFERRY_FAULT", "stop:before-cut:1");
    let frozen = Running::start(command);
    wait_until("it is about to cut", || frozen.is_stopped());

    // Only the frozen process runs `a`, so nothing but the fence is in its journal.
    sandbox.ok("job stop a");
    sandbox.file("job.toml", jobs(SECOND).concat());
    sandbox.ok(DRAIN);
    sandbox.ok("job start a");
    frozen.signal(Signal::SIGCONT);
    frozen.exits(0);
    assert_eq!(delivered(&sandbox, 70)[0], expected_in_a(0, 70));
}

#[test]
fn a_reload_changes_the_filters_of_running_jobs_together() {
    let sandbox = with_jobs(2);
    let running = sandbox.spawn("run job.toml");
    let has_taken = |job: &str, count: u64| {
        sandbox.json(&format!("status {job}"))["totals"]["records_in"].as_u64() >= Some(count)
    };
    sandbox.write_in_pieces("logs --key-field n", 0..140, 70);
    wait_until("a has begun", || has_taken("a", 1));
    sandbox.file("job.toml", jobs(SECOND).concat());
    running.signal(Signal::SIGHUP);
    sandbox.write_in_pieces("logs --key-field n", 140..280, 35);
    wait_until("it has reloaded", || running.stderr().contains("reloaded"));
    sandbox.write("logs", records(280..350));
    wait_until("all is done", || ["a", "b", "c"].iter().all(|job| has_taken(job, 350)));
    running.stop();
    delivered(&sandbox, 350);
}

#[test]
fn a_new_job_that_starts_at_the_end_takes_over_a_part_of_another() {
    let sandbox = Sandbox::new();
    let job = |name: &str, settings: &str| {
        format!("[[ship]]\nname = '{name}'\nlogstore = 'logs'\nbucket = '{name}'\n{settings}\n")
    };
    sandbox.file("job.toml", job("all", ""));
    sandbox.ok(DRAIN);
    sandbox.write("logs", records(0..14));
    let errors = job("errors", "where = 'key:k0'\nstart_at = 'end'");
    sandbox.file("job.toml", job("all", "where = 'not key:k0'") + &errors);
    sandbox.ok(DRAIN);
    sandbox.write("logs", records(14..28));
    sandbox.ok(DRAIN);
    assert_eq!(sorted(&sandbox.shipped("errors")), [14, 21]);
    assert_once(numbers_of(&[sandbox.shipped("all"), sandbox.shipped("errors")].concat()), 0..28);
}
