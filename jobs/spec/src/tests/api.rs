use std::sync::Arc;

use logferry_home::Job;
use serde_json::{Value, json};

use super::*;
use crate::{Named, apply, follow_named, from_api, to_table, unresolved};

fn named(folder: &Folder) -> Named {
    let text =
        "[[bucket]]\nname = 'lake'\nurl = 'out'\n[[function]]\nname = 'geo'\ncommand = ['cat']";
    folder.load(text).unwrap().named
}

fn table(kind: &str, settings: Value) -> Value {
    let mut table = match kind {
        "ship" => json!({ "name": "archive", "logstore": "web", "bucket": "lake" }),
        _ => json!({ "name": "clean", "logstore": "raw", "target": "web", "function": "geo" }),
    };
    table.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    table
}

#[test]
fn a_table_from_the_api_is_read_like_one_from_a_file_and_comes_back() {
    let folder = Folder::new();
    let named = named(&folder);
    let read = |kind, table: &Value| from_api(kind, table, &named).unwrap().jobs.remove(0);
    let from_file = ShipSpec { bucket_name: Some("lake".into()), ..ship(folder.spec(SHIP)) };
    assert_eq!(ship(read("ship", &table("ship", json!({ "suffix": null }))).spec), from_file);
    for (kind, settings) in [
        ("ship", json!({ "prefix": "a/b", "format": "orc", "start_at": 1772323200 })),
        ("etl", json!({ "parameter": { "a": "$${TEXT}" } })),
        ("etl", json!({ "function": [{ "vrl": "del(.a)" }, "geo", { "template": "replicate" }] })),
    ] {
        let job = read(kind, &table(kind, settings));
        assert_eq!(read(kind, &to_table(&job.name, &job.spec, &named)).spec, job.spec);
    }
}

#[test]
fn the_api_can_name_nothing_of_the_machine() {
    let folder = Folder::new();
    let (named, program) = (named(&folder), folder.file("a.vrl", "."));
    for (kind, settings, key) in [
        ("ship", json!({ "bucket": folder.root.join("out") }), "bucket"),
        ("ship", json!({ "bucket": "lake/.." }), "bucket"),
        ("ship", json!({ "bucket": "s3://logs" }), "bucket"),
        ("ship", json!({ "endpoint": "http://127.0.0.1:1" }), "endpoint"),
        ("ship", json!({ "credentials": { "command": ["true"] } }), "credentials"),
        ("ship", json!({ "prefix": "a/../.." }), "prefix"),
        ("ship", json!({ "prefix": "/a" }), "prefix"),
        ("ship", json!({ "partition": "../%Y" }), "partition"),
        ("ship", json!({ "suffix": "/../a" }), "suffix"),
        ("etl", json!({ "function": "other" }), "function"),
        ("etl", json!({ "function": { "command": ["true"] } }), "function.command"),
        ("etl", json!({ "function": ["geo", { "url": "http://127.0.0.1:1" }] }), "function.url"),
        ("etl", json!({ "function": { "vrl_file": program } }), "function.vrl_file"),
        ("etl", json!({ "function": { "template": "ip_lookup" } }), "function.template"),
        ("etl", json!({ "parameter": { "a": [{ "b": "${PATH}" }] } }), "parameter.a"),
        (
            "etl",
            json!({ "function": { "vrl": ".", "parameter": { "a": "${PATH}" } } }),
            "function.parameter.a",
        ),
        ("ingest", json!({}), "kind"),
    ] {
        let error = from_api(kind, &table(kind, settings), &named).unwrap_err();
        assert_eq!(error.key, key, "{error}");
        assert!(!error.message.contains(folder.root.to_str().unwrap()), "{error}");
    }
    assert!(from_api("ship", &json!([]), &named).is_err());
}

#[test]
fn a_refused_edit_gives_its_key() {
    let folder = Folder::new();
    let (named, home) = (named(&folder), folder.home());
    let store =
        |settings| apply(&home, &from_api("ship", &table("ship", settings), &named).unwrap());
    assert_eq!(store(json!({})).unwrap().jobs[0].file, None);
    assert_eq!(store(json!({ "format": "csv" })).unwrap_err().setting().unwrap().key, "format");
}

#[test]
fn only_a_definition_that_is_known_to_be_the_operators_runs_without_limits() {
    let folder = Folder::new();
    let has_limits = |applied: Result<Applied, ApplyError>| {
        let job = applied.unwrap().jobs.remove(0);
        let versions = (0..=job.version().0).map(logferry_home::SpecVersion);
        Vec::from_iter(versions.map(|it| EtlSpec::at(&job, it).unwrap().tenant(&job, it).is_some()))
    };
    let save = |vrl: &str| {
        let table =
            serde_json::json!({ "name": "a", "logstore": "raw", "function": { "vrl": vrl } });
        crate::apply(&folder.home(), &crate::from_api("etl", &table, &Default::default()).unwrap())
    };
    let file = "[[etl]]\nname = 'a'\nlogstore = 'raw'\nfunction = { vrl = '.a = 2' }";
    assert_eq!(has_limits(save(".a = 1")), [true]);
    assert_eq!(has_limits(folder.apply(file)), [true, false]);
    assert_eq!(has_limits(save(".a = 3")), [true, true, true]);
}

#[test]
fn what_a_form_shows_as_a_default_is_what_reading_fills_in() {
    let (folder, all) = (Folder::new(), crate::form_settings());
    let named = named(&folder);
    for kind in ["ship", "etl"] {
        let read =
            |settings| from_api(kind, &table(kind, settings), &named).unwrap().jobs.remove(0);
        let mut defaults = json!({});
        for (key, about) in all[kind].as_object().unwrap() {
            if !about["initial"].is_null() {
                *key.split('.').fold(&mut defaults, |table, part| &mut table[part]) =
                    about["initial"].clone();
            }
        }
        assert_eq!(defaults["start_at"], "begin");
        assert_eq!(read(defaults).spec, read(json!({})).spec);
    }
    assert_eq!(all["ship"]["csv.delimiter"]["initial"], ",");
    assert_eq!(all["ship"]["format"]["options"], json!(["json", "csv", "parquet", "orc"]));
    assert_eq!([&all["etl"]["target"]["isFixed"], &all["etl"]["size"]["isFixed"]], [true, false]);
}

#[test]
fn a_job_that_holds_copies_takes_their_names_and_then_follows_them() {
    let folder = Folder::new();
    let (home, named) = (folder.home(), named(&folder));
    for kind in ["ship", "etl"] {
        let mut copies = from_api(kind, &table(kind, json!({})), &named).unwrap();
        match &mut copies.jobs[0].spec {
            Spec::Ship(spec) => spec.bucket_name = None,
            Spec::Etl(spec) => spec.function_names.clear(),
            _ => unreachable!(),
        }
        apply(&home, &copies).unwrap();
    }
    let text =
        "[[bucket]]\nname = 'lake'\nurl = 'new'\n[[function]]\nname = 'geo'\ncommand = ['tac']";
    let changed = folder.load(text).unwrap().named;
    let jobs = || home.catalog().jobs.clone();
    let unresolved_in = |named| {
        let of = |job: &Arc<Job>| unresolved(job, &Spec::of(job).unwrap(), named).len();
        jobs().values().map(of).sum::<usize>()
    };

    // Nothing says which table a copy came from, so it stays as it is.
    let before = jobs();
    let notices = follow_named(&home, &changed).unwrap();
    assert!(notices.len() == 2 && notices.iter().all(|it| it.contains("cannot follow")));
    assert_eq!((jobs(), unresolved_in(&changed)), (before, 2));

    assert_eq!(follow_named(&home, &named).unwrap(), [""; 0]);
    assert_has(follow_named(&home, &changed).unwrap().concat(), "geo has changed");
    assert_eq!((unresolved_in(&changed), unresolved_in(&named)), (0, 2));
    let followed = jobs();
    assert_eq!(follow_named(&home, &changed).unwrap(), [""; 0]);
    assert_eq!(jobs(), followed);
}
