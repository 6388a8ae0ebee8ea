//! A record that `drop`, `hash` or `fields` cannot be applied to does not pass.

use super::*;

const CUT: &str = r#"{"__raw_log__":"{\"user\":\"ann\",\"pin\":\"0420\",\"x"}"#;

fn hash(names: Value) -> Step {
    template("mask", json!({ "hash": names, "hash_key": "k" }))
}

fn fields(parameter: Value) -> Step {
    template("fields", parameter)
}

#[track_caller]
fn fails(steps: &[Step], line: &str, reason: &str) {
    let output = run(steps, &[line]);
    assert!(output.batches.is_empty() && outcome(&output).contains(reason), "{}", outcome(&output));
    assert!(!outcome(&output).contains("0420"));
}

#[track_caller]
fn passes(steps: &[Step], line: &str) -> String {
    let output = run(steps, &[line]);
    assert_eq!(output.failures, []);
    outcome(&output)
}

#[test]
fn a_line_that_did_not_parse_fails_a_step_that_names_fields_to_hide() {
    let drop = || fields(json!({ "drop": "pin" }));
    let rename = fields(json!({ "rename": { "__raw_log__": "line" } }));
    fails(&[drop()], CUT, "step 1 (fields): drop cannot be applied");
    fails(&[hash(json!("user"))], CUT, "step 1 (mask): hash cannot be applied");
    fails(&[template("mask", json!({ "fields": "pin" }))], CUT, "fields cannot be applied");
    fails(&[fields(json!({ "keep": "__raw_log__", "drop": "pin" }))], CUT, "drop cannot");
    fails(&[rename, vrl(".seen = exists(.line)"), drop()], CUT, "step 3 (fields): drop cannot");
    fails(&[template("mask", json!({ "patterns": "ann" })), drop()], CUT, "drop cannot");
}

#[test]
fn it_passes_once_its_text_is_dealt_with() {
    let drop = || fields(json!({ "drop": "pin" }));
    assert_eq!(passes(&[fields(json!({ "drop": ["pin", "__raw_log__"] }))], CUT), "{}");
    assert_eq!(passes(&[fields(json!({ "keep": "user" }))], CUT), "{}");
    assert!(!passes(&[hash(json!(["user", "__raw_log__"])), drop()], CUT).contains("pin"));
    let unparsed = json!({ "drop_if": { "__raw_log__": { "exists": true } } });
    assert_eq!(passes(&[template("filter", unparsed), drop()], CUT), "");
    let search = json!({ "fields": ["pin", "__raw_log__"], "patterns": "0420" });
    assert!(passes(&[template("mask", search)], CUT).contains("[redacted]"));
    assert_eq!(passes(&[template("mask", json!({})), hash(json!("__tag__:none"))], CUT), CUT);
}

#[test]
fn text_that_parse_keeps_counts_as_unparsed() {
    let parse =
        |format, on_error| template("parse", json!({ "format": format, "on_error": on_error }));
    let drop = || fields(json!({ "drop": "pin" }));
    let line = r#"{"content":"user=ann pin=0420"}"#;
    fails(&[parse("json", "keep"), drop()], line, "drop cannot be applied");
    fails(&[parse("json", "keep"), hash(json!("pin"))], line, "hash cannot be applied");
    let second_try = [parse("json", "keep"), parse("logfmt", "keep"), drop()];
    assert_eq!(passes(&second_try, line), r#"{"user":"ann"}"#);
    assert_eq!(passes(&[parse("json", "text"), drop()], line), line);
    assert_eq!(passes(&[parse("json", "keep"), drop()], r#"{"pin":1}"#), "{}");
}

#[test]
fn a_name_that_leads_into_an_object_stored_as_text_fails() {
    let text = r#""[ {\"pin\":\"0420\"}]""#;
    for (line, parent) in
        [(format!(r#"{{"u":{text}}}"#), "u"), (format!(r#"{{"a":[{{"u":{text}}}]}}"#), "a.u")]
    {
        let name = format!("{parent}.pin");
        fails(&[fields(json!({ "drop": name }))], &line, "stored as text");
        fails(&[hash(json!(name))], &line, "stored as text");
        fails(&[template("mask", json!({ "fields": name }))], &line, "stored as text");
        assert!(!passes(&[fields(json!({ "drop": [name, parent] }))], &line).contains("pin"));
        assert!(!passes(&[hash(json!([name, parent]))], &line).contains("pin"));
    }
    let plain = r#"{"u":"[main] {ann}"}"#;
    assert_eq!(passes(&[fields(json!({ "drop": "u.pin" })), hash(json!("u.pin"))], plain), plain);
}
