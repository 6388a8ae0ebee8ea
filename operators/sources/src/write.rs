//! Appends files or a pipe straight to a logstore, and keeps no position.
//!
//! Whatever can be refused is refused before anything is created. After that, a failure says
//! exactly what is durable. A file that cannot be read does not keep the others out.

mod durable;
mod error;
mod inputs;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use logferry_home::{
    Home, HomeError, Id, Logstore, Name, Payload, ProducerSequence, SHARDS_DEFAULT, TargetShard,
};
use logferry_parse::{Counts, ReadOptions, Reader};
use logferry_record::{HashRange, StoredBatch, Timestamp};
use logferry_runtime::{Clock, Retry, SystemClock};

use crate::events::{IngestEvent, ProgressReporter};
use crate::listing::patterns::is_url;
use crate::read_queue::Budget;
use crate::routing::{KeyedBatch, ShardRouter, ranges_of};
use durable::Durable;
pub use error::WriteError;
use inputs::{Item, Reading};

/// How long an object store that is unavailable is retried.
const RETRY_LIMIT: Duration = Duration::from_secs(30);
/// Far longer than any append is retried or stays in flight.
const SEQUENCE_KEPT_FOR: Duration = Duration::from_secs(3600);

/// One `write` command.
pub struct Write {
    /// The home.
    pub home: Home,
    /// Where the records go. It is created if it is missing.
    pub logstore: Name,
    /// How the input is read.
    pub options: ReadOptions,
    /// Stands in for the clock, to import history.
    pub receive_time: Option<Timestamp>,
    /// How many threads parse.
    pub threads: usize,
    /// About how much memory it may use.
    pub memory_bytes: usize,
}

impl Write {
    /// Appends the files, directories, globs and URLs in order. None, or `-`, is standard input.
    pub fn run(&self, paths: &[String], report: &dyn Fn(IngestEvent)) -> Result<(), WriteError> {
        let reader =
            Reader::new(&self.options, || SystemClock.now()).map_err(WriteError::Setting)?;
        let inputs = inputs::find(paths)?;
        let catalog = self.retry(|| self.home.refresh()).map_err(WriteError::before_writing)?;
        let logstore = catalog.logstores.get(&self.logstore).cloned();
        self.check_receive_time(logstore.as_deref())?;

        let ranges = logstore.as_deref().map_or(HashRange::evenly(SHARDS_DEFAULT), ranges_of);
        let reading = Arc::new(Reading::new(reader, inputs, ranges));
        let mut run = Run {
            write: self,
            reading: &reading,
            reporter: ProgressReporter::new(self.home.clock().clone()),
            report,
            logstore,
            router: ShardRouter::new(self.options.key_field.clone()),
            sequence: ProducerSequence {
                key: format!("write/{}", Id::random()),
                number: 0,
                expires: None,
            },
            durable: Durable::default(),
        };
        let result = run.store_all();
        run.reporter.flush(report);
        run.durable.result(result.err(), &reading.inputs)
    }

    fn check_receive_time(&self, logstore: Option<&Logstore>) -> Result<(), WriteError> {
        let Some(time) = self.receive_time else { return Ok(()) };
        let refuse =
            |why: String| Err(WriteError::Usage(format!("--receive-time {time} is {why}")));
        if time > self.home.now() {
            return refuse("in the future".into());
        }
        let Some(logstore) = logstore else { return Ok(()) };
        let mut last = Timestamp::from_nanos(i64::MIN);
        for info in &logstore.shards {
            let tail = self.retry(|| self.home.shard(logstore, info.id)?.tail());
            last = last.max(tail.map_err(WriteError::before_writing)?.time);
        }
        if time < last {
            return refuse(format!(
                "before {last}, the last in logstore {}; import the oldest files first, or into a \
                 new logstore",
                logstore.name
            ));
        }
        Ok(())
    }

    /// A directory's errors, such as a full disk, are not worth retrying.
    fn is_in_object_store(&self) -> bool {
        is_url(&self.home.to_string())
    }

    fn retry<T>(&self, mut attempt: impl FnMut() -> Result<T, HomeError>) -> Result<T, HomeError> {
        let (clock, mut retry) = (self.home.clock(), Retry::default());
        loop {
            match attempt() {
                Err(HomeError::Unavailable(_))
                    if self.is_in_object_store()
                        && !retry.has_failed_for(RETRY_LIMIT, clock.instant()) => {}
                result => return result,
            }
            let now = clock.instant();
            retry.fail((), now, now);
            thread::sleep(retry.remaining(now).unwrap_or_default());
        }
    }
}

struct Run<'a> {
    write: &'a Write,
    reading: &'a Arc<Reading>,
    reporter: ProgressReporter,
    report: &'a dyn Fn(IngestEvent),
    /// Missing until there is a reason to create it.
    logstore: Option<Arc<Logstore>>,
    router: ShardRouter,
    sequence: ProducerSequence,
    durable: Durable,
}

impl Run<'_> {
    fn store_all(&mut self) -> Result<(), HomeError> {
        let Write { home, logstore: name, .. } = self.write;
        let inputs = &self.reading.inputs;
        if inputs.iter().any(|input| input.is_pipe()) {
            // A pipe may be silent for long, and readers of the logstore should not have to wait.
            self.logstore()?;
        }
        self.reporter.planned(inputs.len() as u64, inputs.iter().map(|input| input.size()).sum());
        let Write { threads, memory_bytes, .. } = *self.write;
        let queue = self.reading.start(Budget { threads, memory_bytes });
        while let Some(items) = queue.take(Duration::from_secs(3600)) {
            self.store(items)?;
            self.reporter.flush(self.report);
        }
        self.reporter.finish_reading();
        if self.logstore.is_none() && !self.durable.failures.is_empty() {
            return Ok(());
        }
        let id = self.logstore()?.id;
        let catalog = self.write.retry(|| home.refresh())?;
        catalog.logstore_by_id(id).map_err(|error| error.at(format_args!("logstore {name}")))?;
        // The records are durable, and a failure now would make the user write them again.
        if let Err(error) = home.expire(name) {
            self.reporter.notice(format_args!("old records could not be expired: {error}"));
        }
        Ok(())
    }

    fn logstore(&mut self) -> Result<Arc<Logstore>, HomeError> {
        let Write { home, logstore: name, .. } = self.write;
        let logstore = match &self.logstore {
            Some(logstore) => home.catalog().logstore_by_id(logstore.id)?.clone(),
            None => self.write.retry(|| home.ensure_logstore(name))?,
        };
        Ok(self.logstore.insert(logstore).clone())
    }

    fn store(&mut self, mut items: Vec<(usize, Item)>) -> Result<(), HomeError> {
        let (mut batches, mut counts, mut bytes) = (Vec::new(), Counts::default(), 0);
        for (_, item) in &mut items {
            if let Item::Chunk(chunk) = item {
                batches.append(&mut chunk.batches);
                counts += chunk.counts;
                bytes += chunk.input_bytes;
                chunk.notices.iter().for_each(|notice| self.reporter.notice(notice));
            }
        }
        self.reporter.read(bytes);
        let result = if batches.is_empty() { Ok(()) } else { self.append(batches) };
        for (input, item) in items {
            // Items before the first record of a failed append have nothing left to store.
            if result.is_err() && matches!(&item, Item::Chunk(chunk) if chunk.counts.records > 0) {
                return result;
            }
            self.durable.add(input, self.reading.inputs[input].name(), item);
        }
        self.reporter.stored(counts);
        result
    }

    fn append(&mut self, batches: Vec<KeyedBatch>) -> Result<(), HomeError> {
        let (write, logstore) = (self.write, self.logstore()?);
        let ranges = &self.reading.ranges;
        let routed = write.retry(|| self.router.route(&write.home, &logstore, ranges, &batches));
        let mut by_shard = BTreeMap::<_, (TargetShard, Vec<StoredBatch>)>::new();
        for (target, batch) in routed? {
            by_shard.entry(target.shard).or_insert_with(|| (target, Vec::new())).1.push(batch);
        }
        let mut parts: Vec<(TargetShard, Payload)> =
            by_shard.into_values().map(|(target, batches)| (target, batches.into())).collect();
        let records_in = |parts: &[(TargetShard, Payload)]| -> u64 {
            let heads = parts.iter().flat_map(|(_, payload)| payload.heads());
            heads.map(|head| u64::from(head.size.records)).sum()
        };
        let records = records_in(&parts);

        self.sequence.number += 1;
        self.sequence.expires = Some(write.home.now() + SEQUENCE_KEPT_FOR);
        let result = write.retry(|| {
            let results = write.home.append_all(&parts, Some(&self.sequence), write.receive_time);
            let mut has_failed = results.iter().map(Result::is_err);
            parts.retain(|_| has_failed.next() == Some(true));
            results.into_iter().collect()
        });
        if let Err(error) = &result {
            self.durable.beyond = records - records_in(&parts);
            if write.is_in_object_store() && matches!(error, HomeError::Unavailable(_)) {
                self.durable.in_doubt = records_in(&parts);
            }
        }
        result
    }
}
