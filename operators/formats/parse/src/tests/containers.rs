//! The logs of containers, within one file. The file source's tests rotate them.

use fastrand::Rng;

use super::*;

const CRI: &str = "format=cri";

/// Lines of `SECOND STREAM TAG CONTENT` in the given format.
fn log(format: &str, lines: &[impl AsRef<str>]) -> String {
    let envelope = |line: &str| {
        let [second, stream, tag, content] = *Vec::from_iter(line.splitn(4, ' ')) else { panic!() };
        let time = format!("2026-03-01T10:00:{second:0>2}Z");
        if format == CRI {
            return format!("{time} {stream} {tag} {content}\n");
        }
        let log = format!("{content}{}", if tag == "F" { "\n" } else { "" });
        format!("{}\n", serde_json::json!({ "log": log, "stream": stream, "time": time }))
    };
    lines.iter().map(|line| envelope(line.as_ref())).collect()
}

/// The records, which are the same in both formats, with their times shortened.
fn records(settings: &[&str], lines: &[&str]) -> Vec<String> {
    let [cri, docker] = [CRI, "format=docker"].map(|format| {
        let outcome = read("a.log", &[settings, &[format]].concat(), log(format, lines));
        Vec::from_iter(outcome.records.iter().map(|it| it.replace("2026-03-01T10:00:", "")))
    });
    assert_eq!(cri, docker);
    cri
}

#[test]
fn fragments_are_joined_for_each_stream_and_take_the_time_of_the_first() {
    let lines = [
        "1 stdout P one ",
        "2 stderr P  two",
        "3 stdout P ",
        "4 stderr F  halves\r",
        "5 stdout F line",
        "6 stdout F ",
        "7 stderr P cut",
    ];
    let expected = [
        "@02Z|time=02Z|stream=stderr|content= two halves",
        "@01Z|time=01Z|stream=stdout|content=one line",
        "@07Z|time=07Z|stream=stderr|content=cut",
    ];
    assert_eq!(records(&[], &lines), expected);
}

#[test]
fn a_character_may_be_split_and_a_line_with_no_envelope_is_kept() {
    let text = b"2026-03-01T10:00:00Z stdout P caf\xc3\nno envelope\n\
                 2026-03-01T10:00:00Z stdout F \xa9\n";
    let outcome = read("a.log", &[CRI], text);
    assert_eq!(outcome.records[0], "__raw_log__=no envelope");
    assert!(outcome.records[1].ends_with("content=café") && outcome.counts.invalid_bytes == 0);
}

#[test]
fn multiline_and_pattern_apply_to_each_streams_joined_content() {
    let settings = [r"multiline=^[A-Z]+ ", r"pattern=^(?<level>[A-Z]+) (?<message>.*)"];
    let lines = [
        "1 stderr P ERR",
        "1 stderr F OR failed",
        "1 stdout F INFO fine",
        "2 stderr F   at a",
        "2 stderr F ",
        "2 stderr F   at b",
        "9 stderr F much later",
    ];
    let expected = [
        "@01Z|time=01Z|stream=stderr|level=ERROR|message=failed\n  at a\n\n  at b",
        "@09Z|time=09Z|stream=stderr|__raw_log__=much later",
        "@01Z|time=01Z|stream=stdout|level=INFO|message=fine",
    ];
    assert_eq!(records(&settings, &lines), expected);
}

#[test]
fn json_content_becomes_fields_but_never_metadata() {
    let lines = [
        r#"1 stdout P {"n":1,"#,
        r#"1 stdout F "time":"mine"}"#,
        "2 stdout F {main} text",
        r#"2 stdout F {"cut":"sho"#,
        r#"3 stdout F {"__tag__:pod":"other"}"#,
    ];
    let expected = [
        "@01Z|container_time=01Z|stream=stdout|n:1|time=mine",
        "@02Z|time=02Z|stream=stdout|content={main} text",
        r#"@02Z|time=02Z|stream=stdout|__raw_log__={"cut":"sho"#,
        r#"@03Z|time=03Z|stream=stdout|__raw_log__={"__tag__:pod":"other"}"#,
    ];
    assert_eq!(records(&["expand_json=true"], &lines), expected);
}

#[test]
fn the_standard_paths_give_tags() {
    let id = "0f".repeat(32);
    let names = "#namespace shop|#pod web-7|#container app|";
    for (path, expected) in [
        ("/var/log/pods/shop_web-7_5e1f/app/0.log".into(), names.into()),
        ("s3://b/node/shop_web-7_5e1f/app/12.log.20260301-100000.gz".into(), names.into()),
        (format!("containers/web-7_shop_app-{id}.log"), format!("{names}#container_id {id}|")),
        (format!("{id}/{id}-json.log.1"), format!("#container_id {id}|")),
        ("a_b_c/d/app.log".into(), String::new()),
    ] {
        let record = read(&path, &[CRI], log(CRI, &["0 stdout F x"])).records.remove(0);
        assert!(record.contains(&format!("Z|{expected}time=")), "{path}: {record}");
    }
}

#[test]
fn a_log_of_the_other_runtime_or_with_no_format_is_named() {
    let [cri, docker] = [CRI, "format=docker"].map(|format| log(format, &["0 stdout F x"]));
    assert!(refusal("0.log", &[], &cri).ends_with("--format cri"));
    assert!(refusal("0.log", &["format=docker"], &cri).ends_with("--format cri"));
    assert!(refusal("0.log", &[CRI], &docker).ends_with("--format docker"));
    assert!(read("0.log", &[], &docker).notices[0].ends_with("--format docker"));
}

#[test]
fn a_line_that_never_ends_goes_on_as_a_new_record() {
    let fragment = format!("0 stdout P {}", "x".repeat(1 << 20));
    let outcome = read("a.log", &[CRI], log(CRI, &vec![fragment; 17]));
    let lengths = outcome.records.iter().map(|it| it.split_once("content=").unwrap().1.len());
    assert_eq!(Vec::from_iter(lengths), [16 << 20, 1 << 20]);
    assert!(outcome.notices[0].contains("goes on as a new one"));
}

/// A block's open lines are found from its end, and must be what parsing it leaves open.
#[test]
fn multiline_records_do_not_depend_on_blocks_or_on_where_a_read_stops() {
    for seed in 0..300 {
        let (mut rng, mut second) = (Rng::with_seed(seed), 0);
        let format = if rng.bool() { CRI } else { "format=docker" };
        let line = |_| {
            second = 59.min(second + [0, 0, 0, 1, 4][rng.usize(..5)]);
            let (stream, tag) =
                (["stdout", "stderr"][rng.usize(..2)], ["P", "F", "F"][rng.usize(..3)]);
            format!("{second} {stream} {tag} {}", ["A", " b", " stdout stderr", ""][rng.usize(..4)])
        };
        let text = log(format, &Vec::from_iter((0..40).map(line)));
        let settings = [format, "multiline=^A"];
        let mut whole = read("a.log", &settings, &text).records;

        let plan = Plan { threads: rng.usize(1..3), block_bytes: rng.usize(1..900) };
        let start = stream(&text[..rng.usize(..text.len())]);
        let first = Outcome::by(plan, &settings, Input { finished: false, ..input("a", start) });
        let resume = serde_json::from_str(&serde_json::to_string(&first.end()).unwrap()).unwrap();
        let rest = Outcome::by(plan, &settings, Input { resume, ..input("a", stream(&text)) });
        let mut cut = [first.records, rest.records].concat();
        [&mut whole, &mut cut].into_iter().for_each(|records| records.sort());
        assert_eq!(cut, whole, "seed {seed}");
    }
}
