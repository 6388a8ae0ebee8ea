//! A job's tasks and what its function logged, read from the newest journal entries backwards, so
//! that a query costs what it returns and not what the job has ever done.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use logferry_home::journal::{Cut, Event, Object, Output};
use logferry_home::task_id;
use logferry_home::{Home, HomeError, Job};
use logferry_record::{Cursor, ShardId, Timestamp};
use regex::Regex;
use serde::{Serialize, Serializer};

const PAGE_ENTRIES: u64 = 256;

/// Which tasks or lines are wanted.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Only of this shard.
    pub shard: Option<ShardId>,
    /// Only what happened from this on.
    pub from: Option<Timestamp>,
    /// Only what happened before this.
    pub to: Option<Timestamp>,
    /// Only what has text that matches.
    pub grep: Option<Regex>,
    /// Only tasks that have had a failed attempt.
    pub failed: bool,
    /// Only the latest so many.
    pub limit: usize,
}

impl Query {
    fn covers(&self, time: Timestamp) -> bool {
        self.from.is_none_or(|from| from <= time) && self.to.is_none_or(|to| time < to)
    }

    fn finds<'a>(&self, mut texts: impl Iterator<Item = &'a str>) -> bool {
        self.grep.as_ref().is_none_or(|pattern| texts.any(|text| pattern.is_match(text)))
    }
}

fn time<S: Serializer>(time: &Timestamp, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(time)
}

/// Writes a time in RFC 3339.
pub fn optional_time<S: Serializer>(time: &Option<Timestamp>, out: S) -> Result<S::Ok, S::Error> {
    time.map(|time| time.to_string()).serialize(out)
}

/// One task, over all its attempts.
#[derive(Clone, Debug, Serialize)]
pub struct Task {
    /// What its function was told.
    pub task_id: String,
    /// Its shard.
    pub shard: ShardId,
    /// Where its range begins.
    pub begin_cursor: Cursor,
    /// Where its range ends.
    pub end_cursor: Cursor,
    /// `done`, `failing` or `open`.
    pub state: &'static str,
    /// When its latest attempt ended, or else when its last record was received.
    #[serde(serialize_with = "time")]
    pub time: Timestamp,
    /// How many attempts have ended.
    pub attempts: u32,
    /// How long the latest took.
    pub duration_ms: u64,
    /// Records in its range.
    pub records_in: u64,
    /// Raw bytes in its range.
    pub bytes_in: u64,
    /// Records written.
    pub records_out: u64,
    /// Bytes written.
    pub bytes_out: u64,
    /// Records set aside.
    pub dead_letters: u64,
    /// Records that the job's `where` left out.
    pub filtered: u64,
    /// Why it last failed, even if it has succeeded since.
    pub error: Option<String>,
    /// The keys of its objects.
    pub objects: Vec<String>,
}

/// One line that a function wrote, or the error that ended its attempt.
#[derive(Clone, Debug, Serialize)]
pub struct LogLine {
    /// When the attempt ended.
    #[serde(serialize_with = "time")]
    pub time: Timestamp,
    /// The shard.
    pub shard: ShardId,
    /// The task.
    pub task_id: String,
    /// The attempt, from one.
    pub attempt: u32,
    /// The text.
    pub message: String,
}

/// Visits a shard's events, newest first, until `visit` breaks or they are older than the query.
fn walk_back(
    home: &Home,
    job: &Job,
    shard: ShardId,
    query: &Query,
    mut visit: impl FnMut(&Event) -> ControlFlow<()>,
) -> Result<(), HomeError> {
    let mut journal = home.journal(&job.shard_folder(shard));
    journal.refresh()?;
    let mut end = journal.next();
    while end > 0 {
        let begin = end.saturating_sub(PAGE_ENTRIES);
        let page = journal.history(begin, (end - begin) as usize)?;
        for event in
            page.iter().rev().filter(|e| e.position < end).flat_map(|e| e.event.iter().rev())
        {
            let is_too_old = matches!(event, Event::Done(done) if Some(done.finished) < query.from);
            if is_too_old || visit(event).is_break() {
                return Ok(());
            }
        }
        let is_trimmed = page.first().is_none_or(|first| first.position > begin);
        end = if is_trimmed { 0 } else { begin };
    }
    Ok(())
}

/// Collects rows from each shard that is asked for, and keeps the latest, oldest first.
fn latest<Row>(
    home: &Home,
    job: &Job,
    query: &Query,
    time_of: fn(&Row) -> Timestamp,
    of_shard: impl Fn(ShardId, &dyn Fn(&Cut) -> String) -> Result<Vec<Row>, HomeError>,
) -> Result<Vec<Row>, HomeError> {
    let Some(source) = job.source else {
        let fix = format!("`logferry status {}` shows what it has read", job.name);
        return Err(HomeError::Refused(format!("an ingest job has no tasks; {fix}")));
    };
    let source = home.catalog().logstore_by_id(source)?.clone();
    query.shard.map(|shard| source.shard(shard)).transpose()?;
    let mut rows = Vec::new();
    for shard in
        source.shards.iter().map(|s| s.id).filter(|&id| query.shard.is_none_or(|s| s == id))
    {
        rows.extend(
            of_shard(shard, &|cut| task_id(job.id, source.id, shard, cut.task))?.into_iter().rev(),
        );
        rows.sort_by_key(time_of);
        rows.drain(..rows.len().saturating_sub(query.limit));
    }
    Ok(rows)
}

/// The job's tasks.
pub fn tasks(home: &Home, job: &Job, query: &Query) -> Result<Vec<Task>, HomeError> {
    latest(
        home,
        job,
        query,
        |task: &Task| task.time,
        |shard, id_of| {
            let is_wanted = |task: &Task| {
                let texts = task.error.iter().chain(&task.objects).chain([&task.task_id]);
                query.covers(task.time)
                    && (task.error.is_some() || !query.failed)
                    && query.finds(texts.map(String::as_str))
            };
            // A task's events lie between those of others; its cut is the last that the walk meets.
            let (mut partial, mut whole) = (BTreeMap::new(), Vec::new());
            walk_back(home, job, shard, query, |event| {
                let new = |cut: &Cut| Task::new(id_of(cut), shard, cut);
                match event {
                    Event::Done(done) => {
                        let task = new(&done.cut).ended(
                            "done",
                            done.output.attempt,
                            done.output.started,
                            done.finished,
                        );
                        partial.insert(done.cut.task, task.with_output(&done.output));
                    }
                    Event::Failed(failure) => {
                        let failing = || {
                            new(&failure.cut).ended(
                                "failing",
                                failure.attempt,
                                failure.started,
                                failure.finished,
                            )
                        };
                        partial
                            .entry(failure.cut.task)
                            .or_insert_with(failing)
                            .error
                            .get_or_insert_with(|| failure.error.clone());
                    }
                    Event::Cut(cut) => whole.extend(
                        Some(partial.remove(&cut.task).unwrap_or_else(|| new(cut)))
                            .filter(is_wanted),
                    ),
                    Event::Replan(..)
                    | Event::Redirect(_)
                    | Event::Result(..)
                    | Event::Fence(_) => {}
                }
                if whole.len() < query.limit {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            })?;
            whole.extend(partial.into_values().rev().filter(is_wanted));
            Ok(whole)
        },
    )
}

impl Task {
    fn new(task_id: String, shard: ShardId, cut: &Cut) -> Self {
        Self {
            task_id,
            shard,
            begin_cursor: cut.begin.cursor,
            end_cursor: cut.end.cursor,
            state: "open",
            time: cut.last_time,
            attempts: 0,
            duration_ms: 0,
            records_in: cut.records(),
            bytes_in: cut.raw_bytes(),
            records_out: 0,
            bytes_out: 0,
            dead_letters: 0,
            filtered: 0,
            error: None,
            objects: Vec::new(),
        }
    }

    fn ended(
        self,
        state: &'static str,
        attempts: u32,
        started: Timestamp,
        time: Timestamp,
    ) -> Self {
        Self { state, attempts, time, duration_ms: time.since(started).as_millis() as u64, ..self }
    }

    fn with_output(self, output: &Output) -> Self {
        let objects = output.objects.iter().map(|Object { key, .. }| key.clone()).collect();
        Self {
            records_out: output.records,
            bytes_out: output.bytes,
            dead_letters: output.dead_letters,
            filtered: output.filtered,
            objects,
            ..self
        }
    }
}

/// What the job's function logged, and why attempts failed.
pub fn logs(home: &Home, job: &Job, query: &Query) -> Result<Vec<LogLine>, HomeError> {
    latest(
        home,
        job,
        query,
        |line: &LogLine| line.time,
        |shard, id_of| {
            let mut lines = Vec::new();
            walk_back(home, job, shard, query, |event| {
                let (cut, time, attempt, log, error) = match event {
                    Event::Done(done) => {
                        (&done.cut, done.finished, done.output.attempt, &done.output.log, None)
                    }
                    Event::Failed(bad) => (
                        &bad.cut,
                        bad.finished,
                        bad.attempt,
                        &bad.log,
                        Some(format!("failed: {}", bad.error)),
                    ),
                    _ => return ControlFlow::Continue(()),
                };
                let texts = log.lines().chain(error.as_deref()).rev();
                let wanted =
                    texts.filter(|&text| query.covers(time) && query.finds(std::iter::once(text)));
                lines.extend(wanted.map(|text| LogLine {
                    time,
                    shard,
                    task_id: id_of(cut),
                    attempt,
                    message: text.to_owned(),
                }));
                if lines.len() < query.limit {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            })?;
            Ok(lines)
        },
    )
}
