//! Tests of whole programs, and the helpers that every step's tests use.
//!
//! Records are written as JSON objects, with repeated keys and digits kept.

mod fail_closed;
mod hits;

use std::env::VarError;
use std::path::Path;

use logferry_record::{Batch, BatchBuilder, Kind, Origin, SettingError, Timestamp};
use serde_json::{Value, json};

use crate::row::Field;
use crate::variables::expand_from;
use crate::{Output, Parameter, Program, Step, json, parameter_names};

/// 2026-03-01T10:00:00.000000005Z, the time of every record that a test puts in.
pub const TIME: Timestamp = Timestamp::from_nanos(1_772_359_200_000_000_005);

pub fn origin() -> Origin {
    let tags = vec![("host".into(), "web-1".into()), ("zone".into(), "a".into())];
    Origin { topic: "access".into(), source: "10.1.2.3".into(), tags }
}

pub fn table(parameter: Value) -> Parameter {
    serde_json::from_value(parameter).unwrap()
}

pub fn vrl(source: &str) -> Step {
    Step::Vrl { source: source.into(), parameter: Parameter::new() }
}

pub fn template(name: &str, parameter: Value) -> Step {
    Step::Template { name: name.into(), parameter: table(parameter) }
}

fn environment(name: &str) -> Result<String, VarError> {
    match name {
        "SECRET" => Ok("hunter2(".into()),
        "NESTED" => Ok("${SECRET}".into()),
        _ => Err(VarError::NotPresent),
    }
}

pub fn compile(steps: &[Step]) -> Result<Program, SettingError> {
    Program::compile_in(steps, Path::new("."), &environment)
}

pub fn refusal(step: Step) -> String {
    compile(&[step]).unwrap_err().to_string()
}

pub fn batch_of<'a>(records: impl IntoIterator<Item = Vec<Field<'a>>>) -> Batch {
    let mut builder = BatchBuilder::default();
    for fields in records {
        builder.push(Some(TIME), &origin(), fields.iter().map(|it| (&*it.key, it.value())));
    }
    builder.finish().unwrap().decode().unwrap()
}

pub fn batch(lines: &[&str]) -> Batch {
    batch_of(lines.iter().map(|line| {
        let members = json::members(line).unwrap().into_iter();
        members.map(|(key, value)| Field::from_json(json::unquote(key), value)).collect()
    }))
}

pub fn run(steps: &[Step], lines: &[&str]) -> Output {
    compile(steps).unwrap_or_else(|error| panic!("{error}")).run(&batch(lines))
}

/// Each record as a line, with its time and its origin.
pub fn records(output: &Output) -> Vec<(String, Timestamp, Origin)> {
    let mut records = Vec::new();
    for stored in &output.batches {
        stored.decode().unwrap().for_each_record(|record| {
            let fields = record.fields().map(|(key, value)| {
                let text = String::from_utf8_lossy(value.bytes);
                let text =
                    if value.kind == Kind::Json { text.into() } else { json!(text).to_string() };
                format!("{}:{text}", json!(key))
            });
            let line = format!("{{{}}}", fields.collect::<Vec<_>>().join(","));
            records.push((line, record.time, record.origin.clone()));
        });
    }
    records
}

/// The lines that come out, and then the reasons of the failures.
pub fn outcome(output: &Output) -> String {
    let lines = records(output).into_iter().map(|(line, ..)| line);
    let reasons = output.failures.iter().map(|failure| failure.reason.clone());
    lines.chain(reasons).collect::<Vec<_>>().join("\n")
}

/// Checks the [`outcome`] of each input line.
#[track_caller]
pub fn check(step: Step, cases: &[(&str, &str)]) {
    let program = compile(&[step]).unwrap_or_else(|error| panic!("{error}"));
    let actual: Vec<_> = cases.iter().map(|(it, _)| outcome(&program.run(&batch(&[it])))).collect();
    let wrong = cases.iter().zip(&actual).filter(|((_, expected), actual)| expected != actual);
    let wrong =
        wrong.map(|((_, expected), actual)| format!("\nexpected {expected}\n     got {actual}"));
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn only_replicate_is_the_identity() {
    fn shared<T: Send + Sync + Clone>(program: T) -> T {
        program
    }
    let replicate = template("replicate", json!({}));
    assert!(shared(compile(&[replicate.clone(), replicate.clone()]).unwrap()).is_identity());
    assert!(!compile(&[replicate.clone(), vrl(".a = 1")]).unwrap().is_identity());
    let line = r#"{"b":1.10,"a":"x","b":{"z": 1}}"#;
    assert_eq!(records(&run(&[replicate], &[line])), [(line.into(), TIME, origin())]);
}

#[test]
fn steps_run_in_order() {
    let steps = [
        template("parse", json!({ "format": "json" })),
        template("filter", json!({ "drop_if": { "level": "debug" } })),
        vrl(".to = downcase!(.to)"),
        template("mask", json!({ "hash": "id", "hash_key": "key" })),
        template("fields", json!({ "drop": "id", "rename": { "to": "recipient" } })),
    ];
    let lines = [
        r#"{"content":"{\"level\":\"debug\"}"}"#,
        r#"{"content":"{\"to\":\"TO A@B.COM\",\"id\":7,\"cost\":1.10}"}"#,
    ];
    assert_eq!(outcome(&run(&steps, &lines)), r#"{"recipient":"to [email]","cost":1.10}"#);
}

#[test]
fn a_record_that_fails_late_leaves_nothing_of_its_earlier_copies() {
    let steps = [vrl(". = unnest!(.n)"), vrl(".n = to_int!(.n)")];
    let output = run(&steps, &[r#"{"n":["1"]}"#, r#"{"n":["2","x","y"]}"#, r#"{"n":["3","4"]}"#]);
    let reason = "step 2 (vrl): to_int failed at line 1, column 6";
    assert_eq!(outcome(&output), format!("{{\"n\":1}}\n{{\"n\":3}}\n{{\"n\":4}}\n{reason}"));
    assert_eq!(output.failures[0].row, 1);
}

#[test]
fn much_output_is_cut_into_batches() {
    let line = json!({ "text": "x".repeat(1000), "n": Vec::from_iter(0..3000) }).to_string();
    let output = run(&[vrl(". = unnest!(.n)")], &[&line]);
    assert_eq!(output.batches.len(), 3);
    assert_eq!(output.batches.iter().map(|batch| batch.size.records).sum::<u32>(), 3000);
}

#[test]
fn variables_are_expanded_once_at_any_depth() {
    let written =
        json!({ "a": ["<${SECRET}>", { "b": "${NESTED}" }], "c": "$${SECRET} $5 $", "d": 1 });
    let expected =
        json!({ "a": ["<hunter2(>", { "b": "${SECRET}" }], "c": "${SECRET} $5 $", "d": 1 });
    assert_eq!(expand_from(&table(written), &environment), Ok(table(expected)));
    let error = |text| expand_from(&table(json!({ "key": text })), &environment).unwrap_err();
    let unset = "parameter.key: the environment variable UNSET is not set";
    assert_eq!(error("${SECRET}${UNSET}").to_string(), unset);
    for mistyped in ["${SECRET", "${}", "${MY-KEY}"] {
        assert!(error(mistyped).message.starts_with("`${` must open a variable"));
    }
    let real = crate::expand_variables(&table(json!({ "a": "${CARGO_PKG_NAME}" })));
    assert_eq!(real, Ok(table(json!({ "a": "logferry-transform" }))));
}

#[test]
fn no_refusal_shows_a_variable() {
    let secret = "${SECRET}";
    for step in [
        template("mask", json!({ "patterns": [secret] })),
        template("filter", json!({ "keep_if": { "a": { "matches": secret } } })),
        template("ip_lookup", json!({ "database": secret })),
        template("parse", json!({ "format": secret })),
        template("parse", json!({ "format": "json", "time_zone": secret })),
        template("parse", json!({ "format": "regex", "pattern": secret })),
        template("parse", json!({ "format": "grok", "pattern": secret })),
        template(
            "parse",
            json!({ "format": "grok", "pattern": "%{A:a}", "definitions": { "A": secret } }),
        ),
    ] {
        let message = refusal(step);
        assert!(message.ends_with("once its variables are expanded"), "{message}");
        assert!(!message.contains("hunter2"), "{message}");
    }
    let program = compile(&[template("mask", json!({ "hash": "a", "hash_key": secret }))]);
    assert_eq!(format!("{:?}", program.unwrap()), r#"["step 1 (mask)"]"#);
}

#[test]
fn files_and_variables_are_uses_of_the_host() {
    let with = |value| Step::Vrl { source: ".".into(), parameter: table(json!({ "a": value })) };
    assert!(with(json!([{ "b": "x${HOME}" }])).uses_host());
    assert!(with(json!("$${A}${B}")).uses_host());
    assert!(template("ip_lookup", json!({ "database": "a.mmdb" })).uses_host());
    assert!(template("mask", json!({ "hash_key": "${KEY}" })).uses_host());
    assert!(!with(json!("$${HOME}")).uses_host());
    assert!(!template("mask", json!({ "hash_key": "key" })).uses_host());
}

#[test]
fn unknown_names_are_refused_with_the_nearest() {
    assert_eq!(
        parameter_names("msak").unwrap_err().to_string(),
        "function: \"msak\" is not a template; the nearest is \"mask\", of replicate, parse, \
         filter, fields, mask, ip_lookup"
    );
    assert_eq!(
        refusal(template("fields", json!({ "renam": {} }))),
        "parameter.renam: fields has no such parameter; the nearest is \"rename\", of keep, drop, rename, metadata"
    );
    let steps = [vrl(".a = 1"), template("replicate", json!({ "a": 1 }))];
    assert_eq!(
        compile(&steps).unwrap_err().to_string(),
        "parameter.a: step 2 (replicate): replicate has no such parameter; it takes none"
    );
}

#[test]
fn templates_share_no_parameter_name_but_metadata() {
    let templates = ["replicate", "parse", "filter", "fields", "mask", "ip_lookup"];
    let mut names = templates.map(|name| parameter_names(name).unwrap()).concat();
    names.retain(|name| *name != "metadata");
    assert_eq!(names.iter().collect::<std::collections::HashSet<_>>().len(), names.len());
}

#[test]
fn the_stored_form_of_steps_is_fixed() {
    let stored = r#"[{"vrl":{"source":".a = 1","parameter":{}}},{"template":{"name":"mask","parameter":{"ip":false}}}]"#;
    let steps = vec![vrl(".a = 1"), template("mask", json!({ "ip": false }))];
    assert_eq!(serde_json::to_string(&steps).unwrap(), stored);
    assert_eq!(serde_json::from_str::<Vec<Step>>(stored).unwrap(), steps);
}
