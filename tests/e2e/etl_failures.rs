//! ETL jobs through bad functions, bad records and kills: each input's output is stored once,
//! from one attempt.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::etl::{etl_job, script_job};
use crate::support::*;

const DEAD_LETTERS: &str = "on_failure = 'dead_letter'\ndead_letter = 'dead'\nmax_retries = 0";
/// Passes its input on, unless record 13 is in it and the file `fixed` is missing.
const FAILS_ON_13: &str = "input=$(cat); test -z \"$input\" || printf '%s\\n' \"$input\"\n\
                           test -e fixed || ! printf %s \"$input\" | grep -q '\"n\":13,'";

fn without(numbers: std::ops::Range<u64>, missing: u64) -> Vec<u64> {
    numbers.filter(|&n| n != missing).collect()
}

#[test]
fn random_output_and_random_failures_survive_a_kill_at_every_step() {
    let sandbox = Sandbox::new();
    // Each attempt returns one to three copies of each record, marks them as its own, and may fail.
    let script = r#"awk -v seed=$$ 'BEGIN { srand(seed) } { copies = 1 + int(rand() * 3); sub(/}$/, "")
        for (c = 0; c < copies; c++) print $0 ",\"attempt\":" seed ",\"copy\":" c ",\"copies\":" copies "}" }
        END { exit rand() < 0.25 }'"#;
    script_job(&sandbox, script, "size = '2KiB'\nkey_field = 'n'\nmax_retries = 20");
    sandbox.ok("logstore create logs --shards 3");
    let steps = [
        "before-cut",
        "after-cut",
        "after-stage",
        "before-result",
        "after-result",
        "after-part",
        "after-delivery",
        "before-commit",
        "after-commit",
    ];
    let mut written = 0;
    for step in steps.iter().flat_map(|step| [format!("{step}:1"), format!("{step}:2")]) {
        sandbox.write_in_pieces("raw", written..written + 60, 20);
        written += 60;
        assert!(sandbox.killed_at(&step, "run job.toml --drain"), "{step}");
    }
    sandbox.ok("run job.toml --drain");

    let mut outputs = BTreeMap::<u64, Vec<Value>>::new();
    for record in sandbox.read("logs") {
        outputs.entry(record["n"].as_u64().unwrap()).or_default().push(record);
    }
    assert_once(outputs.keys().copied().collect(), 0..written);
    for copies in outputs.values() {
        assert_eq!(copies[0]["copies"], copies.len(), "{copies:?}");
        assert!(
            copies
                .iter()
                .enumerate()
                .all(|(n, c)| c["copy"] == n && c["attempt"] == copies[0]["attempt"]),
            "{copies:?}"
        );
    }
    assert!(
        !sandbox.files(".logferry").iter().any(|file| file.contains("staged")),
        "staged output is swept"
    );
}

#[test]
fn a_held_shard_keeps_nothing_of_its_attempts_and_goes_on_after_an_edit() {
    for (script, cause) in [("head -n 5; exit 1", "1"), ("cat; echo not json", "line 11")] {
        let sandbox = Sandbox::new();
        script_job(
            &sandbox,
            &format!("echo \"$LOGFERRY_EVENT\" >> events; {script}"),
            "max_retries = 2",
        );
        sandbox.write("raw", records(0..10));
        sandbox.exits(1, "run job.toml --drain");
        assert_eq!(sandbox.ok("read logs"), "");
        let events = parse_lines(&sandbox.text("events"));
        assert!(
            events.len() == 3 && events.iter().all(|event| *event == events[0]),
            "a retry keeps its range and id"
        );
        let status = sandbox.json("status clean");
        assert!(
            status["state"] == "failing" && status["reason"].as_str().unwrap().contains(cause),
            "{status}"
        );

        sandbox.file("job.toml", etl_job("function = { template = 'replicate' }"));
        sandbox.ok("run job.toml --drain");
        assert_once(numbers_of(&sandbox.read("logs")), 0..10);
    }
}

#[test]
fn a_held_shard_is_tried_again_each_interval() {
    let sandbox = Sandbox::new();
    script_job(&sandbox, FAILS_ON_13, "max_retries = 0\ninterval = '1s'");
    sandbox.write("raw", records(0..20));
    let running = sandbox.spawn("run job.toml");
    wait_until("it fails", || sandbox.ok("status").contains("failing"));
    sandbox.file("fixed", "");
    wait_until("it has recovered", || sandbox.ok("status").contains("no new data"));
    running.stop();
    assert_once(numbers_of(&sandbox.read("logs")), 0..20);
}

#[test]
fn a_failing_record_becomes_a_dead_letter_and_is_replayed_once() {
    let sandbox = Sandbox::new();
    script_job(&sandbox, FAILS_ON_13, DEAD_LETTERS);
    sandbox.write("raw --topic web", records(0..40));
    assert_eq!(sandbox.json("run job.toml --drain")["jobs"][0]["dead_letters"], 1);
    assert_eq!(numbers_of(&sandbox.read("logs")), without(0..40, 13));
    let [letter] = &sandbox.read("dead")[..] else { panic!("one dead letter") };
    assert!(
        letter["n"] == 13 && letter["__cursor__"] == 0 && letter["__error__"].is_string(),
        "{letter}"
    );

    assert_eq!(sandbox.json("replay clean")["jobs"][0]["dead_letters"], 1, "it fails again");
    sandbox.file("fixed", "");
    assert!(sandbox.killed_at("after-delivery:1", "replay clean"));
    for _ in 0..2 {
        sandbox.ok("replay clean");
    }
    let mut stored = sandbox.read("logs");
    stored.sort_by_key(|record| record["n"].as_u64());
    assert_eq!(stored, sandbox.read("raw"));
}

#[test]
fn a_function_that_fails_on_large_batches_loses_nothing() {
    let sandbox = Sandbox::new();
    script_job(&sandbox, "awk '{ print } END { exit NR > 20 }'", DEAD_LETTERS);
    sandbox.write("raw", records(0..100));
    sandbox.ok("run job.toml --drain");
    assert_eq!(
        (numbers_of(&sandbox.read("logs")), sandbox.read("dead")),
        (Vec::from_iter(0..100), vec![])
    );
}

#[test]
fn an_outage_holds_the_shard_instead_of_filling_the_dead_letters() {
    for (script, settings) in [("exit 1", ""), ("! grep -q n", "max_dead_letters = 3")] {
        let sandbox = Sandbox::new();
        script_job(&sandbox, script, &format!("{DEAD_LETTERS}\n{settings}"));
        sandbox.write("raw", records(0..10));
        sandbox.exits(1, "run job.toml --drain");
        assert_eq!(
            (sandbox.ok("read dead"), &sandbox.json("status clean")["lag"]["records"]),
            (String::new(), &10.into())
        );
    }
}

#[test]
fn a_record_that_would_pass_after_a_crash_is_in_exactly_one_place() {
    for step in ["after-stage:1", "after-result:1", "after-part:1"] {
        let sandbox = Sandbox::new();
        script_job(&sandbox, FAILS_ON_13, DEAD_LETTERS);
        sandbox.write("raw", records(0..20));
        assert!(sandbox.killed_at(step, "run job.toml --drain"));
        sandbox.file("fixed", "");
        sandbox.ok("run job.toml --drain");
        assert_eq!(sandbox.read("dead").len(), usize::from(step != "after-stage:1"), "{step}");
        assert_once(numbers_of(&[sandbox.read("logs"), sandbox.read("dead")].concat()), 0..20);
    }
}

#[test]
fn the_target_is_split_and_merged_between_a_crash_and_the_retry() {
    for (step, settings) in [
        ("after-result:1", "key_field = 'n'"),
        ("after-part:1", "key_field = 'n'"),
        ("after-delivery:1", ""),
    ] {
        let sandbox = Sandbox::new();
        sandbox.file(
            "job.toml",
            etl_job(&format!("function = {{ template = 'replicate' }}\n{settings}")),
        );
        sandbox.write("raw", records(0..50));
        assert!(sandbox.killed_at(step, "run job.toml --drain"));
        sandbox.ok("logstore split logs 0");
        sandbox.ok("logstore merge logs 3");
        sandbox.ok("run job.toml --drain");
        assert_once(numbers_of(&sandbox.read("logs")), 0..50);
    }
}

#[test]
fn a_function_that_hangs_is_stopped_with_its_children_while_other_shards_go_on() {
    let sandbox = Sandbox::new();
    let script = "case $LOGFERRY_EVENT in *'\"shardId\":1'*) exec cat;; esac\n\
                  sleep 600 & echo $! > child; yes flood >&2";
    script_job(&sandbox, script, "timeout = '2s'\nmax_retries = 0");
    sandbox.write_in_pieces("raw", 0..20, 10);
    sandbox.exits(1, "run job.toml --drain");
    assert_once(numbers_of(&sandbox.read("logs")), 10..20);
    let status = format!("/proc/{}/status", sandbox.text("child").trim());
    wait_until("the child is gone", || {
        std::fs::read_to_string(&status).map_or(true, |text| text.contains("zombie"))
    });
    assert!(sandbox.ok("logs clean --limit 100000").len() < 1 << 20, "its log is bounded");
}

#[test]
fn a_record_on_which_masking_fails_reaches_neither_the_target_nor_a_log() {
    let sandbox = Sandbox::new();
    let function = "function = { vrl = '.card = parse_int!(.card) / 1000' }\nlog_logstore = 'history'\nmax_retries = 0";
    sandbox.file("job.toml", etl_job(function));
    sandbox.write("raw", "{\"card\":\"4111-1111-1111-1111\"}\n");
    let said = sandbox.exits(1, "run job.toml --drain");
    let shown = ["read logs", "read history", "logs clean", "tasks clean", "status clean"]
        .map(|command| sandbox.ok(command));
    assert!(
        shown[2].contains("parse_int") && !(said + &shown.concat()).contains("4111"),
        "{shown:?}"
    );
}
