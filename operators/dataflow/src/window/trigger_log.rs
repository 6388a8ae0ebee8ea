//! Task history as records in a logstore, so that it can be shipped like any other log. A finished
//! task is written once; a failed attempt at most once.

use logferry_home::journal::{Cut, Event};
use logferry_home::{Home, HomeError, Id, Name, ProducerSequence, TargetShard, task_id};
use logferry_record::{BatchBuilder, HashKey, Origin, ShardId, Timestamp, Value};
use logferry_sequence::Position;

use crate::config::JobConfig;

pub(super) struct TriggerLog {
    logstore: Name,
    job: (Id, Name),
    source: Id,
    shard: ShardId,
}

struct Attempt<'a> {
    cut: &'a Cut,
    number: u32,
    started: Timestamp,
    finished: Timestamp,
    counts: Vec<(&'static str, u64)>,
    texts: Vec<(&'static str, &'a str)>,
}

impl TriggerLog {
    pub fn new(config: &JobConfig, shard: ShardId) -> Option<Self> {
        let job = (config.job.id, config.job.name.clone());
        Some(Self { logstore: config.trigger_log.clone()?, job, source: config.source.id, shard })
    }

    /// Writes the attempts among `events`, which are about to be journaled at `position`.
    pub fn write(
        &self,
        home: &Home,
        folder: &str,
        position: Position,
        events: &[Event],
    ) -> Result<(), HomeError> {
        // The producer sequences that prevent duplicates are in the shard that the first record went to.
        let logstore = home.catalog().logstore(&self.logstore)?.clone();
        let key = HashKey::of(folder.as_bytes());
        let first = logstore.shards.iter().find(|shard| shard.range.contains(key));
        let target = TargetShard {
            shard: first.map_or(ShardId(0), |s| s.id),
            ..TargetShard::by_key(&logstore, key)
        };
        let append = |kind: &str, number: u64, mut records: BatchBuilder| {
            let sequence =
                ProducerSequence { key: format!("{folder}/{kind}"), number, expires: None };
            let batch = records.finish();
            batch.map_or(Ok(()), |batch| {
                home.append(&target, vec![batch].into(), Some(&sequence), None)
            })
        };

        let mut failed = BatchBuilder::default();
        for failure in
            events.iter().filter_map(|e| if let Event::Failed(f) = e { Some(f) } else { None })
        {
            let texts = vec![
                ("task_status", "Failed"),
                ("error_message", &*failure.error),
                ("log", &failure.log),
            ];
            let (started, finished, number) = (failure.started, failure.finished, failure.attempt);
            self.add(
                &mut failed,
                Attempt { cut: &failure.cut, number, started, finished, counts: vec![], texts },
            );
        }
        append("failed", position, failed)?;
        for done in
            events.iter().filter_map(|e| if let Event::Done(done) = e { Some(done) } else { None })
        {
            let (output, mut records) = (&done.output, BatchBuilder::default());
            let counts = vec![
                ("ship_lines", output.records),
                ("ship_bytes", output.bytes),
                ("dead_letters", output.dead_letters),
                ("filtered_lines", output.filtered),
            ];
            let texts = vec![("task_status", "Success"), ("log", &*output.log)];
            let (started, finished, number) = (output.started, done.finished, output.attempt);
            self.add(
                &mut records,
                Attempt { cut: &done.cut, number, started, finished, counts, texts },
            );
            append("done", done.cut.task, records)?;
        }
        Ok(())
    }

    fn add(&self, records: &mut BatchBuilder, attempt: Attempt<'_>) {
        let Attempt { cut, number, started, finished, counts, texts } = attempt;
        let (id, name) = &self.job;
        let task_id = task_id(*id, self.source, self.shard, cut.task);
        let names =
            [("project_name", name.project()), ("job_name", name.name()), ("task_id", &task_id)];
        let common = [
            ("shard_id", u64::from(self.shard.0)),
            ("begin_cursor", cut.begin.cursor.0),
            ("end_cursor", cut.end.cursor.0),
            ("attempt", u64::from(number)),
            ("duration_ms", finished.since(started).as_millis() as u64),
            ("ingest_lines", cut.records()),
            ("ingest_bytes", cut.raw_bytes()),
        ];
        let numbers: Vec<_> =
            common.iter().chain(&counts).map(|(key, n)| (*key, n.to_string())).collect();
        let texts = names.iter().chain(&texts).map(|&(key, text)| (key, Value::text(text)));
        let numbers = numbers.iter().map(|(key, number)| (*key, Value::json(number.as_bytes())));
        records.push(Some(finished), &Origin::default(), texts.chain(numbers));
    }
}
