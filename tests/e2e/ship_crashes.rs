//! Shipping through kills and stalls: nothing lost, and nothing twice.

use std::time::Duration;

use logferry_home::Home;
use logferry_record::ShardId;
use logferry_runtime::{Clock, SystemClock};
use nix::sys::signal::Signal;

use crate::ship::ship_job;
use crate::support::s3::S3;
use crate::support::*;

const STEPS: [&str; 6] =
    ["before-cut", "after-cut", "before-upload", "after-upload", "before-commit", "after-commit"];

/// Kills a drain at each step in turn, with new records and other window sizes each time.
fn kill_at_every_step(sandbox: &Sandbox, bucket: &str) -> u64 {
    let mut written = 0;
    for (round, step) in
        STEPS.iter().flat_map(|step| [format!("{step}:1"), format!("{step}:3")]).enumerate()
    {
        sandbox.write_in_pieces("logs --key-field n", written..written + 240, 60);
        written += 240;
        let job = ship_job(&format!("size = '{}KiB'", 1 + round % 3));
        sandbox.file("job.toml", job.replace("'out'", &format!("'{bucket}'")));
        assert!(
            sandbox.killed_at(&step, &format!("run job.toml --drain -w {}", 1 + round % 3)),
            "{step}"
        );
    }
    sandbox.ok("run job.toml --drain");
    written
}

/// Kills a whole chain at seeded moments while its input grows, until several kills have
/// interrupted a task.
fn kill_at_random(sandbox: &Sandbox, bucket: &str, seed: u64) -> u64 {
    let job = ship_job("size = '1KiB'\ninterval = '1s'").replace("'out'", &format!("'{bucket}'"));
    sandbox.file(
        "job.toml",
        format!(
            "[[ingest]]\nname = 'in'\nlogstore = 'logs'\npaths = ['in/*']\nkey_field = 'n'\n{job}"
        ),
    );
    sandbox.ok("logstore create logs --shards 4");
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut rounds, mut interruptions) = (0, 0);
    while rounds < 15 || interruptions < 3 {
        assert!(rounds < 100, "only {interruptions} kills left a task unfinished");
        sandbox.file(&format!("in/{rounds}.jsonl"), records(rounds * 200..(rounds + 1) * 200));
        rounds += 1;
        let cuts_before = journaled(sandbox).0;
        let drain = if random.bool() { "--drain" } else { "" };
        let running = sandbox.spawn(&format!("run job.toml {drain} -w {}", random.u8(1..4)));
        // Some kills come during start-up and ingest, and the others just after a new cut.
        if random.bool() {
            std::thread::sleep(Duration::from_millis(random.u64(10..250)));
        } else {
            let began = SystemClock.instant();
            while journaled(sandbox).0 == cuts_before {
                assert!(SystemClock.elapsed(began).as_secs() < 120, "nothing is cut");
                std::thread::sleep(Duration::from_millis(2));
            }
        }
        drop(running);
        let (cuts, unfinished) = journaled(sandbox);
        interruptions += u64::from(cuts > cuts_before && unfinished > 0);
    }
    sandbox.ok("run job.toml --drain");
    rounds * 200
}

/// How many tasks the shipping job has cut, and how many of them are unfinished.
fn journaled(sandbox: &Sandbox) -> (u64, usize) {
    let home = Home::open(sandbox.path(".logferry").to_str().unwrap()).unwrap();
    let Ok(job) = home.catalog().job(&"archive".parse().unwrap()).cloned() else { return (0, 0) };
    (0..4).fold((0, 0), |(cuts, unfinished), shard| {
        let mut journal = home.journal(&job.shard_folder(ShardId(shard)));
        let progress = journal.refresh().unwrap();
        (cuts + progress.next_task, unfinished + progress.open.len())
    })
}

fn with_directory(kills: impl Fn(&Sandbox, &str) -> u64) {
    let sandbox = Sandbox::new();
    let written = kills(&sandbox, "out");
    let read = sandbox.duckdb("select list(n) from read_json('out/**/*')");
    assert_once(serde_json::from_value(read[0][0].clone()).unwrap(), 0..written);
}

fn with_s3(kills: impl Fn(&Sandbox, &str) -> u64) {
    let s3 = S3::shared();
    let sandbox = Sandbox::new().with_env(s3.env());
    let written = kills(&sandbox, &s3.url());
    s3.download(sandbox.path("out"));
    assert_once(numbers_of(&sandbox.shipped("out")), 0..written);
}

#[test]
fn a_kill_at_every_step_with_a_directory() {
    with_directory(kill_at_every_step);
}

#[test]
fn a_kill_at_every_step_with_s3() {
    with_s3(kill_at_every_step);
}

#[test]
fn kills_at_random_moments_with_a_directory() {
    with_directory(|sandbox, bucket| kill_at_random(sandbox, bucket, 1));
}

#[test]
fn kills_at_random_moments_with_s3() {
    with_s3(|sandbox, bucket| kill_at_random(sandbox, bucket, 2));
}

#[test]
fn an_unfinished_window_is_redone_as_first_planned_after_an_edit() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 1");
    sandbox.write_in_pieces("logs", 0..30, 10);
    sandbox.file("job.toml", ship_job("partition = 'old/%Y'"));
    assert!(sandbox.killed_at("after-upload:1", "run job.toml --drain"));
    sandbox.write_in_pieces("logs", 30..70, 20);
    sandbox.file("job.toml", ship_job("partition = 'new/%Y'\nsize = '1KiB'"));
    sandbox.ok("run job.toml --drain");
    assert_eq!((sandbox.files("out/old").len(), sandbox.files("out/new").len()), (1, 2));
    assert_once(numbers_of(&sandbox.shipped("out/old")), 0..30);
    assert_once(numbers_of(&sandbox.shipped("out/new")), 30..70);
}

#[test]
fn a_stalled_process_wakes_after_a_newer_one_has_moved_on() {
    for step in ["before-cut", "before-upload", "before-commit"] {
        let sandbox = Sandbox::new();
        sandbox.ok("logstore create logs --shards 1");
        sandbox.write_in_pieces("logs", 0..30, 10);
        sandbox.file("job.toml", ship_job(""));
        let mut command = sandbox.command("run job.toml --drain");
        command.env("LOGFERRY_FAULT", format!("stop:{step}:1"));
        let stalled = Running::start(command);
        wait_until("it has stalled", || stalled.is_stopped());

        sandbox.write_in_pieces("logs", 30..60, 10);
        sandbox.file("job.toml", ship_job("size = '1KiB'\npartition = 'new/%Y'"));
        sandbox.ok("run job.toml --drain");
        stalled.signal(Signal::SIGCONT);
        stalled.exits(0);
        assert_once(numbers_of(&sandbox.shipped("out")), 0..60);
    }
}
