//! One client, and the partitions that it fetches.
//!
//! A connection only reads forward from the offsets that it was given. After anything that could make
//! the library pass over a message, it is dropped, and a new one starts from the journal.

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use logferry_runtime::{Clock, SystemClock};
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Message, Offset as Query, TopicPartitionList};

use super::client::{Client, Reports};
use super::messages::{Messages, hash_of};
use super::partition::PartitionState;
use super::survey::{Questions, Survey, Surveyor};
use crate::kafka::offsets::{Offset, PartitionId, Progress};

/// How long a read goes on once it has begun, so that a slow topic does not make tiny batches.
const LINGER: Duration = Duration::from_millis(200);
/// How long a read waits for one message, before it looks at what else has changed.
const MESSAGE_WAIT: Duration = Duration::from_millis(20);

pub(super) struct Partition {
    pub state: PartitionState,
    messages: Messages,
    is_paused: bool,
}

pub(super) struct Connection {
    /// Dropped before the surveyor, whose thread then closes it.
    client: Arc<Client>,
    surveyor: Surveyor,
    partitions: BTreeMap<String, BTreeMap<i32, Partition>>,
    /// Whether it must be replaced. The messages that it has accepted are good.
    pub is_broken: bool,
    /// Whether the last read ran out of messages.
    pub is_starved: bool,
}

impl Connection {
    /// Starts to ask `questions` after `delay`.
    pub fn new(client: Client, questions: Questions, delay: Duration) -> Self {
        let client = Arc::new(client);
        let surveyor = Surveyor::start(client.clone(), questions, delay);
        Self { client, surveyor, partitions: BTreeMap::new(), is_broken: false, is_starved: false }
    }

    pub fn survey(&self) -> Option<Arc<Survey>> {
        self.surveyor.latest()
    }

    pub fn reports(&self) -> MutexGuard<'_, Reports> {
        self.client.context().reports()
    }

    pub fn get(&self, id: &PartitionId) -> Option<&PartitionState> {
        Some(&self.partitions.get(&id.topic)?.get(&id.partition)?.state)
    }

    /// The partition, which starts at `progress` if it is new to this connection.
    pub fn get_or_add(
        &mut self,
        id: &PartitionId,
        progress: Option<&Progress>,
    ) -> &mut PartitionState {
        let partition = self.partitions.entry(id.topic.clone()).or_default().entry(id.partition);
        let new = || Partition {
            state: PartitionState::new(progress.cloned().unwrap_or_default()),
            messages: Messages::default(),
            is_paused: false,
        };
        &mut partition.or_insert_with(new).state
    }

    pub fn states(&self) -> impl Iterator<Item = (PartitionId, &PartitionState)> {
        self.partitions.iter().flat_map(|(topic, partitions)| {
            let id = |partition| PartitionId { topic: topic.clone(), partition };
            partitions.iter().map(move |(&partition, it)| (id(partition), &it.state))
        })
    }

    /// Starts to fetch these partitions.
    pub fn assign(&mut self, offsets: &[(PartitionId, Offset)]) {
        if !offsets.is_empty() {
            let result = list(offsets).and_then(|list| self.client.incremental_assign(&list));
            self.break_on(result);
        }
    }

    /// Sends the offsets to the consumer group, on a thread, since only a commit that blocks has a
    /// result.
    pub fn commit(&self, offsets: Vec<(PartitionId, Offset)>) -> JoinHandle<Result<(), String>> {
        let client = self.client.clone();
        thread::spawn(move || {
            let result = list(&offsets).and_then(|list| client.commit(&list, CommitMode::Sync));
            result.map_err(|error| client.context().explain(&error))
        })
    }

    /// Takes messages until they have about `bytes_max`, or no more come. It first waits for one
    /// only if it `is_expecting`. Returns `None` if nothing that was read may be stored.
    pub fn read(
        &mut self,
        bytes_max: usize,
        is_expecting: bool,
    ) -> Option<Vec<(PartitionId, Messages)>> {
        let (client, began, mut bytes) = (self.client.clone(), SystemClock.instant(), 0);
        let mut wait = if is_expecting { MESSAGE_WAIT } else { Duration::from_millis(1) };
        self.is_starved = false;
        while bytes < bytes_max && !self.is_broken && SystemClock.elapsed(began) < LINGER {
            let polled = SystemClock.instant();
            match client.poll(wait) {
                Some(Ok(message)) => {
                    wait = MESSAGE_WAIT;
                    let topic = self.partitions.get_mut(message.topic());
                    if let Some(it) = topic.and_then(|it| it.get_mut(&message.partition()))
                        && it.state.accept(message.offset(), || hash_of(&message))
                    {
                        bytes += it.messages.push(&message);
                    }
                }
                Some(Err(error)) if is_about_connection(&error) => {}
                Some(Err(error)) => {
                    self.is_starved = true;
                    self.client
                        .context()
                        .reports()
                        .last_error
                        .get_or_insert_with(|| client.context().explain(&error));
                    self.is_broken = true;
                }
                // A report has ended the wait early.
                None if SystemClock.elapsed(polled) < wait => {}
                None => {
                    self.is_starved = true;
                    if bytes == 0 || self.states().all(|(_, state)| state.is_settled()) {
                        break;
                    }
                }
            }
        }
        self.pass_offsets_without_messages();
        self.pause_ended();
        self.take_messages()
    }

    /// The library's position also moves over transaction markers, which it does not return.
    fn pass_offsets_without_messages(&mut self) {
        if self.is_broken || !self.is_starved {
            return;
        }
        let Ok(positions) = self.client.position() else { return };
        for element in positions.elements() {
            let topic = self.partitions.get_mut(element.topic());
            let partition = topic.and_then(|it| it.get_mut(&element.partition()));
            if let (Some(partition), Query::Offset(offset)) = (partition, element.offset()) {
                partition.state.pass_to(offset);
            }
        }
    }

    fn pause_ended(&mut self) {
        let mut ended = TopicPartitionList::new();
        for (topic, partitions) in &mut self.partitions {
            for (&number, it) in partitions {
                if it.state.has_ended() && !mem::replace(&mut it.is_paused, true) {
                    ended.add_partition(topic, number);
                }
            }
        }
        if ended.count() > 0 {
            let result = self.client.pause(&ended);
            self.break_on(result);
        }
    }

    /// A topic's id is reported before any message that was fetched under it.
    fn take_messages(&mut self) -> Option<Vec<(PartitionId, Messages)>> {
        let (reports, mut taken) = (self.client.context().reports(), Vec::new());
        let mut is_same = !reports.has_recreated_topic;
        for (topic, partitions) in &mut self.partitions {
            for (&partition, Partition { state, messages, .. }) in partitions {
                is_same &= reports.topic_ids.get(topic).is_none_or(|id| state.adopt_topic_id(id));
                if let Some(last) = messages.last() {
                    state.progress.last = Some(last);
                    taken.push((
                        PartitionId { topic: topic.clone(), partition },
                        mem::take(messages),
                    ));
                }
            }
        }
        self.is_broken |= !is_same;
        is_same.then_some(taken)
    }

    fn break_on(&mut self, result: KafkaResult<()>) {
        if let Err(error) = result {
            self.reports().last_error = Some(self.client.context().explain(&error));
            self.is_broken = true;
        }
    }
}

/// Whether the library retries by itself, from where it was. After other errors, such as a batch
/// that does not unpack, it may go on behind the cause.
fn is_about_connection(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::*;
    matches!(
        error,
        KafkaError::MessageConsumption(
            AllBrokersDown
                | Authentication
                | BrokerTransportFailure
                | GroupAuthorizationFailed
                | OperationTimedOut
                | Resolve
                | SSL
        )
    )
}

fn list(offsets: &[(PartitionId, Offset)]) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::with_capacity(offsets.len());
    for (id, offset) in offsets {
        list.add_partition(&id.topic, id.partition).set_offset(Query::Offset(*offset))?;
    }
    Ok(list)
}
