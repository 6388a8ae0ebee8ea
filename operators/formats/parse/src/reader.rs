//! Runs a read: blocks are parsed in parallel, and emitted in input order.
//!
//! Each thread cuts a block for itself, so the text is parsed on the core that read it. It queues
//! a slot for the result before it lets the next thread cut, which keeps the order and bounds
//! what is in flight.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread;

use logferry_record::{HashRange, Origin, SettingError, StoredBatch, Timestamp};

use crate::budget::Budget;
use crate::buffer::InputBuffer;
use crate::clock::WallClock;
use crate::collector::Collector;
use crate::content::Content;
use crate::formats::containers;
use crate::framer::{Block, Framer};
use crate::limits::RECORD_BYTES_MAX;
use crate::options::{Format, ReadOptions, Settings};
use crate::position::ReadPosition;
use crate::report::{Counts, Notice, NoticeLimiter, ReadError};

/// The text that makes about one batch.
const BLOCK_BYTES: usize = 1 << 20;
const BLOCK_BYTES_MIN: usize = 64 << 10;
/// The text that each shard should get of a block, when records are keyed.
const KEYED_BYTES_PER_RANGE: usize = 256 << 10;
/// A thread's memory in blocks: the text, the growing columns, and results that wait their turn.
const BLOCKS_PER_THREAD: usize = 6;

/// One file or stream to read.
pub struct Input {
    /// For messages, and for the format if none is set.
    pub name: String,
    /// The bytes.
    pub content: Content,
    /// The shards' ranges, used with `key_field`.
    pub ranges: Vec<HashRange>,
    /// Added to every record.
    pub tags: Vec<(String, String)>,
    /// The end of the last chunk of an earlier read.
    pub resume: Option<ReadPosition>,
    /// False if the file may grow. Then an unfinished last record is held back, and an archive
    /// that is cut off is no error.
    pub finished: bool,
    /// About how much memory the read may use. A record longer than a block can exceed it.
    pub memory_bytes: usize,
}

/// What the end of a finished input means for the open lines of a container's log. Those that it
/// does not end stay in the last position, and the caller must see that they are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The log ends, and so does every line.
    Final,
    /// A multiline record ends. A line that lacks its last fragment may yet get it.
    Pause,
    /// The log goes on in another file.
    Rotation,
}

/// The records of one stretch of input. There may be none, if its lines were all skipped.
#[derive(Clone, Debug)]
pub struct Chunk {
    /// The batches in order, each with its index in the input's ranges if records are keyed.
    pub batches: Vec<(Option<usize>, StoredBatch)>,
    /// Where the stretch ends.
    pub end: ReadPosition,
    /// The bytes consumed since the last chunk, before decompression.
    pub input_bytes: u64,
    /// What became of the stretch's lines.
    pub counts: Counts,
    /// The first few problems of each kind in the read.
    pub notices: Vec<Notice>,
}

/// Reads any number of inputs with the same settings.
#[derive(Clone, Debug)]
pub struct Reader {
    pub(crate) settings: Arc<Settings>,
}

/// How a read divides its work.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub threads: usize,
    pub block_bytes: usize,
}

impl Reader {
    /// Checks and compiles the settings. `now` reads the wall clock.
    pub fn new(
        options: &ReadOptions,
        now: impl Fn() -> Timestamp + Send + Sync + 'static,
    ) -> Result<Self, SettingError> {
        Ok(Self { settings: Arc::new(Settings::new(options, WallClock(Arc::new(now)), None)?) })
    }

    /// A reader for the body of one request, with limits on its settings, its time and its output.
    pub fn for_request(
        options: &ReadOptions,
        now: impl Fn() -> Timestamp + Send + Sync + 'static,
    ) -> Result<Self, SettingError> {
        let (clock, budget) = (WallClock(Arc::new(now)), Some(Budget::default()));
        Ok(Self { settings: Arc::new(Settings::new(options, clock, budget)?) })
    }

    /// Reads `input` on up to `threads` threads. `sink` gets the chunks in input order, on the
    /// calling thread. The result is the sum of their counts.
    pub fn read<E>(
        &self,
        input: Input,
        threads: usize,
        sink: impl FnMut(Chunk) -> Result<(), E>,
    ) -> Result<Counts, ReadError<E>> {
        self.read_until(Ending::Final, input, threads, sink)
    }

    /// Whether a line can go on from one file in the next, as it does in a container's log.
    pub fn joins_files(&self) -> bool {
        matches!(self.settings.format, Some(Format::Cri | Format::Docker))
    }

    /// Makes records of the open lines at `position`, in an input that has this name and these tags.
    pub fn close_lines(
        &self,
        position: &ReadPosition,
        name: &str,
        tags: Vec<(String, String)>,
        ranges: &[HashRange],
    ) -> Chunk {
        let mut collector = Collector::new(&self.settings, self.origin(name, tags), ranges.into());
        containers::close(position.layout.open.clone(), &mut collector);
        collector.flush();
        let (Collector { batches, counts, mut notices, .. }, mut end) =
            (collector, position.clone());
        notices.iter_mut().for_each(|notice| name.clone_into(&mut notice.name));
        end.drop_open_lines();
        Chunk { batches, end, input_bytes: 0, counts, notices }
    }

    fn origin(&self, name: &str, input_tags: Vec<(String, String)>) -> Origin {
        let mut tags = Vec::from_iter(self.settings.tags.iter().cloned().chain(input_tags));
        for (tag, value) in containers::tags_of_path(name) {
            if self.joins_files() && tags.iter().all(|(given, _)| given != tag) {
                tags.push((tag.into(), value.into()));
            }
        }
        Origin { topic: self.settings.topic.clone(), source: String::new(), tags }
    }

    /// As [`Self::read`], for an input that may be only a part of a log.
    pub fn read_until<E>(
        &self,
        ending: Ending,
        input: Input,
        threads: usize,
        sink: impl FnMut(Chunk) -> Result<(), E>,
    ) -> Result<Counts, ReadError<E>> {
        let ranges = if self.settings.key_field.is_some() { input.ranges.len() } else { 0 };
        let ideal = (ranges * KEYED_BYTES_PER_RANGE).clamp(BLOCK_BYTES, RECORD_BYTES_MAX);
        let affordable = input.memory_bytes / BLOCKS_PER_THREAD;
        // With little memory, use fewer threads before smaller blocks: small batches are stored so.
        let threads = threads.min(affordable / (ideal / 4)).max(1);
        let block_bytes = (affordable / threads).clamp(BLOCK_BYTES_MIN, ideal);
        self.read_by(Plan { threads, block_bytes }, ending, input, sink)
    }

    pub(crate) fn read_by<E>(
        &self,
        plan: Plan,
        ending: Ending,
        input: Input,
        mut sink: impl FnMut(Chunk) -> Result<(), E>,
    ) -> Result<Counts, ReadError<E>> {
        let Input { name, content, ranges, tags, resume, finished, .. } = input;
        let settings = &*self.settings;
        let resume = resume.unwrap_or_default();
        let (mut total, mut line) = (Counts::default(), resume.line);
        let started = InputBuffer::open(content, &resume, finished, settings.clock.clone())
            .and_then(|input| {
                Framer::start(settings, &name, input, &resume, plan.block_bytes, ending)
            });
        let check_limits = || match settings.exceeded_limit() {
            Some(advice) => {
                Err(ReadError::NothingParses { name: name.clone(), advice: advice.clone() })
            }
            None => Ok(()),
        };
        check_limits()?;
        let mut framer = match started {
            Ok(Some(framer)) => framer,
            Ok(None) => return Ok(total),
            Err(failure) => return Err(failure.named(name, line)),
        };
        let origin = self.origin(&name, tags);
        let new_collector = || Collector::new(settings, origin.clone(), ranges.clone());
        let mut limiter = NoticeLimiter::default();
        let mut deliver = |mut chunk: Chunk| {
            check_limits()?;
            chunk.notices.retain(|notice| limiter.admits(notice.kind));
            chunk.notices.iter_mut().for_each(|notice| notice.name.clone_from(&name));
            total += chunk.counts;
            line = chunk.end.line;
            sink(chunk).map_err(ReadError::Sink)
        };

        // A small input, or a slow pipe, never gets past this loop.
        let (mut collector, mut spare) = (new_collector(), Vec::new());
        let mut is_busy = false;
        while !is_busy && let Some(block) = framer.next(spare, &AtomicBool::new(false)) {
            is_busy = block.is_busy && plan.threads > 1;
            let chunk;
            (chunk, spare) = parse(block, &mut collector);
            deliver(chunk)?;
        }
        drop(collector);
        if is_busy {
            let pool =
                ParserPool { framer: Mutex::new(&mut framer), plan, stop: AtomicBool::new(false) };
            pool.run(&new_collector, &mut deliver)?;
        }
        framer.into_failure().map_or(Ok(total), |failure| Err(failure.named(name, line)))
    }
}

/// Returns the block's buffer too, for the next one.
fn parse(block: Block, collector: &mut Collector<'_>) -> (Chunk, Vec<u8>) {
    let Block { text, cut, first_line, layout, end, input_bytes, mut counts, mut notices, .. } =
        block;
    layout.syntax.parse(&text, &cut, first_line, &layout.open, collector);
    collector.flush();
    counts += mem::take(&mut collector.counts);
    notices.append(&mut collector.notices);
    notices.sort_by_key(|notice| notice.line);
    (Chunk { batches: mem::take(&mut collector.batches), end, input_bytes, counts, notices }, text)
}

/// What the threads of one read share.
struct ParserPool<'a, 'settings> {
    framer: Mutex<&'a mut Framer<'settings>>,
    plan: Plan,
    stop: AtomicBool,
}

/// Tells the threads to stop however the caller leaves, or one that waits on a pipe never would.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl<'settings> ParserPool<'_, 'settings> {
    fn run<E>(
        &self,
        new_collector: &(impl Fn() -> Collector<'settings> + Sync),
        deliver: impl FnMut(Chunk) -> Result<(), E>,
    ) -> Result<(), E> {
        thread::scope(|scope| {
            let _stop = StopOnDrop(&self.stop);
            let (queue, slots) = sync_channel(2 * self.plan.threads);
            for _ in 0..self.plan.threads {
                let queue = queue.clone();
                scope.spawn(move || self.work(new_collector(), &queue));
            }
            drop(queue);
            // A slot fails only if its thread panicked, which the scope then passes on.
            slots.into_iter().map_while(|slot| slot.recv().ok()).try_for_each(deliver)
        })
    }

    fn work(
        &self,
        mut collector: Collector<'_>,
        queue: &SyncSender<Receiver<Chunk>>,
    ) -> Option<()> {
        let mut spare = Vec::new();
        loop {
            let mut framer = self.framer.lock().ok()?;
            let block = framer.next(spare, &self.stop)?;
            // A block with a huge record keeps the lock until it is taken, so there is one at a time.
            let is_huge = block.text.len() > 2 * self.plan.block_bytes;
            let (result, slot) = sync_channel(usize::from(!is_huge));
            queue.send(slot).ok()?;
            let _held = is_huge.then_some(framer);
            let chunk;
            (chunk, spare) = parse(block, &mut collector);
            if spare.capacity() > 4 * self.plan.block_bytes {
                spare = Vec::new();
            }
            result.send(chunk).ok()?;
        }
    }
}
