//! ORC's integers and times in Apache's reader, and its statistics in that of `orc-rust`.

use bytes::Bytes;
use fastrand::Rng;
use orc_rust::reader::metadata::read_metadata;
use orc_rust::statistics::{ColumnStatistics, TypeStatistics};

use super::*;

fn one_column(kind: &str) -> Encoding {
    encoding(&format!("format = 'orc'\ncolumns = [{{ name = 'v', type = '{kind}' }}]"))
}

fn values(values: impl IntoIterator<Item = impl ToString>) -> Batch {
    batch_of(|batch| {
        for value in values {
            batch.push(Some(TIME), &Origin::default(), [("v", Value::text(&value.to_string()))]);
        }
    })
}

/// Runs of every length and step, near each power of two, between scattered values.
fn fuzzed(rng: &mut Rng, bits: u32) -> Vec<i64> {
    let (least, most) = (i64::MIN >> (64 - bits), i64::MAX >> (64 - bits));
    let mut all = Vec::new();
    while all.len() < 20_000 {
        let start = rng.choice([least, most, rng.clone().i64(least..=most)]).unwrap();
        let start = start >> rng.choice([0, rng.clone().u32(..bits)]).unwrap();
        let step = rng.choice([0, 1, -1, 127, 128, -128, -129, 1 << 30]).unwrap();
        let length = rng.choice([1, 1, 2, 3, 15, 16, 17, 128, 129, 130, 131, 133, 261]).unwrap();
        all.extend((0..length).map(|n: i64| start.saturating_add(n * step).clamp(least, most)));
    }
    all
}

#[test]
fn integers_that_break_other_writers_read_back() {
    let mut rng = Rng::with_seed(7);
    let spiky = (0..3000).map(|_| if rng.u8(..100) < 3 { 20_000_000 } else { rng.i64(..900) });
    let cases = [
        ("int64", spiky.collect()),
        ("int32", vec![1_700_000_000; 20]),
        ("int32", (0..300).map(|n| (1 << 30) + n).collect()),
        ("int64", vec![1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 20_000_000]),
        ("int64", vec![1, 2, i64::MIN, 3, i64::MAX, i64::MIN, i64::MAX, 4]),
        ("int32", fuzzed(&mut rng, 32)),
        ("int64", fuzzed(&mut rng, 64)),
    ];
    let mut readers = Readers::new();
    for (kind, integers) in &cases {
        let encoding = one_column(kind);
        readers.file(&encoding, &encode(&encoding, MEMORY, &[values(integers)]).0);
    }
    for ((kind, integers), answer) in cases.iter().zip(readers.answers()) {
        assert_rows(&answer, &integers.iter().map(|n| json!([n])).collect::<Vec<_>>(), kind);
    }
}

#[test]
fn streams_of_many_chunks_read_back_with_and_without_a_dictionary() {
    let mut readers = Readers::new();
    let texts = |distinct: u32| (0..24_000).map(move |n| format!("{:030}", n * 7919 % distinct));
    let cases = [("zstd", 5000), ("gzip", 24_000), ("snappy", 24_000), ("none", 5000)];
    for (codec, distinct) in cases {
        let encoding = encoding(&format!("format='orc'\ncompression='{codec}'\ncolumns=['v']"));
        let (file, _) = encode(&encoding, MEMORY, &[values(texts(distinct))]);
        assert!(file.len() < 24_000 * 30 / 2, "{codec}: {} bytes", file.len());
        readers.file(&encoding, &file);
    }
    for ((codec, distinct), answer) in cases.into_iter().zip(readers.answers()) {
        assert_rows(&answer, &texts(distinct).map(|text| json!([text])).collect::<Vec<_>>(), codec);
    }
}

#[test]
fn the_last_second_of_1969_is_kept_in_rest_and_not_moved() {
    let encoding = Encoding { rest: Some("rest".into()), ..one_column("timestamp") };
    let times = ["1969-12-31T23:59:58.5Z", "1969-12-31T23:59:59.5Z", "1970-01-01T00:00:00.5Z"];
    let (file, encoded) = encode(&encoding, MEMORY, &[values(times)]);
    assert_eq!(encoded.misfits["v"], 1);
    let mut readers = Readers::new();
    readers.file(&encoding, &file);
    let kept = r#"{"v":"1969-12-31T23:59:59.5Z"}"#;
    let expected = json!([[-1_500_000, null], [null, kept], [500_000, null]]);
    assert_eq!(readers.answers()[0]["rows"], expected);
}

#[test]
fn plain_timestamps_hold_the_time_in_utc_and_cannot_be_mixed_with_instants() {
    let instant = one_column("timestamp");
    let plain = Encoding { orc: encoding("orc.timestamp = 'plain'").orc, ..instant.clone() };
    let times = ["2026-03-01T08:00:00.000005+08:00", "1969-12-31T23:59:58.5Z"];
    let mut readers = Readers::new();
    readers.file(&plain, &encode(&plain, MEMORY, &[values(times)]).0);
    let answer = &readers.answers()[0];
    assert_eq!(answer["types"], json!(["timestamp[ns]"]));
    assert_eq!(answer["rows"], json!([[1_772_323_200_000_005i64], [-1_500_000]]));

    let refusal = plain.check_edit(&instant).unwrap_err().to_string();
    assert!(refusal.contains("the files so far have instant timestamps"), "{refusal}");
    let no_times = one_column("int64");
    Encoding { orc: plain.orc, ..no_times.clone() }.check_edit(&no_times).unwrap();
}

fn summary(statistics: &ColumnStatistics) -> Json {
    let range = match statistics.type_statistics() {
        None => json!(null),
        Some(TypeStatistics::Integer { min, max, sum }) => json!([min, max, sum]),
        Some(TypeStatistics::Double { min, max, sum }) => json!([min, max, sum]),
        Some(TypeStatistics::Bucket { true_count }) => json!(true_count),
        Some(TypeStatistics::Timestamp { min_utc, max_utc, .. }) => json!([min_utc, max_utc]),
        Some(TypeStatistics::String { lower_bound, upper_bound, sum, is_exact_max, .. }) => {
            json!([lower_bound, upper_bound, sum, is_exact_max])
        }
        Some(other) => panic!("unexpected {other:?}"),
    };
    json!([statistics.number_of_values(), statistics.has_null(), range])
}

#[test]
fn stripes_and_the_file_carry_statistics() {
    let encoding = encoding(
        r#"format = "orc"
        compression = "zstd"
        columns = ["s", { name = "b", type = "boolean" }, { name = "n", type = "int64" },
            { name = "d", type = "double" }, { name = "t", type = "timestamp" }]"#,
    );
    let long = format!(r#"{{"s":"z{}","n":{},"d":-2.5}}"#, "é".repeat(600), i64::MAX);
    let stripes = [
        batch(&[
            r#"{"s":"pear","b":true,"n":-3,"d":1.5,"t":"1960-01-01T00:00:00.0005Z"}"#,
            r#"{"s":"fig","b":false,"n":10,"t":"1970-01-01T00:00:02Z"}"#,
        ]),
        batch(&[long]),
    ];
    let metadata = read_metadata(&mut Bytes::from(encode(&encoding, 0, &stripes).0)).unwrap();
    let summaries = |all: &[ColumnStatistics]| all.iter().map(summary).collect::<Json>();
    let times = [-315_619_200_000i64, 2000];
    let (below, above) = (format!("z{}", "é".repeat(511)), format!("z{}ê", "é".repeat(510)));
    let [first, second] = metadata.stripe_metadatas() else { panic!("not two stripes") };
    assert_eq!(
        summaries(first.column_statistics()),
        json!([
            [2, false, null],
            [2, false, ["fig", "pear", 7, true]],
            [2, false, 1],
            [2, false, [-3, 10, 7]],
            [1, true, [1.5, 1.5, 1.5]],
            [2, false, times],
        ])
    );
    assert_eq!(
        summaries(second.column_statistics()),
        json!([
            [1, false, null],
            [1, false, [below, above, 1201, false]],
            [0, true, null],
            [1, false, [i64::MAX, i64::MAX, i64::MAX]],
            [1, false, [-2.5, -2.5, -2.5]],
            [0, true, null],
        ])
    );
    assert_eq!(
        summaries(metadata.column_file_statistics()),
        json!([
            [3, false, null],
            [3, false, ["fig", above, 1208, false]],
            [2, true, 1],
            [3, false, [-3, i64::MAX, null]],
            [2, true, [-2.5, 1.5, -1.0]],
            [2, true, times],
        ])
    );
}
