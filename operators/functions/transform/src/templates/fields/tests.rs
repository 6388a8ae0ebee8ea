use serde_json::json;

use crate::tests::*;

const LINE: &str = r#"{"b":1.10,"user":{"name":"x","pw":"s","id":1.0},"a":"t","b":2}"#;

#[test]
fn fields_keep_their_places_and_digits() {
    for (parameter, expected) in [
        (json!({ "keep": ["a", "b", "none"] }), r#"{"b":1.10,"a":"t","b":2}"#),
        (json!({ "drop": ["b", "user"] }), r#"{"a":"t"}"#),
        (json!({ "keep": "a", "rename": { "b": "n" } }), r#"{"n":1.10,"a":"t","n":2}"#),
        (
            json!({ "drop": "user", "rename": { "a": "b", "b": "a" } }),
            r#"{"a":1.10,"b":"t","a":2}"#,
        ),
        (json!({ "drop": "user", "rename": { "a": "b" } }), r#"{"b":"t"}"#),
        (json!({ "keep": "a", "rename": { "none": "a" } }), r#"{"a":"t"}"#),
    ] {
        check(template("fields", parameter), &[(LINE, expected)]);
    }
}

#[test]
fn dots_lead_into_objects() {
    for (parameter, expected) in [
        (json!({ "drop": ["b", "user.pw", "a.x"] }), r#"{"user":{"name":"x","id":1.0},"a":"t"}"#),
        (json!({ "keep": ["user.id", "a.x", "b.x"] }), r#"{"user":{"id":1.0}}"#),
        (json!({ "keep": "user", "drop": "user.pw" }), r#"{"user":{"name":"x","id":1.0}}"#),
        (
            json!({ "keep": "a", "drop": "user.pw", "rename": { "user": "u" } }),
            r#"{"u":{"name":"x","id":1.0},"a":"t"}"#,
        ),
        (
            json!({ "keep": "user", "rename": { "user.id": "id", "__topic__": "topic" } }),
            r#"{"user":{"name":"x","pw":"s"},"id":1.0,"topic":"access"}"#,
        ),
    ] {
        check(template("fields", parameter), &[(LINE, expected)]);
    }
    let step = template("fields", json!({ "drop": "a.u.pw", "rename": { "a.u": "u" } }));
    check(step, &[(r#"{"a":{"u":{"pw":1,"k":2}}}"#, r#"{"a":{},"u":{"k":2}}"#)]);
    let line = r#"{"u.pw":1,"u":[{"pw":2,"k":3},4]}"#;
    check(template("fields", json!({ "drop": "u.pw" })), &[(line, r#"{"u":[{"k":3},4]}"#)]);
}

#[test]
fn metadata_goes_only_when_asked() {
    for (parameter, expected) in [
        (json!({ "keep": "a" }), "access 10.1.2.3 host zone"),
        (json!({ "keep": "a", "metadata": true }), " "),
        (json!({ "keep": ["a", "__topic__", "__tag__:zone"], "metadata": true }), "access  zone"),
        (
            json!({ "drop": ["__source__", "__tag__:zone.x"], "metadata": true }),
            "access  host zone",
        ),
        (json!({ "rename": { "__tag__:host": "h" }, "metadata": true }), "access 10.1.2.3 zone"),
    ] {
        let (_, _, origin) = records(&run(&[template("fields", parameter)], &[LINE])).remove(0);
        let tags = origin.tags.into_iter().map(|(name, _)| name);
        let left: Vec<_> = [origin.topic, origin.source].into_iter().chain(tags).collect();
        assert_eq!(left.join(" "), expected);
    }
}

#[test]
fn contradictions_are_refused() {
    for (parameter, message) in [
        (json!({}), "keep: name a field in keep, drop or rename"),
        (json!({ "keep": [1] }), "keep: it must be a list of texts that are not empty"),
        (
            json!({ "rename": { "a": "c", "b": "c" } }),
            "rename: two fields cannot get the same name",
        ),
        (
            json!({ "drop": "a", "rename": { "a": "b" } }),
            "rename: a field cannot be both dropped and renamed",
        ),
        (
            json!({ "drop": "__source__" }),
            "drop: it names a topic, a source or a tag; set metadata = true",
        ),
        (
            json!({ "drop": "__time__", "metadata": true }),
            "drop: a record's time cannot be dropped",
        ),
        (
            json!({ "rename": { "a": "__topic__" } }),
            "rename: this template does not set metadata; do that in VRL",
        ),
    ] {
        assert_eq!(refusal(template("fields", parameter)), format!("parameter.{message}"));
    }
}
