use logferry_record::{BatchBuilder, Origin};
use serde_json::{Value, json};

use crate::row::Field;
use crate::tests::*;

#[track_caller]
fn check_texts(parameter: Value, cases: &[(&str, &str)]) {
    let line = |text| json!({ "a": text }).to_string();
    let lines: Vec<_> = cases.iter().map(|(text, masked)| (line(text), line(masked))).collect();
    let lines: Vec<_> = lines.iter().map(|(text, masked)| (&**text, &**masked)).collect();
    check(template("mask", parameter), &lines);
}

#[test]
fn email_addresses() {
    check_texts(
        json!({}),
        &[
            ("to Ann.O'Neil+x@Mail.Example.co.uk.", "to [email]."),
            ("<a@b.io>,'c@d.org'", "<[email]>,'[email]'"),
            ("josé@exämple.de 张三@例子.中国", "[email] [email]"),
            ("/a?to=bob%40example.com&x=1", "/a?to=[email]&x=1"),
            ("?q=hi%20bob%2Btag%40example%2Ecom%20there", "?q=hi%20[email]%20there"),
            ("?q=hi%20bob@example.com", "?q=hi%20[email]"),
            ("?next=%2Fa%3Fto%3Dbob%2540example.com", "?next=%2Fa%3Fto%3D[email]"),
            (r"\x22bob@example.com\x22 bob\u0040example.com", r"\x22[email]\x22 [email]"),
            ("LIKE '%dave@example.com%'", "LIKE '[email]%'"),
        ],
    );
}

#[test]
fn card_numbers() {
    check_texts(
        json!({}),
        &[
            ("4111111111111111", "[card]"),
            ("4222222222222 2223003122003222 6205500000000000004", "[card] [card] [card]"),
            ("pan=5555-5555-5555-4444;3782 822463 10005", "pan=[card];[card]"),
            ("12 2026 4111 1111 1111 1111 123", "12 2026 [card] 123"),
            ("card4111111111111111x", "card[card]x"),
            ("?n=4111+1111+1111+1111&m=4111%201111%201111%201111", "?n=[card]&m=[card]"),
            ("LIKE '%4111111111111111%'", "LIKE '%[card]%'"),
        ],
    );
}

#[test]
fn cards_in_other_groupings() {
    check_texts(
        json!({}),
        &[
            ("5555.5555.5555.4444, 3782.822463.10005.", "[card], [card]."),
            ("5555\u{a0}5555\u{202f}5555\u{2009}4444", "[card]"),
            ("5555\u{2011}5555\u{2013}5555 4444", "[card]"),
            (r"5555&nbsp;5555\u00a05555%C2%A04444", "[card]"),
            ("55555555.55554444 5555.5555 5555.4444", "55555555.55554444 5555.5555 5555.4444"),
        ],
    );
}

#[test]
fn escapes_and_colour_codes_hide_nothing_and_stay() {
    check_texts(
        json!({}),
        &[
            ("no#012198.51.100.9#0115555555555554444#015", "no#012198.51.100.0#011[card]#015"),
            ("to#012ann@example.com#0121.2.3.4", "to#012[email]#0121.2.3.0"),
            (
                r"a\n2001:db8:a:b:c:d:e:f\tann@example.com\012b@c.io",
                r"a\n2001:db8:a::\t[email]\012[email]",
            ),
            (r"ann\\u0040example.com ann\@\u4f8b.com 10\.1\.2\.3", "[email] [email] 10.1.2.0"),
            ("ann&#64;example.com ann&amp;#x40;example.com", "[email] [email]"),
            ("to\x1b[1;32mann@example.com\x1b[0m!", "to\x1b[1;32m[email]\x1b[0m!"),
            ("#033[31m2001:db8:a:b:c:d:e:f#033[m", "#033[31m2001:db8:a::#033[m"),
            ("ip\x1b[1m%2532001:db8:a:b:c:d:e:f", "ip\x1b[1m2001:db8:a::"),
            (r"\u001b[4mann@example.com", r"\u001b[4m[email]"),
            ("\x1b[31m\x1b[Kann\x1b[m\x1b[K@example.com", "\x1b[31m\x1b[K[email]"),
            (r"C:\temp\new #123 &#65; \x1b[0m", r"C:\temp\new #123 &#65; \x1b[0m"),
        ],
    );
}

#[test]
fn no_uuid_changes() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut text = String::new();
    for _ in 0..3000 {
        // Letters are rare here, so that many of the groups are those of a card.
        let mut digit = || random.choice(b"0123456789444555a").map(|&it| char::from(it)).unwrap();
        let groups = [8, 4, 4, 4, 12].map(|length| String::from_iter((0..length).map(|_| digit())));
        text += random.choice([" ", " #", " %", "-", " 4111 "]).unwrap();
        text += &groups.join("-");
    }
    let beside = "41111111-1111-1111-8000-000000000000 4111-1111-1111-1111";
    let masked = "41111111-1111-1111-8000-000000000000 [card]";
    check_texts(json!({}), &[(&text, &text), (beside, masked)]);
}

#[test]
fn metadata_is_searched_when_asked() {
    let tags =
        [("to", "a@b.io"), ("to", "c@d.io"), ("e@f.io", "1"), ("id", "7"), ("own", "g@h.io")];
    let tags = tags.map(|(name, value)| (name.into(), value.into())).into();
    let origin = Origin { topic: "for a@b.io".into(), source: "10.1.2.3".into(), tags };
    let mut builder = BatchBuilder::default();
    builder.push(Some(TIME), &origin, [("a", logferry_record::Value::text("x"))]);
    let batch = builder.finish().unwrap().decode().unwrap();
    let masked = |parameter| {
        records(&compile(&[template("mask", parameter)]).unwrap().run(&batch)).remove(0).2
    };
    assert_eq!(masked(json!({})), origin);
    let Origin { topic, source, tags } = masked(
        json!({ "metadata": true, "except": "__tag__:own", "hash": "__tag__:id", "hash_key": "k" }),
    );
    assert_eq!([topic, source], ["for [email]", "10.1.2.0"]);
    let tags = tags.iter().map(|(name, value)| format!("{name}={value:.7}"));
    let expected = ["to=[email]", "to=[email]", "[email]=1", "id=9c737d1", "own=g@h.io"];
    assert_eq!(Vec::from_iter(tags), expected);
}

#[test]
fn ip_addresses() {
    check_texts(
        json!({}),
        &[
            ("from 203.0.113.77:443, 010.001.002.003.", "from 203.0.113.0:443, 10.1.2.0."),
            ("203.0.113.77.50312 > x", "203.0.113.0.50312 > x"),
            ("2001:DB8:a:b:c:d:e:f", "2001:db8:a::"),
            ("[2001:db8:a:b::1]:443 fe80::1%eth0", "[2001:db8:a::]:443 fe80::%eth0"),
            ("client:2001:db8:a:b::1:50312.", "client:2001:db8:a:::50312."),
            ("::ffff:203.0.113.77", "::ffff:203.0.113.0"),
            (
                "?ip=2001%3Adb8%3Aa%3Ab%3A%3A1&v4=%20203.0.113.77",
                "?ip=2001:db8:a::&v4=%20203.0.113.0",
            ),
        ],
    );
    let both = "203.0.113.77 2001:db8:a:b::1";
    for (v4, v6, masked) in [(12, 20, "203.0.0.0 2001::"), (0, 0, "0.0.0.0 ::"), (32, 128, both)] {
        check_texts(json!({ "ipv4_prefix": v4, "ipv6_prefix": v6 }), &[(both, masked)]);
    }
}

#[test]
fn lookalikes_are_left_alone() {
    let texts = [
        "left-pad@1.3.0 @handle root@localhost 100% 50%25",
        "4111111111111112 1772359200006 20260301100006 0.4111111111111111",
        "ab4111111111111111cdef0123456789 41111111111111110000",
        "1.2.3 1.3.6.1.4.1.9 Chrome/119.0.6045.105 999.1.1.1",
        "01/Mar/2026:10:00:00 std::bad_alloc Face::add a :: b 00:1a:2b:3c:4d:5e",
        "00:1a:2b:3c:4d:5e:6f:70:81:92:a3:b4:c5:d6:e7:f8",
    ];
    check_texts(json!({}), &texts.map(|text| (text, text)));
}

#[test]
fn patterns_and_overlaps() {
    check_texts(
        json!({ "patterns": [r"\d{3}-\d\d-\d{4}", r"token=(?<mask>[^&]*)", r"113\.77 x"] }),
        &[
            ("ssn 078-05-1120", "ssn [redacted]"),
            ("?token=abc&b=1&token=", "?token=[redacted]&b=1&token="),
            ("?u=token%3Dabc", "?u=token%3D[redacted]"),
            ("token=a bob@example.com!", "token=[redacted]"),
            ("4111111111111111@example.com", "[email]"),
            ("203.0.113.77 x.", "[redacted]."),
        ],
    );
    let text = "a@b.io 4111111111111111 10.1.2.3";
    check_texts(json!({ "replacement": "$0", "ip": false }), &[(text, "$0 $0 10.1.2.3")]);
    check_texts(
        json!({ "email": false, "card": false }),
        &[(text, "a@b.io 4111111111111111 10.1.2.0")],
    );
}

#[test]
fn nested_values_numbers_keys_and_repeats_are_searched() {
    check(
        template("mask", json!({})),
        &[
            (
                r#"{"o":{"z":1.10,"l":[{"m":"a\u0040b.io\n"},4111111111111111,null],"c@d.io":true}}"#,
                r#"{"o":{"z":1.10,"l":[{"m":"[email]\n"},"[card]",null],"[email]":true}}"#,
            ),
            (
                r#"{"n":4111111111111111,"m":"a@b.io","m":"x","c@d.io":1,"o":{"b": 1.0}}"#,
                r#"{"n":"[card]","m":"[email]","m":"x","[email]":1,"o":{"b": 1.0}}"#,
            ),
        ],
    );
    let program = compile(&[template("mask", json!({}))]).unwrap();
    let output = program.run(&batch_of([vec![Field::text("a", b"\xff jos\xe9@b.io")]]));
    assert_eq!(output.batches[0].decode().unwrap().columns()[0].value(0).bytes, b"\xff [email]");
}

#[test]
fn fields_can_be_chosen() {
    let line = r#"{"a":"a@b.io","u":[{"m":"a@b.io","n":"a@b.io"}]}"#;
    for (parameter, masked) in [
        (json!({ "fields": "a" }), r#"{"a":"[email]","u":[{"m":"a@b.io","n":"a@b.io"}]}"#),
        (json!({ "fields": "u.m" }), r#"{"a":"a@b.io","u":[{"m":"[email]","n":"a@b.io"}]}"#),
        (json!({ "except": ["a", "u.m"] }), r#"{"a":"a@b.io","u":[{"m":"a@b.io","n":"[email]"}]}"#),
    ] {
        let output = run(&[template("mask", parameter)], &[line]);
        assert_eq!(records(&output), [(masked.into(), TIME, origin())]);
    }
    let output = run(&[template("mask", json!({ "fields": "__source__" }))], &["{}"]);
    assert_eq!(records(&output)[0].2.source, "10.1.2.0");
}

#[test]
fn the_hash_is_hmac_sha256() {
    // Test case 2 of RFC 4231.
    let (text, key) = ("what do ya want for nothing?", "Jefe");
    let digest = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";
    let line =
        |value| json!({ "id": value, "u": { "ids": [value, null], "other": text } }).to_string();
    let step = template("mask", json!({ "hash": ["id", "u.ids"], "hash_key": key }));
    check(step.clone(), &[(&line(text), &line(digest))]);
    let hashed = records(&run(&[step], &[r#"{"id":42}"#, r#"{"id":"42"}"#]));
    assert_eq!(hashed[0], hashed[1]);
}

#[test]
fn what_cannot_be_searched_does_not_pass() {
    let deep = format!(r#"{{"a":{}"a@b.io"{}}}"#, "[".repeat(129), "]".repeat(129));
    let reason = "step 1 (mask): a value is nested more than 128 levels deep";
    check(template("mask", json!({})), &[(&deep, reason)]);
    let encoded = |layers: usize| format!("to bob%{}40example.com", "25".repeat(layers - 1));
    check_texts(json!({}), &[(&encoded(8), "to [email]"), (&encoded(9), "[redacted]")]);
}

#[test]
fn no_planted_secret_survives_its_surroundings() {
    let secrets = [
        ("quincy@example.org", "quincy"),
        ("5555555555554444", "5555"),
        ("5555 5555 5555 4444", "4444"),
        ("198.51.100.177", "177"),
        ("2001:db8:1:9999:2:3:4:8888", "8888"),
        ("2001:db8:1:9999::8888", "9999"),
    ];
    let joints = [" ", ",", "=", "/", "\"", "é", "%20", "%2C", " 12 ", "; x:", "\n", "|%"];
    let program = compile(&[template("mask", json!({}))]).unwrap();
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..500 {
        let mut text = String::new();
        for _ in 0..3 {
            text += random.choice(joints).unwrap();
            for byte in random.choice(secrets).unwrap().0.bytes() {
                let escaped = !text.ends_with('%') && !text.contains("|%") && random.u8(..8) == 0;
                text += &if escaped { format!("%{byte:02X}") } else { char::from(byte).into() };
            }
        }
        let masked = outcome(&program.run(&batch_of([vec![Field::text("a", text.as_str())]])));
        assert!(secrets.iter().all(|(_, mark)| !masked.contains(mark)), "{text:?} gave {masked}");
    }
}

#[test]
fn settings_that_would_mask_nothing_are_refused() {
    for (parameter, message) in [
        (json!({ "hash": "a" }), "hash_key: hash needs a key, such as \"${KEY}\""),
        (json!({ "hash": "a", "hash_key": "" }), "hash_key: it must be text that is not empty"),
        (json!({ "hash_key": "k" }), "hash: name the fields that hash_key is for"),
        (json!({ "fields": [] }), "fields: name a field, or leave this out to search them all"),
        (json!({ "fields": "__time__" }), "fields: a record's time cannot be masked"),
        (json!({ "ipv4_prefix": 33 }), "ipv4_prefix: it must be a whole number from 0 to 32"),
        (json!({ "email": "no" }), "email: it must be true or false"),
        (
            json!({ "email": false, "card": false, "ip": false }),
            "patterns: nothing would be masked; turn a rule on",
        ),
    ] {
        assert_eq!(refusal(template("mask", parameter)), format!("parameter.{message}"));
    }
}
