//! Sample records, for previews and for inferring columns. Nothing is written.

use std::collections::HashMap;
use std::rc::Rc;

use logferry_encode::{JsonOptions, write_json_lines};
use logferry_home::{Bookmark, Home, HomeError, Logstore, Name};
use logferry_record::{Batch, BatchBuilder, Cursor, ShardId, StoredBatch};

pub(crate) const RECORDS_SHOWN: usize = 3;
/// Previews use a sample's first batch, so small batches are joined until it has this many records.
const FIRST_BATCH_RECORDS: usize = 100;
const STORED_BATCHES: usize = 8;

type Sample = Vec<Rc<Batch>>;

/// Visits up to `batches` batches, spread evenly over the shards and over what each holds from
/// its `start` on. Damaged batches are passed over, unless there are no others.
pub fn sample(
    home: &Home,
    logstore: &Logstore,
    start: impl Fn(ShardId) -> Bookmark,
    batches: usize,
    mut visit: impl FnMut(Batch),
) -> Result<(), HomeError> {
    let mut ranges = Vec::new();
    for info in &logstore.shards {
        let (shard, begin) = (home.shard(logstore, info.id)?, start(info.id).max(info.floor));
        let end = shard.tail()?.end.cursor;
        ranges.extend((begin.cursor < end).then_some((shard, begin, end)));
    }
    ranges.truncate(batches);
    let share = (batches / ranges.len().max(1)) as u64;
    let (mut damage, mut has_visited) = (None, false);
    for (shard, begin, end) in ranges {
        let mut next = begin;
        for n in 0..share {
            let cursor = Cursor(begin.cursor.0 + (end.0 - begin.cursor.0) * n / share);
            let Some(read) = shard.batches(shard.seek_cursor(next, cursor)?, end).next() else {
                break;
            };
            let (header, batch) = match read {
                Err(error @ HomeError::Damaged(_)) => {
                    damage = Some(error);
                    continue;
                }
                read => read?,
            };
            has_visited = true;
            visit(batch.decode().map_err(|error| HomeError::Damaged(error.to_string()))?);
            next = header.end;
        }
    }
    damage.filter(|_| !has_visited).map_or(Ok(()), Err)
}

/// Samples of each logstore: what it stores, and what the jobs previewed so far would add.
pub struct Samples<'a> {
    pub home: &'a Home,
    /// Whether files in buckets are left unread.
    pub offline: bool,
    /// Whether commands and URLs are called.
    pub calls_functions: bool,
    added: HashMap<Name, Sample>,
}

impl<'a> Samples<'a> {
    pub fn new(home: &'a Home, offline: bool) -> Self {
        Self { home, offline, calls_functions: false, added: HashMap::new() }
    }

    /// Adds a job's output to the sample of `logstore`, and returns it decoded.
    pub fn add(&mut self, logstore: &Name, batches: Vec<StoredBatch>) -> Result<Sample, String> {
        let decode = |mut batch: StoredBatch| {
            batch.default_time.get_or_insert(self.home.now());
            batch.decode().map(Rc::new).map_err(|error| error.to_string())
        };
        let added: Sample = batches.into_iter().map(decode).collect::<Result<_, _>>()?;
        self.added.entry(logstore.clone()).or_default().extend(added.clone());
        Ok(added)
    }

    /// Added records come first, since they show the jobs as they are defined now.
    pub fn of(&self, name: &Name, notes: &mut Vec<String>) -> Result<Sample, String> {
        let mut batches = self.added.get(name).cloned().unwrap_or_default();
        if let Some(logstore) = self.home.catalog().logstores.get(name) {
            let (start, keep) = (|_| Bookmark::default(), |batch| batches.push(Rc::new(batch)));
            sample(self.home, logstore, start, STORED_BATCHES, keep)
                .map_err(|error| error.to_string())?;
        }
        if batches.is_empty() {
            notes.push(format!("logstore {name} has no records to show yet"));
        }
        Ok(join_first(batches))
    }
}

fn join_first(mut batches: Sample) -> Sample {
    let (mut builder, mut records, mut joined) = (BatchBuilder::default(), 0, 0);
    if batches.len() < 2 || batches[0].record_count() >= FIRST_BATCH_RECORDS {
        return batches;
    }
    while let Some(batch) = batches.get(joined).filter(|_| records < FIRST_BATCH_RECORDS) {
        batch.for_each_record(|record| {
            builder.push_record(record);
        });
        (records, joined) = (records + batch.record_count(), joined + 1);
    }
    if let Some(first) = builder.finish().and_then(|batch| batch.decode().ok()) {
        batches.splice(..joined, [Rc::new(first)]);
    }
    batches
}

/// Each record as shipped JSON.
pub(crate) fn lines(batch: &Batch) -> Vec<String> {
    let mut text = Vec::new();
    write_json_lines(batch, &JsonOptions::default(), &mut text);
    String::from_utf8_lossy(&text).lines().map(str::to_owned).collect()
}

/// The records of `batch` in the rows that are `wanted`.
pub(crate) fn select(batch: &Batch, wanted: impl Fn(usize) -> bool) -> Option<StoredBatch> {
    let mut builder = BatchBuilder::default();
    batch.for_each_record(|record| {
        if wanted(record.row) {
            builder.push_record(record);
        }
    });
    builder.finish()
}
