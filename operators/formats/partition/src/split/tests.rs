use std::collections::BTreeMap;
use std::time::Duration;

use logferry_record::{Kind, Origin, Record, Value};

use super::*;
use crate::layout::tests::{layout, time};
use crate::{DIGITS_MAX, PartitionTime};

const ABSENT: &str = "__HIVE_DEFAULT_PARTITION__";
const NOON: &str = "2026-10-25T12:00:00Z";

fn by_event(partition: &str) -> Layout {
    layout(partition, PartitionTime::Event, "UTC")
}

fn batch_of(fill: impl FnOnce(&mut BatchBuilder)) -> StoredBatch {
    let mut builder = BatchBuilder::default();
    fill(&mut builder);
    StoredBatch { default_time: Some(time(NOON)), ..builder.finish().unwrap() }
}

fn at_times(times: &[&str]) -> StoredBatch {
    batch_of(|builder| {
        for text in times {
            builder.push(Some(time(text)), &Origin::default(), [("at", Value::text(text))]);
        }
    })
}

fn sorted(layout: &Layout, memory_bytes: usize, batches: &[StoredBatch]) -> Split {
    let scratch = tempfile::tempdir().unwrap();
    let mut splitter = Splitter::new(layout.clone(), time(NOON), memory_bytes, scratch.path());
    for batch in batches {
        splitter.push(batch.clone()).unwrap();
    }
    let split = splitter.finish().unwrap();
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
    split
}

fn drain(mut split: Split) -> Vec<(Partition, Vec<StoredBatch>)> {
    let mut partitions = Vec::new();
    while let Some((partition, batch)) = split.next_batch().unwrap() {
        partitions.extend(partition.map(|partition| (partition, Vec::new())));
        partitions.last_mut().unwrap().1.push(batch);
    }
    partitions
}

fn texts(layout: &Layout, batch: StoredBatch) -> Vec<String> {
    drain(sorted(layout, 0, &[batch])).into_iter().map(|(partition, _)| partition.text).collect()
}

fn text_of(partition: &str, fields: &[(&str, Value<'_>)]) -> String {
    let tags = vec![("host".into(), "web/1".into())];
    let origin = Origin { topic: "nginx".into(), source: String::new(), tags };
    let batch = batch_of(|builder| builder.push(None, &origin, fields.iter().copied()));
    texts(&by_event(partition), batch).remove(0)
}

#[test]
fn one_write_across_midnight_makes_three_directories() {
    let batch =
        at_times(&["2026-10-24T23:59:59.999Z", "2026-10-25T00:00:00Z", "2026-10-22T09:00:00Z"]);
    assert_eq!(texts(&by_event("%F/p"), batch), ["2026-10-22/p", "2026-10-24/p", "2026-10-25/p"]);
}

#[test]
fn both_passes_of_berlins_hour_share_a_partition() {
    let layout = layout("%F/%H/r={r}/p", PartitionTime::Event, "Europe/Berlin");
    let batch = at_times(&["2026-10-25T00:30:00Z", "2099-01-01T00:00:00Z", "2026-10-25T01:30:00Z"]);
    let found = drain(sorted(&layout, 0, &[batch]));
    let period =
        |end, directory: &str| Some(Period { end: time(end), directory: directory.into() });
    assert_eq!(found.len(), 2);
    assert_eq!(found[0].0.period, period("2026-10-25T02:00:00Z", "logs/2026-10-25/02"));
    assert_eq!(found[0].1[0].size.records, 2);
    assert_eq!(found[1].0.period, period("2099-01-01T01:00:00Z", "logs/2099-01-01/01"));
}

#[test]
fn fields_beside_a_receive_time_ignore_event_times() {
    let layout = layout("%F/r={r}/p", PartitionTime::Receive, "UTC");
    let batch = at_times(&["2001-01-01T00:00:00Z", "2002-01-01T00:00:00Z"]);
    assert_eq!(texts(&layout, batch), [format!("2026-10-25/r={ABSENT}/p")]);
}

#[test]
fn a_field_is_a_key_a_path_or_metadata() {
    let json = |text: &'static str| Value::json(text.as_bytes());
    let nested = [("http", json(r#"{"code": 1.50, "a.b": {"c": "e\u0075/w"}, "none": null}"#))];
    assert_eq!(text_of("{http.code}/{http.a.b.c}", &nested), "1.50/eu%2Fw");
    for absent in ["{http.none}", "{http.code.x}", "{htt}", "{__source__}", "{__tag__:pod}"] {
        assert_eq!(text_of(absent, &nested), ABSENT);
    }
    assert_eq!(text_of("{http.code}", &[("http.code", json("2")), nested[0]]), "2");
    assert_eq!(text_of("{a}", &[("a", json("1")), ("a", json("null"))]), ABSENT);
    assert_eq!(text_of("{a}/%Y", &[("a", Value::text("%Y"))]), "%25Y/2026");
    assert_eq!(text_of("{a}", &[("a", Value::text("null"))]), "null");
    assert_eq!(text_of("{__topic__}/{__tag__:host}", &[]), "nginx/web%2F1");
}

#[test]
fn any_value_is_one_safe_segment_of_a_key_within_limits() {
    let long = ["x".repeat(2000), "x".repeat(2001), "/".repeat(2000), "杭".repeat(700)];
    let short = ["", "eu/west", ".", "..", "../..", "k=v", "杭州", "_a", ".a", "a\\b\n"];
    let values: Vec<&str> = long.iter().map(String::as_str).chain(short).collect();
    for partition in ["{a}", "%B/{a}/p", "k={a}{a}/%A{a}", &"%c-{a}/".repeat(7)] {
        let layout = by_event(partition);
        let batch = batch_of(|builder| {
            for value in &values {
                let widest = Some(time("2026-09-30T23:59:59Z"));
                builder.push(widest, &Origin::default(), [("a", Value::text(value))]);
            }
        });
        let texts = texts(&layout, batch);
        assert_eq!(texts.len(), values.len());
        for text in texts {
            assert_eq!(text.matches('/').count(), partition.matches('/').count());
            let hidden = |name: &str| name.starts_with(['.', '_']) && name != ABSENT;
            assert!(!text.split('/').any(hidden) && !text.contains(['\n', '\\']), "{text}");
            let key = layout.key(&text, Timestamp::MAX, &"9".repeat(DIGITS_MAX));
            assert!(key.len() <= 1024 && key.split('/').all(|name| name.len() <= 255), "{key}");
        }
    }
}

#[test]
fn a_batch_in_one_partition_keeps_its_stored_bytes() {
    let batches = [
        at_times(&["2026-10-01T00:00:00Z", "2026-10-31T23:59:59Z"]),
        at_times(&["2026-11-01T00:00:00Z"]),
        batch_of(|builder| builder.push(None, &Origin::default(), [("a", Value::text("b"))])),
    ];
    let found = drain(sorted(&by_event("%Y/%m/p"), 1 << 20, &batches));
    let passed = found.iter().flat_map(|(_, batches)| batches).map(|batch| batch.bytes.as_ptr());
    assert_eq!(Vec::from_iter(passed), [0, 2, 1].map(|index| batches[index].bytes.as_ptr()));
}

fn describe(record: Record<'_>) -> String {
    let fields = record.fields().map(|(key, v)| (key, v.kind, v.bytes.escape_ascii().to_string()));
    format!("{} {:?} {:?}", record.time, record.origin, Vec::from_iter(fields))
}

#[test]
fn random_windows_split_the_same_with_any_memory() {
    for seed in 0..3 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut number = 0;
        let batches = (0..40).map(|_| {
            let (values, hours) = (random.choice([1, 1, 3, 200]).unwrap(), random.u64(1..3));
            batch_of(|builder| {
                for _ in 0..random.usize(1..500) {
                    number += 1;
                    let age = Duration::from_nanos(random.u64(..hours * 3_600_000_000_000));
                    let at = (random.u8(..9) > 0).then(|| time("2026-10-25T12:59:59Z") - age);
                    let tags = vec![("t".to_owned(), "v".to_owned()); random.usize(..2)];
                    let origin =
                        Origin { topic: "o".repeat(random.usize(..2)), tags, source: "s".into() };
                    let (value, number) = (random.u8(..values).to_string(), number.to_string());
                    let noise: Vec<u8> = (0..random.usize(..40)).map(|_| random.u8(..)).collect();
                    let fields = [
                        ("v", Value::text(&value)),
                        ("n", Value::json(number.as_bytes())),
                        ("x", Value { kind: Kind::Bytes, bytes: &noise }),
                        ("x", Value::text("")),
                    ];
                    builder.push(at, &origin, fields.into_iter().take(random.usize(2..5)));
                }
            })
        });
        let batches: Vec<_> = batches.collect();
        let mut expected = BTreeMap::<String, Vec<String>>::new();
        for batch in &batches {
            batch.decode().unwrap().for_each_record(|record| {
                let value = record.get("v").unwrap().bytes.escape_ascii();
                let text = format!("{}/v={value}", record.time.datetime().format("%H"));
                expected.entry(text).or_default().push(describe(record));
            });
        }
        for memory_bytes in [0, 300_000, usize::MAX] {
            let found = drain(sorted(&by_event("%H/v={v}"), memory_bytes, &batches));
            let found = found.into_iter().map(|(partition, batches)| {
                let mut records = Vec::new();
                for batch in batches {
                    batch
                        .decode()
                        .unwrap()
                        .for_each_record(|record| records.push(describe(record)));
                }
                (partition.text, records)
            });
            assert!(found.eq(expected.clone()), "seed {seed}, {memory_bytes} bytes");
        }
    }
}

fn numbered(count: u32) -> StoredBatch {
    batch_of(|builder| {
        for number in 0..count {
            let fields = [("kind", "a"), ("user", &number.to_string())];
            builder.push(
                None,
                &Origin::default(),
                fields.map(|(key, text)| (key, Value::text(text))),
            );
        }
    })
}

#[test]
fn a_hundred_thousand_values_lose_nothing_and_earn_a_warning() {
    let layout = by_event("%Y/k={kind}/u={user}/p");
    let mut split = sorted(&layout, 1 << 20, &[numbered(100_000)]);
    assert!(split.warning().unwrap().contains("{user}"));
    let mut values_seen = vec![false; 100_000];
    while let Some((partition, batch)) = split.next_batch().unwrap() {
        let text = partition.unwrap().text;
        let user: usize = text["2026/k=a/u=".len()..text.len() - 2].parse().unwrap();
        assert!(batch.size.records == 1 && !std::mem::replace(&mut values_seen[user], true));
    }
    assert!(!values_seen.contains(&false));
    assert_eq!(sorted(&layout, 1 << 20, &[numbered(1000)]).warning(), None);
}

#[test]
fn only_what_exceeds_the_budget_needs_the_scratch_directory() {
    let parent = tempfile::tempdir().unwrap();
    let missing = parent.path().join("missing");
    let mut splitter = Splitter::new(by_event("{user}"), time(NOON), 1 << 20, &missing);
    splitter.push(numbered(100)).unwrap();
    let error = splitter.push(numbered(10_000)).unwrap_err().to_string();
    assert!(error.contains(missing.to_str().unwrap()), "{error}");
}

#[test]
fn a_damaged_batch_is_an_error() {
    let batch = numbered(3);
    let damaged = StoredBatch { bytes: batch.bytes.slice(..batch.bytes.len() - 1), ..batch };
    let mut splitter = Splitter::new(by_event("%F"), time(NOON), 0, &std::env::temp_dir());
    assert!(matches!(splitter.push(damaged), Err(SplitError::Batch(BatchError::Checksum))));
}

#[test]
fn duckdb_and_pyarrow_read_values_back_from_directories() {
    const READ: &str = r#"
import json, sys, duckdb, pyarrow.dataset as ds
query = f"select n, k from read_json('{sys.argv[1]}/*/*', hive_partitioning=true) order by n"
print(json.dumps([k for _, k in duckdb.sql(query).fetchall()]))
table = ds.dataset(sys.argv[1], format="json", partitioning="hive").to_table().sort_by("n")
print(json.dumps(table["k"].to_pylist()))
"#;
    let python = std::env::var("LOGFERRY_TEST_PYTHON").expect("run tests/run");
    let values = ["eu/west", "..", "k=v", "杭州", "100%Y", "a b+c", "_a", "\"#'*:?\\{[]^\n", ""];
    let (layout, bucket) = (by_event("k={k}/part"), tempfile::tempdir().unwrap());
    for (number, value) in values.iter().enumerate() {
        let text = text_of("k={k}/part", &[("k", Value::text(value))]);
        let path = bucket.path().join(layout.key(&text, time(NOON), "1"));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, format!("{{\"n\":{number}}}\n")).unwrap();
    }
    let mut reader = std::process::Command::new(python);
    let output = reader.args(["-c", READ]).arg(bucket.path().join("logs")).output().unwrap();
    let expected = serde_json::json!(values.map(|value| (!value.is_empty()).then_some(value)));
    let read = str::from_utf8(&output.stdout).unwrap().lines().map(|line| line.parse().unwrap());
    let read: Vec<serde_json::Value> = read.collect();
    assert_eq!(read, [expected.clone(), expected], "{}", String::from_utf8_lossy(&output.stderr));
}
