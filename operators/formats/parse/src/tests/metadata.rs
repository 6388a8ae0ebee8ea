//! Times, topics, sources, tags and keys.

use logferry_record::{HashKey, HashRange};

use super::*;

#[test]
fn metadata_fields_set_the_metadata() {
    let text = r#"{"__time__":"1772359200","__time_ns_part__":5,"__topic__":"t","__source__":"s","__tag__:k":7,"a":1}
{"__time__":20260301,"__topic__":"","__tag__:env":"prod","__other__":1}
{"a":2}"#;
    let mut options = options(&["topic=given"]);
    options.tags = vec![("env".into(), "prod".into())];
    let input = Input { tags: vec![("path".into(), "a.log".into())], ..input("-", stream(text)) };
    let mut records = Vec::new();
    let sink = |chunk: Chunk| {
        records.extend(shown(&chunk.batches[0].1));
        Ok::<_, Infallible>(())
    };
    Reader::new(&options, || NOW).unwrap().read(input, 1, sink).unwrap();
    let expected = [
        "@2026-03-01T10:00:00.000000005Z|topic t|source s|#k 7|#env prod|#path a.log|a:1",
        "@1970-08-23T11:51:41Z|topic given|#env prod|#path a.log|__other__:1",
        "topic given|#env prod|#path a.log|a:2",
    ];
    assert_eq!(records, expected);
}

#[test]
fn a_value_that_cannot_be_metadata_is_kept_under_another_name() {
    let text = r#"{"__time__":"soon","__time_ns_part__":1,"\u005f_topic__":[1],"__tag__:k":null}"#;
    let outcome = read("-", &[], text);
    let expected = "__invalid_time__=soon|__invalid_time_ns_part__:1|__invalid_topic__:[1]|__invalid_tag__:k:null";
    assert_eq!(outcome.records, [expected]);
    assert_eq!(outcome.counts.bad_times, 1);
}

#[test]
fn a_time_that_cannot_be_read_is_counted_and_reported() {
    let text = "{\"t\":1772359200123,\"__time__\":5}\n{\"t\":\"01/02/2026\"}\n{\"u\":1}\n";
    let outcome = read("a.log", &["time_field=t"], text);
    assert_eq!(
        outcome.records,
        ["@2026-03-01T10:00:00.123Z|t:1772359200123", "t=01/02/2026", "u:1"]
    );
    assert_eq!(outcome.counts.bad_times, 2);
    assert!(outcome.notices[0].starts_with("a.log:2: \"01/02/2026\""));
    assert!(outcome.notices[0].ends_with("--time-format"));
    assert!(outcome.notices[1].ends_with("--time-field"));
}

#[test]
fn settings_find_their_fields_in_another_letter_case() {
    let outcome = read("a.csv", &["time_field=time"], "Host,TIME\na,1772359200\n");
    assert_eq!(outcome.records, ["@2026-03-01T10:00:00Z|Host=a|TIME=1772359200"]);
    assert_eq!(outcome.notices, [""; 0]);

    let both = read("-", &["time_field=t"], r#"{"t":1772359200,"T":1772359999}"#);
    assert!(both.records[0].starts_with("@2026-03-01T10:00:00Z|"));

    let input = Input { ranges: HashRange::evenly(256), ..input("-", stream(r#"{"Host":"a"}"#)) };
    assert_eq!(Outcome::of(&["key_field=host"], input).chunks[0].batches[0].0, Some(0x0c));
}

fn time_of(value: &str, settings: &[&str]) -> String {
    let outcome =
        read("-", &[&["time_field=t"], settings].concat(), format!("{{\"t\":\"{value}\"}}"));
    outcome.records[0].split('|').next().unwrap().to_owned()
}

#[test]
fn time_format_and_time_zone_cover_the_rest() {
    for (value, format, expected) in [
        ("01/02/2026", "%d/%m/%Y", "@2026-01-31T16:00:00Z"),
        ("01/02/26 6:05 PM", "%m/%d/%y %I:%M %p", "@2026-01-02T10:05:00Z"),
        ("1.3.2026 18:00:00,12", "%d.%m.%Y %H:%M:%S,%f", "@2026-03-01T10:00:00.120Z"),
        ("2026-03-01 18:00:00.5 CST", "%F %T%.f CST", "@2026-03-01T10:00:00.500Z"),
        ("10:00 +0000 01/03/2026", "%R %z %d/%m/%Y", "@2026-03-01T10:00:00Z"),
        ("1772359200", "%s", "@2026-03-01T10:00:00Z"),
        ("2026-03-01", "%d/%m/%Y", "t=2026-03-01"),
    ] {
        let format = format!("time_format={format}");
        assert_eq!(time_of(value, &[&format, "time_zone=Asia/Shanghai"]), expected);
    }
    assert_eq!(time_of("2026-03-01 18:00:00", &["time_zone=+0800"]), "@2026-03-01T10:00:00Z");
}

#[test]
fn a_time_with_no_year_is_the_latest_that_is_not_in_the_future() {
    for days_ago in [0, 100, 300] {
        let then = (NOW - std::time::Duration::from_secs(days_ago * 86_400)).datetime();
        let read = time_of(&then.format("%b %e %T").to_string(), &["time_format=%b %e %T"]);
        assert_eq!(read, then.format("@%FT%TZ").to_string());
    }
}

#[test]
fn a_key_stays_in_its_range_and_in_order() {
    let mut text: String =
        (0..3000).map(|n| format!("{{\"k\":\"{}\",\"n\":{n}}}\n", n % 50)).collect();
    text += "{\"n\":3000}\n";
    let ranges = HashRange::evenly(4);
    let input = Input { ranges: ranges.clone(), ..input("-", stream(text)) };
    let outcome = Outcome::by(Plan { threads: 3, block_bytes: 2000 }, &["key_field=k"], input);
    let mut numbers = vec![Vec::new(); 4];
    for (range, batch) in outcome.chunks.iter().flat_map(|chunk| &chunk.batches) {
        for record in shown(batch) {
            let key = record.strip_prefix("k=").map_or("", |rest| rest.split('|').next().unwrap());
            assert!(ranges[range.unwrap()].contains(HashKey::of(key.as_bytes())));
            numbers[range.unwrap()]
                .push(record.split_once("n:").unwrap().1.parse::<u32>().unwrap());
        }
    }
    assert!(numbers.iter().all(|numbers| !numbers.is_empty() && numbers.is_sorted()));
    assert_eq!(numbers.concat().len(), 3001);
}

#[test]
fn year_completes_times_that_have_none() {
    let read = time_of("Dec 24 10:00:00", &["time_format=%b %e %T", "year=2019"]);
    assert_eq!(read, "@2019-12-24T10:00:00Z");
    for settings in [&["year=2019"][..], &["format=syslog", "year=19"]] {
        assert_eq!(options(settings).validate().unwrap_err().key, "year");
    }
}

#[test]
fn a_spreadsheets_serial_date_is_a_bad_time() {
    for days in ["45123", "45123.75", "45123,75", " 45123.7500000001"] {
        let outcome = read("a.csv", &["time_field=t"], format!("t;m\n{days};x\n"));
        assert!(outcome.records[0].starts_with("t="), "{:?}", outcome.records);
        assert_eq!(outcome.counts.bad_times, 1);
        assert!(outcome.notices[0].contains("serial date"), "{:?}", outcome.notices);
    }
    assert_eq!(time_of("45123", &["time_format=%s"]), "@1970-01-01T12:32:03Z");
}

#[test]
fn dotted_paths_reach_into_objects_unless_a_field_has_that_name() {
    let text = r#"{"e":{"at":{"utc":"2026-03-01T09:00:00Z"}},"u":{"id":"a\u006en"}}
{"e":{"at.utc":1772355601},"u.id":"ann"}
{"e.at.utc":1772355602,"e":{"at":{"utc":0}},"u":{"id":7}}
{"e":"{\"at\":{\"utc\":1}}","u":{"id":null}}"#;
    let ranges = HashRange::evenly(64);
    let input = Input { ranges: ranges.clone(), ..input("-", stream(text)) };
    let outcome = Outcome::of(&["time_field=e.at.utc", "key_field=u.id"], input);
    assert_eq!((outcome.counts.records, outcome.counts.bad_times), (4, 1));
    for (start, key) in [
        ("@2026-03-01T09:00:00Z", "ann"),
        ("@2026-03-01T09:00:01Z", "ann"),
        ("@2026-03-01T09:00:02Z", "7"),
        ("e=", ""),
    ] {
        let has_record = |batch| shown(batch).iter().any(|record| record.starts_with(start));
        let (range, _) = outcome.chunks[0].batches.iter().find(|it| has_record(&it.1)).unwrap();
        assert!(ranges[range.unwrap()].contains(HashKey::of(key.as_bytes())), "{start}");
    }
}
