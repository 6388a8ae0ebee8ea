//! The counts of each rule, the warnings that follow from them, and what no rule covers.

use super::*;
use crate::unmasked;

/// Each rule with its records, hits and near misses.
fn counts(steps: &[Step], lines: &[&str]) -> Vec<String> {
    let rules = run(steps, lines).rules.0;
    assert!(rules.iter().all(|count| steps[count.rule.step - 1].has_rule(&count.rule)));
    let line = |it: &logferry_record::RuleCount| {
        format!("{} {}/{}/{}", it.rule, it.records, it.hits, it.near_misses)
    };
    rules.iter().map(line).collect()
}

#[test]
fn a_match_counts_once_for_each_rule_that_finds_it() {
    let mask = template("mask", json!({ "patterns": ["token=.*", "never"] }));
    let lines = [
        r#"{"a":"%20a@b.io%2520c@d.io ::ffff:10.1.2.3","e@f.io":[4111111111111111]}"#,
        r#"{"a":"token=a@b.io and c@d.io"}"#,
    ];
    let expected = ["email 2/5/0", "card 2/1/0", "ip 2/1/0", "pattern 1 2/1/0", "pattern 2 2/0/0"];
    assert_eq!(counts(&[mask], &lines), expected.map(|it| format!("step 1: {it}")));
}

#[test]
fn a_name_counts_its_fields_and_those_that_it_just_misses() {
    let parameter = json!({
        "keep": ["u", "u.id", "__topic__"],
        "drop": ["pin", "PIN", "pin", "u.key", "${SECRET}"],
        "rename": { "n": "m" },
    });
    let lines = [
        r#"{"pin":1,"PIN":2,"u":[{"id":1,"Key":2},{"id":3}]}"#,
        r#"{"pin ":1,"U":{"key":1},"n":1}"#,
    ];
    let expected = [
        r#"keep "u" 2/1/1"#,
        r#"keep "u.id" 2/2/0"#,
        r#"keep "__topic__" 2/2/0"#,
        r#"drop "pin" 2/1/1"#,
        r#"drop "PIN" 2/1/1"#,
        r#"drop "u.key" 2/0/2"#,
        r#"drop "${SECRET}" 2/0/0"#,
        r#"rename "n" 2/1/0"#,
    ];
    let steps = [template("replicate", json!({})), template("fields", parameter)];
    assert_eq!(counts(&steps, &lines), expected.map(|it| format!("step 2: {it}")));
}

#[test]
fn a_record_that_fails_later_is_not_counted() {
    let steps =
        [vrl(". = unnest!(.n)"), template("fields", json!({ "drop": "pin" })), vrl("to_int!(.n)")];
    let lines = [r#"{"n":["1","x"],"pin":1}"#, r#"{"n":["1","2","3"],"pin":1}"#];
    assert_eq!(counts(&steps, &lines), [r#"step 2: drop "pin" 3/3/0"#]);
}

#[test]
fn only_a_name_that_finds_nothing_or_just_misses_is_warned_of() {
    let hash = ["id", "mail", "usr", "__raw_log__"];
    let step = template("mask", json!({ "hash": hash, "hash_key": "k" }));
    let mut rules = run(std::slice::from_ref(&step), &[r#"{"id":1,"mail":2,"user":3}"#]).rules;
    rules.add(&run(&[step], &[r#"{"Mail":2}"#]).rules);
    assert_eq!(
        Vec::from_iter(rules.warnings()),
        [
            "step 1: hash \"mail\" was not applied to fields whose names differ only in letter \
             case or spaces (1 so far); name that spelling too",
            "step 1: hash \"usr\" names a field that no record has had (2 so far); check its spelling",
        ]
    );
}

#[test]
fn what_no_mask_covers_is_listed() {
    let mask = |parameter| template("mask", parameter);
    let only_hash = json!({ "email": false, "card": false, "ip": false, "hash": "a" });
    for (steps, expected) in [
        (vec![mask(json!({}))], Some("__source__")),
        (vec![mask(json!({ "metadata": true }))], Some("")),
        (vec![mask(json!({ "except": ["a", "b.c"] }))], Some("__source__ a b.c")),
        (vec![mask(json!({ "fields": ["__source__", "b.c"], "hash": "a" }))], Some("b")),
        (vec![mask(only_hash), mask(json!({ "fields": "__source__" }))], Some("b")),
        (vec![template("fields", json!({ "keep": "a" }))], Some("__source__")),
        (vec![template("fields", json!({ "drop": "a" })), vrl(".")], None),
    ] {
        let left = unmasked(&Vec::from_iter(&steps), &["__source__", "a", "b"]);
        assert_eq!(left.map(|names| names.join(" ")).as_deref(), expected);
    }
}
