//! How far each partition is stored, and the gaps that hold some of them. The serde forms here are
//! permanent.

use std::collections::BTreeMap;
use std::fmt;

use logferry_home::{Home, HomeError, Job};
use logferry_record::Timestamp;
use serde::{Deserialize, Serialize};

use crate::events::{ProgressReporter, counted};
use crate::journal::Journal;
use crate::source::{Position, SourceBatch};

/// A message's place in its partition.
pub(super) type Offset = i64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct PartitionId {
    pub topic: String,
    pub partition: i32,
}

/// As Kafka's own tools write it.
impl fmt::Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.partition)
    }
}

/// Where a job stands in one partition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Progress {
    /// Every message before this is stored, or was skipped on request.
    pub next: Offset,
    /// The id of the topic that `next` is in, if the brokers give ids.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic_id: Option<String>,
    /// The last message that was stored. It is read again at each start, to see that the partition
    /// is still the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last: Option<Fingerprint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gap: Option<Gap>,
    /// How many deleted offsets have ever been skipped.
    pub skipped: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    pub offset: Offset,
    /// Of its time, key and value.
    pub hash: u64,
}

/// Why a partition cannot be read on from `next`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gap {
    pub cause: GapCause,
    /// Where `job skip` goes on.
    pub resume_at: Offset,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum GapCause {
    /// The partition begins after `next`.
    Deleted,
    /// It is another topic of the same name.
    Recreated,
    /// It is the same topic, and has lost messages at its end.
    Truncated,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Change {
    #[serde(flatten)]
    pub id: PartitionId,
    pub progress: Progress,
}

/// Each partition's progress, by topic. A topic is absent until its start has been decided.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Offsets(pub BTreeMap<String, BTreeMap<i32, Progress>>);

impl Offsets {
    pub fn iter(&self) -> impl Iterator<Item = (PartitionId, &Progress)> {
        self.0.iter().flat_map(|(topic, partitions)| {
            let id = |partition| PartitionId { topic: topic.clone(), partition };
            partitions.iter().map(move |(&partition, progress)| (id(partition), progress))
        })
    }

    #[cfg(feature = "kafka")]
    pub fn get(&self, id: &PartitionId) -> Option<&Progress> {
        self.0.get(&id.topic)?.get(&id.partition)
    }

    pub fn set(&mut self, Change { id, progress }: Change) {
        self.0.entry(id.topic).or_default().insert(id.partition, progress);
    }

    fn held(&self) -> impl Iterator<Item = (SkippedOffsets, &Progress)> {
        self.iter().filter_map(|(id, progress)| {
            let Gap { cause, resume_at } = progress.gap?;
            let records = (cause == GapCause::Deleted).then(|| resume_at.abs_diff(progress.next));
            let (begin_offset, end_offset) = (progress.next, resume_at);
            Some((SkippedOffsets { id, begin_offset, end_offset, records, cause }, progress))
        })
    }
}

impl Position for Offsets {
    type Change = Change;

    fn apply(&mut self, changes: Vec<Change>, _: Timestamp, _: Option<Timestamp>) {
        changes.into_iter().for_each(|change| self.set(change));
    }

    fn inputs(&self) -> u64 {
        self.0.values().map(|partitions| partitions.len() as u64).sum()
    }

    fn gaps(&self) -> Vec<String> {
        self.held().map(|(gap, _)| gap.to_string()).collect()
    }

    fn skipped(&self) -> u64 {
        self.0.values().flat_map(BTreeMap::values).map(|progress| progress.skipped).sum()
    }
}

/// A gap in one partition, as `job skip` shows it.
#[derive(Clone, Debug, Serialize)]
pub struct SkippedOffsets {
    #[serde(flatten)]
    id: PartitionId,
    /// Where the job stood.
    begin_offset: Offset,
    /// Where it goes on.
    end_offset: Offset,
    /// How many offsets were lost, if that can be known.
    records: Option<u64>,
    cause: GapCause,
}

impl fmt::Display for SkippedOffsets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, begin_offset: begin, end_offset: end, .. } = self;
        match self.cause {
            GapCause::Deleted => {
                let lost = counted(end.abs_diff(*begin), "message", "messages");
                write!(f, "{lost} that Kafka deleted from {id}, offsets {begin} to {}", end - 1)
            }
            GapCause::Recreated => write!(
                f,
                "whatever {id} had from offset {begin} on before its topic was recreated (the new \
                 one is then read from offset {end})"
            ),
            GapCause::Truncated => write!(
                f,
                "whatever took the place of messages that {id} lost before offset {begin} when it \
                 was truncated (it is then read from offset {end})"
            ),
        }
    }
}

/// Moves `job` past the gaps that a run has journaled, and returns them. It needs no broker.
pub fn skip_gaps(home: &Home, job: &Job) -> Result<Vec<SkippedOffsets>, HomeError> {
    let mut journal = Journal::<Offsets>::new(home, job);
    let mut reporter = ProgressReporter::new(home.clock().clone());
    loop {
        journal.refresh()?;
        if journal.position().held().next().is_none() {
            return Ok(Vec::new());
        }
        if !journal.deliver(&mut reporter)? {
            continue;
        }
        let past = |(gap, old): (SkippedOffsets, &Progress)| {
            let progress = Progress {
                next: gap.end_offset,
                topic_id: old.topic_id.clone().filter(|_| gap.cause != GapCause::Recreated),
                skipped: old.skipped + gap.records.unwrap_or(0),
                ..Progress::default()
            };
            (Change { id: gap.id.clone(), progress }, gap)
        };
        let (changes, gaps) = journal.position().held().map(past).unzip();
        let staged = journal.stage(&SourceBatch::of_changes(changes), &[])?;
        if journal.append(&staged, &mut reporter)? {
            return Ok(gaps);
        }
    }
}
