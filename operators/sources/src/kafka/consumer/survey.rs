//! Asks the brokers, on a thread of its own, which partitions there are and where they begin and
//! end. A broker that does not answer holds up neither reading nor the other brokers' partitions.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use logferry_record::Timestamp;
use logferry_runtime::{Clock, SystemClock};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Offset as Query, TopicPartitionList};

use super::client::Client;
use crate::kafka::KafkaStart;
use crate::kafka::offsets::Offset;

const INTERVAL: Duration = Duration::from_secs(1);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the end of a run waits for the client to close, which a silent broker can delay.
const CLOSE_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Watermarks {
    /// The oldest offset that is kept.
    pub low: Offset,
    /// The offset after the last committed message.
    pub high: Offset,
}

#[derive(Debug, Default)]
pub(super) struct TopicSurvey {
    pub partitions: i32,
    /// Of the partitions whose leader answered.
    pub watermarks: BTreeMap<i32, Watermarks>,
    /// For a new topic and a `start_at` that must be looked up: the offsets that were found.
    pub starts: Option<BTreeMap<i32, Offset>>,
}

impl TopicSurvey {
    /// `None` if its leader did not answer. A partition that does not exist counts as empty.
    pub fn watermarks_of(&self, partition: i32) -> Option<Watermarks> {
        let absent = (partition >= self.partitions).then(Watermarks::default);
        self.watermarks.get(&partition).copied().or(absent)
    }
}

/// One round of questions.
#[derive(Debug, Default)]
pub(super) struct Survey {
    /// Every message that was committed by this time is before its partition's `high`.
    pub began: Timestamp,
    pub topics: BTreeMap<String, TopicSurvey>,
    /// Why each of these topics cannot be read until a person acts.
    pub refused: BTreeMap<String, String>,
    /// Those of them that do not exist.
    pub missing: BTreeSet<String>,
    /// The questions that got no answer.
    pub failures: Vec<String>,
}

pub(super) struct Questions {
    pub brokers: String,
    pub topics: Vec<String>,
    /// The topics that the job has no offsets for.
    pub new_topics: BTreeSet<String>,
    pub start_at: KafkaStart,
}

/// The thread. It ends once this is dropped, and closes the client if nothing else holds that.
pub(super) struct Surveyor {
    latest: Arc<Mutex<Option<Arc<Survey>>>>,
    keep_going: Option<Sender<Infallible>>,
    ended: Receiver<Infallible>,
}

impl Surveyor {
    /// Asks for the first time after `delay`.
    pub fn start(client: Arc<Client>, questions: Questions, delay: Duration) -> Self {
        let ((keep_going, stop), (running, ended)) = (channel(), channel::<Infallible>());
        let surveyor = Self { latest: Arc::default(), keep_going: Some(keep_going), ended };
        let latest = surveyor.latest.clone();
        thread::spawn(move || {
            let (mut pause, mut starts) = (delay, BTreeMap::new());
            while stop.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let survey = Arc::new(questions.ask(&client, &mut starts));
                *latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(survey);
                pause = INTERVAL;
            }
            drop(client);
            drop(running);
        });
        surveyor
    }

    pub fn latest(&self) -> Option<Arc<Survey>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Drop for Surveyor {
    fn drop(&mut self) {
        self.keep_going = None;
        self.ended.recv_timeout(CLOSE_WAIT).ok();
    }
}

/// Topics and partitions.
type Partitions<'a> = Vec<(&'a str, i32)>;

impl Questions {
    /// `starts` keeps what has been looked up for new topics.
    fn ask(&self, client: &Client, starts: &mut BTreeMap<String, BTreeMap<i32, Offset>>) -> Survey {
        let mut survey = Survey { began: SystemClock.now(), ..Survey::default() };
        let explain = |error: KafkaError| client.context().explain(&error);
        let mut by_leader = BTreeMap::<i32, Partitions<'_>>::new();
        for name in &self.topics {
            let metadata = match client.fetch_metadata(Some(name), REQUEST_TIMEOUT) {
                Ok(metadata) => metadata,
                Err(error) => {
                    let (brokers, cause) = (&self.brokers, explain(error));
                    survey.failures.push(format!("Kafka at {brokers} does not answer: {cause}"));
                    break;
                }
            };
            let topic = metadata.topics().first();
            if let Some(code) = topic.and_then(|it| it.error()) {
                survey.add_topic_error(name, code.into());
                continue;
            }
            let partitions = topic.map_or(&[][..], |topic| topic.partitions());
            for partition in partitions {
                by_leader.entry(partition.leader()).or_default().push((name, partition.id()));
            }
            let count = partitions.len() as i32;
            if self.new_topics.contains(name) && !starts.contains_key(name) {
                match self.look_up_start(client, name, count) {
                    Ok(found) => _ = starts.insert(name.clone(), found),
                    Err(error) => survey.failures.push(format!(
                        "`start_at` cannot be looked up in topic {name}: {}",
                        explain(error)
                    )),
                }
            }
            let (watermarks, starts) = (BTreeMap::new(), starts.get(name).cloned());
            survey
                .topics
                .insert(name.clone(), TopicSurvey { partitions: count, watermarks, starts });
        }
        for (leader, partitions) in by_leader {
            let found = if leader < 0 {
                Err("no broker leads".to_owned())
            } else {
                survey.add_watermarks(client, &partitions).map_err(|error| {
                    format!("Kafka's broker {leader} does not answer ({}) for", explain(error))
                })
            };
            if let Err(cause) = found {
                let (topic, first) = partitions[0];
                let others = (partitions.len() > 1).then(|| partitions.len() - 1);
                let others = others.map(|it| format!(" and {it} more")).unwrap_or_default();
                survey.failures.push(format!("{cause} partition {topic}-{first}{others}"));
            }
        }
        survey
    }

    /// A partition is left out if its group has no offset, or it has no message from that time on.
    fn look_up_start(
        &self,
        client: &Client,
        topic: &str,
        count: i32,
    ) -> KafkaResult<BTreeMap<i32, Offset>> {
        let partitions = Vec::from_iter((0..count).map(|partition| (topic, partition)));
        let found = match self.start_at {
            KafkaStart::Begin | KafkaStart::End => return Ok(BTreeMap::new()),
            KafkaStart::Committed => {
                client.committed_offsets(list(&partitions, Query::Invalid)?, REQUEST_TIMEOUT)?
            }
            KafkaStart::Time(time) => {
                let millis = Query::Offset((time.nanos() / 1_000_000).max(0));
                client.offsets_for_times(list(&partitions, millis)?, REQUEST_TIMEOUT)?
            }
        };
        let mut starts = BTreeMap::new();
        for element in found.elements() {
            element.error()?;
            if let Query::Offset(offset) = element.offset() {
                starts.insert(element.partition(), offset);
            }
        }
        Ok(starts)
    }
}

impl Survey {
    fn add_topic_error(&mut self, topic: &str, code: RDKafkaErrorCode) {
        let refusal = match code {
            RDKafkaErrorCode::UnknownTopicOrPartition | RDKafkaErrorCode::UnknownTopic => {
                self.missing.insert(topic.to_owned());
                format!("Kafka has no topic {topic}; check `topics`")
            }
            RDKafkaErrorCode::TopicAuthorizationFailed => {
                format!("Kafka denies access to topic {topic}; allow Describe and Read on it")
            }
            _ => return self.failures.push(format!("Kafka cannot describe topic {topic}: {code}")),
        };
        self.refused.insert(topic.to_owned(), refusal);
    }

    /// Two requests, however many `partitions` their one leader has.
    fn add_watermarks(&mut self, client: &Client, partitions: &[(&str, i32)]) -> KafkaResult<()> {
        let ask = |query| client.offsets_for_times(list(partitions, query)?, REQUEST_TIMEOUT);
        let (lows, highs) = (ask(Query::Beginning)?, ask(Query::End)?);
        for (low, high) in lows.elements().iter().zip(highs.elements()) {
            low.error().and(high.error())?;
            let (Query::Offset(first), Query::Offset(end)) = (low.offset(), high.offset()) else {
                return Err(KafkaError::OffsetFetch(RDKafkaErrorCode::OffsetNotAvailable));
            };
            if let Some(topic) = self.topics.get_mut(low.topic()) {
                topic.watermarks.insert(low.partition(), Watermarks { low: first, high: end });
            }
        }
        Ok(())
    }
}

fn list(partitions: &[(&str, i32)], query: Query) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::with_capacity(partitions.len());
    for &(topic, partition) in partitions {
        list.add_partition(topic, partition).set_offset(query)?;
    }
    Ok(list)
}
