//! The stored definition of a shipping job.

use std::time::Duration;

use logferry_bucket::BucketSpec;
use logferry_encode::{ColumnSpec, ColumnType, Encoding, Inference};
use logferry_home::{Name, StartAt};
use logferry_partition::{Layout, LayoutSpec};
use logferry_query::FilterSpec;
use logferry_record::{SettingError, Timestamp};
use serde::{Deserialize, Serialize};

use super::table::{CatalogSpec, TableFormat, default_keep_snapshots};

pub(super) const COMPACT_SIZE: u64 = 128 << 20;

/// A shipping job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ShipSpec {
    /// What it reads.
    pub logstore: Name,
    /// Which records it takes.
    #[serde(default, skip_serializing_if = "FilterSpec::is_unset")]
    pub filter: FilterSpec,
    /// Where it starts reading.
    pub start_at: StartAt,
    /// It ships only records received before this.
    pub end_at: Option<Timestamp>,
    /// The most raw bytes in a window, unless one batch is larger.
    pub size: u64,
    /// How long a window stays open after its first batch was received.
    pub interval: Duration,
    /// How old a batch must be before it is shipped.
    pub delay: Duration,
    /// Where objects go.
    pub bucket: BucketSpec,
    /// The `[[bucket]]` that it follows, if it came through the API.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bucket_name: Option<String>,
    /// How their keys are made.
    pub layout: LayoutSpec,
    /// What is in them, as the user gave it.
    pub encoding: Encoding,
    /// The columns that were inferred because the user gave none.
    pub inferred: Option<Inferred>,
    /// Whether complete periods get a marker.
    pub markers: bool,
    /// How long a marker waits for late events.
    pub grace: Duration,
    /// Whether a partition's small objects are merged.
    #[serde(default)]
    pub compact: bool,
    /// The size up to which they are merged.
    #[serde(default = "default_compact_size")]
    pub compact_size: u64,
    /// The format of the table that its objects form, if they are more than directories.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<TableFormat>,
    /// The catalog through which that table is committed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub catalog: Option<CatalogSpec>,
    /// How long a snapshot is kept after the next one has been committed.
    #[serde(default = "default_keep_snapshots")]
    pub keep_snapshots: Duration,
    /// The table's columns in the order of their field ids, if edits have made that differ from
    /// their order in the files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub field_order: Vec<String>,
}

fn default_compact_size() -> u64 {
    COMPACT_SIZE
}

/// Columns taken from a sample, once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inferred {
    /// The columns.
    pub columns: Vec<ColumnSpec>,
    /// The column for everything else.
    pub rest: Option<String>,
}

impl ShipSpec {
    /// The layout of its object keys.
    pub fn compile_layout(&self) -> Result<Layout, SettingError> {
        Layout::new(&self.layout, &self.encoding.suffix())
    }

    /// Whether its objects form an Iceberg table.
    pub fn is_iceberg(&self) -> bool {
        self.table == Some(TableFormat::Iceberg)
    }

    /// The bucket and prefix as one path, however the two divide it.
    pub(super) fn destination(&self) -> String {
        let (bucket, prefix) = (self.bucket.url.trim_end_matches('/'), &self.layout.prefix);
        format!("{bucket}/{prefix}").trim_end_matches('/').to_owned()
    }

    /// The names of its `name=value` directories. Hive-style readers refuse columns with these.
    pub(super) fn partition_names(&self) -> Vec<String> {
        if self.is_iceberg() {
            return Vec::new();
        }
        let keys = self.compile_layout().map(|layout| layout.directory_keys()).unwrap_or_default();
        keys.into_iter().filter_map(|key| key.name).collect()
    }

    /// Fills in the columns from what `inference` has seen.
    pub fn infer(&mut self, inference: Inference) {
        let mut encoding = inference.finish(&self.encoding, &self.partition_names());
        self.add_partition_fields(&mut encoding);
        self.inferred = Some(Inferred { columns: encoding.columns, rest: encoding.rest });
    }

    /// The encoding with any inferred columns filled in.
    pub fn full_encoding(&self) -> Encoding {
        let mut encoding = self.encoding.clone();
        if let Some(inferred) = self.inferred.as_ref().filter(|_| encoding.needs_inference()) {
            encoding.columns = inferred.columns.clone();
            encoding.rest = encoding.rest.or_else(|| inferred.rest.clone());
        }
        if self.is_iceberg() && !encoding.needs_inference() {
            self.add_partition_fields(&mut encoding);
            let names = encoding.file_columns().into_iter().map(|column| column.name);
            encoding.field_order = self.field_order.clone();
            encoding.field_order.extend(names.filter(|name| !self.field_order.contains(name)));
        }
        encoding
    }

    /// Iceberg readers take nothing from a file's path, so each `{field}` in it needs a column.
    fn add_partition_fields(&self, encoding: &mut Encoding) {
        let Some(layout) = self.compile_layout().ok().filter(|_| self.is_iceberg()) else { return };
        for name in layout.field_names() {
            let is_taken = |column: &ColumnSpec| column.name.to_lowercase() == name.to_lowercase();
            if !encoding.file_columns().iter().any(is_taken) {
                encoding.columns.push(ColumnSpec::new(name, ColumnType::String));
            }
        }
    }

    /// Whether nothing can be cut until columns have been inferred.
    pub fn awaits_inference(&self) -> bool {
        self.encoding.needs_inference() && self.inferred.is_none()
    }

    /// Whether a window gets the same keys in the same bucket under both.
    pub fn has_same_keys(&self, other: &Self) -> bool {
        (&self.bucket.url, &self.layout, self.encoding.suffix())
            == (&other.bucket.url, &other.layout, other.encoding.suffix())
    }
}

impl std::fmt::Display for Inferred {
    /// As the lines of a job file.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        writeln!(f, "columns = [")?;
        for column in &self.columns {
            let (name, kind) = (serde_json::json!(column.name), serde_json::json!(column.kind));
            writeln!(f, "  {{ name = {name}, type = {kind} }},")?;
        }
        write!(f, "]")?;
        self.rest.iter().try_for_each(|rest| write!(f, "\nrest = {}", serde_json::json!(rest)))
    }
}
