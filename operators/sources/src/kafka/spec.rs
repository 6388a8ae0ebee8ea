//! The `kafka` table of an ingest job.

use std::collections::{BTreeMap, BTreeSet};

use logferry_record::{SettingError, Timestamp};
use serde::{Deserialize, Serialize};

const TOPIC_CHARS_MAX: usize = 249;

/// Which topics a job reads. It is stored in the catalog, so its serde form is permanent.
#[derive(Serialize, Deserialize, Clone, PartialEq, Debug, Default)]
pub struct KafkaSpec {
    /// Some brokers of the cluster, as `HOST:PORT`.
    pub brokers: Vec<String>,
    /// The topics' names.
    pub topics: Vec<String>,
    /// Where a topic is first read from.
    pub start_at: KafkaStart,
    /// Settings of librdkafka, with their `${NAME}` variables not expanded.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub options: BTreeMap<String, String>,
}

/// Where a job starts in a topic that it has not read before.
#[derive(Serialize, Deserialize, Clone, Copy, PartialEq, Debug, Default)]
#[serde(rename_all = "snake_case")]
pub enum KafkaStart {
    /// With the oldest message that is kept.
    #[default]
    Begin,
    /// With the next message to arrive.
    End,
    /// At the offsets that its consumer group has committed.
    Committed,
    /// With the first message whose time is this or later.
    Time(Timestamp),
}

/// One of `options`, with its variables expanded. It has no `Debug`, so it cannot be logged.
#[derive(Clone)]
pub struct ClientOption {
    /// The name that librdkafka knows it by.
    pub key: String,
    /// Its value.
    pub value: String,
    /// Whether the value came from a variable, and so must not be shown.
    pub is_secret: bool,
}

impl KafkaSpec {
    /// Refuses brokers and topics that cannot work. This contacts no broker.
    pub(crate) fn validate(&self) -> Result<(), SettingError> {
        let is_address = |broker: &String| {
            !broker.contains(|c: char| c.is_whitespace() || ",@/$".contains(c))
                && broker.rsplit_once(':').is_some_and(|(host, port)| {
                    !host.is_empty() && port.parse::<u16>().is_ok_and(|port| port > 0)
                })
        };
        if self.brokers.is_empty() || !self.brokers.iter().all(is_address) {
            let fix = r#"give each broker as HOST:PORT, as in ["kafka-1:9092", "kafka-2:9092"]"#;
            return Err(SettingError::new("kafka.brokers", fix));
        }
        let refuse = |message: String| Err(SettingError::new("kafka.topics", message));
        if self.topics.is_empty() {
            return refuse(r#"give at least one, as in ["events"]"#.to_owned());
        }
        let mut seen = BTreeSet::new();
        for topic in &self.topics {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
            if !(1..=TOPIC_CHARS_MAX).contains(&topic.len()) || !topic.chars().all(is_allowed) {
                return refuse(format!(
                    "{topic:?} is not a topic's name, which has letters, digits, `.`, `_` and `-`; \
                     list each topic, with no pattern"
                ));
            }
            if !seen.insert(topic) {
                return refuse(format!("{topic} is listed twice; remove one"));
            }
        }
        if self.start_at == KafkaStart::Committed && !self.options.contains_key("group.id") {
            let fix = r#"name the group whose offsets are meant, as in options = { "group.id" = "connect-archive" }"#;
            return Err(SettingError::new("kafka.start_at", fix));
        }
        Ok(())
    }
}
