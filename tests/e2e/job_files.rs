//! Job files through the binary: `check`, refusals, and edits between runs.

use serde_json::json;

use crate::support::s3::S3;
use crate::support::{Sandbox, assert_once, numbers_of, records};

const CHAIN: &str = r#"
[[ingest]]
name = "files"
logstore = "raw"
paths = ["logs/*.jsonl"]
time_field = "time"

[[etl]]
name = "clean"
logstore = "raw"
target = "clean"
function = [{ template = "mask" }, { vrl = "del(.time)" }]
parameter = { hash = ["user"], hash_key = "${HASH_KEY}" }

[[ship]]
name = "archive"
logstore = "clean"
bucket = "out"
format = "parquet"
partition = "dt=%Y-%m-%d/part"
partition_time = "event"
"#;
const HASH_KEY: &str = "a key of more than sixteen bytes";
const SHIP: &str = "[[ship]]\nname = 'archive'\nlogstore = 'web'\n";

fn chain() -> Sandbox {
    let sandbox = Sandbox::new().with_env([("HASH_KEY", HASH_KEY)]);
    sandbox.file("jobs/chain.toml", CHAIN);
    sandbox.file(
        "jobs/logs/a.jsonl",
        "{\"time\":\"2026-03-01T23:59:59Z\",\"user\":\"ann\",\"zip\":\"00420\",\"n\":1}\n\
         {\"time\":\"2026-03-02T00:00:00Z\",\"user\":\"bob\",\"zip\":\"10115\",\"n\":2}\n",
    );
    sandbox
}

#[test]
fn check_creates_nothing_and_shows_what_a_run_then_ships() {
    let sandbox = chain();
    let text = sandbox.ok("check jobs/chain.toml");
    for part in
        ["1 file", "\"user\":\"ann\"", "n int64", "zip string", "dt=2026-03-02/", "ok: 3 jobs"]
    {
        assert!(text.contains(part), "{part} is not in:\n{text}");
    }
    let report = sandbox.json("check jobs/chain.toml");
    assert_eq!(sandbox.files(""), ["jobs/chain.toml", "jobs/logs/a.jsonl"]);
    assert!(!sandbox.path(".logferry").exists() && !sandbox.path("jobs/out").exists());

    sandbox.ok("run jobs/chain.toml --drain");
    let shown = &report["jobs"][2];
    let table = "read_parquet('jobs/out/*/*.parquet', hive_partitioning = false)";
    let names = sandbox.duckdb(&format!("select list(column_name) from (describe from {table})"));
    assert_eq!(names[0][0], shown["header"]);
    let user = shown["header"].as_array().unwrap().iter().position(|name| name == "user").unwrap();
    let users = sandbox.duckdb(&format!("select user from {table} order by n"));
    assert_eq!(users, json!([[shown["rows"][0][user]], [shown["rows"][1][user]]]));
    let outline =
        |key: &str| (key.split_once('_').unwrap().0.to_owned(), key.ends_with(".parquet"));
    let keys = shown["keys"].as_array().unwrap().iter().map(|key| outline(key.as_str().unwrap()));
    assert_eq!(
        Vec::from_iter(keys),
        Vec::from_iter(sandbox.files("jobs/out").iter().map(|it| outline(it)))
    );

    assert_eq!(sandbox.json("check jobs/chain.toml")["jobs"][2]["columns"], shown["columns"]);
    for file in sandbox.files(".logferry") {
        let bytes = std::fs::read(sandbox.path(&format!(".logferry/{file}"))).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(HASH_KEY), "{file} has the key");
    }
}

#[test]
fn check_shows_the_records_that_a_logstore_has() {
    let sandbox = Sandbox::new();
    sandbox.write("web", records(7..9));
    sandbox
        .file("job.toml", format!("{SHIP}bucket = 'out'\nformat = 'csv'\ncolumns = ['key', 'n']"));
    let report = sandbox.json("check job.toml");
    assert_eq!(report["jobs"][0]["rows"], json!([["k0", "7"], ["k1", "8"]]));
    assert_eq!(sandbox.json("job list"), json!([]));
}

#[test]
fn a_wrong_file_exits_2_with_its_line_and_stores_nothing() {
    let sandbox = Sandbox::new();
    sandbox.file("job.toml", format!("{SHIP}bucket = 'out'\nintervall = '5s'\n"));
    for command in ["check job.toml", "run job.toml --drain"] {
        let message = sandbox.exits(2, command);
        assert!(
            message.contains("job.toml:5: intervall: unknown key; the nearest is `interval`"),
            "{message}"
        );
        assert!(message.contains("5 | intervall = '5s'"), "{message}");
    }
    assert!(sandbox.exits(2, "check absent.toml").contains("absent.toml"));
    assert_eq!(sandbox.files(""), ["job.toml"]);
}

#[test]
fn a_file_run_again_from_elsewhere_resumes_and_a_bad_edit_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("web", records(0..10));
    sandbox.file("jobs/job.toml", format!("{SHIP}bucket = '../out'\n"));
    sandbox.ok("run jobs/job.toml --drain");
    sandbox.write("web", records(10..20));
    let mut elsewhere = sandbox.command("run job.toml --drain --home ../.logferry");
    assert!(elsewhere.current_dir(sandbox.path("jobs")).output().unwrap().status.success());
    assert_once(numbers_of(&sandbox.shipped("out")), 0..20);

    sandbox.file("jobs/job.toml", format!("{SHIP}bucket = '../out'\nformat = 'orc'\n"));
    for command in ["check jobs/job.toml", "run jobs/job.toml --drain"] {
        let message = sandbox.exits(2, command);
        assert!(
            message.contains("jobs/job.toml:5: format:") && message.contains("new prefix"),
            "{message}"
        );
    }
}

#[test]
fn check_tests_each_bucket_unless_it_is_offline() {
    let store = S3::shared();
    let sandbox = Sandbox::new().with_env(store.env());
    sandbox.file("good.toml", format!("{SHIP}bucket = '{}'", store.url()));
    assert_eq!(
        sandbox.json("check good.toml")["buckets"],
        json!([{ "url": store.url(), "prefix": "", "error": null, "warnings": [] }])
    );
    assert_eq!(store.keys(), [""; 0]);

    let refused =
        Sandbox::new().with_env(store.env()).with_env([("AWS_SECRET_ACCESS_KEY", "wrong")]);
    refused.file(
        "job.toml",
        format!("{SHIP}bucket = '{}'\n[[bucket]]\nname = 'b'\nurl = 'job.toml/b'", store.url()),
    );
    let message = refused.exits(1, "check job.toml");
    assert!(message.contains(&store.url()) && message.contains("job.toml/b"), "{message}");
    assert_eq!(refused.json("check job.toml --offline")["buckets"], json!([]));
}

#[test]
fn check_exits_1_for_a_missing_program() {
    let sandbox = Sandbox::new();
    sandbox
        .file("job.toml", "[[etl]]\nname = 'a'\nlogstore = 'b'\nfunction.command = ['./absent']");
    assert!(sandbox.exits(1, "check job.toml").contains("job a: ./absent is missing"));
}
