use serde_json::{Value, json};

use super::*;
use crate::{dry_run, preview};

const LINES: &str = r#"{"time":"2026-03-01T10:00:00Z","n":1,"zip":"00420","user":"ann"}
{"time":"2026-03-01T10:00:00Z","n":2,"zip":"10115","user":"bob"}
{"time":"2026-03-02T10:00:00Z","n":3,"zip":"10115","user":"cy"}
{"time":"2026-03-02T10:00:00Z","n":"x","zip":"10115","user":"di"}
"#;

fn previews(folder: &Folder, text: &str) -> Value {
    let home = folder.home();
    json!(preview(&home, &dry_run(&home, &folder.load(text).unwrap()).unwrap().jobs, true))
}

#[test]
fn samples_follow_a_chain_that_has_never_run() {
    let folder = Folder::new();
    folder.file("logs/a.log", LINES);
    let text = format!(
        "{SHIP}format = 'parquet'\npartition = 'dt=%F/part'\npartition_time = 'event'\n\
         {ETL}function.vrl = 'if int!(.n) == 2 {{ abort }}; del(.user); del(.time)'\n\
         {INGEST}time_field = 'time'"
    );
    let all = previews(&folder, &text);
    let (ship, etl, ingest) = (&all[0], &all[1], &all[2]);
    assert_eq!((&ingest["files"], &ingest["bytes"]), (&json!(1), &json!(LINES.len())));
    assert_eq!([&etl["sampled"], &etl["returned"], &etl["failed"]], [4, 2, 1]);
    let examples = &etl["examples"];
    assert_eq!(examples[0]["before"], ingest["records"][0]);
    assert!(examples[0]["after"][0].as_str().unwrap().ends_with(r#""n":1,"zip":"00420"}"#));
    assert_eq!((&examples[1]["after"], &examples[1]["failure"]), (&json!([]), &Value::Null));
    assert_has(&examples[3]["failure"], "int failed");

    let kind_of = |name| {
        &ship["columns"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["type"]
    };
    assert_eq!([kind_of("n"), kind_of("zip"), kind_of("_rest")], ["int64", "string", "string"]);
    assert_eq!(ship["rows"].as_array().unwrap().len(), 2);
    assert_has(&ship["keys"][0], "\"dt=2026-03-01/part_");
    assert_has(&ship["keys"][1], "\"dt=2026-03-02/part_");
    assert!(!folder.root.join("home").exists() && !folder.root.join("out").exists());
}

#[test]
fn values_that_would_be_lost_are_named() {
    let folder = Folder::new();
    folder.file("logs/a.log", LINES);
    let text =
        INGEST.replace("raw", "web") + SHIP + "columns = ['time', { name = 'n', type = 'int32' }]";
    let notes = &previews(&folder, &text)[1]["notes"];
    assert_has(&notes[0], "no column takes zip, user");
    assert_has(&notes[1], "1 of 4 sample values do not fit the type of n");
}

#[test]
fn with_no_records_there_is_still_a_key() {
    let text = INGEST.replace("'logs/*.log'", "'logs/*.log', 's3://logs/'")
        + SHIP
        + "partition = 'a={a}/b'";
    let all = previews(&Folder::new(), &text);
    assert_has(&all[0]["notes"][0], "s3://logs/ was not read");
    assert_has(&all[0]["notes"][1], "no file matches logs/*.log");
    assert_has(&all[1]["keys"][0], "a=__HIVE_DEFAULT_PARTITION__/b_");
}

#[test]
fn a_program_is_looked_for_and_not_run() {
    let folder = Folder::new();
    folder.file("logs/a.log", LINES);
    let job = |command| {
        previews(&folder, &format!("{INGEST}{ETL}function.command = {command}"))[1].clone()
    };
    assert_eq!(job("['touch', 'ran']")["problem"], Value::Null);
    assert!(!folder.root.join("ran").exists());
    assert_has(&job("['no-such-program']")["problem"], "no-such-program");
    assert_has(&job("['./logs/a.log']")["problem"], "a.log");
}
