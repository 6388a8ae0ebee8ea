//! Carries what several threads read from a list of inputs to one taker, in the list's order and
//! in bounded memory.
//!
//! Small inputs are read side by side, ahead of their turn. A large one waits for its turn, and is
//! then parsed by all the threads. The taker gets all that is ready at once, so the slower its
//! storage, the more shares each fsync.

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use logferry_parse::Chunk;

/// An input of more than this, as it is stored, is large.
const SMALL_BYTES_MAX: u64 = 1 << 20;
/// What a reader needs to make batches of full size on one thread.
const SMALL_READ_MEMORY_BYTES: usize = 6 << 20;
/// Downloads mostly wait, so they get this many readers on however few cores.
const DOWNLOADS_AT_ONCE: usize = 8;
const LOAD_BYTES_MIN: usize = 256 << 10;
const LOAD_BYTES_MAX: usize = 16 << 20;
/// What any item weighs, which bounds their number in a load.
const ITEM_BYTES: usize = 4 << 10;

/// The taker wants no more.
#[derive(Debug, thiserror::Error)]
#[error("the read was stopped")]
pub(crate) struct Stopped;

/// What one read may use.
#[derive(Clone, Copy)]
pub(crate) struct Share {
    pub threads: usize,
    pub memory_bytes: usize,
}

pub(crate) struct Conveyor<T> {
    inputs: usize,
    whole: Share,
    /// A reader waits while this much is ready, or this much lies ahead of its turn.
    load_bytes: usize,
    belt: Mutex<Belt<T>>,
    moved: Condvar,
}

struct Belt<T> {
    unclaimed: usize,
    /// The first input that has not ended.
    front: usize,
    ready: Lane<T>,
    ahead: BTreeMap<usize, Lane<T>>,
    ahead_bytes: usize,
    is_stopped: bool,
}

struct Lane<T> {
    items: Vec<(usize, T)>,
    bytes: usize,
    has_ended: bool,
}

impl<T> Default for Lane<T> {
    fn default() -> Self {
        Self { items: Vec::new(), bytes: 0, has_ended: false }
    }
}

pub(crate) fn weight(chunk: &Chunk) -> usize {
    chunk.batches.iter().map(|(_, batch)| batch.bytes.len()).sum()
}

impl<T> Conveyor<T> {
    pub fn new(inputs: usize, threads: usize, memory_bytes: usize) -> Self {
        let (ready, ahead) = Default::default();
        let belt = Belt { unclaimed: 0, front: 0, ready, ahead, ahead_bytes: 0, is_stopped: false };
        Self {
            inputs,
            whole: Share { threads: threads.max(1), memory_bytes },
            load_bytes: (memory_bytes / 16).clamp(LOAD_BYTES_MIN, LOAD_BYTES_MAX),
            belt: Mutex::new(belt),
            moved: Condvar::new(),
        }
    }

    /// How many threads should be reading.
    pub fn readers(&self, has_downloads: bool) -> usize {
        let wanted = self.whole.threads.max(if has_downloads { DOWNLOADS_AT_ONCE } else { 1 });
        let affordable = self.whole.memory_bytes / 4 / SMALL_READ_MEMORY_BYTES;
        wanted.min(affordable).max(1).min(self.inputs)
    }

    /// The next input for a reader, who must end it.
    pub fn claim(&self) -> Option<usize> {
        let mut belt = self.wait_while(|_| false);
        belt.unclaimed += 1;
        (belt.unclaimed <= self.inputs && !belt.is_stopped).then(|| belt.unclaimed - 1)
    }

    /// Waits until `input`, of which `bytes` are to be read, may start.
    pub fn admit(&self, input: usize, bytes: u64) -> Share {
        let memory_bytes = self.whole.memory_bytes / 2;
        if bytes <= SMALL_BYTES_MAX && self.inputs > 1 {
            return Share { threads: 1, memory_bytes: memory_bytes.min(SMALL_READ_MEMORY_BYTES) };
        }
        drop(self.wait_while(|belt| belt.front != input));
        Share { memory_bytes, ..self.whole }
    }

    /// Adds an item of `input`, as soon as there is room.
    pub fn push(&self, input: usize, item: T, bytes: usize) -> Result<(), Stopped> {
        self.add(input, item, bytes, false)
    }

    /// Adds the last item of `input`.
    pub fn end(&self, input: usize, item: T) {
        self.add(input, item, 0, true).ok();
    }

    fn add(&self, input: usize, item: T, bytes: usize, is_last: bool) -> Result<(), Stopped> {
        let mut guard = self.wait_while(|belt| {
            (if input == belt.front { belt.ready.bytes } else { belt.ahead_bytes })
                >= self.load_bytes
        });
        let belt = &mut *guard;
        if belt.is_stopped {
            return Err(Stopped);
        }
        let lane = belt.ahead.entry(input).or_default();
        lane.items.push((input, item));
        lane.bytes += bytes + ITEM_BYTES;
        lane.has_ended = is_last;
        belt.ahead_bytes += bytes + ITEM_BYTES;
        while let Some(mut lane) = belt.ahead.remove(&belt.front) {
            belt.ready.items.append(&mut lane.items);
            belt.ready.bytes += lane.bytes;
            belt.ahead_bytes -= lane.bytes;
            belt.front += usize::from(lane.has_ended);
            self.moved.notify_all();
        }
        Ok(())
    }

    /// All that is ready, each with its input; nothing if `wait` passes first; `None` at the end.
    pub fn take(&self, wait: Duration) -> Option<Vec<(usize, T)>> {
        let is_idle = |belt: &mut Belt<T>| belt.ready.items.is_empty() && belt.front < self.inputs;
        let waited = self.moved.wait_timeout_while(self.wait_while(|_| false), wait, is_idle);
        let (mut belt, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let items = mem::take(&mut belt.ready).items;
        self.moved.notify_all();
        (!items.is_empty() || belt.front < self.inputs).then_some(items)
    }

    /// Sends the readers home.
    pub fn stop(&self) {
        self.wait_while(|_| false).is_stopped = true;
        self.moved.notify_all();
    }

    fn wait_while(&self, must_wait: impl Fn(&Belt<T>) -> bool) -> MutexGuard<'_, Belt<T>> {
        let belt = self.belt.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = self.moved.wait_while(belt, |belt| !belt.is_stopped && must_wait(belt));
        waited.unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_arrive_in_input_order_and_in_bounded_loads() {
        let conveyor = Conveyor::new(200, 4, 0);
        let items_of = |input: usize| 1 + input * 7 % 13;
        let mut arrived = Vec::new();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    while let Some(input) = conveyor.claim() {
                        conveyor.admit(input, if input % 9 == 0 { u64::MAX } else { 1 });
                        (1..items_of(input))
                            .for_each(|n| conveyor.push(input, n, 60 << 10).unwrap());
                        conveyor.end(input, items_of(input));
                    }
                });
            }
            while let Some(load) = conveyor.take(Duration::from_secs(1)) {
                let heavy = load.iter().filter(|(input, n)| *n < items_of(*input)).count();
                assert!(heavy * (64 << 10) <= 3 * LOAD_BYTES_MIN, "{heavy}");
                arrived.extend(load);
            }
        });
        let all = (0..200).flat_map(|input| (1..=items_of(input)).map(move |n| (input, n)));
        assert_eq!(arrived, Vec::from_iter(all));
    }
}
