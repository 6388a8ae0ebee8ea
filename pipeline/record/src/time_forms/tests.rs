//! Each spelling, what is not one, and agreement with chrono.

use chrono::FixedOffset;

use super::*;

fn read(text: &str) -> Option<String> {
    parse_time(text.as_bytes()).map(|time| time.to_string())
}

#[test]
fn spellings_of_one_second_agree() {
    for text in [
        "2026-03-01T10:00:00Z",
        "2026-03-01t10:00:00z",
        "2026-03-01T18:00:00+08:00",
        "2026-03-01 04:30:00 -0530",
        "2026-03-01 11:00:00+01",
        "2026-03-01 10:00:00 UTC",
        "2026-03-01 18:00:00 GMT+8",
        "2026-03-01 11:00:00 +0100 CET",
        "2026/3/1 10:00",
        " 2026.03.01 10:00:00 ",
        "20260301T100000Z",
        "20260301100000",
        "01/Mar/2026:03:00:00 -0700",
        "[01/Mar/2026:10:00:00 +0000]",
        "01-MAR-2026 10:00:00",
        "Sun, 1 Mar 2026 10:00:00 GMT",
        "Sun Mar  1 10:00:00 2026",
        "Sun Mar 01 10:00:00 UTC 2026",
        "Sun Mar 1 11:00:00 2026 +0100",
        "March 1, 2026 10:00:00 AM",
        "1772359200",
        "1772359200000",
        "1772359200000000",
        "1772359200000000000",
        "1.7723592e+09",
    ] {
        assert_eq!(read(text).as_deref(), Some("2026-03-01T10:00:00Z"), "{text}");
    }
}

#[test]
fn fractions_keep_every_digit_to_the_nanosecond() {
    for (text, time) in [
        ("2026-03-01 10:00:00,123", "2026-03-01T10:00:00.123Z"),
        ("2026-03-01T10:00:00.1234567899Z", "2026-03-01T10:00:00.123456789Z"),
        ("1772359200.123456789", "2026-03-01T10:00:00.123456789Z"),
        ("1772359200123.5", "2026-03-01T10:00:00.123500Z"),
        ("-0.5", "1969-12-31T23:59:59.500Z"),
        ("1234.5", "1970-01-01T00:20:34.500Z"),
        ("0", "1970-01-01T00:00:00Z"),
        ("2026-03-01", "2026-03-01T00:00:00Z"),
        ("2026-03-01 12:05:00 am", "2026-03-01T00:05:00Z"),
        ("2016-12-31T23:59:60Z", "2017-01-01T00:00:00Z"),
    ] {
        assert_eq!(read(text).as_deref(), Some(time), "{text}");
    }
}

#[test]
fn what_would_need_a_guess_is_not_a_time() {
    for text in [
        "",
        "-",
        "01/02/2026",
        "13/02/2026 10:00:00",
        "01.02.2026",
        "26-03-01 10:00:00",
        "Mar  1 10:00:00",
        "2026-03-01 10:00:00 CST",
        "2026-02-30",
        "2026-03-01T24:00:00Z",
        "2026-03-01T10:00:00Zulu",
        "2026-03-01T10:00:00.Z",
        "9999-01-01",
        "20260301",
        "202603011000",
        "99999999999999999999",
        "1e99",
    ] {
        assert_eq!(read(text), None, "{text}");
    }
}

#[test]
fn a_zone_applies_only_where_none_is_written() {
    let berlin = "Europe/Berlin".parse().ok();
    let read = |text: &str| parse_time_in(text.as_bytes(), berlin).map(|time| time.to_string());
    assert_eq!(read("2026-07-01 12:00:00").unwrap(), "2026-07-01T10:00:00Z");
    assert_eq!(read("2026-07-01 12:00:00Z").unwrap(), "2026-07-01T12:00:00Z");
    assert_eq!(read("1772359200").unwrap(), "2026-03-01T10:00:00Z");
    assert_eq!(read("2026-10-25 02:30:00").unwrap(), "2026-10-25T00:30:00Z");
    assert_eq!(read("2026-03-29 02:30:00"), None);
}

#[test]
fn what_chrono_prints_reads_back_and_damage_never_panics() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let time = Timestamp::from_nanos(rng.i64(-(1 << 62)..1 << 62));
        let zone = FixedOffset::east_opt(rng.i32(-800..800) * 60).unwrap();
        let local = time.datetime().with_timezone(&zone);
        for form in ["%+", "%d/%b/%Y:%H:%M:%S%.f %z", "%a %b %e %I:%M:%S%.f %p %:z %Y"] {
            let mut text = local.format(form).to_string().into_bytes();
            assert_eq!(parse_time(&text), Some(time), "{}", local.format(form));
            let at = rng.usize(..text.len());
            text[at] = rng.u8(..128);
            parse_time(&text[..rng.usize(at..=text.len())]);
        }
    }
}

#[test]
fn the_fast_path_agrees_with_the_general_one() {
    let mut rng = fastrand::Rng::with_seed(5);
    let (mut taken, mut parser) = (0, TimeParser::default());
    for _ in 0..50_000 {
        let fraction = &".1234567891"[..rng.usize(..12)];
        let mut text = format!("2024-02-29T23:59:50{fraction}Z").into_bytes();
        for _ in 0..rng.usize(..3) {
            let at = rng.usize(..text.len());
            text[at] = rng.choice(*b"0123456789-:T Z,/").unwrap();
        }
        taken += usize::from(super::utc_in_full(&text).is_some());
        assert_eq!(super::parse_time(&text), super::any_form(&text, None), "{text:?}");
        assert_eq!(parser.parse(&text), super::any_form(&text, None), "{text:?}");
    }
    assert!(taken > 10_000);
}
