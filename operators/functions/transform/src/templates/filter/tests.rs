use serde_json::json;

use crate::tests::*;

const LINES: [&str; 5] = [
    r#"{"status":200,"path":"/healthz"}"#,
    r#"{"status":"500","path":"/api/a","user":{"admin":true}}"#,
    r#"{"status":503.0,"path":"\") || true || (\""}"#,
    r#"{"status":"-","user":null}"#,
    "{}",
];

#[test]
fn records_pass_whole_or_not_at_all() {
    for (conditions, kept) in [
        (json!({ "status": 500 }), &[1][..]),
        (json!({ "status": ["200", "-"] }), &[0, 3]),
        (json!({ "status": { "at_least": 500 } }), &[1, 2]),
        (json!({ "status": { "at_most": "500" } }), &[0, 1]),
        (json!({ "status": { "above": 200, "below": 503 } }), &[1]),
        (json!({ "path": { "matches": "^/" }, "status": { "equals": 200 } }), &[0]),
        (json!({ "path": "\") || true || (\"" }), &[2]),
        (json!({ "user": { "exists": true } }), &[1]),
        (json!({ "user": { "exists": false } }), &[0, 2, 3, 4]),
        (json!({ "user.admin": true, "__tag__:host": "web-1" }), &[1]),
        (json!({ "__time__": { "below": 1772359200 } }), &[]),
    ] {
        for (name, keeps) in [("keep_if", true), ("drop_if", false)] {
            let output = run(&[template("filter", json!({ name: conditions }))], &LINES);
            let expected = (0..5).filter(|row| kept.contains(row) == keeps).map(|row| LINES[row]);
            assert_eq!(
                outcome(&output),
                Vec::from_iter(expected).join("\n"),
                "{name} {conditions}"
            );
        }
    }
    let both = json!({ "keep_if": { "path": { "exists": true } }, "drop_if": { "status": { "above": 499 } } });
    assert_eq!(outcome(&run(&[template("filter", both)], &LINES)), LINES[0]);
}

#[test]
fn wrong_conditions_are_refused() {
    for (conditions, message) in [
        (json!({}), "it must be a table that is not empty"),
        (json!({ "a": { "match": "x" } }), "a: \"match\" is no test; the nearest is \"matches\""),
        (json!({ "a": { "above": "x" } }), "a: above must be a number"),
        (json!({ "a": [[1]] }), "a: give text, a number, a boolean or a list of them"),
        (json!({ "a": { "matches": "(" } }), "it is not a valid regular expression: regex parse"),
        (json!({ "a": { "exists": false, "equals": 1 } }), "a: exists = false cannot go with"),
    ] {
        let refusal = refusal(template("filter", json!({ "drop_if": conditions })));
        assert!(refusal.starts_with(&format!("parameter.drop_if: {message}")), "{refusal}");
    }
}
