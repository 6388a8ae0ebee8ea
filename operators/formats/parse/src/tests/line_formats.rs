//! `line_format`, logfmt and syslog. The grammars of the last two are tested beside their parsers.

use super::*;

const COMBINED: &str =
    r#"::1 - ann [01/Mar/2026:10:00:00 +0000] "GET /a b HTTP/1.1" 200 5 "-" "x \"y\" \xC3\xA9""#;

fn in_format(format: &str, line: &str) -> Vec<String> {
    read("-", &[&format!("line_format={format}")], line).records
}

#[test]
fn the_combined_format_gives_the_same_fields_however_it_is_written() {
    let expected = read("-", &["format=access"], COMBINED).records;
    for format in [
        r#"$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent""#,
        r#"log_format main '$remote_addr - ${remote_user} [$time_local] "$request" '
                           '$status $body_bytes_sent "$http_referer" "$http_user_agent"';"#,
        r#"%h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-agent}i""#,
        r#"LogFormat "%h %l %u %t \"%r\" %>s %b \"%{Referer}i\" \"%{User-Agent}i\"" combined"#,
    ] {
        assert_eq!(in_format(format, COMBINED), expected, "{format}");
    }
}

#[test]
fn values_with_spaces_do_not_shift_their_neighbours() {
    for (format, line, expected) in [
        (
            "$upstream_addr $upstream_status $request_time $host",
            "a:1, b:2 : c:3 502, 502 : 200 0.250 x",
            "upstream_addr=a:1, b:2 : c:3|upstream_status=502, 502 : 200|request_time:0.250|host=x",
        ),
        (
            "$time_local $status",
            "01/Mar/2026:10:00:00 +0000 200 new",
            "time=01/Mar/2026:10:00:00 +0000|status:200|extra=new",
        ),
        (r"$host\t$http_user_agent\t$status", "h\ta b\t-", "host=h|agent=a b"),
        (
            "%{%F %T}t %U%q %D 100%%",
            "2026-03-01 10:00:00 /a?b 17 100%",
            "time=2026-03-01 10:00:00|path=/a?b|request_time_us:17",
        ),
    ] {
        assert_eq!(in_format(format, line), [expected], "{format}");
    }
}

#[test]
fn a_line_of_another_layout_is_kept_raw_and_a_wrong_format_is_refused() {
    let records = in_format("$host $status $request_time", "h 200 0.1\nh x 200 0.1\nh 200\n");
    assert_eq!(records[1..], ["__raw_log__=h x 200 0.1", "__raw_log__=h 200"]);
    assert!(refusal("-", &["line_format=$status $host"], COMBINED).contains("--line-format"));
    for format in ["combined", "%h %j", "%{Referer", "'$host", "${host", "$host\n$status"] {
        let error = options(&[&format!("line_format={format}")]).validate().unwrap_err();
        assert_eq!(error.key, "line_format", "{format}");
    }
}

#[test]
fn logfmt_is_an_input_format() {
    let wide = "a=1 ".repeat(10_001);
    let text = format!("at=2026-03-01T09:00:00Z zone= msg=\"a b\"\npanic: at=work\n{wide}");
    let outcome = read("a.log", &["format=logfmt", "time_field=at"], &text);
    let first = "@2026-03-01T09:00:00Z|at=2026-03-01T09:00:00Z|zone=|msg=a b";
    assert_eq!(outcome.records[..2], [first, "__raw_log__=panic: at=work"]);
    assert_eq!((outcome.counts.unparsed, outcome.counts.over_limit), (2, 1));
    assert!(refusal("a.log", &[], "a=1 b=2\n").ends_with("--format logfmt"));
}

#[test]
fn syslog_brings_its_own_time() {
    let text = "<38>Dec 31 23:00:00 gate sshd[7]: closed\n\
                <165>1 2026-02-01T08:00:00+01:00 db app - - [a@1 path=\"C:\\new\"] up\n\
                <187>12: Feb  3 04:05:06.789: %LINK-3-UPDOWN: down\n\
                <13>no header\nno syslog\n";
    let times = |settings: &[&str]| {
        let outcome = read("a.log", settings, text);
        assert_eq!((outcome.counts.bad_times, outcome.counts.unparsed), (1, 1));
        assert!(outcome.records[1].ends_with(r#"{"a@1":{"path":"C:\\new"}}"#), "{outcome:?}");
        let time = |record: &String| Some(record.strip_prefix('@')?.split_once('|')?.0.to_owned());
        Vec::from_iter(outcome.records.iter().filter_map(time))
    };
    assert_eq!(
        times(&["format=syslog"]),
        ["2025-12-31T23:00:00Z", "2026-02-01T07:00:00Z", "2026-02-03T04:05:06.789Z"]
    );
    assert_eq!(
        times(&["format=syslog", "year=2020", "time_zone=+02:00"]),
        ["2020-12-31T21:00:00Z", "2026-02-01T07:00:00Z", "2020-02-03T02:05:06.789Z"]
    );
    assert!(refusal("a.log", &[], text).ends_with("--format syslog"));
}
