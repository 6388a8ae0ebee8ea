//! JSON, access logs and text, as programs write them and people save them.

use super::*;

const TWO: [&str; 2] = ["a:1|b=é", "a:2|c:[1,{\"d\":\"x y\"}]"];
const TWO_LINES: &str = "{\"a\":1,\"b\":\"é\"}\n{\"a\":2,\"c\":[1,{\"d\":\"x y\"}]}\n";
const ACCESS: &str = "10.0.0.1 - - [01/Mar/2026:10:00:00 +0000] \"GET / HTTP/1.1\" 200 5\n";

#[test]
fn json_lines_read_the_same_however_they_were_saved() {
    let marked = format!("\u{feff}{TWO_LINES}");
    for bytes in [
        TWO_LINES.into(),
        TWO_LINES.trim_end().into(),
        TWO_LINES.replace('\n', "\r\n").into(),
        TWO_LINES.replace('\n', "\r").into(),
        format!("\n \n{}", TWO_LINES.replace('\n', " \n\n\t\n")).into(),
        TWO_LINES.replace('é', "\\u00e9").into(),
        marked.replace("\n{", "\n\u{feff}{").into(),
        format!("\0\0\0\0\0\0\0\0{TWO_LINES}").into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked.replace('\n', "\r\n"), u16::to_be_bytes),
    ] {
        let outcome = read("my café.log", &[], &bytes);
        assert_eq!(outcome.records, TWO, "{bytes:?}");
        assert_eq!(outcome.notices, [""; 0]);
        assert_eq!(outcome.end().unwrap().offset, bytes.len() as u64);
    }
}

#[test]
fn json_arrays_and_pretty_objects_give_the_records_of_json_lines() {
    let values: Vec<serde_json::Value> =
        TWO_LINES.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let pretty = serde_json::to_string_pretty(&values).unwrap();
    for text in [
        serde_json::to_string(&values).unwrap(),
        pretty.replace('\n', "\r\n"),
        pretty.lines().map(str::trim).collect::<Vec<_>>().join("\n"),
        format!("{:#}\n{:#}\n", values[0], values[1]),
        format!("[\n{},\n{},\n", values[0], values[1]),
        TWO_LINES.replace('\n', ""),
    ] {
        assert_eq!(read("a.json", &[], &text).records, TWO, "{text}");
        assert_eq!(read("-", &["format=json"], &text).records, TWO, "{text}");
        assert!(refusal("-", &["format=jsonl"], &text).ends_with("--format json"), "{text}");
    }
    assert_eq!(read("a.json", &[], TWO_LINES).records, TWO);
    assert_eq!(read("a.json", &[], "[ ]\n").counts, Counts::default());
}

#[test]
fn a_broken_document_spoils_no_other() {
    let text = "[\n {\"a\": 1},\n {\n  \"b\": oops,\n  \"c\":\n  {\"d\": 1}\n },\n null,\n \
                {\"cut\": \"sho\n {\"a\": 2},\n {\"e\":";
    let outcome = read("a.json", &[], text);
    let expected = [
        "a:1",
        "__raw_log__={\n  \"b\": oops,\n  \"c\":\n  {\"d\": 1}\n }",
        "__raw_log__=null",
        "__raw_log__={\"cut\": \"sho",
        "a:2",
        "__raw_log__={\"e\":",
    ];
    assert_eq!(outcome.records, expected);
    let lines: Vec<_> = outcome.chunks[0].notices.iter().map(|notice| notice.line).collect();
    assert_eq!(lines, [3, 8, 9, 11]);
}

#[test]
fn numbers_keep_their_digits_and_repeated_keys_their_order() {
    let text =
        r#"{"n":1.10,"n":-0,"big":123456789012345678901234567890,"e":1E+999,"o":{ "k": 1.0 }}"#;
    let expected = r#"n:1.10|n:-0|big:123456789012345678901234567890|e:1E+999|o:{ "k": 1.0 }"#;
    assert_eq!(read("-", &[], text).records, [expected]);
}

#[test]
fn a_line_that_does_not_parse_is_kept_and_named() {
    let outcome = read("app.log", &[], "starting\n{\"a\":\n{\"a\":1}\n\n[1]\n{\"a\":1,}\n");
    let raw = |text| format!("__raw_log__={text}");
    assert_eq!(
        outcome.records,
        [raw("starting"), raw("{\"a\":"), "a:1".into(), raw("[1]"), raw("{\"a\":1,}")]
    );
    assert_eq!((outcome.counts.lines, outcome.counts.unparsed), (6, 4));
    assert_eq!(outcome.notices[1], "app.log:2: the JSON ends too soon; kept as __raw_log__");
    assert_eq!(outcome.notices[3], "app.log:6: not valid JSON at byte 8; kept as __raw_log__");

    for first in ["{\"a\":", "{\"a\":1}{\"a\":2}", "{"] {
        let outcome = read("-", &["format=jsonl"], format!("{first}\n{}", numbered(0..3)));
        assert_eq!(outcome.records, [&raw(first), "n:0", "n:1", "n:2"]);
    }
    let flood = read("-", &[], format!("{}{{}}\n", "no\n".repeat(100_000)));
    assert_eq!((flood.counts.unparsed, flood.notices.len()), (100_000, 5));
}

#[test]
fn a_file_in_which_nothing_parses_is_refused_with_the_format_to_try() {
    for (name, settings, text, fix) in [
        ("a.log", &[][..], ACCESS, "--format access"),
        ("a.json", &[], "// export\n[{\n\"a\": 1,\n\"b\": 2,\n\"c\": 3}]", "--format json"),
        ("a.log", &[], "a;b\n1;2\n3;4\n", "--format csv"),
        ("a.log", &[], "[INFO] started, at last\nstopped\n", "--format text"),
        ("a.log", &[], &"on and on\n".repeat(500_000), "--format text"),
        ("a.log", &["format=json"], "[INFO] started\n", "--format text"),
        ("a.log", &["format=access"], TWO_LINES, "--format jsonl"),
        ("a.csv", &[], TWO_LINES, "--format jsonl"),
        ("a.csv", &[], ACCESS, "--format access"),
        ("a.log", &["pattern=^(?<n>\\d+)$"], "one\ntwo\n", "--pattern"),
        ("a.log", &["multiline=^\\d"], "one\ntwo\n", "--multiline"),
        ("a.log", &["format=text"], "PK\x03\x04\x14\0", "zip"),
        ("a.log", &["format=text"], "a\0b\0c\0\n\0", "--encoding utf-16le"),
        ("a.log", &[], "\0{\0}\0\n", "--encoding utf-16be"),
    ] {
        let advice = refusal(name, settings, text);
        assert!(advice.contains(fix), "{advice}");
    }
    assert_eq!(read("a.csv", &[], "").chunks.len(), 0);
    assert_eq!(read("a.csv", &[], "\n\n").counts.blank, 2);
}

#[test]
fn other_encodings_are_decoded_and_invalid_bytes_are_counted() {
    let latin = b"{\"a\":1}\n{\"b\":\"caf\xe9 \xe9\"}\n";
    let outcome = read("a.log", &[], latin);
    assert_eq!(outcome.records[1], "b=caf\u{fffd} \u{fffd}");
    assert_eq!(outcome.counts.invalid_bytes, 2);
    assert!(
        outcome.notices[0].starts_with("a.log:2: ") && outcome.notices[0].contains("--encoding")
    );
    assert_eq!(read("-", &["encoding=latin-1"], latin).records[1], "b=café é");

    // The second byte of this character is a backslash.
    let outcome = read("-", &["encoding=shift_jis"], b"{\"a\":\"\x95\x5c\"}\n{\"a\":\"\x95\"}");
    assert_eq!(outcome.records, ["a=表", "a=\u{fffd}"]);
    assert_eq!(outcome.counts.invalid_bytes, 1);
    assert_eq!(read("-", &["encoding=utf-16le"], utf16(TWO_LINES, u16::to_le_bytes)).records, TWO);
    assert_eq!(read("-", &["encoding=gbk"], format!("\u{feff}{TWO_LINES}")).records, TWO);
}

#[test]
fn access_logs_are_read_as_real_servers_write_them() {
    const TIME: &str = "01/Mar/2026:10:00:00 +0000";
    const GET: &str = "request=GET / HTTP/1.1|method=GET|path=/|protocol=HTTP/1.1|status:200";
    for (line, expected) in [
        (
            r#"10.0.0.1 - ann [T] "GET / HTTP/1.1" 200 5 "http://a.example/" "curl/8 (x; y)""#,
            "client=10.0.0.1|user=ann|time=T|G|bytes:5|referer=http://a.example/|agent=curl/8 (x; y)",
        ),
        (r#"2001:db8::1 - - [T] "GET / HTTP/1.1" 200 -"#, "client=2001:db8::1|time=T|G"),
        (r#"[::1] id a[b] [T] "GET / HTTP/1.1" 200 -"#, "client=[::1]|ident=id|user=a[b]|time=T|G"),
        (r#"h - Ann Lee [T] "GET / HTTP/1.1" 200 - "-" "-" "-""#, "client=h|user=Ann Lee|time=T|G"),
        (r#"h - - [T] "" 400 0 "-" """#, "client=h|time=T|request=|status:400|bytes:0|agent="),
        (r#"h - - [T] "-" 000 -"#, "client=h|time=T|status=000"),
        (
            r#"h - - [T] "\x16\x03 \xa5\"" 400 -"#,
            r#"client=h|time=T|request=\x16\x03 \xa5\"|status:400"#,
        ),
        (
            r#"h - - [T] "GET /a b\x22\xC3\xA9" 200 - "-" "say \"hi\" \\""#,
            r#"client=h|time=T|request=GET /a b"é|method=GET|path=/a b"é|status:200|agent=say "hi" \"#,
        ),
        (
            r#"h - - [T] "GET / HTTP/1.1" 200 - "-" "a" "10.0.0.9" rt=0.25"#,
            r#"client=h|time=T|G|agent=a|extra="10.0.0.9" rt=0.25"#,
        ),
        (
            r#"a.example:443 10.0.0.1 - - [T] "GET / HTTP/1.1" 200 -"#,
            "vhost=a.example:443|client=10.0.0.1|time=T|G",
        ),
        (
            r#"10.0.0.1, 10.0.0.2 - - [T] "GET / HTTP/1.1" 200 -"#,
            "client=10.0.0.1, 10.0.0.2|time=T|G",
        ),
    ] {
        let line = line.replace("[T]", &format!("[{TIME}]"));
        let expected =
            expected.replace("=T|", &format!("={TIME}|")).replace("|G", &format!("|{GET}"));
        let outcome = read("-", &["format=access", "time_field=time"], &line);
        assert_eq!(outcome.records, [format!("@2026-03-01T10:00:00Z|{expected}")]);
    }
    for line in [
        r#"h - - [T] "GET / HTTP/1.1" 200 5 "-" "cut sho"#,
        r#"h - - [T] "GET / HTTP/1.1" 200"#,
        r#"Mar 1 10:00:00 web nginx: 10.0.0.1 - - [T] "GET / HTTP/1.1" 200 5"#,
    ] {
        let outcome = read("-", &["format=access"], format!("{ACCESS}{line}\n"));
        assert_eq!(outcome.records[1], format!("__raw_log__={line}"));
    }
}

#[test]
fn text_is_untrimmed_and_a_pattern_divides_it() {
    assert_eq!(read("a.TXT", &[], "  one \r\n\ntwo").records, ["content=  one ", "content=two"]);
    assert_eq!(read("a.txt", &[], TWO_LINES).records, TWO);
    let pattern = r"pattern=^(?P<level>[A-Z]+)(?: \[(?<thread>\w+)\])? (?<message>.*)";
    let outcome = read("-", &[pattern], "INFO [main] é\nWARN low\n???\n");
    let expected =
        ["level=INFO|thread=main|message=é", "level=WARN|message=low", "__raw_log__=???"];
    assert_eq!(outcome.records, expected);
}

#[test]
fn a_stack_trace_is_one_record() {
    let text = "  at lost\n2026-03-01 10:00:00,123 failed\r\n  at a\r\n\r\nCaused by: b\n\n\n\
                2026-03-01 10:00:01,000 fine";
    let settings = [r"multiline=^\d{4}-", r"pattern=^(?<t>\d\S+ \S+) (?<m>.*)$", "time_field=t"];
    let outcome = read("-", &settings, text);
    let expected = [
        "__raw_log__=  at lost",
        "@2026-03-01T10:00:00.123Z|t=2026-03-01 10:00:00,123|m=failed\n  at a\n\nCaused by: b",
        "@2026-03-01T10:00:01Z|t=2026-03-01 10:00:01,000|m=fine",
    ];
    assert_eq!(outcome.records, expected);
    assert_eq!((outcome.counts.lines, outcome.counts.continued, outcome.counts.blank), (8, 3, 2));
    assert_eq!(read("-", &settings[..1], text).records[0], "content=  at lost");
}

#[test]
fn a_wrong_setting_is_named() {
    for (settings, key) in [
        (&["pattern=(\\d+)"][..], "pattern"),
        (&["pattern=(?<a>"], "pattern"),
        (&["format=csv", "pattern=(?<a>.)"], "pattern"),
        (&["multiline=["], "multiline"),
        (&["delimiter=;;"], "delimiter"),
        (&["format=jsonl", "delimiter=;"], "delimiter"),
        (&["encoding=utf-9"], "encoding"),
        (&["time_zone=Mars"], "time_zone"),
        (&["time_format=%F"], "time_format"),
        (&["time_field=t", "time_format=%Q"], "time_format"),
        (&["time_field=t", "time_format=yyyy-MM-dd"], "time_format"),
        (&["time_field=t", "time_format=%F %I:%M"], "time_format"),
        (&["time_field=t", "time_format=%F %T %Z"], "time_format"),
    ] {
        assert_eq!(Reader::new(&options(settings), || NOW).unwrap_err().key, key, "{settings:?}");
    }
    assert!("xml".parse::<Format>().unwrap_err().message.contains("jsonl, json, csv"));
}

#[test]
fn numbers_that_are_not_finite_are_read_as_text() {
    let line = r#"{"t":60,"a":NaN,"b":{"c":[Infinity, -Infinity]},"d":"\" NaN"}"#;
    let expected = r#"@1970-01-01T00:01:00Z|t:60|a=NaN|b:{"c":["Infinity", "-Infinity"]}|d=" NaN"#;
    assert_eq!(read("-", &["time_field=t"], line).records, [expected]);
    let pretty = format!("[\n  {},\n  {line}\n]", line.replace(",\"", ",\n    \""));
    assert_eq!(read("-", &["time_field=t"], pretty).records, [expected; 2]);
    assert_eq!(read("-", &[], "{}\n{\"a\":NaNa}\n{\"a\":Inf}").counts.unparsed, 2);
}

#[test]
fn text_outside_a_patterns_match_is_kept() {
    let expected = ["n=1", "n=2|__unmatched__=é", "n=3|__unmatched__=a b c"];
    for settings in [&[r"pattern=(?<n>\d+)"][..], &[r"pattern=(?<n>\d+)", "multiline=."]] {
        assert_eq!(read("a.log", settings, "1 \né 2\n a 3  b c \n").records, expected);
    }
    assert_eq!(read("a.log", &[r"pattern=(?<n>\d+).*"], "3 x\n").records, ["n=3"]);
}
