//! The limits on a request, whose sender chooses the settings.

use std::sync::atomic::{AtomicI64, Ordering};

use super::*;

/// The batches of `body`, or the reason that it is refused.
fn request(
    reader: Result<Reader, logferry_record::SettingError>,
    body: &str,
) -> Result<Vec<StoredBatch>, String> {
    let mut batches = Vec::new();
    let read =
        reader.map_err(|error| error.to_string())?.read(input("body", stream(body)), 1, |chunk| {
            batches.extend(chunk.batches.into_iter().map(|(_, batch)| batch));
            Ok::<_, Infallible>(())
        });
    read.map(|_| batches).map_err(|error| error.to_string())
}

fn post(settings: &[&str], body: &str) -> Result<Vec<StoredBatch>, String> {
    request(Reader::for_request(&options(settings), || NOW), body)
}

#[test]
fn a_pattern_whose_match_state_is_huge_is_refused_in_a_file_too() {
    for key in ["pattern", "multiline"] {
        let setting = format!("{key}=(?<a>x){}", "(a)".repeat(10_000));
        let error = options(&[&setting]).validate().unwrap_err();
        assert!(error.key == key && error.message.contains("10001 groups"), "{error}");
    }
}

#[test]
fn settings_past_a_limit_are_refused_by_name() {
    let long = "a".repeat(5000);
    for (setting, cause) in [
        (format!("pattern=(?<a>x){}", "(a)".repeat(10_000)), "pattern: it is longer"),
        (format!("pattern=(?<a>x){}", "(a)".repeat(1000)), "limit of 32 MiB"),
        (format!("pattern=(?<a>x){}a{{50000}}", "(a)".repeat(30)), "limit of 32 MiB"),
        ("pattern=(?<a>(a{1000}){1000})".into(), "pattern: it is too large"),
        (format!("multiline={}", "(a)".repeat(1000)), "multiline: matching its 1000 groups"),
        (format!("pattern=(?si)(?<a>x){}", r"\p{Any}".repeat(500)), "32 character classes"),
        (format!("time_format=%F{long}"), "time_format: it is longer"),
        (format!("key_field={long}"), "key_field: it is longer"),
    ] {
        let error = post(&["time_field=t", &setting], "x\n").unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn an_ordinary_pattern_reads_as_it_does_from_a_file() {
    let groups = Vec::from_iter((0..40).map(|n| format!(r"(?<f{n}>\w+)")));
    let settings = [&*format!("pattern=^{}$", groups.join(" ")), r"multiline=^\w"];
    let body = format!("{}\n", ["é"; 40].join(" ")).repeat(3);
    let records = shown(&post(&settings, &body).unwrap()[0]);
    assert_eq!((records.len(), &records), (3, &read("body", &settings, &body).records));
}

#[test]
fn matching_is_limited_in_time_and_a_match_that_could_be_endless_is_not_started() {
    for key in ["pattern", "multiline"] {
        let setting = format!("{key}=(?<a>a{{1,2000}}b)");
        let batches = post(&[&setting], &format!("ab\n{}b\n", "a".repeat(1 << 20))).unwrap();
        let records = Vec::from_iter(batches.iter().flat_map(shown));
        // The long line would match. Instead it is kept raw, or continues the first record.
        let is_raw = records.last().unwrap().contains("__raw_log__");
        assert_eq!((records.len(), is_raw), if key == "pattern" { (2, true) } else { (1, false) });

        let seconds = AtomicI64::new(0);
        let racing =
            move || Timestamp::from_parts(seconds.fetch_add(1, Ordering::Relaxed), 0).unwrap();
        let reader = Reader::for_request(&options(&[&setting]), racing);
        let error = request(reader, &"ab\n".repeat(10_000)).unwrap_err();
        assert!(error.contains("longer than the limit of 10s"), "{error}");
    }
}

#[test]
fn a_body_in_which_nothing_parses_is_kept() {
    for settings in [&[][..], &["format=jsonl"], &["format=access"], &["pattern=(?<n>^\\d+$)"]] {
        for body in ["Error: boom\n    at main\n", "[main] boom\n    at main\n"] {
            let records = shown(&post(settings, body).unwrap()[0]).join("\n");
            assert!(records.contains("__raw_log__"), "{settings:?}: {records}");
            assert!(records.contains("boom") && records.contains("at main"), "{records}");
        }
    }
}

#[test]
fn long_names_cannot_multiply_a_small_body() {
    let table = format!("{},b\n{}", "a".repeat(100_000), "1,2\n".repeat(100_000));
    let error = post(&["format=csv"], &table).unwrap_err();
    assert!(error.contains("limit of 512 MiB"), "{error}");

    let batches = post(&[&format!("topic={}", "t".repeat(1 << 15))], &"{}\n".repeat(1024)).unwrap();
    assert_eq!(Vec::from_iter(batches.iter().map(|batch| batch.size.records)), [512; 2]);
}
