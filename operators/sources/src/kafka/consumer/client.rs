//! Configures librdkafka, and collects what it reports on the side. No text that leaves this module
//! holds the value of a variable.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use logferry_record::SettingError;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};

use crate::kafka::ClientOption;

/// What exactly once rests on. The log of `metadata` is the only place where the crate gives a
/// topic's id.
const FIXED: [(&str, &str); 7] = [
    ("allow.auto.create.topics", "false"),
    ("auto.offset.reset", "error"),
    ("debug", "metadata"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.partition.eof", "false"),
    ("isolation.level", "read_committed"),
];

pub(super) type Client = BaseConsumer<Context>;

/// Refuses options that librdkafka does not take, or that would break a guarantee.
pub fn check_options(options: &[ClientOption]) -> Result<(), SettingError> {
    options.iter().try_for_each(|ClientOption { key, value, .. }| {
        let refuse = |message| Err(SettingError::new(format!("kafka.options.{key}"), message));
        let name = key.strip_prefix("topic.").unwrap_or(key);
        if ["bootstrap.servers", "metadata.broker.list"].contains(&name) {
            return refuse("give the brokers as `brokers`, beside `options`".to_owned());
        }
        let is_changed = |&(fixed, ours): &(&str, &str)| fixed == name && ours != value;
        if FIXED.iter().any(is_changed) || ["auto.commit.enable", "log_level"].contains(&name) {
            let see = if name == "auto.offset.reset" { ", and use `start_at`" } else { "" };
            return refuse(format!("logferry sets this itself; remove it{see}"));
        }
        match ClientConfig::new().set(key, value).create_native_config() {
            Ok(_) => Ok(()),
            Err(error) => refuse(redact(options, &describe(&error))),
        }
    })
}

/// The library's own text for a wrong setting ends with its value.
fn describe(error: &KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, cause, ..) | KafkaError::ClientCreation(cause) => cause.clone(),
        KafkaError::Nul(_) => "a setting has a NUL character".to_owned(),
        other => other.rdkafka_error_code().map_or_else(|| other.to_string(), |it| it.to_string()),
    }
}

fn redact(options: &[ClientOption], text: &str) -> String {
    let secrets = options.iter().filter(|option| option.is_secret && !option.value.is_empty());
    secrets.fold(text.to_owned(), |text, option| text.replace(&option.value, "[redacted]"))
}

/// A client of `brokers`, which connects in the background and holds about `memory_bytes`.
pub(super) fn create(
    brokers: &[String],
    group: &str,
    options: &[ClientOption],
    memory_bytes: usize,
) -> Result<Client, String> {
    let mut config = ClientConfig::new();
    config
        .set_log_level(RDKafkaLogLevel::Debug)
        .set("bootstrap.servers", brokers.join(","))
        .set("client.id", "logferry")
        .set("group.id", group)
        .set("check.crcs", "true")
        .set("enable.metrics.push", "false")
        .set("socket.keepalive.enable", "true")
        .set("reconnect.backoff.max.ms", "2000")
        // Other requests to a broker wait behind a fetch.
        .set("fetch.wait.max.ms", "100")
        .set("fetch.queue.backoff.ms", "10")
        .set("queued.max.messages.kbytes", (memory_bytes / 2 / 1024).clamp(1, 1 << 20).to_string())
        .set("queued.min.messages", (memory_bytes / 1024).clamp(1, 1_000_000).to_string())
        // A reply is unpacked all at once, to many times its size.
        .set("fetch.max.bytes", (memory_bytes / 16).clamp(1 << 20, 16 << 20).to_string());
    let given = options.iter().map(|option| (option.key.as_str(), option.value.as_str()));
    for (key, value) in given.chain(FIXED) {
        config.set(key, value);
    }
    let context = Context { options: options.to_vec(), reports: Mutex::default() };
    config.create_with_context(context).map_err(|error| {
        format!("{}; check the `options` of `kafka`", redact(options, &describe(&error)))
    })
}

/// What librdkafka has reported. It does so only while the client is polled, and in order with the
/// messages.
#[derive(Default)]
pub(super) struct Reports {
    /// The id of each topic whose brokers give one.
    pub topic_ids: BTreeMap<String, String>,
    /// Whether one of those has changed. The library would read on in the new topic.
    pub has_recreated_topic: bool,
    pub last_error: Option<String>,
}

pub(super) struct Context {
    options: Vec<ClientOption>,
    reports: Mutex<Reports>,
}

impl Context {
    pub fn reports(&self) -> MutexGuard<'_, Reports> {
        self.reports.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What went wrong, in words that may be shown.
    pub fn explain(&self, error: &KafkaError) -> String {
        redact(&self.options, &describe(error))
    }
}

impl ClientContext for Context {
    fn log(&self, _: RDKafkaLogLevel, _: &str, line: &str) {
        if let Some((topic, id)) = topic_id_in(line) {
            let mut reports = self.reports();
            let old = reports.topic_ids.insert(topic.to_owned(), id.to_owned());
            reports.has_recreated_topic |= old.is_some_and(|old| old != id);
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // That all brokers are down says less than why the last one is.
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            self.reports().last_error = Some(redact(&self.options, reason));
        }
    }
}

impl ConsumerContext for Context {}

/// Reads `Topic NAME changed id from OLD to NEW`, which is also logged for the first id.
fn topic_id_in(line: &str) -> Option<(&str, &str)> {
    let (before, ids) = line.split_once(" changed id from ")?;
    let (topic, id) = (before.rsplit_once("Topic ")?.1, ids.split_once(" to ")?.1);
    // In base 64, a broker that has no ids gives only this letter.
    id.contains(|c| c != 'A').then_some((topic, id))
}
