use serde_json::{Value, json};

use crate::tests::*;

fn content(text: &str) -> String {
    json!({ "content": text }).to_string()
}

/// An expected value that is no object is the reason of a failure.
#[track_caller]
fn check_texts(parameter: Value, cases: &[(&str, &str)]) {
    let expected =
        |it: &str| if it.starts_with('{') { it.into() } else { format!("step 1 (parse): {it}") };
    let lines: Vec<(_, String)> =
        cases.iter().map(|(text, it)| (content(text), expected(it))).collect();
    let lines: Vec<_> = lines.iter().map(|(line, expected)| (&**line, &**expected)).collect();
    check(template("parse", parameter), &lines);
}

#[test]
fn access_logs() {
    check_texts(
        json!({ "format": "access" }),
        &[
            (
                "203.0.113.9 - ann [01/Mar/2026:10:00:00 +0100] \"GET /a?b=1 HTTP/1.1\" 200 512 \"http://example.com/\" \"curl/8\"\r\n",
                r#"{"client":"203.0.113.9","user":"ann","time":"01/Mar/2026:10:00:00 +0100","request":"GET /a?b=1 HTTP/1.1","method":"GET","path":"/a?b=1","protocol":"HTTP/1.1","status":200,"bytes":512,"referer":"http://example.com/","agent":"curl/8"}"#,
            ),
            (
                r#"::1 - - [01/Mar/2026:10:00:00 +0000] "-" 408 -"#,
                r#"{"client":"::1","time":"01/Mar/2026:10:00:00 +0000","status":408}"#,
            ),
            (
                r#"example.com:80 10.0.0.1, 10.0.0.2 id - [t] "GET /a b" 000 0 "\x16\x03" "a \"b\" \xC3\xA9" rt=0.1"#,
                r#"{"vhost":"example.com:80","client":"10.0.0.1, 10.0.0.2","ident":"id","time":"t","request":"GET /a b","method":"GET","path":"/a b","status":"000","bytes":0,"referer":"\\x16\\x03","agent":"a \"b\" é","extra":"rt=0.1"}"#,
            ),
            (
                r#"::1 - Ann Lee [t] "hello" 400 5 "-" "-" "-""#,
                r#"{"client":"::1","user":"Ann Lee","time":"t","request":"hello","status":400,"bytes":5}"#,
            ),
            (r#"Mar 1 web nginx: ::1 - - [t] "-" 200 5"#, "the text is not an access log line"),
            ("hello", "the text is not an access log line"),
        ],
    );
}

#[test]
fn regular_expressions() {
    check_texts(
        json!({ "format": "regex", "pattern": [r"^(?<z>\d+)(?: (?<a>\w+))?$", r"^(?P<other>x.*)"] }),
        &[
            ("007 é", r#"{"z":"007","a":"é"}"#),
            ("1", r#"{"z":"1"}"#),
            ("xy", r#"{"other":"xy"}"#),
            ("y", "the text matches no pattern"),
        ],
    );
}

#[test]
fn grok() {
    let pattern =
        "^%{LOGLEVEL:level} (?:%{ORDER:id}|%{IP:id}) %{NOTSPACE:count:int} %{NUMBER:cost:float}";
    check_texts(
        json!({ "format": "grok", "pattern": pattern, "definitions": { "ORDER": "o-[0-9]+" } }),
        &[
            ("WARN o-12 007 1.5", r#"{"level":"WARN","id":"o-12","count":7,"cost":1.5}"#),
            ("INFO 10.0.0.1 -1 2", r#"{"level":"INFO","id":"10.0.0.1","count":-1,"cost":2.0}"#),
            ("INFO o-1 x 2", "a capture is not of the type that the pattern gives it"),
            ("nothing", "the text matches no pattern"),
        ],
    );
}

#[test]
fn a_dot_spans_lines_and_unmatched_text_is_kept() {
    for (format, whole, part, commented) in [
        ("regex", r"^(?<l>[A-Z]+) (?<m>.*)", r"id=(?<id>\d+)|^(?<x>x)", r"(?x) (?<id>\d+) # it"),
        ("grok", "^%{WORD:l} %{GREEDYDATA:m}", "id=%{INT:id}|^(?<x>x)", "(?x) %{INT:id} # it"),
    ] {
        let with = |pattern| json!({ "format": format, "pattern": pattern });
        check_texts(
            with(whole),
            &[("E bad\n\tat a\n\nb\n", r#"{"l":"E","m":"bad\n\tat a\n\nb"}"#)],
        );
        check_texts(
            with(part),
            &[
                (" id=7 ", r#"{"id":"7"}"#),
                ("é id=7 and\nmore", r#"{"id":"7","__unmatched__":"é and\nmore"}"#),
                ("xy", r#"{"x":"x","__unmatched__":"y"}"#),
            ],
        );
        check_texts(with(commented), &[("7", r#"{"id":"7"}"#)]);
        let mut keeping = with(part);
        keeping["keep_field"] = json!(true);
        check_texts(keeping, &[("a id=7", r#"{"content":"a id=7","id":"7"}"#)]);
        let after_another = r#"{"content":"b id=7","__unmatched__":"a"}"#;
        check(
            template("parse", with(part)),
            &[(after_another, r#"{"id":"7","__unmatched__":"a b"}"#)],
        );
    }
}

#[test]
fn access_logs_in_the_servers_own_layout() {
    check_texts(
        json!({ "format": "access", "line_format": "$remote_addr $status $request_time" }),
        &[
            ("::1 200 0.25", r#"{"client":"::1","status":200,"request_time":0.25}"#),
            ("::1 fine 0.25", "the text is not an access log line"),
        ],
    );
}

#[test]
fn json_objects() {
    let wrong = "the text is not a JSON object";
    check_texts(
        json!({ "format": "JSON" }),
        &[
            (
                "\u{feff} {\"z\":1.10,\"\\u00e9\":\"a\\nb\",\"o\":{\"y\":\r\n123456789012345678901234567890,\"x\":null}}",
                r#"{"z":1.10,"é":"a\nb","o":{"y":123456789012345678901234567890,"x":null}}"#,
            ),
            (
                r#"{"a":NaN,"b":[-Infinity],"c":"NaN"}"#,
                r#"{"a":"NaN","b":["-Infinity"],"c":"NaN"}"#,
            ),
            ("[1]", wrong),
            (r#"{"a":1} x"#, wrong),
            (r#"{"a":01}"#, wrong),
        ],
    );
    let line = content(r#"{"__time_ns_part__":7,"__time__":"60","__topic__":"t","a":1}"#);
    let (line, time, origin) =
        records(&run(&[template("parse", json!({ "format": "json" }))], &[&line])).remove(0);
    assert_eq!((&*line, time.nanos(), &*origin.topic), (r#"{"a":1}"#, 60_000_000_007, "t"));
}

#[test]
fn delimited_values() {
    check_texts(
        json!({ "format": "delimited", "columns": ["z", "a", "m"] }),
        &[
            (r#"007,"x,""y""","#, r#"{"z":"007","a":"x,\"y\"","m":""}"#),
            (r#"5" disk, b,"""#, r#"{"z":"5\" disk","a":" b","m":""}"#),
            ("1,2", "the text has fewer values than there are columns"),
            ("1,2,3,", "the text has more values than there are columns"),
            (r#"1,2,"3"#, "a quote is not closed"),
            (r#"1,"2"x,3"#, "text follows a closing quote"),
        ],
    );
    let parameter =
        json!({ "format": "delimited", "columns": ["a", "b"], "delimiter": "||", "quote": "" });
    check_texts(parameter, &[(r#""x|y||z"#, r#"{"a":"\"x|y","b":"z"}"#)]);
}

#[test]
fn keys_and_values() {
    let long = format!("a={}", "x".repeat(256 << 10));
    check_texts(
        json!({ "format": "key-value" }),
        &[
            (
                r#" z=007  m="a \"b\" c=d" e= u=/?a=1 flag "#,
                r#"{"e":"","flag":true,"m":"a \"b\" c=d","u":"/?a=1","z":"007"}"#,
            ),
            ("a=1 a=2", r#"{"a":["1","2"]}"#),
            (r#"a=1 pin="cut in ha"#, "a quote is not closed"),
            (r#"a="'tis" b="\"x" c=5""#, r#"{"a":"'tis","b":"\"x","c":"5\""}"#),
            ("plain words", "the text is not a list of keys and values"),
            (&long, "a text of keys and values may have at most 256 KiB"),
        ],
    );
    let parameter = json!({ "format": "key_value", "delimiter": ";", "separator": ":" });
    check_texts(parameter, &[("a: 1; b : x y;c:", r#"{"a":"1","b":"x y","c":""}"#)]);
}

#[test]
fn syslog_lines() {
    check_texts(
        json!({ "format": "syslog", "time_zone": "+08:00" }),
        &[
            (
                r#"<165>1 2026-03-01T10:00:00.5+01:00 web app 42 ID1 [meta@1 b="x\]" a="y"] hello"#,
                r#"{"facility":"local4","severity":"notice","timestamp":"2026-03-01T09:00:00.500Z","hostname":"web","appname":"app","procid":"42","msgid":"ID1","message":"hello","version":1,"structured_data":{"meta@1":{"b":"x]","a":"y"}}}"#,
            ),
            (
                "<34>Dec 31 23:00:00 web su[7]: failed",
                r#"{"facility":"auth","severity":"crit","timestamp":"2025-12-31T15:00:00Z","hostname":"web","appname":"su","procid":"7","message":"failed"}"#,
            ),
            (
                "Mar  1 2020 10:00:00 web cron: ran",
                r#"{"timestamp":"2020-03-01T02:00:00Z","hostname":"web","appname":"cron","message":"ran"}"#,
            ),
            ("hello", "the text is not a syslog line"),
        ],
    );
}

#[test]
fn logfmt_lines() {
    check_texts(
        json!({ "format": "logfmt" }),
        &[
            (r#"z=007 pod= m="a b" hot"#, r#"{"z":"007","pod":"","m":"a b","hot":true}"#),
            (r#"m="cut"#, "a quote is not closed"),
        ],
    );
}

#[test]
fn syslog_and_time_format_agree_on_a_missing_year() {
    for (year, expected) in [(None, "2025-07-04T10:00:00Z"), (Some(2019), "2019-07-04T10:00:00Z")] {
        for (mut parameter, text) in [
            (json!({ "format": "syslog", "time_field": "timestamp" }), "Jul  4 10:00:00 h a: m"),
            (
                json!({ "format": "logfmt", "time_field": "t", "time_format": "%b %e %T" }),
                r#"t="Jul  4 10:00:00""#,
            ),
        ] {
            if let Some(year) = year {
                parameter["year"] = json!(year);
            }
            let output = run(&[template("parse", parameter)], &[&content(text)]);
            assert_eq!(records(&output)[0].1.to_string(), expected);
        }
    }
}

#[test]
fn the_parsed_field_goes_and_the_others_stay() {
    let line = r#"{"a":0,"raw":"{\"a\":1}","b":1.10}"#;
    let parse = |name: &str, value| {
        template("parse", json!({ "format": "json", "field": "raw", name: value }))
    };
    check(parse("keep_field", json!(true)), &[(line, r#"{"raw":"{\"a\":1}","b":1.10,"a":1}"#)]);
    check(
        parse("on_error", json!("fail")),
        &[
            (line, r#"{"b":1.10,"a":1}"#),
            (r#"{"raw":{"raw":2}}"#, r#"{"raw":2}"#),
            ("{}", "step 1 (parse): the field to parse is missing"),
        ],
    );
    let half = r#"{"raw":"{\"__topic__\":\"t\",\"__time__\":\"x\"}"}"#;
    let kept = records(&run(&[parse("on_error", json!("keep"))], &[half]));
    assert_eq!(kept, [(half.into(), TIME, origin())]);
    check(parse("on_error", json!("drop")), &[(half, "")]);
}

#[test]
fn a_field_sets_the_time() {
    for (text, format, expected) in [
        ("01/Jul/2026:10:00:00 +0100", None, "2026-07-01T09:00:00Z"),
        ("2026-07-01 10:00:00.25", None, "2026-07-01T08:00:00.250Z"),
        ("01.07.2026 10:00", Some("%d.%m.%Y %H:%M"), "2026-07-01T08:00:00Z"),
        ("01.07.2026 10:00 -0100", Some("%d.%m.%Y %H:%M %z"), "2026-07-01T11:00:00Z"),
        ("01.07.2026", Some("%d.%m.%Y"), "2026-06-30T22:00:00Z"),
        ("01.07.2026 10h", Some("%d.%m.%Y %Hh"), "2026-07-01T08:00:00Z"),
        ("1.7.26 10:00:00.25", Some("%d.%m.%y %T.%f"), "2026-07-01T08:00:00.250Z"),
        ("1.7.26 10:00:00:25", Some("%d.%m.%y %T:%f"), "2026-07-01T08:00:00.250Z"),
        ("60", Some("%s"), "1970-01-01T00:01:00Z"),
        ("01/07/2026", None, "step 1 (parse): the time field holds no time; see time_format"),
    ] {
        let mut parameter = json!({ "format": "delimited", "columns": "t", "time_field": "t", "time_zone": "Europe/Berlin" });
        if let Some(format) = format {
            parameter["time_format"] = json!(format);
        }
        let output = run(&[template("parse", parameter)], &[&content(text)]);
        let time = records(&output).first().map(|(_, time, _)| time.to_string());
        assert_eq!(time.unwrap_or_else(|| outcome(&output)), expected);
    }
}

#[test]
fn wrong_settings_are_refused() {
    for (parameter, message) in [
        (json!({}), "format: give one of access, regex, grok, json, delimited, key_value, syslog"),
        (json!({ "format": "jsno" }), "format: it is none of the choices: the nearest is \"json\""),
        (json!({ "format": "json", "pattern": "x" }), "pattern: this format does not use it"),
        (json!({ "format": "regex" }), "pattern: give a pattern"),
        (json!({ "format": "regex", "pattern": "(x)" }), "pattern: a pattern must name what it"),
        (json!({ "format": "grok", "pattern": "%{NOPE:a}" }), "pattern: it is not valid grok"),
        (json!({ "format": "grok", "pattern": "%{INT:a:x}" }), "pattern: the type after a name"),
        (json!({ "format": "delimited" }), "columns: name each value, in order"),
        (json!({ "format": "json", "time_format": "%F" }), "time_format: it needs a time_field"),
        (
            json!({ "format": "json", "time_format": "%Q" }),
            "time_format: it cannot be used: \"%Q\" has an unknown % code",
        ),
        (
            json!({ "format": "json", "time_format": "%T,%f" }),
            "time_format: it cannot be used: \"%T,%f\" does not give a whole time",
        ),
        (
            json!({ "format": "json", "time_format": "%T %Z" }),
            "time_format: it cannot be used: \"%T %Z\" has %Z",
        ),
        (json!({ "format": "json", "time_zone": "Mars" }), "time_zone: it is unknown: \"Mars\""),
    ] {
        let refusal = refusal(template("parse", parameter));
        assert!(refusal.starts_with(&format!("parameter.{message}")), "{refusal}");
    }
}
