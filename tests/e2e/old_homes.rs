//! Homes of other versions. Those in `old_homes/` were left mid-work by the version that they are
//! named after, and every later one must finish that work. A later version's home is left alone.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

const RECORDS: u64 = 100;
const JOB_FILES: &str = "ingest.toml etl.toml ship.toml";

pub fn copy_of(version: &str) -> Sandbox {
    let sandbox = Sandbox::new().with_env([("LOGFERRY_HOME", "home")]);
    let kept = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/old_homes").join(version);
    let copied = sandbox.program("cp").arg("-R").arg(kept.join(".")).arg(".").status();
    assert!(copied.unwrap().success());
    sandbox
}

fn archived(sandbox: &Sandbox) -> Vec<Value> {
    let objects = sandbox.files("out").into_iter().filter(|key| key.ends_with(".json"));
    objects.flat_map(|key| parse_lines(&sandbox.text(&format!("out/{key}")))).collect()
}

pub fn assert_every_record_once(sandbox: &Sandbox) {
    let (raw, clean, archived) = (sandbox.read("raw"), sandbox.read("clean"), archived(sandbox));
    assert!(clean.iter().chain(&archived).all(|record| record["marked"] == true));
    for records in [raw, clean, archived] {
        assert_once(numbers_of(&records), 0..RECORDS);
    }
    sandbox.ok("verify archive");
}

fn jobs_resume_from_their_files(version: &str) {
    let sandbox = copy_of(version);
    assert_eq!((sandbox.read("raw").len(), sandbox.read("clean").len()), (60, 40));
    assert!((21..=40).contains(&archived(&sandbox).len()));
    for reader in ["status", "tasks mark", "tasks archive", "stats archive", "logstore show raw"] {
        sandbox.ok(reader);
    }
    sandbox.ok(&format!("run {JOB_FILES} --drain"));
    assert_every_record_once(&sandbox);
}

#[test]
fn the_jobs_of_0_1_0_resume_from_their_files() {
    jobs_resume_from_their_files("0.1.0");
}

#[test]
fn the_jobs_of_0_2_0_resume_from_their_files() {
    jobs_resume_from_their_files("0.2.0");
}

#[test]
fn the_compaction_table_commit_and_rewrite_of_0_2_0_are_finished() {
    let sandbox = copy_of("0.2.0");
    let function = ".rewrites = (int(.rewrites) ?? 0) + 1";
    let rewritten = sandbox.command("rewrite rewritten --vrl").arg(function).output().unwrap();
    assert!(rewritten.status.success(), "{rewritten:?}");
    sandbox.ok(&format!("run {JOB_FILES} compacted.toml iceberg.toml rewritten.toml --drain"));
    for job in ["compacted", "iceberg", "rewritten"] {
        sandbox.ok(&format!("verify {job}"));
    }
    let counts = |job: &str, more: &str| {
        sandbox.duckdb(&format!("select count(*), count(distinct n){more} from '{job}/*.parquet'"))
    };
    assert_eq!(counts("compacted", ""), json!([[RECORDS, RECORDS]]));
    assert_eq!(counts("rewritten", ", sum(rewrites)"), json!([[RECORDS, RECORDS, 20]]));
    let in_the_table = sandbox.python(
        "from pyiceberg.table import StaticTable\n\
         table = StaticTable.from_metadata('/proc/self/cwd/iceberg')\n\
         print(table.scan().to_arrow()['n'].to_pylist())",
    );
    assert_once(serde_json::from_str::<Vec<u64>>(&in_the_table).unwrap(), 0..RECORDS);
}

#[test]
fn a_server_takes_up_the_stored_jobs_keys_and_checkpoints_of_0_1_0() {
    a_server_takes_up_what_is_stored("0.1.0");
}

#[test]
fn a_server_takes_up_the_stored_jobs_keys_and_checkpoints_of_0_2_0() {
    a_server_takes_up_what_is_stored("0.2.0");
}

fn a_server_takes_up_what_is_stored(version: &str) {
    let sandbox = copy_of(version);
    let server = sandbox.spawn("serve --listen 127.0.0.1:0 --json");
    wait_until("it listens", || serde_json::from_str::<Value>(&server.stdout()).is_ok());
    let [served, key] = [server.stdout(), sandbox.text("key.json")]
        .map(|text| serde_json::from_str::<Value>(&text).unwrap());
    let [url, id, secret] =
        [&served["url"], &key["id"], &key["secret"]].map(|text| text.as_str().unwrap());

    let address = url.strip_prefix("http://").unwrap();
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    let request = format!(
        "GET /logstores/raw/consumergroups/readers?shard=1 HTTP/1.1\r\nHost: {address}\r\n\
         Authorization: Bearer {id}:{secret}\r\nConnection: close\r\n\r\n"
    );
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_to_string(&mut reply).unwrap();
    let body: Value = serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap();
    assert_eq!(body[0]["checkpoint"], json!("MQ=="), "{reply}");

    wait_until("the file is read to its end", || sandbox.read("raw").len() as u64 >= RECORDS);
    server.stop();
    sandbox.ok(&format!("run {JOB_FILES} --drain"));
    assert_every_record_once(&sandbox);
}

/// Every file and folder, with when it last changed and what it holds.
fn snapshot(folder: &Path, found: &mut BTreeMap<String, (std::time::SystemTime, Vec<u8>)>) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, status) = (entry.path(), entry.metadata().unwrap());
        let content = if status.is_dir() { Vec::new() } else { fs::read(&path).unwrap() };
        found.insert(path.display().to_string(), (status.modified().unwrap(), content));
        if status.is_dir() {
            snapshot(&path, found);
        }
    }
}

#[test]
fn a_home_of_a_later_version_is_refused_untouched() {
    let sandbox = copy_of("0.1.0");
    sandbox.file("home/format", "logferry home 3\n");
    let everything = || {
        let mut found = BTreeMap::new();
        snapshot(&sandbox.path(""), &mut found);
        found
    };
    let before = everything();
    for command in [
        "logstore list",
        "logstore show raw",
        "read raw",
        "status",
        "job list",
        "tasks mark",
        "logs mark",
        "stats archive",
        "ddl archive --for duckdb",
        "verify archive",
        "key list",
        "check ship.toml",
        "logstore create other",
        "logstore split raw 1",
        "logstore merge raw 2",
        "logstore delete raw",
        "write raw in/app.jsonl",
        "run ingest.toml etl.toml ship.toml --drain",
        "run ship.toml",
        "cluster -n 2 ship.toml --drain",
        "serve --listen 127.0.0.1:0",
        "job stop archive",
        "job delete archive",
        "replay mark",
        "verify archive --repair",
        "key create --read raw",
        "doctor --repair",
        "backup copy",
    ] {
        let said = sandbox.exits(1, command);
        assert!(said.contains("format version 3") && said.contains("upgrade"), "{command}: {said}");
        assert!(everything() == before, "{command} changed something");
    }
}

fn format_version(sandbox: &Sandbox) -> String {
    sandbox.text("home/format").lines().next().unwrap().replace("logferry home ", "")
}

/// The version in the header of each entry of the segment files below `folder`.
fn entry_versions(sandbox: &Sandbox, folder: &str) -> BTreeMap<String, Vec<u8>> {
    let folder = format!("home/sequences/{folder}");
    let segments = sandbox.files(&folder).into_iter().filter(|file| file.ends_with(".segment"));
    let versions = |file: String| {
        let bytes = fs::read(sandbox.path(&format!("{folder}/{file}"))).unwrap();
        (file, bytes.windows(5).filter(|it| it.starts_with(b"LFEN")).map(|it| it[4]).collect())
    };
    segments.map(versions).collect()
}

#[test]
fn reading_does_not_migrate_and_any_write_does() {
    let sandbox = copy_of("0.1.0");
    let before = entry_versions(&sandbox, "");
    for reader in [
        "read raw",
        "status",
        "logstore list",
        "job list",
        "key list",
        "tasks mark",
        "stats archive",
        "ddl archive --for duckdb",
        "check ship.toml",
        "verify archive",
        "doctor",
        "backup copy",
    ] {
        sandbox.output(reader);
        assert_eq!(format_version(&sandbox), "1", "{reader}");
        assert_eq!(entry_versions(&sandbox, ""), before, "{reader}");
    }
    sandbox.ok("key create --read raw");
    assert_eq!(format_version(&sandbox), "2");
    // Release 0.1.0 can append to no journal, and to no shard but the three that are sealed.
    let mut unfenced = entry_versions(&sandbox, "");
    unfenced.retain(|_, versions| versions.last() != Some(&2));
    let is_shard = |file: &&String| file.starts_with("logstores") && !file.contains("consumers");
    assert_eq!(unfenced.keys().filter(is_shard).count(), 3, "{unfenced:?}");
    assert!(!unfenced.keys().any(|file| file.contains("journal") || file.contains("catalog")));
}

#[test]
fn a_migration_survives_a_kill_at_each_step() {
    let run = format!("run {JOB_FILES} --drain");
    for step in [
        "before-migration:1",
        "after-catalog-fence:1",
        "after-shard-fence:2",
        "after-shard-fence:7",
        "after-journal-fence:1",
        "after-journal-fence:6",
        "after-migration:1",
    ] {
        let sandbox = copy_of("0.1.0");
        let shipped = sandbox.files("out");
        assert!(sandbox.killed_at(step, &run), "{step}");
        assert_eq!(format_version(&sandbox), if step == "after-migration:1" { "2" } else { "1" });
        let is_fenced = entry_versions(&sandbox, "catalog").values().flatten().any(|&it| it == 2);
        assert_eq!(is_fenced, step != "before-migration:1");
        assert_eq!(sandbox.read("raw").len(), 60);
        sandbox.ok(&run);
        assert_eq!(format_version(&sandbox), "2");
        // One of these objects belongs to a cut that was not done. Under a new key it would double.
        assert!(shipped.iter().all(|key| sandbox.files("out").contains(key)));
        assert_every_record_once(&sandbox);
    }
}
