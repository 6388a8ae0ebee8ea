//! Getting an attempt's records to the worker that processes them. Background calls read a few
//! megabytes ahead, so the worker neither waits for storage nor holds the whole range in memory.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::task::Poll;

use logferry_home::{Bookmark, Gap, HomeError, Job, Logstore, Name, Shard, TaskError};
use logferry_query::JobFilter;
use logferry_record::{Cursor, ShardId, StoredBatch};
use logferry_runtime::Executor;

use crate::environment::JobEnv;
use crate::mailbox::Waker;
use crate::messages::Attempt;

/// Small batches are handed over together, up to this many raw bytes.
const GROUP_BYTES: u64 = 256 << 10;
/// Reading pauses at this many groups, and resumes when half of them are used.
const GROUPS_AHEAD: usize = 4;

/// A batch and the cursor of its first group.
pub(crate) type ReadResult = Result<(Cursor, StoredBatch), TaskError>;
type Batches = Box<dyn Iterator<Item = ReadResult> + Send>;

/// How many records of a cut are in none of its output.
#[derive(Clone, Default)]
pub(crate) struct LeftOut {
    /// Those that lie in gaps.
    pub skipped: u64,
    /// The most that any reading of the range has filtered out.
    filtered: Arc<AtomicU64>,
}

impl LeftOut {
    /// Those that the job's `where` does not take, once the whole range has been read.
    pub fn filtered(&self) -> u64 {
        self.filtered.load(Ordering::Relaxed)
    }
}

/// An attempt's records, which can be read from any thread, more than once.
#[derive(Clone)]
pub(crate) struct Range {
    shard: Arc<Shard>,
    begin: Bookmark,
    end: Cursor,
    gaps: Vec<Gap>,
    /// Absent if the job takes every record.
    filter: Option<(Arc<JobFilter>, ShardId)>,
    pub left_out: LeftOut,
    job: Name,
    /// Whether the records are dead letters, to be turned back into the originals.
    is_replay: bool,
    bytes_read: Arc<AtomicU64>,
}

impl Range {
    pub fn of(
        env: &JobEnv,
        job: &Job,
        source: &Logstore,
        attempt: &Attempt,
        filter: &Arc<JobFilter>,
    ) -> Result<Self, TaskError> {
        let Attempt { shard, cut, .. } = *attempt;
        // Dead letters may expire before they are replayed; a job's own records cannot.
        let floor = if env.replay.is_some() { source.shard(shard)?.floor } else { cut.begin };
        let gaps = job.gaps_in(source, shard);
        let skipped = Gap::records_between(&gaps, cut.begin, cut.end);
        // Dead letters have passed the job's filter once, and no other job would take them.
        let is_filtered = !filter.takes_all() && env.replay.is_none();
        Ok(Self {
            filter: is_filtered.then(|| (filter.clone(), shard)),
            left_out: LeftOut { skipped, ..LeftOut::default() },
            gaps,
            job: env.name.clone(),
            shard: env.home().shard(source, shard)?,
            begin: cut.begin.max(floor),
            end: cut.end.cursor,
            is_replay: env.replay.is_some(),
            bytes_read: env.process.metrics.with(env.id, |metrics| metrics.bytes_read.clone()),
        })
    }

    /// Whether the job's filter leaves nothing of it. This reads up to the first match.
    pub fn is_all_filtered(&self) -> bool {
        let uncounted = || Self { bytes_read: Arc::default(), ..self.clone() };
        self.filter.is_some() && uncounted().read().next().is_none()
    }

    pub fn read(&self) -> impl Iterator<Item = ReadResult> + Send + use<> {
        let Self { shard, begin, end, gaps, filter, left_out, job, is_replay, bytes_read } =
            self.clone();
        let mut filtered = 0;
        shard.batches(begin, end).skipping(&gaps).flat_map(move |read| {
            let batches = read.and_then(|(header, batch)| {
                bytes_read.fetch_add(batch.size.raw_bytes, Ordering::Relaxed);
                let batches = match &filter {
                    _ if is_replay => logferry_invoke::original_records(&batch, &job.to_string()),
                    None => Ok(vec![batch]),
                    Some((filter, id)) => {
                        let records = batch.size.records;
                        filter.select(*id, header.begin.cursor, batch).map(|taken| {
                            let kept = taken.as_ref().map_or(0, |it| it.size.records);
                            filtered += u64::from(records - kept);
                            left_out.filtered.fetch_max(filtered, Ordering::Relaxed);
                            Vec::from_iter(taken)
                        })
                    }
                };
                let batches = batches.map_err(|error| HomeError::Damaged(error.to_string()))?;
                Ok(batches.into_iter().map(|batch| Ok((header.begin.cursor, batch))).collect())
            });
            batches.unwrap_or_else(|error| vec![Err(read_error(error, &job, is_replay))])
        })
    }
}

/// A job's failure to read its source, with the way out if retrying cannot help.
pub(crate) fn read_error(error: HomeError, job: &Name, is_replay: bool) -> TaskError {
    match error {
        HomeError::Damaged(message) if is_replay => TaskError::permanent(format!(
            "{message}; `logferry doctor --repair` sets the damage aside"
        )),
        HomeError::Damaged(message) => TaskError::permanent(format!(
            "{message}; `logferry doctor --repair` restores what it can, and `logferry job skip {job}` \
             goes on without those records"
        )),
        HomeError::Expired(message) if !is_replay => TaskError::permanent(format!(
            "{message}; to go on without those records, run `logferry job skip {job}`"
        )),
        other => other.into(),
    }
}

/// A range that is being read ahead. Dropping it stops the reading.
pub(crate) struct Prefetch {
    executor: Arc<dyn Executor>,
    waker: Waker,
    buffer: Arc<Mutex<Buffer>>,
    group: std::vec::IntoIter<ReadResult>,
}

#[derive(Default)]
struct Buffer {
    /// An empty group says that the range is complete.
    groups: VecDeque<Vec<ReadResult>>,
    /// The rest of the range, while reading is paused. A pause holds no thread.
    paused: Option<Batches>,
}

impl Prefetch {
    pub fn start(range: &Range, executor: Arc<dyn Executor>, waker: Waker) -> Self {
        let prefetch = Self { executor, waker, buffer: Arc::default(), group: Default::default() };
        prefetch.resume(Box::new(range.read().fuse()));
        prefetch
    }

    /// The next batch, or `None` at the range's end. If it is pending, the operator will be woken.
    pub fn poll(&mut self) -> Poll<Option<ReadResult>> {
        if self.group.len() == 0 {
            let mut buffer = self.buffer.lock().unwrap_or_else(PoisonError::into_inner);
            let Some(group) = buffer.groups.pop_front() else { return Poll::Pending };
            let has_room = buffer.groups.len() <= GROUPS_AHEAD / 2;
            if let Some(batches) = buffer.paused.take_if(|_| has_room) {
                self.resume(batches);
            }
            self.group = group.into_iter();
        }
        Poll::Ready(self.group.next())
    }

    fn resume(&self, batches: Batches) {
        let (buffer, waker) = (Arc::downgrade(&self.buffer), self.waker.clone());
        self.executor.spawn_blocking(Box::new(move || fill(&buffer, batches, &waker)));
    }
}

/// Reads until the range ends, or the buffer is full or gone.
fn fill(buffer: &Weak<Mutex<Buffer>>, mut batches: Batches, waker: &Waker) {
    loop {
        let (mut group, mut bytes) = (Vec::new(), 0);
        while bytes < GROUP_BYTES
            && let Some(read) = batches.next()
        {
            // The constant keeps a run of empty records from being one endless group.
            bytes += 256 + read.as_ref().map_or(0, |(_, batch)| batch.size.raw_bytes);
            group.push(read);
        }
        let (Some(buffer), is_last) = (buffer.upgrade(), group.is_empty()) else { return };
        let mut buffer = buffer.lock().unwrap_or_else(PoisonError::into_inner);
        buffer.groups.push_back(group);
        waker.wake();
        if is_last {
            return;
        } else if buffer.groups.len() >= GROUPS_AHEAD {
            buffer.paused = Some(batches);
            return;
        }
    }
}
