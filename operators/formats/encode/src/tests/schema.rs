//! Inferred columns, nested names, and the `rest` column.

use super::*;
use crate::{Format, Inference};

fn infer(settings: &str, sample: &Batch, taken: &[String]) -> Encoding {
    let mut inference = Inference::default();
    inference.observe(sample);
    let inferred = inference.finish(&encoding(settings), taken);
    inferred.validate().unwrap();
    inferred
}

fn rows(settings: &str, batch: Batch) -> Vec<String> {
    let (file, _) = text(&format!("json.metadata = false\n{settings}"), batch);
    file.lines().map(str::to_owned).collect()
}

#[test]
fn inference_picks_only_types_that_lose_nothing() {
    let cases: &[(&[&str], &str)] = &[
        (&["1", "-2", "null"], "int64"),
        (&[r#""200""#, r#""""#, "0"], "int64"),
        (&["1", "1.5"], "double"),
        (&["1.0"], "double"),
        (&[r#""0.25""#], "double"),
        (&["true", r#""false""#], "boolean"),
        (&[r#""2026-03-01T00:00:00.123456789+08:00""#], "timestamp"),
        (&[r#""420""#, r#""00420""#], "string"),
        (&[r#""+15550100""#], "string"),
        (&[r#""1.10""#], "string"),
        (&[r#""1e5""#], "string"),
        (&[r#""4111111111111111""#], "string"),
        (&["18446744073709551615"], "string"),
        (&["9007199254740993", "0.5"], "string"),
        (&["0.12345678901234567890123"], "string"),
        (&["1", r#""-""#], "string"),
        (&["1", "true"], "string"),
        (&[r#""2026-03-01""#], "string"),
        (&[r#""2026-03-01T00:00:00""#], "string"),
        (&[r#""0001-01-01T00:00:00Z""#], "string"),
        (&[r#"{"a":1}"#], "string"),
        (&["null"], "string"),
    ];
    for (values, kind) in cases {
        let lines: Vec<_> = values.iter().map(|value| format!(r#"{{"v":{value}}}"#)).collect();
        let inferred = infer("format = 'parquet'", &batch(&lines), &[]);
        assert_eq!(inferred.columns[1].kind.to_string(), *kind, "{values:?}");
    }
}

#[test]
fn one_query_reads_files_whose_fields_and_types_drift() {
    let inferred = infer("format = 'parquet'", &batch(&[r#"{"a":1}"#]), &[]);
    let stored: Encoding = serde_json::from_str(&json!(inferred).to_string()).unwrap();
    let mut readers = Readers::new();
    for lines in [[r#"{"a":1}"#, r#"{"a":2,"b":"x"}"#], [r#"{"a":1.5}"#, r#"{"a":"-","b":"y"}"#]] {
        readers.file(&stored, &encode(&stored, MEMORY, &[batch(&lines)]).0);
    }
    let files = readers.directory.path().join("*.parquet").display().to_string();
    readers.sql(format!("SELECT coalesce(_rest->>'a', a::TEXT), _rest->>'b' FROM '{files}'"));
    assert_eq!(
        readers.answers()[2]["rows"],
        json!([["1", null], ["2", "x"], ["1.5", null], ["-", "y"]])
    );
}

#[test]
fn names_that_would_clash_in_a_table_go_to_rest() {
    let lines = [r#"{"ID":"A","id":"a","Day":"mon","_rest":1,"":2}"#, r#"{"id":"b"}"#];
    let sample = batch_from(&origin("web", "", &[("host", "h")]), &lines);
    let inferred = infer("format = 'orc'", &sample, &["day".into()]);
    let mut readers = Readers::new();
    for format in [Format::Orc, Format::Parquet] {
        let encoding = Encoding { format, ..inferred.clone() };
        readers.file(&encoding, &encode(&encoding, MEMORY, std::slice::from_ref(&sample)).0);
    }
    let (time, rest) = (TIME.nanos() / 1000, r#"{"":2,"Day":"mon","ID":"A","_rest":1}"#);
    for answer in readers.answers() {
        assert_eq!(
            answer["names"],
            json!(["__time__", "__topic__", "__tag__:host", "id", "_rest"])
        );
        assert_eq!(
            answer["rows"],
            json!([[time, "web", "h", "a", rest], [time, "web", "h", "b", null]])
        );
    }
}

#[test]
fn keys_that_are_data_do_not_make_an_endless_table() {
    let lines: Vec<_> = (0..1500).map(|n| format!(r#"{{"user-{n}":1,"usual":{n}}}"#)).collect();
    let inferred = infer("format = 'csv'\nrest = 'more'", &batch(&lines), &[]);
    assert_eq!((inferred.columns.len(), inferred.rest.as_deref()), (1001, Some("more")));
    assert!(inferred.columns.iter().any(|column| column.name == "usual"));
}

#[test]
fn five_hundred_sparse_columns_read_back() {
    let lines: Vec<_> = (0..600).map(|n| format!(r#"{{"k{}":{n}}}"#, n % 500)).collect();
    let batches: Vec<_> = lines.chunks(250).map(batch).collect();
    let mut readers = Readers::new();
    for format in ["parquet", "orc"] {
        let settings = format!("format = '{format}'\ncompression = 'zstd'");
        let encoding = infer(&settings, &batch(&lines), &[]);
        readers.file(&encoding, &encode(&encoding, MEMORY, &batches).0);
    }
    let row = |n: usize| {
        let mut row = vec![Json::Null; 502];
        (row[0], row[1 + n % 500]) = (json!(TIME.nanos() / 1000), json!(n));
        Json::Array(row)
    };
    let expected: Vec<_> = (0..600).map(row).collect();
    readers.answers().iter().for_each(|answer| assert_rows(answer, &expected, "a wide table"));
}

#[test]
fn a_dotted_name_reaches_into_objects_and_a_literal_key_wins() {
    let settings = "columns = [{ name = 'http.status', type = 'int32' }, 'a.b.c']";
    let cases = [
        (
            r#"{"http":{"status":200},"a":{"b":{"c":"x\ny"}}}"#,
            r#"{"http.status":200,"a.b.c":"x\ny"}"#,
        ),
        (r#"{"http":{"status":200},"http.status":404}"#, r#"{"http.status":404}"#),
        (
            r#"{"http":{"st\u0061tus": "7"},"a":{"b":{"c":1},"b.c":1.50}}"#,
            r#"{"http.status":7,"a.b.c":"1.50"}"#,
        ),
        (r#"{"a":{"b":{"c":1}},"a.b":{"\ud800":0,"c":[2]}}"#, r#"{"a.b.c":"[2]"}"#),
        (r#"{"http":"{\"status\":1}","a":{"b":[{"c":1}]}}"#, "{}"),
        (r#"{"http":{"status":null}}"#, "{}"),
    ];
    assert_eq!(rows(settings, batch(&cases.map(|case| case.0))), cases.map(|case| case.1));
    let encoder = Encoder::new(&encoding(settings), MEMORY).unwrap();
    let keys = ["http", "http.status", "a", "a.b", "status", "http.other"];
    assert_eq!(keys.map(|key| encoder.wants(key)), [true, true, true, true, false, false]);
}

#[test]
fn rest_keeps_metadata_and_fields_that_have_no_column() {
    let origin = origin("topic", "source", &[("h", "tag")]);
    let record = batch_from(&origin, &[r#"{"z":null,"__topic__":"field","http":{"a":1,"b":2}}"#]);
    let expected = concat!(
        r#"{"__source__":"source","rest":{"__topic__":"topic","__tag__:h":"tag","#,
        r#""___topic__":"field","http":{"a":1,"b":2},"z":null},"http.a":"1"}"#
    );
    assert_eq!(
        rows("columns = ['__source__', 'rest', 'http.a']\nrest = 'rest'", record),
        [expected]
    );
}

#[test]
fn a_batch_with_a_huge_origin_is_converted_in_parts() {
    let line = |n| match n % 3 {
        0 => format!(r#"{{"s":"{n}","n":{n},"o":{{"k":{n}}}}}"#),
        _ => format!(r#"{{"s":"{n}"}}"#),
    };
    let lines: Vec<_> = (0..20).map(line).collect();
    let settings = "columns = ['s', { name = 'n', type = 'int32' }, 'o.k']";
    let huge = batch_from(&origin(&"t".repeat(1 << 20), "", &[]), &lines);
    assert_eq!(rows(settings, huge), rows(settings, batch(&lines)));
}
