//! The W3C extended log format.

use super::*;

const IIS: &str = "#Software: Microsoft Internet Information Services 10.0\r\n#Version: 1.0\r\n\
    #Date: 2026-02-27 08:00:00\r\n#Fields: date time cs-uri-stem cs-username cs(User-Agent) \r\n\
    2026-02-27 08:00:01 /a\"b - curl/8\r\n";
const IIS_RECORD: &str =
    "@2026-02-27T08:00:01Z|date=2026-02-27|time=08:00:01|cs-uri-stem=/a\"b|cs(User-Agent)=curl/8";

#[test]
fn it_is_recognised_whatever_the_file_is_called_or_taken_for() {
    for (name, settings) in [
        ("u_ex260227.log", &[][..]),
        ("a.txt", &[]),
        ("a.csv", &[]),
        ("-", &["format=w3c"]),
        ("-", &["format=csv"]),
        ("-", &["delimiter= "]),
    ] {
        let outcome = read(name, settings, IIS);
        assert_eq!(outcome.records, [IIS_RECORD], "{name} {settings:?}");
        assert_eq!((outcome.counts.skipped, outcome.notices.len()), (4, 0));
    }
    assert!(refusal("-", &["format=jsonl"], IIS).ends_with("--format w3c"));
    assert!(refusal("-", &["format=w3c"], "2026-02-27 08:00:01 /\n").contains("#Fields:"));
}

#[test]
fn any_delimiter_divides_the_rows() {
    for (settings, text) in [
        (&[][..], "#Fields: a b c\nx y\t\tz\n"),
        (&[], "#Fields:\ta\tb\tc\nx y\t\tz\n"),
        (&[], "#Fields: a,b,c\n\"x y\",,z\n"),
        (&[], "#Fields: a; b; c\nx y;;z\n"),
        (&[], "#Fields: a b c\n\"x y\" \"\" z\n"),
        (&["delimiter=^"], "#Fields: a b c\nx y^^z\n"),
    ] {
        assert_eq!(read("-", settings, text).records, ["a=x y|b=|c=z"], "{text}");
    }
}

#[test]
fn a_later_header_renames_the_rows_below_it_and_a_row_of_another_length_is_kept_raw() {
    let text = format!("{IIS}#Fields: sc-status date-time\n200 2026-02-27T09:00:00Z\n200\n1 2 3\n");
    let outcome = read("a.log", &[], text);
    let second = "@2026-02-27T09:00:00Z|sc-status=200|date-time=2026-02-27T09:00:00Z";
    assert_eq!(outcome.records, [IIS_RECORD, second, "__raw_log__=200", "__raw_log__=1 2 3"]);
    assert_eq!(outcome.notices[0], "a.log:8: 1 values under 2 names; kept as __raw_log__");
}

#[test]
fn the_time_takes_a_zone_and_a_layout() {
    let text = "#Fields: date time\n27/02/2026 09:00:00\n";
    let outcome = read("-", &[], text);
    assert!(outcome.counts.bad_times == 1 && outcome.notices[0].contains("--time-format"));
    let settings = ["format=w3c", "time_format=%d/%m/%Y %T", "time_zone=+01:00"];
    assert!(read("-", &settings, text).records[0].starts_with("@2026-02-27T08:00:00Z"));
}
