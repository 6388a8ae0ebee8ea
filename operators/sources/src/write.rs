//! Appends files or a pipe straight to a logstore, and remembers nothing of them.
//!
//! Whatever can be refused is refused before anything is created. After that, a failure says
//! exactly what is durable. A file that cannot be read does not keep the others out.

mod inputs;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use logferry_home::{
    Home, HomeError, Id, Logstore, Name, Payload, ProducerSequence, SHARDS_DEFAULT, TargetShard,
};
use logferry_parse::{Chunk, Counts, ReadOptions, Reader};
use logferry_record::{HashRange, SettingError, StoredBatch, Timestamp};
use logferry_runtime::{Clock, SystemClock};

use crate::conveyor::Conveyor;
use crate::news::{News, Teller, counted, refusal, summarise};
use crate::spread::{Sorted, Spread, ranges_of};
use inputs::{Item, Reading};

/// How long an object store that is unavailable is tried again.
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE_MAX: Duration = Duration::from_secs(2);
/// Far longer than any append is retried or stays in flight.
const STAMP_KEPT_FOR: Duration = Duration::from_secs(3600);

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

/// Why a write did not store all of its input.
#[derive(Clone, Debug, thiserror::Error)]
pub enum WriteError {
    /// An option is wrong, and nothing was changed.
    #[error(transparent)]
    Setting(SettingError),
    /// A path or the receive time is wrong, and nothing was changed.
    #[error("{0}")]
    Usage(String),
    /// It failed on the way.
    #[error("{message}")]
    Failed {
        /// The causes, then how much is durable.
        message: String,
        /// How many records are known to be durable.
        durable_records: u64,
    },
}

impl WriteError {
    /// Whether the command line is at fault.
    pub fn is_usage(&self) -> bool {
        !matches!(self, Self::Failed { .. })
    }

    fn before_writing(cause: impl std::fmt::Display) -> Self {
        Self::Failed { message: format!("{cause}\nnothing was written"), durable_records: 0 }
    }
}

impl Write {
    /// Appends the files, directories, globs and URLs in order. None, or `-`, is standard input.
    pub fn run(&self, paths: &[String], tell: &(dyn Fn(News) + Sync)) -> Result<(), WriteError> {
        let reader =
            Reader::new(&self.options, || SystemClock.now()).map_err(WriteError::Setting)?;
        let inputs = inputs::find(paths)?;
        let catalog = self.retry(|| self.home.refresh()).map_err(WriteError::before_writing)?;
        let logstore = catalog.logstores.get(&self.logstore).cloned();
        self.check_receive_time(logstore.as_deref())?;

        let ranges = logstore.as_deref().map_or(HashRange::evenly(SHARDS_DEFAULT), ranges_of);
        let conveyor = Conveyor::new(inputs.len(), self.threads, self.memory_bytes);
        let reading = Arc::new(Reading { reader, inputs, ranges, conveyor });
        let mut run = Run {
            write: self,
            reading: &reading,
            teller: Teller::new(tell),
            logstore,
            spread: Spread::new(self.options.key_field.clone()),
            stamp: ProducerSequence {
                key: format!("write/{}", Id::random()),
                number: 0,
                expires: None,
            },
            account: Account::default(),
        };
        let result = run.store_all();
        reading.conveyor.stop();
        run.account.close(result.err(), &reading)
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

    /// A directory's faults, such as a full disk, do not pass by waiting.
    fn is_in_object_store(&self) -> bool {
        crate::source::is_url(&self.home.to_string())
    }

    fn retry<T>(&self, mut attempt: impl FnMut() -> Result<T, HomeError>) -> Result<T, HomeError> {
        let (mut first_failure, mut pause) = (None, PAUSE_MAX / 32);
        loop {
            match attempt() {
                Err(HomeError::Unavailable(_))
                    if self.is_in_object_store()
                        && first_failure.get_or_insert_with(Instant::now).elapsed() < PATIENCE => {}
                result => return result,
            }
            thread::sleep(pause);
            pause = PAUSE_MAX.min(pause * 2);
        }
    }
}

struct Run<'a> {
    write: &'a Write,
    reading: &'a Arc<Reading>,
    teller: Teller<'a>,
    /// Missing until there is a reason to create it.
    logstore: Option<Arc<Logstore>>,
    spread: Spread,
    stamp: ProducerSequence,
    account: Account,
}

impl Run<'_> {
    fn store_all(&mut self) -> Result<(), HomeError> {
        let Write { home, logstore: name, .. } = self.write;
        let inputs = &self.reading.inputs;
        if inputs.iter().any(|input| input.is_pipe()) {
            // A pipe may be silent for long, and readers of the logstore should not have to wait.
            self.logstore()?;
        }
        self.teller.planned(inputs.len() as u64, inputs.iter().map(|input| input.size()).sum());
        self.reading.start();
        while let Some(load) = self.reading.conveyor.take(Duration::from_secs(3600)) {
            self.store(load)?;
        }
        self.teller.read_the_rest();
        if self.logstore.is_none() && !self.account.failures.is_empty() {
            return Ok(());
        }
        let id = self.logstore()?.id;
        let catalog = self.write.retry(|| home.refresh())?;
        catalog.logstore_by_id(id).map_err(|error| error.at(format_args!("logstore {name}")))?;
        // The records are durable, and to fail now would have them written again.
        if let Err(error) = home.expire(name) {
            self.teller.notice(format_args!("old records could not be expired: {error}"));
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

    fn store(&mut self, mut load: Vec<(usize, Item)>) -> Result<(), HomeError> {
        let (mut batches, mut counts, mut bytes) = (Vec::new(), Counts::default(), 0);
        for (_, item) in &mut load {
            if let Item::Chunk(chunk) = item {
                batches.append(&mut chunk.batches);
                counts += chunk.counts;
                bytes += chunk.input_bytes;
                chunk.notices.iter().for_each(|notice| self.teller.notice(notice));
            }
        }
        self.teller.read(bytes);
        let result = if batches.is_empty() { Ok(()) } else { self.append(batches) };
        for (input, item) in load {
            // Up to its first record, even a load that failed leaves nothing out.
            if result.is_err() && matches!(&item, Item::Chunk(chunk) if chunk.counts.records > 0) {
                return result;
            }
            self.account.pass(input, self.reading.inputs[input].name(), item);
        }
        self.teller.stored(counts);
        result
    }

    fn append(&mut self, batches: Vec<Sorted>) -> Result<(), HomeError> {
        let (write, logstore) = (self.write, self.logstore()?);
        let ranges = &self.reading.ranges;
        let aimed =
            write.retry(|| self.spread.aim(&write.home, &logstore, ranges, batches.clone()));
        let mut by_shard = BTreeMap::<_, (TargetShard, Vec<StoredBatch>)>::new();
        for (aim, batch) in aimed? {
            by_shard.entry(aim.shard).or_insert_with(|| (aim, Vec::new())).1.push(batch);
        }
        let mut parts: Vec<(TargetShard, Payload)> =
            by_shard.into_values().map(|(aim, batches)| (aim, batches.into())).collect();
        let records_in = |parts: &[(TargetShard, Payload)]| -> u64 {
            let heads = parts.iter().flat_map(|(_, payload)| payload.heads());
            heads.map(|head| u64::from(head.size.records)).sum()
        };
        let records = records_in(&parts);

        self.stamp.number += 1;
        self.stamp.expires = Some(write.home.now() + STAMP_KEPT_FOR);
        let result = write.retry(|| {
            let results = write.home.append_all(&parts, Some(&self.stamp), write.receive_time);
            let mut has_failed = results.iter().map(Result::is_err);
            parts.retain(|_| has_failed.next() == Some(true));
            results.into_iter().collect()
        });
        if let Err(error) = &result {
            self.account.beyond = records - records_in(&parts);
            if write.is_in_object_store() && matches!(error, HomeError::Unavailable(_)) {
                self.account.in_doubt = records_in(&parts);
            }
        }
        result
    }
}

/// What is durable.
#[derive(Default)]
struct Account {
    /// The input and the line up to which everything is; no line means all of that input.
    reached: Option<(usize, Option<u64>)>,
    /// The records up to there.
    records: u64,
    /// Later records in shards that took their part of the load that failed.
    beyond: u64,
    /// Records of that load which the store never answered for.
    in_doubt: u64,
    failures: Vec<String>,
}

impl Account {
    fn pass(&mut self, input: usize, name: &str, item: Item) {
        match item {
            Item::Chunk(Chunk { end, counts, .. }) => {
                self.reached = Some((input, Some(end.line)));
                self.records += counts.records;
            }
            Item::End(Ok(counts)) => {
                self.reached = Some((input, None));
                self.failures.extend((counts.refused > 0).then(|| refusal(name, counts.refused)));
            }
            Item::End(Err(cause)) => self.failures.push(match self.reached {
                Some((last, Some(line))) if last == input => {
                    format!("{cause} (it is stored up to line {line})")
                }
                _ => cause,
            }),
        }
    }

    fn close(&self, error: Option<HomeError>, reading: &Reading) -> Result<(), WriteError> {
        let mut lines = Vec::from_iter(summarise(&self.failures));
        lines.extend(error.as_ref().map(ToString::to_string));
        if lines.is_empty() {
            return Ok(());
        }
        // Only a deleted logstore is not found, and its records have gone with it.
        let is_deleted = matches!(error, Some(HomeError::NotFound(..)));
        let durable_records = if is_deleted { 0 } else { self.records + self.beyond };
        let mut durable = counted(durable_records, "record is durable", "records are durable");
        if error.is_some() && durable_records > 0 {
            durable += ": ";
            if let Some((input, line)) = self.reached {
                let end = line.map_or("the end".into(), |line| format!("line {line}"));
                durable += &format!("everything up to {end} of {}", reading.inputs[input].name());
            }
            if self.beyond > 0 {
                let joint = if self.reached.is_some() { ", and " } else { "" };
                durable += &format!("{joint}{} from scattered later lines", self.beyond);
            }
        }
        if self.in_doubt > 0 {
            durable += &format!("; the store never answered for {} more", self.in_doubt);
        }
        lines.push(durable);
        Err(WriteError::Failed { message: lines.join("\n"), durable_records })
    }
}
