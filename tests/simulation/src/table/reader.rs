//! Reads the table as an engine would, with none of the product's code, and checks its promises.
//!
//! 1. No snapshot has a record twice, lacks one that an earlier snapshot had, or names a missing file.
//! 2. A snapshot has every record that was received before the time that it is complete to.
//! 3. In the end the table has every record, and no file is left that nothing refers to.

use std::collections::BTreeSet;

use apache_avro::Reader;
use apache_avro::types::Value as Avro;
use bytes::Bytes;
use logferry_record::{Timestamp, parse_time_in};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use serde_json::Value;

use super::{BUCKET, JOB};
use crate::jobs::name;
use crate::world::World;

pub fn field<'a>(record: &'a Avro, name: &str) -> &'a Avro {
    let Avro::Record(fields) = record else { panic!("it is no record") };
    &fields.iter().find(|(field, _)| field == name).unwrap().1
}

pub fn key_of(path: &Avro) -> String {
    let Avro::String(path) = path else { panic!("it is no path") };
    path.strip_prefix(&format!("file://{BUCKET}/")).unwrap().to_owned()
}

pub fn file(world: &World, key: &str) -> Bytes {
    let content = world.lake.files.contents.borrow().get(key).cloned();
    content.unwrap_or_else(|| panic!("the table refers to {key}, which is missing"))
}

fn records(world: &World, key: &str) -> Vec<Avro> {
    Reader::new(&file(world, key)[..]).unwrap().map(Result::unwrap).collect()
}

fn newest_version(world: &World) -> Option<u64> {
    let contents = world.lake.files.contents.borrow();
    let names = contents.keys().filter_map(|key| key.strip_suffix(".metadata.json"));
    names.map(|name| name.rsplit_once("/v").unwrap().1.parse().unwrap()).max()
}

pub fn metadata(world: &World) -> Option<Value> {
    let Some(version) = newest_version(world) else {
        return world.lake.catalog.metadata.borrow().clone();
    };
    serde_json::from_slice(&file(world, &format!("{JOB}/metadata/v{version}.metadata.json")))
        .unwrap()
}

pub fn current(table: &Value) -> Option<&Value> {
    let id = table.get("current-snapshot-id")?;
    Some(table["snapshots"].as_array().unwrap().iter().find(|it| it["snapshot-id"] == *id).unwrap())
}

pub struct Snapshot {
    list: String,
    /// Those of its manifest list.
    pub lines: Vec<Avro>,
    /// Its live entries, each with its manifest's line.
    pub entries: Vec<(Avro, Avro)>,
}

impl Snapshot {
    pub fn read(world: &World, snapshot: &Value) -> Self {
        let list = key_of(&snapshot["manifest-list"].as_str().unwrap().into());
        let (lines, mut entries) = (records(world, &list), Vec::new());
        for line in &lines {
            let all = records(world, &key_of(field(line, "manifest_path"))).into_iter();
            let live = all.filter(|entry| *field(entry, "status") != Avro::Int(2));
            entries.extend(live.map(|entry| (line.clone(), entry)));
        }
        Self { list, lines, entries }
    }

    fn data_files(&self) -> impl Iterator<Item = (String, &Avro)> {
        let files = self.entries.iter().map(|(_, entry)| field(entry, "data_file"));
        files.map(|file| (key_of(field(file, "file_path")), field(file, "file_size_in_bytes")))
    }

    /// The numbers of its records.
    pub fn rows(&self, world: &World) -> Vec<u64> {
        let mut rows = Vec::new();
        for (key, size) in self.data_files() {
            let content = file(world, &key);
            if key.ends_with(".json") {
                rows.extend(serde_json::from_slice::<Vec<u64>>(&content).unwrap());
                continue;
            }
            assert_eq!(*size, Avro::Long(content.len() as i64), "the size of {key}");
            for row in SerializedFileReader::new(content).unwrap().get_row_iter(None).unwrap() {
                let row = row.unwrap();
                let number = row.get_column_iter().find(|(name, _)| *name == "n");
                let Some((_, &Field::Long(number))) = number else { panic!("{key} has no number") };
                rows.push(number as u64);
            }
        }
        rows
    }
}

/// The keys of all files that the table's snapshots need.
pub fn referenced(world: &World) -> BTreeSet<String> {
    let table = metadata(world).unwrap_or_default();
    let mut keys = BTreeSet::new();
    for snapshot in table["snapshots"].as_array().into_iter().flatten() {
        let snapshot = Snapshot::read(world, snapshot);
        keys.extend(snapshot.data_files().map(|(key, _)| key));
        keys.extend(snapshot.lines.iter().map(|line| key_of(field(line, "manifest_path"))));
        keys.insert(snapshot.list);
    }
    keys
}

fn check_has_all_before(world: &World, time: Timestamp) {
    let catalog = world.history.refresh(world);
    let (raw, seen) = (catalog.logstore(&name("raw")).unwrap(), world.lake.seen.borrow());
    for shard in &raw.shards {
        let batches = world.history.batches(raw, shard.id);
        for (n, _) in batches.iter().filter(|it| it.received < time).flat_map(|it| &it.records) {
            assert!(seen.contains(n), "the table is complete to {time}, and lacks record {n}");
        }
    }
}

/// Checks the current snapshot.
pub fn check(world: &World) {
    let table = metadata(world).unwrap();
    let Some(snapshot) = current(&table) else { return };
    let mut rows = BTreeSet::new();
    for n in Snapshot::read(world, snapshot).rows(world) {
        assert!(rows.insert(n), "the table has record {n} twice");
    }
    let before = world.lake.seen.replace(rows.clone());
    assert!(before.is_subset(&rows), "the table has lost {:?}", before.difference(&rows));
    let summary = &snapshot["summary"];
    world.count("files leave the table", summary.get("deleted-data-files").is_some().into());
    if let Some(time) = summary["logferry.complete-to"].as_str() {
        check_has_all_before(world, parse_time_in(time.as_bytes(), None).unwrap());
    }
}

/// Checks a table whose job has drained, long after its last commit.
pub fn check_complete(world: &World) {
    check(world);
    check_has_all_before(world, Timestamp::MAX);
    if let Some(version) = newest_version(world) {
        assert_eq!(file(world, &format!("{JOB}/metadata/version-hint.text")), version.to_string());
    }
    // After a rival's compaction, the job keeps objects that the table no longer has.
    let keeps_data = world.times("rival compaction") > 0;
    let referenced = referenced(world);
    for key in world.lake.files.contents.borrow().keys().filter(|it| !it.contains("rival")) {
        let must_be_used = key.ends_with(".avro") || key.ends_with(".parquet") && !keeps_data;
        assert!(!must_be_used || referenced.contains(key), "nothing refers to {key}");
    }
}
