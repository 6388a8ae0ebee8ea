//! The `kafka` table of `[[ingest]]`. Its options are stored with their variables unexpanded, so a
//! secret must be given as one.

use std::collections::BTreeMap;

use logferry_home::Job;
use logferry_record::SettingError;
use logferry_sources::IngestSpec;
use logferry_sources::kafka::{self, ClientOption, KafkaSpec, KafkaStart};
use logferry_transform::{Parameter, expand_variables};
use serde_json::Value;

use crate::detail::{Detail, IngestPreview, KafkaPreview};
use crate::hints::names_secret;
use crate::paths;
use crate::quantities::parse_moment;
use crate::reader::{Item, Read, Table};
use crate::sampling::{RECORDS_SHOWN, Samples, lines};
use crate::settings::Visitor;
use crate::values::{ValueType, read_with};

/// The settings of `[[ingest]]` that are about files.
const FOR_FILES: [&str; 8] =
    ["paths", "exclude", "endpoint", "region", "addressing", "credentials", "ca_file", "process"];

pub(super) fn settings(spec: &mut KafkaSpec, visitor: &mut Visitor<'_>) -> Read<()> {
    visitor.required("brokers", &mut spec.brokers, names(), "[\"kafka-1:9092\"]")?;
    visitor.required("topics", &mut spec.topics, names(), "[\"events\"]")?;
    visitor.or("start_at", &mut spec.start_at, start_at(), "begin")?;
    visitor.field("options", &mut spec.options, options())?.omit_if(spec.options.is_empty());
    Ok(())
}

/// A list, in which each text may also have several names between commas, as Kafka's files do.
fn names() -> ValueType<Vec<String>> {
    read_with(|item| {
        let texts = item.list().iter().map(Item::text).collect::<Read<Vec<_>>>()?;
        let names = texts.iter().flat_map(|text| text.split(',')).map(|it| it.trim().to_owned());
        let names = Some(Vec::from_iter(names)).filter(|names| !names.is_empty());
        names.ok_or_else(|| item.error("it is empty; give at least one"))
    })
}

fn start_at() -> ValueType<KafkaStart> {
    const EXPECTED: &str = r#""begin", "end", "committed", or a time"#;
    let read = |item: &Item<'_>| match item.scalar(EXPECTED)?.to_lowercase().as_str() {
        "begin" => Ok(KafkaStart::Begin),
        "end" => Ok(KafkaStart::End),
        "committed" => Ok(KafkaStart::Committed),
        _ => parse_moment(&item.scalar(EXPECTED)?).map(KafkaStart::Time).map_err(|message| {
            item.error(format!(r#"{message}, or give "begin", "end" or "committed""#))
        }),
    };
    ValueType::new(read, |start| match start {
        KafkaStart::Time(time) => time.to_string().into(),
        word => serde_json::json!(word),
    })
}

fn options() -> ValueType<BTreeMap<String, String>> {
    read_with(|item| {
        let mut options = BTreeMap::new();
        add_options("", item, &mut options).map(|()| options)
    })
}

/// TOML makes tables of a dotted key that is not in quotes.
fn add_options(prefix: &str, table: &Item<'_>, options: &mut BTreeMap<String, String>) -> Read<()> {
    for (key, item) in table.members()? {
        let key = format!("{prefix}{key}");
        if item.value.is_object() {
            add_options(&format!("{key}."), &item, options)?;
            continue;
        }
        let value = item.scalar("text in quotes, a number, or true or false")?;
        if key == "sasl.jaas.config" {
            let fix = "this is for Java's client; give \"sasl.username\" and \"sasl.password\"";
            return Err(item.error(fix));
        }
        if holds_secret(&key) && !names_variable(&value) {
            let fix = "write \"${NAME}\", and set that variable where the job runs";
            return Err(item.error(format!("a secret would be stored in the home; {fix}")));
        }
        if options.insert(key, value).is_some() {
            return Err(item.error("it is given twice; remove one"));
        }
    }
    Ok(())
}

fn holds_secret(key: &str) -> bool {
    let last = key.rsplit('.').next().unwrap_or(key);
    names_secret(last) || ["key.pem", "oauthbearer.config"].iter().any(|end| key.ends_with(end))
}

fn names_variable(value: &str) -> bool {
    value.replace("$${", "").contains("${")
}

/// The options of `spec` for the client: variables are expanded, and paths are absolute.
pub fn kafka_options(spec: &IngestSpec) -> Result<Vec<ClientOption>, SettingError> {
    let option = |(key, written): (&String, &String)| {
        let table = Parameter::from_iter([(key.clone(), written.as_str().into())]);
        let expanded = expand_variables(&table)
            .map_err(|error| SettingError::new(format!("kafka.options.{key}"), error.message))?;
        let mut value = expanded.get(key).and_then(Value::as_str).unwrap_or_default().to_owned();
        // `probe` asks for the system's certificates.
        if key.ends_with(".location") && value != "probe" {
            value = paths::absolute(&spec.directory, &value).display().to_string();
        }
        Ok(ClientOption { key: key.clone(), value, is_secret: names_variable(written) })
    };
    spec.kafka.iter().flat_map(|kafka| &kafka.options).map(option).collect()
}

pub(super) fn validate(spec: &IngestSpec, table: &Table<'_>) -> Read<()> {
    if let Some(key) = FOR_FILES.into_iter().find(|key| table.has(key)) {
        let fix = match key {
            "paths" => "a job reads files or Kafka; make a job for each",
            "process" => "a cluster's processes share a topic's partitions; remove it",
            "ca_file" => r#"this is for buckets; give "ssl.ca.location" in the options of `kafka`"#,
            _ => "it applies only to a job that reads files; remove it",
        };
        return Err(table.error(key, fix));
    }
    kafka::check_options(&kafka_options(spec)?)
}

pub(super) fn describe(kafka: &KafkaSpec) -> String {
    let noun = if kafka.topics.len() == 1 { "topic" } else { "topics" };
    format!("Kafka {noun} {} at {}", kafka.topics.join(", "), kafka.brokers.join(", "))
}

/// A topic that both read, as far as their brokers show that.
pub(super) fn shared_topic<'a>(ours: &'a KafkaSpec, theirs: &KafkaSpec) -> Option<&'a String> {
    ours.brokers.iter().find(|broker| theirs.brokers.contains(broker))?;
    ours.topics.iter().find(|topic| theirs.topics.contains(topic))
}

pub(super) fn preview(
    spec: &IngestSpec,
    job: &Job,
    samples: &mut Samples<'_>,
    notes: &mut Vec<String>,
) -> Result<Detail, String> {
    let mut preview = IngestPreview { kafka: Some(KafkaPreview::default()), ..Default::default() };
    if samples.offline {
        notes.push("Kafka was not contacted".to_owned());
        return Ok(Detail::Ingest(preview));
    }
    let options = kafka_options(spec).map_err(|error| error.to_string())?;
    let sample = kafka::sample(job, spec, options)?;
    notes.extend(sample.notices);
    let added = samples.add(&spec.logstore, sample.batches)?;
    preview.records = added.iter().flat_map(|batch| lines(batch)).take(RECORDS_SHOWN).collect();
    preview.kafka = Some(KafkaPreview { partitions: sample.partitions, messages: sample.messages });
    Ok(Detail::Ingest(preview))
}
