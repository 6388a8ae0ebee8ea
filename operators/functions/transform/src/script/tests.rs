use logferry_record::{Origin, Timestamp};
use serde_json::json;

use super::compiled::FUNCTIONS;
use crate::Step;
use crate::row::Field;
use crate::tests::*;

#[test]
fn json_literals_are_typed_values() {
    let line = r#"{"i":2,"f":0.5,"b":true,"n":null,"a":[1,"x"],"s":"2"}"#;
    let source = r#". = {"sum": int!(.i) + float!(.f), "not": !bool!(.b), "null": is_null(.n),
                        "second": .a[1], "text": is_string(.s), "at": t'2026-03-01T10:00:00Z'}"#;
    let expected = r#"{"at":"2026-03-01T10:00:00Z","not":false,"null":true,"second":"x","sum":2.5,"text":true}"#;
    check(vrl(source), &[(line, expected)]);
}

#[test]
fn what_is_left_alone_keeps_its_order_and_digits() {
    let kept = r#""z":1.10,"big":123456789012345678901234567890,"e":1E400,"o":{"y": -0,"x":"\u00e9\ud800"},"z":2.50"#;
    for source in
        [".m = 1; .a = 2", ". = merge(., {\"m\": 1, \"a\": 2})", ".m = 1; .a = 2; .z = .z; .o = .o"]
    {
        check(
            vrl(source),
            &[(&format!(r#"{{"m":0,{kept}}}"#), &format!(r#"{{"m":1,{kept},"a":2}}"#))],
        );
    }
}

#[test]
fn a_change_inside_an_object_leaves_its_neighbours_alone() {
    check(
        vrl(".o.b.k = 2; del(.o.gone); .o.new = [1.0]; .o.list[1] = null; .copy = .o.id"),
        &[(
            r#"{"o":{"z":1.10,"gone":1,"b":{"y":1e2,"k":1},"list":[2.50,3],"id":18446744073709551617}}"#,
            r#"{"o":{"z":1.10,"b":{"y":1e2,"k":2},"list":[2.50,null],"id":18446744073709551617,"new":[1.0]},"copy":"18446744073709551617"}"#,
        )],
    );
}

#[test]
fn changing_or_deleting_a_repeated_key_removes_its_earlier_values() {
    let line = r#"{"a":"secret","b":1,"a":"last"}"#;
    check(vrl(".a = upcase!(.a)"), &[(line, r#"{"b":1,"a":"LAST"}"#)]);
    check(vrl("del(.a)"), &[(line, r#"{"b":1}"#)]);
}

#[test]
fn bytes_that_are_not_utf8_come_through() {
    let input = batch_of([vec![Field::text("a", b"\xff\xfe")]]);
    let output = compile(&[vrl(".b = .a")]).unwrap().run(&input);
    let batch = output.batches[0].decode().unwrap();
    let values: Vec<_> = batch.columns().iter().map(|column| column.value(0)).collect();
    assert_eq!(values, [input.columns()[0].value(0); 2]);
}

#[test]
fn the_result_is_none_one_or_many_records() {
    let wrong = "step 1 (vrl): `.` must end as an object or an array of objects";
    check(
        vrl("if .skip == true { abort }; . = .out"),
        &[
            (r#"{"skip":true}"#, ""),
            (r#"{"out":[]}"#, ""),
            (r#"{"out":{"a":1}}"#, r#"{"a":1}"#),
            (r#"{"out":[{"a":1},{}]}"#, "{\"a\":1}\n{}"),
            (r#"{"out":[{"a":1},2]}"#, wrong),
            (r#"{"out":"text"}"#, wrong),
        ],
    );
    check(vrl(".a = 1; if .a == 1 { return 0 }; .b = 2"), &[("{}", r#"{"a":1}"#)]);
}

#[test]
fn a_failure_names_the_call_and_not_the_data() {
    let line = r#"{"card":"4111 1111","zero":0}"#;
    for (source, reason) in [
        (
            ".a = 1\n  .b = 2; .t = upcase(to_string(to_int!(.card)))",
            "to_int failed at line 2, column 33",
        ),
        (".a = .missing || parse_json!(.card)", "parse_json failed at line 1, column 18"),
        ("assert!(false, string!(.card))", "assert failed at line 1, column 1"),
        (".__time__ = .card", "the new __time__ is no time"),
        (".a = to_float!(\"inf\")", "the result holds an infinite number, which JSON cannot"),
    ] {
        check(vrl(source), &[(line, &format!("step 1 (vrl): {reason}"))]);
    }
}

#[test]
fn diagnostics_give_the_line_and_the_column() {
    let message = refusal(vrl(".a = 1\n.b = upcas(.a)"));
    assert!(message.starts_with("function: the VRL program does not compile at line 2, column 6:"));
    assert!(message.contains("did you mean \"upcase\"") && !message.contains('\x1b'), "{message}");
}

#[test]
fn metadata_is_kept_and_is_no_part_of_the_root() {
    let source = ".all = encode_json(.); . = {\"all\": .all, \"m\": [.__time__, .__time_ns_part__, \
                  .__topic__, .__source__, .\"__tag__:host\", .\"__tag__:none\"]}";
    let line = r#"{"all":"{\"a\":1}","m":[1772359200,5,"access","10.1.2.3","web-1",null]}"#;
    assert_eq!(records(&run(&[vrl(source)], &[r#"{"a":1}"#])), [(line.into(), TIME, origin())]);
}

#[test]
fn metadata_can_be_set_and_deleted() {
    let source = r#".__topic__ = "clean"; del(.__source__); del(."__tag__:zone"); del(.__time__)
                    ."__tag__:n" = 7; ."__tag__:host" = "x"; . = [{}, {"__topic__": "own"}]"#;
    let tags = vec![("host".into(), "x".into()), ("n".into(), "7".into())];
    let set =
        |topic: &str| Origin { topic: topic.into(), source: String::new(), tags: tags.clone() };
    let expected = ["clean", "own"].map(|topic| ("{}".to_owned(), TIME, set(topic)));
    assert_eq!(records(&run(&[vrl(source)], &["{}"])), expected);
    for (source, nanos) in [
        (".__time__ = 100", 100_000_000_000),
        (".__time__ = 1.5", 1_500_000_000),
        (".__time_ns_part__ = 9; .__time__ = \"1\"", 1_000_000_009),
        (".__time__ = t'1970-01-01T00:00:02.25Z'", 2_250_000_000),
        (". = {\"__time__\": 3}", 3_000_000_000),
        (". = {\"__time__\": 3}; .__time__ = 4", 4_000_000_000),
    ] {
        let expected = [("{}".into(), Timestamp::from_nanos(nanos), origin())];
        assert_eq!(records(&run(&[vrl(source)], &["{}"])), expected, "{source}");
    }
}

#[test]
fn parameters_are_readable_and_no_record_changes_them_for_the_next() {
    let source =
        ".a = %parameter.list[1]; .b = %parameter.key; %parameter.key = .n; .c = %parameter.key";
    let parameter = table(json!({ "list": [1, 2], "key": "${SECRET}" }));
    let output = run(&[Step::Vrl { source: source.into(), parameter }], &[r#"{"n":1}"#; 2]);
    assert_eq!(outcome(&output), [r#"{"n":1,"a":2,"b":"hunter2(","c":1}"#; 2].join("\n"));
}

#[test]
fn the_log_is_captured_and_bounded() {
    let steps = [vrl("log(.a, level: \"warn\", rate_limit_secs: 0)")];
    let long = json!({ "a": "é".repeat(600) }).to_string();
    let mut lines = vec![r#"{"a":"two\nlines"}"#, &long];
    lines.extend([r#"{"a":{"b":1}}"#; 101]);
    let log = run(&steps, &lines).log;
    let long = format!("warn: {}", "é".repeat(512));
    assert_eq!(log[..3], ["warn: two lines", &long, r#"warn: {"b":1}"#]);
    assert_eq!(log[100..], ["lines left out: 3"]);
    assert_eq!(run(&steps, &["{}"]).log, ["warn: null"]);
}

#[test]
fn no_function_reaches_the_network_the_environment_or_a_file() {
    let names: Vec<_> = FUNCTIONS.iter().map(|function| function.identifier()).collect();
    let excluded = "dns_lookup http_request reverse_dns get_env_var get_hostname get_timezone_name \
                    encode_proto parse_proto parse_etld validate_json_schema";
    for name in excluded.split(' ') {
        assert!(!names.contains(&name), "{name}");
    }
    assert_eq!(names.len(), 196, "read each new function's source before changing this");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, r#"{"A": "a"}"#).unwrap();
    let source =
        format!(r#". = parse_groks!(.a, ["%{{A:a}}"], alias_sources: [{:?}])"#, file.path());
    assert!(refusal(vrl(&source)).contains("alias_sources is disabled"));
}

#[test]
fn hash_functions_agree_with_pythons_hashlib() {
    for (call, digest) in [
        ("md5(text)", "7e0d7f8a5d96c24ffcc840f31bce72b2"),
        ("sha1(text)", "744cb9a9fb3d5583744ea3ece9b4d819d90bdee2"),
        ("sha2(text)", "7f9ead6e776bda80371b1db7bce6481fc17b7cb2ac078cf85dbe21a1f0dc4858"),
        (
            r#"sha2(text, variant: "SHA-256")"#,
            "49915e0d7d4b402e3017d010bc1c0e83cac6c797d6c16e66340fe3268693a6a1",
        ),
        (
            r#"sha3(text, variant: "SHA3-224")"#,
            "8ae5d2b881096d6af68ad67403b35f34313178f6aa0d32b543d93e17",
        ),
        (
            r#"encode_base16(hmac(text, "k"))"#,
            "9266175ac0e5692db793c2ff4b72068c2ba1e41a9e4d3e6ac50f7d2ccf59441b",
        ),
    ] {
        let step = vrl(&format!("text = string!(.a); .a = {call}"));
        check(step, &[(r#"{"a":"ann"}"#, &json!({ "a": digest }).to_string())]);
    }
}

#[test]
fn a_panic_fails_only_its_record() {
    use logferry_runtime::{catch_panic, is_catching_panics};
    assert_eq!(catch_panic(is_catching_panics), Some(true));
    // The vrl crate panics on `%#z`, which chrono can parse but not print.
    let output = run(
        &[vrl(".n = format_timestamp!(t'2026-03-01T00:00:00Z', string!(.n))")],
        &[r#"{"n":"%#z"}"#, r#"{"n":"%Y"}"#],
    );
    assert_eq!(outcome(&output), "{\"n\":\"2026\"}\nstep 1 (vrl): an internal error stopped it");
    assert!(!is_catching_panics());
}

#[test]
fn runaway_programs_and_values_fail_their_record() {
    let source = "list = array!(.a); for_each(list) -> |_i, _v| { for_each(list) -> |_j, _w| { 1; 2; 3; 4; 5; 6; 7; 8; 9 } }";
    let line = json!({ "a": vec![0; 1200] }).to_string();
    check(vrl(source), &[(&line, "step 1 (vrl): one record took more than 10,000,000 operations")]);
    let nested = |depth| format!(r#"{{"a":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    let too_deep = "step 1 (vrl): a value is nested more than 128 levels deep";
    check(
        vrl(".a = [.a]"),
        &[(&nested(127), &nested(128)), (&nested(128), too_deep), (&nested(20_000), too_deep)],
    );
    check(vrl("del(.b)"), &[(&nested(20_000), &nested(20_000))]);
}

#[test]
fn a_timeout_stops_a_loop_and_fails_no_record() {
    let source = r#"text = string!(.text); list = array!(.list); log("started")
        for_each(list) -> |_i, _v| { for_each(list) -> |_j, _w| { text = replace(text, "a", "a") } }"#;
    let line = json!({ "text": "a".repeat(10_000), "list": vec![0; 1000] }).to_string();
    let program = compile(&[vrl(source)]).unwrap();
    let output = program.run_within(&batch(&[&line, &line]), std::time::Duration::from_millis(50));
    assert!(output.timed_out && output.failures.is_empty() && output.batches.is_empty());
    assert_eq!(output.log, ["info: started"]);
}

#[test]
fn exposing_only_the_named_fields_changes_no_result() {
    let statements = [
        ".a = .b",
        "del(.c)",
        ".d.x = 1",
        "del(.d.x, compact: true)",
        "if exists(.a) { .e = del(.b) }",
        "if .c == 1 { abort }",
        ".b, .err = to_int(.a)",
        "for_each([1]) -> |_i, v| { .c = [v, .e] }",
        "if is_array(.e) { . = unnest!(.e); return 0 }",
    ];
    let values = ["1", "1.10", "\"7\"", "null", r#"{"x":2,"a":1.0}"#, r#"{"x":1}"#, "[1,2]"];
    let mut random = fastrand::Rng::with_seed(3);
    let mut record = || {
        let field =
            |_| format!("\"{}\":{}", random.char('a'..='f'), random.choice(values).unwrap());
        format!("{{{}}}", (0..5).map(field).collect::<Vec<_>>().join(","))
    };
    let lines: Vec<_> = (0..60).map(|_| record()).collect();
    let input = batch(&lines.iter().map(String::as_str).collect::<Vec<_>>());
    let mut compared = 0;
    for _ in 0..100 {
        let source = [(); 3].map(|()| random.choice(statements).unwrap()).join("\n");
        let programs =
            ["whole = 0", "whole = ."].map(|first| compile(&[vrl(&format!("{first}\n{source}"))]));
        if let [Ok(narrow), Ok(whole)] = programs {
            assert_eq!(outcome(&narrow.run(&input)), outcome(&whole.run(&input)), "{source}");
            compared += 1;
        }
    }
    assert!(compared > 60, "{compared}");
}

#[test]
fn a_deep_program_runs_or_is_refused_and_never_overflows_the_stack() {
    for (open, middle, close) in [
        ("(", "1", ")"),
        ("[", "1", "]"),
        ("{", "1", "}"),
        ("{\"a\":", "1", "}"),
        ("!", "true", ""),
        ("", "1", "+1"),
        ("", ".b", ".b"),
        ("b=", "1", ""),
        ("if .b==1 {1} else ", "{2}", ""),
    ] {
        let source =
            |levels| format!(".a = {}{middle}{}", open.repeat(levels), close.repeat(levels));
        let output = run(&[vrl(&source(250))], &["{}"]);
        assert_eq!(records(&output).len() + output.failures.len(), 1, "{open}{close}");
        assert!(refusal(vrl(&source(260))).contains("more than 256 levels"), "{open}{close}");
    }
    let calls = format!(".a = {}1{}", "to_string(".repeat(17), ")".repeat(17));
    assert!(refusal(vrl(&calls)).contains("more than 16 calls"));
    // The parser drops what it has built when it meets the mistake.
    assert!(refusal(vrl(&format!("{}true\n)", "!".repeat(262_000)))).contains("VRL program"));
    assert!(refusal(vrl(&"1\n".repeat(140_000))).contains("longer than 256 KiB"));
}
