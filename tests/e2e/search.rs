//! `search`, against DuckDB on the same file, and as an operator uses it.

use serde_json::{Value, json};

use crate::old_homes::copy_of;
use crate::support::*;

/// 2026-03-01T00:00:00Z
const START: u64 = 1_772_323_200;

/// Requests whose times are distinct and out of order, in two shards.
fn requests(count: u64, padding: usize) -> Sandbox {
    let line = |n: u64| {
        let status = [200, 200, 404, 503, 200, 500, 200][(n % 7) as usize];
        let record = json!({
            "n": n,
            "at": START + n * 7919 % count,
            "host": format!("web-{}", n % 3),
            // Some senders quote their numbers.
            "status": if n.is_multiple_of(5) { json!(status.to_string()) } else { json!(status) },
            "ms": n * n % 1009,
            "text": format!("request r{n} {}", "x".repeat(padding)),
        });
        format!("{record}\n")
    };
    let sandbox = Sandbox::new();
    sandbox.file("in.jsonl", (0..count).map(line).collect::<String>());
    sandbox.ok("write logs in.jsonl --time-field at --key-field n");
    sandbox
}

const ROWS: &str = "read_json('in.jsonl', columns = \
                    {n: 'int', 'at': 'bigint', host: 'text', status: 'int', ms: 'int'})";

fn found(sandbox: &Sandbox, arguments: &str) -> Vec<u64> {
    numbers_of(&parse_lines(&sandbox.ok(&format!("search {arguments}"))))
}

#[test]
fn matches_and_counts_equal_duckdb() {
    let sandbox = requests(3000, 0);
    let (from, to) = (START + 100, START + 2000);
    let query = format!("logs status >= 500 and not host:web-2 --from {from} --to {to}");
    let rows = format!(
        "from {ROWS} where status >= 500 and host != 'web-2' and \"at\" >= {from} and \"at\" < {to}"
    );
    let expected = sandbox.duckdb(&format!("select list(n order by \"at\") {rows}"));
    let expected: Vec<u64> = serde_json::from_value(expected[0][0].clone()).unwrap();
    assert_eq!(found(&sandbox, &format!("{query} --limit 0 -w 3")), expected);
    assert_eq!(found(&sandbox, &query), expected[expected.len() - 100..]);
    assert_eq!(sandbox.ok(&format!("search {query} --count")), format!("{}\n", expected.len()));

    let expected = sandbox.duckdb(&format!(
        "select \"at\" // 300 * 300, host, count(*), sum(ms), max(ms) {rows} \
         group by all order by 1, 3 desc, 2"
    ));
    let flags = "--count --by host --every 5m --stat sum:ms --stat max:ms";
    let groups = sandbox.json(&format!("search {query} {flags}"));
    let row =
        |group: &Value| json!(["time", "host", "count", "sum:ms", "max:ms"].map(|it| &group[it]));
    assert_eq!(Value::from_iter(groups.as_array().unwrap().iter().map(row)), expected);

    let top = sandbox.json("search logs --count --by status --limit 1");
    assert_eq!(top, json!([{ "status": "200", "count": 1714 }]));
    let printed = sandbox.ok("search logs R17");
    assert!(printed.lines().count() == 1 && sandbox.ok("read logs").contains(&printed));
}

#[test]
fn matches_that_do_not_fit_in_memory_are_still_sorted() {
    let sandbox = requests(3000, 5000);
    let mut expected = Vec::from_iter(0..3000);
    expected.sort_by_key(|n| n * 7919 % 3000);
    let arguments = "logs --limit 0 --memory 16MiB";
    assert_eq!(found(&sandbox, arguments), expected);
    let error = sandbox.exits(1, "search logs --count --by text --memory 16MiB");
    assert!(error.contains("raise --memory"), "{error}");
    let sandbox = sandbox.with_env([("TMPDIR", "absent")]);
    assert!(sandbox.exits(1, &format!("search {arguments}")).contains("set TMPDIR"));
}

#[test]
fn follow_prints_each_new_match_once_through_a_split() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 1");
    sandbox.write("logs", records(0..70));
    let follower = sandbox.spawn("search logs key:k0 --limit 2 --follow --since 1h");
    wait_until("it has printed the newest", || follower.stdout().lines().count() == 2);
    sandbox.write("logs", records(70..140));
    sandbox.ok("logstore split logs 0");
    sandbox.write("logs --key-field n", records(140..1400));
    wait_until("it has printed the rest", || follower.stdout().matches('\n').count() >= 192);
    let numbers = numbers_of(&parse_lines(&follower.stdout()));
    assert_once(numbers.into_iter().map(|n| n / 7).collect(), 8..200);
}

#[test]
fn mistakes_are_named() {
    let sandbox = requests(10, 0);
    let cases = [
        (2, "search logs status >= high", "position 11"),
        (2, "search logs * | select 1", "--count"),
        (2, "search logs --by host", "--count"),
        (2, "search logs --count --stat median:ms", "p99:latency"),
        (2, "search logs --count --every 500ms", "whole number of seconds"),
        (2, "search logs --count --by time --every 1m --json", "twice"),
        (2, "search logs --from 2026-03-02 --to 2026-03-01", "--to must be after"),
        (1, "search lgos", "logstore list"),
        (1, "search logs --shard 7", "logstore show"),
        (0, "search logs Status:500", "has a field \"Status\""),
        (0, "search logs --count --stat p99:latency", "has a field \"latency\""),
        (0, "search logs --to 2020-01-01", "event time in that range"),
        (0, "search logs absent", "no match in 10 records"),
    ];
    for (code, arguments, words) in cases {
        let said = sandbox.exits(code, arguments);
        assert!(said.contains(words), "{arguments}: {said}");
    }
}

#[test]
fn damage_fails_a_search_until_it_is_accepted() {
    let sandbox = Sandbox::new();
    sandbox.ok("logstore create logs --shards 1");
    for records in [records(0..5), "{\"mark\":\"qzjxvkwp\"}\n".to_owned(), records(5..9)] {
        sandbox.write("logs", records);
    }
    for file in sandbox.files(".logferry").iter().map(|file| format!(".logferry/{file}")) {
        let mut bytes = std::fs::read(sandbox.path(&file)).unwrap();
        if let Some(at) = bytes.windows(8).position(|it| it == b"qzjxvkwp") {
            bytes[at..at + 8].fill(0);
            sandbox.file(&file, bytes);
        }
    }
    assert!(sandbox.exits(1, "search logs --count").contains("shard 0, cursor 1: damaged"));
    sandbox.ok("doctor --repair");
    assert!(sandbox.exits(0, "search logs --count").contains("left out 1 record"));
    assert_eq!(found(&sandbox, "logs"), Vec::from_iter(0..9));
}

#[test]
fn a_home_of_0_1_0_is_searched_with_what_came_after() {
    let sandbox = copy_of("0.1.0");
    assert_once(found(&sandbox, "raw n < 10 --from 2000-01-01"), 0..10);
    sandbox.write("raw --time-field n", records(100..200));
    assert_eq!(found(&sandbox, "raw --to 103"), [100, 101, 102]);
    assert_eq!(found(&sandbox, "raw --from 198 --limit 0").len(), 62);
}

#[test]
fn since_counts_back_from_now() {
    let sandbox = requests(10, 0);
    sandbox.file("job.toml", crate::ship::ship_job(""));
    sandbox.ok("run job.toml --drain");
    assert_eq!(
        (sandbox.read("logs --since 1h").len(), sandbox.read("logs --since 0").len()),
        (10, 0)
    );
    let tasks = |since| sandbox.json(&format!("tasks archive --since {since}"));
    assert!(tasks("1h") != json!([]) && tasks("0") == json!([]));
}
