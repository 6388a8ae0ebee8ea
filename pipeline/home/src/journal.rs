//! A job's progress in one shard, which is also its task history.
//!
//! A task is cut, durably, before any of its output exists. Tasks are done in the order they were
//! cut. Whoever opens the journal redoes the tasks that are cut and not done, as they were planned.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use logferry_bucket::EndpointId;
use logferry_record::{RuleCounts, Timestamp};
use logferry_sequence::Position;
use serde::{Deserialize, Serialize};

use crate::{Bookmark, Ledger, OutputJournal, SpecVersion, Staged, State};

/// The most fields that a task or a sum of tasks names as having gone to the rest column.
pub const REST_FIELDS_MAX: usize = 32;

/// The ledger of one job in one shard.
pub type Journal = Ledger<Progress>;

/// A planned task: a range of a shard, and the definition that says what becomes of it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cut {
    /// The task's number in this journal, from zero.
    pub task: u64,
    /// Where the range begins.
    pub begin: Bookmark,
    /// Where it ends.
    pub end: Bookmark,
    /// When its first batch was received.
    pub first_time: Timestamp,
    /// When its last batch was received.
    pub last_time: Timestamp,
    /// The job's definition at the time.
    pub version: SpecVersion,
    /// What the keys of its objects hold.
    #[serde(default)]
    pub key_format: KeyFormat,
    /// The store that its bucket was in when it was cut, if that is known.
    #[serde(default)]
    pub endpoint: Option<EndpointId>,
}

/// What an object's key says of its window, after the first receive time, the job and the shard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyFormat {
    /// The first cursor. Release 0.1.0 made these cuts.
    #[default]
    Begin,
    /// The first cursor, the end cursor and the last receive time.
    Range,
}

impl Cut {
    /// The records in the range.
    pub fn records(&self) -> u64 {
        self.end.records - self.begin.records
    }

    /// The raw bytes in the range.
    pub fn raw_bytes(&self) -> u64 {
        self.end.raw_bytes - self.begin.raw_bytes
    }
}

/// An object that a task wrote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Object {
    /// Its key in the bucket.
    pub key: String,
    /// Its rows.
    pub rows: u64,
    /// Its length.
    pub bytes: u64,
    /// XXH3-64 of its bytes, which another attempt may have replaced by others.
    pub checksum: u64,
    /// A digest of its rows, which is the same for every attempt.
    pub digest: u64,
    /// The directory of the period that it belongs to, and when that period ends.
    pub period: Option<(String, Timestamp)>,
}

/// What a successful attempt made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Output {
    /// When the attempt began.
    pub started: Timestamp,
    /// Which attempt it was, from one.
    pub attempt: u32,
    /// Records written to the bucket or the target.
    pub records: u64,
    /// Bytes of objects, or raw bytes in the target.
    pub bytes: u64,
    /// The objects.
    pub objects: Vec<Object>,
    /// Values that did not fit, by column.
    pub misfits: BTreeMap<String, u64>,
    /// Values that were overridden by a later one with the same key.
    pub repeated_keys: u64,
    /// Values in which invalid UTF-8 was replaced.
    pub invalid_utf8: u64,
    /// Records set aside as dead letters.
    pub dead_letters: u64,
    /// Records of the range that were left out, because they lie in a gap.
    #[serde(skip_serializing_if = "is_zero")]
    pub skipped: u64,
    /// Records of the range that the job's `where` left out.
    #[serde(skip_serializing_if = "is_zero")]
    pub filtered: u64,
    /// Some of the fields that had no column, and went to the rest column.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub rest_fields: BTreeSet<String>,
    /// Records of the range that are in objects which were adopted from the bucket.
    #[serde(skip_serializing_if = "is_zero")]
    pub adopted: u64,
    /// What the rules of `mask` and `fields` found.
    #[serde(skip_serializing_if = "RuleCounts::is_empty")]
    pub rules: RuleCounts,
    /// What the function logged.
    pub log: String,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// The journaled attempt of a task whose output goes to logstores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StagedResult {
    /// What it made.
    pub output: Output,
    /// Where that is staged.
    pub staged: Staged,
}

/// A finished task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Done {
    /// Its plan.
    pub cut: Cut,
    /// What it made.
    pub output: Output,
    /// When all of that was in place.
    pub finished: Timestamp,
}

/// A failed attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedAttempt {
    /// The task's plan.
    pub cut: Cut,
    /// Which attempt it was, from one.
    pub attempt: u32,
    /// When it began.
    pub started: Timestamp,
    /// When it failed.
    pub finished: Timestamp,
    /// Why.
    pub error: String,
    /// What the function logged.
    pub log: String,
}

/// One step of a task. An entry holds several, which share its fsync.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// A task is planned.
    Cut(Cut),
    /// A task that kept failing is moved to a later definition.
    Replan(u64, SpecVersion),
    /// A task is about to be attempted at another store than the one in its cut.
    Redirect(u64),
    /// The first successful attempt to be journaled; no other is delivered.
    Result(u64, Arc<StagedResult>),
    /// The oldest open task is finished.
    Done(Arc<Done>),
    /// An attempt has failed.
    Failed(Arc<FailedAttempt>),
    /// No task is cut from now on under a version before this one.
    Fence(SpecVersion),
}

/// A task that is cut and not done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenTask {
    /// Its plan.
    pub cut: Cut,
    /// Its result, once one is journaled.
    #[serde(rename = "won")]
    pub result: Option<Arc<StagedResult>>,
    /// How many failed attempts are journaled.
    pub failures: u32,
    /// The last of them.
    pub last_failure: Option<Arc<FailedAttempt>>,
    /// Whether it was cut under an earlier version than it has now.
    #[serde(default)]
    pub is_replanned: bool,
    /// Whether an attempt may have gone to another store than the one in its cut.
    #[serde(default)]
    pub is_redirected: bool,
}

/// Sums over finished tasks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "each is the sum of its namesake in `Cut` or `Output`")]
pub struct Totals {
    pub tasks: u64,
    pub records_in: u64,
    pub bytes_in: u64,
    pub records_out: u64,
    pub bytes_out: u64,
    pub objects: u64,
    pub dead_letters: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub skipped: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub filtered: u64,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub rest_fields: BTreeSet<String>,
    pub failures: u64,
    #[serde(skip_serializing_if = "RuleCounts::is_empty")]
    pub rules: RuleCounts,
    pub misfits: BTreeMap<String, u64>,
    pub repeated_keys: u64,
    pub invalid_utf8: u64,
}

impl Totals {
    /// The sums over one task.
    pub fn of(Done { cut, output, .. }: &Done) -> Self {
        Self {
            tasks: 1,
            records_in: cut.records(),
            bytes_in: cut.raw_bytes(),
            records_out: output.records,
            bytes_out: output.bytes,
            objects: output.objects.len() as u64,
            dead_letters: output.dead_letters,
            skipped: output.skipped,
            filtered: output.filtered,
            rest_fields: output.rest_fields.clone(),
            failures: 0,
            rules: output.rules.clone(),
            misfits: output.misfits.clone(),
            repeated_keys: output.repeated_keys,
            invalid_utf8: output.invalid_utf8,
        }
    }

    /// Adds `other` to these.
    pub fn add(&mut self, other: &Self) {
        self.tasks += other.tasks;
        self.records_in += other.records_in;
        self.bytes_in += other.bytes_in;
        self.records_out += other.records_out;
        self.bytes_out += other.bytes_out;
        self.objects += other.objects;
        self.dead_letters += other.dead_letters;
        self.skipped += other.skipped;
        self.filtered += other.filtered;
        let new_fields = other.rest_fields.difference(&self.rest_fields);
        let room = REST_FIELDS_MAX.saturating_sub(self.rest_fields.len());
        self.rest_fields.extend(Vec::from_iter(new_fields.take(room).cloned()));
        self.failures += other.failures;
        self.rules.add(&other.rules);
        self.repeated_keys += other.repeated_keys;
        self.invalid_utf8 += other.invalid_utf8;
        for (column, count) in &other.misfits {
            *self.misfits.entry(column.clone()).or_default() += count;
        }
    }
}

/// Where a job stands in a shard.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The number of the next task to be cut.
    pub next_task: u64,
    /// Where the last cut ended.
    pub cut_to: Option<Bookmark>,
    /// The unfinished tasks, oldest first.
    pub open: VecDeque<OpenTask>,
    /// When a task was last finished.
    pub last_done: Option<Timestamp>,
    /// The version that that task had.
    #[serde(default)]
    pub done_version: SpecVersion,
    /// The earliest version that a new cut may have.
    #[serde(default)]
    pub cuts_from: SpecVersion,
    /// Sums over all finished tasks, which outlive the history.
    pub totals: Totals,
}

impl Progress {
    /// The place before which everything is finished, once anything has been cut.
    pub fn done_to(&self) -> Option<Bookmark> {
        self.open.front().map(|task| task.cut.begin).or(self.cut_to)
    }

    /// The number of the oldest task that is not finished.
    pub fn first_unfinished(&self) -> u64 {
        self.open.front().map_or(self.next_task, |task| task.cut.task)
    }

    fn edit(&mut self, task: u64, edit: impl FnOnce(&mut OpenTask)) {
        self.open.iter_mut().find(|open| open.cut.task == task).map(edit);
    }
}

impl OutputJournal for Progress {
    const AFTER_DELIVERY: &'static str = "after-delivery";

    fn deliveries(&self, events: &Vec<Event>) -> Vec<(u64, &Staged)> {
        let is_done =
            |task| events.iter().any(|e| matches!(e, Event::Done(it) if it.cut.task == task));
        let done = self.open.iter().filter(|open| is_done(open.cut.task));
        done.filter_map(|open| Some((open.cut.task, &open.result.as_ref()?.staged))).collect()
    }
}

impl State for Progress {
    type Event = Vec<Event>;

    fn apply(&mut self, _: Position, events: Vec<Event>) {
        for event in events {
            match event {
                Event::Cut(cut) => {
                    (self.next_task, self.cut_to) = (cut.task + 1, Some(cut.end));
                    self.open.push_back(OpenTask {
                        cut,
                        result: None,
                        failures: 0,
                        last_failure: None,
                        is_replanned: false,
                        is_redirected: false,
                    });
                }
                Event::Replan(task, version) => {
                    self.edit(task, |open| (open.cut.version, open.is_replanned) = (version, true))
                }
                Event::Fence(version) => self.cuts_from = self.cuts_from.max(version),
                Event::Redirect(task) => self.edit(task, |open| open.is_redirected = true),
                Event::Result(task, result) => self.edit(task, |open| open.result = Some(result)),
                Event::Done(done) => {
                    self.open.retain(|open| open.cut.task > done.cut.task);
                    (self.last_done, self.done_version) = (Some(done.finished), done.cut.version);
                    self.totals.add(&Totals::of(&done));
                }
                Event::Failed(failure) => {
                    self.totals.failures += 1;
                    self.edit(failure.cut.task, |open| {
                        open.failures += 1;
                        open.last_failure = Some(failure);
                    });
                }
            }
        }
    }
}
