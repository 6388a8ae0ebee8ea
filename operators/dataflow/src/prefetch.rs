//! Getting an attempt's records to the worker that processes them. Background calls read a few
//! megabytes ahead, so the worker neither waits for storage nor holds the whole range in memory.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::task::Poll;

use logferry_home::{Bookmark, HomeError, Logstore, Shard, TaskError};
use logferry_record::{Cursor, StoredBatch};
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

/// An attempt's records, which can be read from any thread, more than once.
#[derive(Clone)]
pub(crate) struct Range {
    shard: Arc<Shard>,
    begin: Bookmark,
    end: Cursor,
    /// The job whose dead letters are to be turned back into their records.
    replays: Option<String>,
    bytes_read: Arc<AtomicU64>,
}

impl Range {
    pub fn of(env: &JobEnv, source: &Logstore, attempt: &Attempt) -> Result<Self, TaskError> {
        let Attempt { shard, cut, .. } = *attempt;
        // Dead letters may expire before they are replayed; a job's own records cannot.
        let floor = if env.replay.is_some() { source.shard(shard)?.floor } else { cut.begin };
        Ok(Self {
            shard: env.home().shard(source, shard)?,
            begin: cut.begin.max(floor),
            end: cut.end.cursor,
            replays: env.replay.as_ref().map(|_| env.name.to_string()),
            bytes_read: env.process.metrics.with(env.id, |metrics| metrics.bytes_read.clone()),
        })
    }

    pub fn read(&self) -> impl Iterator<Item = ReadResult> + Send + use<> {
        let Self { shard, begin, end, replays, bytes_read } = self.clone();
        shard.batches(begin, end).flat_map(move |read| {
            let batches = read.and_then(|(header, batch)| {
                bytes_read.fetch_add(batch.size.raw_bytes, Ordering::Relaxed);
                let batches = match &replays {
                    Some(job) => logferry_invoke::revive(&batch, job),
                    None => Ok(vec![batch]),
                };
                let batches = batches.map_err(|error| HomeError::Damaged(error.to_string()))?;
                Ok(batches.into_iter().map(|batch| Ok((header.begin.cursor, batch))).collect())
            });
            batches.unwrap_or_else(|error| vec![Err(error.into())])
        })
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
