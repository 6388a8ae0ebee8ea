//! `init` on log files of each kind. Its job file is run, and DuckDB reads the result.

use serde_json::{Value, json};

use crate::support::*;

const TIME: &str = "2026-03-01 10:00:00";

/// What `init --json` gives for a file, and the rows of `select` once its job file has run.
fn shipped(name: &str, content: impl AsRef<[u8]>, select: &str) -> (Value, Value) {
    let sandbox = Sandbox::new();
    sandbox.file(name, content);
    let proposal = sandbox.json(&format!("init {name}"));
    let text = sandbox.ok(&format!("init {name}"));
    assert_eq!(proposal["toml"], text);
    assert_eq!(sandbox.files(""), [name], "init creates nothing");
    // The file works wherever it is saved.
    sandbox.file("elsewhere/jobs.toml", text);
    sandbox.ok("run elsewhere/jobs.toml --drain");
    let rows = format!("select {select} from 'elsewhere/out/**/*.parquet' order by all");
    (proposal, sandbox.duckdb(&rows))
}

#[test]
fn the_format_the_time_and_the_column_types_are_detected() {
    let access = "192.0.2.1 - - [01/Mar/2026:11:00:00 +0100] \"GET / HTTP/1.1\" 404 5\n";
    let spread = "[\n{\n\"status\": 404,\n\"created_at\": 1772359200000\n}\n]";
    for (name, content, format, time_field) in [
        ("access[1].log", access, "access", json!("time")),
        ("a.log", "{\"id\":1700000000,\"ts\":1772359200,\"status\":404}", "jsonl", json!("ts")),
        ("a.log", "{\"__time__\":1772359200,\"status\":404}", "jsonl", json!(null)),
        ("a.json", spread, "json", json!("created_at")),
        ("a.CSV", "status;When\r\n404;2026-03-01T10:00:00Z\r\n", "csv", json!("When")),
        ("a.log", "ts=2026-03-01T10:00:00Z status=404\n", "logfmt", json!("ts")),
        ("a.log", "#Fields: date time status\n2026-03-01 10:00:00 404\n", "w3c", json!(null)),
        ("export", "status\tTime\n404\t2026-03-01T10:00:00Z\n", "csv", json!("Time")),
    ] {
        let (proposal, rows) = shipped(name, content, "__time__::timestamp, status, _rest");
        assert_eq!(proposal["format"], format, "{content}");
        assert_eq!((&proposal["time_field"], &proposal["warnings"]), (&time_field, &json!([])));
        assert_eq!(rows, json!([[TIME, 404, null]]), "{content}");
    }
}

#[test]
fn containers_logs_and_syslog_are_detected() {
    let docker = r#"{"log":"up\n","stream":"stdout","time":"2026-03-01T10:00:00Z"}"#;
    for (content, format, field) in [
        ("2026-03-01T10:00:00Z stdout F up\n", "cri", "content"),
        (docker, "docker", "content"),
        ("2026-03-01T11:00:00+01:00 gate sshd[7]: up\n", "syslog", "message"),
    ] {
        let (proposal, rows) = shipped("a.log", content, &format!("__time__::timestamp, {field}"));
        assert_eq!((&proposal["format"], &proposal["warnings"]), (&json!(format), &json!([])));
        assert_eq!(rows, json!([[TIME, "up"]]), "{content}");
    }
}

#[test]
fn text_that_starts_with_times_keeps_a_stack_trace_with_its_record() {
    let log = "2026-03-01 10:00:00,000 ERROR a, b\n  at c\n2026-03-01 10:00:00,000 INFO d, e\n";
    let (proposal, rows) = shipped("app.log", log, "__time__::timestamp, message");
    assert_eq!(rows, json!([[TIME, "ERROR a, b\n  at c"], [TIME, "INFO d, e"]]));
    assert!(proposal["warnings"][0].as_str().unwrap().contains("set time_zone"));

    let (_, rows) = shipped("app.log", "started\nlistening, at last\n", "content");
    assert_eq!(rows, json!([["listening, at last"], ["started"]]));
}

#[test]
fn an_ambiguous_time_is_not_guessed_and_odd_names_stay_text() {
    let log =
        r#"{"date":"01/02/2026\n[[etl]]","expires":"2031-01-01T00:00:00Z","a\"b]":1,"day":"x"}"#;
    let (proposal, rows) = shipped("a.log", log, r#""a""b]", _rest"#);
    assert_eq!(proposal["time_field"], json!(null));
    assert!(proposal["warnings"][0].as_str().unwrap().contains("time_format"));
    assert_eq!(rows, json!([[1, r#"{"day":"x"}"#]]));
}

#[test]
fn files_that_cannot_make_a_job_are_named() {
    let sandbox = Sandbox::new();
    sandbox.file("empty.log", "");
    sandbox.file("a.csv", "a,b\nx,y\n");
    sandbox.file("b.log", "{\"a\":1}\n");
    sandbox.file("headless.csv", "2026-03-01,192.0.2.1,5\n2026-03-01,192.0.2.2,6\n");
    assert!(sandbox.exits(2, "init absent.log").contains("no file matches absent.log"));
    assert!(sandbox.exits(1, "init empty.log").contains("empty.log has no records"));
    assert!(sandbox.exits(2, "init a.csv b.log").contains("run init for each"));
    assert!(sandbox.exits(1, "init headless.csv").contains("header"));
    assert_eq!(sandbox.json("init empty.log b.log")["format"], "jsonl");
    assert_eq!(sandbox.json("init b.log --format text")["format"], "text");
}

#[test]
fn bash_completes_commands_from_the_script() {
    let sandbox = Sandbox::new();
    sandbox.file("completions.bash", sandbox.ok("completions bash"));
    let script = ". ./completions.bash; COMP_WORDS=(logferry ini); COMP_CWORD=1; \
                  _logferry logferry ini logferry; echo \"${COMPREPLY[@]}\"";
    assert_eq!(sandbox.program("bash").args(["-c", script]).output().unwrap().stdout, b"init\n");
}
