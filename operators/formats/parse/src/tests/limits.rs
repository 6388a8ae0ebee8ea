//! At each limit a record is whole; past it the position is named and the rest goes on.

use super::*;
use crate::limits::{FIELDS_MAX, NESTING_MAX, RECORD_BYTES_MAX};

#[test]
fn nesting_and_fields_past_their_limits_are_kept_raw() {
    let nested = |levels: u32| {
        let levels = levels as usize - 1;
        format!("{{\"a\":{}{}}}\n", "[".repeat(levels), "]".repeat(levels))
    };
    let wide = |fields| format!("{{{}}}\n", vec!["\"k\":1"; fields].join(","));
    let lines = [
        nested(NESTING_MAX + 1),
        wide(FIELDS_MAX + 1),
        nested(100_000),
        nested(NESTING_MAX),
        wide(FIELDS_MAX),
    ];
    for format in ["format=jsonl", "format=json"] {
        let outcome = read("a", &[format], lines.concat());
        let raw: Vec<_> = outcome.records.iter().map(|r| r.starts_with("__raw_log__")).collect();
        assert_eq!(raw, [true, true, true, false, false]);
        assert_eq!(outcome.counts.over_limit, 3);
        assert!(outcome.notices[0].starts_with("a:1: nested deeper than the limit of 128"));
        assert!(outcome.notices[1].starts_with("a:2: more fields than the limit of 10000"));
    }
    let outcome = read("a.csv", &[], format!("a,b\n1,2\n{}\n3,4\n", "5,".repeat(FIELDS_MAX)));
    assert_eq!((outcome.counts.over_limit, outcome.records[2].as_str()), (1, "a=3|b=4"));
}

#[test]
fn a_record_that_is_too_long_is_refused_and_the_rest_goes_on() {
    let long = "x".repeat(RECORD_BYTES_MAX + 100);
    for (name, text, records, line) in [
        ("a.log", format!("{{\"a\":\"{long}\"}}\n{{\"a\":1}}\n{{\"a\":2}}"), ["a:1", "a:2"], 1),
        (
            "a.json",
            format!("[{{\"a\":1}},\n{{\"a\":[\"}}{long}\"]}},{{\"a\":2}}]"),
            ["a:1", "a:2"],
            2,
        ),
        ("a.csv", format!("a,b\n1,2\n0,\"{long}\"\n3,4\n"), ["a=1|b=2", "a=3|b=4"], 3),
        ("a.txt", format!("one\ntwo\n{long}"), ["content=one", "content=two"], 3),
    ] {
        let outcome = read(name, &[], &text);
        assert_eq!(outcome.records, records);
        assert_eq!(outcome.counts.refused, 1);
        assert!(outcome.notices[0].starts_with(&format!("{name}:{line}: the record is longer")));
        assert_eq!(outcome.end().unwrap().offset, text.len() as u64);
    }
    let growing = Input { finished: false, ..input("a.txt", stream(format!("one\n{long}"))) };
    let outcome = Outcome::of(&[], growing);
    assert_eq!((outcome.counts.refused, outcome.end().unwrap().offset), (0, 4));

    let outcome = read("a.txt", &[], format!("one\n{}\r\ntwo\n", &long[..RECORD_BYTES_MAX]));
    assert_eq!(outcome.records[1].len(), "content=".len() + RECORD_BYTES_MAX);
}

#[test]
fn an_endless_record_of_many_lines_loses_none() {
    let lines = format!("{}\n", "x".repeat(1 << 20)).repeat(20);
    let outcome = read("-", &["multiline=^start"], format!("start\n{lines}start again\n"));
    assert_eq!((outcome.counts.records, outcome.counts.continued), (3, 19));

    let outcome = read("a.csv", &[], format!("a,b\n1,2\n3,\"open\n{lines}"));
    assert_eq!((outcome.counts.records, outcome.counts.unparsed), (22, 1));
}
