//! A table's metadata file, as the Iceberg specification defines it for format version 2.
//!
//! It has the members that a table without a catalog needs. A catalog's metadata is only read, so
//! the members that other engines add to it are never lost.

use std::collections::BTreeMap;

use logferry_record::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::error::{IcebergError, Result};
use crate::ledger::LedgerPosition;

pub(super) const FORMAT_VERSION: u8 = 2;
pub(super) const MAIN: &str = "main";

/// A property with the id of the job that owns the table.
pub(super) const JOB: &str = "logferry.job";
/// A property, and a key of a snapshot's summary, with the number of the job's commit.
pub(super) const COMMIT: &str = "logferry.commit";
/// Likewise, with how much of the ledger of the job's objects the table holds.
pub(super) const POSITION: &str = "logferry.position";
/// Likewise, with the receive time before which the table has every record.
pub(super) const COMPLETE_TO: &str = "logferry.complete-to";
/// A property with the id of the job's last snapshot.
pub(super) const SNAPSHOT: &str = "logferry.snapshot";
/// A property with that snapshot's sequence number.
pub(super) const SEQUENCE: &str = "logferry.sequence-number";

pub(super) type Properties = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Metadata {
    pub format_version: u8,
    pub table_uuid: String,
    pub location: String,
    #[serde(default)]
    pub last_sequence_number: i64,
    pub last_updated_ms: i64,
    pub last_column_id: i32,
    pub current_schema_id: i32,
    pub schemas: Vec<Schema>,
    #[serde(default)]
    pub default_spec_id: i32,
    #[serde(default, deserialize_with = "or_default")]
    pub partition_specs: Vec<PartitionSpec>,
    #[serde(default, deserialize_with = "or_default")]
    pub last_partition_id: i32,
    #[serde(default)]
    pub default_sort_order_id: i32,
    #[serde(default, deserialize_with = "or_default")]
    pub sort_orders: Vec<Value>,
    #[serde(default, deserialize_with = "or_default")]
    pub properties: Properties,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub current_snapshot_id: Option<i64>,
    #[serde(default, deserialize_with = "or_default")]
    pub refs: BTreeMap<String, Reference>,
    #[serde(default, deserialize_with = "or_default")]
    pub snapshots: Vec<Snapshot>,
    #[serde(default, deserialize_with = "or_default")]
    pub snapshot_log: Vec<SnapshotLogEntry>,
    #[serde(default, deserialize_with = "or_default")]
    pub metadata_log: Vec<Value>,
}

/// Some catalogs write null for an empty list.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> std::result::Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Schema {
    pub schema_id: i32,
    pub fields: Vec<Field>,
    /// Its `type`, and whatever another engine has added.
    #[serde(flatten)]
    pub others: serde_json::Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Field {
    pub id: i32,
    pub name: String,
    pub required: bool,
    #[serde(rename = "type")]
    pub kind: Value,
    #[serde(flatten)]
    pub others: serde_json::Map<String, Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct PartitionSpec {
    pub spec_id: i32,
    #[serde(default, deserialize_with = "or_default")]
    pub fields: Vec<Value>,
}

/// A branch or a tag.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Reference {
    pub snapshot_id: i64,
    #[serde(rename = "type")]
    pub kind: String,
    /// Its rules of retention.
    #[serde(flatten)]
    pub others: serde_json::Map<String, Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Snapshot {
    pub snapshot_id: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_snapshot_id: Option<i64>,
    #[serde(default)]
    pub sequence_number: i64,
    pub timestamp_ms: i64,
    pub manifest_list: String,
    #[serde(default, deserialize_with = "or_default")]
    pub summary: Properties,
    #[serde(default)]
    pub schema_id: Option<i32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct SnapshotLogEntry {
    pub snapshot_id: i64,
    pub timestamp_ms: i64,
}

pub(super) fn milliseconds(time: Timestamp) -> i64 {
    time.nanos().div_euclid(1_000_000)
}

impl Snapshot {
    pub fn time(&self) -> Timestamp {
        Timestamp::from_nanos(self.timestamp_ms.saturating_mul(1_000_000))
    }

    /// Whether a shipping job committed it, and no other engine.
    pub fn is_ours(&self) -> bool {
        self.summary.contains_key(COMMIT)
    }
}

/// The position in a table's properties or a snapshot's summary.
pub(super) fn position_in(properties: &Properties) -> Result<LedgerPosition> {
    match properties.get(POSITION) {
        None if !properties.contains_key(COMMIT) => Ok(LedgerPosition::default()),
        text => text.and_then(|text| serde_json::from_str(text).ok()).ok_or_else(|| {
            IcebergError::Damaged(format!("its property {POSITION} has been changed"))
        }),
    }
}

impl Metadata {
    /// An unpartitioned table with no snapshot. Readers skip files by the bounds of their columns.
    pub fn new(uuid: String, location: String, schema: Schema, properties: Properties) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            table_uuid: uuid,
            location,
            last_column_id: schema.last_id(),
            current_schema_id: schema.schema_id,
            schemas: vec![schema],
            partition_specs: vec![PartitionSpec::default()],
            // The ids of partition fields start at 1000.
            last_partition_id: 999,
            sort_orders: vec![json!({ "order-id": 0, "fields": [] })],
            properties,
            ..Self::default()
        }
    }

    pub fn snapshot(&self, id: i64) -> Option<&Snapshot> {
        self.snapshots.iter().rev().find(|snapshot| snapshot.snapshot_id == id)
    }

    /// The snapshot that readers see.
    pub fn current(&self) -> Option<&Snapshot> {
        self.snapshot(self.refs.get(MAIN).map(|it| it.snapshot_id).or(self.current_snapshot_id)?)
    }

    pub fn current_id(&self) -> Option<i64> {
        self.current().map(|snapshot| snapshot.snapshot_id)
    }

    pub fn schema(&self) -> Result<&Schema> {
        let current = self.schemas.iter().find(|it| it.schema_id == self.current_schema_id);
        current.ok_or_else(|| IcebergError::Damaged("it has no current schema".to_owned()))
    }

    /// A property that holds a number.
    pub fn number(&self, property: &str) -> Option<i64> {
        self.properties.get(property)?.parse().ok()
    }

    /// The number of the job's last commit that added a snapshot, or zero.
    pub fn last_commit(&self) -> u64 {
        self.number(COMMIT).map_or(0, i64::unsigned_abs)
    }

    /// The partition spec that the job's manifests have.
    pub fn unpartitioned_spec(&self) -> Result<i32> {
        let spec = self.partition_specs.iter().find(|spec| spec.fields.is_empty());
        spec.map(|spec| spec.spec_id).ok_or_else(|| {
            IcebergError::Failed(
                "another engine has removed the table's unpartitioned spec; add one again".into(),
            )
        })
    }
}
