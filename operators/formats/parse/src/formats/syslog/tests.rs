use logferry_record::parse_time;

use super::*;

fn march() -> Year {
    Year::as_of(parse_time(b"2026-03-02T00:00:00Z").unwrap())
}

fn read_in(line: &str, zone: &str, year: Year) -> String {
    let show = |key: &str, value: Value<'_>| format!("{key}={}", value.bytes.escape_ascii());
    let fields = syslog_fields(line.as_bytes(), zone.parse().ok(), year, show);
    let text = fields.map_or_else(Into::into, |fields| fields.join("|"));
    text.replace("\\\"", "\"").replace(r"\\", r"\").replace("facility=user|severity=info|", "")
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (line, expected) in cases {
        let found = read_in(line, "UTC", march());
        assert_eq!(found.replace("timestamp=2026-03-01T10:00:00Z", "TIME"), *expected, "{line}");
    }
}

#[test]
fn rfc_5424_headers() {
    check(&[
        (
            "<165>1 2026-03-01T11:00:00.000250+01:00 web app 42 ID1 - \u{feff}hello",
            "facility=local4|severity=notice|timestamp=2026-03-01T10:00:00.000250Z|hostname=web|appname=app|procid=42|msgid=ID1|message=hello|version=1",
        ),
        ("<14>1 - - - - - -", "message=|version=1"),
        (
            "61 <14>1 2026-03-01T10:00:00Z host app web.3 - State changed",
            "TIME|hostname=host|appname=app|procid=web.3|message=State changed|version=1",
        ),
        (
            "<14>1 1772359200.0 MX84 flows src=10.0.0.1 dst=10.0.0.2",
            "TIME|hostname=MX84|appname=flows|message=src=10.0.0.1 dst=10.0.0.2",
        ),
        ("<14>1 2026-03-01T10:00:00Z host ap", "the line ends within its header"),
        ("<14>1 2026-02-30T10:00:00Z h a - - - x", NO_SUCH_TIME),
        ("1 2 3 4 5", NOT_SYSLOG),
        ("<192>hello", NOT_SYSLOG),
    ]);
}

#[test]
fn structured_data_is_read_whole_or_stays_in_the_message() {
    let read = |data: &str| read_in(&format!("<14>1 - - - - - {data} text"), "UTC", march());
    for (data, json) in [
        (r#"[a@1 u="HQ\tom" p="\\ \" \]"][b]"#, r#"{"a@1":{"u":"HQ\\tom","p":"\\ \" ]"},"b":{}}"#),
        ("[o ip=\"1\" v=\"\t\" ip=\"2\"]", r#"{"o":{"ip":["1","2"],"v":"\u0009"}}"#),
    ] {
        assert_eq!(read(data), format!("message=text|version=1|structured_data={json}"));
    }
    let many = format!("[a{}]", " k=\"v\"".repeat(300));
    for data in [r#"[a k=v]"#, r#"[a d="D:\" k="v"]"#, r#"[a k="v""#, "[a][a]", "[a]b", "[]", &many]
    {
        assert_eq!(read(data), format!("message={data} text|version=1"));
    }
}

#[test]
fn rfc_3164_and_its_variants() {
    check(&[
        ("Mar  1 10:00:00 web su[7]:   two", "TIME|hostname=web|appname=su|procid=7|message=  two"),
        ("<14>Mar 01 10:00:00 cron: ran", "TIME|appname=cron|message=ran"),
        ("<14> Mar 1 10:00:00 sshd[9]: in", "TIME|appname=sshd|procid=9|message=in"),
        (
            "Mar 1 10:00:00 2026 fe80:: a/b[1] x",
            "TIME|hostname=fe80::|appname=a/b|procid=1|message=x",
        ),
        ("2026-03-01T12:00:00+02:00 h app:x", "TIME|hostname=h|appname=app|message=x"),
        ("2026-03-01 10:00:00 h app: x", "TIME|hostname=h|appname=app|message=x"),
        ("Mar 1 10:00:00 h kernel: [12.5] up", "TIME|hostname=h|appname=kernel|message=[12.5] up"),
        ("Mar 1 10:00:00 h last message again", "TIME|hostname=h|message=last message again"),
        ("Mar 1 10:00:00 fw 1,2026/03/01 10:00,x", "TIME|hostname=fw|message=1,2026/03/01 10:00,x"),
        (r#"Mar 1 10:00:00 h {"a":1}"#, r#"TIME|hostname=h|message={"a":1}"#),
        (
            r#"Mar 1 10:00:00 h a: [o k="v"] x"#,
            r#"TIME|hostname=h|appname=a|message=x|structured_data={"o":{"k":"v"}}"#,
        ),
        ("<14>date=2026-03-01 time=10:00:00", "message=date=2026-03-01 time=10:00:00"),
        ("<14>error: disk full", "message=error: disk full"),
        ("Feb 30 10:00:00 h a: x", NO_SUCH_TIME),
        ("Mar 1 is a Sunday", NOT_SYSLOG),
        ("", NOT_SYSLOG),
    ]);
}

#[test]
fn cisco_devices() {
    check(&[
        (
            "<14>52: Mar  1 10:00:00.000: %LINK-3-UPDOWN: Gi0/1: down",
            "TIME|appname=%LINK-3-UPDOWN|message=Gi0/1: down|sequence=52",
        ),
        (
            "<14>52: sw-1: 000049: *Mar  1 2026 10:00:00 CET: %SYS-5-CONFIG_I: by ann",
            "TIME|hostname=sw-1|appname=%SYS-5-CONFIG_I|message=by ann|sequence=52|log_sequence=000049|zone=CET|clock_unsynced=true",
        ),
        ("<14>7: 1w2d: %SYS-5-X: y", "appname=%SYS-5-X|message=y|sequence=7|uptime=1w2d"),
        ("<14>: 2026 Mar  1 10:00:00 UTC: %ETH-5-UP: y", "TIME|appname=%ETH-5-UP|message=y"),
        (
            "Mar 01 2026 10:00:00 fw : %ASA-4-106023: Deny",
            "severity=warning|TIME|hostname=fw|appname=%ASA-4-106023|message=Deny",
        ),
        ("<14>2026-03-01T10:00:00Z: %FTD-6-1: y", "TIME|appname=%FTD-6-1|message=y"),
        ("<14>%ASA-6-302013: Built", "appname=%ASA-6-302013|message=Built"),
        ("<14>52: something else", "message=52: something else"),
    ]);
}

#[test]
fn other_devices() {
    check(&[
        (
            "<14>81: core-1 RP/0/RSP0/CPU0:Mar  1 10:00:00.000 CET: ifmgr[130]: %PKT-3-UP : Gi0",
            "TIME|hostname=core-1|appname=ifmgr|procid=130|message=%PKT-3-UP : Gi0|sequence=81|zone=CET|node=RP/0/RSP0/CPU0",
        ),
        (
            "<14>81: LC/0/1/CPU0:Mar  1 10:00:00 : fib[7]: full",
            "TIME|appname=fib|procid=7|message=full|sequence=81|node=LC/0/1/CPU0",
        ),
        (
            "<14>Mar  1 2026 18:00:00+08:00 sw %%01SHELL/5/CMD(l)[3]:ran",
            "TIME|hostname=sw|appname=%%01SHELL/5/CMD(l)|procid=3|message=ran",
        ),
        ("2026-03-01 05:00:00 -0500 h app: x", "TIME|hostname=h|appname=app|message=x"),
        ("2026-03-01T11:00:00+0100 h app[1]: x", "TIME|hostname=h|appname=app|procid=1|message=x"),
        ("<14>Mar 1 10:00:00 CEF:0|Acme|Fire wall|", "TIME|appname=CEF|message=0|Acme|Fire wall|"),
        (r#"<14>Mar 1 10:00:00 {"a": 1}"#, r#"TIME|message={"a": 1}"#),
        ("<14>2026:03:01-10:00:00 fw ulogd[1]: x", "message=2026:03:01-10:00:00 fw ulogd[1]: x"),
    ]);
}

#[test]
fn the_zone_and_the_year_complete_a_time() {
    for (line, year, expected) in [
        ("Mar  3 10:00:00 h", march(), "2026-03-03T02:00:00Z"),
        ("Mar  5 10:00:00 h", march(), "2025-03-05T02:00:00Z"),
        ("Feb 29 10:00:00 h", march(), "2024-02-29T02:00:00Z"),
        ("Dec 31 10:00:00.5 UTC h", Year::Given(2019), "2019-12-31T10:00:00.500Z"),
        ("Dec 31 2020 10:00:00 h", Year::Given(2019), "2020-12-31T02:00:00Z"),
    ] {
        let expected = format!("timestamp={expected}|hostname=h|message=");
        assert_eq!(read_in(line, "+08:00", year), expected);
    }
}

/// Each marked word of a random line must be in some field, unless the line is refused.
#[test]
fn no_word_is_lost() {
    let starts = ["<14>1 - ", "<14>", "Mar  1 10:00:00", "<14>5: ", "<14>1 - h a - - [i k=\""];
    let pieces = [
        " ",
        " ",
        ":",
        ": ",
        "[",
        "]",
        "\"",
        "=\"",
        "\\",
        "-",
        "%A-3-B: ",
        "é",
        "Mar  1 10:00:00",
        " UTC",
        "*",
        "/CPU0:",
        "+08:00",
        "\"]",
        "\t",
    ];
    let mut random = fastrand::Rng::with_seed(5);
    let mut read = 0;
    for _ in 0..20_000 {
        let mut line = starts[random.usize(..starts.len())].to_owned();
        let words: Vec<_> = (0..random.u8(..6)).map(|number| format!("w{number}x")).collect();
        for word in &words {
            line.extend((0..random.u8(..4)).map(|_| pieces[random.usize(..pieces.len())]));
            line += word;
        }
        let values = syslog_fields(line.as_bytes(), None, march(), |_, value| {
            if value.kind == Kind::Json {
                serde_json::from_slice::<serde_json::Value>(value.bytes).unwrap();
            }
            String::from_utf8(value.bytes.to_vec()).unwrap()
        });
        if let Ok(values) = values {
            read += 1;
            assert!(words.iter().all(|word| values.concat().contains(word)), "{line}: {values:?}");
        }
    }
    assert!(read > 10_000, "{read}");
}

#[test]
fn a_time_is_written_as_it_is_displayed() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..2000 {
        let unit = 1000i64.pow(random.u32(..4));
        let (time, mut text) = (Timestamp::from_nanos(random.i64(..) / unit * unit), Vec::new());
        time::write(time, &mut text);
        assert_eq!(String::from_utf8(text).unwrap(), time.to_string());
    }
}
