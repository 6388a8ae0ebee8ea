//! The [`Source`] for Kafka. It reads one process's share of the partitions, from where the journal
//! has them, and says what keeps it from doing so.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use logferry_home::Name;
use logferry_parse::Reader;
use logferry_record::{HashRange, Timestamp};
use logferry_runtime::{Clock, SystemClock};
use xxhash_rust::xxh3::xxh3_64;

use super::connection::Connection;
use super::group::GroupCommits;
use super::lag::Lag;
use super::messages::ValueReader;
use super::survey::{Questions, Survey, TopicSurvey, Watermarks};
use super::{client, messages};
use crate::events::{ProgressReporter, summarise};
use crate::kafka::offsets::{Change, Offset, PartitionId, Progress};
use crate::kafka::{ClientOption, KafkaSpec, KafkaStart, Offsets};
use crate::source::{IngestSettings, Poll, Share, Source, SourceBatch, SourceStatus};
use crate::spec::IngestSpec;

/// The pause before a broken connection's successor asks anything.
const RECONNECT_DELAY: Duration = Duration::from_millis(500);
/// How long a partition that has messages may give none, before that is an error.
const SILENCE_MAX: Duration = Duration::from_secs(10);

pub(super) struct KafkaSource {
    spec: KafkaSpec,
    options: Vec<ClientOption>,
    group: String,
    values: ValueReader,
    settings: IngestSettings,
    share: Share,
    /// `None` leaves the consumer group as it is.
    pub commits: Option<GroupCommits>,
    connection: Option<Connection>,
    /// The journaled offsets that the connection has read on from.
    base: Offsets,
    pending: Pending,
    /// The latest survey, perhaps by an earlier connection.
    survey: Option<Arc<Survey>>,
    /// The topics that did not exist when this run first looked. All their messages are new.
    created_later: BTreeSet<String>,
    /// For a drain: how many partitions each topic had, and where they ended, when first seen.
    drain_partitions: BTreeMap<String, i32>,
    drain_ends: BTreeMap<PartitionId, Offset>,
    has_drained: bool,
    lag: Lag,
    /// When the status last had no failure.
    last_healthy: Timestamp,
    /// For each partition that is behind: its offset, and since when that has not moved.
    unmoved: BTreeMap<PartitionId, (Offset, Instant)>,
    /// What may pass by itself.
    failures: Vec<String>,
    /// Why no client can be made.
    unusable: Option<String>,
    last_client_error: Option<String>,
}

/// What takes effect once the last batch is acknowledged.
#[derive(Default)]
struct Pending {
    changes: Vec<Change>,
    notices: Vec<String>,
    input_bytes: u64,
}

impl KafkaSource {
    pub fn new(
        job: &Name,
        spec: &IngestSpec,
        options: Vec<ClientOption>,
        settings: IngestSettings,
        share: Share,
    ) -> Result<Self, String> {
        spec.validate()
            .and_then(|()| client::check_options(&options))
            .map_err(|e| e.to_string())?;
        let kafka = spec.kafka.clone().ok_or_else(|| format!("job {job} does not read Kafka"))?;
        // As it is written, since a variable's value is never shown.
        let group = kafka.options.get("group.id").cloned().unwrap_or(format!("logferry-{job}"));
        Ok(Self {
            commits: Some(GroupCommits::new(group.clone())),
            group,
            spec: kafka,
            options,
            values: ValueReader {
                reader: Reader::new(&spec.options, || SystemClock.now())
                    .map_err(|e| e.to_string())?,
                has_encoding: spec.options.encoding.is_some(),
            },
            settings,
            share,
            connection: None,
            base: Offsets::default(),
            pending: Pending::default(),
            survey: None,
            created_later: BTreeSet::new(),
            drain_partitions: BTreeMap::new(),
            drain_ends: BTreeMap::new(),
            has_drained: false,
            lag: Lag::default(),
            last_healthy: SystemClock.now(),
            unmoved: BTreeMap::new(),
            failures: Vec::new(),
            unusable: None,
            last_client_error: None,
        })
    }

    fn owns(&self, id: &PartitionId) -> bool {
        let turn = xxh3_64(id.topic.as_bytes()).wrapping_add(id.partition as u64);
        turn % self.share.count as u64 == self.share.index as u64
    }

    /// This process's partitions of `topic`: the first `count`, and any others in `offsets`.
    fn own_partitions(&self, topic: &str, count: i32, offsets: &Offsets) -> Vec<PartitionId> {
        let known = offsets.0.get(topic).and_then(BTreeMap::last_key_value);
        let count = known.map_or(count, |(last, _)| count.max(last + 1));
        let ids = (0..count).map(|partition| PartitionId { topic: topic.to_owned(), partition });
        ids.filter(|id| self.owns(id)).collect()
    }

    fn connect(&mut self, position: &Offsets, delay: Duration) -> Result<Connection, String> {
        let KafkaSpec { brokers, topics, start_at, .. } = self.spec.clone();
        let memory_bytes = self.settings.memory_bytes / 2;
        let client = client::create(&brokers, &self.group, &self.options, memory_bytes)?;
        let new_topics =
            topics.iter().filter(|it| !position.0.contains_key(*it)).cloned().collect();
        let questions = Questions { brokers: brokers.join(", "), topics, new_topics, start_at };
        self.base = position.clone();
        Ok(Connection::new(client, questions, delay))
    }

    fn take_survey(&mut self, survey: &Arc<Survey>) {
        if self.survey.replace(survey.clone()).is_some_and(|old| Arc::ptr_eq(&old, survey)) {
            return;
        }
        self.created_later.extend(survey.missing.iter().cloned());
        for (topic, found) in &survey.topics {
            let first_count =
                *self.drain_partitions.entry(topic.clone()).or_insert(found.partitions);
            for id in self.own_partitions(topic, found.partitions, &self.base) {
                let Some(Watermarks { high, .. }) = found.watermarks_of(id.partition) else {
                    continue;
                };
                let is_later = id.partition >= first_count;
                self.drain_ends.entry(id.clone()).or_insert(if is_later { 0 } else { high });
                self.lag.observe(id, high, survey.began);
            }
        }
    }

    /// Where all partitions of a new topic start, once that is known of each. Whichever process
    /// comes first decides for all, so a partition that is not among them was added later.
    fn start_of(&mut self, topic: &str, found: &TopicSurvey) -> Option<Vec<Change>> {
        let starts = found.starts.as_ref()?;
        if found.watermarks.len() < found.partitions as usize {
            return None;
        }
        let mut changes = Vec::new();
        for (&partition, &Watermarks { low, high }) in &found.watermarks {
            let id = PartitionId { topic: topic.to_owned(), partition };
            let next = match (self.spec.start_at, starts.get(&partition)) {
                (_, Some(&offset)) => offset,
                (KafkaStart::End, _) if self.created_later.contains(topic) => low,
                (KafkaStart::End | KafkaStart::Time(_), _) => high,
                (KafkaStart::Begin, _) => low,
                (KafkaStart::Committed, _) => {
                    let group = &self.group;
                    let notice =
                        format!("group {group} has no offset for {id}, so all of it is read");
                    self.pending.notices.push(notice);
                    low
                }
            };
            changes.push(Change { id, progress: Progress { next, ..Progress::default() } });
        }
        Some(changes)
    }

    /// Fetches each partition that can be read, and returns the starts of new topics.
    fn assign(&mut self, connection: &mut Connection, survey: &Survey) -> Vec<Change> {
        let (mut starts, mut assigned) = (Vec::new(), Vec::new());
        for (topic, found) in &survey.topics {
            let topic_id = connection.reports().topic_ids.get(topic).cloned();
            if !self.base.0.contains_key(topic) {
                for mut change in self.start_of(topic, found).unwrap_or_default() {
                    change.progress.topic_id.clone_from(&topic_id);
                    starts.push(change);
                }
                continue;
            }
            for id in self.own_partitions(topic, found.partitions, &self.base) {
                let state = connection.get_or_add(&id, self.base.get(&id));
                let Some(marks) = found.watermarks_of(id.partition) else { continue };
                if state.is_assigned() {
                    continue;
                }
                state.end = self.settings.drain.and(self.drain_ends.get(&id).copied());
                if id.partition < found.partitions {
                    assigned.extend(state.assign(topic_id.as_deref(), marks).map(|at| (id, at)));
                } else {
                    state.set_absent(topic_id.as_deref());
                }
            }
        }
        // Such a topic may come back, with other messages at the same offsets.
        let is_gone = |id: &PartitionId| survey.missing.contains(&id.topic);
        let has_lost_topic = connection.states().any(|(id, it)| it.is_assigned() && is_gone(&id));
        connection.is_broken |= has_lost_topic;
        connection.assign(&assigned);
        starts
    }

    /// What `connection` has changed, and the end of any gap in a topic that is no longer read.
    fn changes(&self, connection: &Connection) -> Vec<Change> {
        let own = connection.states().map(|(id, state)| (id, state.progress.clone()));
        let dropped = self.base.iter().filter(|(id, progress)| {
            progress.gap.is_some() && !self.spec.topics.contains(&id.topic) && self.owns(id)
        });
        let dropped = dropped.map(|(id, old)| (id, Progress { gap: None, ..old.clone() }));
        let changed = own.chain(dropped).filter(|(id, it)| self.base.get(id) != Some(it));
        changed.map(|(id, progress)| Change { id, progress }).collect()
    }

    /// Reads and parses what has come. `None` if that changes nothing.
    fn read(
        &mut self,
        connection: &mut Connection,
        ranges: &[HashRange],
    ) -> Option<SourceBatch<Change>> {
        // The survey is taken first, so that the read brings the reports of its topics' ids.
        let survey = connection.survey();
        survey.iter().for_each(|survey| self.take_survey(survey));
        let bytes_max = (self.settings.memory_bytes / 8).clamp(64 << 10, 16 << 20);
        let partitions = connection.read(bytes_max, self.settings.drain.is_some())?;
        let mut changes = survey.map(|it| self.assign(connection, &it)).unwrap_or_default();
        changes.extend(self.changes(connection));
        if changes.is_empty() {
            return None;
        }
        self.pending.changes.clone_from(&changes);
        let input_bytes = partitions.iter().map(|(_, it)| it.input_bytes() as u64).sum();
        let mut batch = SourceBatch {
            ranges: ranges.to_vec(),
            input_bytes,
            ..SourceBatch::of_changes(changes)
        };
        for piece in messages::parse(&self.values, &partitions, ranges, self.settings.threads) {
            batch.batches.extend(piece.batches);
            batch.counts += piece.counts;
            self.pending.notices.extend(piece.notices.iter().map(ToString::to_string));
        }
        self.pending.input_bytes = input_bytes;
        Some(batch)
    }

    fn find_failures(&mut self, connection: &Connection) {
        let (now, mut silent) = (SystemClock.instant(), Vec::new());
        // The times outlast a connection, which may break at the same message each time.
        for (id, state) in connection.states() {
            let next = state.progress.next;
            if !state.is_assigned() && state.progress.gap.is_none() {
                continue;
            }
            if !self.lag.end_of(&id).is_some_and(|high| state.awaits_message(high)) {
                self.unmoved.remove(&id);
                continue;
            }
            let unmoved = self.unmoved.entry(id.clone()).or_insert((next, now));
            if unmoved.0 != next {
                *unmoved = (next, now);
            }
        }
        for (id, (next, since)) in self.unmoved.iter().filter(|_| connection.is_starved) {
            if now.duration_since(*since) > SILENCE_MAX {
                silent.push(format!("Kafka gives no message of {id} from offset {next} on"));
            }
        }
        let unanswered = self.survey.iter().flat_map(|survey| survey.failures.clone());
        let failures = Vec::from_iter(unanswered.chain(silent));
        if failures.is_empty() && !self.failures.is_empty() {
            self.last_client_error = None;
        }
        self.failures = failures;
        if let Some(error) = connection.reports().last_error.take() {
            self.last_client_error = Some(error);
        }
    }

    /// As [`GroupCommits::send`], for the journaled offsets of the partitions that are being read.
    fn commit(
        &mut self,
        connection: &Connection,
        is_last: bool,
        reporter: &mut ProgressReporter,
    ) -> bool {
        let offsets = || {
            let read =
                connection.states().filter(|(_, state)| state.is_verified() && state.is_assigned());
            read.filter_map(|(id, _)| self.base.get(&id).map(|it| (id, it.next))).collect()
        };
        self.commits.as_mut().is_none_or(|it| it.send(connection, offsets, is_last, reporter))
    }

    /// Whether a drain has read all that it can without a person's help.
    fn is_drained(&self, connection: &Connection) -> bool {
        let Some(survey) = connection.survey().filter(|_| !connection.is_broken) else {
            return false;
        };
        self.spec.topics.iter().filter(|it| !survey.refused.contains_key(*it)).all(|topic| {
            let count =
                self.drain_partitions.get(topic).filter(|_| self.base.0.contains_key(topic));
            let is_settled =
                |id: &PartitionId| connection.get(id).is_some_and(|it| it.is_settled());
            count.is_some_and(|&it| {
                self.own_partitions(topic, it, &self.base).iter().all(is_settled)
            })
        })
    }

    fn refusals(&self) -> impl Iterator<Item = &String> {
        self.survey.iter().flat_map(|survey| survey.refused.values()).chain(&self.unusable)
    }

    /// The result of a poll that has read nothing.
    fn wait(&mut self, connection: &Connection, reporter: &mut ProgressReporter) -> Poll<Change> {
        let Some(limit) = self.settings.drain else { return Poll::Idle };
        if !self.is_drained(connection) {
            let error = self.error().filter(|_| !self.failures.is_empty());
            return error.map_or(Poll::Pending, |error| Poll::Stalled { error, limit });
        }
        if !self.commit(connection, true, reporter) {
            return Poll::Pending;
        }
        self.failures.clear();
        self.has_drained = true;
        Poll::End(self.error().map_or(Ok(()), Err))
    }
}

impl Source for KafkaSource {
    type Position = Offsets;

    fn poll(
        &mut self,
        position: &Offsets,
        ranges: &[HashRange],
        reporter: &mut ProgressReporter,
    ) -> Poll<Change> {
        let connection = match self.connection.take() {
            Some(connection) if !connection.is_broken => Ok(connection),
            Some(_) => self.connect(position, RECONNECT_DELAY),
            None => self.connect(position, Duration::ZERO),
        };
        self.unusable = connection.as_ref().err().cloned();
        let mut connection = match (connection, self.settings.drain) {
            (Ok(connection), _) => connection,
            (Err(error), Some(_)) => return Poll::End(Err(error)),
            (Err(_), None) => return Poll::Idle,
        };
        self.commit(&connection, false, reporter);
        let batch = self.read(&mut connection, ranges);
        self.find_failures(&connection);
        let poll = batch.map_or_else(|| self.wait(&connection, reporter), Poll::Batch);
        self.connection = Some(connection);
        poll
    }

    fn acknowledge(&mut self, reporter: &mut ProgressReporter) {
        let Pending { changes, notices, input_bytes } = mem::take(&mut self.pending);
        changes.into_iter().for_each(|change| self.base.set(change));
        notices.iter().for_each(|notice| reporter.notice(notice));
        reporter.read(input_bytes);
    }

    fn rewind(&mut self) {
        (self.connection, self.pending) = (None, Pending::default());
        self.unmoved.clear();
    }

    fn can_go_on_from(&self, position: &Offsets) -> bool {
        let is_unchanged = |id: &PartitionId| self.base.get(id) == position.get(id);
        position.0.keys().eq(self.base.0.keys())
            && position.iter().all(|(id, _)| !self.owns(&id) || is_unchanged(&id))
    }

    fn share(&self) -> Share {
        self.share
    }

    fn error(&self) -> Option<String> {
        let error = summarise(self.failures.iter().chain(self.refusals()))?;
        match self.last_client_error.as_ref().filter(|_| !self.failures.is_empty()) {
            Some(cause) => Some(format!("{error}; the client's last error was: {cause}")),
            None => Some(error),
        }
    }

    fn status(&mut self, position: &Offsets) -> SourceStatus {
        if let Some(survey) = self.connection.as_ref().and_then(Connection::survey) {
            self.take_survey(&survey);
        }
        let survey = self.survey.clone().unwrap_or_default();
        // A partition that the latest survey does not know was empty when that began.
        let is_complete = self.spec.topics.iter().all(|it| survey.topics.contains_key(it));
        let caught_up = is_complete.then_some(survey.began);
        let (mut status, mut is_held) = (SourceStatus { caught_up, ..Default::default() }, false);
        for topic in &self.spec.topics {
            let count = survey.topics.get(topic).map_or(0, |found| found.partitions);
            if !position.0.contains_key(topic) {
                status.caught_up = None;
                continue;
            }
            for id in self.own_partitions(topic, count, position) {
                let progress = position.get(&id).cloned().unwrap_or_default();
                let state = self.connection.as_ref().and_then(|connection| connection.get(&id));
                // Until its log is known to be the same, its offset says nothing.
                let is_trusted = state.is_some_and(|state| state.is_verified());
                is_held |= progress.gap.is_some();
                self.lag.add_to(&mut status, &id, progress.next, !is_trusted);
            }
        }
        if self.settings.drain.is_some() {
            let is_whole = self.has_drained && !is_held && self.error().is_none();
            status.caught_up = is_whole.then_some(Timestamp::MAX);
        }
        if self.failures.is_empty() {
            self.last_healthy = SystemClock.now();
        } else {
            // Messages may be arriving where the job cannot see them.
            let since = status.unread_since.get_or_insert(self.last_healthy);
            *since = self.last_healthy.min(*since);
        }
        status
    }
}
