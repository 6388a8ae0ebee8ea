//! Manifests, which list data files, and manifest lists, which list a snapshot's manifests.
//!
//! Field names and ids are those of the Iceberg specification. Files of other engines are read too.

use std::sync::LazyLock;

use apache_avro::types::Value;
use serde_json::json;

use super::avro::{self, FileSchema, Record, optional, record};
use super::error::Result;

type Json = serde_json::Value;

fn required(name: &str, id: i32, kind: impl Into<Json>) -> Json {
    json!({ "name": name, "type": kind.into(), "field-id": id })
}

fn nullable(name: &str, id: i32, kind: impl Into<Json>) -> Json {
    json!({ "name": name, "type": ["null", kind.into()], "default": null, "field-id": id })
}

fn structure(name: &str, fields: &[Json]) -> Json {
    json!({ "type": "record", "name": name, "fields": fields })
}

/// A map from field ids, which Iceberg stores as an array of pairs.
fn by_field(name: &str, id: i32, key_id: i32, kind: &str) -> Json {
    let fields = [required("key", key_id, "int"), required("value", key_id + 1, kind)];
    let pair = structure(&format!("k{key_id}_v{}", key_id + 1), &fields);
    nullable(name, id, json!({ "type": "array", "logicalType": "map", "items": pair }))
}

pub(super) static ENTRY_SCHEMA: LazyLock<FileSchema> = LazyLock::new(|| {
    let file = [
        required("content", 134, "int"),
        required("file_path", 100, "string"),
        required("file_format", 101, "string"),
        required("partition", 102, structure("r102", &[])),
        required("record_count", 103, "long"),
        required("file_size_in_bytes", 104, "long"),
        by_field("value_counts", 109, 119, "long"),
        by_field("null_value_counts", 110, 121, "long"),
        by_field("nan_value_counts", 137, 138, "long"),
        by_field("lower_bounds", 125, 126, "bytes"),
        by_field("upper_bounds", 128, 129, "bytes"),
        nullable(
            "split_offsets",
            132,
            json!({ "type": "array", "items": "long", "element-id": 133 }),
        ),
    ];
    let entry = [
        required("status", 0, "int"),
        nullable("snapshot_id", 1, "long"),
        nullable("sequence_number", 3, "long"),
        nullable("file_sequence_number", 4, "long"),
        required("data_file", 2, structure("r2", &file)),
    ];
    FileSchema::new(&structure("manifest_entry", &entry))
});

pub(super) static LIST_SCHEMA: LazyLock<FileSchema> = LazyLock::new(|| {
    let summary = [
        required("contains_null", 509, "boolean"),
        nullable("contains_nan", 518, "boolean"),
        nullable("lower_bound", 510, "bytes"),
        nullable("upper_bound", 511, "bytes"),
    ];
    let summaries =
        json!({ "type": "array", "items": structure("r508", &summary), "element-id": 508 });
    let manifest = [
        required("manifest_path", 500, "string"),
        required("manifest_length", 501, "long"),
        required("partition_spec_id", 502, "int"),
        required("content", 517, "int"),
        required("sequence_number", 515, "long"),
        required("min_sequence_number", 516, "long"),
        required("added_snapshot_id", 503, "long"),
        required("added_files_count", 504, "int"),
        required("existing_files_count", 505, "int"),
        required("deleted_files_count", 506, "int"),
        required("added_rows_count", 512, "long"),
        required("existing_rows_count", 513, "long"),
        required("deleted_rows_count", 514, "long"),
        nullable("partitions", 507, summaries),
    ];
    FileSchema::new(&structure("manifest_file", &manifest))
});

/// A data file and its statistics, each by field id.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct DataFile {
    pub path: String,
    pub format: String,
    pub rows: i64,
    pub bytes: i64,
    pub values: Vec<(i32, i64)>,
    pub nulls: Vec<(i32, i64)>,
    pub nans: Vec<(i32, i64)>,
    pub lower: Vec<(i32, Vec<u8>)>,
    pub upper: Vec<(i32, Vec<u8>)>,
    pub split_offsets: Vec<i64>,
}

/// What a snapshot did with a file. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Status {
    Existing = 0,
    Added = 1,
    Deleted = 2,
}

/// One line of a manifest, with what it inherits from the manifest list filled in.
#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub status: Status,
    pub snapshot_id: i64,
    pub sequence_number: i64,
    pub file_sequence_number: i64,
    pub file: DataFile,
}

impl Entry {
    pub fn to_avro(&self) -> Value {
        fn pairs<T: Clone>(pairs: &[(i32, T)], value: fn(T) -> Value) -> Value {
            let pair = |(id, it): &(i32, T)| {
                record([("key", Value::Int(*id)), ("value", value(it.clone()))])
            };
            optional((!pairs.is_empty()).then(|| Value::Array(pairs.iter().map(pair).collect())))
        }
        let file = &self.file;
        let offsets = Vec::from_iter(file.split_offsets.iter().copied().map(Value::Long));
        let file = record([
            ("content", Value::Int(0)),
            ("file_path", file.path.as_str().into()),
            ("file_format", file.format.as_str().into()),
            ("partition", record([])),
            ("record_count", Value::Long(file.rows)),
            ("file_size_in_bytes", Value::Long(file.bytes)),
            ("value_counts", pairs(&file.values, Value::Long)),
            ("null_value_counts", pairs(&file.nulls, Value::Long)),
            ("nan_value_counts", pairs(&file.nans, Value::Long)),
            ("lower_bounds", pairs(&file.lower, Value::Bytes)),
            ("upper_bounds", pairs(&file.upper, Value::Bytes)),
            ("split_offsets", optional((!offsets.is_empty()).then_some(Value::Array(offsets)))),
        ]);
        // A new file inherits its sequence numbers.
        let number = |it| optional((self.status != Status::Added).then_some(Value::Long(it)));
        record([
            ("status", Value::Int(self.status as i32)),
            ("snapshot_id", optional(Some(Value::Long(self.snapshot_id)))),
            ("sequence_number", number(self.sequence_number)),
            ("file_sequence_number", number(self.file_sequence_number)),
            ("data_file", file),
        ])
    }

    fn from_avro(entry: Record<'_>, manifest: &Manifest) -> Option<Self> {
        fn pairs<'a, T>(
            items: &'a [Value],
            get: fn(Record<'a>, &str) -> Option<T>,
        ) -> Vec<(i32, T)> {
            let records = items.iter().filter_map(Record::of);
            records.filter_map(|pair| pair.int("key").zip(get(pair, "value"))).collect()
        }
        let file = Record::of(entry.get("data_file")?)?;
        let offset = |it: &Value| if let Value::Long(offset) = it { Some(*offset) } else { None };
        let number = |name| entry.long(name).unwrap_or(manifest.sequence_number);
        let statuses = [Status::Existing, Status::Added, Status::Deleted];
        Some(Self {
            status: *statuses.get(usize::try_from(entry.int("status")?).ok()?)?,
            snapshot_id: entry.long("snapshot_id").unwrap_or(manifest.added_snapshot_id),
            sequence_number: number("sequence_number"),
            file_sequence_number: number("file_sequence_number"),
            file: DataFile {
                path: file.text("file_path")?,
                format: file.text("file_format")?,
                rows: file.long("record_count")?,
                bytes: file.long("file_size_in_bytes")?,
                values: pairs(file.array("value_counts"), Record::long),
                nulls: pairs(file.array("null_value_counts"), Record::long),
                nans: pairs(file.array("nan_value_counts"), Record::long),
                lower: pairs(file.array("lower_bounds"), Record::bytes),
                upper: pairs(file.array("upper_bounds"), Record::bytes),
                split_offsets: file.array("split_offsets").iter().filter_map(offset).collect(),
            },
        })
    }
}

/// One line of a manifest list.
#[derive(Clone, Debug, Default)]
pub(super) struct Manifest {
    pub path: String,
    pub length: i64,
    pub spec_id: i32,
    /// Whether it lists delete files, which only other engines write.
    pub holds_deletes: bool,
    pub sequence_number: i64,
    pub min_sequence_number: i64,
    pub added_snapshot_id: i64,
    /// How many files have each [`Status`].
    pub files: [i32; 3],
    /// How many rows they have.
    pub rows: [i64; 3],
    /// The bounds of its partition fields, as they were read.
    pub partitions: Vec<Value>,
}

impl Manifest {
    pub fn live_files(&self) -> i64 {
        i64::from(self.files[Status::Existing as usize])
            + i64::from(self.files[Status::Added as usize])
    }

    pub fn live_rows(&self) -> i64 {
        self.rows[Status::Existing as usize] + self.rows[Status::Added as usize]
    }

    /// Its files that are in the snapshot, given its `bytes`.
    pub fn live_entries(&self, bytes: &[u8]) -> Result<Vec<Entry>> {
        let mut entries = avro::read(&self.path, bytes, |entry| Entry::from_avro(entry, self))?;
        entries.retain(|entry| entry.status != Status::Deleted);
        Ok(entries)
    }

    pub fn to_avro(&self) -> Value {
        let [existing, added, deleted] = self.files.map(Value::Int);
        let [existing_rows, added_rows, deleted_rows] = self.rows.map(Value::Long);
        record([
            ("manifest_path", self.path.as_str().into()),
            ("manifest_length", Value::Long(self.length)),
            ("partition_spec_id", Value::Int(self.spec_id)),
            ("content", Value::Int(self.holds_deletes.into())),
            ("sequence_number", Value::Long(self.sequence_number)),
            ("min_sequence_number", Value::Long(self.min_sequence_number)),
            ("added_snapshot_id", Value::Long(self.added_snapshot_id)),
            ("added_files_count", added),
            ("existing_files_count", existing),
            ("deleted_files_count", deleted),
            ("added_rows_count", added_rows),
            ("existing_rows_count", existing_rows),
            ("deleted_rows_count", deleted_rows),
            ("partitions", optional(Some(Value::Array(self.partitions.clone())))),
        ])
    }

    pub fn from_avro(manifest: Record<'_>) -> Option<Self> {
        // Earlier releases of Iceberg's Java library gave these fields other names.
        let files = |status: &str| {
            let count = |form: &str| manifest.int(&format!("{status}_{form}_count"));
            count("files").or_else(|| count("data_files"))
        };
        let rows = |status: &str| manifest.long(&format!("{status}_rows_count"));
        let summaries = manifest.array("partitions").iter().filter_map(Record::of).map(|it| {
            record([
                ("contains_null", it.get("contains_null").cloned().unwrap_or(Value::Boolean(true))),
                ("contains_nan", optional(it.get("contains_nan").cloned())),
                ("lower_bound", optional(it.get("lower_bound").cloned())),
                ("upper_bound", optional(it.get("upper_bound").cloned())),
            ])
        });
        Some(Self {
            path: manifest.text("manifest_path")?,
            length: manifest.long("manifest_length")?,
            spec_id: manifest.int("partition_spec_id")?,
            holds_deletes: manifest.int("content").is_some_and(|content| content != 0),
            sequence_number: manifest.long("sequence_number").unwrap_or(0),
            min_sequence_number: manifest.long("min_sequence_number").unwrap_or(0),
            added_snapshot_id: manifest.long("added_snapshot_id")?,
            files: [files("existing")?, files("added")?, files("deleted")?],
            rows: [rows("existing")?, rows("added")?, rows("deleted")?],
            partitions: summaries.collect(),
        })
    }
}
