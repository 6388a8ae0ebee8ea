//! Log files as people have them: live, rotated, compressed, damaged, and many at once.

use std::fs;
use std::io::Write;
use std::ops::Range;
use std::process::Stdio;

use serde_json::json;

use crate::support::s3::S3;
use crate::support::*;

const DRAIN: &str = "run job.toml --drain";

/// Defines a job that reads `path` into the logstore `logs`.
fn define(sandbox: &Sandbox, path: &str, settings: &str) {
    let job = format!("[[ingest]]\nname = 'in'\nlogstore = 'logs'\npaths = ['{path}']\n{settings}");
    sandbox.file("job.toml", job);
    sandbox.ok("logstore create logs");
}

fn append(sandbox: &Sandbox, name: &str, text: impl AsRef<[u8]>) {
    let file = fs::File::options().create(true).append(true).open(sandbox.path(name));
    file.unwrap().write_all(text.as_ref()).unwrap();
}

fn shell(sandbox: &Sandbox, script: &str) {
    assert!(sandbox.program("sh").args(["-ec", script]).status().unwrap().success(), "{script}");
}

fn gzip(sandbox: &Sandbox, text: String) -> Vec<u8> {
    sandbox.file("plain", text);
    sandbox.program("gzip").args(["-1c", "plain"]).output().unwrap().stdout
}

fn stored(sandbox: &Sandbox) -> Vec<u64> {
    numbers_of(&sandbox.read("logs"))
}

#[test]
fn every_line_is_stored_once_through_rotations_and_kills() {
    let sandbox = Sandbox::new();
    define(&sandbox, "app.log*", "");
    let mut written = 0;
    let mut log = |name| {
        append(&sandbox, name, records(written..written + 50));
        written += 50;
        written
    };
    let rotations = [
        ("mv app.log app.log.1", "ingest-after-stage"),
        ("cp app.log app.log.2; : > app.log", "ingest-after-result"),
        ("gzip app.log.1 app.log.2; mv app.log app.log.3; gzip app.log.3", "ingest-after-delivery"),
    ];
    for (round, (rotation, step)) in rotations.into_iter().enumerate() {
        // Once under a running job, which has yet to see the last lines.
        let running = sandbox.spawn("run job.toml");
        let count = log("app.log");
        wait_until("it has the lines", || stored(&sandbox).len() as u64 >= count);
        log("app.log");
        shell(&sandbox, rotation);
        let count = log("app.log");
        wait_until("it has followed", || stored(&sandbox).len() as u64 >= count);
        drop(running);
        assert_once(stored(&sandbox), 0..count);

        // And once between a kill in the middle of a task and the next start.
        log("app.log");
        assert!(sandbox.killed_at(&format!("{step}:1"), "run job.toml"), "{round}");
        log("app.log");
        shell(&sandbox, &rotation.replace("log.", "log.1"));
    }
    let count = log("app.log");
    sandbox.ok(DRAIN);
    assert_once(stored(&sandbox), 0..count);
}

#[test]
fn a_new_file_is_read_whole_though_it_has_the_old_ones_first_line_and_inode() {
    let sandbox = Sandbox::new();
    define(&sandbox, "app.log", "");
    for numbers in [1..40, 40..100] {
        sandbox.file("app.log", records(0..1) + &records(numbers));
        sandbox.ok(DRAIN);
    }
    let (banners, others): (Vec<_>, _) = stored(&sandbox).into_iter().partition(|&n| n == 0);
    assert_eq!(banners.len(), 2);
    assert_once(others, 1..100);
}

#[test]
fn a_stack_trace_and_then_silence_is_one_record() {
    let sandbox = Sandbox::new();
    define(&sandbox, "app.log", r"multiline = '^\d{4}-'");
    let trace = "2026-03-01 ERROR boom\n\tat a.B(B.java:1)\n\tat c.D(D.java:2)";
    sandbox.file("app.log", format!("2026-03-01 INFO up\n{trace}"));
    let running = sandbox.spawn("run job.toml");
    wait_until("both are stored", || sandbox.read("logs").len() >= 2);
    running.stop();
    let mut contents = Vec::from_iter(sandbox.read("logs").iter().map(|it| it["content"].clone()));
    contents.sort_by_key(ToString::to_string);
    assert_eq!(contents, [trace, "2026-03-01 INFO up"]);
}

#[test]
fn lines_from_a_pipe_are_durable_as_they_arrive() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs");
    let mut command = sandbox.command("write logs");
    command.stdin(Stdio::piped());
    let mut running = Running::start(command);
    let mut pipe = running.child.stdin.take().unwrap();
    for (text, count) in [("{\"n\":0}\n{\"n\"", 1), (":1}\n{\"n\":2", 2)] {
        pipe.write_all(text.as_bytes()).unwrap();
        wait_until("the whole lines are stored", || stored(&sandbox).len() == count);
    }
    drop(running);
    assert_once(stored(&sandbox), 0..2);
}

/// The lines of each file of a backfill. The first takes several tasks.
const ARCHIVES: [(&str, Range<u64>); 3] =
    [("a.jsonl.gz", 0..3000), ("b é.JSONL.GZ", 3000..3100), ("c/d.gz", 3100..3200)];

/// Kills a backfill of the files that `put` puts at `place`, and resumes it.
fn backfill(sandbox: &Sandbox, place: &str, put: impl Fn(&str, &[u8])) {
    let bulk = "x".repeat(4000);
    for (name, numbers) in ARCHIVES {
        let lines = numbers.map(|n| format!("{{\"n\":{n},\"bulk\":\"{bulk}\"}}\n"));
        put(name, &gzip(sandbox, String::from_iter(lines) + "\nnot JSON\n"));
    }
    define(sandbox, place, "");
    let drain = format!("{DRAIN} -w 1 --memory 16MiB");
    assert!(sandbox.killed_at("ingest-after-done:2", &drain));
    let before = sandbox.read("logs");
    let of_first = before.iter().filter(|it| it["n"].as_u64().is_some_and(|n| n < 3000)).count();
    assert!((1..3000).contains(&of_first), "not killed inside the archive: {of_first}");

    let input = &sandbox.json(&drain)["jobs"][0]["input"];
    let count = |name: &str| input[name].as_u64().unwrap();
    assert_eq!(count("records"), 3203 - before.len() as u64);
    assert_eq!(count("lines"), count("records") + count("blank"));
    assert!(count("unparsed") > 0 && count("unparsed") == count("blank"), "{input}");
    assert!(sandbox.ok(&drain).contains("0 lines (0 B) read = 0 records stored"));

    let (parsed, unparsed): (Vec<_>, Vec<_>) =
        sandbox.read("logs --tags").into_iter().partition(|record| record["n"].is_u64());
    assert_once(numbers_of(&parsed), 0..3200);
    assert_eq!(Vec::from_iter(unparsed.iter().map(|it| &it["__raw_log__"])), ["not JSON"; 3]);
    for (record, n) in parsed.iter().zip(numbers_of(&parsed)) {
        let (name, _) = ARCHIVES.into_iter().find(|(_, numbers)| numbers.contains(&n)).unwrap();
        assert_eq!(record["__tag__:__path__"], format!("{place}/{name}"));
    }
}

#[test]
fn a_backfill_from_a_directory_resumes_inside_an_archive() {
    let sandbox = Sandbox::new();
    let place = sandbox.path("").canonicalize().unwrap().join("old");
    let put = |name: &str, bytes: &[u8]| sandbox.file(&format!("old/{name}"), bytes);
    backfill(&sandbox, place.to_str().unwrap(), put);
}

#[test]
fn a_backfill_from_s3_resumes_inside_an_archive() {
    let s3 = S3::shared();
    let sandbox = Sandbox::new().with_env(s3.env());
    let put = |name: &str, bytes: &[u8]| s3.put(&format!("old/{name}"), bytes);
    backfill(&sandbox, &format!("{}/old", s3.url()), put);
}

#[test]
fn a_truncated_archive_is_named_and_a_whole_copy_adds_the_rest() {
    let sandbox = Sandbox::new();
    define(&sandbox, "old", "");
    let whole = gzip(&sandbox, records(100..5000));
    sandbox.file("old/cut.gz", &whole[..whole.len() / 2]);
    sandbox.file("old/good.gz", gzip(&sandbox, records(0..100)));
    for command in [DRAIN, "write other old"] {
        let said = sandbox.exits(1, command);
        assert!(said.contains("cut.gz") && !said.contains("good.gz"), "{said}");
    }
    for numbers in [stored(&sandbox), numbers_of(&sandbox.read("other"))] {
        let count = numbers.len() as u64;
        assert!((101..5000).contains(&count), "{count}");
        assert_once(numbers, 0..count);
    }
    sandbox.file("old/cut.gz", whole);
    sandbox.ok(DRAIN);
    assert_once(stored(&sandbox), 0..5000);
}

#[test]
fn a_line_that_is_too_long_is_refused_by_its_place() {
    let sandbox = Sandbox::new();
    define(&sandbox, "app.log", "");
    let long = format!("{{\"text\":\"{}\"}}\n", "x".repeat(16 << 20));
    sandbox.file("app.log", records(0..2) + &long + &records(2..4));
    for (command, logstore) in [(DRAIN, "logs"), ("write other app.log", "other")] {
        let output = sandbox.output(command);
        let [printed, said] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert_eq!(output.status.code(), Some(1), "{said}");
        assert!(said.contains("app.log:3") && said.contains("16 MiB"), "{said}");
        assert!(printed.contains("= 4 records stored + 1 refused"), "{printed}");
        assert_once(numbers_of(&sandbox.read(logstore)), 0..4);
    }
    assert_eq!(sandbox.json(DRAIN)["jobs"][0]["input"]["lines"], json!(0));
}

#[test]
fn a_running_job_follows_an_edit_a_stop_a_start_and_its_deletion() {
    let sandbox = Sandbox::new();
    define(&sandbox, "a.log", "");
    sandbox.file("a.log", records(0..10));
    sandbox.file("b.log", records(10..20));
    let running = sandbox.spawn("run job.toml -w 2");
    wait_until("it has the first file", || stored(&sandbox).len() == 10);

    // A drain stores the edit, and does nothing else while the job is stopped.
    sandbox.ok("job stop in");
    sandbox.file("job.toml", sandbox.text("job.toml").replace("a.log", "?.log"));
    sandbox.ok(DRAIN);
    assert_once(stored(&sandbox), 0..10);
    sandbox.ok("job start in");
    wait_until("it has the second file", || stored(&sandbox).len() >= 20);

    sandbox.ok("job delete in");
    running.exits(0);
    assert_once(stored(&sandbox), 0..20);
}
