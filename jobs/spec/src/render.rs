//! A stored definition as the table that would give it, for forms and for people to copy.
//!
//! Reading the result gives the same definition: through the API if it could have come from
//! there, and otherwise from a file in the folder that the job came from.

use crate::{EtlSpec, OnFailure, ShipSpec, Spec};
use logferry_bucket::{BucketSpec, Credentials};
use logferry_encode::{ColumnSpec, ColumnType, Encoding, Format};
use logferry_home::{Name, StartAt};
use logferry_sources::IngestSpec;
use serde_json::{Map, Value, json};

use crate::quantities::{duration_text, size_text};
use crate::tables::{Kind, function};
use crate::{LogstoreDefinition, Named};

const LINE_CHARS_MAX: usize = 100;

/// The job's table as JSON. Settings that have a default are spelled out, and unset ones left out.
pub fn to_table(name: &Name, spec: &Spec, named: &Named) -> Value {
    let (kind, parts) = match spec {
        Spec::Ingest(spec) => (Kind::Ingest, ingest(spec)),
        Spec::Etl(spec) => (Kind::Etl, etl(spec, named)),
        Spec::Ship(spec) => (Kind::Ship, ship(spec, named)),
    };
    let parts = [vec![json!({ "name": name })], parts].concat();
    let setting = |&key: &&'static str| {
        let value = parts.iter().find_map(|part| part.get(key))?;
        (!value.is_null()).then(|| (key, value.clone()))
    };
    kind.keys().iter().filter_map(setting).collect()
}

/// The job's table as a job file has it. The tables of `named` that it uses are not included.
pub fn to_toml(name: &Name, spec: &Spec, named: &Named) -> String {
    let mut text = format!("[[{}]]\n", spec.kind());
    for (key, value) in to_table(name, spec, named).as_object().into_iter().flatten() {
        let line = match (format!("{key} = {}\n", inline(value)), value) {
            (line, Value::Array(items)) if line.len() > LINE_CHARS_MAX => {
                let items = items.iter().map(|item| format!("  {},\n", inline(item)));
                format!("{key} = [\n{}]\n", items.collect::<String>())
            }
            (line, _) => line,
        };
        text.push_str(&line);
    }
    text
}

impl LogstoreDefinition {
    /// Its table as a job file has it.
    pub fn to_toml(&self) -> String {
        let shards = self.shards.map(|shards| format!("shards = {shards}\n")).unwrap_or_default();
        let ttl = self.ttl.map(|ttl| format!("ttl = \"{}\"\n", duration_text(ttl)));
        format!("[[logstore]]\nname = \"{}\"\n{shards}{}", self.name, ttl.unwrap_or_default())
    }
}

/// The toml crate would sort a table's keys, and their order can matter.
fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => toml::Value::from(text.as_str()).to_string(),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", "))
        }
        Value::Object(table) if !table.is_empty() => {
            let is_bare = |key: &str| {
                !key.is_empty()
                    && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
            };
            let members = table.iter().map(|(key, value)| {
                let key = if is_bare(key) { key.clone() } else { json!(key).to_string() };
                format!("{key} = {}", inline(value))
            });
            format!("{{ {} }}", members.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

pub(crate) fn start_text(start_at: StartAt) -> String {
    match start_at {
        StartAt::Begin => "begin".to_owned(),
        StartAt::End => "end".to_owned(),
        StartAt::Time(time) => time.to_string(),
    }
}

// Each of these gives tables of settings. Of two values for a key, the first counts.

fn ingest(spec: &IngestSpec) -> Vec<Value> {
    let tags: Map<_, _> =
        spec.options.tags.iter().map(|(name, it)| (name.clone(), json!(it))).collect();
    let own = json!({
        "logstore": spec.logstore,
        "paths": spec.paths,
        "tags": (!tags.is_empty()).then_some(tags),
        "process": (spec.process != 0).then_some(spec.process),
    });
    vec![own, json!(spec.options)]
}

fn etl(spec: &EtlSpec, named: &Named) -> Vec<Value> {
    let own = json!({
        "logstore": spec.logstore,
        "target": spec.target,
        "key_field": spec.key_field,
        "interval": duration_text(spec.interval),
        "size": size_text(spec.size),
        "timeout": duration_text(spec.timeout),
        "max_retries": spec.max_retries,
        "concurrency": spec.concurrency,
        "log_logstore": spec.log_logstore,
        "start_at": start_text(spec.start_at),
    });
    let on_failure = match &spec.on_failure {
        OnFailure::Hold => json!({ "on_failure": "hold" }),
        OnFailure::DeadLetter { logstore, max } => {
            json!({ "on_failure": "dead_letter", "dead_letter": logstore, "max_dead_letters": max })
        }
    };
    vec![own, on_failure, function::render(&spec.function, named)]
}

fn ship(spec: &ShipSpec, named: &Named) -> Vec<Value> {
    let own = json!({
        "logstore": spec.logstore,
        "size": size_text(spec.size),
        "interval": duration_text(spec.interval),
        "delay": (!spec.delay.is_zero()).then(|| duration_text(spec.delay)),
        "start_at": start_text(spec.start_at),
        "end_at": spec.end_at.map(|time| time.to_string()),
        "markers": spec.markers,
        "grace": duration_text(spec.grace),
    });
    let (bucket, encoding) = (bucket(&spec.bucket, named), encoding(&spec.encoding));
    vec![own, bucket, json!(spec.layout), encoding, json!(spec.encoding)]
}

fn bucket(spec: &BucketSpec, named: &Named) -> Value {
    let classless = BucketSpec { storage_class: None, ..spec.clone() };
    match named.buckets.iter().find(|(_, bucket)| **bucket == classless) {
        Some((name, _)) => json!({ "bucket": name, "storage_class": spec.storage_class }),
        None => json!({
            "bucket": spec.url,
            "endpoint": spec.endpoint,
            "region": spec.region,
            "credentials": match &spec.credentials {
                Some(Credentials::Command { command, .. }) => json!({ "command": command }),
                other => json!(other),
            },
            "storage_class": spec.storage_class,
        }),
    }
}

fn encoding(spec: &Encoding) -> Value {
    let column = |column: &ColumnSpec| match column.kind {
        ColumnType::String => json!(column.name),
        _ => json!(column),
    };
    let columns: Vec<_> = spec.columns.iter().map(column).collect();
    let default = Encoding::default();
    json!({
        "columns": (!columns.is_empty()).then_some(columns),
        "json": (spec.format == Format::Json || spec.json != default.json).then_some(&spec.json),
        "csv": (spec.format == Format::Csv || spec.csv != default.csv).then_some(&spec.csv),
        "parquet": (spec.parquet != default.parquet).then_some(&spec.parquet),
    })
}
