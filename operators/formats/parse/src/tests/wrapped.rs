//! An array of records under one key.

use super::*;

const KEY: &str = "records_key=Records";

#[test]
fn each_element_is_a_record_with_the_wrappers_other_fields() {
    let text = r#"{"Records":[{"t":60,"o":{"a":[1]}},7,{"t":61}]}
{"account":"x","records":[ {"t":62} ],"part":2}{"Records":[]}
{"t":63,"Records":"none"}"#;
    let outcome = read("trail.json.gz", &[KEY, "time_field=t"], gzip(text));
    let expected = [
        r#"@1970-01-01T00:01:00Z|t:60|o:{"a":[1]}"#,
        "__raw_log__=7",
        "@1970-01-01T00:01:01Z|t:61",
        "@1970-01-01T00:01:02Z|account=x|part:2|t:62",
        "@1970-01-01T00:01:03Z|t:63|Records=none",
    ];
    assert_eq!(outcome.records, expected);
    assert_eq!(outcome.counts.blank, 1);
}

#[test]
fn a_missing_or_misspelt_setting_gets_a_warning() {
    let text = r#"{"Records": [{"n":1},{"n":2}]}"#;
    assert!(read("a.json", &[], text).notices[0].ends_with("--records-key Records"));
    assert!(read("a.json", &["records_key=Record"], text).notices[0].contains("no key \"Record\""));
    assert_eq!(read("a.json", &[KEY], text).notices, [""; 0]);
}

#[test]
fn a_wrapper_may_be_longer_than_a_record() {
    let element = format!("{{\"a\":\"{}\"}}", "x".repeat(1 << 20));
    let text = format!("{{\"Records\":[{}]}}\n{{\"Records\":[{{}}]}}", vec![element; 17].join(","));
    let Counts { records, refused, unparsed, .. } = read("a.json", &[KEY], text).counts;
    assert_eq!((records, refused, unparsed), (18, 0, 0));
}

#[test]
fn other_fields_cannot_multiply_a_wrapper_without_bound() {
    let text = format!(r#"{{"a":"{}","Records":[{}{{}}]}}"#, "x".repeat(9999), "{},".repeat(9999));
    let counts = read("a.json", &[KEY], text).counts;
    assert_eq!((counts.records, counts.over_limit), (1, 1));
}
