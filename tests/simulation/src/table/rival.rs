//! Another engine. It appends a file, or merges all the table's files into one of its own and
//! expires every earlier snapshot. Its data files are lists of record numbers in JSON.

use apache_avro::types::Value as Avro;
use apache_avro::{Reader, Writer};
use serde_json::{Value, json};

use super::reader::{self, Snapshot, field, key_of};
use super::{BUCKET, JOB};
use crate::world::World;

/// `record` with another value in the field `name`.
fn with(mut record: Avro, name: &str, value: Avro) -> Avro {
    let Avro::Record(fields) = &mut record else { panic!("it is no record") };
    fields.iter_mut().find(|(field, _)| field == name).unwrap().1 = value;
    record
}

pub fn commit(world: &World) {
    let Some(table) = reader::metadata(world) else { return };
    let Some(parent) = reader::current(&table) else { return };
    let snapshot = Snapshot::read(world, parent);
    let Some((model_line, model_entry)) = snapshot.entries.first().cloned() else { return };
    let (compacts, number) =
        (world.chance(400), table["last-sequence-number"].as_i64().unwrap() + 1);
    world.log(if compacts { "rival compaction" } else { "rival append" }, number);

    let put = |name: &str, content: Vec<u8>| {
        let key = format!("{JOB}/rival-{number}-{name}");
        world.lake.files.contents.borrow_mut().insert(key.clone(), content.into());
        Avro::String(format!("file://{BUCKET}/{key}"))
    };
    // Its files are copies of the job's, with other values.
    let like = |model: &Avro, records: Vec<Avro>| {
        let content = reader::file(world, &key_of(model));
        let schema = Reader::new(&content[..]).unwrap().writer_schema().clone();
        let mut writer = Writer::new(&schema, Vec::new()).unwrap();
        writer.extend(records).unwrap();
        writer.into_inner().unwrap()
    };
    let rows = if compacts { snapshot.rows(world) } else { Vec::new() };
    let data = put("data.json", json!(rows).to_string().into_bytes());
    let file = with(field(&model_entry, "data_file").clone(), "file_path", data);
    let entry = with(with(model_entry, "data_file", file), "status", Avro::Int(1));
    let manifest = put("m0.avro", like(field(&model_line, "manifest_path"), vec![entry]));
    let line = [("added", 1), ("existing", 0), ("deleted", 0)]
        .into_iter()
        .fold(with(model_line, "manifest_path", manifest), |line, (status, count)| {
            with(line, &format!("{status}_files_count"), Avro::Int(count))
        });
    let lines = [line].into_iter().chain(snapshot.lines.into_iter().filter(|_| !compacts));
    let model_list = Avro::String(parent["manifest-list"].as_str().unwrap().to_owned());
    let Avro::String(list) = put("list.avro", like(&model_list, lines.collect())) else {
        unreachable!()
    };

    let earlier = table["snapshots"].as_array().unwrap().iter().filter(|_| compacts);
    let snapshot = json!({
        "snapshot-id": number,
        "parent-snapshot-id": parent["snapshot-id"],
        "sequence-number": number,
        "timestamp-ms": parent["timestamp-ms"],
        "manifest-list": list,
        "summary": { "operation": if compacts { "replace" } else { "append" } },
    });
    let updates = json!([
        { "action": "add-snapshot", "snapshot": snapshot },
        { "action": "set-snapshot-ref", "snapshot-id": number },
        { "action": "remove-snapshots", "snapshot-ids": Value::from_iter(earlier.map(|it| it["snapshot-id"].clone())) },
    ]);
    world.lake.catalog.commit(world, &json!({ "requirements": [], "updates": updates }));
}
