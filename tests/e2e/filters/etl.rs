//! What a function is given, and what it is spared.

use super::sorted;
use crate::etl::etl_job;
use crate::support::*;
use crate::table::DRAIN;

#[test]
fn a_command_gets_only_matches_and_is_not_called_without_one() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create raw --shards 1");
    let function = "function = { command = ['sh', '-c', 'echo call >> calls; cat'] }";
    sandbox.file(
        "job.toml",
        etl_job(&format!("{function}\nwhere = 'n > 11'\nlog_logstore = 'tasks'")),
    );
    for numbers in [0..10, 10..14] {
        sandbox.write("raw", records(numbers));
        sandbox.ok(DRAIN);
    }
    assert_eq!(numbers_of(&sandbox.read("logs")), [12, 13]);
    assert_eq!(sandbox.text("calls"), "call\n");
    let logged = sandbox.read("tasks");
    assert_eq!([&logged[0]["filtered_lines"], &logged[1]["filtered_lines"]], [10, 2]);
}

#[test]
fn records_are_counted_once_however_often_a_failing_range_is_read() {
    let sandbox = Sandbox::new();
    let function = r#"function = { command = ['awk', '/"n":7,/ { exit 1 } { print }'] }"#;
    let settings = "on_failure = 'dead_letter'\ndead_letter = 'dead'\nmax_retries = 0";
    sandbox.file("job.toml", etl_job(&format!("{function}\n{settings}\nwhere = 'key:k0'")));
    sandbox.write("raw", records(0..21));
    sandbox.ok(DRAIN);
    assert_eq!(numbers_of(&sandbox.read("logs")), [0, 14]);
    assert_eq!(numbers_of(&sandbox.read("dead")), [7]);
    assert_eq!(sandbox.json("status clean")["totals"]["filtered"], 18);
}

#[test]
fn a_job_ends_at_end_at_and_still_replays_its_dead_letters() {
    let sandbox = Sandbox::new();
    let define = |program: &str, settings: &str| {
        let failures = "on_failure = 'dead_letter'\ndead_letter = 'dead'";
        let function = format!("function = {{ vrl = '{program}' }}");
        sandbox.file("job.toml", etl_job(&format!("{function}\n{failures}\n{settings}")));
        sandbox.ok(DRAIN);
    };
    sandbox.write("raw --receive-time 2026-03-01T10:00:00Z", records(0..3));
    sandbox.write("raw --receive-time 2026-03-02T10:00:00Z", records(3..6));
    define("assert!(.n != 1)", "end_at = 2026-03-02");
    assert_eq!(sorted(&sandbox.read("logs")), [0, 2]);

    // The letter was written after the end, and no longer matches.
    define(".ok = true", "end_at = 2026-03-02\nwhere = 'n > 3'");
    sandbox.ok("replay clean");
    assert_eq!(sorted(&sandbox.read("logs")), [0, 1, 2]);
    assert_eq!(sandbox.json("status clean")["state"], "finished");

    define(".ok = true", "where = 'n > 3'");
    assert_eq!(sorted(&sandbox.read("logs")), [0, 1, 2, 4, 5]);
}

#[test]
fn a_later_end_keeps_a_split_shard_behind_its_parent() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create raw --shards 1");
    sandbox.ok("logstore create logs --shards 1");
    sandbox.write("raw --receive-time 2026-03-01T10:00:00Z", records(0..1));
    sandbox.write_in_pieces("raw", 1..21, 1);
    sandbox.ok("logstore split raw 0");
    sandbox.write("raw", records(21..22));
    let job = etl_job("function = { template = 'replicate' }\nsize = '1B'\ninterval = '10ms'");
    sandbox.file("job.toml", format!("{job}\nend_at = 2026-03-02"));
    let running = sandbox.spawn("run job.toml");
    wait_until("it has ended", || sandbox.read("logs").len() == 1);
    sandbox.file("job.toml", job);
    running.signal(nix::sys::signal::Signal::SIGHUP);
    wait_until("it has gone on", || sandbox.read("logs").len() == 22);
    running.stop();
    assert_eq!(numbers_of(&sandbox.read("logs")), Vec::from_iter(0..22));
}
